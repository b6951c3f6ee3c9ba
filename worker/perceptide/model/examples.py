"""Events as the model takes them: contents in one buffer, and labels as codes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from perceptide.settings import Label
from perceptide.text.content import Packed, encode_content, pack, unpack

# A piece's features and probabilities take some tens of megabytes at most.
_PIECE_BYTES = 512 * 1024
_PIECE_EVENTS = 6000

Attributes = dict[int, dict[str, float]]
"""Names and weights, for the rows that have any."""


class CodedLabels(NamedTuple):
    """A dictionary-encoded column: row `i` has the label `distinct[codes[i]]`."""

    distinct: list[Label | None]
    """Those that some row has, in order of first appearance. The model numbers new labels in this order."""
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, labels: Sequence[Any]) -> Self:
        codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        return cls(list(codes), np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels)))

    def tolist(self) -> list[Label | None]:
        return list(map(self.distinct.__getitem__, self.codes.tolist()))

    def take(self, rows: slice | NDArray[np.intp]) -> Self:
        codes = self.codes[rows]
        first = np.full(len(self.distinct), len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        met = first.argsort()[: np.count_nonzero(first < len(codes))].tolist()
        recoded = self.of([self.distinct[code] for code in met])
        first[met] = recoded.codes
        return recoded._replace(codes=first[codes])

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """The column with no label wherever `kept` is false."""
        if np.array_equal(kept, self.given()):
            return self
        return self._replace(distinct=[*self.distinct, None], codes=np.where(kept, self.codes, -1)).take(
            slice(None)
        )

    def given(self) -> NDArray[np.bool_]:
        """For each row, whether it has a label."""
        return np.array([label is not None for label in self.distinct], bool)[self.codes]


@dataclass
class Examples:
    """Events to predict, in order. Those with a label are learned too."""

    contents: Packed
    labels: CodedLabels
    attributes: Attributes
    """These are in `contents` too, but there at a lower precision."""
    keys: NDArray[np.int64] | None = None
    """The `event_keys` of examples that have ids. With one, a label replaces the event's earlier label."""
    vectors: NDArray[np.int8] | None = None
    """The encoder's row for each example, or zeros for no vector. None if they are not encoded yet."""

    @classmethod
    def of(
        cls, texts: Sequence[str], labels: Sequence[Label | None], attributes: Attributes | None = None
    ) -> Self:
        contents, attributes = list(map(str.encode, texts)), attributes or {}
        for row, weights in attributes.items():
            contents[row] = encode_content(texts[row], weights)
        return cls(pack(contents), CodedLabels.of(labels), attributes)

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Self:
        """The contents, keys and vectors of all these, with no labels. Each must have keys."""
        contents = pack([content for part in parts for content in unpack(part.contents)])
        keys = np.concatenate(
            [np.empty(0, np.int64), *(part.keys for part in parts if part.keys is not None)]
        )
        vectors = [part.vectors for part in parts if part.vectors is not None]
        return cls(
            contents, CodedLabels.of([None] * len(keys)), {}, keys, np.vstack(vectors) if vectors else None
        )

    def __len__(self) -> int:
        return len(self.labels.codes)

    @property
    def texts(self) -> list[str]:
        """The texts as strings again, at the cost of a Python object each."""
        return [content.partition(b"\xff")[0].decode() for content in unpack(self.contents)]

    @cached_property
    def features(self) -> Any:
        # Imported here, so that commands which only read events need not load the compiler.
        from perceptide.text.features import extract

        return extract(self.contents)

    def cut(self, start: int, end: int) -> Examples:
        """Consecutive rows, which share this one's buffer."""
        if (start, end) == (0, len(self)):
            return self
        contents = Packed(self.contents.data, self.contents.bounds[start : end + 1])
        keys = None if self.keys is None else self.keys[start:end]
        vectors = None if self.vectors is None else self.vectors[start:end]
        labels, attributes = self.labels.take(slice(start, end)), self.attributes_of(range(start, end))
        return Examples(contents, labels, attributes, keys, vectors)

    def take(self, rows: NDArray[np.intp]) -> Examples:
        """A copy of these rows."""
        contents, keys = unpack(self.contents), None if self.keys is None else self.keys[rows]
        vectors = None if self.vectors is None else self.vectors[rows]
        taken = pack([contents[row] for row in rows])
        return Examples(taken, self.labels.take(rows), self.attributes_of(rows), keys, vectors)

    def attributes_of(self, rows: Iterable[Any]) -> Attributes:
        """The attributes of these rows, numbered from 0."""
        numbered = enumerate(rows if self.attributes else ())
        return {at: self.attributes[row] for at, row in numbered if row in self.attributes}

    def piece_bounds(self) -> list[tuple[int, int]]:
        """Where to cut these examples so that each piece needs little memory."""
        bounds, cuts = self.contents.bounds, [0]
        while cuts[-1] < len(self):
            fitting = int(np.searchsorted(bounds, bounds[cuts[-1]] + _PIECE_BYTES, side="right")) - 1
            cuts.append(min(max(fitting, cuts[-1] + 1), cuts[-1] + _PIECE_EVENTS))
        return list(pairwise(cuts))
