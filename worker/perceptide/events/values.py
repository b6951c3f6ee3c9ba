"""Finding and reading the parts of an event. Each `read_` function gives a part's one form, or refuses it."""

import base64
import codecs
import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any

import msgspec
import orjson

from perceptide.events.batch import Cause, Reason, to_json
from perceptide.settings import (
    MAX_CONTENT_BYTES,
    MAX_ID_BYTES,
    MAX_LABEL_BYTES,
    MAX_LABELS,
    MAX_RECORD_BYTES,
    MAX_SPLIT_CHARACTERS,
    MAX_WEIGHT,
    Label,
)

MAX_DEPTH = 1024
"""Levels of nesting in a record. The JSON parser enforces it."""

Scalar = str | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | bool | None
"""The JSON values that msgspec and orjson read alike."""

LABEL_FIELDS = frozenset(("id", "label", "labeller"))
RECORD_TOO_LARGE = Reason(Cause.TOO_LARGE, f"the record is over the limit of {MAX_RECORD_BYTES:,} bytes")

_FIELDS_NAMED = 12
_PROSE = re.compile(r"[^\W\d] [^\W\d]|[^\0-\u2fff]{4}")
_INDEX = re.compile(r"[0-9]{1,9}")
_SURELY_SHORT_ID = MAX_ID_BYTES // 4
# Whole pairs and escaped backslashes are matched too, so that the scan steps over them.
_SURROGATE_ESCAPE = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
# Strings are matched too, for the same reason.
_NOT_A_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|-?(NaN|Infinity)', re.DOTALL)
_OBJECT_START = re.compile(r'\s*\{\s*"')
_WRAPPERS = frozenset(
    (
        *("$oid", "$uuid", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"),  # MongoDB
        *("string", "int", "long", "float", "double", "boolean", "array"),  # Avro's unions
        *("S", "N", "BOOL", "SS"),  # DynamoDB
        *("choices", "value"),  # Labelling tools
    )
)
_KINDS = {
    str: "a string",
    int: "a number",
    float: "a number",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


class Refusal(Exception):
    """The record in hand is a dead letter."""

    def __init__(self, cause: Cause, detail: str) -> None:
        self.reason = Reason(cause, detail)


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


def unwrap(value: Any) -> Any:
    """The value inside a wrapper that names its type, such as `{"$oid": "65a1"}`. Any other stays."""
    if type(value) is dict and len(value) == 1 and not _WRAPPERS.isdisjoint(value):
        return next(iter(value.values()))
    return value


class FieldPath:
    """A path such as `user.name`, `a.0.b` or `$.a[0].b`. A key that spells the whole path comes first."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.steps = re.sub(r"\[([0-9]+)\]", r".\1", name.removeprefix("$.")).split(".")
        self.is_plain_key = self.steps == [name]

    def find(self, document: dict[str, Any]) -> Any:
        value = dict.get(document, self.name)
        return value if value is not None or self.is_plain_key else dig(document, *self.steps)

    def is_in(self, document: dict[str, Any]) -> bool:
        """Whether the field is there, even if it is null."""
        parent = dig(document, *self.steps[:-1])
        return self.name in document or (type(parent) is dict and self.steps[-1] in parent)


def quote(text: str, limit: int = 40) -> str:
    """Users' text for a message: short, and with control characters escaped."""
    return repr(text[:limit] + "…" * (len(text) > limit))


def quote_names(names: Collection[str]) -> str:
    return ", ".join(map(quote, islice(names, _FIELDS_NAMED))) + ", …" * (len(names) > _FIELDS_NAMED)


def name_fields(document: dict[str, Any]) -> str:
    """Advice for a record in which no text was found."""
    if not document:
        return "The record is empty"
    names = quote_names(document)
    return f"The record has the fields {names}; name the one that holds the text with --text-field"


def misplaced_text(raw: bytes | None) -> str | None:
    """Advice for a record that was taken for a label with no text, if some other field holds a sentence."""
    try:
        document = read_json(raw or b"")
    except Refusal:
        return None
    others = (
        [value for name, value in document.items() if name not in LABEL_FIELDS]
        if type(document) is dict
        else []
    )
    return name_fields(document) if any(_PROSE.search(str(value)[:1000]) for value in others) else None


def wrong_type(what: str, value: Any, expected: str) -> Refusal:
    kind = _KINDS.get(type(value), "no JSON value")
    return Refusal(Cause.WRONG_TYPE, f"{what} is {kind}, but must be {expected}")


def read_base64(encoded: str, what: str) -> bytes:
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        raise Refusal(Cause.BAD_BYTES, f"{what} is not valid Base64") from None


def read_string(raw: bytes, encoding: str = "utf-8") -> str:
    try:
        return raw.decode(encoding)
    except UnicodeError as error:
        detail = f"{error!s:.120}; name the encoding with --encoding, such as --encoding latin-1"
        raise Refusal(Cause.BAD_BYTES, detail) from None


def read_json(raw: bytes) -> Any:
    """Strict JSON, but for a byte order mark and three things that Python writes.

    Half an emoji becomes U+FFFD, NaN becomes null, and Infinity becomes a string.
    """
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        read_string(raw)
    mended = _SURROGATE_ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], raw)
    mended = _NOT_A_NUMBER.sub(_as_json, mended)
    try:
        return orjson.loads(mended.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise Refusal(Cause.TOO_DEEP, f"the record is nested over {MAX_DEPTH:,} levels deep") from None
        detail = f"not JSON: {error.msg}"
        if rest := error.doc[error.pos :]:
            detail += f" at character {error.pos + 1}, {quote(rest, 20)}"
        if error.doc.lstrip()[:1] not in "{[":
            detail += "; plain text needs --format text"
        raise Refusal(Cause.BAD_JSON, detail) from None


def _as_json(found: re.Match[bytes]) -> bytes:
    return b"null" if found[1] == b"NaN" else b'"%b"' % found[0] if found[1] else found[0]


def read_embedded(value: Any) -> Any:
    """The object in a string that begins as one, as when JSON was encoded twice. Any other value stays."""
    return read_json(value.encode()) if type(value) is str and _OBJECT_START.match(value) else value


def write_json(value: Any, what: str) -> bytes:
    try:
        return to_json(value)
    except orjson.JSONEncodeError:
        raise Refusal(Cause.TOO_DEEP, f"{what} is nested too deeply to copy") from None


def read_text(value: Any) -> str | None:
    if (value := unwrap(value)) is None or type(value) is str:
        return value
    is_column = type(value) is dict and "0" in value
    advice = '; have pandas write it with orient="records"' * is_column
    raise wrong_type("the text", value, f"a string{advice}")


def read_id(value: Any) -> str | None:
    if type(value) is str:
        if len(value) > _SURELY_SHORT_ID and len(value.encode()) > MAX_ID_BYTES:
            raise Refusal(Cause.TOO_LARGE, f"the id is over the limit of {MAX_ID_BYTES:,} bytes")
        return value or None
    if value is None:
        return None
    if type(value) is int:
        return str(value)
    # A larger float may have lost digits. The parser gives one for any integer beyond 64 bits.
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    inner = unwrap(value[0] if type(value) is list and len(value) == 1 else value)
    if type(inner) in (str, int, float) and inner is not value:
        return read_id(inner)
    raise wrong_type("the id", value, "a string or a 64-bit integer")


@lru_cache(maxsize=4 * MAX_LABELS, typed=True)
def read_single_label(value: str | float | None) -> str | None:
    """A blank label is no label, as in a table's empty cell."""
    if value is None:
        return None
    if isinstance(value, bool):
        spelling = str(value).lower()
    elif isinstance(value, float) and value.is_integer():
        spelling = str(int(value))
    else:
        spelling = str(value)
    if len(spelling.encode()) > MAX_LABEL_BYTES:
        raise Refusal(
            Cause.BAD_LABEL, f"the label {quote(spelling)} is over the limit of {MAX_LABEL_BYTES} bytes"
        )
    return spelling.strip() or None


def read_label(value: Any) -> Label | None:
    if value is None:
        return None
    if type(value := unwrap(value)) is dict:
        advice = f"; choose among {quote_names(value)} with --label-field" if value else ""
        raise wrong_type("the label", value, f"a string, a number, a boolean or a list of them{advice}")
    if type(value) is not list:
        return read_single_label(value)
    if len(value) > MAX_LABELS:
        raise Refusal(Cause.BAD_LABEL, f"the list of labels is over the limit of {MAX_LABELS:,}")
    labels = []
    for member in map(unwrap, value):
        if member is None or type(member) in (list, dict):
            raise wrong_type("a label in the list", member, "a string, a number or a boolean")
        if (label := read_single_label(member)) is None:
            raise Refusal(Cause.BAD_LABEL, "a label in the list is blank")
        labels.append(label)
    return tuple(labels)


def read_labeller(value: Any) -> str | None:
    """Anything but a short name or a number is some other field with this name, and is ignored."""
    name = str(value).strip() if type(value := unwrap(value)) in (str, int) else ""
    return name if 0 < len(name.encode()) <= MAX_LABEL_BYTES else None


def read_attributes(value: Any) -> dict[str, float] | None:
    """A null weight, as a data frame writes a missing one, is left out."""
    if value is None:
        return None
    if type(value) is not dict:
        raise wrong_type('"attributes"', value, "an object of names and weights")
    value = {name: weight for name, weight in value.items() if weight is not None}
    for name, weight in value.items():
        if type(weight) not in (int, float):
            raise wrong_type(f"the weight of {quote(name)}", weight, "a number")
        if not 0 <= weight <= MAX_WEIGHT:
            raise Refusal(
                Cause.BAD_WEIGHT,
                f"the weight of {quote(name)} is {weight}, but must be from 0 to {MAX_WEIGHT:,.0f}",
            )
    return {name: float(weight) for name, weight in value.items()}


def check_content_size(text: str | None, attributes: dict[str, float] | None, label: Label | None) -> None:
    size = len(text.encode()) if text else 0
    if attributes:
        size += len(orjson.dumps(attributes))
    if label:
        size += len("".join(label).encode()) if type(label) is tuple else len(str(label).encode())
    if size > MAX_CONTENT_BYTES:
        raise Refusal(
            Cause.TOO_LARGE,
            f"text, attributes and labels take {size:,} bytes, over the limit of {MAX_CONTENT_BYTES:,}",
        )


def read_split(value: Any) -> str | None:
    """A value of `--split-by` as a short string. Of a list, such as a post's languages, the first counts."""
    if type(value := unwrap(value)) is list:
        value = value[0] if value else None
    if type(value) in (int, float, bool):
        return orjson.dumps(value).decode()
    return value.strip()[:MAX_SPLIT_CHARACTERS] or None if type(value) is str else None
