"""What the demo has seen so far."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import orjson

from perceptide.events.batch import NO_LABEL, PREDICTED, Batch
from perceptide.scoring.scorer import MODELS, Curve
from perceptide.settings import Label, fold_label, names_in
from perceptide.web.monitor import Monitor

POSTS_KEPT = 10
CURVE_STEPS = 1 << 20


class Post(NamedTuple):
    text: str
    guess: str | None
    confidence: float
    right: bool | None
    """Whether the guess was right, or None where the post came without a label."""


class Progress(Monitor):
    """The dashboard's monitor, which also keeps the latest posts and each model's learning curve."""

    def __init__(self, expected: int) -> None:
        super().__init__()
        self.expected = expected
        self.seen = 0
        self.predictions = 0
        self.after_batch: Callable[[], None] = lambda: None
        self._guard = threading.Lock()
        self._posts: deque[Post] = deque(maxlen=POSTS_KEPT)
        self._curves = {model: Curve(1, CURVE_STEPS) for model in MODELS}

    def record(self, batch: Batch) -> None:
        super().record(batch)
        posts, scored = _latest_posts(batch), batch.truths != NO_LABEL
        with self._guard:
            self._posts.extend(posts)
            for curve, guesses in zip(self._curves.values(), batch.guesses[scored].T, strict=True):
                curve.add(guesses == batch.truths[scored])
            self.predictions += len(batch.rows(*PREDICTED))
            self.seen += 0 if batch.labels_only else batch.records_read
        self.after_batch()

    @property
    def scored(self) -> int:
        """How many labelled events have been scored."""
        with self._guard:
            return self._curves["blend"].events

    def posts(self) -> list[Post]:
        with self._guard:
            return list(self._posts)

    def accuracy(self, start: int, end: int, model: str = "blend") -> float:
        """The model's accuracy on the scored events from `start` up to `end`."""
        with self._guard:
            return self._curves[model].accuracy(start, end)

    def recent_accuracy(self, end: int, model: str = "blend") -> float:
        """The accuracy on the last third of the first `end` events, but on at least 30 and at most 20,000."""
        return self.accuracy(max(0, end - max(30, min(end // 3, 20_000))), end, model)


def _latest_posts(batch: Batch) -> list[Post]:
    shown = batch.examples.take(batch.rows(*PREDICTED)[-POSTS_KEPT:])
    lines = batch.predictions.rsplit(b"\n", len(shown) + 1)[-len(shown) - 1 : -1]
    return [
        Post(text, answer["label"], answer["confidence"] or 0.0, _is_right(answer["label"], truth))
        for text, truth, answer in zip(
            shown.texts, shown.labels.tolist(), map(orjson.loads, lines), strict=True
        )
    ]


def _is_right(guess: str | None, truth: Label | None) -> bool | None:
    if truth is None:
        return None
    return guess is not None and fold_label(guess) in map(fold_label, names_in(truth))
