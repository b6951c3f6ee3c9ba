"""The scorer, which counts guesses against truths, and the learning curve.

A label's number has meaning only beside its batch's list of labels, so the scorer keeps names.
"""

from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import metrics

MODELS = ("blend", "naive_bayes", "perceptron")
"""In the order of the columns of a batch's guesses."""
DENSE = "dense"
"""The learner that only a model with an encoder has."""

Pairs = list[tuple[str | None, str | None, int]]
"""Distinct pairs of a truth and a guess, each with its count. None stands for no label."""


def count_pairs(labels: Sequence[str], truths: NDArray[Any], guesses: NDArray[Any]) -> Pairs:
    """Count a batch's pairs, with no Python call an event. The arrays hold indexes into `labels`, or -1."""
    names = np.array([None, *labels], object)
    cells = (truths.astype(np.int32) + 1) * len(names) + (guesses + 1)
    distinct, counts = np.unique(cells, return_counts=True)
    rows, columns = np.divmod(distinct, len(names))
    return list(zip(names[rows], names[columns], counts.tolist(), strict=True))


class Scorer(metrics.ConfusionMatrix):
    """River's confusion matrix for one model, fed with counted pairs."""

    def add(self, pairs: Pairs) -> None:
        for truth, guess, count in pairs:
            self.update(truth, guess, count)

    def remove(self, pairs: Pairs) -> None:
        """Take back pairs that were added."""
        for truth, guess, count in pairs:
            self.revert(truth, guess, count)
            if not self[truth][guess]:  # River would keep it, and 1,000 labels have a million cells.
                del self[truth][guess]

    def accuracy(self) -> float:
        return metrics.Accuracy(self).get()

    def micro_f1(self, labels: Sequence[str]) -> float:
        """F1 over all guessed and true labels. River's `MicroF1` assumes one truth and one guess an event."""
        given_and_due = sum(self.sum_col[label] + self.sum_row[label] for label in labels)
        return 2 * sum(map(self.true_positives, labels)) / given_and_due if given_and_due else 0.0

    def label_figures(self, label: str) -> dict[str, float]:
        return {
            "precision": metrics.Precision(self, label).get(),
            "recall": metrics.Recall(self, label).get(),
            "f1": metrics.F1(self, label).get(),
            "support": int(self.support(label)),
            "extra": int(self.false_positives(label)),
        }

    def table(self, labels: Sequence[str]) -> list[list[int]]:
        """The counts among these labels: truths down, guesses across."""
        table = []
        for truth in labels:
            row = dict.fromkeys(labels, 0)
            row.update((guess, int(count)) for guess, count in self[truth].items() if guess in row)
            table.append(list(row.values()))
        return table


class Curve:
    """One model's accuracy along a stream of unknown length, in bounded memory.

    It notes the number of right guesses every `step` events. Past `most_steps` of those, the step doubles.
    """

    def __init__(self, step: int = 25, most_steps: int = 48) -> None:
        self.events = 0
        self._step, self._most_steps = step, most_steps
        self._right = 0
        self._right_by_step = array("q", [0])

    def add(self, hits: NDArray[np.bool_]) -> None:
        """Take the stream's next events: for each, whether the guess was right."""
        running = self._right + np.cumsum(hits, dtype=np.int64)
        first_to_end_a_step = self._step - 1 - self.events % self._step
        self._right_by_step.frombytes(running[first_to_end_a_step :: self._step].tobytes())
        self.events += len(hits)
        self._right += int(np.count_nonzero(hits))
        while self.events > self._step * self._most_steps:
            self._right_by_step = self._right_by_step[::2]
            self._step *= 2

    def accuracy(self, start: int, end: int) -> float:
        """The accuracy from event `start` up to `end`. Both round down to a step, except the stream's end."""
        start -= start % self._step
        right = self._right
        if end < self.events:
            end -= end % self._step
            right = self._right_by_step[end // self._step]
        return (right - self._right_by_step[start // self._step]) / (end - start)

    def points(self) -> list[tuple[int, float]]:
        """Where each step ends, and its accuracy. A short last one, being noisy, joins the one before."""
        ends = [*range(self._step, self.events - self._step + 1, self._step), self.events]
        return [(end, self.accuracy(start, end)) for start, end in pairwise([0, *ends])]
