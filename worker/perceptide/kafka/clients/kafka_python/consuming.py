"""The reader and the group consumer."""

import time
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.structs import MemberState

from perceptide.kafka.clients.deadline import close_quietly, within
from perceptide.kafka.clients.interface import DEADLINE, Committed, Fetched, Polled, without_nulls
from perceptide.kafka.clients.kafka_python.errors import translated

JOIN_SECONDS = 5.0
JOIN_POLL_MS = 100
# confluent-kafka ends an offset's metadata with C's terminator, and reads past the end of any that has none.
METADATA_END = "\0"

_FIELDS = attrgetter("value", "offset", "timestamp", "key", "headers")


class _Fetcher:
    def __init__(self, consumer: KafkaConsumer, topic: str) -> None:
        self._consumer = consumer
        self._topic = topic
        self._doing = f"read topic {topic!r}"
        self._positions: dict[int, int] = {}

    def _places(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]

    def _seek(self, offsets: Mapping[int, int]) -> None:
        for place in self._places(offsets):
            self._consumer.seek(place, offsets[place.partition])
        self._positions = dict(offsets)

    def _columns(self, polled: dict[TopicPartition, list[Any]]) -> list[Fetched]:
        batches = []
        for place, records in polled.items():
            values, offsets, timestamps, keys, headers = map(list, zip(*map(_FIELDS, records), strict=True))
            batches.append(
                Fetched(
                    values,
                    offsets,
                    timestamps,
                    topic=self._topic,
                    partition=place.partition,
                    keys=keys,
                    headers=without_nulls(headers),
                )
            )
        for place in self._places(self._positions):
            self._positions[place.partition] = self._consumer.position(place, timeout_ms=0)
        return batches

    def positions(self) -> dict[int, int]:
        return dict(self._positions)

    def lag(self) -> int:
        with translated(self._doing):
            held = self._consumer.assignment().intersection(self._places(self._positions))
            return sum(
                max(0, (self._consumer.highwater(at) or 0) - self._positions[at.partition]) for at in held
            )

    def close(self) -> None:
        close_quietly(lambda: self._consumer.close(autocommit=False, timeout_ms=500))


class Reader(_Fetcher):
    def start(self, offsets: Mapping[int, int]) -> None:
        with translated(self._doing):
            self._consumer.assign(self._places(offsets))
            self._seek(offsets)

    def poll(self, timeout: float, limit: int) -> list[Fetched]:
        with translated(self._doing):
            return self._columns(self._consumer.poll(timeout * 1000, limit))


class GroupConsumer(_Fetcher, ConsumerRebalanceListener):
    def __init__(self, consumer: KafkaConsumer, topic: str, group: str) -> None:
        super().__init__(consumer, topic)
        self._doing += f" in group {group!r}"
        self._assigned: list[int] | None = None
        self._membership: object = None
        self._joining = True
        try:
            with translated(self._doing):
                consumer.subscribe([topic], listener=self)
                # A leader that has yet to hear of the topic would hand out no partitions.
                within(DEADLINE, lambda: consumer.partitions_for_topic(topic))
        except BaseException:
            self.close()
            raise

    # Listeners run on the library's I/O thread, where nothing may wait for the broker.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._joining = True

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for place in assigned:
            self._consumer.pause(place)
            # Never read from: without a position, the poll would look for one and raise.
            self._consumer.seek(place, 0)
        self._assigned = sorted(place.partition for place in assigned)

    def poll(self, timeout: float, limit: int) -> Polled:
        with translated(self._doing):
            polled = {} if self._joining else self._consumer.poll(timeout * 1000, limit)
            return self._join() if self._joining else Polled(self._columns(polled), self._membership)

    def _join(self) -> Polled:
        """A join that ends between two polls is thrown away, so leave no time between them."""
        give_up = time.monotonic() + JOIN_SECONDS
        while self._assigned is None and time.monotonic() < give_up:
            self._consumer.poll(JOIN_POLL_MS)
        assigned, self._assigned = self._assigned, None
        membership = self._consumer.group_metadata()
        # The broker does not fence offsets that come with the generation of an evicted member, -1.
        if assigned is None or membership.state != MemberState.STABLE or membership.generation_id < 0:
            return Polled([], self._membership)
        self._membership, self._joining, self._positions = membership, False, {}
        return Polled([], membership, assigned)

    def committed(self, partitions: Sequence[int]) -> dict[int, Committed]:
        found = {}
        with translated(self._doing):
            for place in self._places(partitions):
                if at := self._consumer.committed(place, metadata=True, timeout_ms=DEADLINE * 1000):
                    found[place.partition] = Committed(
                        at.offset, (at.metadata or "").removesuffix(METADATA_END)
                    )
        return found

    def start(self, offsets: Mapping[int, int]) -> None:
        with translated(self._doing):
            self._seek(offsets)
            self._consumer.resume(*self._places(offsets))
