"""The sum of many records of counts: in all, and period by period for up to a week."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec

from perceptide.counts.records import Cell, Counts
from perceptide.counts.splits import OTHER
from perceptide.scoring.scoreboard import ROLLING_EVENTS

MOST_CELLS = 2000
"""Further labels and values of one period are counted together, as `OTHER`."""


class Span(NamedTuple):
    step: int
    """The seconds in a period."""
    length: int

    def starts(self, now: float) -> range:
        """When each period of the span begins. The last is still running."""
        last = int(now) // self.step * self.step
        return range(last - self.step * (self.length - 1), last + 1, self.step)


SPANS = {"5m": Span(2, 150), "1h": Span(60, 60), "24h": Span(900, 96), "7d": Span(3600, 168)}


@dataclass
class Period:
    predictions: Counter[Cell] = field(default_factory=Counter)
    confusions: Counter[Cell] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    """The "events", the labels "scored", and each model's hits."""
    lag: int = 0
    """The largest input lag that any worker had."""


class History:
    """The sums behind the dashboard. Hold `lock` to read them while another thread adds records."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.periods: dict[str, dict[int, Period]] = {name: {} for name in SPANS}
        """Each span's periods, by the second at which they begin."""
        self.totals: Counter[str] = Counter()
        """As `Period.totals`, with the "predictions" too, since the first record."""
        self.dead: Counter[str] = Counter()
        self._latest: deque[dict[str, int]] = deque()
        """The scores of the fewest records that hold the last `ROLLING_EVENTS` labels."""
        self._rolling: Counter[str] = Counter()

    def add(self, record: Counts, committed: float, now: float) -> None:
        """Add a record that was committed at that second."""
        cells = [((one.label, one.split), one.count) for one in record.counts]
        pairs = [((truth, guess), count) for truth, guess, count in record.confusions]
        scores = record.right | {"scored": record.scored}
        totals = scores | {"events": record.events}
        with self.lock:
            self.totals.update(totals | {"predictions": sum(count for _, count in cells)})
            self.dead.update(record.dead)
            self._roll([scores] if record.scored else [])
            for name, span in SPANS.items():
                # Events are only counted by the minute, so shorter periods go by when they were answered.
                dated = committed if span.step < 60 else record.minute.timestamp()
                if cells and (period := self._period(name, dated, now)):
                    _add_bounded(period.predictions, cells)
                if period := self._period(name, committed, now):
                    _add_bounded(period.confusions, pairs)
                    period.totals.update(totals)
                    period.lag = max(period.lag, record.lag)

    def rolling(self) -> Counter[str]:
        """How many of the latest labels were "scored", and each model's hits among them."""
        return self._rolling.copy()

    def dump(self) -> list[Any]:
        """All of it, as values that JSON can hold."""
        with self.lock:
            periods = [
                (
                    name,
                    start,
                    list(one.predictions.items()),
                    list(one.confusions.items()),
                    one.totals,
                    one.lag,
                )
                for name, by_start in self.periods.items()
                for start, one in by_start.items()
            ]
            return [self.totals, self.dead, list(self._latest), periods]

    @classmethod
    def load(cls, dumped: Any) -> Self:
        """Raises msgspec.ValidationError unless it is given what `dump` gave."""
        history, (totals, dead, latest, periods) = cls(), msgspec.convert(dumped, _Dumped)
        history.totals, history.dead = Counter(totals), Counter(dead)
        history._roll(latest)
        for name, start, predictions, confusions, sums, lag in periods:
            if name in SPANS:
                period = Period(Counter(dict(predictions)), Counter(dict(confusions)), Counter(sums), lag)
                history.periods[name][start] = period
        return history

    def within(self, name: str, now: float) -> Iterator[tuple[int, Period]]:
        """Every period of a span with its start, the empty ones too."""
        return ((start, self.periods[name].get(start) or Period()) for start in SPANS[name].starts(now))

    def _period(self, name: str, second: float, now: float) -> Period | None:
        """The period that holds a second, unless that is outside the span. Clocks may be a little ahead."""
        (step, length), periods = SPANS[name], self.periods[name]
        if not -step * length < second - now < max(step, 60):
            return None
        if (start := int(second) // step * step) not in periods:
            for old in [old for old in periods if old < now - step * (length + 1)]:
                del periods[old]
            periods[start] = Period()
        return periods[start]

    def _roll(self, scores: Iterable[dict[str, int]]) -> None:
        for one in scores:
            self._latest.append(one)
            self._rolling.update(one)
            while self._rolling["scored"] - self._latest[0]["scored"] >= ROLLING_EVENTS:
                self._rolling.subtract(self._latest.popleft())


_Cells = list[tuple[Cell, int]]
_Sums = dict[str, int]
_Dumped = tuple[_Sums, _Sums, list[_Sums], list[tuple[str, int, _Cells, _Cells, _Sums, int]]]


def _add_bounded(counter: Counter[Cell], cells: Iterable[tuple[Cell, int]]) -> None:
    for cell, count in cells:
        counter[cell if cell in counter or len(counter) < MOST_CELLS else (OTHER, OTHER)] += count
