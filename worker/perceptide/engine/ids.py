"""A batch's ids as JSON, which is how both the window and the predictions use them."""

from collections.abc import Sequence

import numpy as np
import orjson

from perceptide.compiled import Array, kernel, step
from perceptide.text.content import Packed


def pack_ids(ids: Sequence[str | None]) -> Packed:
    """Each is a JSON string or null, followed by one byte that is not part of it."""
    packed = Packed(np.frombuffer(orjson.dumps(ids), np.uint8), np.ones(len(ids) + 1, np.int64))
    _find_bounds(*packed)
    return packed


@kernel
def _find_bounds(data: Array, bounds: Array) -> None:
    at = 1
    for row in range(1, len(bounds)):
        if data[at] == ord('"'):
            at += 1
            while data[np.uint64(at)] != ord('"'):
                at += 2 if data[np.uint64(at)] == ord("\\") else 1
            at += len('",')
        else:
            at += len("null,")
        bounds[row] = at


@step
def has_id(ids: Packed, row: int) -> bool:
    return ids.data[ids.bounds[row]] == ord('"')
