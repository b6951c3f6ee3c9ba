"""Taking a label out of the model, when it is corrected or taken back.

The counts and the discriminants' means lose exactly what they gained. The perceptron's and the blend's later
steps have built on the label, so theirs cannot be undone, and the scatter keeps its part too. Only a replay
of the lessons log leaves no trace.
"""

import numpy as np

from perceptide.compiled import Array, Record, signed, step
from perceptide.model import bayes, discriminant, forgetting, perceptron
from perceptide.model.layout import LANES, NONE, Table, Vectors
from perceptide.model.ledger import ERA_BITS, UNCOUNTED
from perceptide.model.undo import log_old_value


@step
def unlearn(
    table: Table, work: Record, matches: Array, known: int, vectors: Vectors, labels: Array, era: int
) -> None:
    """Take out an event that was learned with `labels` in `era`. `known` of `matches` are in the table."""
    state = table.state[0]
    state["learned"] = max(state["learned"] - 1, 0)
    for label in labels:
        state["label_counts"][label] = max(state["label_counts"][label] - 1, 0)
    for found in matches[:known]:
        log_old_value(table.block_log, table.blocks, found["block"])
        forgetting.bring_up_to_date(table, found["block"])
    if era == UNCOUNTED:
        return
    left = forgetting.COUNTS_LEFT[min(state["era"] - era & ERA_BITS, len(forgetting.COUNTS_LEFT) - 1)]
    _uncount_labels(state, labels, left, left * bayes.limit_volume(state, matches))
    discriminant.add(table.lexicon, vectors.tone, labels, -left, work)
    if len(vectors.encoded):
        discriminant.add(table.dense, vectors.encoded, labels, -left, work)
    bayes.set_shares(state, work)
    for found in matches[:known]:
        _uncount_feature(table, found["block"], left * found["weight"], labels)
        bayes.set_salience(table, found, work)


@step
def push_back(table: Table, work: Record, matches: Array, replaced: Array, labels: Array) -> None:
    """Lower the perceptron's weights for the labels that proved wrong, by a step such as raised them."""
    planned = 0
    for old in replaced:
        is_kept = False
        for label in labels:
            is_kept |= label == old
        if not is_kept:
            planned = perceptron.plan(work, planned, old, -1.0)
    perceptron.correct(table, matches, work, planned, perceptron.RATE, 0.0)


@step
def _uncount_labels(state: Record, labels: Array, support: float, volume: float) -> None:
    for label in labels:
        state["support"][label] = max(state["support"][label] - support, 0.0)
        state["volume"][label] = max(state["volume"][label] - volume, 0.0)
        state["mixed_support"][label] = min(state["mixed_support"][label], state["support"][label])
    state["total_support"] = max(state["total_support"] - support, 0.0)
    state["total_volume"] = max(state["total_volume"] - volume, 0.0)
    for label in range(state["labels"]):
        state["total_support"] = max(state["total_support"], state["support"][label])
        state["total_volume"] = max(state["total_volume"], state["volume"][label])


@step
def _uncount_feature(table: Table, head: int, weight: float, labels: Array) -> None:
    """A feature that was evicted since has less to give back, so no count may fall below zero."""
    at, taken, largest = signed(head), weight * (len(labels) == 0), 0.0
    while at != NONE:
        block = table.blocks[np.uint64(at)]
        for label in labels:
            if label // LANES == block["group"]:
                log_old_value(table.block_log, table.blocks, at)
                share = min(weight, block["counts"][label % LANES])
                block["counts"][label % LANES] -= share
                taken = max(taken, share)
        for lane in range(LANES):
            largest = max(largest, block["counts"][lane])
        at = signed(block["next"])
    block = table.blocks[np.uint64(head)]
    block["total"] = max(block["total"] - taken, largest)
