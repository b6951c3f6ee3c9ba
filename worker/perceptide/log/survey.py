"""Reading the lessons log for all that a cursor knows, without learning anything."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import msgspec

from perceptide.log.cursor import Cursor, taught_by
from perceptide.log.records import Offsets, Record, furthest, read_record
from perceptide.log.topic import Entry, LessonsLog, digest


class _Position(msgspec.Struct):
    topic: str
    partition: int
    next: int


_POSITION = msgspec.json.Decoder(_Position)


@dataclass
class Survey:
    lessons: LessonsLog
    cursor: Cursor
    learned_to: Offsets = field(default_factory=dict)

    def advance(self, end: int) -> Iterator[tuple[Entry, Record | None]]:
        """Read up to `end`. Each record but a lesson is yielded just before the cursor takes it in."""
        entry = None
        for entry in self.lessons.read(self.cursor.next, end):
            if entry.key is None:
                self._note_lesson(entry.value or b"")
                continue
            yield entry, (record := read_record(entry.key, entry.value))
            if record:
                self.cursor = self.cursor.after(entry.offset, entry.time, record)
                self.learned_to = furthest(self.learned_to, taught_by(record))
        if entry:
            self.cursor = replace(self.cursor, last=entry.offset, digest=digest(entry.value))
        self.cursor = replace(self.cursor, next=max(self.cursor.next, end))

    def _note_lesson(self, value: bytes) -> None:
        try:
            lesson = _POSITION.decode(value)
        except ValueError, RecursionError:
            return
        key = f"{lesson.topic}:{lesson.partition}"
        self.learned_to[key] = max(self.learned_to.get(key, 0), lesson.next)
