"""Notes of what learning overwrites, for undoing it and for checkpoints that do not stop it.

A journal's header holds the number of notes, the length of the array when noting began (0 when it is off),
and then a bit for each element that has been noted.
"""

from typing import NamedTuple

import numpy as np

from perceptide.compiled import Array, step
from perceptide.model.layout import Journal

_COUNT, _LIMIT, _BITS = 0, 1, 2


class Notes(NamedTuple):
    indexes: Array
    images: Array


def journal_for(array: Array) -> Journal:
    """Room to note all of `array`. Only the part that is written takes memory."""
    header = np.zeros(_BITS + len(array) // 64 + 1, np.int64)
    return Journal(header, np.empty(len(array), np.int32), np.empty(len(array), array.dtype))


def begin(journal: Journal, used: int) -> None:
    journal.header[_LIMIT] = used


def end(journal: Journal) -> Notes:
    count, used = journal.header[:_BITS]
    journal.header[: _BITS + used // 64 + 1] = 0
    return Notes(journal.indexes[:count].copy(), as_bytes(journal.images[:count]).copy())


def as_bytes(array: Array) -> Array:
    """A row of bytes for each record. NumPy copies these many times faster than it copies records."""
    return array.view(np.uint8).reshape(len(array), array.itemsize)


@step
def note(journal: Journal, array: Array, index: int) -> None:
    """Call this before changing `array[index]`."""
    header = journal.header
    if index < header[_LIMIT]:
        word, bit = np.uint64(_BITS + (index >> 6)), np.int64(1) << (index & 63)
        if not header[word] & bit:
            header[word] |= bit
            count = np.uint64(header[_COUNT])
            journal.indexes[count], journal.images[count] = index, array[np.uint64(index)]
            header[_COUNT] += 1
