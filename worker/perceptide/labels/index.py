"""An index on disk from the hash of an id to the places of the records that have it.

It is a series of SQLite tables. Only the newest is written to, so it stays in the cache however many came
before, and the oldest can be dropped whole. Each statement takes and gives one JSON value, since a thread
must wait for the GIL again after every row.
"""

import sqlite3
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

SEGMENT_ROWS = 500_000
MOST_PLACES = 32
"""The most places that are found for one id: those in the newest segments, and within each the highest."""
_DROPPED_BITS = 16
"""A shorter hash takes less room. The caller checks each record that it fetches in any case."""

_SCHEMA = """
PRAGMA cache_size = -16384;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS segments (number INTEGER PRIMARY KEY, rows, progress);
"""
_SEGMENT = "CREATE TABLE s{} (hash INTEGER, place INTEGER, PRIMARY KEY (hash, place)) WITHOUT ROWID"
# Without json(), newer SQLites take the inner query's array for a string.
_FIND = f"""
SELECT json_group_object(value, json((SELECT json_group_array(place) FROM (
    SELECT place FROM s{{0}} WHERE hash = wanted.value ORDER BY place DESC LIMIT {MOST_PLACES}
)))) FROM json_each(?) AS wanted WHERE EXISTS (SELECT 1 FROM s{{0}} WHERE hash = wanted.value)
"""

Progress = dict[str, Any]
"""The caller's note of how far it has come. It is saved together with what was added."""


class Index:
    """Each table is a segment. Use it from one thread at a time. Any method may raise sqlite3.Error."""

    def __init__(self, path: str) -> None:
        """An empty path is a temporary file."""
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(_SCHEMA)
        stored = self._database.execute(
            "SELECT number, rows, progress FROM segments ORDER BY number"
        ).fetchall()
        self._segments: dict[int, Progress] = {
            number: orjson.loads(progress) for number, _, progress in stored
        }
        self._rows = stored[-1][1] if stored else SEGMENT_ROWS
        self.progress: Progress = dict(self._segments[stored[-1][0]]) if stored else {}

    def add(self, hashes: NDArray[np.int64], places: NDArray[np.int64]) -> None:
        if self._rows >= SEGMENT_ROWS:
            self._begin_segment()
        pairs = np.stack([hashes >> _DROPPED_BITS, places], axis=1).ravel().tolist()
        members = ('"%d":%d,' * len(places) % tuple(pairs))[:-1]
        statement = f"INSERT OR IGNORE INTO s{max(self._segments)} SELECT key, value FROM json_each(?)"
        self._rows += self._database.execute(statement, (f"{{{members}}}",)).rowcount

    def find(self, hashes: NDArray[np.int64]) -> list[list[int]]:
        """For each hash, the places that may have its id."""
        short = (hashes >> _DROPPED_BITS).tolist()
        found: dict[str, list[int]] = {str(key): [] for key in short}
        wanted = f"[{','.join(found)}]"
        for number in sorted(self._segments, reverse=True):
            (rows,) = self._database.execute(_FIND.format(number), (wanted,)).fetchone()
            for key, places in orjson.loads(rows).items():
                found[key] += places[: MOST_PLACES - len(found[key])]
        return [found[str(key)] for key in short]

    def save(self) -> None:
        if self._segments:
            self._segments[newest := max(self._segments)] = dict(self.progress)
            note = newest, self._rows, orjson.dumps(self.progress)
            self._database.execute("REPLACE INTO segments VALUES (?, ?, ?)", note)
        self._database.commit()

    def drop(self, is_gone: Callable[[Progress], bool]) -> None:
        """Drop the full segments for whose last `progress` all records are gone."""
        for number in [number for number in sorted(self._segments)[:-1] if is_gone(self._segments[number])]:
            self._database.execute("DELETE FROM segments WHERE number = ?", (number,))
            self._database.execute(f"DROP TABLE s{number}")
            del self._segments[number]

    def close(self) -> None:
        """Close without saving: what was added since the last `save` is lost."""
        self._database.close()

    def _begin_segment(self) -> None:
        self.save()
        number = max(self._segments, default=0) + 1
        self._segments[number], self._rows = dict(self.progress), 0
        self._database.execute("INSERT INTO segments VALUES (?, 0, ?)", (number, orjson.dumps(self.progress)))
        self._database.execute(_SEGMENT.format(number))
