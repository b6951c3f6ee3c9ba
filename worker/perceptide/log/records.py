"""The records that the lessons log holds beside lessons.

A lesson has no key, and each other kind of record has its `KEY`. A snapshot is a checkpoint file cut into
chunks, whose key is the snapshot's `chunk_key`, and then one `Snapshot` record that makes it count. A field
with a default may be absent from what is stored. Times are in milliseconds since 1970.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec
import orjson

from perceptide.clients.interface import Outgoing, TransactionalProducer
from perceptide.errors import PerceptideError
from perceptide.log.marks import Marks
from perceptide.settings import Label

FORMAT = 2
"""Workers stop at a record of a later format, which keeps old ones out of an upgraded group."""
PERIODIC_CHUNK = "chunk:"
PUBLISHED_CHUNK = "publish:"
_LIST_BYTES = 100_000

Offsets = dict[str, int]
"""Input offsets by topic and partition, as `Topic.key` names them. Never change one that is shared."""


@dataclass(frozen=True)
class Header:
    """Begins the log with an untrained model. Of several, written by racing workers, the first counts."""

    KEY: ClassVar = b"header"
    model_version: int
    settings: dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """A copy of the group's committed input offsets. The broker's own copy expires."""

    KEY: ClassVar = b"progress"
    read_to: Offsets


@dataclass(frozen=True)
class Options:
    """The options of a running worker that all workers of a group should share."""

    KEY: ClassVar = b"options"
    run: str
    """Random, and new each time that a worker starts."""
    worker: str
    """The worker's host and state folder, to name it in log messages."""
    options: dict[str, Any]


class WaitingLabel(NamedTuple):
    source: str
    """The partition that it was read from, as `Topic.key` names it."""
    offset: int
    timestamp: int
    since: int
    """When it began to wait."""
    id: str
    label: Label
    labeller: str | None
    is_picked: bool = False


@dataclass(frozen=True)
class Waiting:
    """Labels whose texts must be looked up."""

    KEY: ClassVar = b"waiting"
    labels: list[WaitingLabel]
    carried_by: str = ""
    """The `chunk_key` of the rewrite that copied them from the part of the log that it replaces."""


@dataclass(frozen=True)
class Resolved:
    """Labels that have stopped waiting. The same transaction has their lessons or dead letters."""

    KEY: ClassVar = b"resolved"
    labels: list[tuple[str, int]]
    """Each one's source and offset."""
    before: int
    """As `Marks.resolved`."""
    tried: int = 0
    """As `Marks.tried`."""


@dataclass(frozen=True)
class Deleted:
    """Texts that no later label may find."""

    KEY: ClassVar = b"deleted"
    ids: list[int]
    """The hashes of the texts' ids."""
    kind: Literal["withdrawn", "notice", "erased"]
    """A plain delete is "withdrawn". A platform's "notice" also makes workers erase the post from the log.
    Ids that `forget --erase` has "erased" are kept in `Cursor.erased`."""
    time: int
    source: str = ""
    """The partition that had the deletes, if any did."""


@dataclass(frozen=True)
class Cleared:
    """Says that the log has no label for any post in the delete notices before an offset."""

    KEY: ClassVar = b"cleared"
    before: int


class Base(NamedTuple):
    """A model in the log, from which a replay can start."""

    chunk_key: str
    first: int
    end: int
    """Its chunks lie between these offsets."""
    time: int
    has_older_labels: bool
    """Whether the model has learned labels from the log, which a replay that starts here cannot undo."""


@dataclass(frozen=True)
class Rewrite:
    """The log's history, written again: bases, and between them copies of the labels that were kept."""

    copies_key: str
    bases: list[Base]
    erases: bool
    sources: list[str]
    """As `Cursor.sources`."""


@dataclass(frozen=True)
class Snapshot:
    """Says "this was the model at offset `at`" or, if published, "from here on, this is the model"."""

    KEY: ClassVar = b"snapshot"
    model_version: int
    chunk_key: str
    first: int
    """No chunk lies before this offset."""
    learned_to: Offsets
    at: int = -1
    """The lessons from this offset on are learned on top of a publication that has it."""
    source: str = ""
    """When published: the newest checkpoint in the folder that it came from."""
    time: int = 0
    """When published: the publisher's clock."""
    read_to: Offsets = field(default_factory=dict)
    """As `Cursor.read_to`, for a worker that starts here."""
    marks: Marks = field(default_factory=Marks)
    """As `Cursor.marks`, if the log may be trimmed on the strength of this snapshot."""
    upgrade: bool = False
    """A publication that only brings the group's model to `model_version`. Of several, the first counts."""
    edit: dict[str, Any] | None = None
    """For a publication that was made from the group's own model: the fields of its `Edit`, if any."""
    moment: int | None = None
    """For a rollback: the time to which it goes back."""
    rewrite: Rewrite | None = None

    @property
    def published(self) -> bool:
        return self.chunk_key.startswith(PUBLISHED_CHUNK)


Record = Header | Progress | Options | Waiting | Resolved | Deleted | Cleared | Snapshot
_KINDS: dict[bytes | None, Any] = {kind.KEY: kind for kind in Record.__args__}


def now() -> int:
    return time.time_ns() // 1_000_000


def furthest(*offsets: Offsets) -> Offsets:
    """For each input partition, the highest of the offsets given for it."""
    return dict(sorted(pair for some in offsets for pair in some.items()))


def in_portions[Stored](items: Iterable[Stored]) -> Iterator[list[Stored]]:
    """`items` as lists, each small enough for one record."""
    portion: list[Stored] = []
    size = 0
    for item in items:
        size += (more := len(msgspec.json.encode(item)))
        if portion and size > _LIST_BYTES:
            yield portion
            portion, size = [], more
        portion.append(item)
    if portion:
        yield portion


def outgoing(topic: str, *records: Record) -> Outgoing:
    values = [msgspec.json.encode({"format": FORMAT, **vars(record)}) for record in records]
    return Outgoing(topic, values, [record.KEY for record in records], partition=0)


def commit_record(producer: TransactionalProducer, topic: str, record: Record) -> None:
    """Write a record to the lessons log, in a transaction of its own."""
    producer.begin()
    producer.send(outgoing(topic, record))
    producer.commit()


def read_record(key: bytes | None, value: bytes | None) -> Record | None:
    """None for a lesson, a chunk, or anything that no perceptide wrote."""
    return from_json(_KINDS[key], refuse_newer(value)) if key in _KINDS else None


def from_json[Stored](kind: type[Stored], stored: object) -> Stored | None:
    """None unless `stored` has the fields and types of `kind`."""
    try:
        return msgspec.convert(stored, kind)
    except msgspec.ValidationError:
        return None


def refuse_newer(value: bytes | None, newest: int = FORMAT) -> object:
    """A record's JSON, or None. A newer format raises, as skipping it would diverge from newer workers."""
    try:
        stored = orjson.loads(value or b"")
    except orjson.JSONDecodeError:
        return None
    match stored:
        case {"format": int(version)} if version > newest:
            raise PerceptideError(
                f"The lessons topic holds a record of format {version}, and this perceptide reads format "
                f"{newest}. Upgrade this worker."
            )
    return stored
