"""Any River classifier, run on the same events as ours."""

import pkgutil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base, compose, feature_extraction, multiclass

from perceptide.engine.outcome import NO_LABEL
from perceptide.errors import PerceptideError
from perceptide.model.examples import Examples


class Peer:
    """`name` is the import path of a classifier, or of a class or function that makes one.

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
        self, examples: Examples, truths: list[int], labels: list[str], *, learn: bool
    ) -> tuple[NDArray[np.int16], NDArray[np.float32] | None]:
        """Its guesses and, where it gives them, its probabilities. `truths` are indexes into `labels`."""
        places = {label: place for place, label in enumerate(labels)}
        guesses = np.full(len(truths), NO_LABEL, np.int16)
        probabilities = np.zeros((len(truths), len(labels)), np.float32)
        has_probabilities = True
        try:
            for row, (text, truth) in enumerate(zip(examples.texts, truths, strict=True)):
                x = (
                    text
                    if self._bag is None
                    else self._bag.transform_one(text) | examples.attributes.get(row, {})
                )
                try:
                    scores = self._classifier.predict_proba_one(x)
                except NotImplementedError:
                    scores, has_probabilities = {self._classifier.predict_one(x): 1}, False
                if known := {places[label]: score for label, score in scores.items() if label in places}:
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
