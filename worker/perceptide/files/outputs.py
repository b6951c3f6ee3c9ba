"""Where `pipe` writes predictions and dead letters."""

import base64
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import orjson

from perceptide.engine.outcome import Outcome
from perceptide.errors import PerceptideError
from perceptide.events.columns import Reason


class Outputs(NamedTuple):
    predictions: BinaryIO
    dead_letters: BinaryIO | None

    def write(self, outcome: Outcome) -> None:
        """Flushes, so that a live reader has each answer at once."""
        if self.dead_letters and outcome.dead:
            records = outcome.records
            for row, reason in outcome.dead.items():
                self.dead_letters.write(
                    _dead_letter(reason, records.offsets[row], records.values[row] or b"")
                )
            self.dead_letters.flush()
        self.predictions.write(outcome.predictions)
        self.predictions.flush()


def _dead_letter(reason: Reason, line: int, raw: bytes) -> bytes:
    text = raw.decode(errors="replace")
    letter = {"reason": reason.cause.value, "detail": reason.detail, "line": line, "raw": text}
    if text.encode() != raw:
        letter["raw_base64"] = base64.b64encode(raw).decode()
    return orjson.dumps(letter, option=orjson.OPT_APPEND_NEWLINE)


@contextmanager
def open_outputs(output: Path | None, dead_letters: Path | None) -> Iterator[Outputs]:
    """No `output` is standard output."""
    with ExitStack() as files:
        yield Outputs(
            files.enter_context(open(output or os.dup(_stdout()), "wb")),
            files.enter_context(dead_letters.open("wb")) if dead_letters else None,
        )


def refuse_overwriting(source: Path | None, output: Path | None, dead_letters: Path | None) -> None:
    """Raises PerceptideError if two of the three are one file, under whatever names."""
    seen = {_identity(source or (sys.stdin.fileno() if sys.stdin else Path(os.devnull))): "the input"}
    targets: dict[str, Path | int] = {"--output": output} if output else {"Standard output": _stdout()}
    if dead_letters:
        targets["--dead-letters"] = dead_letters
    for name, target in targets.items():
        identity = _identity(target)
        if source and isinstance(target, Path) and source.resolve() in target.resolve().parents[1:]:
            raise PerceptideError(f"{name} is among the texts in {source}. Write to a file elsewhere.")
        if identity and identity in seen:
            raise PerceptideError(f"{name} is the same file as {seen[identity]}. Write to another file.")
        seen[identity] = name.lower()


def _identity(file: Path | int) -> tuple[int, int] | str | None:
    """None for a terminal, pipe or device, which may be shared."""
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return os.path.realpath(str(file))
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _stdout() -> int:
    if sys.stdout is None:
        raise PerceptideError("Standard output is closed. Name a file with --output.")
    return sys.stdout.fileno()
