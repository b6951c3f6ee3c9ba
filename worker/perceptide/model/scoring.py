"""Both learners' scores for an event, in one pass over the blocks of its features."""

import numpy as np

from perceptide.compiled import Array, Record, prefetch, step
from perceptide.model import bayes, forgetting, perceptron
from perceptide.model.arithmetic import log
from perceptide.model.chains import first_of
from perceptide.model.layout import NONE, PERCEPTRON, Table
from perceptide.text.features import FAMILIES, FAMILY_BITS

_LARGEST_PRODUCT = 1e200
_LOOK_AHEAD = 12


@step
def score(table: Table, matches: Array, work: Record, scale: float, multi_label: bool) -> None:
    """Set the perceptron's signal, and each family's to naive Bayes' evidence times `scale`.

    The matches must have their inputs.
    """
    state, products, signals = table.state[0], work["products"], work["signals"]
    for family in range(FAMILIES):
        for label in range(bayes.lanes_in_use(state)):
            products[family, label], signals[family, label] = 1, 0
    for label in range(bayes.lanes_in_use(state)):
        signals[PERCEPTRON, label] = 0
    # Ratios are multiplied, so that one logarithm serves many features. No product exceeds the bound.
    bound, most_per_count = 1.0, 0.0
    for label in range(state["labels"]):
        most_per_count = max(most_per_count, work["per_pseudocount"][label])
    for found in matches:
        head = table.blocks[np.uint64(found["block"])]
        if found["weight"] == 1:
            _add_feature(table, found, 1.0, work)  # The constant compiles the weighted case away.
            bound *= 1 + head["total"] * most_per_count
            if bound > _LARGEST_PRODUCT:
                bayes.take_logarithms(state, work, 1.0)
                bound = 1.0
        else:
            _add_feature(table, found, found["weight"], work)
        if multi_label:
            # The term that all labels share cancels in a softmax, but not where each is judged alone.
            total = head["total"] * forgetting.counts_left(table, head)
            common = found["weight"] * log(1 + total / bayes.SMOOTHING)
            for label in range(state["labels"]):
                signals[head["key"] & FAMILY_BITS, label] -= common
    bayes.take_logarithms(state, work, scale)


@step
def _add_feature(table: Table, found: Record, weight: float, work: Record) -> None:
    block = table.blocks[np.uint64(found["block"])]
    family, left = block["key"] & FAMILY_BITS, forgetting.counts_left(table, block)
    value = found["input"] * forgetting.weights_left(table, block)
    _add_block(block, block["group"], family, left, weight, value, work)
    if block["next"] != NONE:
        listed = work["listed"][found["start"] : found["end"]]
        while block["next"] != first_of(listed):
            block = table.blocks[np.uint64(block["next"])]
            _add_block(block, block["group"], family, left, weight, value, work)
        for at, link in enumerate(listed):
            prefetch(table.blocks, listed[np.uint64(min(at + _LOOK_AHEAD, len(listed) - 1))]["block"])
            # With the group from the list, the processor knows where to write before the block has come.
            _add_block(
                table.blocks[np.uint64(link["block"])], link["group"], family, left, weight, value, work
            )


@step
def _add_block(
    block: Record, group: int, family: int, left: float, weight: float, value: float, work: Record
) -> None:
    bayes.add_evidence(block, group, family, left, weight, work)
    perceptron.add_weights(block, group, value, work)
