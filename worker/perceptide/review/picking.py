"""Choosing the next post to label: mostly the one that the model is least sure of."""

import random
import re
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptide.model.blend import LABEL_THRESHOLD

POOL = 2000
"""How many recent posts there are to choose from."""
RANDOM_EVERY = 5
"""One pick in this many is random, since only random picks give an unbiased accuracy."""
SAME_SHARE = 0.7
"""Posts are near-duplicates if the Jaccard similarity of their words is at least this."""
_REMEMBERED = 1000
_COMPARED_CHARACTERS = 1000
_NOISE = re.compile(r"https?://\S+|^rt\b|@\w+|\d+")
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u3040-\ud7ff]+|(?=(\w\w))")


class Pick(NamedTuple):
    place: int
    is_random: bool


class Picker:
    """Uncertainty sampling that skips near-duplicates of its last `_REMEMBERED` picks."""

    def __init__(self, seed: int | None = None) -> None:
        self._chance, self._turn = random.Random(seed), 0
        self._picked: deque[frozenset[str]] = deque(maxlen=_REMEMBERED)
        self._passed: set[str] = set()

    def pick(self, texts: Sequence[str], margins: NDArray[np.floating]) -> Pick | None:
        """One of these unlabelled posts, or None if there is no new one."""
        is_random = self._turn % RANDOM_EVERY == RANDOM_EVERY - 1
        order = self._chance.sample(range(len(texts)), len(texts))
        self._passed.intersection_update(texts)
        for place in order if is_random else sorted(order, key=margins.tolist().__getitem__):
            if (text := texts[place]) not in self._passed:
                self._passed.add(text)
                words = _words(text[:_COMPARED_CHARACTERS])
                if not any(_are_alike(words, other) for other in self._picked):
                    self._picked.append(words)
                    self._turn += 1
                    return Pick(place, is_random)
        return None


def margins(probabilities: NDArray[np.float32], multi_label: bool) -> NDArray[np.float32]:
    """For each row, how far its probabilities are from giving another answer. 0 with under two labels."""
    if probabilities.shape[1] < 2:
        return np.zeros(len(probabilities), np.float32)
    if multi_label:
        return np.abs(probabilities - LABEL_THRESHOLD).min(axis=1)
    second, first = np.partition(probabilities, -2)[:, -2:].T
    return first - second


@lru_cache(POOL)
def _words(text: str) -> frozenset[str]:
    """A text's words, or pairs of characters in a script without spaces, less links, mentions and numbers."""
    found = _WORD.finditer(_NOISE.sub(" ", text.casefold()))
    return frozenset(word[0] or word[1] for word in found) or frozenset([text])


def _are_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    shared = len(one & other)
    return shared >= SAME_SHARE * (len(one) + len(other) - shared)
