"""Saving the model in the background, while the stream goes on."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from perceptide.errors import PerceptideError
from perceptide.log.cursor import Cursor
from perceptide.log.records import Offsets, from_json
from perceptide.log.replica import NOWHERE, Replica
from perceptide.model.model import Frozen
from perceptide.settings import MEGABYTE
from perceptide.state.folder import StateFolder

log = structlog.get_logger()

# A restart needs some seconds to replay this much of the log. Each lesson and commit marker is an offset.
REPLAY_BYTES = 128 * MEGABYTE
REPLAY_OFFSETS = 264_000

SHORTEST_SECONDS, LONGEST_SECONDS = 30, 3600
SECONDS_A_MEGABYTE = 12


class Saved(NamedTuple):
    """A checkpoint file, and how far its model had come."""

    path: Path
    cursor: Cursor
    learned_to: Offsets


def default_interval(model_bytes: int) -> float:
    """Seconds between routine saves, which serve rollbacks and `inspect`. Smaller models get more."""
    return min(max(SHORTEST_SECONDS, SECONDS_A_MEGABYTE * model_bytes / MEGABYTE), LONGEST_SECONDS)


def slow_to_replay(saved: Cursor, now: Cursor) -> bool:
    """Whether a restart from `saved` would have much to read: many lessons, a snapshot or a publication."""
    return (
        now.volume - saved.volume >= REPLAY_BYTES
        or now.next - saved.next >= REPLAY_OFFSETS
        or (now.covered, now.published) != (saved.covered, saved.published)
    )


class Checkpointer:
    """Saves a replica. Call it from the thread that changes the replica, so that model and cursor match."""

    def __init__(
        self,
        folder: StateFolder,
        replica: Replica,
        every: float | None,
        checkpoint: Path | None,
        on_saved: Callable[[], None],
    ) -> None:
        """`checkpoint` is the file that holds the replica as it now is, if there is one."""
        self.latest = Saved(checkpoint, replica.cursor, replica.learned_to) if checkpoint else None
        self._folder, self._replica, self._every, self._on_saved = folder, replica, every, on_saved
        self._writer: threading.Thread | None = None
        self._failure: str | None = None
        self._began, self._began_at = time.monotonic(), replica.cursor
        self._asked = False
        self._purged = 0
        """The `Marks.erasure` before which the folder is known to hold no checkpoint."""

    def ask(self) -> None:
        """Have `latest` brought up to the replica's cursor soon. Safe to call from any thread."""
        self._asked = True

    def save_if_due(self) -> None:
        every = self._every
        if every is None:
            every = default_interval(self._replica.model.bytes_used)
        due = (
            self._asked
            or time.monotonic() - self._began >= every
            or slow_to_replay(self._began_at, self._replica.cursor)
            or (self._purged < self._replica.cursor.marks.erasure and not self._failure)
            or not (self.latest or self._writer)
        )
        if due and not (self._writer and self._writer.is_alive()):
            self._begin()

    def save_now(self) -> None:
        """Raises PerceptideError if the folder does not end up with the current model."""
        self.wait()
        self._begin()
        self.wait()
        if self._failure:
            raise PerceptideError(f"{self._failure} Nothing is lost: the lessons log has every label.")

    def wait(self) -> None:
        if self._writer:
            self._writer.join()

    def _begin(self) -> None:
        asked, self._asked = self._asked, False
        replica, cursor = self._replica, self._replica.cursor
        self._began, self._began_at, self._failure = time.monotonic(), cursor, None
        if (latest := self.latest) and latest.path.exists() and self._purged >= cursor.marks.erasure:
            # Workers' options and progress move the log on, but are read again faster than a model is saved.
            as_good = latest.cursor.changed == cursor.changed and not slow_to_replay(latest.cursor, cursor)
            if latest.cursor == cursor or (as_good and not asked):
                self._on_saved()
                return
        arguments = replica.model.freeze(), replica.to_extra(), cursor, replica.learned_to
        self._writer = threading.Thread(target=self._write, args=arguments, name="checkpoint")
        self._writer.start()

    def _write(self, frozen: Frozen, extra: dict[str, Any], cursor: Cursor, learned_to: Offsets) -> None:
        try:
            with frozen:
                self._purge(cursor.marks.erasure)
                path = self._folder.save(frozen, extra)
        except BaseException as error:
            # Whatever ends this thread must reach `save_now`, or a failed last save would pass for success.
            expected = isinstance(error, PerceptideError)
            self._failure = str(error) if expected else f"Saving in {self._folder.path} failed: {error!r}."
            log.error(
                "could not save a checkpoint; the lessons log keeps every label",
                reason=self._failure,
                exc_info=not expected,
            )
        else:
            self.latest = Saved(path, cursor, learned_to)
            self._on_saved()
            log.debug("saved a checkpoint", path=str(path), offset=cursor.next)

    def _purge(self, erasure: int) -> None:
        """Delete the checkpoints from before an erasure, even if saving then fails: the log has the model."""
        if erasure > self._purged:
            self._folder.remove(
                lambda extra: (from_json(Cursor, extra.get("place")) or NOWHERE).next < erasure
            )
            self._purged = erasure
