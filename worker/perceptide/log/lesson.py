"""A lesson: the labelled examples of some consecutive input records, as one record of the lessons log."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from perceptide.clients.interface import Topic
from perceptide.events.batch import Batch
from perceptide.events.decode import pack_json
from perceptide.events.writing import json_arrays
from perceptide.log.records import Offsets
from perceptide.model.examples import Examples
from perceptide.model.model import Model
from perceptide.settings import (
    MAX_DIMENSIONS,
    MAX_ID_BYTES,
    MAX_LABEL_BYTES,
    MAX_WEIGHT,
    TAKEN_BACK,
    Label,
    ModelSettings,
    names_in,
)
from perceptide.text.content import pack
from perceptide.text.identity import event_keys, hash_ids

FORMAT = 2
MAX_LESSON_BYTES = 900_000
# Its id and labeller, escaped at worst sixfold, its vector, and the lesson's other fields.
_ROOM_BESIDE_AN_EXAMPLE = 6 * (MAX_ID_BYTES + MAX_LABEL_BYTES) + 2 * MAX_DIMENSIONS + 1024

Mask = NDArray[np.bool_]


class UnreadableLesson(ValueError):
    """A record that `write_lesson` could not have written."""


class Lesson(NamedTuple):
    record: bytes
    learned_to: Offsets
    """Its input partition, and the offset after its last event."""


class Rows(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Labelled examples as the log holds them. A label of None takes the event's label back."""

    ids: list[str | None]
    texts: list[str]
    labels: list[Label | None]
    attributes: dict[int, dict[str, Annotated[float, msgspec.Meta(ge=0, le=MAX_WEIGHT)]]]
    labellers: dict[int, str] = {}
    times: list[int] = []
    """When each was learned, in milliseconds. A lesson leaves that to its record's timestamp."""
    vectors: list[bytes] = []
    """Each example's vector, or nothing for one that has none. They may be left out if none has any."""
    encoder: str = ""
    """The checksum of the encoder that made them."""

    def __len__(self) -> int:
        return len(self.texts)

    @classmethod
    def joined(cls, parts: Sequence[Rows], encoder: str) -> Rows:
        """The parts as one, with only the vectors that this encoder made."""
        whole = Rows(ids=[], texts=[], labels=[], attributes={}, encoder=encoder)
        for part in parts:
            if encoder:
                whole.vectors += (
                    part.vectors if part.encoder == encoder and part.vectors else [b""] * len(part)
                )
            whole.attributes |= {len(whole) + row: one for row, one in part.attributes.items()}
            whole.labellers |= {len(whole) + row: one for row, one in part.labellers.items()}
            whole.ids += part.ids
            whole.texts += part.texts
            whole.labels += part.labels
            whole.times += part.times
        return whole

    def only(self, kept: Mask) -> Rows:
        if kept.all():
            return self
        rows = np.flatnonzero(kept).tolist()
        columns: dict[str, Any] = {}
        for name in Rows.__struct_fields__:
            if type(column := getattr(self, name)) is dict:
                columns[name] = {
                    at: column[row] for at, row in enumerate(rows if column else ()) if row in column
                }
            else:
                columns[name] = (
                    list(map(column.__getitem__, rows)) if column and type(column) is list else column
                )
        return Rows(**columns)

    def id_hashes(self) -> NDArray[np.int64]:
        return hash_ids(pack_json(self.ids))

    def has_id_among(self, ascending: NDArray[np.int64]) -> Mask:
        """For each row, whether the hash of its id is one of these."""
        if not len(ascending):
            return np.zeros(len(self), np.bool_)
        hashes = self.id_hashes()
        return ascending.take(ascending.searchsorted(hashes), mode="clip") == hashes

    def examples(self, dimensions: int = 0) -> Examples:
        """They count as encoded, so that no worker makes a vector of its own for them."""
        examples = Examples.of(self.texts, self.labels, self.attributes)
        distinct: list[Label | None] = [
            TAKEN_BACK if label is None else label for label in examples.labels.distinct
        ]
        examples.labels = examples.labels._replace(distinct=distinct)
        examples.keys = event_keys(pack_json(self.ids), examples.contents)
        none = bytes(dimensions)
        vectors = b"".join(vector if len(vector) == dimensions else none for vector in self.vectors)
        examples.vectors = np.frombuffer(vectors or none * len(self), np.int8).reshape(len(self), dimensions)
        return examples

    def encode(self, model: Model) -> None:
        """Give the examples that lack one a vector from the model's encoder."""
        lacking = [row for row, vector in enumerate(self.vectors) if not vector]
        encoded = model.encode(
            Examples.of([self.texts[row] for row in lacking], [None] * len(lacking))
        ).vectors
        for row, vector in zip(lacking, () if encoded is None else encoded, strict=True):
            self.vectors[row] = vector.tobytes()

    def records(self) -> Iterator[bytes]:
        """The rows as JSON, in as many parts as it takes for each to fit a record."""
        if len(record := msgspec.json.encode(self)) <= MAX_LESSON_BYTES or len(self) == 1:
            yield record
        else:
            is_early = np.arange(len(self)) < len(self) // 2
            yield from self.only(is_early).records()
            yield from self.only(~is_early).records()


class _Stored(Rows, kw_only=True):
    """A lesson's record, which schemas/lesson.schema.json describes."""

    format: Literal[1, 2]
    topic: str
    partition: int
    next: int

    def __post_init__(self) -> None:
        rows = range(len(self))
        if not rows or {len(self.labels), len(self.ids), len(self.vectors or rows)} != {len(rows)}:
            raise ValueError("its columns do not match")
        if not all(row in rows for row in (*self.attributes, *self.labellers)):
            raise ValueError("it has attributes or a labeller for no example")
        names = (name for label in set(self.labels) for name in ([label] if label == "" else names_in(label)))
        if not all(0 < len(name.strip()) <= MAX_LABEL_BYTES for name in names):
            raise ValueError("one of its labels is not a name")


_DECODER = msgspec.json.Decoder(_Stored)


def write_lesson(topic: Topic, batch: Batch, start: int, examples: Examples) -> Lesson | None:
    """The lesson in `examples`, which are the rows of `batch` from `start` on; None if none is labelled."""
    rows = np.flatnonzero(examples.labels.given())
    if not len(rows):
        return None
    names = pack([orjson.dumps(None if one == TAKEN_BACK else one) for one in examples.labels.distinct])
    ids, texts, labels = json_arrays(
        (batch.ids, start + rows, False),
        (examples.contents, rows, True),
        (names, examples.labels.codes[rows], False),
    )
    # Labels that have waited come from anywhere. Their offsets were noted when they began to wait.
    first, next_offset = (
        (0, 0) if batch.has_waited else (batch.offsets[start], batch.offsets[start + len(examples) - 1] + 1)
    )
    lesson = {
        "format": FORMAT,
        "topic": topic.identity,
        "partition": batch.partition,
        "first": first,
        "next": next_offset,
        "ids": ids,
        "texts": texts,
        "labels": labels,
        "attributes": {str(row): weights for row, weights in examples.attributes_of(rows).items()},
    }
    if batch.labellers:
        named = enumerate(map(batch.labellers.get, (start + rows).tolist()))
        lesson["labellers"] = {str(row): name for row, name in named if name}
    if batch.encoder and examples.vectors is not None:
        vectors = [b64encode(vector.tobytes()).decode() for vector in examples.vectors[rows]]
        lesson |= {"encoder": batch.encoder, "vectors": vectors}
    return Lesson(orjson.dumps(lesson), {topic.key(batch.partition): next_offset})


def fits_a_lesson(text: str, attributes: dict[str, float], label: Label | None) -> bool:
    """Whether a lesson has room for this example. It always has for one that came whole in one record."""
    return len(orjson.dumps([text, attributes, label])) <= MAX_LESSON_BYTES - _ROOM_BESIDE_AN_EXAMPLE


def read_lesson(record: bytes) -> tuple[Lesson, Rows]:
    """Raises UnreadableLesson."""
    if len(record) > MAX_LESSON_BYTES:
        raise UnreadableLesson(f"it has {len(record)} bytes, more than any lesson")
    try:
        stored = _DECODER.decode(record)
    except (ValueError, RecursionError) as error:
        raise UnreadableLesson(str(error)) from None
    return Lesson(record, {f"{stored.topic}:{stored.partition}": stored.next}), stored


def read_lessons(records: list[bytes], settings: ModelSettings) -> tuple[list[Lesson], Examples]:
    """The lessons, and all their examples as a model with `settings` takes them. Raises UnreadableLesson."""
    lessons, parts = zip(*map(read_lesson, records), strict=True)
    return list(lessons), Rows.joined(parts, settings.encoder_checksum).examples(settings.dimensions)
