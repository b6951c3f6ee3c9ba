"""The worker's table for exact work: float64, every name kept whole, and growing where it would evict."""

import reprlib
from collections.abc import Hashable, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from perceptide.compiled import Array
from perceptide.library import kernels
from perceptide.model.layout import LANES, NONE, block_type
from perceptide.model.table import new_table, with_slots_for

LARGEST_WEIGHT = 1e15
"""Its square, summed over any stream, still fits the float32 from which a step's size is taken."""

_BLOCK = block_type("<f8")
_NUMBERS = ("total", "wear", "counts", "weights")
ROW = np.dtype([("owner", "<i8"), ("group", "<i8"), *((field, _BLOCK[field]) for field in _NUMBERS)])
"""A block outside the table. It names its attribute by number, so a file holds no link that needs trust."""


class Instance(NamedTuple):
    names: list[Hashable]
    values: Array


def read_instance(x: Any) -> Instance:
    if not isinstance(x, Mapping):
        advice = "; for raw text use bag_of_words or Classifier" * isinstance(x, str)
        raise ValueError(
            f"an instance must be a dict of attributes and weights, not {reprlib.repr(x)}{advice}"
        )
    for name, weight in x.items():
        try:
            sound = -LARGEST_WEIGHT <= weight <= LARGEST_WEIGHT
        except TypeError:
            sound = False
        if not sound:
            raise ValueError(
                f"the weight of {reprlib.repr(name)} is {reprlib.repr(weight)}, "
                f"but must be a number within {LARGEST_WEIGHT:.0e} of zero"
            )
    return Instance(list(x), np.fromiter(x.values(), np.float64, len(x)))


class Store:
    def __init__(self, names: list[Hashable], rows: Array, labels: int) -> None:
        """Holds `rows`, whose owners are places in `names`. Raises ValueError if they are unsound."""
        owners, groups = rows["owner"].copy(), rows["group"].copy()
        if len(set(names)) < len(names) or not np.array_equal(np.unique(owners), np.arange(len(names))):
            raise ValueError("its attributes do not match their numbers")
        in_range = np.all((groups >= 0) & (groups <= max(labels - 1, 0) // LANES))
        if not in_range or not all(np.all(np.abs(rows[field]) < 1e100) for field in _NUMBERS):
            raise ValueError("its numbers are out of range")
        self.table = with_slots_for(new_table(len(rows) + 1, _BLOCK), len(names))
        heads = np.full(len(names), NONE, np.int64)
        places = kernels.lay_blocks(self.table, heads, owners, groups)
        for field in _NUMBERS:
            self.table.blocks[field][places] = rows[field]
        self._heads = dict(zip(names, heads.tolist(), strict=True))

    def __len__(self) -> int:
        return len(self._heads)

    @property
    def names(self) -> list[Hashable]:
        return list(self._heads)

    def rows(self) -> Array:
        blocks = self.table.blocks[: self.table.state["used"][0]]
        rows = np.zeros(len(blocks), ROW)
        rows["owner"] = kernels.find_owners(blocks, np.fromiter(self._heads.values(), np.int64, len(self)))
        for field in "group", *_NUMBERS:
            rows[field] = blocks[field]
        return rows

    def find(self, names: list[Hashable]) -> Array:
        """The head block of each name, or NONE."""
        return np.fromiter(map(self._heads.get, names, repeat(NONE)), np.int64, len(names))

    def known(self, instance: Instance) -> tuple[Array, Array]:
        """The heads and values of the attributes that are in the table."""
        heads = self.find(instance.names)
        is_known = heads != NONE
        return heads[is_known], instance.values[is_known]

    def admit(self, names: list[Hashable], labels: list[int]) -> Array:
        """The heads of `names`, new ones added, with room for each to meet `labels`."""
        heads = self.find(names)
        self._reserve(len(names) * (1 + len({label // LANES for label in labels})))
        if new := np.flatnonzero(heads == NONE).tolist():
            self.table = with_slots_for(self.table, len(new))
            kernels.add_heads(self.table, heads, labels[0] if labels else 0)
            self._heads.update(zip(map(names.__getitem__, new), heads[new].tolist(), strict=True))
        return heads

    def _reserve(self, blocks: int) -> None:
        old, used = self.table, int(self.table.state["used"][0])
        if used + blocks > len(old.blocks):
            self.table = new_table(2 * used + blocks, _BLOCK)._replace(state=old.state, slots=old.slots)
            self.table.blocks[:used] = old.blocks[:used]
