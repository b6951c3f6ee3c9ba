"""Scenarios that set the formats of records side by side. Each docstring is the method, as published."""

from collections.abc import Callable
from typing import Any

import orjson

from benchmarks.bench import Bench
from benchmarks.cluster import Cluster
from benchmarks.inputs import Stream
from benchmarks.sheet import Sheet
from tests.registry.server import Registry
from tests.registry.writing import post_writer

BACKLOG = 700_000
FRAMED = {"Avro": "avro", "Protobuf": "protobuf", "JSON Schema": "json-schema"}


def registry(bench: Bench, sheet: Sheet) -> None:
    """One worker on librdkafka drains a partition of 700,000 labelled tweets, each with an id, a text and a
    label. Confluent's serializers wrote them, against the tests' local registry. The clock starts at the
    first committed prediction and stops 4 s later, or at the stream's end. Plain JSON is read without
    --registry. Predictions are JSON, except in the last case."""
    cluster, stream = bench.cluster, bench.stream("tweets", BACKLOG)
    with Registry() as server:
        option = "--registry", server.url
        cases: dict[str, tuple[str, tuple[str, ...]]] = {"JSON": (cluster.backlog(stream.jsonl()), ())}
        for name, format in FRAMED.items():
            cases[name] = _backlog(cluster, stream, post_writer(server, format)), option
        cases["Avro in and out"] = cases["Avro"][0], (*option, "--output-format", "avro")
        for name in bench.in_turn(*cases):
            input, options = cases[name]
            with (
                cluster.output_topic() as output,
                cluster.worker("librdkafka", input, output, *options) as one,
            ):
                sheet.add(name, cluster.rate(one, output, stream.events, bench.seconds(4)))
    for name in FRAMED:
        sheet.ratio(f"{name} over JSON", name, "JSON", least=0.5 if name == "Avro" else None)


def _backlog(cluster: Cluster, stream: Stream, write: Callable[[dict[str, Any]], bytes]) -> str:
    topic, producer = cluster.new_topic(), cluster.producer()
    with stream.jsonl().open("rb") as lines:
        for number, line in enumerate(lines):
            producer.produce(topic, write(orjson.loads(line)), b"%d" % number)
            if number % 50_000 == 0:
                producer.flush()
    producer.flush()
    return topic
