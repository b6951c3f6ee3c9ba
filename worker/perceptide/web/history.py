"""The recent past at three resolutions, in bounded memory."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptide.web.scoreboard import MODELS, grown

SPANS = {"5m": (1, 300), "1h": (15, 240), "24h": (300, 288)}
"""For each span of the dashboard: the seconds in a period, and the periods kept."""
SHARES_SHOWN = 7


@dataclass
class Period:
    start: int
    events: int = 0
    guesses: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """Predictions by label."""
    lag: int = 0
    """The highest seen."""
    accuracy: dict[str, float] = field(default_factory=dict)
    """The last seen."""


class History:
    def __init__(self, step: int, length: int) -> None:
        self._step = step
        self._length = length
        self._periods: deque[Period] = deque(maxlen=length)

    def add(self, part: Period) -> None:
        start = part.start - part.start % self._step
        if not self._periods or self._periods[-1].start < start:
            self._periods.append(Period(start))
        period = self._periods[-1]
        period.events += part.events
        period.guesses = grown(period.guesses, len(part.guesses))
        period.guesses[: len(part.guesses)] += part.guesses
        period.lag = max(period.lag, part.lag)
        period.accuracy = part.accuracy

    def columns(self, now: int, labels: list[str]) -> dict[str, Any]:
        """The span as lists with one entry a period, without the second that is still running."""
        periods = [period for period in self._periods if 0 < now - period.start <= self._step * self._length]
        guesses = np.zeros((len(labels), len(periods)), np.int64)
        for column, period in enumerate(periods):
            guesses[: len(period.guesses), column] = period.guesses
        totals = guesses.sum(axis=1)
        commonest = np.argsort(-totals, kind="stable")[:SHARES_SHOWN]
        return {
            "step": self._step,
            "times": [period.start for period in periods],
            "rate": [period.events / min(self._step, now - period.start) for period in periods],
            "lag": [period.lag for period in periods],
            "accuracy": {model: [period.accuracy.get(model) for period in periods] for model in MODELS},
            "predictions": guesses.sum(axis=0).tolist(),
            "labels": [[labels[row], guesses[row].tolist()] for row in sorted(commonest) if totals[row]],
        }
