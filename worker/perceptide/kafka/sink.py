"""The loop's sink on Kafka. A transaction has all of a batch's results and its offsets, or none."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import msgspec

from perceptide.clients.interface import Admin, Committed, Outgoing, TopicPartition, TransactionalProducer
from perceptide.counts.records import Counts, Tally
from perceptide.events.batch import PREDICTED, Batch, Headers
from perceptide.kafka.offsets import GroupOffsets
from perceptide.kafka.source import TRANSACTION_POLLS, KafkaSource, full_polls
from perceptide.kafka.topics import Topics
from perceptide.log.records import outgoing
from perceptide.log.replica import PROVISIONAL_BYTES, Replica

CONFIG_SECONDS = 60
# W3C, Zipkin, Jaeger, Datadog, AWS X-Ray and Sentry.
TRACE_HEADERS = (
    "traceparent",
    "tracestate",
    "baggage",
    "b3",
    "x-b3-",
    "uber-trace-id",
    "x-datadog-",
    "x-amzn-trace-id",
    "sentry-trace",
)
OUR_HEADERS = "perceptide."
EVENT_TIME = f"{OUR_HEADERS}event-time"
HEADER_ROOM = 4096
DAY_MILLISECONDS = 86_400_000
FRESH_MILLISECONDS = 60_000


@dataclass
class KafkaSink:
    """Commits what one `source` has read."""

    source: KafkaSource
    topics: Topics
    admin: Admin
    producer: TransactionalProducer
    replica: Replica
    offsets: Mapping[str, GroupOffsets]
    """By topic."""
    standing: dict[TopicPartition, Committed]
    """The offset of the input's partition 0, if this worker holds it."""
    letter_limit: int | None
    tally: Tally
    on_committed: Callable[[list[Batch], list[Counts]], None]
    _taught: dict[TopicPartition, int] = field(init=False, default_factory=dict)
    """For each partition, the offset after its last lesson."""
    _age_limit: int | None = field(init=False, default=None)
    _config_due: float = field(init=False, default=0)

    def has_room(self, batches: list[Batch]) -> bool:
        is_small = full_polls(batches) < TRANSACTION_POLLS * self.source.throttle.scale
        return is_small and self.replica.provisional_bytes < PROVISIONAL_BYTES

    def write(self, batches: list[Batch]) -> None:
        self.source.check()
        for offsets in self.offsets.values():
            offsets.begin(self.admin, self.producer)
        if time.monotonic() >= self._config_due:
            self._age_limit = greatest_age(self.admin.config(self.topics.output.name))
            self._config_due = time.monotonic() + CONFIG_SECONDS
        counts = self.tally.count(batches, self.source.lag)
        with self.source.throttle.committing(full_polls(batches)):
            self._commit(batches, counts)
        for batch in batches:
            if not batch.has_waited:
                self.offsets[batch.topic].advance(batch.partition, batch.next_offset)
        self.on_committed(batches, counts)

    def _commit(self, batches: list[Batch], counts: list[Counts]) -> None:
        producer, topics = self.producer, self.topics
        offsets: dict[TopicPartition, Committed] = {}
        for batch in batches:
            if batch.has_waited:  # It moves no offset, but only with one is a transaction fenced.
                offsets = self.standing | offsets
                continue
            if batch.lessons:
                (self._taught[batch.at],) = batch.lessons[-1].learned_to.values()
            window = range(batch.window_start, batch.next_offset)
            offsets[batch.at] = self.offsets[batch.topic].to_commit(window, self._taught.get(batch.at, 0))
        self.standing = {at: offsets.get(at, offset) for at, offset in self.standing.items()}

        # 1. Everything is computed by now, so the transaction is short: while open, it holds up readers.
        producer.begin()

        # 2. The answers, and their counts.
        for batch in batches:
            if batch.predictions:
                producer.send(predictions(topics, batch, self._age_limit))
            if batch.dead:
                producer.send(dead_letters(topics, batch, self.letter_limit))
        if counts and topics.counts:
            producer.send(Outgoing(topics.counts.name, list(map(msgspec.json.encode, counts)), partition=0))

        # 3. The lessons, in the order learned, and last, since every worker waits on that partition.
        if lessons := [lesson.record for batch in batches for lesson in batch.lessons]:
            producer.send(Outgoing(topics.lessons.name, lessons, partition=0))
        if notes := [note for batch in batches for note in batch.notes]:
            producer.send(outgoing(topics.lessons.name, *notes))

        # 4. The offsets, once the broker has every record: a commit must never outrun a lost prediction.
        #    They carry the membership under which the input was read, which shuts out an evicted worker.
        producer.send_offsets(offsets, self.source.membership)

        # 5. If this fails the outcome is unknown, and only Kafka's committed offsets can tell.
        producer.commit()


@dataclass
class EncodingProducer:
    """A transactional producer that writes one topic's values in another format."""

    producer: TransactionalProducer
    topic: str
    encode: Callable[[Sequence[bytes | None]], Sequence[bytes]]

    def send(self, records: Outgoing) -> None:
        is_encoded = records.topic == self.topic
        self.producer.send(records._replace(values=self.encode(records.values)) if is_encoded else records)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.producer, name)


def greatest_age(output_config: Mapping[str, str]) -> int | None:
    """How many milliseconds old a prediction's timestamp may be, for the broker to keep it another day.

    None if its age does not matter. Where retention is shorter than a day, or hidden by ACLs, only a fresh
    event's timestamp is safe.
    """
    if "retention.ms" not in output_config:
        return FRESH_MILLISECONDS
    retention = int(output_config["retention.ms"])
    if (
        retention < 0
        or "delete" not in output_config.get("cleanup.policy", "delete")
        or output_config.get("message.timestamp.type") == "LogAppendTime"
    ):
        return None
    return max(retention - DAY_MILLISECONDS, min(FRESH_MILLISECONDS, retention // 100))


def predictions(topics: Topics, batch: Batch, age_limit: int | None) -> Outgoing:
    """Each has its event's key, trace headers and, unless that is older than `age_limit`, timestamp."""
    predicted = batch.has(*PREDICTED)

    def answered[Cell](column: Sequence[Cell]) -> Sequence[Cell]:
        return column if predicted.all() else list(compress(column, predicted.tolist()))

    records = Outgoing(
        topics.output.name,
        batch.predictions.split(b"\n")[:-1],
        answered(batch.keys),
        answered(batch.timestamps),
        batch.headers and list(map(_trace, answered(batch.headers))),
        batch.partition % topics.output.partitions,
    )
    return records if age_limit is None else _restamped(records, age_limit)


def _restamped(records: Outgoing, age_limit: int) -> Outgoing:
    now = time.time_ns() // 1_000_000
    oldest, stamps = now - age_limit, records.timestamps
    if not stamps or min(stamps) >= oldest:
        return records
    headers = [
        [*(trace or ()), (EVENT_TIME, b"%d" % stamp)] if 0 < stamp < oldest else trace
        for stamp, trace in zip(stamps, records.headers or [None] * len(stamps), strict=True)
    ]
    return records._replace(
        timestamps=[now if stamp < oldest else stamp for stamp in stamps], headers=headers
    )


def dead_letters(topics: Topics, batch: Batch, limit: int | None) -> Outgoing:
    """Each keeps its key, value and headers. One of more than `limit` bytes goes in numbered parts."""
    letters: list[tuple[bytes | None, bytes | None, Headers]] = []
    for row, reason in sorted(batch.dead.items()):
        key, value = batch.keys[row], batch.values[row]
        received = (batch.headers[row] if batch.headers else None) or []
        # A letter that was fed again and failed again carries only its latest reason.
        headers = [header for header in received if not header[0].startswith(OUR_HEADERS)]
        facts = {
            "reason": reason.cause,
            "detail": reason.detail,
            "topic": batch.origin(row).topic,
            "partition": batch.origin(row).partition,
            "offset": batch.offsets[row],
        }
        headers += [(OUR_HEADERS + name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
        letters += _in_parts(key, value, headers, limit) if limit else [(key, value, headers)]
    keys, values, all_headers = zip(*letters, strict=True)
    partition = batch.partition % topics.dead_letters.partitions
    return Outgoing(topics.dead_letters.name, values, keys, None, all_headers, partition)


def _trace(headers: Headers | None) -> Headers | None:
    return headers and [header for header in headers if header[0].lower().startswith(TRACE_HEADERS)]


def _in_parts(
    key: bytes | None, value: bytes | None, headers: Headers, limit: int
) -> Iterator[tuple[bytes | None, bytes | None, Headers]]:
    room = limit - HEADER_ROOM - len(key or b"") - sum(len(name) + len(text) for name, text in headers)
    if value is None or len(value) <= room or room < HEADER_ROOM:
        yield key, value, headers
        return
    starts = range(0, len(value), room)
    for number, start in enumerate(starts, 1):
        part = (f"{OUR_HEADERS}part", f"{number}/{len(starts)}".encode())
        yield key, value[start : start + room], [*headers, part]
