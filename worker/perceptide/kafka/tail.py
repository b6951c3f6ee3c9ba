"""Following a topic of predictions or dead letters."""

import base64
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import repeat

import orjson

from perceptide.clients.interface import Clients, TopicPartition
from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch, Headers
from perceptide.kafka.sink import OUR_HEADERS
from perceptide.settings import RegistrySettings

POLL_SECONDS = 0.2
POLL_RECORDS = 2000
CHECK_SECONDS = 5.0


def follow(
    clients: Clients, topic: str, group: str, *, from_start: bool, until_idle: float | None
) -> Generator[Batch]:
    """Committed records, for ever or until all are read and none has come for `until_idle` seconds."""
    with closing(clients.admin()) as admin, closing(clients.reader(topic, group)) as reader:
        positions: dict[TopicPartition, int] = {}
        while True:
            # Silence may be an outage, or hide a new partition, so each quiet spell ends with this check.
            if (found := admin.topic(topic)) is None:
                raise PerceptideError(
                    f"The topic {topic!r} does not exist. Check --topic, or start its worker first."
                )
            spans = {at: admin.span(*at) for at in found.all_partitions()}
            if len(spans) > len(positions):
                whole = from_start or positions
                starts = {at: span.start if whole else span.stable for at, span in spans.items()}
                reader.start(starts | positions)
            elif until_idle is not None and all(positions[at] >= span.stable for at, span in spans.items()):
                return
            patience = CHECK_SECONDS if until_idle is None else until_idle
            heard = time.monotonic()
            while (batches := reader.poll(POLL_SECONDS, POLL_RECORDS)) or time.monotonic() < heard + patience:
                if batches:
                    yield from batches
                    heard = time.monotonic()
            positions = reader.positions()


def documents(batch: Batch, registry: RegistrySettings | None = None) -> Iterator[object]:
    """Each record as a JSON value: a prediction as it is, and anything else with its raw text."""
    readable = batch.values
    if registry:
        from perceptide.events.registry.reading import as_json

        readable, _ = as_json(readable, registry)
    return map(_document, batch.keys, batch.values, readable, batch.headers or repeat(None), strict=False)


def _document(key: bytes | None, value: bytes | None, json: bytes | None, headers: Headers | None) -> object:
    facts: dict[str, object] = {}
    for name, text in headers or ():
        if name.startswith(OUR_HEADERS):
            fact = name.removeprefix(OUR_HEADERS)
            is_number = fact in ("partition", "offset") and text.isdigit() and len(text) < 20
            facts[fact] = int(text) if is_number else text.decode(errors="replace")
    if facts.keys() <= {"event-time"}:  # A prediction for an old event has that header.
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            document = orjson.loads(json or b"")
            orjson.dumps(document)  # Refuses what is nested too deeply to be written again.
            return document
    for name, data in (("key", key), ("raw", value)):
        facts[name] = shown = None if data is None else data.decode(errors="replace")
        if data and shown and shown.encode() != data:
            facts[f"{name}_base64"] = base64.b64encode(data).decode()
    return facts
