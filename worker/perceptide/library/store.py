"""The table of the textbook learners, and their kernels, which are made of the worker's steps.

It is the worker's table made exact: float64, every name kept whole, and growing where that would evict. In a
kernel, `heads` and `values` are the head blocks and the weights of one instance's attributes.
"""

from collections.abc import Hashable
from itertools import repeat

import numpy as np

from perceptide.compiled import Array, kernel, step
from perceptide.library.inputs import Instance
from perceptide.model import bayes, perceptron
from perceptide.model.chains import NO_LIST
from perceptide.model.layout import LANES, MATCH, NONE, PERCEPTRON, Table, block_type
from perceptide.model.table import block_for, insert, new_table, with_slots_for
from perceptide.text import hashing

_BLOCK = block_type("<f8")
_NUMBERS = ("total", "squared_gradients", "counts", "weights")
ROW = np.dtype([("owner", "<i8"), ("group", "<i8"), *((field, _BLOCK[field]) for field in _NUMBERS)])
"""A block as a file holds it. `owner` numbers its attribute, so a file has no links that need checking."""


class Store:
    """A table of named attributes, filled from `rows`. Raises ValueError if those do not fit `names`."""

    def __init__(self, names: list[Hashable], rows: Array, labels: int) -> None:
        owners, groups = rows["owner"].copy(), rows["group"].copy()
        if len(set(names)) < len(names) or not np.array_equal(np.unique(owners), np.arange(len(names))):
            raise ValueError("its attributes do not match their numbers")
        in_range = np.all((groups >= 0) & (groups <= max(labels - 1, 0) // LANES))
        if not in_range or not all(np.all(np.abs(rows[field]) < 1e100) for field in _NUMBERS):
            raise ValueError("its numbers are out of range")
        self.table = with_slots_for(new_table(len(rows) + 1, _BLOCK), len(names))
        heads = np.full(len(names), NONE, np.int64)
        places = _lay_blocks(self.table, heads, owners, groups)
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
        rows["owner"] = _find_owners(blocks, np.fromiter(self._heads.values(), np.int64, len(self)))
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
            _add_heads(self.table, heads, labels[0] if labels else 0)
            self._heads.update(zip(map(names.__getitem__, new), heads[new].tolist(), strict=True))
        return heads

    def _reserve(self, blocks: int) -> None:
        old, used = self.table, int(self.table.state["used"][0])
        if used + blocks > len(old.blocks):
            self.table = new_table(2 * used + blocks, _BLOCK)._replace(state=old.state, slots=old.slots)
            self.table.blocks[:used] = old.blocks[:used]


@kernel
def _add_heads(table: Table, heads: Array, label: int) -> None:
    """Replace each NONE with the head of a new feature. Callers keep the names, so any distinct keys do."""
    for at in range(len(heads)):
        if heads[at] == NONE:
            key = hashing.finish(np.uint64(table.state[0]["used"] + 1))
            heads[at] = insert(table, key, label)


@kernel
def _find_owners(blocks: Array, heads: Array) -> Array:
    """For each block, the place in `heads` of its feature."""
    owners = np.zeros(len(blocks), np.int64)
    for owner in range(len(heads)):
        block = heads[owner]
        while block != NONE:
            owners[block] = owner
            block = blocks[block]["next"]
    return owners


@kernel
def _lay_blocks(table: Table, heads: Array, owners: Array, groups: Array) -> Array:
    """The inverse of `_find_owners`: fill in `heads`, and give the block of each owner and group."""
    places = np.empty(len(owners), np.int64)
    for at, owner in enumerate(owners):
        _add_heads(table, heads[owner : owner + 1], groups[at] * LANES)
        places[at] = block_for(table, heads[owner], groups[at] * LANES, NO_LIST)
    return places


@step
def _lane(blocks: Array, block: int, label: int) -> tuple[float, float]:
    """A feature's count and weight under a label."""
    while block != NONE and blocks[block]["group"] != label // LANES:
        block = blocks[block]["next"]
    if block == NONE:
        return 0.0, 0.0
    return blocks[block]["counts"][label % LANES], blocks[block]["weights"][label % LANES]


@kernel
def least_count(blocks: Array, heads: Array, values: Array, truths: Array) -> float:
    """The lowest count that `add_counts` would leave."""
    least = np.inf
    for at in range(len(heads)):
        for truth in truths:
            least = min(least, _lane(blocks, heads[at], truth)[0] + values[at])
    return least


@kernel
def add_counts(table: Table, heads: Array, values: Array, truths: Array) -> None:
    for at in range(len(heads)):
        bayes.count_feature(table, heads[at], values[at], truths, NO_LIST)


@kernel
def sum_counts(blocks: Array, heads: Array, values: Array, labels: int, logarithms: bool) -> Array:
    """For each label, the sum of value * count, or of value * log(count + 1)."""
    sums = np.zeros(labels + LANES)
    for at in range(len(heads)):
        block = heads[at]
        while block != NONE:
            for lane in range(LANES):
                number = blocks[block]["counts"][lane]
                term = np.log1p(number) if logarithms else number
                sums[np.int64(blocks[block]["group"]) * LANES + lane] += values[at] * term
            block = blocks[block]["next"]
    return sums[:labels]


@kernel
def _as_matches(heads: Array, values: Array) -> Array:
    matches = np.zeros(len(heads), MATCH)
    for at in range(len(heads)):
        matches[at]["block"], matches[at]["input"] = heads[at], values[at]
    return matches


@kernel
def sum_weights(table: Table, works: Array, heads: Array, values: Array) -> Array:
    """The perceptron's score, w.x, for each label."""
    works[0]["signals"][PERCEPTRON, : bayes.lanes_in_use(table.state[0])] = 0
    for at in range(len(heads)):
        block = heads[at]
        while block != NONE:
            perceptron.add_weights(table.blocks[block], table.blocks[block]["group"], values[at], works[0])
            block = table.blocks[block]["next"]
    return works[0]["signals"][PERCEPTRON, : table.state[0]["labels"]].copy()


@kernel
def plan_correction(works: Array, scores: Array, truth: int, margin: float, binary: bool) -> int:
    """Plan the textbook update if the answer is wrong or within the margin. Returns how many labels change.

    With two labels, label 0 is the positive one and holds the only weights.
    """
    if binary:
        sign = 1.0 if truth == 0 else -1.0
        is_wrong = (scores[0] >= 0) != (truth == 0)
        return perceptron.plan(works[0], 0, 0, sign) if is_wrong or sign * scores[0] < margin else 0
    rival = perceptron.best_rival(scores, truth)
    if rival == NONE:
        return 0
    lead = scores[truth] - scores[rival]
    if lead < margin or (lead == 0 and rival < truth):
        return perceptron.plan(works[0], perceptron.plan(works[0], 0, truth, 1.0), rival, -1.0)
    return 0


@kernel
def correct(
    table: Table, works: Array, heads: Array, values: Array, planned: int, decay: float, earlier: int
) -> None:
    """Make the planned update, after `earlier` instances.

    For averaging, `counts` sums each change times its `earlier`: the mean of the weights over n
    instances is then weights - counts / n.
    """
    labels = works[0]["corrected"][:planned]
    before = np.empty((len(heads), planned))
    for at in range(len(heads)):
        for place in range(planned):
            before[at, place] = _lane(table.blocks, heads[at], labels[place])[1]
    perceptron.correct(table, _as_matches(heads, values), works[0], planned, 1.0, decay)
    for at in range(len(heads)):
        for place in range(planned):
            block = table.blocks[block_for(table, heads[at], labels[place], NO_LIST)]
            lane = labels[place] % LANES
            block["counts"][lane] += earlier * (block["weights"][lane] - before[at, place])
