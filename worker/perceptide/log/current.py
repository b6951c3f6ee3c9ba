"""Which of a history's labels are current: the last for each event. This is worked out on disk."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import BinaryIO

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from perceptide.log.lesson import Mask, Rows
from perceptide.log.topic import LessonsLog
from perceptide.settings import MAX_LABELS, Label, fold_label, names_in
from perceptide.text.identity import NO_ID

_VERDICT = np.dtype([("key", "i8"), ("label", "i8")])
_SORTED_AT_ONCE = 1 << 21


class CurrentLabels:
    """First `add` all labels in order, and then ask for the `mask` of the same labels, in the same order.

    Of a label that was sent several times in a row the first counts, since that one was learned.
    """

    def __init__(self, verdicts: BinaryIO, outdated: BinaryIO, tick: Callable[[], None]) -> None:
        self._verdicts, self._outdated, self._tick = verdicts, outdated, tick
        self._is_marked = False

    def add(self, rows: Rows) -> None:
        examples, noted = rows.examples(), np.empty(len(rows), _VERDICT)
        noted["key"], (distinct, codes) = examples.keys, examples.labels
        noted["label"] = np.array(list(map(_hash_label, distinct)), np.int64)[codes]
        self._verdicts.write(noted.data)

    def mask(self, rows: Rows) -> Mask:
        if not self._is_marked:
            _mark_outdated(self._verdicts, self._outdated, self._tick)
            self._is_marked = True
        return ~np.frombuffer(self._outdated.read(len(rows)), np.bool_)


@contextmanager
def current_labels(lessons: LessonsLog) -> Iterator[CurrentLabels]:
    with (
        tempfile.TemporaryFile(dir=lessons.scratch) as one,
        tempfile.TemporaryFile(dir=lessons.scratch) as other,
    ):
        yield CurrentLabels(one, other, lessons.tick)


@lru_cache(maxsize=4 * MAX_LABELS)
def _hash_label(label: Label) -> int:
    names = sorted(set(map(fold_label, names_in(label))))
    return xxhash.xxh3_64_intdigest(orjson.dumps(names if label else label)) >> 1


def _mark_outdated(verdicts: BinaryIO, outdated: BinaryIO, tick: Callable[[], None]) -> None:
    """Write a byte for each label: 1 if it is replaced or a repeat. Keys are sorted a share at a time."""
    count = verdicts.tell() // _VERDICT.itemsize
    outdated.truncate(count)
    shares = -(-count // _SORTED_AT_ONCE)
    for share in range(shares):
        verdicts.seek(0)
        found, numbers = [], []
        for start in range(0, count, _SORTED_AT_ONCE):
            tick()
            part = np.frombuffer(verdicts.read(_SORTED_AT_ONCE * _VERDICT.itemsize), _VERDICT)
            rows = np.flatnonzero((part["key"] % shares == share) & (part["key"] != NO_ID))
            found.append(part[rows])
            numbers.append(start + rows)
        np.memmap(outdated, np.bool_, "r+", shape=count)[np.concatenate(numbers)] = _outdated(
            np.concatenate(found)
        )
    outdated.seek(0)


def _outdated(verdicts: NDArray[np.void]) -> Mask:
    order = np.argsort(verdicts["key"], kind="stable")
    keys, labels = verdicts["key"][order], verdicts["label"][order]
    begins_run = np.ones(len(order), np.bool_)
    begins_run[1:] = (keys[1:] != keys[:-1]) | (labels[1:] != labels[:-1])
    runs = np.flatnonzero(begins_run)
    is_last_run = np.ones(len(runs), np.bool_)
    is_last_run[:-1] = keys[runs[1:]] != keys[runs[:-1]]
    outdated = np.ones(len(order), np.bool_)
    outdated[order[runs[is_last_run]]] = False
    return outdated
