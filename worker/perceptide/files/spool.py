"""Labelled events kept on disk, so that files of any length can be learned in another order."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from typing import Any

import orjson
import xxhash

from perceptide.errors import PerceptideError
from perceptide.model.examples import CodedLabels, Examples
from perceptide.settings import Label
from perceptide.text.content import pack, unpack

_BATCH_ROWS, _FETCH_ROWS = 1000, 50
_BATCH_BYTES = 256 * 1024

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
PRAGMA threads = 2;
CREATE TABLE texts (place INTEGER PRIMARY KEY, id, hash, content, attributes, label);
CREATE TABLE late_labels (place INTEGER PRIMARY KEY, id, label, source, line, text_place);
CREATE TABLE deletes (id PRIMARY KEY) WITHOUT ROWID;
CREATE VIEW labels AS
    SELECT place, id, hash, label, place AS text_place FROM texts WHERE label IS NOT NULL
    UNION ALL
    SELECT late.place, late.id, hash, late.label, text_place
    FROM late_labels AS late JOIN texts ON texts.place = text_place;
"""
# A late label is for the last text with its id before it or, if there is none, for the first after it.
_MATCH = """
CREATE INDEX IF NOT EXISTS texts_by_id ON texts (id);
UPDATE late_labels AS late SET text_place = coalesce(
    (SELECT max(place) FROM texts WHERE id = late.id AND place < late.place),
    (SELECT min(place) FROM texts WHERE id = late.id)
);
"""
# An empty label takes the event's earlier ones back.
_AS_ADDED = """
CREATE TABLE IF NOT EXISTS taken_back AS
SELECT id, hash, max(place) AS place FROM labels WHERE label = '' GROUP BY id, hash;
CREATE TABLE turns AS SELECT text_place, label, 1 AS copy FROM labels LEFT JOIN taken_back USING (id, hash)
WHERE labels.place > coalesce(taken_back.place, -1) ORDER BY labels.place
"""
# Beside max(), SQLite takes the other columns from the row that has the maximum: an event's last label.
_SHUFFLED = """
CREATE TABLE turns AS
SELECT text_place, label, row_number() OVER (PARTITION BY hash ORDER BY place * 48271 % 65537) AS copy
FROM (
    SELECT max(place) AS place, hash, label, text_place FROM labels
    WHERE id IS NULL OR id NOT IN deletes GROUP BY hash, coalesce(id, place)
) WHERE label != '' ORDER BY copy, hash
"""
_READ = """
SELECT content, attributes, turns.label FROM turns JOIN texts ON place = text_place
WHERE turns.rowid > ? AND turns.rowid <= ? ORDER BY turns.rowid
"""


class Spool:
    """First add events, then `arrange` them, and then read them as often as needed. One thread at a time."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.size = 0
        self.distinct = 0
        """Once shuffled, this many examples come first, and no two of them have the same text."""
        self._database, self._places = database, count()
        database.executescript(_SCHEMA)

    def add(
        self,
        ids: list[str | None],
        examples: Examples,
        rows: Iterable[int],
        late: dict[int, tuple[str, int]],
    ) -> None:
        """Keep these rows of a batch. `late` gives the file and line of each that is a label with no text."""
        texts, late_labels = [], []
        contents, (distinct, codes) = unpack(examples.contents), examples.labels
        labels = CodedLabels(list(map(_encode_label, distinct)), codes).tolist()
        for row, place in zip(rows, self._places, strict=False):
            if row in late:
                late_labels.append((place, ids[row], labels[row], *late[row]))
            elif labels[row] is not None or ids[row] is not None:
                weights = orjson.dumps(examples.attributes[row]) if row in examples.attributes else None
                content = contents[row]
                texts.append((place, ids[row], xxhash.xxh3_64_digest(content), content, weights, labels[row]))
        self._database.executemany("INSERT INTO texts VALUES (?, ?, ?, ?, ?, ?)", texts)
        self._database.executemany("INSERT INTO late_labels VALUES (?, ?, ?, ?, ?, NULL)", late_labels)

    def delete(self, ids: Iterable[str | None]) -> None:
        """Leave the events with these ids out of the shuffled order."""
        self._database.executemany("INSERT OR IGNORE INTO deletes VALUES (?)", zip(ids))

    def arrange(self, *, shuffled: bool) -> None:
        """Give late labels their texts, and fix the order.

        Shuffled, an event keeps only its last label, and its place depends on its text and not on where it
        stood. Further copies of a text come after all first ones.
        """
        if self._database.execute("SELECT 1 FROM late_labels").fetchone():
            self._database.executescript(_MATCH)
        self._database.executescript("DROP TABLE IF EXISTS turns;" + (_SHUFFLED if shuffled else _AS_ADDED))
        counts = self._database.execute("SELECT count(*), count(nullif(copy > 1, 1)) FROM turns")
        self.size, self.distinct = counts.fetchone()

    def unmatched(self) -> tuple[int, str, int]:
        """How many late labels found no text, and the file and line of the first."""
        query = "SELECT count(*), source, line, min(place) FROM late_labels WHERE text_place IS NULL"
        return self._database.execute(query).fetchone()[:3]

    def examples(self, start: int, stop: int) -> Iterator[Examples]:
        """Batches of the examples from `start` up to `stop`."""
        cursor, rows, size = self._database.execute(_READ, (start, stop)), [], 0
        while fetched := cursor.fetchmany(_FETCH_ROWS):
            rows += fetched
            size += sum(len(content) for content, _, _ in fetched)
            if len(rows) >= _BATCH_ROWS or size >= _BATCH_BYTES:
                yield _as_examples(rows)
                rows, size = [], 0
        if rows:
            yield _as_examples(rows)


@contextmanager
def open_spool() -> Iterator[Spool]:
    """A spool in the system's temporary folder. Its files have no names, and go when the process does."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            yield Spool(database)
    except sqlite3.OperationalError as error:
        raise PerceptideError(
            f"Cannot keep the events in a temporary file: {error}. "
            "Set TMPDIR to a folder with room for about twice their size."
        ) from error


def _as_examples(rows: list[Any]) -> Examples:
    contents, weights, labels = zip(*rows, strict=True)
    distinct, codes = CodedLabels.of(labels)
    decoded: list[Any] = [tuple(orjson.loads(one)) if type(one) is bytes else one for one in distinct]
    attributes = {row: orjson.loads(encoded) for row, encoded in enumerate(weights) if encoded}
    return Examples(pack(contents), CodedLabels(decoded, codes), attributes)


def _encode_label(label: Label | None) -> Any:
    return orjson.dumps(label) if isinstance(label, tuple) else label
