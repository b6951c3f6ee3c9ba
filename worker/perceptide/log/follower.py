"""Keeping a replica in step with the lessons log. Recovery and learning from other workers are both this."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any

import structlog

from perceptide.clients.interface import Interrupted, OffsetGone
from perceptide.clients.topics import until_reached
from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch
from perceptide.log.cursor import Cursor, taught_by
from perceptide.log.records import PUBLISHED_CHUNK, Record, Snapshot, Waiting, furthest, read_record
from perceptide.log.recovery import rebuild
from perceptide.log.replica import PROVISIONAL_BYTES, Replica
from perceptide.log.topic import REPUBLISH, LessonsLog, digest, settle

log = structlog.get_logger()

RECORDS_PER_POLL = 500
BACKLOG_BYTES = 256 * 1024
NEXT_FETCH_SECONDS = 0.05
KEEP_UP_SECONDS = 1


class Follower:
    """Between calls, the replica's settled model is the log's model at the replica's cursor."""

    def __init__(
        self, replica: Replica, lessons: LessonsLog, on_record: Callable[[Record], None] = lambda _: None
    ) -> None:
        self.replica, self._on_record, self._lessons = replica, on_record, lessons
        self._partition = lessons.topic.partition(0)

    def resume(self) -> Replica:
        """Drop what is provisional, and catch up with the log. This comes before any other call."""
        replica, lessons = self.replica, self._lessons
        replica.abandon()
        if stranger := lessons.disowns(replica.cursor):
            raise PerceptideError(f"The worker's model is no longer the group's: {stranger}. {REPUBLISH}")
        if replica.cut_off or replica.cursor.next < lessons.span().start:
            if (rebuilt := rebuild(lessons, replica.vacate)) is None:
                raise Interrupted("the lessons log has lost its beginning")
            replica.replace(rebuilt.model, rebuilt.learned_to, rebuilt.cursor)
            log.info("took up a snapshot, as this worker's model could not follow the log")
        lessons.reader.start({self._partition: replica.cursor.next})
        self.catch_up()
        return replica

    def lag(self) -> int:
        return self._lessons.reader.lag()

    def catch_up(self) -> None:
        """Learn all that is in the log now, waiting for transactions that are still open."""
        for _ in until_reached(
            lambda: self.replica.cursor.next, self._lessons.span().end, self._lessons.tick
        ):
            self._follow(0.1)

    def keep_up(self) -> None:
        """Learn what has arrived. A backlog of lessons comes before input, but cannot shut it out."""
        deadline, timeout = time.monotonic() + KEEP_UP_SECONDS, 0.0
        while self._follow(timeout) and self.lag() and time.monotonic() < deadline:
            timeout = NEXT_FETCH_SECONDS
        if self.replica.provisional_bytes >= PROVISIONAL_BYTES:
            self.catch_up()

    def _follow(self, timeout: float) -> bool:
        """Apply one poll. True if so much came that more is likely to be on its way."""
        replica, reader = self.replica, self._lessons.reader
        try:
            polled = reader.poll(timeout, RECORDS_PER_POLL)
            undisturbed = all(map(self._apply, polled))
        except OffsetGone as error:
            replica.cut_off = True
            raise Interrupted("records that the model needs are gone from the lessons log") from error
        if undisturbed and (position := reader.positions()[self._partition]) > replica.cursor.next:
            replica.cursor = replace(replica.cursor, next=position)
        return any(len(batch) >= RECORDS_PER_POLL or batch.size >= BACKLOG_BYTES for batch in polled)

    def _apply(self, batch: Batch) -> bool:
        """False if the reader was moved, and will give the rest of these records again."""
        for is_lesson, run in groupby(range(len(batch)), lambda row: batch.keys[row] is None):
            rows = list(run)
            if is_lesson:
                lessons = [batch.values[row] or b"" for row in rows]
                settle(self.replica, lessons)
                volume = self.replica.cursor.volume + sum(map(len, lessons))
                changed = batch.offsets[rows[-1]] + 1
                self.replica.cursor = _past(
                    self.replica.cursor, batch, rows[-1], changed=changed, volume=volume
                )
            elif not all(self._apply_record(batch, row) for row in rows):
                return False
        return True

    def _apply_record(self, batch: Batch, row: int) -> bool:
        replica, offset, key, written = (
            self.replica,
            batch.offsets[row],
            batch.keys[row],
            batch.timestamps[row],
        )
        before, record = replica.cursor, read_record(key, batch.values[row])
        cursor = before.after(offset, written, record)
        match record:
            case Snapshot() if before.takes(record):
                model = self._lessons.download(offset, record, replica.vacate).model
                replica.replace(model, record.learned_to, _past(cursor, batch, row))
                self._lessons.reader.start({self._partition: offset + 1})
                log.info("took up a published model", learned=model.learned, offset=offset)
                self._on_record(record)
                return False
            case Waiting(carried_by=""):
                replica.learned_to = furthest(replica.learned_to, taught_by(record))
                if not before.marks.has_waiting:
                    cursor = replace(cursor, marks=cursor.marks.raised(resolved=offset))
            case None if key and key.startswith(PUBLISHED_CHUNK.encode()):
                cursor = replace(cursor, publishing=written)
        replica.cursor = _past(cursor, batch, row)
        if record:
            self._on_record(record)
        return True


def _past(cursor: Cursor, batch: Batch, row: int, **noticed: Any) -> Cursor:
    """The cursor, moved past a record."""
    offset = batch.offsets[row]
    return replace(cursor, next=offset + 1, last=offset, digest=digest(batch.values[row]), **noticed)
