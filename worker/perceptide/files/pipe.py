"""The loop with no broker: a file as its source, and files as its sink."""

import base64
import math
import os
import stat
import sys
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import orjson
import structlog

from perceptide.engine.loop import Loop
from perceptide.engine.prepare import Preparer
from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch, count_statuses
from perceptide.files.summary import Summary
from perceptide.state.folder import StateFolder

log = structlog.get_logger()


class Pipe:
    """Both the source and the sink of a loop. Each batch is answered and written as soon as it is read."""

    behind = False

    def __init__(self, name: str, batches: Generator[Batch], on_answered: Callable[[Batch], None]) -> None:
        self._batches, self._on_answered = batches, on_answered
        self._summary = Summary(name)
        self._counts: Counter[str] = Counter()

    def reads(self) -> Generator[list[Batch]]:
        with closing(self._batches):
            yield from ([batch] for batch in self._batches)

    def is_full(self, batches: list[Batch]) -> bool:
        return bool(batches)

    def has_room(self, batches: list[Batch]) -> bool:
        return False

    def write(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self._on_answered(batch)
            self._summary.add(batch)
            self._counts.update(count_statuses(batch.status))

    def run(
        self,
        preparer: Preparer,
        folder: StateFolder | None = None,
        stopping: Callable[[], bool] = lambda: False,
        save_every: float = math.inf,
        give_up: Callable[[bool], Iterable[Batch]] = lambda _: (),
    ) -> None:
        """Run until the input ends or `stopping` says so, then save. After an error, nothing is saved.

        `give_up` gives dead letters for the labels that have waited too long or, told of the end, for all.
        """
        model, records_saved = preparer.replica.model, 0

        def save() -> None:
            if folder:
                with model.freeze() as frozen:
                    folder.save(frozen, window=preparer.window().dump())

        with closing(Loop(self, preparer, self)) as loop:
            due = time.monotonic() + save_every
            while not (loop.run(lambda: stopping() or time.monotonic() >= due) or stopping()):  # noqa: B023
                self.write(give_up(False))
                if self._summary.records > records_saved:
                    save()
                records_saved, due = self._summary.records, time.monotonic() + save_every
        self.write(give_up(True))
        self._summary.check()
        save()
        self._summary.report()
        if self._counts["predictions"] and not model.learned:
            log.warning(
                "The model has seen no label, so it could not answer. Load one with --state, "
                "or name the labels' field with --label-field"
            )
        log.info(
            "Finished",
            predictions=self._counts["predictions"],
            learned=self._counts["learned"],
            late_labels=self._counts["late"],
            repeats=self._counts["repeats"],
            taken_back=self._counts["taken_back"],
            set_aside=self._summary.dead.total(),
        )


@contextmanager
def open_outputs(
    output: Path | None, dead_letters: Path | None, stopping: Callable[[], bool]
) -> Iterator[Callable[[Batch], None]]:
    """Yields a function that writes and flushes an answered batch. No `output` is standard output."""

    def write(batch: Batch) -> None:
        try:
            if letters and batch.dead:
                letters.writelines(_dead_letter(batch, row) for row in sorted(batch.dead))
                letters.flush()
            predictions.write(batch.predictions)
            predictions.flush()
        except BrokenPipeError:
            # Ctrl-C ends the next command of a pipeline too. That must not stop the save.
            if not stopping():
                raise

    with ExitStack() as files:
        predictions: BinaryIO = files.enter_context(open(output or os.dup(_stdout()), "wb"))
        letters = files.enter_context(dead_letters.open("wb")) if dead_letters else None
        yield write


def _dead_letter(batch: Batch, row: int) -> bytes:
    (cause, detail), raw = batch.dead[row], batch.record(row) or b""
    text = raw.decode(errors="replace")
    letter = {"reason": cause.value, "detail": detail, "line": batch.offsets[row], "raw": text}
    if text.encode() != raw:
        letter["raw_base64"] = base64.b64encode(raw).decode()
    return orjson.dumps(letter, option=orjson.OPT_APPEND_NEWLINE)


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
