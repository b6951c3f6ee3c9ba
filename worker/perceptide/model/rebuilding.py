"""Filling a new table: from a checkpoint of any version, or from a table of another size or other labels.

Kernels check no bounds, so all that they rely on in a stored table is checked here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from perceptide.compiled import Array, Record, kernel, signed, step
from perceptide.model import discriminant, forgetting
from perceptide.model.bayes import lanes_in_use
from perceptide.model.chains import NO_LIST
from perceptide.model.layout import FIELD_OF_SECTION, LANES, LEARNING_STATE, LEXICON, NONE, Table, as_bytes
from perceptide.model.ledger import Ledger, link_all
from perceptide.model.table import MOST_LAPS, block_for, insert, with_slots_for
from perceptide.model.undo import discriminants_of
from perceptide.settings import MAX_LABELS
from perceptide.text.features import FAMILIES, FAMILY_BITS

_LARGEST = 1e30
_MAY_BE_NEGATIVE = {"free", "blend_weights", "bias"}
_SECTIONS_OF_VERSION_1 = """used features free free_count hand lap era labels learned refused drifts suspicion
total_mass total_volume trust trust_wear label_counts mass volume bias bias_wear blocks spellings""".split()  # noqa: SIM905


def read_table(
    table: Table, ledger: Ledger, header: dict[str, Any], read_into: Callable[[memoryview], object]
) -> Table:
    """Fill a new table and ledger from the chunks of a frozen model. Raises ValueError if unsound."""
    state = table.state[0]
    match _SECTIONS_OF_VERSION_1 if header["version"] == 1 else header.get("sections"):
        case [*totals, "blocks", "spellings"] | [*totals, "blocks", "spellings", "ledger"]:
            for name in totals:
                read_into(_section(table, name, header).reshape(-1).view(np.uint8).data)
        case _:
            raise ValueError("its sections are not those of a model")
    if not _state_is_sound(state, len(header["labels"]), len(table.blocks)):
        raise ValueError("the model's totals are out of range")
    if not all(map(discriminant.is_sound, discriminants_of(table))):
        raise ValueError("what the model learned from the lexicon or the encoder is out of range")
    for array in table.blocks, table.spellings:
        read_into(as_bytes(array[: state["used"]]).reshape(-1).data)
    if not _blocks_are_sound(table.state, table.blocks[: state["used"]], np.zeros(state["used"], np.bool_)):
        raise ValueError("the model's features are out of range or wrongly linked")
    _read_ledger(ledger, header.get("ledger", 0), state["labels"], read_into)
    if header["version"] == 1:
        _complete_version_1(state, header["settings"]["multi_label"])
    return with_slots_for(table, 0)


def _section(table: Table, name: object, header: dict[str, Any]) -> Array:
    """The part of a new table that a section before the blocks is read into."""
    if name in ("lexicon", "dense"):
        return discriminant.in_use(getattr(table, str(name)), len(header["labels"]))
    if not isinstance(name, str) or name not in FIELD_OF_SECTION:
        raise ValueError("its sections are not those of a model")
    values = table.state[FIELD_OF_SECTION[name]]
    # Version 1 had only the signals before the lexicon's.
    return values[:, :LEXICON] if header["version"] == 1 and name.startswith("trust") else values


def _read_ledger(
    ledger: Ledger, newest: object, labels: int, read_into: Callable[[memoryview], object]
) -> None:
    if type(newest) is not int or not 0 <= newest < 2**62:
        raise ValueError("the size of its ledger is out of range")
    ledger.newest[0] = newest
    read_into(as_bytes(ledger.used).reshape(-1).data)
    if ledger.used["label"].max(initial=NONE) >= labels:
        raise ValueError("its ledger has a label that the model lacks")
    link_all(ledger)


def _complete_version_1(state: Record, multi_label: bool) -> None:
    """Fill in what version 1 did not keep: its labels count as having come mixed. No answer changes."""
    if not multi_label:  # Version 1 still counted the events of labels that `publish` had dropped.
        state["total_support"] = math.fsum(state["support"])
    state["mixed_support"] = state["support"]
    state["fast_average"] = state["slow_average"] = state["support"] / (state["total_support"] + 1)


def _state_is_sound(state: Record, labels: int, capacity: int) -> bool:
    for name in state.dtype.names:
        values = np.asarray(state[name], float)
        lowest = -_LARGEST if name in _MAY_BE_NEGATIVE else 0
        if not np.all((values >= lowest) & (values < (_LARGEST if state[name].dtype == float else 2**62))):
            return False
    return bool(
        state["labels"] == labels <= MAX_LABELS
        and state["started"] in (0, labels)
        and state["used"] <= capacity
        and state["hand"] < max(state["used"], 1)
        and state["lap"] < 2**31
        and state["volume"].max() <= state["total_volume"]
        and max(state["fast_average"].max(), state["slow_average"].max(), state["in_run"]) <= 1
        and 0.5 < state["forecaster_weights"].sum() < 2
        and state["support"].max() <= state["total_support"] < 2**32
    )


@kernel
def _blocks_are_sound(states: Array, blocks: Array, linked: Array) -> bool:
    """Whether every block is in range and in exactly one chain: a feature's, or that of free blocks."""
    state = states[0]
    heads = in_features = 0
    for at, head in enumerate(blocks):
        if head["key"]:
            if head["key"] & FAMILY_BITS >= FAMILIES or head["safe_until"] > state["lap"] + MOST_LAPS:
                return False
            heads += 1
            in_features += _chain_length(state, blocks, linked, at, head["total"])
    free = _chain_length(state, blocks, linked, state["free"], 0.0)
    return heads == state["features"] and free == state["free_count"] and in_features + free == len(blocks)


@step
def _chain_length(state: Record, blocks: Array, linked: Array, at: int, most: float) -> int:
    """The length of the chain from `at`; an impossible one if it is unsound or has a count above `most`."""
    length = 0
    while at != NONE:
        if not 0 <= at < len(blocks) or linked[at] or not _is_sound(state, blocks[at], most):
            return len(blocks) + 1
        linked[at] = True
        length, at = length + 1, blocks[at]["next"]
    return length


@step
def _is_sound(state: Record, block: Record, most: float) -> bool:
    sound = signed(block["group"]) * LANES < lanes_in_use(state)
    for value in block["total"], block["salience"], block["squared_gradients"]:
        sound &= (value >= 0) & (value < _LARGEST)
    for lane in range(LANES):
        count = block["counts"][lane]
        sound &= (count >= 0) & (count <= most) & (abs(block["weights"][lane]) < _LARGEST)
    return sound


def resized(old: Table, empty: Table, new_numbers: list[int], multi_label: bool) -> Table:
    """Fill `empty` from `old`, so that label `n` is `new_numbers[n]`, or dropped for NONE.

    The commonest features go first, and those that do not fit are left behind. So is the dense learner.
    """
    table = with_slots_for(empty, int(old.state["features"][0]))
    numbers = np.array(new_numbers + [NONE] * (MAX_LABELS - len(new_numbers)))
    _copy_totals(old.state[0], numbers, table.state[0], multi_label)
    discriminant.copy_renumbered(old.lexicon, new_numbers, table.lexicon)

    blocks = old.blocks[: old.state["used"][0]]
    heads = np.flatnonzero(blocks["key"])
    left = forgetting.COUNTS_LEFT.take((old.state["era"][0] - blocks["era"][heads]) & 0xFFFF, mode="clip")
    heads = heads[np.argsort(-blocks["total"][heads] * left, kind="stable")]
    places = np.full(len(heads), NONE)
    _copy_features(blocks, heads, numbers, table, places)
    copied = places != NONE
    as_bytes(table.spellings)[places[copied]] = as_bytes(old.spellings)[heads[copied]]
    return table


def _copy_totals(old: Record, numbers: Array, state: Record, multi_label: bool) -> None:
    """Copy the learned totals. Those of merged labels add up, except that their biases are averaged."""
    kept = numbers != NONE
    for name, _, *shape in LEARNING_STATE:
        if shape == [(MAX_LABELS,)]:
            np.add.at(state[name], numbers[kept], old[name][kept])
        else:
            state[name] = old[name]
    state["labels"] = numbers.max() + 1
    for label in np.flatnonzero(np.bincount(numbers[kept]) > 1):
        merged = numbers == label
        state["bias"][label] = np.average(old["bias"][merged], weights=old["support"][merged] + 1)
    if not multi_label and not kept[: old["labels"]].all():
        state["total_support"] = math.fsum(state["support"])
        state["total_volume"] = math.fsum(state["volume"])
    # An event may have had both of two labels that are merged.
    for name in "support", "volume":
        state[name] = np.minimum(state[name], state[f"total_{name}"])
    for name in "fast_average", "slow_average":
        state[name] = np.minimum(state[name], 1)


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
                block = NONE if head == NONE else block_for(table, head, label, NO_LIST)
                if block != NONE:
                    _add_to_lane(table.blocks[block], label % LANES, count, weight, source["total"])
            at = signed(blocks[at]["next"])
        if head != NONE:
            copy = table.blocks[head]
            copy["era"], copy["total"] = source["era"], source["total"]
            copy["salience"], copy["squared_gradients"] = source["salience"], source["squared_gradients"]
            copy["safe_until"] = min(1 + source["total"], MOST_LAPS)
            places[rank] = head


@step
def _add_to_lane(block: Record, lane: int, count: float, weight: float, total: float) -> None:
    """Add an old lane to a new one. Corrections between two merged labels cancel, and all others stay."""
    block["counts"][lane] = min(block["counts"][lane] + count, total)
    block["weights"][lane] += weight
