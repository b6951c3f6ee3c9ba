"""The classic way to turn a text into attributes."""

import re
import reprlib
from collections import Counter
from itertools import pairwise

_WORD = re.compile(r"[\w'’]+")


def bag_of_words(text: str, bigrams: bool = False) -> dict[str, int]:
    """Counts of the runs of word characters and apostrophes, with case kept. A bigram is "two words"."""
    if not isinstance(text, str):
        raise ValueError(f"a text must be a string, not {reprlib.repr(text)}")
    words = _WORD.findall(text)
    counts = Counter(words)
    if bigrams:
        counts.update(map(" ".join, pairwise(words)))
    return dict(counts)
