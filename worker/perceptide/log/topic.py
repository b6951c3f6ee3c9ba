"""A group's lessons topic: one partition, of which only committed records count."""

import gc
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import structlog
import xxhash

from perceptide.clients.interface import (
    Admin,
    Clients,
    Interrupted,
    OffsetGone,
    Outgoing,
    Producer,
    Reader,
    Span,
    Topic,
)
from perceptide.clients.topics import Tick, find, find_or_create, scan
from perceptide.errors import PerceptideError
from perceptide.log.cursor import Cursor
from perceptide.log.lesson import FORMAT, UnreadableLesson
from perceptide.log.records import Record, Snapshot, outgoing, refuse_newer
from perceptide.log.replica import Replica
from perceptide.model.model import Model, check_version
from perceptide.settings import lessons_topic
from perceptide.state.checkpoint import DamagedCheckpoint, ReadInto, read_open_checkpoint

log = structlog.get_logger()

# Only workers may delete lessons, since only they know what a snapshot holds.
LESSONS_RETENTION = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
LESSON_RECORD_LIMIT = 1_000_000
# Trimmed text leaves the broker's disk only with its whole segment.
LESSONS_CONFIG = LESSONS_RETENTION | {"max.message.bytes": "1048588", "segment.ms": "14400000"}
CHUNK_BYTES = 512 * 1024
REPUBLISH = (
    "Stop the group's workers, run `perceptide publish --state DIR` with the best state folder, "
    "and start them again with empty folders."
)


class BrokenLog(PerceptideError):
    """The log no longer gives the group's model. Publishing one mends it."""


def open_lessons(admin: Admin, name: str, source: Topic | None = None) -> Topic:
    """Find or create a group's lessons topic. `source` is the group's input, if that is known."""
    topic = find_or_create(admin, name, 1, LESSONS_CONFIG, source)
    if source and topic.replicas < source.replicas:
        log.warning(
            "the lessons topic holds the model, but has fewer replicas than the input: "
            "add some with kafka-reassign-partitions.sh",
            topic=topic.name,
            replicas=topic.replicas,
            input_replicas=source.replicas,
        )
    if not check_lessons(admin, topic):
        log.warning(
            "cannot check that the broker keeps lessons for ever: allow DescribeConfigs", topic=topic.name
        )
    return topic


def check_lessons(admin: Admin, topic: Topic) -> bool:
    """Raise PerceptideError if lessons are not safe in this topic. False if ACLs hide its settings."""
    if topic.partitions != 1:
        raise PerceptideError(
            f"The lessons topic {topic.name!r} has {topic.partitions} partitions, and needs exactly one. "
            "Delete it, and put the model back, if there is one, with `perceptide publish --state DIR`."
        )
    config = admin.config(topic.name)
    wrong = [name for name, value in LESSONS_RETENTION.items() if config.get(name, value) != value]
    if int(config.get("max.message.bytes", LESSON_RECORD_LIMIT)) < LESSON_RECORD_LIMIT:
        wrong.append("max.message.bytes")
    if wrong:
        raise PerceptideError(
            f"The lessons topic {topic.name!r} has {','.join(f'{name}={config[name]}' for name in wrong)}, "
            "so the broker could drop lessons that the model needs. Set this (workers trim the topic "
            f"themselves):\n  kafka-configs.sh --bootstrap-server {admin.address} "
            f"--alter --topic {topic.name} --add-config "
            + ",".join(f"{name}={LESSONS_CONFIG[name]}" for name in wrong)
        )
    return bool(config)


def digest(value: bytes | None) -> str:
    return xxhash.xxh3_64_hexdigest(value or b"")


def settle(replica: Replica, lessons: list[bytes]) -> None:
    """No worker writes an unreadable lesson, so one is a stranger's record, which all workers skip."""
    try:
        replica.settle(lessons)
    except UnreadableLesson:
        # First, so that a stop leaves the model where its cursor says it is.
        for lesson in lessons:
            refuse_newer(lesson, FORMAT)
        for lesson in lessons:
            try:
                replica.settle([lesson])
            except UnreadableLesson as error:
                log.error("skipped a record in the lessons topic that is no lesson", reason=str(error))


class Entry(NamedTuple):
    """One record of the log."""

    offset: int
    time: int
    key: bytes | None
    value: bytes | None


@dataclass
class LessonsLog:
    """The topic, with clients to read it. Every method that reads moves `reader`."""

    topic: Topic
    admin: Admin
    reader: Reader
    tick: Tick
    scratch: Path | None
    """A folder for downloads. None is the system's."""

    def span(self) -> Span:
        return self.admin.span(self.topic.name, 0)

    def read(self, start: int, end: int) -> Iterator[Entry]:
        for batch in scan(self.reader, self.topic.partition(0), start, end, self.tick):
            yield from map(Entry, batch.offsets, batch.timestamps, batch.keys, batch.values, strict=True)

    def disowns(self, cursor: Cursor) -> str | None:
        """Why a model at this cursor did not come from the log as it is now. None if it did."""
        name = self.topic.name
        if cursor.log != self.topic.identity:
            if cursor.topic == name:
                return f"the lessons topic {name!r} was re-created since it was learned"
            return f"it was learned by another group, from the topic {cursor.topic!r}"
        span = self.span()
        if cursor.next > span.end:
            return f"the lessons topic {name!r} was truncated from offset {cursor.next} to {span.end}"
        if cursor.last >= span.start:
            found = [digest(entry.value) for entry in self.read(cursor.last, cursor.last + 1)]
            if found != [cursor.digest]:
                return f"the lessons topic {name!r} was truncated, and offset {cursor.last} written anew"
        return None

    def load(
        self, chunk_key: str, first: int, end: int, make_room: Callable[[], None] = lambda: None
    ) -> tuple[Model, dict[str, Any]]:
        """The model and the `extra` of the checkpoint in these chunks. Raises OffsetGone.

        It passes through a file, so that it is verified before it is believed and is never in memory twice.
        `make_room` is called once it is verified, before it takes any memory.
        """

        def restore(header: dict[str, Any], read_into: ReadInto) -> Model:
            make_room()
            return Model.restore(header, read_into)

        name, key = f"The snapshot at offset {end} of {self.topic.name!r}", chunk_key.encode()
        try:
            with tempfile.TemporaryFile(dir=self.scratch) as file:
                file.writelines(entry.value or b"" for entry in self.read(first, end) if entry.key == key)
                model, header = read_open_checkpoint(file, name, restore)
        except DamagedCheckpoint as damage:
            raise BrokenLog(f"{damage} {REPUBLISH}") from damage
        except OSError as error:
            raise PerceptideError(
                f"{name} cannot be copied to {self.scratch or tempfile.gettempdir()}: {error.strerror}. "
                "Make room there and start again; nothing is lost."
            ) from error
        return model, header["extra"]

    def download(
        self, offset: int, snapshot: Snapshot, make_room: Callable[[], None] = lambda: None
    ) -> Replica:
        """The model that the snapshot whose last record is at `offset` stands for. Raises OffsetGone."""
        check_version(snapshot.model_version)
        model, extra = self.load(snapshot.chunk_key, snapshot.first, offset, make_room)
        if snapshot.published and snapshot.at >= 0:
            for entry in self.read(snapshot.at, offset):
                if entry.key is None:
                    settle(Replica(model), [entry.value or b""])
        return Replica.from_checkpoint(model, extra | {"learned_to": snapshot.learned_to})


class Writer:
    """Writes much to the log, outside any transaction, so that a writer that dies holds up no reader.

    What it writes means nothing without the last record, which `finish` sends once the broker has the rest.
    """

    def __init__(self, producer: Producer, admin: Admin, topic: str, tick: Tick) -> None:
        self._producer, self._admin, self._topic, self._tick = producer, admin, topic, tick

    def end(self) -> int:
        return self._admin.span(self._topic, 0).end

    def write(self, key: str, values: Iterable[bytes]) -> None:
        for value in values:
            self._send(Outgoing(self._topic, [value], [key.encode()], partition=0))

    def write_records(self, records: Iterable[Record]) -> None:
        for record in records:
            self._send(outgoing(self._topic, record))

    def write_chunks(self, key: str, parts: Iterable[bytes | memoryview]) -> int:
        """Write the bytes of a checkpoint. Returns an offset before which none of them lies."""
        first = self.end()
        for view in (memoryview(part).cast("B") for part in parts):
            self.write(key, (bytes(view[at : at + CHUNK_BYTES]) for at in range(0, len(view), CHUNK_BYTES)))
        return first

    def finish(self, snapshot: Snapshot, parts: Iterable[bytes | memoryview]) -> None:
        """Write a snapshot's chunks and then the snapshot, with its `first` filled in."""
        first = self.write_chunks(snapshot.chunk_key, parts)
        if self._admin.span(self._topic, 0).start > (snapshot.at if snapshot.at >= 0 else first):
            raise Interrupted("the log was trimmed past the snapshot while it was being written")
        self.write_records([replace(snapshot, first=first)])

    def _send(self, records: Outgoing) -> None:
        self._tick()
        began = time.monotonic()
        self._producer.send(records)
        self._producer.flush()
        # A third of the time is left to the lessons that share this partition, and to their readers.
        time.sleep(min((time.monotonic() - began) / 2, 0.1))


@contextmanager
def open_writer(clients: Clients, admin: Admin, topic: str, tick: Tick) -> Iterator[Writer]:
    with closing(clients.producer()) as producer:
        yield Writer(producer, admin, topic, tick)


@contextmanager
def existing_log(clients: Clients, group: str) -> Iterator[LessonsLog]:
    """A group's log, for a command. An outage inside the `with` block becomes a PerceptideError."""
    gc.freeze()  # Reading collects garbage often, and would go through all that was imported each time.
    try:
        with closing(clients.admin()) as admin:
            topic = find(admin, lessons_topic(group))
            if topic is None or not admin.span(topic.name, 0).end:
                raise PerceptideError(
                    f"The group {group!r} has no lessons in the topic {lessons_topic(group)!r}. "
                    "Check --group, which is perceptide-OUTPUT unless the workers were given another."
                )
            with closing(clients.reader(topic.name, group)) as reader:
                yield LessonsLog(topic, admin, reader, lambda: None, None)
    except (Interrupted, OffsetGone) as error:
        raise PerceptideError(
            f"Interrupted: {error}. The group is unharmed. Run the command again."
        ) from error
