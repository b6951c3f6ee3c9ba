"""Scenarios on Kafka that set perceptide beside its peers. Each docstring is the method, as published."""

import statistics
import time
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks.bench import MEMORY_GOAL, Bench
from benchmarks.cluster import CLIENTS, Cluster
from benchmarks.processes import Process
from benchmarks.sheet import Sheet

BACKLOG = 2_000_000
OURS = {f"perceptide, {client}": client for client in CLIENTS}
PEERS = {
    "Vowpal Wabbit glue": "vowpal_wabbit",
    "River glue": "river",
    "bare copy, librdkafka": "copy_librdkafka",
    "bare copy, kafka-python": "copy_kafka_python",
}
EVENTS_A_SECOND = 1000


def kafka(bench: Bench, sheet: Sheet) -> None:
    """One process drains a partition of 2 million labelled tweets. The clock starts at its first committed
    record and stops 4 s later, or at the stream's end. Perceptide and the bare copies are exactly once; the
    glue is at least once and saves no model. A bare copy parses nothing, so it is its client's ceiling."""
    cluster, stream = bench.cluster, bench.stream("tweets", BACKLOG)
    input, labels = cluster.backlog(stream), stream.labels()
    for name in bench.in_turn(*OURS, *PEERS):
        with cluster.output_topic() as output:
            ours = name in OURS
            with (
                cluster.worker(OURS[name], input, output)
                if ours
                else cluster.peer(PEERS[name], input, output, labels) as process
            ):
                sheet.add(name, cluster.rate(process, output, stream.events, bench.seconds(4)))
            if ours:
                sheet.add(f"peak memory, {OURS[name]}", process.peak_megabytes, "MB", most=MEMORY_GOAL)
    sheet.ratio("librdkafka over Vowpal Wabbit glue", "perceptide, librdkafka", "Vowpal Wabbit glue", least=4)
    sheet.ratio(
        "kafka-python over its bare copy", "perceptide, kafka-python", "bare copy, kafka-python", least=0.85
    )


def latency(bench: Bench, sheet: Sheet) -> None:
    """Labelled tweets are sent evenly at 1,000 a second for 6 s, and all but the first second's are timed
    from the send to a read-committed reader. Perceptide checkpoints every 2 s. Quix Streams runs River
    exactly once and commits every 100 ms."""
    cluster = bench.cluster
    events = bench.stream("tweets", 500_000).jsonl()
    for name in bench.in_turn(*OURS, "Quix Streams"):
        input = cluster.new_topic()
        with cluster.output_topic() as output:
            if name in OURS:
                process = cluster.worker(OURS[name], input, output, "--checkpoint-every", 2)
            else:
                process = cluster.peer("quix", input, output, [])
            with process:
                delays = _delays(cluster, process, input, output, events, 1 + bench.seconds(5))[
                    EVENTS_A_SECOND:
                ]
        sheet.add(f"{name}, p50", 1000 * statistics.median(delays), "ms")
        sheet.add(f"{name}, p99", 1000 * statistics.quantiles(delays, n=100)[-1], "ms")
    for name, client in OURS.items():
        sheet.ratio(f"p99 of {client} over Quix's", f"{name}, p99", "Quix Streams, p99", most=0.2)


def _delays(
    cluster: Cluster, process: Process, input: str, output: str, path: Path, seconds: float
) -> list[float]:
    with path.open("rb") as lines:
        first, *events = (
            line[:-1] for _, line in zip(range(round(seconds * EVENTS_A_SECOND)), lines, strict=False)
        )
    producer, reader = cluster.producer(linger_ms=0, socket_nagle_disable=True), cluster.consumer()
    reader.assign([TopicPartition(output, 0, OFFSET_BEGINNING)])
    producer.produce(input, first)
    process.wait_until(lambda: reader.poll(0), "a first prediction")

    sent: list[float] = []
    delays: list[float] = []
    start = time.perf_counter()
    while len(delays) < len(events) and not process.ended():
        due = min(len(events), int((time.perf_counter() - start) * EVENTS_A_SECOND) + 1)
        for number in range(len(sent), due):
            sent.append(time.perf_counter())
            producer.produce(input, events[number], b"%d" % number)
        producer.poll(0)
        if message := reader.poll(0.001):
            delays.append(time.perf_counter() - sent[int(message.key())])
    reader.close()
    return delays
