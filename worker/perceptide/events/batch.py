"""The batch: the one type in which records travel from a source, through both stages, to a sink."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from functools import cache, cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from perceptide.model.examples import Examples
from perceptide.text.content import Packed, unpack

Headers = list[tuple[str, bytes]]

PICKED = "perceptide.picked", b"true"
"""The header of a label that is one of a batch's `picked`."""

NO_LABEL = -1
"""In place of a label's number: the model had no answer, or the row is not scored."""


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


def unmatched(event_id: str | None, where: str) -> Reason:
    return Reason(Cause.UNMATCHED_LABEL, f"no text with the id {event_id!r:.80} {where}")


def deleted(event_id: str | None) -> Reason:
    return Reason(Cause.UNMATCHED_LABEL, f"the text with the id {event_id!r:.80} was deleted")


class TopicPartition(NamedTuple):
    topic: str
    partition: int


class Status(IntEnum):
    """What becomes of a row. Those up to `DEFERRED` have a text, and get a prediction."""

    UNLABELLED = 0
    LABELLED = 1  # Learned, after it is predicted.
    REPEAT = 2  # Its label was learned before.
    OVER_CAP = 3  # Its label has no room, in the model or to wait, so it is a dead letter too.
    DEFERRED = 4  # Its label must not overtake one that waits for the same id, so it waits too.
    LATE_LABEL = 5  # Learned with the text that its id finds in the window.
    EXAMPLE = 6  # Learned with its own text, or with one that was looked up.
    LATE_REPEAT = 7
    TOOK_BACK = 8  # The model has taken its event's label out.
    WAITING = 9  # A label whose text must be looked up.
    DELETE = 10  # Withdraws the post with its id.
    SKIPPED = 11  # No post: a like, a follow and so on.
    DEAD = 12


PREDICTED = Status.UNLABELLED, Status.LABELLED, Status.REPEAT, Status.OVER_CAP, Status.DEFERRED
LEARNED_LATE = Status.LATE_LABEL, Status.EXAMPLE
LEARNED = Status.LABELLED, *LEARNED_LATE
REPEATED = Status.REPEAT, Status.LATE_REPEAT
QUEUED = Status.DEFERRED, Status.WAITING
_COUNTED = {
    "predictions": PREDICTED,
    "learned": LEARNED,
    "late": LEARNED_LATE,
    "repeats": REPEATED,
    "taken_back": [Status.TOOK_BACK],
}


def has(column: NDArray[np.uint8], *statuses: Status) -> NDArray[np.bool_]:
    """For each row, whether it has one of these statuses."""
    return _mask(statuses).take(column)


@cache
def _mask(statuses: tuple[Status, ...]) -> NDArray[np.bool_]:
    return np.isin(list(Status), statuses)


def count_statuses(column: NDArray[np.uint8]) -> dict[str, int]:
    """How many rows were predicted, learned, learned from a late label, repeats, and taken back."""
    counts = np.bincount(column, minlength=len(Status)).tolist()
    return {name: sum(counts[status] for status in statuses) for name, statuses in _COUNTED.items()}


@dataclass(eq=False, repr=False)
class Batch:
    """Consecutive records of one partition or file, as columns with a row for each record.

    Decoding gives a record that holds several posts a row for each, all with its offset.
    Each step fills in its own group of fields, which do not exist before it.
    """

    values: Sequence[bytes | None]
    offsets: Sequence[int]
    """Kafka offsets or line numbers, ascending."""
    timestamps: Sequence[int] = ()
    """Milliseconds since 1970. A file has none."""
    topic: str = ""
    partition: int = -1
    """Negative for a file."""
    keys: Sequence[bytes | None] = ()
    headers: Sequence[Headers | None] | None = None
    """None when no record has any."""
    next_offset: int = 0
    """Where the partition's next batch begins. A batch with no rows only moves this past commit markers."""
    documents: list[dict[str, Any] | None] | None = None
    """For a file that is not JSON: each row as a plain event, or None if it is in `dead`."""
    dead: dict[int, Reason] = field(default_factory=dict)
    """The reason for each row that is a dead letter. A file's reader may already name some."""
    labels_only: bool = False
    """Whether it comes from the label topic."""
    origins: list[TopicPartition] | None = None
    """For a batch of labels that have waited: where each row was first read. Such a batch comes decoded."""
    notes: list[Any] = field(default_factory=list)
    """Records for the lessons log, to be committed after the batch's lessons."""

    # Filled in by `decode`.
    status: NDArray[np.uint8] = field(init=False)
    added_rows: int = field(init=False, default=0)
    """How many more rows there are than records."""
    updates: list[int] = field(init=False, default_factory=list)
    """The rows that tell of an update in a database, but not whether it changed the text."""
    ids: Packed = field(init=False)
    """Each is a JSON string or null."""
    examples: Examples = field(init=False)
    """Contents and labels as they were sent. A row with no text has an empty one."""
    kept: Packed = field(init=False)
    """With `--keep`, the JSON object that becomes each prediction's `input`. Otherwise empty."""
    labellers: dict[int, str] = field(init=False, default_factory=dict)
    splits: list[str | None] = field(init=False, default_factory=list)
    """With `--split-by`, each row's value. Otherwise empty."""
    picked: set[int] = field(init=False, default_factory=set)
    """The rows whose labels were given because the answer was in doubt. They are no measure of accuracy."""
    skipped: dict[int, str] = field(init=False, default_factory=dict)
    """The kind of each row that is no post, from a small fixed set: "like", "delete" and so on."""

    # Filled in by the prepare stage.
    pieces: list[tuple[Examples, Any]] = field(init=False)
    """All rows as the model is to take them, cut into pieces, each with its `Lesson` or None."""
    encoder: str = field(init=False, default="")
    """The checksum of the encoder that made the pieces' vectors, if any did."""
    window_positions: NDArray[np.int64] = field(init=False)
    """Where in its window each row's text lies."""
    id_hashes: NDArray[np.int64] = field(init=False)
    window_start: int = field(init=False)
    """The offset from which the window can be rebuilt, as it was after this batch."""

    # Filled in by the model stage.
    predictions: bytes = field(init=False)
    """JSON Lines, one for each row that is `PREDICTED`."""
    lessons: list[Any] = field(init=False)
    label_names: list[str] = field(init=False)
    """The model's labels. The numbers in `guesses` and `truths` are indexes into this."""
    guesses: NDArray[np.int16] = field(init=False)
    """For each row and model, the answer that was served for the row's text. For an `EXAMPLE`, the answer
    just before it was learned."""
    truths: NDArray[np.int16] = field(init=False)
    """The label of each learned row whose served answer is known, else `NO_LABEL`. Of several labels, the
    one that the blend named if it is among them, else the first."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def at(self) -> TopicPartition:
        return TopicPartition(self.topic, self.partition)

    def origin(self, row: int) -> TopicPartition:
        return self.origins[row] if self.origins else self.at

    @property
    def has_waited(self) -> bool:
        return self.origins is not None

    @property
    def records_read(self) -> int:
        """How many records count as input. A label that has waited was counted when it was read."""
        return 0 if self.has_waited else len(self) - self.added_rows

    @cached_property
    def size(self) -> int:
        """The bytes in `values`."""
        return sum(map(len, filter(None, self.values)))

    @cached_property
    def offset_array(self) -> NDArray[np.int64]:
        if isinstance(self.offsets, range):
            return np.arange(self.offsets.start, self.offsets.stop)
        return np.fromiter(self.offsets, np.int64, len(self))

    @cached_property
    def timestamp_array(self) -> NDArray[np.int64]:
        return np.fromiter(self.timestamps, np.int64, len(self.timestamps))

    def has(self, *statuses: Status) -> NDArray[np.bool_]:
        return has(self.status, *statuses)

    def rows(self, *statuses: Status) -> NDArray[np.intp]:
        return np.flatnonzero(self.has(*statuses))

    def refuse(self, row: int, reason: Reason, status: Status = Status.DEAD) -> None:
        """Make a row a dead letter."""
        self.dead[row], self.status[row] = reason, status

    def record(self, row: int) -> bytes | None:
        """A row as a dead letter or a topic gets it. For a table, that is JSON where the row was readable."""
        document = self.documents[row] if self.documents else None
        return self.values[row] if document is None else to_json(document)

    def id_strings(self) -> list[str | None]:
        """The ids as strings again, at the cost of a Python object each."""
        return orjson.loads(b"[%b]" % b",".join(unpack(self.ids)))

    def id_at(self, row: int) -> str | None:
        return orjson.loads(self.ids.data[self.ids.bounds[row] : self.ids.bounds[row + 1]].data)

    def head(self, count: int) -> Batch:
        """The first records of a batch that was read from a topic."""
        columns: dict[str, Any] = {name: getattr(self, name)[:count] for name in _READ}
        return replace(self, headers=self.headers and self.headers[:count], dead={}, **columns)

    def take(self, rows: Sequence[int]) -> Batch:
        """Some records of a batch that was read from a topic."""
        columns: dict[str, Any] = {name: [getattr(self, name)[row] for row in rows] for name in _READ}
        return replace(self, headers=self.headers and [self.headers[row] for row in rows], dead={}, **columns)

    def spread(self, pages: dict[int, list[bytes]]) -> list[int]:
        """Replace each of these rows with one for each of its values. Returns every new row's old number."""
        rows = [row for row in range(len(self)) for _ in pages.get(row, [None])]
        values = [value for row, own in enumerate(self.values) for value in pages.get(row, [own])]
        for name in ("offsets", "timestamps", "keys", "headers", "splits"):
            if column := getattr(self, name):
                setattr(self, name, [column[row] for row in rows])
        for name in ("dead", "labellers", "skipped"):
            cells = getattr(self, name)
            setattr(self, name, {new: cells[row] for new, row in enumerate(rows) if row in cells})
        self.values, self.added_rows = values, self.added_rows + len(rows) - len(self)
        return rows


_READ = "values", "offsets", "timestamps", "keys"


def join(batches: Sequence[Batch]) -> Batch:
    """Consecutive batches of one partition, which are not yet decoded, as one."""
    if len(batches) == 1:
        return batches[0]
    columns: dict[str, Any] = {
        name: list(chain.from_iterable(getattr(batch, name) for batch in batches)) for name in _READ
    }
    headers = list(chain.from_iterable(batch.headers or [None] * len(batch) for batch in batches))
    return replace(batches[-1], headers=headers if any(headers) else None, **columns)


def to_json(value: Any) -> bytes:
    # The slice is a copy of the exact size, where orjson's own result holds on to a far larger buffer.
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)[:-1]
