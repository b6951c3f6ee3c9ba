"""The upkeep of the lessons log, on a thread of its own: snapshots, erasing deleted posts, and trimming."""

import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import structlog

from perceptide.clients.interface import Admin, Clients, Denied, Interrupted, Topic
from perceptide.errors import PerceptideError
from perceptide.log.checkpointer import Checkpointer, Saved
from perceptide.log.cursor import Cursor
from perceptide.log.forgetting import forget
from perceptide.log.records import PERIODIC_CHUNK, Snapshot
from perceptide.log.replica import Replica
from perceptide.log.topic import CHUNK_BYTES, LessonsLog, open_writer
from perceptide.model.model import MODEL_VERSION
from perceptide.settings import MEGABYTE
from perceptide.state.checkpoint import verify

log = structlog.get_logger()

SNAPSHOTS_PER_RETENTION = 7
"""Often enough that lessons are in a snapshot by the time they are due to go."""
ROUND_SECONDS = 5
TRIM_SECONDS = 600
NOTICE_SECONDS = 12 * 3600
"""How long delete notices are gathered, since obeying any number of them takes one replay of the log."""
FIRST_RETRY_SECONDS = 300
SNAPSHOT_VOLUME = 1024 * MEGABYTE
"""A snapshot comes early after this much of lessons, or four models' worth, so a new worker starts soon."""
ABANDONED_MILLISECONDS = 600_000
"""A publication that has been silent for this long will not be finished."""


class Upkeep(NamedTuple):
    topic: Topic
    group: str
    keep_lessons: float
    scratch: Path


class Snapshotter:
    """Writes snapshots, obeys delete notices and trims the log while `on_duty`. Two only waste effort."""

    def __init__(
        self,
        clients: Clients,
        replica: Replica,
        checkpointer: Checkpointer,
        upkeep: Upkeep,
        check_topics: Callable[[Admin], None],
    ) -> None:
        """`check_topics` is called every few seconds, on duty or not, and raises to stop the worker."""
        self.on_duty = False
        self._clients, self._replica, self._checkpointer = clients, replica, checkpointer
        self._topic, self._check_topics = upkeep.topic.name, check_topics
        self._upkeep, self._every = upkeep, upkeep.keep_lessons / SNAPSHOTS_PER_RETENTION
        self._written, self._written_at = 0, 0.0
        self._wanted: int | None = None
        """The offset that a checkpoint must have reached to become the snapshot that is due."""
        self._retry_pause, self._retry_at = 0.0, 0.0
        self._next_trim = 0.0
        self._cleared, self._erase_at = 0, 0.0
        """The notices before this offset have been obeyed, although the replica may not have heard yet."""
        self._error: BaseException | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="snapshotter", daemon=True).start()

    def check(self) -> None:
        """Raise, on the caller's thread, whatever ended the snapshotter's."""
        if self._error:
            raise self._error

    @property
    def has_erasure_due(self) -> bool:
        marks = self._replica.cursor.marks
        is_old = time.time() - marks.notice_time / 1000 >= min(NOTICE_SECONDS, self._every)
        return self.on_duty and self._has_notices() and is_old and time.monotonic() >= self._erase_at

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        pause = min(ROUND_SECONDS, max(0.2, self._every))
        while not self._closed.wait(pause):
            try:
                with closing(self._clients.admin()) as admin:
                    while not self._closed.is_set():
                        self._round(admin)
                        self._closed.wait(pause)
            except Interrupted as error:
                if not self._closed.is_set():
                    log.warning("upkeep of the topics was interrupted", reason=str(error))
            except BaseException as error:
                self._error = error
                return

    def _round(self, admin: Admin) -> None:
        self._check_topics(admin)
        if not self.on_duty:
            return
        if self.has_erasure_due:
            self._erase(admin)
        start = admin.span(self._topic, 0).start
        if not self._snapshot_due(start):
            self._wanted = None
        elif (
            (saved := self._fresh_checkpoint())
            and saved.cursor.next >= max(start, self._replica.cursor.marks.erasure)
            and not self._cuts_a_publication(saved.cursor)
        ):
            self._snapshot(admin, saved, start)
        if time.monotonic() >= self._next_trim:
            self._trim(admin, start)

    def _snapshot_due(self, start: int) -> bool:
        cursor, now = self._replica.cursor, time.time() * 1000
        not_read_back = self._written > cursor.covered and time.monotonic() - self._written_at < TRIM_SECONDS
        if not_read_back or time.monotonic() < self._retry_at or self._cuts_a_publication(cursor):
            return False
        volume = max(SNAPSHOT_VOLUME, 4 * self._replica.model.settings.memory)
        return start > cursor.covered or (
            (cursor.changed > cursor.covered or cursor.marks.deleted_time > cursor.covered_time)
            and (
                now - cursor.covered_time >= 1000 * self._every
                or cursor.volume - cursor.covered_volume >= volume
            )
        )

    def _cuts_a_publication(self, cursor: Cursor) -> bool:
        """Whether a trim at this cursor would cut off chunks of a publication that are needed after it."""
        return bool(cursor.publishing) and (
            cursor.publishing != self._replica.cursor.publishing
            or time.time() * 1000 - cursor.publishing < ABANDONED_MILLISECONDS
        )

    def _fresh_checkpoint(self) -> Saved | None:
        """A checkpoint that has all that was in the log when one was first wanted. None while it is saved."""
        if self._wanted is None:
            self._wanted = self._replica.cursor.next
            self._checkpointer.ask()
        saved = self._checkpointer.latest
        if saved is None or saved.cursor.next < self._wanted:
            return None
        self._wanted = None
        return saved

    def _snapshot(self, admin: Admin, saved: Saved, start: int) -> None:
        key, cursor = PERIODIC_CHUNK + secrets.token_hex(8), saved.cursor
        snapshot = Snapshot(
            MODEL_VERSION,
            key,
            0,
            saved.learned_to,
            at=cursor.next,
            read_to=cursor.read_to,
            marks=cursor.marks.raised(start=start, bases=[]),
        )
        try:
            with saved.path.open("rb") as file:
                # Lessons will be deleted on the strength of this file.
                verify(file)
                file.seek(0)
                parts = iter(partial(file.read, CHUNK_BYTES), b"")
                with open_writer(self._clients, admin, self._topic, self._tick) as writer:
                    writer.write_records(cursor.erasures())
                    writer.finish(snapshot, parts)
        except (OSError, ValueError) as error:
            self._checkpointer.latest = None
            self._postpone(f"cannot use {saved.path}: {error}")
        except Interrupted as error:
            if not self._closed.is_set():
                self._postpone(str(error))
            raise
        else:
            self._written, self._written_at, self._retry_pause = snapshot.at, time.monotonic(), 0
            log.info("wrote a snapshot", offset=snapshot.at)

    def _postpone(self, reason: str) -> None:
        """Log a failed snapshot, and double the pause: each attempt may leave most of a model in the log."""
        self._retry_pause = min(max(FIRST_RETRY_SECONDS, 2 * self._retry_pause), self._every)
        self._retry_at = time.monotonic() + self._retry_pause
        log.error(
            "could not write a snapshot, and the lessons log cannot be trimmed further without one",
            reason=reason,
            retry_in_seconds=round(self._retry_pause, 1),
        )

    def _has_notices(self) -> bool:
        marks = self._replica.cursor.marks
        return marks.noticed > max(marks.cleared, self._cleared)

    def _erase(self, admin: Admin) -> bool:
        """Obey the delete notices. False if that failed, in which case it is tried again later."""
        upkeep, noticed, began = self._upkeep, self._replica.cursor.marks.noticed, time.monotonic()
        try:
            with closing(self._clients.reader(self._topic, upkeep.group)) as reader:
                lessons = LessonsLog(upkeep.topic, admin, reader, self._tick, upkeep.scratch)
                outcome = forget(self._clients, lessons, None, erase=True)
        except (PerceptideError, OSError, sqlite3.Error) as error:
            self._erase_at = time.monotonic() + min(FIRST_RETRY_SECONDS, self._every)
            log.error("could not erase the posts that were deleted", reason=str(error))
            return False
        self._cleared = noticed
        if outcome.learned is not None:
            log.info(
                "erased deleted posts", labels=outcome.forgotten, seconds=round(time.monotonic() - began, 1)
            )
        return True

    def _trim(self, admin: Admin, start: int) -> None:
        """Trim the log up to its newest expired base. Trimming elsewhere would leave a replay no start."""
        cursor, expired = self._replica.cursor, (time.time() - self._upkeep.keep_lessons) * 1000
        needed = cursor.marks.resolved if cursor.marks.has_waiting else cursor.next
        due = [at for at, when in cursor.marks.bases if when <= max(expired, 0) and start < at <= needed]
        if not due or self._cuts_a_publication(cursor):
            return
        # Once a label is in a base alone, its post can no longer be erased.
        if self._has_notices() and (time.monotonic() < self._erase_at or not self._erase(admin)):
            return
        try:
            admin.delete_records(self._topic, 0, max(due))
            log.info("trimmed the lessons log", offset=max(due))
        except Denied as denial:
            self._next_trim = time.monotonic() + TRIM_SECONDS
            log.error("cannot trim the lessons log, so texts stay in it", reason=str(denial))

    def _tick(self) -> None:
        if self._closed.is_set():
            raise Interrupted("the worker is stopping")
