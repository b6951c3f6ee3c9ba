"""Carrying what a table has learned into one of another size, or with fewer labels."""

import numpy as np

from perceptide.compiled import Array, kernel, signed
from perceptide.model import fading
from perceptide.model.journal import as_bytes
from perceptide.model.layout import LANES, LEARNING_STATE, NONE, Table
from perceptide.model.table import MOST_LAPS, block_for, insert, new_table, with_slots_for
from perceptide.settings import MAX_LABELS


def resized(old: Table, capacity: int, kept_labels: list[int]) -> Table:
    """The commonest features go first, and those that do not fit are left behind."""
    table = with_slots_for(new_table(capacity, old.blocks.dtype), int(old.state["features"][0]))
    state, old_state = table.state[0], old.state[0]
    for name, _, *shape in LEARNING_STATE:
        if shape == [(MAX_LABELS,)]:
            state[name][: len(kept_labels)] = old_state[name][kept_labels]
        else:
            state[name] = old_state[name]
    state["labels"] = len(kept_labels)

    blocks = old.blocks[: old_state["used"]]
    heads = np.flatnonzero(blocks["key"])
    ages = np.minimum((old_state["era"] - blocks["era"][heads]) & 0xFFFF, len(fading.COUNTS_LEFT) - 1)
    heads = heads[np.argsort(-blocks["total"][heads] * fading.COUNTS_LEFT[ages], kind="stable")]
    numbers = np.full(MAX_LABELS, NONE)
    numbers[kept_labels] = np.arange(len(kept_labels))
    places = np.full(len(heads), NONE)
    _copy_features(blocks, heads, numbers, table, places)
    copied = places != NONE
    as_bytes(table.spellings)[places[copied]] = as_bytes(old.spellings)[heads[copied]]
    return table


@kernel
def _copy_features(blocks: Array, heads: Array, numbers: Array, table: Table, places: Array) -> None:
    for rank, old_head in enumerate(heads):
        source, at, head = blocks[old_head], signed(old_head), signed(NONE)
        while at != NONE:
            for lane in range(LANES):
                label = numbers[signed(blocks[at]["group"]) * LANES + lane]
                count, weight = blocks[at]["counts"][lane], blocks[at]["weights"][lane]
                if label == NONE or (count == 0 and weight == 0):
                    continue
                head = insert(table, source["key"], label) if head == NONE else head
                block = NONE if head == NONE else block_for(table, head, label)
                if block != NONE:
                    table.blocks[block]["counts"][label % LANES] = count
                    table.blocks[block]["weights"][label % LANES] = weight
            at = signed(blocks[at]["next"])
        if head != NONE:
            copy = table.blocks[head]
            copy["era"], copy["total"] = source["era"], source["total"]
            copy["salience"], copy["wear"] = source["salience"], source["wear"]
            copy["safe_until"] = min(1 + source["total"], MOST_LAPS)
            places[rank] = head
