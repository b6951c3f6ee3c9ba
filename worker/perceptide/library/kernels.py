"""The textbook learners, made of the worker's steps. `heads` and `values` are one instance's attributes."""

import numpy as np

from perceptide.compiled import Array, kernel, step
from perceptide.model import bayes, perceptron
from perceptide.model.layout import LANES, MATCH, NONE, PERCEPTRON, Table
from perceptide.model.table import block_for, insert
from perceptide.text import hashing


@kernel
def add_heads(table: Table, heads: Array, label: int) -> None:
    """Replace each NONE with the head of a new feature. Callers keep the names, so any distinct keys do."""
    for at in range(len(heads)):
        if heads[at] == NONE:
            key = hashing.finish(np.uint64(table.state[0]["used"] + 1))
            heads[at] = insert(table, key, label)


@kernel
def find_owners(blocks: Array, heads: Array) -> Array:
    """For each block, the place in `heads` of its feature."""
    owners = np.zeros(len(blocks), np.int64)
    for owner in range(len(heads)):
        block = heads[owner]
        while block != NONE:
            owners[block] = owner
            block = blocks[block]["next"]
    return owners


@kernel
def lay_blocks(table: Table, heads: Array, owners: Array, groups: Array) -> Array:
    """The inverse of `find_owners`: fill in `heads`, and give the block of each owner and group."""
    places = np.empty(len(owners), np.int64)
    for at, owner in enumerate(owners):
        add_heads(table, heads[owner : owner + 1], groups[at] * LANES)
        places[at] = block_for(table, heads[owner], groups[at] * LANES)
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
    """The lowest count that `count` would leave."""
    least = np.inf
    for at in range(len(heads)):
        for truth in truths:
            least = min(least, _lane(blocks, heads[at], truth)[0] + values[at])
    return least


@kernel
def count(table: Table, heads: Array, values: Array, truths: Array) -> None:
    for at in range(len(heads)):
        bayes.count_feature(table, heads[at], values[at], truths)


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
    """w.x for each label."""
    perceptron.score(table, _as_matches(heads, values), works[0])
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
    table: Table, works: Array, heads: Array, values: Array, planned: int, wear: float, missed: int
) -> None:
    """Make the planned update. `counts` sums each change times the number of instances that it `missed`.

    So the mean of the weights after each of n instances is weights - counts / n.
    """
    labels = works[0]["corrected"][:planned]
    before = np.empty((len(heads), planned))
    for at in range(len(heads)):
        for place in range(planned):
            before[at, place] = _lane(table.blocks, heads[at], labels[place])[1]
    perceptron.correct(table, _as_matches(heads, values), works[0], planned, 1.0, wear)
    for at in range(len(heads)):
        for place in range(planned):
            block, lane = table.blocks[block_for(table, heads[at], labels[place])], labels[place] % LANES
            block["counts"][lane] += missed * (block["weights"][lane] - before[at, place])
