"""The records of the counts topic, and making them from the batches of one transaction."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec
import numpy as np

from perceptide.counts.splits import Splits
from perceptide.events.batch import NO_LABEL, PREDICTED, Batch
from perceptide.scoring.scorer import MODELS, count_pairs

CELLS_A_RECORD = 200
"""This many fit a broker's default megabyte, even with the longest labels and values, all escaped."""
_LATEST_MILLISECOND = 253_402_300_799_999  # The end of the year 9999.

Cell = tuple[str | None, str | None]
"""A predicted label, and a value of `--split-by`. Either may be missing."""


class Count(msgspec.Struct):
    label: str | None
    split: str | None
    count: int


class Counts(msgspec.Struct, omit_defaults=True):
    """One record. `counts` belong to the events' `minute`, and the other figures to the time of commit."""

    minute: datetime
    counts: list[Count]
    group: str = ""
    events: int = 0
    lag: int = 0
    scored: int = 0
    """How many labels were compared with a served answer. `right` has the hits by model."""
    right: dict[str, int] = {}
    confusions: list[tuple[str, str, int]] = []
    """For the blend: a true label, an answer, and how often they met."""
    dead: dict[str, int] = {}
    summary: str = ""
    """A part of the sum of all earlier records, from which a dashboard can start."""


class Tally:
    """Makes a worker's records for the counts topic. Not thread-safe."""

    def __init__(self, group: str) -> None:
        self._group, self._splits = group, Splits()

    def count(self, batches: Sequence[Batch], lag: int = 0) -> list[Counts]:
        """The records for some answered batches. Together they hold each prediction once."""
        now = time.time_ns() // 1_000_000
        by_minute: dict[int, Counter[Cell]] = defaultdict(Counter)
        for batch in batches:
            for minute, cell, count in self._cells(batch, now):
                by_minute[minute][cell] += count
        records = [
            Counts(start_of(minute), cells[first : first + CELLS_A_RECORD], self._group)
            for minute, counted in by_minute.items()
            for cells in [[Count(*cell, count) for cell, count in counted.items()]]
            for first in range(0, len(cells), CELLS_A_RECORD)
        ]
        blank = Counts(start_of(now // 60_000), [], self._group)
        *records, last = records or [msgspec.structs.replace(blank)]
        last.events, last.lag = sum(batch.records_read for batch in batches), lag
        last.dead = Counter(reason.cause.value for batch in batches for reason in batch.dead.values())
        last.scored, last.right, pairs = _scores(batches)
        last.confusions = pairs[:CELLS_A_RECORD]
        further = range(CELLS_A_RECORD, len(pairs), CELLS_A_RECORD)
        records += [
            msgspec.structs.replace(blank, confusions=pairs[at : at + CELLS_A_RECORD]) for at in further
        ]
        return [*records, last] if records or last != blank else []

    def _cells(self, batch: Batch, now: int) -> Iterator[tuple[int, Cell, int]]:
        """How many of a batch's predictions fall in each minute and cell."""
        if not len(rows := batch.rows(*PREDICTED)):
            return
        labels = [None, *batch.label_names]
        values: list[str | None] = [None]
        codes = batch.guesses[rows, 0].astype(np.int64) - NO_LABEL
        if batch.splits:
            values, places = self._splits.bounded(batch.splits, rows)
            codes += places * len(labels)
        stamps = batch.timestamp_array[rows] if len(batch.timestamps) else np.array(now)
        minutes = np.where(stamps > 0, np.minimum(stamps, _LATEST_MILLISECOND), now) // 60_000
        cells = len(labels) * len(values)
        distinct, counts = np.unique(minutes * cells + codes, return_counts=True)
        for code, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            minute, cell = divmod(code, cells)
            yield minute, (labels[cell % len(labels)], values[cell // len(labels)]), count


def start_of(minute: int) -> datetime:
    """The start of a minute, which is counted from 1970."""
    return datetime.fromtimestamp(60 * minute, UTC)


def _scores(batches: Sequence[Batch]) -> tuple[int, dict[str, int], list[tuple[str, str, int]]]:
    """A record's `scored`, `right` and `confusions`."""
    scored, hits = 0, np.zeros(len(MODELS), np.int64)
    pairs: Counter[tuple[str, str]] = Counter()
    for batch in batches:
        if len(rows := np.flatnonzero(batch.truths != NO_LABEL)):
            truths, guesses = batch.truths[rows], batch.guesses[rows]
            scored, hits = scored + len(rows), hits + (guesses == truths[:, None]).sum(axis=0)
            for truth, guess, count in count_pairs(batch.label_names, truths, guesses[:, 0]):
                if truth and guess:
                    pairs[truth, guess] += count
    right = dict(zip(MODELS, hits.tolist(), strict=True)) if scored else {}
    return scored, right, [(*pair, count) for pair, count in pairs.items()]
