"""Paths to the fields of a JSON object, such as `user.name` or `reviews.0.body`."""

import re
from typing import Any

_INDEX = re.compile(r"[0-9]{1,9}")


def dig(value: Any, *steps: str) -> Any:
    """The value that these keys and list indexes lead to, or None."""
    for step in steps:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is list and _INDEX.fullmatch(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


class FieldPath:
    """Steps joined by dots. `$.a[0].b` is read as `a.0.b`. A key that spells the whole path comes first."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.steps = re.sub(r"\[([0-9]+)\]", r".\1", name.removeprefix("$.")).split(".")
        self.is_plain_key = self.steps == [name]

    def find(self, document: dict[str, Any]) -> Any:
        value = dict.get(document, self.name)
        return value if value is not None or self.is_plain_key else dig(document, *self.steps)
