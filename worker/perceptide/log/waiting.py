"""The labels that wait for their texts, as the lessons log says. They are kept in a temporary file."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from perceptide.events.decode import pack_json
from perceptide.log.marks import Marks
from perceptide.log.records import Resolved, Snapshot, Waiting, WaitingLabel, read_record
from perceptide.log.topic import LessonsLog
from perceptide.text.identity import hash_ids

DUE, NO_TEXT = -1, -2
"""States of a waiting label: to be looked up, or looked up in vain. Any other state is the `Texts.place` of
a text that was found, but has not had its prediction yet."""

# Each statement takes and gives one JSON value, since a thread must wait for the GIL again after every row.
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE labels (turn INTEGER PRIMARY KEY, name UNIQUE, hash, since, logged_at, state, label);
CREATE INDEX by_hash ON labels (hash);
CREATE INDEX by_state ON labels (state);
"""
_FIELDS = ", ".join(f"json_extract(value, '$[{at}]')" for at in range(3))
_ADD = f"""
INSERT OR IGNORE INTO labels (name, hash, since, label, logged_at, state)
SELECT {_FIELDS}, json_extract(value, '$[3]'), ?, {DUE} FROM json_each(?)
"""
_AMONG = "IN (SELECT value FROM json_each(?))"
_LABELS = msgspec.json.Decoder(list[WaitingLabel])
_PAGE = 2000


class WaitingList:
    """The waiting labels, in the order in which they came. Not thread-safe."""

    def __init__(self, lessons: LessonsLog, marks: Marks, end: int) -> None:
        """The labels that wait at the offset `end`. `marks` are those of that place, or of an earlier one."""
        self._lessons, self._database = lessons, sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self.rewrite = at, carrier = marks.rewrite
        self.count = 0
        self.read_to = max(marks.resolved, at, lessons.span().start)
        if carrier and marks.resolved <= at and marks.has_waiting:
            for entry in lessons.read(at, end):
                match read_record(entry.key, entry.value):
                    case Waiting(labels, carried_by) if carried_by == carrier:
                        self._add(labels, at)
                    case Snapshot(chunk_key=chunk_key) if chunk_key == carrier:
                        break
        self.follow(end)

    def follow(self, end: int) -> None:
        """Take in the log's records up to `end`."""
        for entry in self._lessons.read(self.read_to, end):
            match read_record(entry.key, entry.value):
                case Waiting(labels, ""):
                    self._add(labels, entry.offset)
                case Resolved(labels):
                    self.remove(labels)
        self.read_to = max(self.read_to, end)

    def remove(self, labels: Iterable[tuple[str, int]]) -> None:
        self.count -= self._run(f"DELETE FROM labels WHERE name {_AMONG}", _names(labels)).rowcount

    def oldest(self) -> tuple[int, int | None]:
        """The log offset before which no label waits, and when the oldest began to wait, if there is one."""
        found = self._run("SELECT logged_at, since FROM labels ORDER BY turn LIMIT 1").fetchone()
        return found or (self.read_to, None)

    def all(self) -> Iterator[WaitingLabel]:
        (last,) = self._run("SELECT coalesce(max(turn), 0) FROM labels").fetchone()
        for start in range(0, last, _PAGE):
            yield from self._select("turn > ? AND turn <= ?", start, start + _PAGE)

    def has_due(self) -> bool:
        return bool(self._run(f"SELECT 1 FROM labels WHERE state = {DUE} LIMIT 1").fetchone())

    def due(self) -> list[WaitingLabel]:
        """The oldest page of the labels that are due to be looked up."""
        return self._select(f"state = {DUE}")

    def overdue(self, since: int) -> list[WaitingLabel]:
        """The oldest page of the labels that have no text, and began to wait by this time."""
        oldest = self.oldest()[1]
        return self._select(f"state = {NO_TEXT} AND since <= ?", since) if oldest and oldest <= since else []

    def postpone(self, by_state: Mapping[int, list[WaitingLabel]]) -> None:
        for state, labels in by_state.items():
            self._run(
                f"UPDATE labels SET state = ? WHERE name {_AMONG}", state, _names(one[:2] for one in labels)
            )

    def texts_came(self, hashes: NDArray[np.int64]) -> None:
        if self.count:
            self._run(
                f"UPDATE labels SET state = {DUE} WHERE hash {_AMONG}", orjson.dumps(hashes.tolist()).decode()
            )

    def texts_answered(self, places: range) -> None:
        self._run(
            f"UPDATE labels SET state = {DUE} WHERE state >= ? AND state < ?", places.start, places.stop
        )

    def close(self) -> None:
        self._database.close()

    def _add(self, labels: list[WaitingLabel], offset: int) -> None:
        hashes = hash_ids(pack_json([label.id for label in labels])).tolist()
        rows = [
            (f"{one.source}:{one.offset}", key, one.since, one)
            for one, key in zip(labels, hashes, strict=True)
        ]
        self.count += self._run(_ADD, offset, msgspec.json.encode(rows).decode()).rowcount

    def _select(self, condition: str, *values: int) -> list[WaitingLabel]:
        first = f"SELECT label FROM labels WHERE {condition} ORDER BY turn LIMIT {_PAGE}"
        query = f"SELECT group_concat(label) FROM ({first})"
        return _LABELS.decode(f"[{self._run(query, *values).fetchone()[0] or ''}]")

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._database.execute(statement, values)


def _names(labels: Iterable[tuple[str, int]]) -> str:
    return orjson.dumps([f"{source}:{offset}" for source, offset in labels]).decode()
