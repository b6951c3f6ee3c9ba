"""A batch of records and the events in it, held as columns so that no step costs a Python call an event."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from perceptide.settings import Label


class Cause(StrEnum):
    """Why a record became a dead letter. These few names are safe to use as metric labels."""

    BAD_BYTES = "bad_bytes"
    BAD_JSON = "bad_json"
    BAD_ROW = "bad_row"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    WRONG_TYPE = "wrong_type"
    NO_TEXT = "no_text"
    BAD_WEIGHT = "bad_weight"
    BAD_LABEL = "bad_label"
    UNKNOWN_LABEL = "unknown_label"
    TOO_MANY_LABELS = "too_many_labels"
    UNMATCHED_LABEL = "unmatched_label"


class Reason(NamedTuple):
    cause: Cause
    detail: str
    """A sentence for a person, of bounded length. It may quote users' text."""


@dataclass
class Records:
    """Consecutive records of one partition, or lines of one file."""

    values: Sequence[bytes | None]
    offsets: Sequence[int]
    """Kafka offsets or line numbers, ascending."""
    timestamps: Sequence[int] | None = None
    """Milliseconds since 1970. None, for a file, means now."""
    topic: str = ""
    partition: int | None = None
    """None for a file."""
    refused: dict[int, Reason] = field(default_factory=dict)
    """Rows that the file reader could not turn into JSON. Their values hold the raw text."""


@dataclass
class Events:
    """One row for each record.

    A row with a text gets a prediction; one with attributes alone has the text "". A row with an id and a
    label but no text is a late label. A dead or skipped row has None in all three columns, except that a
    deleted one keeps its id. Every string can be encoded as UTF-8.
    """

    ids: list[str | None]
    texts: list[str | None]
    labels: list[Label | None]
    attributes: dict[int, dict[str, float]] = field(default_factory=dict)
    kept: list[bytes] | None = None
    """With `keep`: for each row, the JSON object that becomes the prediction's `input`."""
    deleted: list[int] = field(default_factory=list)
    """Rows that withdraw the post with their id. They are also in `skipped`."""
    skipped: dict[int, str] = field(default_factory=dict)
    """Rows that are no posts, by kind, from a small fixed set: "like", "delete", "tombstone" and so on."""
    dead: dict[int, Reason] = field(default_factory=dict)
