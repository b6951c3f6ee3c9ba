"""How good the served predictions turned out to be, once their labels came."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import drift, metrics

from perceptide.engine.outcome import NO_LABEL

MODELS = ("blend", "naive_bayes", "perceptron")
ROLLING_LABELS = 1000
DRIFT_SAMPLE = 500
"""The most answers of one call that the drift detector sees: it costs a Python call for each."""


def grown(counts: NDArray[np.int64], labels: int) -> NDArray[np.int64]:
    """`counts`, with room for that many labels along every axis."""
    return counts if len(counts) >= labels else np.pad(counts, (0, labels - len(counts)))


class Scoreboard:
    def __init__(self) -> None:
        self.confusion = np.zeros((0, 0), np.int64)
        """Of the blend: truths down, guesses across."""
        self._accuracies = [metrics.Accuracy() for _ in MODELS]
        self._rolling: deque[tuple[int, list[int]]] = deque()
        self._rolling_labels = 0
        self._detector = drift.ADWIN()

    def accuracy(self) -> dict[str, float]:
        """By model, over the newest calls that together hold `ROLLING_LABELS` labels. Empty before any."""
        if not self._rolling:
            return {}
        return {name: metric.get() for name, metric in zip(MODELS, self._accuracies, strict=True)}

    def score(self, truths: NDArray[np.int16], served: NDArray[np.int16], places: NDArray[Any]) -> bool:
        """Count these answers, and say whether they show that the blend's accuracy has fallen.

        `places` gives, for each label index in the arrays, its place in the confusion matrix.
        """
        if not len(truths):
            return False
        hits = [served[:, model] == truths for model in range(len(MODELS))]
        self._roll(len(truths), [int(np.count_nonzero(column)) for column in hits])

        answered = served[:, 0] != NO_LABEL
        self.confusion = grown(self.confusion, int(places.max()) + 1)
        cells = places.take(truths[answered]) * len(self.confusion) + places.take(served[:, 0][answered])
        np.add.at(self.confusion.reshape(-1), cells, 1)

        return self._fell(hits[0][:: -(-len(truths) // DRIFT_SAMPLE)].tolist())

    def _roll(self, labels: int, right: list[int]) -> None:
        self._rolling.append((labels, right))
        self._weigh(labels, right, +1)
        while self._rolling_labels - self._rolling[0][0] >= ROLLING_LABELS:
            self._weigh(*self._rolling.popleft(), -1)

    def _weigh(self, labels: int, right: list[int], sign: int) -> None:
        self._rolling_labels += sign * labels
        for metric, count in zip(self._accuracies, right, strict=True):
            change = metric.update if sign > 0 else metric.revert
            change(True, True, w=count)
            change(True, False, w=labels - count)

    def _fell(self, hits: list[bool]) -> bool:
        # ADWIN reports a change either way, and a young model's rising accuracy is no cause for alarm.
        fell = False
        for hit in hits:
            before = self._detector.estimation
            self._detector.update(hit)
            fell |= self._detector.drift_detected and self._detector.estimation < before
        return fell
