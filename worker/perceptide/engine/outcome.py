"""What came of one batch of records."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perceptide.events.columns import Reason, Records

NO_LABEL = -1


@dataclass
class Tally:
    """What the monitor needs to know of a batch. Labels are indexes into `labels`, or `NO_LABEL`."""

    labels: list[str]
    """Only ever grows during an engine's life, so an index keeps its meaning."""
    guesses: NDArray[np.int16]
    """The label of each prediction."""
    truths: NDArray[np.int16]
    """The label of each learned event whose served prediction is known. Of several labels, the one that
    the blend named if it is among them, else the first."""
    served: NDArray[np.int16]
    """For each of `truths`, what the blend, naive Bayes and the perceptron had answered."""
    learned: int
    late: int
    """How many of `learned` were late labels."""
    repeats: int
    skipped: Counter[str]


@dataclass
class Outcome:
    records: Records
    predictions: bytes
    """JSON Lines: each prediction ends with a newline, and holds no other."""
    rows: list[int]
    """For each prediction, the row of `records` that it answers, ascending."""
    dead: dict[int, Reason]
    """By row of `records`, ascending."""
    lessons: list[bytes]
    """Records for the lessons log, in order. Each is a JSON object of under 900 kB."""
    tally: Tally
