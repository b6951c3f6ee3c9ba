"""What the demo has seen so far."""

import dataclasses
import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson

from perceptide.engine.outcome import Outcome
from perceptide.events.decode import decode
from perceptide.settings import InputSettings, Label, fold_label
from perceptide.web.monitor import Monitor

POSTS_KEPT = 10


class Post(NamedTuple):
    text: str
    guess: str | None
    confidence: float
    right: bool | None
    """None where the post came without a label."""


class Progress(Monitor):
    """The dashboard's monitor, which also keeps the latest posts and whether each answer was right."""

    def __init__(self, settings: InputSettings, expected: int) -> None:
        super().__init__()
        self.expected = expected
        self.seen = 0
        self.predictions = 0
        self.after_batch: Callable[[], None] = lambda: None
        self._settings = settings
        self._guard = threading.Lock()
        self._posts: deque[Post] = deque(maxlen=POSTS_KEPT)
        self._hits = bytearray()
        """For each label learned, whether the blend, naive Bayes and the perceptron had it right."""

    def record(self, outcome: Outcome) -> None:
        super().record(outcome)
        posts = _latest_posts(outcome, self._settings)
        with self._guard:
            self._posts.extend(posts)
            self._hits += (outcome.tally.served == outcome.tally.truths[:, None]).tobytes()
            self.predictions += len(outcome.rows)
            self.seen += len(outcome.records.values)
        self.after_batch()

    @property
    def scored(self) -> int:
        return len(self._hits) // 3

    def posts(self) -> list[Post]:
        with self._guard:
            return list(self._posts)

    def accuracy(self, start: int, end: int) -> list[float]:
        """Of the blend, naive Bayes and the perceptron, over labels `start` to `end`."""
        with self._guard:
            hits = self._hits[3 * start : 3 * end]
        return [
            float(np.count_nonzero(np.frombuffer(hits, bool)[model::3])) / (end - start) for model in range(3)
        ]

    def recent_accuracy(self, end: int) -> list[float]:
        """Over the last third of the first `end` labels: quick to show early gains, and steady later."""
        return self.accuracy(max(0, end - max(30, min(end // 3, 20_000))), end)


def _latest_posts(outcome: Outcome, settings: InputSettings) -> list[Post]:
    rows = outcome.rows[-POSTS_KEPT:]
    if not rows:
        return []
    values = [outcome.records.values[row] for row in rows]
    events = decode(dataclasses.replace(outcome.records, values=values, offsets=rows, refused={}), settings)
    lines = outcome.predictions.rsplit(b"\n", len(rows) + 1)[-len(rows) - 1 : -1]
    return [
        Post(text or "", answer["label"], answer["confidence"] or 0.0, _is_right(answer["label"], truth))
        for text, truth, answer in zip(events.texts, events.labels, map(orjson.loads, lines), strict=True)
    ]


def _is_right(guess: str | None, truth: Label | None) -> bool | None:
    if truth is None:
        return None
    truths = [truth] if isinstance(truth, str) else truth
    return guess is not None and fold_label(guess) in map(fold_label, truths)
