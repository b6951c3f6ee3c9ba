"""The commonest batch: every record has a text, no field that the first lacks, and no nested value.

Such records are parsed into structs, which cost half as much as dicts to make, read and free. Every value is
parsed, so a record is accepted here only if orjson would accept it too, and give the same.
"""

from collections.abc import Callable, Sequence, Set
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import orjson

from perceptide.events.payloads.post import first
from perceptide.events.values import FieldPath, Scalar

FEWEST_RECORDS, _MOST_FIELDS = 32, 32


class Flat(NamedTuple):
    records: list[Any]
    keys: tuple[str, ...]

    def column(self, path: FieldPath) -> list[Any]:
        """As `path.find` on each record."""
        keys = dict.fromkeys([path.name, *(path.steps if len(path.steps) == 1 else ())])
        found = [
            list(map(attrgetter(f"field{self.keys.index(key)}"), self.records))
            for key in keys
            if key in self.keys
        ]
        if len(found) == 1:
            return found[0]
        return list(map(first, *found, strict=True)) if found else [None] * len(self.records)


def read_flat(values: Sequence[Any], text: FieldPath, label: FieldPath, unusual: Set[str]) -> Flat | None:
    """The records, or None if any is not flat or has one of the `unusual` keys."""
    if len(values) < FEWEST_RECORDS:
        return None
    try:
        keys = tuple(sorted({*dict.keys(orjson.loads(values[0])), text.name, label.name}))
        if len(keys) <= _MOST_FIELDS and unusual.isdisjoint(keys):
            return Flat(list(map(_parser(keys, text.name), values)), keys)
    except ValueError, TypeError, msgspec.MsgspecError:
        pass
    return None


@lru_cache(maxsize=16)
def _parser(keys: tuple[str, ...], text: str) -> Callable[[bytes], Any]:
    names = {f"field{number}": key for number, key in enumerate(keys)}
    fields: list[Any] = [(name, str) if key == text else (name, Scalar, None) for name, key in names.items()]
    kind = msgspec.defstruct(
        "Record", fields, rename=names, kw_only=True, forbid_unknown_fields=True, gc=False
    )
    return msgspec.json.Decoder(kind).decode
