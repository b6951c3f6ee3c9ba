"""Scenarios on Kafka that set perceptide beside its peers. Each docstring is the method, as published."""

import statistics
import time
from functools import partial
from pathlib import Path

import orjson
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks.bench import BACKLOG, MEMORY_GOAL, Bench
from benchmarks.cluster import CLIENTS, Cluster
from benchmarks.inputs import Stream
from benchmarks.operating import metric
from benchmarks.processes import Process
from benchmarks.sheet import Sheet
from perceptide.broker.server import free_port

OURS = {f"perceptide, {client}": client for client in CLIENTS}
PEERS = {
    "Vowpal Wabbit glue": "vowpal_wabbit",
    "River glue": "river",
    "bare copy, librdkafka": "copy_librdkafka",
    "bare copy, kafka-python": "copy_kafka_python",
}
LATENCY_PEERS = {"Quix Streams": "quix", "bare copy, librdkafka": "copy_librdkafka"}
WARM_UP_RUNS = 4
EVENTS_A_SECOND = 1000


def kafka(bench: Bench, sheet: Sheet) -> None:
    """One process drains a partition of 2 million labelled tweets. The clock starts at its first committed
    record and stops 4 s later, or at the stream's end. Perceptide and the bare copies are exactly once; the
    glue is at least once and saves no model. A bare copy parses nothing, so it is its client's ceiling.
    A new broker spends up to a fifth of the cores on compiling its own code. So four runs on librdkafka come
    before the rounds, and the first of those is given apart."""
    cluster, stream = bench.cluster, bench.stream("tweets", BACKLOG)
    input, labels = cluster.backlog(stream.jsonl()), stream.labels()
    for run in range(WARM_UP_RUNS):
        with cluster.output_topic() as output, cluster.worker("librdkafka", input, output) as process:
            rate = cluster.rate(process, output, stream.events, bench.seconds(4))
        if run == 0:
            sheet.add("perceptide, librdkafka, new broker", rate)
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


def feeds(bench: Bench, sheet: Sheet) -> None:
    """The `kafka` scenario on librdkafka, on 600,000 tweets as feeds really send them. Each rate is of
    predictions, and each ratio is to plain labelled events. A late label is a record of its own, 10,000 texts
    after its text. Twitter's 100,000 payloads have no labels. For the label topic, a worker has answered all
    the texts, and is timed from its first label until it has looked up and learned 100,000."""
    cluster, tweets = bench.cluster, partial(bench.stream, "tweets", 600_000)
    cases = {
        "plain": (tweets().jsonl(), tweets().events, ()),
        "--keep id,lang": (tweets().jsonl(), tweets().events, ("--keep", "id,lang")),
        "--split-by lang": (tweets().jsonl(), tweets().events, ("--split-by", "lang")),
        "late labels": (tweets(late=True).jsonl(), tweets().events, ()),
    }
    if "twitter" in bench.sources:
        few = bench.stream("tweets", 100_000)
        cases["Twitter payloads"] = few.inside(bench.sources["twitter"]), few.events, ()
    for name in bench.in_turn(*cases):
        path, events, options = cases[name]
        input = cluster.backlog(path)
        with cluster.output_topic() as output, cluster.worker("librdkafka", input, output, *options) as one:
            sheet.add(name, cluster.rate(one, output, events, bench.seconds(4)))
    for _ in range(bench.rounds):
        sheet.add("label topic", _label_topic_rate(bench, tweets(labelled_every=0)), "labels/s")
    for name in [*cases][1:]:
        sheet.ratio(f"{name}, ratio", name, "plain")


def _label_topic_rate(bench: Bench, texts: Stream) -> float:
    cluster, port, labels = bench.cluster, free_port(), range(0, texts.events, 6)
    input, topic, producer = cluster.backlog(texts.jsonl()), cluster.new_topic(), cluster.producer()
    with (
        cluster.output_topic() as output,
        cluster.worker("librdkafka", input, output, "--label-input", topic, port=port) as worker,
    ):
        worker.wait_until(lambda: cluster.committed(output) >= texts.events, "the end of its input")
        began = time.perf_counter()
        for number in labels:
            producer.produce(topic, orjson.dumps({"id": str(number), "label": "ab"[number % 4 > 0]}))
        producer.flush()
        worker.wait_until(lambda: metric(port, "model_learned") >= len(labels), "the last label")
        return len(labels) / (time.perf_counter() - began)


def latency(bench: Bench, sheet: Sheet) -> None:
    """Labelled tweets are sent evenly at 1,000 a second for 6 s, and all but the first second's are timed
    from the send to a read-committed reader. Perceptide checkpoints every 2 s. Quix Streams runs River
    exactly once and commits every 100 ms. Its p99 is near a second in some rounds, so ours is set against its
    best. The bare copy is the least delay that transactions allow. Four untimed runs first
    let the broker compile its code."""
    cluster = bench.cluster
    events = bench.stream("tweets", 500_000).jsonl()
    for turn, name in enumerate([*[next(iter(OURS))] * WARM_UP_RUNS, *bench.in_turn(*OURS, *LATENCY_PEERS)]):
        input = cluster.new_topic()
        with cluster.output_topic() as output:
            if name in OURS:
                process = cluster.worker(OURS[name], input, output, "--checkpoint-every", 2)
            else:
                process = cluster.peer(LATENCY_PEERS[name], input, output, [])
            with process:
                delays = _delays(cluster, process, input, output, events, 1 + bench.seconds(5))[
                    EVENTS_A_SECOND:
                ]
        if turn < WARM_UP_RUNS:
            continue
        sheet.add(f"{name}, p50", 1000 * statistics.median(delays), "ms")
        sheet.add(f"{name}, p99", 1000 * statistics.quantiles(delays, n=100)[-1], "ms")
    for name, client in OURS.items():
        for delay in sheet.values[f"{name}, p99"]:
            sheet.add(
                f"p99 of {client} over Quix's best",
                delay / min(sheet.values["Quix Streams, p99"]),
                "×",
                most=0.2,
            )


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
