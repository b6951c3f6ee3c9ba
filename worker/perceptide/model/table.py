"""The features of both learners, in one bounded table.

Blocks are handed out in order. Once they run out, the CLOCK algorithm evicts: a hand goes round the table and
takes the features whose time is up. Learning a feature buys it one more lap, so the rarest go first.
"""

import numpy as np

from perceptide.compiled import Array, kernel, prefetch, signed, step
from perceptide.model import chains, index
from perceptide.model.discriminant import new_learner
from perceptide.model.layout import BLOCK, LANE_BITS, LANES, NONE, SPELLING, STATE, Table
from perceptide.model.undo import log_old_value, undo_log_for
from perceptide.text.features import LENGTH_BITS, SPELLING_BYTES, Features
from perceptide.text.lexicon import TONE_SIZE

MOST_LAPS = 15
_SLOTS_A_BLOCK = 2
_BYTES_FOR_LEDGER, _BYTES_FOR_UNDO = 20, 44
BYTES_A_BLOCK = BLOCK.itemsize + SPELLING.itemsize + _SLOTS_A_BLOCK * 8 + _BYTES_FOR_LEDGER + _BYTES_FOR_UNDO
"""What a block costs of `--memory`. That includes an entry of the ledger, and room for the undo log."""
_LOOK_AHEAD = 24


def new_table(capacity: int, block_type: np.dtype = BLOCK, dimensions: int = 0) -> Table:
    """An empty table. The system lends its pages only as they are first written."""
    memory = np.zeros((capacity + 1) * block_type.itemsize, np.uint8)
    blocks = memory[-memory.ctypes.data % 64 :][: capacity * block_type.itemsize].view(block_type)
    spellings = np.zeros(capacity, SPELLING)
    state = np.zeros(1, STATE)
    state["free"] = NONE
    slots, logs = np.zeros(2, np.uint64), (undo_log_for(blocks), undo_log_for(spellings))
    return Table(state, blocks, spellings, slots, *logs, new_learner(TONE_SIZE), new_learner(dimensions))


def with_slots_for(table: Table, more: int) -> Table:
    """`table`, with an index that is large enough for `more` new features."""
    needed = min(int(table.state["features"][0]) + more, len(table.blocks))
    if _SLOTS_A_BLOCK * needed <= len(table.slots):
        return table
    slots = np.zeros(_SLOTS_A_BLOCK * min(3 * needed, len(table.blocks)), np.uint64)
    _fill_index(slots, table.blocks[: table.state["used"][0]])
    return table._replace(slots=slots)


@kernel
def _fill_index(slots: Array, blocks: Array) -> None:
    for block in range(len(blocks)):
        index.prefetch_slot(slots, blocks[min(block + _LOOK_AHEAD, len(blocks) - 1)]["key"])
        if blocks[block]["key"]:
            index.add(slots, blocks[block]["key"], block)


@step
def match(table: Table, features: Features, event: int, matches: Array) -> int:
    """Fill `matches` with the event's features, those in the table first, and return how many those are."""
    items, first, size = features.items, features.bounds[event], len(matches)
    last_item = features.bounds[-1] - 1
    # Two passes, so that all of the event's blocks are on their way before the first is needed.
    known = 0
    for item in range(min(_LOOK_AHEAD, size) if event == 0 else 0):
        index.prefetch_slot(table.slots, items[item]["key"])
    for item in range(first, first + size):
        index.prefetch_slot(table.slots, items[np.uint64(min(item + _LOOK_AHEAD, last_item))]["key"])
        block = index.find_candidate(table.slots, items[np.uint64(item)]["key"])
        prefetch(table.blocks, block)
        is_known = signed(block != NONE)
        unknown = item - first - known
        found = matches[np.uint64(known if is_known else size - 1 - unknown)]
        found["block"], found["item"], found["weight"] = block, item, items[np.uint64(item)]["weight"]
        found["start"] = found["end"] = 0
        known += is_known
    at = 0
    while at < known:
        found = matches[np.uint64(at)]
        key = items[np.uint64(found["item"])]["key"]
        if table.blocks[np.uint64(found["block"])]["key"] != key:
            found["block"] = index.find(table.slots, table.blocks, key)
            if found["block"] == NONE:
                known -= 1
                _swap(matches, at, known)
                continue
        at += 1
    return known


@step
def _swap(matches: Array, one: int, other: int) -> None:
    a, b = matches[one], matches[other]
    a["block"], b["block"] = b["block"], a["block"]
    a["item"], b["item"] = b["item"], a["item"]
    a["weight"], b["weight"] = b["weight"], a["weight"]
    a["input"], b["input"] = b["input"], a["input"]
    a["start"], b["start"], a["end"], b["end"] = b["start"], a["start"], b["end"], a["end"]


@step
def touch(table: Table, head: int) -> None:
    """Log a head block that is about to change, and put off its eviction by a lap."""
    log_old_value(table.block_log, table.blocks, head)
    block, lap = table.blocks[np.uint64(head)], table.state[0]["lap"]
    block["safe_until"] = min(max(signed(block["safe_until"]), lap) + 1, lap + MOST_LAPS)
    prefetch(table.spellings, head * (block["total"] <= 1))  # For `spell_recurring`.


@step
def insert(table: Table, key: np.uint64, label: int) -> int:
    """Add a feature with a lane for `label`. Returns its head block, or NONE if there is no room."""
    state = table.state[0]
    head = _allocate(table, label)
    if head != NONE:
        block = table.blocks[np.uint64(head)]
        block["key"], block["era"], block["safe_until"] = key, state["era"] & 0xFFFF, state["lap"] + 1
        index.add(table.slots, key, head)
        state["features"] += 1
    return head


@step
def insert_unknown(table: Table, features: Features, matches: Array, known: int, label: int) -> int:
    """Insert `matches[known:]` while there is room. Returns how many now have blocks."""
    for at in range(known, len(matches)):
        head = insert(table, features.items[np.uint64(matches[at]["item"])]["key"], label)
        if head == NONE:
            return at
        matches[at]["block"], matches[at]["end"] = head, matches[at]["start"]
    return len(matches)


@step
def spell_recurring(table: Table, features: Features, matches: Array) -> None:
    """Store the spellings of the features that one earlier example had. A name seen once gets none."""
    for found in matches:
        head = np.uint64(found["block"])
        total = table.blocks[head]["total"]
        # Only with weights of 1 does a larger total show that the spelling is there already.
        if total > 0 and (total <= 1 or found["weight"] != 1) and not table.spellings[head]["utf8"][0]:
            log_old_value(table.spelling_log, table.spellings, found["block"])
            place = signed(features.items[np.uint64(found["item"])]["spelling"])
            start, length = place >> LENGTH_BITS, place & (1 << LENGTH_BITS) - 1
            spelling = table.spellings[head]["utf8"]
            for byte in range(SPELLING_BYTES * (features.spelled[np.uint64(start)] != 0)):
                spelling[byte] = features.spelled[np.uint64(start + byte)] * (byte < length)


@step
def block_for(table: Table, head: int, label: int, listed: Array) -> int:
    """The feature's block for `label`, added if need be and ready to change; NONE if there is no room.

    The caller must have logged the head for undo. `listed` is the end of its chain, or `chains.NO_LIST`.
    """
    blocks, group = table.blocks, label >> LANE_BITS
    if blocks[np.uint64(head)]["group"] == group:
        return head
    block = chains.find_after(blocks, blocks[np.uint64(head)], listed, group)
    if block != NONE:
        log_old_value(table.block_log, blocks, block)
        return block
    block = _allocate(table, label)
    if block != NONE:
        blocks[block]["next"], blocks[head]["next"] = blocks[head]["next"], block
    return block


@step
def _allocate(table: Table, label: int) -> int:
    state = table.state[0]
    if state["free"] != NONE:
        block = state["free"]
        log_old_value(table.block_log, table.blocks, block)
        state["free"] = table.blocks[block]["next"]
        state["free_count"] -= 1
    elif state["used"] < len(table.blocks):
        block = state["used"]
        state["used"] += 1
    else:
        return NONE
    table.blocks[np.uint64(block)]["next"], table.blocks[np.uint64(block)]["group"] = NONE, label // LANES
    return block


@step
def make_room(table: Table, needed: int, matches: Array, known: int) -> int:
    """Evict until `needed` blocks, or half of the table, are free. Returns how many matches remain."""
    state, blocks = table.state[0], table.blocks
    needed = min(needed, len(blocks) // 2) - (len(blocks) - state["used"])
    if state["free_count"] >= needed:
        return known
    while state["free_count"] < needed:
        if state["hand"] == 0:
            state["lap"] += 1
        hand = state["hand"]
        index.prefetch_slot(table.slots, blocks[min(hand + _LOOK_AHEAD, state["used"] - 1)]["key"])
        if blocks[hand]["key"] and blocks[hand]["safe_until"] <= state["lap"]:
            _evict(table, hand)
        state["hand"] = hand + 1 if hand + 1 < state["used"] else 0
    for at in range(known - 1, -1, -1):
        if not blocks[np.uint64(matches[at]["block"])]["key"]:
            known -= 1
            _swap(matches, at, known)
    return known


@step
def _evict(table: Table, head: int) -> None:
    state = table.state[0]
    index.remove(table.slots, table.blocks[head]["key"], head)
    state["features"] -= 1
    if table.spellings[head]["utf8"][0]:
        log_old_value(table.spelling_log, table.spellings, head)
        table.spellings[head]["utf8"][:] = 0
    at = signed(head)
    while at != NONE:
        log_old_value(table.block_log, table.blocks, at)
        block = table.blocks[at]
        following = signed(block["next"])
        block["key"] = block["era"] = block["safe_until"] = 0
        block["total"] = block["salience"] = block["squared_gradients"] = 0
        block["counts"][:] = 0
        block["weights"][:] = 0
        block["next"], state["free"] = state["free"], at
        state["free_count"] += 1
        at = following
