"""Topics, their settings and their offsets."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import TopicAlreadyExistsError, for_code

from perceptide.kafka.clients.deadline import close_quietly, within
from perceptide.kafka.clients.failures import UNKNOWN_TOPIC, failure
from perceptide.kafka.clients.interface import DEADLINE, Span, Topic
from perceptide.kafka.clients.kafka_python.errors import translated


def _ask(doing: str, call: Callable[[], Any]) -> Any:
    with translated(doing):
        return within(DEADLINE, call)


class Admin:
    def __init__(self, admin: KafkaAdminClient) -> None:
        self._admin = admin

    def topic(self, name: str) -> Topic | None:
        doing = f"describe topic {name!r}"
        [found] = _ask(doing, lambda: self._admin.describe_topics([name]))
        if (code := found["error_code"]) == UNKNOWN_TOPIC:
            return None
        if code:
            raise failure(doing, code, for_code(code).__name__)
        topic_id = found.get("topic_id")
        return Topic(len(found["partitions"]), uuid.UUID(str(topic_id)).hex if topic_id else None)

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> bool:
        def create() -> bool:
            try:
                wanted = {name: {"num_partitions": partitions, "configs": dict(config)}}
                self._admin.create_topics(wanted)
            except TopicAlreadyExistsError:
                return False
            return True

        doing = f"create topic {name!r}"
        created: bool = _ask(doing, create)
        _ask(doing, lambda: self._admin.wait_for_topics([name]))
        return created

    def config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        described = _ask(
            f"describe topic {topic!r}", lambda: self._admin.describe_configs([resource], config_filter="all")
        )
        entries = described.get("topic", {}).get(topic, {})
        return {name: entry["value"] for name, entry in entries.items() if entry["value"] is not None}

    def _offset(self, topic: str, partition: int, which: Any, *, committed: bool = False) -> int:
        place = TopicPartition(topic, partition)
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        found = _ask(
            f"list offsets of topic {topic!r}",
            lambda: self._admin.list_partition_offsets({place: which}, isolation),
        )
        return int(found[place].offset)

    def span(self, topic: str, partition: int) -> Span:
        return Span(
            self._offset(topic, partition, OffsetSpec.EARLIEST),
            self._offset(topic, partition, OffsetSpec.LATEST, committed=True),
            self._offset(topic, partition, OffsetSpec.LATEST),
        )

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int | None:
        offset = self._offset(topic, partition, max(timestamp, 0))
        return offset if offset >= 0 else None

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        _ask(
            f"delete records of topic {topic!r}",
            lambda: self._admin.delete_records({TopicPartition(topic, partition): before}),
        )

    def close(self) -> None:
        close_quietly(self._admin.close)
