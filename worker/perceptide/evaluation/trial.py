"""A trial: our models and any River classifiers, run on the same examples and scored."""

import pkgutil
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base, compose, feature_extraction, multiclass

from perceptide.errors import PerceptideError
from perceptide.model.examples import Examples
from perceptide.model.labels import Labels
from perceptide.model.layout import NONE
from perceptide.model.model import Model
from perceptide.scoring.scorecard import Scorecard
from perceptide.scoring.scorer import DENSE, MODELS


class Peer:
    """A River classifier to compare with. `name` is its import path, or that of a callable that makes it.

    A pipeline is given the raw text. Anything else is given counts of words and bigrams, and the attributes.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            found = pkgutil.resolve_name(name)
            classifier: Any = found if isinstance(found, base.Estimator) else found()
        except Exception as error:
            raise ValueError(f"{name!r} cannot be loaded ({error})") from error
        is_pipeline = isinstance(classifier, compose.Pipeline)
        last_step = list(classifier.steps.values())[-1] if is_pipeline else classifier
        if not isinstance(last_step, base.Classifier):
            raise ValueError(f"{name!r} gives a {type(last_step).__name__}, not a River classifier")
        # A binary classifier would take every label, being a string, for True.
        self._classifier: Any = (
            classifier if last_step._multiclass else multiclass.OneVsRestClassifier(classifier)
        )
        self._bag = None if is_pipeline else feature_extraction.BagOfWords(ngram_range=(1, 2))

    def run(
        self, examples: Examples, labels: list[str], truths: NDArray[np.int16], learn: bool
    ) -> tuple[NDArray[np.int16], NDArray[np.float32] | None]:
        """The peer's guesses and, if it gives any, its probabilities. Labels are indexes into `labels`."""
        numbers = {label: number for number, label in enumerate(labels)}
        guesses = np.full(len(truths), NONE, np.int16)
        probabilities = np.zeros((len(truths), len(labels)), np.float32)
        has_probabilities = True
        try:
            for row, (text, truth) in enumerate(zip(examples.texts, truths[:, 0], strict=True)):
                attributes = examples.attributes.get(row, {})
                x = text if self._bag is None else self._bag.transform_one(text) | attributes
                try:
                    scores = self._classifier.predict_proba_one(x)
                except NotImplementedError:
                    scores, has_probabilities = {self._classifier.predict_one(x): 1}, False
                if known := {numbers[label]: score for label, score in scores.items() if label in numbers}:
                    guesses[row] = max(known, key=known.__getitem__)
                    probabilities[row, list(known)] = list(known.values())
                if learn:
                    self._classifier.learn_one(x, labels[truth])
        except Exception as error:
            raise PerceptideError(
                f"The peer {self.name} failed with {error!r}. A pipeline must take raw text, "
                "and any other classifier a dict of word counts."
            ) from error
        return guesses, np.nan_to_num(probabilities).clip(0, 1) if has_probabilities else None


class Trial:
    """One pass over labelled examples. Each is predicted first and then, with `learn`, learned."""

    def __init__(
        self, model: Model, peers: Sequence[Peer], batches: Iterable[Examples], *, learn: bool
    ) -> None:
        self._peers, self._learn = peers, learn
        self._models = (*MODELS, DENSE) if model.dimensions else MODELS
        names = (*self._models, *(peer.name for peer in peers))
        self._cards = {name: Scorecard(model.settings.multi_label) for name in names}
        self._labels: list[str] = []
        """The model's labels, followed by those that only held-out examples have."""
        self._constant_hits: Counter[str | None] = Counter()
        """How often always answering with one label, or with none, would have been right."""
        self.events = 0
        self.score(model, batches)

    def score(self, model: Model, batches: Iterable[Examples]) -> None:
        """Score more examples. `model` must number its labels as the trial's earlier model did."""
        for examples in batches:
            answers = model.run(examples, learn=self._learn, detail=True)
            labels = Labels(model.settings, model.labels + self._labels[len(model.labels) :])
            truths = labels.truths(examples.labels)
            self._labels = names = labels.names
            self.events += len(examples)
            self._count_constant_hits(labels, examples)
            guesses = np.column_stack([answers.guesses, answers.verdicts["dense"]])
            for column, name in enumerate(self._models):
                self._cards[name].add(names, truths, guesses[:, column], answers.probabilities[:, column])
            for peer in self._peers:
                self._cards[peer.name].add(names, truths, *peer.run(examples, names, truths, self._learn))

    def teach_peers(self, model: Model, batches: Iterable[Examples]) -> None:
        """Give the peers a further pass over examples that `model` has learned. It is not scored."""
        labels = Labels(model.settings, model.labels)
        for examples in batches:
            for peer in self._peers:
                peer.run(examples, labels.names, labels.truths(examples.labels), learn=True)

    def figures(self) -> dict[str, Any]:
        label, hits = max(self._constant_hits.items(), key=lambda pair: pair[1], default=(None, 0))
        return {
            "events": self.events,
            "labels": self._labels,
            "majority": {"label": label, "accuracy": hits / self.events},
            "models": {name: card.figures(self._labels) for name, card in self._cards.items()},
        }

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        return {name: card.curve.points() for name, card in self._cards.items()}

    def _count_constant_hits(self, labels: Labels, examples: Examples) -> None:
        distinct, codes = examples.labels
        for label, count in zip(distinct, np.bincount(codes).tolist(), strict=True):
            first, *others = labels.row(label)
            if not others:
                self._constant_hits[None if first == NONE else labels.names[first]] += count
