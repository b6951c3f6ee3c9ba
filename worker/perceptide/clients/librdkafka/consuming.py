"""The reader and the group consumer. Columns are taken with `map`, so no Python runs for each record."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, KafkaException, Message

from perceptide.clients.common import OFFSET_OUT_OF_RANGE, close_quietly, without_nulls
from perceptide.clients.interface import DEADLINE, UNPACKED_BYTES, Committed, Polled, TopicPartition
from perceptide.clients.librdkafka.errors import code_of, translated
from perceptide.events.batch import Batch

# The library's types allow None for what a fetched record always has.
_Record: Any = Message


def _headers(records: list[Message]) -> list[Any]:
    """Each record's headers. The library can give none of a record's if one name is not UTF-8."""
    column: list[Any] = []
    # No record is asked twice: after a failure its headers are half built, and unsafe to touch.
    unasked = iter(records)
    while len(column) < len(records):
        try:
            column.extend(map(Message.headers, unasked))
        except UnicodeDecodeError, SystemError:
            column.append(None)
    return column


def _how_many_fit(record: Message) -> int:
    """How many records of this size make a poll."""
    return 1 + UNPACKED_BYTES // (1 + len(record))


def _theirs(partitions: Iterable[TopicPartition]) -> list[Any]:
    return [confluent_kafka.TopicPartition(*at) for at in partitions]


def _ours(found: Any) -> TopicPartition:
    return TopicPartition(found.topic, found.partition)


class _Fetcher:
    def __init__(self, consumer: Consumer, topic: str) -> None:
        self._consumer = consumer
        self._doing = f"read topic {topic!r}"
        self._positions: dict[TopicPartition, int] = {}
        self._fitting = 0
        """How many records make a poll, to judge by the last. Zero when there is none to judge by."""

    def start(self, offsets: Mapping[TopicPartition, int]) -> None:
        with translated(self._doing):
            self._consumer.assign([confluent_kafka.TopicPartition(*at, offsets[at]) for at in offsets])
            # Waits for the library's thread, which until then reports the positions of before.
            self._consumer.assignment()
        self._positions, self._fitting = dict(offsets), 0

    def _consume(self, timeout: float, limit: int) -> list[Message]:
        """`consume` alone would wait out its timeout for a full batch."""
        records = self._consumer.consume(min(limit, self._fitting), 0) if self._fitting else []
        if not records and (first := self._consumer.poll(timeout)) is not None:
            records = [first, *self._consumer.consume(min(limit, _how_many_fit(first)) - 1, 0)]
        self._fitting = _how_many_fit(records[-1]) if records else 0
        for report in filter(Message.error, records):
            self._handle_error(report)
            return []
        return records

    def _handle_error(self, report: Message) -> None:
        """Raise the error, or else see to it that this poll's records come again."""
        raise KafkaException(report.error())

    def _columns(self, records: list[Message]) -> list[Batch]:
        for found in self._consumer.position(_theirs(self._positions)):
            self._positions[_ours(found)] = max(self._positions[_ours(found)], found.offset)
        if len(self._positions) == 1:
            return [self._batch(records)] if records else []
        records.sort(key=_Record.partition)
        return [self._batch(list(run)) for _, run in groupby(records, _Record.partition)]

    def _batch(self, records: list[Any]) -> Batch:
        offsets: Sequence[int] = range(records[0].offset(), records[-1].offset() + 1)
        if len(offsets) != len(records):
            offsets = list(map(_Record.offset, records))
        return Batch(
            list(map(Message.value, records)),
            offsets,
            list(map(itemgetter(1), map(Message.timestamp, records))),
            topic=records[0].topic(),
            partition=records[0].partition(),
            keys=list(map(Message.key, records)),
            headers=without_nulls(_headers(records)),
        )

    def positions(self) -> dict[TopicPartition, int]:
        return dict(self._positions)

    def lag(self) -> int:
        with translated(self._doing):
            ends = (
                self._consumer.get_watermark_offsets(at, cached=True)[1] for at in _theirs(self._positions)
            )
            return sum(
                max(0, end - position) for end, position in zip(ends, self._positions.values(), strict=True)
            )

    def close(self) -> None:
        """Drops the last reference, which closes the client without running callbacks.

        The library's own `close` runs a last rebalance, in which it can wait for ever while holding the GIL.
        A static member that commits nothing by itself has no goodbye to say.
        """
        close_quietly(lambda: delattr(self, "_consumer"))


class Reader(_Fetcher):
    def poll(self, timeout: float, limit: int) -> list[Batch]:
        with translated(self._doing):
            return self._columns(self._consume(timeout, limit))

    def _handle_error(self, report: Any) -> None:
        """The library reads ahead, and reports an offset that is gone even after a start elsewhere.

        So such a report counts only if it is of the very next offset. A true one then comes again.
        """
        at = TopicPartition(report.topic(), report.partition())
        is_gone = code_of(KafkaException(report.error())) == OFFSET_OUT_OF_RANGE
        if is_gone and report.offset() != self._positions.get(at):
            self.start(self._positions)
        else:
            super()._handle_error(report)


class GroupConsumer(_Fetcher):
    def __init__(self, consumer: Consumer, topic: str, group: str) -> None:
        super().__init__(consumer, topic)
        self._doing += f" in group {group!r}"
        self._assigned: list[TopicPartition] | None = None
        self._membership: object = None
        self._joining = True
        with translated(self._doing):
            consumer.subscribe([topic], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _on_revoke(self, consumer: Consumer, revoked: list[Any]) -> None:
        self._joining, self._assigned = True, None

    def _on_assign(self, consumer: Consumer, assigned: list[Any]) -> None:
        # The generation cannot move on before the next callback, so this one belongs to the assignment.
        self._membership = consumer.consumer_group_metadata()
        self._joining, self._assigned = True, sorted(map(_ours, assigned))
        consumer.assign([])

    def poll(self, timeout: float, limit: int) -> Polled:
        with translated(self._doing):
            records = self._consume(timeout, limit)
            if not self._joining:
                return Polled(self._columns(records), self._membership)
        assigned, self._assigned = self._assigned, None
        if assigned is not None:
            self._joining, self._positions = False, {}
        return Polled([], self._membership, assigned)

    def committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, Committed]:
        if not partitions:
            return {}
        with translated(self._doing):
            found = self._consumer.committed(_theirs(partitions), DEADLINE)
            for error in filter(None, (at.error for at in found)):
                raise KafkaException(error)
        return {_ours(at): Committed(at.offset, at.metadata or "") for at in found if at.offset >= 0}
