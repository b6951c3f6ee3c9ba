"""Listing the chains of an event's features, for models with more labels than one block holds.

Following a chain means waiting for each block before the next can be asked for. So all of the event's chains
are followed side by side, once, and later steps read a list. A list is only a short cut, and may be empty: a
step follows the chain until it meets the first listed block, which takes it past any block added since.
"""

import numpy as np

from perceptide.compiled import Array, Record, prefetch, signed, step
from perceptide.model.layout import LANES, LINK, NONE, Table

NO_LIST = np.empty(0, LINK)


@step
def list_chains(table: Table, matches: Array, work: Record) -> None:
    """List the blocks that follow each match's head in `work["listed"]`, unless they are too many."""
    if table.state[0]["labels"] <= LANES or len(matches) > len(work["queue"]):
        return
    blocks, queue, listed = table.blocks, work["queue"], work["listed"]
    for owner in range(len(matches)):
        queue[owner]["block"], queue[owner]["owner"] = matches[owner]["block"], owner
    done, count = np.uint64(0), np.uint64(len(matches))
    while done < count:
        if count == len(queue):
            for found in matches:
                found["end"] = 0
            return
        block, owner = blocks[np.uint64(queue[done]["block"])], queue[done]["owner"]
        queue[done]["group"], following = block["group"], block["next"]
        done += np.uint64(1)
        if following != NONE:
            prefetch(blocks, following)
            queue[count]["block"], queue[count]["owner"] = following, owner
            matches[np.uint64(owner)]["end"] += 1
            count += np.uint64(1)

    # A counting sort by owner, which keeps each chain's own order.
    start = 0
    for found in matches:
        length = found["end"]
        found["start"] = found["end"] = start
        start += length
    for link in queue[len(matches) : signed(count)]:
        found = matches[np.uint64(link["owner"])]
        place = listed[np.uint64(found["end"])]
        place["block"], place["group"] = link["block"], link["group"]
        found["end"] += 1


@step
def first_of(listed: Array) -> int:
    return signed(listed[0]["block"]) if len(listed) else NONE


@step
def find_after(blocks: Array, head: Record, listed: Array, group: int) -> int:
    """The block of this group among those that follow `head`, or NONE."""
    at, stop = signed(head["next"]), first_of(listed)
    while at != stop:
        if blocks[np.uint64(at)]["group"] == group:
            return at
        at = signed(blocks[np.uint64(at)]["next"])
    for link in listed:
        if link["group"] == group:
            return signed(link["block"])
    return NONE
