"""Events as the model takes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from perceptide.compiled import Array
from perceptide.settings import Label
from perceptide.text.content import Packed, encode_content, pack
from perceptide.text.features import Features, extract

# A piece's features and probabilities take some tens of megabytes at most.
_PIECE_BYTES = 512 * 1024
_PIECE_EVENTS = 6000


@dataclass
class Examples:
    texts: Sequence[str]
    labels: Sequence[Label | None]
    attributes: dict[int, dict[str, float]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def contents(self) -> Packed:
        encoded = list(map(str.encode, self.texts))
        for row, attributes in self.attributes.items():
            encoded[row] = encode_content(self.texts[row], attributes)
        return pack(encoded)

    @cached_property
    def coded_labels(self) -> tuple[list[Label | None], Array]:
        """The distinct labels in order of appearance, and each example's place among them."""
        places = {label: place for place, label in enumerate(dict.fromkeys(self.labels))}
        return list(places), np.fromiter(map(places.__getitem__, self.labels), np.intp, len(self))

    @cached_property
    def features(self) -> Features:
        return extract(self.contents)

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        texts: list[str] = []
        labels: list[Label | None] = []
        attributes: dict[int, dict[str, float]] = {}
        for part in parts:
            attributes |= {len(texts) + row: weights for row, weights in part.attributes.items()}
            texts += part.texts
            labels += part.labels
        return cls(texts, labels, attributes)

    def cut(self, start: int, end: int) -> "Examples":
        if (start, end) == (0, len(self)):
            return self
        attributes = {
            row - start: self.attributes[row] for row in range(start, end) if row in self.attributes
        }
        piece = Examples(self.texts[start:end], self.labels[start:end], attributes)
        piece.contents = Packed(self.contents.data, self.contents.bounds[start : end + 1])
        return piece

    def piece_bounds(self) -> list[tuple[int, int]]:
        """Where to cut these examples so that each piece needs little memory."""
        bounds, cuts = self.contents.bounds, [0]
        while cuts[-1] < len(self):
            fitting = int(np.searchsorted(bounds, bounds[cuts[-1]] + _PIECE_BYTES, side="right")) - 1
            cuts.append(min(max(fitting, cuts[-1] + 1), cuts[-1] + _PIECE_EVENTS))
        return list(pairwise(cuts))
