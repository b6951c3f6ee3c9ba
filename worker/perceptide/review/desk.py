"""The labelling desk: it offers posts, sends a person's labels for them, and keeps the score."""

import math
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from perceptide.model.blend import LABEL_THRESHOLD
from perceptide.model.examples import Examples
from perceptide.model.labels import Labels
from perceptide.model.model import Model
from perceptide.review.picking import Picker, margins
from perceptide.settings import Label, fold_label, names_in

LATEST_SHOWN = 8
CANDIDATES = 9
_REMEMBERED = 5000


@dataclass(eq=False)
class Post:
    key: str
    """Its place in the input, by which a page names it."""
    id: str
    example: Examples
    """Its content, its key in the ledger and its vector, as one row."""
    first_answer: str | None = None


class Posts(Protocol):
    """Where the desk's posts come from, and where its labels go."""

    @property
    def model(self) -> Model: ...

    def recent(self) -> Sequence[Post] | None:
        """The latest posts, newest first, or None until they are read. The same object until they change."""

    def send(self, post: Post, label: Label | None, labeller: str, is_random: bool) -> None:
        """Return once Kafka has the label. None takes the post's label back."""


class Refused(Exception):
    """The request cannot be obeyed. The message is for the person at the page."""


@dataclass
class _Shown:
    post: Post
    answer: str | None
    how: str
    """Why it was shown: "random", "uncertain" or "latest"."""
    given: Label | None = None
    before: Label | None = None
    """The label that the post had when it was given one here, which an undo restores."""
    is_undone: bool = False
    """If so, the model may not have taken the label back yet."""

    @property
    def is_needed(self) -> bool:
        """Whether it was offered or labelled, and did not just pass through the list of latest posts."""
        return self.how != "latest" or self.given is not None


class Desk:
    """The state behind `--review`. Thread-safe. A post is offered once, so no two people get the same."""

    def __init__(self, posts: Posts) -> None:
        self._posts, self._picker, self._lock = posts, Picker(), threading.Lock()
        self._shown: dict[str, _Shown] = {}
        self._scored: tuple[object, ...] = ()
        self._recent: Sequence[Post] | None = None

    def state(self) -> dict[str, Any]:
        """The labels to choose from, the latest posts with their answers, and the score so far."""
        with self._lock:
            model, recent = self._posts.model, self._score()
            given = [one for one in self._shown.values() if one.given is not None]
            names = [
                *model.settings.labels,
                *model.label_counts,
                *(n for one in given for n in names_in(one.given)),
            ]
            answered = [place for place, post in enumerate(recent) if post.first_answer]
            return {
                "is_read": self._recent is not None,
                "labels": list({fold_label(name): name for name in reversed(names)}.values())[::-1],
                "any_label": not model.settings.labels,
                "multi_label": model.settings.multi_label,
                "latest": [self._show(place, "latest") for place in range(min(LATEST_SHOWN, len(recent)))],
                "given": len(given),
                "random": _hit_rates([one for one in given if one.how == "random"]),
                "others": _hit_rates([one for one in given if one.how != "random"]),
                "answered": len(answered),
                "changed": sum(recent[place].first_answer != self._answers[place] for place in answered),
            }

    def next(self) -> dict[str, Any] | None:
        """The post that is most worth a label, if there is any."""
        with self._lock:
            recent = self._score()
            places = [place for place in range(len(recent)) if self._label_of(place) is None]
            pick = self._picker.pick([self._texts[place] for place in places], self._margins[places])
            return pick and self._show(places[pick.place], "random" if pick.is_random else "uncertain")

    def label(self, key: str, label: Label, labeller: str) -> None:
        with self._lock:
            shown, model = self._find(key), self._posts.model
            rules = Labels(model.settings, model.labels)
            if rules.without_missing(label) != label or rules.admit(label) is None:
                raise Refused("The model does not take that label.")
            if shown.given is None and not shown.is_undone:
                [shown.before] = _labels_of([shown.post], shown.post.example, model)
            self._posts.send(shown.post, label, labeller, shown.how == "random")
            shown.given = label

    def undo(self, key: str, labeller: str) -> None:
        """Give a post the label that it had before this desk's, or none."""
        with self._lock:
            if (shown := self._find(key)).given is not None:
                self._posts.send(shown.post, shown.before, labeller, False)
                shown.given, shown.is_undone = None, True

    def _find(self, key: str) -> _Shown:
        if key not in self._shown:
            raise Refused("This worker no longer knows that post. Skip it, or reload the page.")
        return self._shown[key]

    def _score(self) -> Sequence[Post]:
        """The recent posts, with the model's answers brought up to date."""
        model, self._recent = self._posts.model, self._posts.recent()
        recent = self._recent or ()
        if (version := (weakref.ref(model), model.learned, model.label_counts, recent)) != self._scored:
            examples = Examples.joined([post.example for post in recent])
            with model.lock:
                answers, self._names = model.run(examples, learn=False), model.labels
                self._labels = _labels_of(recent, examples, model)
            self._texts, self._probabilities = examples.texts, answers.probabilities[:, 0]
            self._margins = margins(self._probabilities, model.settings.multi_label)
            self._answers = [self._names[guess] if guess >= 0 else None for guess in answers.guesses[:, 0]]
            for post, answer in zip(recent, self._answers, strict=True):
                post.first_answer = post.first_answer or answer
            self._scored = version
        return recent

    def _label_of(self, place: int) -> Label | None:
        """A post's label, even if that is still on its way to the model."""
        shown = self._shown.get((self._recent or ())[place].key)
        return shown.given if shown and shown.given is not None else self._labels[place]

    def _show(self, place: int, how: str) -> dict[str, Any]:
        post, answer, scores = (self._recent or ())[place], self._answers[place], self._probabilities[place]
        shown = self._shown.get(post.key)
        if not shown or (shown.given is None and (how != "latest" or shown.how == "latest")):
            self._shown.pop(post.key, None)
            if len(self._shown) >= _REMEMBERED:
                del self._shown[min(self._shown, key=lambda key: self._shown[key].is_needed)]
            self._shown[post.key] = (
                replace(shown, answer=answer, how=how) if shown else _Shown(post, answer, how)
            )
        likeliest = np.argsort(-scores, kind="stable")[:CANDIDATES].tolist() if answer else []
        return {
            "key": post.key,
            "text": self._texts[place],
            "answer": answer,
            "scores": [[self._names[number], float(scores[number])] for number in likeliest],
            "applying": [self._names[number] for number in likeliest if scores[number] >= LABEL_THRESHOLD],
            "label": self._label_of(place),
            "is_random": how == "random",
        }


def _labels_of(posts: Sequence[Post], examples: Examples, model: Model) -> list[Label | None]:
    """The label with which the model learned each post. One that came with no id is in no ledger."""
    return [
        post.example.labels.distinct[0] if label is None and post.id == post.key else label
        for post, label in zip(posts, model.labels_of(examples), strict=True)
    ]


def _hit_rates(labelled: list[_Shown]) -> dict[str, Any]:
    """How often the answer that was shown proved right: on all these posts, and on each half."""
    hits = [fold_label(one.answer or "") in map(fold_label, names_in(one.given)) for one in labelled]
    earlier, later = hits[: len(hits) // 2], hits[len(hits) // 2 :]
    return {"all": _share(hits), "earlier": _share(earlier), "later": _share(later)}


def _share(hits: list[bool]) -> dict[str, float]:
    """The hits, with Wilson's 95% interval for their share."""
    right, count, z = sum(hits), len(hits), 1.96
    centre = (right + z * z / 2) / (count + z * z)
    reach = z * math.sqrt(right * (count - right) / max(count, 1) + z * z / 4) / (count + z * z)
    return {"right": right, "of": count, "low": centre - reach, "high": centre + reach}
