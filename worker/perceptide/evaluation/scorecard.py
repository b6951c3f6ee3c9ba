"""One model's answers, summed batch by batch with NumPy, and the figures that River makes of the sums.

One label an event is scored as the special case of a set of labels.
"""

from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import metrics

from perceptide.engine.outcome import NO_LABEL
from perceptide.evaluation.curve import Curve
from perceptide.model.blend import LABEL_THRESHOLD

BINS = 10
LEAST_PROBABILITY = 1e-15
"""What log loss charges for a label that the model has not met. River's log loss has the same floor."""


class Scorecard:
    def __init__(self, multi_label: bool) -> None:
        self.curve = Curve()
        self._multi_label = multi_label
        self._events = 0
        self._right = 0
        self._loss = 0.0
        self._has_probabilities = True
        self._by_label = np.zeros((3, 0), np.int64)
        """For each label, the events that have it, that were given it, and both."""
        self._confusion = np.zeros((0, 0), np.int64)
        self._by_bin = np.zeros((3, BINS))
        """For each bin of confidence: its events, their summed confidence, and how many were right."""

    def add(
        self, truths: NDArray[np.bool_], guesses: NDArray[np.int16], probabilities: NDArray[np.float32] | None
    ) -> None:
        """`truths` and `probabilities` have a row an event and a column a label. Labels may be added."""
        events, labels = truths.shape
        if added := labels - len(self._confusion):
            self._by_label = np.pad(self._by_label, ((0, 0), (0, added)))
            self._confusion = np.pad(self._confusion, (0, added))
        rows = np.arange(events)
        answered = guesses != NO_LABEL
        top_is_true = truths[rows, guesses] & answered

        if self._multi_label and probabilities is not None:
            given = probabilities >= LABEL_THRESHOLD
            hits = (given == truths).all(axis=1) & answered
        else:
            given = guesses[:, None] == np.arange(labels)
            hits = top_is_true
        self._events += events
        self._right += int(hits.sum())
        self.curve.add(hits)
        for counts, marks in zip(self._by_label, (truths, given, truths & given), strict=True):
            counts += np.bincount(np.flatnonzero(marks) % labels, minlength=labels)

        first_truths = truths.argmax(axis=1)
        confusable = answered & truths[rows, first_truths]
        nearest_truths = np.where(top_is_true, guesses, first_truths)
        np.add.at(self._confusion, (nearest_truths[confusable], guesses[confusable]), 1)

        if probabilities is None:
            self._has_probabilities = False
            return
        granted = (
            np.where(truths, probabilities, 1 - probabilities) if self._multi_label else probabilities[truths]
        )
        self._loss -= float(np.log(np.maximum(granted, LEAST_PROBABILITY)).sum(dtype=np.float64))
        confidences = probabilities[rows, guesses] * answered
        bins = np.minimum((confidences * BINS).astype(np.intp), BINS - 1)
        self._by_bin += [np.bincount(bins, weights, BINS) for weights in (None, confidences, top_is_true)]

    def figures(self, labels: list[str]) -> dict[str, Any]:
        accuracy = metrics.Accuracy()
        accuracy.update(True, True, w=self._right)
        accuracy.update(True, False, w=self._events - self._right)
        by_label = dict(zip(labels, map(_label_figures, self._by_label.T.tolist()), strict=False))
        present = [figures for figures in by_label.values() if figures["support"]]
        return {
            "accuracy": accuracy.get(),
            "macro_recall": fmean([figures["recall"] for figures in present] or [0]),
            "macro_f1": fmean([figures["f1"] for figures in present] or [0]),
            "micro_f1": _label_figures(self._by_label.sum(axis=1).tolist())["f1"],
            **self._probability_figures(),
            "labels": by_label,
            "confusion": self._confusion[: len(labels)].tolist(),
        }

    def _probability_figures(self) -> dict[str, Any]:
        if not self._has_probabilities:
            return {"log_loss": None, "calibration_error": None, "reliability": []}
        _, confidence_sums, right_sums = self._by_bin
        return {
            "log_loss": self._loss / self._events,
            "calibration_error": float(np.abs(confidence_sums - right_sums).sum()) / self._events,
            "reliability": [
                {
                    "bin": index,
                    "events": int(events),
                    "confidence": confidence / events,
                    "accuracy": right / events,
                }
                for index, (events, confidence, right) in enumerate(self._by_bin.T.tolist())
                if events
            ],
        }


def _label_figures(counts: list[int]) -> dict[str, float]:
    support, given, both = counts
    matrix = metrics.ConfusionMatrix()
    matrix.update(True, True, w=both)
    matrix.update(True, False, w=support - both)
    matrix.update(False, True, w=given - both)
    return {
        "precision": metrics.Precision(matrix).get(),
        "recall": metrics.Recall(matrix).get(),
        "f1": metrics.F1(matrix).get(),
        "support": support,
    }
