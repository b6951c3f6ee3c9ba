"""What `NaiveBayes` and `Perceptron` share: labels, batches, and the stored form."""

import json
import reprlib
import threading
from abc import abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy as np

from perceptide.compiled import Array
from perceptide.library import batches
from perceptide.library.labels import Label, plain_label
from perceptide.library.saved import ReadInto, SavedClassifier
from perceptide.library.store import ROW, Instance, Store, read_instance
from perceptide.state.checkpoint import Savable

VERSION = 1
_PIECE_BYTES = 1 << 20


class Learner(SavedClassifier):
    """A classifier of `{attribute: weight}`. Kernels check no bounds, so the table is used under a lock."""

    _KIND: ClassVar[str]

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._numbers: dict[Label, int] = {}
        self._store = Store([], np.zeros(0, ROW), 0)
        self.learned = 0

    @abstractmethod
    def _learn(self, instance: Instance, y: Any) -> None:
        """Raises ValueError, and changes nothing, if it refuses the instance."""

    @abstractmethod
    def _scores(self, instance: Instance) -> Array:
        """For each of `labels`, the logarithm of its probability, give or take a constant."""

    @abstractmethod
    def _totals(self) -> list[Any]:
        """What was learned outside the table, as JSON holds it."""

    @abstractmethod
    def _restore_totals(self, totals: list[Any]) -> None:
        """The inverse of `_totals`, once all else is restored."""

    @property
    def labels(self) -> list[Label]:
        return list(self._numbers)

    def learn_one(self, x: Any, y: Any) -> None:
        instance = read_instance(x)
        with self._lock:
            self._learn(instance, y)
            self.learned += 1

    def predict_one(self, x: Any, **_: Any) -> Any:
        with self._lock:
            scores = self._scores(read_instance(x))
            return self.labels[scores.argmax()] if len(scores) else None

    def predict_proba_one(self, x: Any, **_: Any) -> dict[Any, float]:
        with self._lock:
            scores, labels = self._scores(read_instance(x)), self.labels
        odds = np.exp(scores - scores.max(initial=-np.inf))
        return dict(zip(labels, (odds / odds.sum()).tolist(), strict=True))

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn the rows in order, up to any that is refused."""
        rows = batches.attribute_rows(X)
        for number, (row, label) in enumerate(zip(rows, batches.labels_for(rows, y), strict=True)):
            try:
                self.learn_one(row, label)
            except ValueError as error:
                raise ValueError(f"row {number}: {error}. The rows before it were learned.") from None

    def predict_many(self, X: Any) -> Any:
        return batches.answers_like(X, list(map(self.predict_one, batches.attribute_rows(X))))

    def predict_proba_many(self, X: Any) -> Any:
        with self._lock:
            rows = [list(self.predict_proba_one(row).values()) for row in batches.attribute_rows(X)]
            labels = self.labels
        return batches.probabilities_like(X, np.reshape(rows, (len(rows), len(labels))), labels)

    def _freeze(self) -> AbstractContextManager[Savable]:
        with self._lock:
            rows = self._store.rows()
            parts = [self._get_params(), self.learned, list(self._numbers), self._store.names, self._totals()]
            # Unlike orjson, `json` keeps every string and integer, half a surrogate pair included.
            described = json.dumps(parts, default=_plain_name).encode()
        header = {"kind": self._KIND, "version": VERSION, "sizes": [len(described), rows.nbytes]}
        return nullcontext(_Frozen(header, [described, rows.tobytes()]))

    def _restore(self, header: dict[str, Any], read_into: ReadInto) -> None:
        if header.get("kind") != self._KIND or header.get("version") != VERSION:
            raise ValueError(f"it holds no {self._KIND} of version {VERSION}")
        try:
            described, rows = (_read(read_into, size) for size in header["sizes"])
            arguments, learned, labels, names, totals = json.loads(described)
            type(self).__init__(self, **arguments)
            self.learned = int(learned)
            self._numbers = {plain_label(label): number for number, label in enumerate(labels)}
            if len(self._numbers) < len(labels) or not 0 <= self.learned < 2**63:
                raise ValueError("its labels are repeated or wrongly counted")
            self._store = Store(list(map(_hashable, names)), np.frombuffer(rows, ROW), len(labels))
            self._restore_totals(totals)
        except (TypeError, LookupError, OverflowError, RecursionError) as error:
            raise ValueError("its description is malformed") from error


def strongest(names: list[Hashable], owners: Array, strengths: Array, count: int) -> list[tuple[Any, float]]:
    """The names with the greatest strengths above zero. `owners` are places in `names`."""
    order = np.argsort(-strengths, kind="stable")[: max(count, 0)]
    return [(names[owners[at]], float(strengths[at])) for at in order if strengths[at] > 0]


class _Frozen(NamedTuple):
    header: dict[str, Any]
    parts: list[bytes]

    def chunks(self) -> Iterator[memoryview]:
        return map(memoryview, self.parts)


def _read(read_into: ReadInto, size: int) -> bytearray:
    """A piece at a time, so that a false size takes no more memory than the file does."""
    data = bytearray()
    while len(data) < size:
        piece = bytearray(min(size - len(data), _PIECE_BYTES))
        read_into(memoryview(piece))
        data += piece
    return data


def _plain_name(name: Any) -> Any:
    if isinstance(name, np.integer | np.floating | np.bool_):
        return name.item()
    raise ValueError(f"the attribute {reprlib.repr(name)} cannot be saved: use strings, numbers or tuples")


def _hashable(name: Any) -> Hashable:
    """JSON turns the tuples that River gives for n-grams into lists."""
    return tuple(map(_hashable, name)) if isinstance(name, list) else name
