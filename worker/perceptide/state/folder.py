"""A state folder: checkpoints, a lock, and the identity of the worker that runs in it."""

import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import structlog
import xxhash

from perceptide.errors import PerceptideError
from perceptide.model.model import Model
from perceptide.settings import DISK_BUDGET
from perceptide.state import checkpoint
from perceptide.state.checkpoint import CHECKSUM_BYTES, DamagedCheckpoint, Savable, write_atomically

log = structlog.get_logger()

# The number orders checkpoints even if the clock is set back.
NAME = re.compile(r"(\d+)-(\d{8}T\d{6}\.\d{6}Z)\.checkpoint")
WINDOW = ".window"
_RECENT = 5
_ALWAYS = 2  # The newest, and one to fall back on, are kept whatever the budget.


class Checkpoint(NamedTuple):
    path: Path
    time: datetime
    size: int


class Loaded(NamedTuple):
    model: Model
    extra: dict[str, Any]
    path: Path


class StateFolder:
    """A folder of checkpoints. Writing needs its lock. Reading works while a writer adds and prunes."""

    def __init__(self, path: Path, budget: int = DISK_BUDGET) -> None:
        self.path = Path(path)
        self._budget = budget

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the folder if need be, and be its only writer."""
        lock = filelock.FileLock(self.path / "lock", timeout=0, mode=0o600)
        with self._explaining_os_errors():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise PerceptideError(
                    f"The state folder {self.path} is in use by another perceptide process. "
                    "Stop that one, or give each its own --state folder."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def identity(self) -> str:
        """A name for the worker in this folder, the same after a restart. A copy has another."""
        path = self.path / "identity"
        with self._explaining_os_errors():
            if not path.exists():
                write_atomically(path, [secrets.token_hex(16).encode()])
            return xxhash.xxh3_64_hexdigest(path.read_bytes(), seed=self.path.stat().st_ino)

    def checkpoints(self) -> list[Checkpoint]:
        """The folder's checkpoints, newest first. Their contents are not checked."""
        found = []
        with self._explaining_os_errors():
            for path in self.path.iterdir() if self.path.is_dir() else ():
                if name := NAME.fullmatch(path.name):
                    with suppress(FileNotFoundError, ValueError):
                        found.append(Checkpoint(path, datetime.fromisoformat(name[2]), path.stat().st_size))
                        continue
                    if not os.path.lexists(path):  # It was pruned, so there are newer ones than were listed.
                        return self.checkpoints()
        return sorted(found, key=_number, reverse=True)

    def load(self, at: datetime | None = None) -> Loaded | None:
        """The newest sound checkpoint, or the newest written by the time `at`. None if there is no such file.

        Raises DamagedCheckpoint if there are some and none is sound. In place of a folder there may be one
        file, as `Classifier.save` writes.
        """
        if self.path.is_file():
            with self._explaining_os_errors():
                return None if at else _load(self.path)
        while True:
            candidates = self.checkpoints()
            with self._explaining_os_errors():
                try:
                    return self._load_first([one for one in candidates if at is None or one.time <= at])
                except FileNotFoundError:
                    if self.checkpoints() == candidates:
                        raise

    def save(self, frozen: Savable, extra: dict[str, Any] | None = None, window: bytes | None = None) -> Path:
        """Add a checkpoint, and only then prune. A full disk raises PerceptideError, and loses nothing."""
        now = datetime.now(UTC)
        number = 1 + max(map(_number, self.checkpoints()), default=0)
        path = self.path / f"{number:08}-{now:%Y%m%dT%H%M%S.%fZ}.checkpoint"
        with self._explaining_os_errors():
            for draft in self.path.glob(f".*{checkpoint.UNFINISHED}"):
                draft.unlink()
            try:
                if window is not None:
                    write_atomically(path.with_suffix(WINDOW), [window, xxhash.xxh3_128_digest(window)])
                checkpoint.write_checkpoint(path, frozen, extra or {})
            except PerceptideError:
                path.with_suffix(WINDOW).unlink(missing_ok=True)
                raise
            self._prune(now)
        return path

    def remove(self, is_unwanted: Callable[[dict[str, Any]], bool]) -> None:
        """Delete the checkpoints whose `extra` is unwanted. A damaged header gives an empty `extra`."""
        with self._explaining_os_errors():
            for kept in self.checkpoints():
                if is_unwanted(checkpoint.peek_extra(kept.path)):
                    kept.path.unlink()
                    kept.path.with_suffix(WINDOW).unlink(missing_ok=True)

    def window(self, loaded: Loaded) -> bytes | None:
        """The window that was saved with a checkpoint, if it is still kept and sound."""
        path = loaded.path.with_suffix(WINDOW)
        with self._explaining_os_errors():
            if not path.exists():
                return None
            stored = path.read_bytes()
        window = stored[:-CHECKSUM_BYTES]
        if xxhash.xxh3_128_digest(window) == stored[-CHECKSUM_BYTES:]:
            return window
        log.warning("skipped a damaged window: late labels will not find earlier texts", path=str(path))
        return None

    def _load_first(self, candidates: list[Checkpoint]) -> Loaded | None:
        for candidate in candidates:
            try:
                return _load(candidate.path)
            except DamagedCheckpoint as damage:
                log.warning("skipped a damaged checkpoint", reason=str(damage))
        if candidates:
            raise DamagedCheckpoint(
                f"Every checkpoint in {self.path} is damaged. "
                "Restore the folder from a backup, or use an empty one to start afresh."
            )
        return None

    def _prune(self, now: datetime) -> None:
        checkpoints = self.checkpoints()
        for old in set(checkpoints) - worth_keeping(checkpoints, now, self._budget):
            old.path.unlink(missing_ok=True)
        for window in self.path.glob(f"*{WINDOW}"):
            if NAME.fullmatch(f"{window.stem}.checkpoint") and window.stem != checkpoints[0].path.stem:
                window.unlink()

    @contextmanager
    def _explaining_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PerceptideError(
                f"Cannot use the state folder {self.path}: {error.strerror} ({error.filename}). "
                "Give --state a folder that this user owns."
            ) from error


def _load(path: Path) -> Loaded:
    model, header = checkpoint.read_checkpoint(path)
    return Loaded(model, header["extra"], path)


def _number(saved: Checkpoint) -> int:
    return int(saved.path.name.partition("-")[0])


def worth_keeping(checkpoints: Sequence[Checkpoint], now: datetime, budget: int) -> set[Checkpoint]:
    """Which of `checkpoints`, given newest first, to keep within `budget` bytes.

    In order of priority: the last few, then the newest as of each midnight (UTC) of the past week, then the
    newest as of each hour of the past day.
    """
    hour = now.replace(minute=0, second=0, microsecond=0)
    moments = [hour.replace(hour=0) - timedelta(days=days) for days in range(8)]
    moments += [hour - timedelta(hours=hours) for hours in range(25)]
    # For a moment before the first checkpoint, the first is as far back as a rollback can go.
    earlier = [next((old for old in checkpoints if old.time <= at), checkpoints[-1]) for at in moments]
    kept = set(checkpoints[:_ALWAYS])
    for candidate in [*checkpoints[:_RECENT], *earlier]:
        if sum(one.size for one in kept | {candidate}) <= budget:
            kept.add(candidate)
    return kept
