"""Labels as Python callers give them."""

import math
import reprlib
from typing import Any

import numpy as np

Label = str | bool | int | float


def plain_label(label: Any) -> Label:
    """The label as a built-in value, which a file can hold."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    raise ValueError(f"a label must be a string, a boolean or a finite number, not {reprlib.repr(label)}")


def is_missing(label: Any) -> bool:
    return label is None or (isinstance(label, float | np.floating) and math.isnan(label))


def several(label: Any) -> list[Label] | None:
    """The distinct members of a collection of labels; None for anything else."""
    if isinstance(label, set | frozenset):
        # A set's order differs from one process to the next, and the order of labels breaks ties.
        label = sorted(label, key=repr)
    if isinstance(label, list | tuple | np.ndarray):
        return list(dict.fromkeys(map(plain_label, label)))
    return None
