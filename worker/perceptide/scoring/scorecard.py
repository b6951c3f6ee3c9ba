"""The figures that `evaluate` and `train` give for one model."""

from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptide.model.blend import LABEL_THRESHOLD
from perceptide.scoring.scorer import Curve, Scorer, count_pairs

BINS = 10
LEAST_PROBABILITY = 1e-15
"""What log loss charges for a label that the model has not met. River's log loss has the same floor."""


class Scorecard:
    def __init__(self, multi_label: bool) -> None:
        self.curve = Curve()
        self._multi_label = multi_label
        self._top = Scorer()
        """Each top guess against the truth. Of several true labels, that is the guess, or else the first."""
        self._by_label = Scorer() if multi_label else self._top
        """Multi-label: a label that is both true and guessed is paired with itself, any other with None."""
        self._loss = 0.0
        self._has_probabilities = True
        self._by_bin = np.zeros((3, BINS))
        """For each bin of confidence: its events, their summed confidence, and how many were right."""

    def add(
        self,
        labels: list[str],
        truths: NDArray[np.int16],
        guesses: NDArray[np.int16],
        probabilities: NDArray[np.float32] | None,
    ) -> None:
        """Score a batch. An event has a row of truths and a top guess: indexes into `labels`, or -1.

        `probabilities` has a column for each of the first labels, those that the model has met.
        """
        answered = guesses >= 0
        top_is_true = (truths == guesses[:, None]).any(axis=1) & answered
        self._top.add(count_pairs(labels, np.where(top_is_true, guesses, truths[:, 0]), guesses))
        if probabilities is None:
            self._has_probabilities = False
            self.curve.add(top_is_true)
            return

        # The labels that the model has not met get zeros, as does one more column, for the index -1.
        probabilities = np.pad(probabilities, ((0, 0), (0, len(labels) + 1 - probabilities.shape[1])))
        rows = np.arange(len(truths))
        if self._multi_label:
            due = np.zeros(probabilities.shape, np.bool_)
            due[rows[:, None], truths] = True
            due[:, -1] = False
            given = probabilities >= LABEL_THRESHOLD
            self._add_sets(labels, due, given)
            self.curve.add((given == due).all(axis=1) & answered)
            likelihoods = np.where(due, probabilities, 1 - probabilities)
        else:
            self.curve.add(top_is_true)
            likelihoods = probabilities[rows, truths[:, 0]]
        self._loss -= float(np.log(np.maximum(likelihoods, LEAST_PROBABILITY)).sum(dtype=np.float64))
        confidences = probabilities[rows, guesses]
        bins = np.minimum((confidences * BINS).astype(np.intp), BINS - 1)
        self._by_bin += [np.bincount(bins, weights, BINS) for weights in (None, confidences, top_is_true)]

    def _add_sets(self, labels: list[str], due: NDArray[np.bool_], given: NDArray[np.bool_]) -> None:
        cells = np.flatnonzero(due | given)
        numbers = cells % due.shape[1]
        truths, guesses = (np.where(marks.take(cells), numbers, -1) for marks in (due, given))
        self._by_label.add(count_pairs(labels, truths, guesses))

    def figures(self, labels: list[str]) -> dict[str, Any]:
        by_label = {label: self._by_label.label_figures(label) for label in labels}
        present = [figures for figures in by_label.values() if figures["support"]]
        whole_sets_right = self.curve.accuracy(0, self.curve.events)
        return {
            "accuracy": whole_sets_right if self._multi_label else self._top.accuracy(),
            "macro_recall": fmean([figures["recall"] for figures in present] or [0]),
            "macro_f1": fmean([figures["f1"] for figures in present] or [0]),
            "micro_f1": self._by_label.micro_f1(labels),
            **self._probability_figures(),
            "labels": by_label,
            "confusion": self._top.table(labels),
        }

    def _probability_figures(self) -> dict[str, Any]:
        if not self._has_probabilities:
            return {"log_loss": None, "calibration_error": None, "reliability": []}
        _, confidence_sums, right_sums = self._by_bin
        return {
            "log_loss": self._loss / self.curve.events,
            "calibration_error": float(np.abs(confidence_sums - right_sums).sum()) / self.curve.events,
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
