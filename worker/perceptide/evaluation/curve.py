"""A learning curve of bounded size, for a stream of unknown length."""

import numpy as np
from numpy.typing import NDArray

STRETCHES = 48


class Curve:
    """Right answers in equal stretches of the stream. When all are used, neighbours merge."""

    def __init__(self) -> None:
        self._right = np.zeros(STRETCHES)
        self._width = 25
        self._events = 0

    def add(self, hits: NDArray[np.bool_]) -> None:
        start, self._events = self._events, self._events + len(hits)
        while self._events > self._width * STRETCHES:
            self._right = np.pad(self._right.reshape(-1, 2).sum(axis=1), (0, STRETCHES // 2))
            self._width *= 2
        self._right += np.bincount(np.arange(start, self._events) // self._width, hits, STRETCHES)

    def points(self) -> list[tuple[int, float]]:
        """Where each stretch ends, and its accuracy. A short last one, being noisy, joins the one before."""
        starts = np.arange(max(1, self._events // self._width))
        ends = np.append(starts[1:] * self._width, self._events)
        accuracies = np.add.reduceat(self._right, starts) / np.diff(ends, prepend=0)
        return list(zip(ends.tolist(), accuracies.tolist(), strict=True))
