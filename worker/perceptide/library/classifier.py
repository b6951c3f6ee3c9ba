"""The worker's model, for raw text."""

import json
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from river import base

from perceptide.errors import PerceptideError
from perceptide.events.values import Refusal, read_single_label
from perceptide.library import inputs
from perceptide.library.estimator import TextEstimator
from perceptide.library.inputs import Label, is_missing, label_list, plain_label
from perceptide.model.blend import LABEL_THRESHOLD
from perceptide.model.examples import Examples
from perceptide.model.labels import Labels
from perceptide.model.model import Model
from perceptide.settings import MAX_CONTENT_BYTES, MAX_LABELS, ModelSettings
from perceptide.state.checkpoint import ReadInto, Savable
from perceptide.state.folder import StateFolder
from perceptide.text.encoder import encoder_with


class Classifier(TextEstimator):
    """The learners and their calibrated blend, as the worker runs them.

    `labels` are the only labels allowed; by default any are. With `multi_label` a text has a list of labels.
    `balance` makes every label count equally. `memory` bounds the model, in bytes. With `forget_on_drift` it
    fades what it has learned when words seem to have changed their meaning. `encoder` is the Hugging Face
    name or the folder of a pretrained text encoder, which needs the extra of that name.

    It is a River classifier, and also a scikit-learn one.
    """

    def __init__(
        self,
        labels: Iterable[Label] = (),
        multi_label: bool = False,
        balance: bool = False,
        memory: int = ModelSettings.memory,
        forget_on_drift: bool = False,
        encoder: str | PathLike[str] | None = None,
    ) -> None:
        if not isinstance(memory, int | float | np.integer):
            raise ValueError(f"memory must be a number of bytes, not {reprlib.repr(memory)}")
        if not isinstance(encoder, str | PathLike | None):
            raise ValueError(f"encoder must be a name or a folder, not {reprlib.repr(encoder)}")
        allowed = list(map(plain_label, inputs.as_list(labels, "labels")))
        names = tuple(map(_model_name, allowed))
        choices = names, bool(multi_label), bool(balance), int(memory), bool(forget_on_drift)
        settings = ModelSettings(*choices, encoder=os.fspath(encoder or ""))
        given = {_model_name(label): label for label in allowed if not isinstance(label, str)}
        self._adopt(Model(settings), given)

    def _adopt(self, model: Model, given: Mapping[str, Label]) -> None:
        self._model, settings = model, model.settings
        # The model knows labels as strings. These are the ones that callers gave as something else.
        self._given = dict(given)
        self._names: dict[Label, str] = {}
        self._known: list[Label] = []
        self._classes = []
        # A list, because River's `clone` fails on an empty tuple.
        self.labels = [self._given.get(name, name) for name in settings.labels]
        self.multi_label, self.balance, self.memory = settings.multi_label, settings.balance, settings.memory
        self.forget_on_drift, self.encoder = settings.forget_on_drift, settings.encoder or None
        self._without_missing = Labels(settings).without_missing

    @property
    def learned(self) -> int:
        return self._model.learned

    @property
    def label_counts(self) -> dict[Label, int]:
        return {self._given.get(name, name): count for name, count in self._model.label_counts.items()}

    def learn_one(self, x: Any, y: Any) -> None:
        """Learn one text. A missing or blank label teaches nothing."""
        text = _checked(x)
        label = self._names.get(y) if isinstance(y, (str, int)) else None
        self._model.run_one(text, label or self._admit([y])[0])

    def predict_proba_one(self, x: Any, **_: Any) -> dict[Any, float]:
        probabilities = self._model.run_one(_checked(x), None)
        return dict(zip(self._first_labels(len(probabilities)), probabilities))  # noqa: B905, as it is slower

    def predict_labels(self, text: str) -> list[Label]:
        """The labels that apply, likeliest first. Without `multi_label` that is one at most."""
        scores = self.predict_proba_one(text)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        if not self.multi_label:
            return ranked[:1]
        return [label for label in ranked if scores[label] >= LABEL_THRESHOLD]

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn the rows in order. If any is refused, none is learned."""
        texts = _checked_many(X)
        self._model.learn(Examples.of(texts, self._admit(inputs.labels_for(texts, y))))

    def predict_proba_many(self, X: Any) -> Any:
        probabilities = self._probabilities(X)
        return inputs.probabilities_like(X, probabilities, self._first_labels(probabilities.shape[1]))

    def predict_many(self, X: Any) -> Any:
        probabilities = self._probabilities(X)
        labels = self._first_labels(probabilities.shape[1])
        if not labels:
            return inputs.answers_like(X, [None] * len(probabilities))
        return inputs.answers_like(X, [labels[best] for best in probabilities.argmax(axis=1).tolist()])

    def explain(self, text: str, count: int = 10) -> list[tuple[str, float]]:
        """The features that contributed most for (+) or against (-) the answer, in log odds."""
        return self._model.explain(_checked(text), count) if count > 0 else []

    def top_features(self, count: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each label, the features that most speak for it, with their strengths."""
        top = self._model.top_features(max(min(count, self._model.features), 1))
        return {self._given.get(name, name): row[: max(count, 0)] for name, row in top.items()}

    def _probabilities(self, batch: Any) -> np.ndarray:
        texts = _checked_many(batch)
        return self._model.run(Examples.of(texts, [None] * len(texts)), learn=False).probabilities[:, 0]

    def _known_labels(self) -> list[Label]:
        return self._first_labels(len(self._model.labels))

    def _first_labels(self, count: int) -> list[Label]:
        if len(self._known) != count:
            self._known = [self._given.get(name, name) for name in self._model.labels[:count]]
        return self._known

    def _admit(self, ys: list[Any]) -> list[str | tuple[str, ...] | None]:
        """Each label as the model takes it. Raises ValueError, and changes nothing, if one is refused."""
        new: dict[Label, str] = {}

        def name_of(label: Label) -> str:
            if label not in self._names and label not in new:
                new[label] = name if self._without_missing(name := _model_name(label)) else ""
            return self._names.get(label) or new[label]

        def read(y: Any) -> str | tuple[str, ...] | None:
            if isinstance(y, str):
                return name_of(y) or None
            if (members := label_list(y)) is None:
                return None if is_missing(y) else name_of(plain_label(y))
            if not self.multi_label:
                raise ValueError(f"{reprlib.repr(y)} is a list of labels, which needs multi_label=True")
            names = tuple(filter(None, map(name_of, members)))
            return names if names or not members else None

        labels = list(map(read, ys))
        if new:
            self._remember({label: name for label, name in new.items() if name})
        return labels

    def _remember(self, new: dict[Label, str]) -> None:
        trial, given = Labels(self._model.settings, self._model.labels), {}
        for label, name in new.items():
            before = len(trial.names)
            if not trial.allows(name):
                raise ValueError(f"the label {label!r} is not one of {reprlib.repr(self.labels)}")
            if trial.admit(name) is None:
                raise ValueError(f"the label {label!r} is past the limit of {MAX_LABELS:,} labels")
            if len(trial.names) > before and not isinstance(label, str):
                given[trial.names[-1]] = label
        self._given = given | self._given
        self._names |= new

    @classmethod
    def load(cls, path: str | PathLike[str], encoder: str | PathLike[str] | None = None) -> Self:
        """Read what `save` wrote, or the newest sound checkpoint in a state folder.

        `encoder` tells where the files of the model's encoder are, if they have moved.
        """
        if not Path(path).is_dir():
            loaded = super().load(path)
        elif newest := StateFolder(Path(path)).load():
            loaded = cls.__new__(cls)
            loaded._adopt(newest.model, {})
        else:
            raise PerceptideError(f"The state folder {path} holds no checkpoint.")
        if encoder and not loaded.encoder:
            raise PerceptideError(f"The model in {path} was made without an encoder. Leave `encoder` out.")
        if encoder:
            encoder_with(loaded._model.settings.encoder_checksum, os.fspath(encoder))
        return loaded

    @contextmanager
    def _freeze(self) -> Iterator[Savable]:
        with self._model.freeze() as frozen:
            frozen.header["given"] = json.dumps(self._given)  # Unlike orjson, it takes any integer.
            frozen.header["classes"] = json.dumps(self._classes)
            yield frozen

    def _restore(self, header: dict[str, Any], read_into: ReadInto) -> None:
        model = Model.restore(header, read_into)
        given = json.loads(str(header.get("given", "{}")))
        classes = json.loads(str(header.get("classes", "[]")))
        if not (isinstance(given, dict) and isinstance(classes, list)):
            raise ValueError("its labels are malformed")
        self._adopt(model, {name: plain_label(label) for name, label in given.items()})
        self._classes = list(map(plain_label, classes))

    def _more_tags(self) -> set[str]:
        return {base.tags.TEXT_INPUT}


def _model_name(label: Label) -> str:
    """The model's name for a label, read as an event's label is. It is empty for a blank one."""
    try:
        return read_single_label(label) or ""
    except Refusal as refusal:
        raise ValueError(refusal.reason.detail) from None
    except UnicodeEncodeError:
        raise ValueError(f"the label {reprlib.repr(label)} holds half of a surrogate pair") from None


def _checked(text: Any) -> str:
    """The text, if an event could have it; else ValueError. Half an emoji becomes U+FFFD, as in an event."""
    if not isinstance(text, str):
        raise ValueError(f"a text must be a string, not {reprlib.repr(text)}")
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        return _checked(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if size > MAX_CONTENT_BYTES:
        raise ValueError(f"a text has {size:,} bytes, over the limit of {MAX_CONTENT_BYTES:,}")
    return text


def _checked_many(batch: Any) -> list[str]:
    return list(map(_checked, inputs.as_list(batch, "the texts")))
