"""Which of a client library's own settings users may change."""

_GUARANTEE = {
    "acks",
    "allow.auto.create.topics",
    "api.version",
    "api.version.request",
    "auto.commit.enable",
    "auto.offset.reset",
    "check.crcs",
    "default.topic.config",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.instance.id",
    "group.protocol",
    "isolation.level",
    "key.deserializer",
    "key.serializer",
    "partition.assignment.strategy",
    "partitioner",
    "request.required.acks",
    "test.mock.num.brokers",
    "transactional.id",
    "value.deserializer",
    "value.serializer",
}
_OPTIONS = {"bootstrap.servers": "--brokers", "metadata.broker.list": "--brokers", "group.id": "--group"}


def check_setting(name: str) -> None:
    """Raise ValueError if the setting, under any spelling of either library, is not the user's."""
    plain = name.lower().replace("_", ".").removeprefix("topic.")
    if plain in _GUARANTEE:
        raise ValueError(f"the client setting {name} cannot be changed: exactly-once depends on it")
    if plain in _OPTIONS:
        raise ValueError(f"the client setting {name} cannot be changed: use {_OPTIONS[plain]}")
