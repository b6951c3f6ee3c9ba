"""The reader and the group consumer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import kafka
from kafka import ConsumerRebalanceListener, KafkaConsumer

from perceptide.clients.common import close_quietly, in_background, within, without_nulls
from perceptide.clients.interface import DEADLINE, Committed, Interrupted, Polled, TopicPartition
from perceptide.clients.kafka_python.errors import UnreadableHeader, translated
from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch

JOIN_SECONDS = 5.0
JOIN_PATIENCE_SECONDS = 2 * DEADLINE
"""The library waits five minutes for a coordinator that died during a join. A new one looks again."""
# confluent-kafka ends an offset's metadata with C's terminator, and reads past the end of any that has none.
METADATA_END = "\0"

_FIELDS = [*map(attrgetter, ("value", "offset", "timestamp", "key", "headers"))]


class Opener(NamedTuple):
    """A topic, and how to open a consumer on it."""

    topic: str
    open: Callable[[bool], KafkaConsumer]
    """Takes whether the consumer is to mend header names."""
    topics_to_mend: set[str]
    """Where a header's name was not UTF-8. All consumers share it, so that only the first is held up."""


class _EndPoll(Exception):
    """Raised by a rebalance listener, which has no other way to end the library's poll."""


class _Fetcher:
    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._topic = opener.topic
        self._doing = f"read topic {opener.topic!r}"
        self._positions: dict[TopicPartition, int] = {}
        self._open()

    def _open(self) -> None:
        self._mending = self._topic in self._opener.topics_to_mend
        self._consumer = self._opener.open(self._mending)

    def _fetch(self, timeout: float, limit: int) -> dict[TopicPartition, list[Any]]:
        """After UnreadableHeader this consumer is spent, and the next one reads that record."""
        try:
            with translated(self._doing):
                return dict(self._consumer.poll(timeout * 1000, limit))
        except _EndPoll:
            return {}
        except UnreadableHeader as error:
            if self._mending:
                raise PerceptideError(f"{error}. Try --client librdkafka.") from error
            self._opener.topics_to_mend.add(self._topic)
            raise

    def _seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        for at, offset in offsets.items():
            self._consumer.seek(kafka.TopicPartition(*at), offset)
        self._positions = dict(offsets)

    def _columns(self, polled: dict[TopicPartition, list[Any]]) -> list[Batch]:
        batches = []
        for at, records in polled.items():
            values, offsets, timestamps, keys, headers = (list(map(field, records)) for field in _FIELDS)
            batches.append(Batch(values, offsets, timestamps, *at, keys, without_nulls(headers)))
        for at in self._positions:
            self._positions[at] = self._consumer.position(kafka.TopicPartition(*at), timeout_ms=0)
        return batches

    def positions(self) -> dict[TopicPartition, int]:
        return dict(self._positions)

    def lag(self) -> int:
        with translated(self._doing):
            held = (at for at in self._consumer.assignment() if at in self._positions)
            return sum(max(0, (self._consumer.highwater(at) or 0) - self._positions[at]) for at in held)

    def close(self) -> None:
        close_quietly(partial(self._consumer.close, autocommit=False, timeout_ms=500))


class Reader(_Fetcher):
    def start(self, offsets: Mapping[TopicPartition, int]) -> None:
        with translated(self._doing):
            self._consumer.assign(list(map(kafka.TopicPartition._make, offsets)))
            self._seek(offsets)

    def poll(self, timeout: float, limit: int) -> list[Batch]:
        try:
            polled = self._fetch(timeout, limit)
        except UnreadableHeader:
            self.close()
            self._open()
            self.start(self._positions)
            return []
        with translated(self._doing):
            return self._columns(polled)


class GroupConsumer(_Fetcher, ConsumerRebalanceListener):
    """Each join runs within a single poll of the library, which loses a join that ends between two.

    It then joins again, which makes the whole group rebalance again. If new partitions caused the lost
    join, it neither joins again nor reads. So a poll for records is ended just before it would join, and a
    long one takes over in the background, which is ended as soon as it has the assignment.
    """

    def __init__(self, opener: Opener, group: str) -> None:
        super().__init__(opener)
        self._doing += f" in group {group!r}"
        self._membership: object = None
        self._reading = False
        self._joining: Future[object] | None = None
        self._joined: Polled | None = None
        self._lag_before_join = 0
        try:
            with translated(self._doing):
                self._consumer.subscribe([self._topic], listener=self)
                # A leader that has yet to hear of the topic would hand out no partitions.
                within(DEADLINE, lambda: self._consumer.partitions_for_topic(self._topic))
        except BaseException:
            self.close()
            raise

    # Listeners run on the library's I/O thread, where nothing may wait for the broker.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        if self._reading:
            self._reading = False
            raise _EndPoll

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for at in assigned:
            self._consumer.pause(at)
            # Never read from: without a position, the poll would look for one and raise.
            self._consumer.seek(at, 0)
        membership = self._consumer.group_metadata()
        # The broker does not fence offsets that come with the generation of an evicted member, -1.
        if membership.generation_id >= 0:
            self._joined = Polled([], membership, sorted(map(TopicPartition._make, assigned)))
            raise _EndPoll

    def poll(self, timeout: float, limit: int) -> Polled:
        polled = self._fetch(timeout, limit) if self._reading else {}
        if not self._reading:
            return self._join()
        with translated(self._doing):
            return Polled(self._columns(polled), self._membership)

    def _join(self) -> Polled:
        if not self._joining:
            self._lag_before_join = self.lag()
            self._joining = in_background(partial(self._fetch, JOIN_PATIENCE_SECONDS, 1))
        if not wait([self._joining], JOIN_SECONDS).done:
            return Polled([], self._membership)
        self._joining.result()
        joined, self._joined = self._joined, None
        if joined is None:
            raise Interrupted(f"Cannot {self._doing}: joining has taken {JOIN_PATIENCE_SECONDS:.0f} s")
        self._membership, self._positions = joined.membership, {}
        self._joining, self._reading = None, True
        return joined

    def lag(self) -> int:
        # During a join, the library may drop a partition at any moment.
        return self._lag_before_join if self._joining else super().lag()

    def close(self) -> None:
        self._reading = False  # Closing revokes the partitions too, and must not be cut short.
        super().close()

    def committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, Committed]:
        found = {}
        with translated(self._doing):
            for at in partitions:
                if stored := self._consumer.committed(
                    kafka.TopicPartition(*at), metadata=True, timeout_ms=DEADLINE * 1000
                ):
                    found[at] = Committed(stored.offset, (stored.metadata or "").removesuffix(METADATA_END))
        return found

    def start(self, offsets: Mapping[TopicPartition, int]) -> None:
        with translated(self._doing):
            self._seek(offsets)
            self._consumer.resume(*map(kafka.TopicPartition._make, offsets))
