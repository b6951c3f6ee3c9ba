"""Scenarios for labels that come late or are taken back. Each docstring is the method, as published."""

import statistics
import time
from contextlib import closing
from itertools import product

import orjson
from confluent_kafka import Consumer, TopicPartition

from benchmarks.bench import MEMORY_GOAL, Bench
from benchmarks.cluster import CLIENTS, Cluster
from benchmarks.operating import metric
from benchmarks.processes import PERCEPTIDE, timed
from benchmarks.sheet import Sheet
from perceptide.broker.server import free_port

TEXTS, LABELS, FORGOTTEN = 10_000_000, 1_000_000, 500
DAYS_KEPT, LABELS_A_SECOND, ERASURES_A_DAY = 7, 1000, 2


def lookup(bench: Bench, sheet: Sheet) -> None:
    """A worker on a full table stands at the end of a partition of 10 million tweets, and gets a label for
    one of them, for which it must build its index. Meanwhile single events are sent ten times a second, and
    timed to their committed predictions. Then each round sends a label for one of the oldest tweets, and
    times it until the model has it."""
    cluster, stream = bench.cluster, bench.stream("tweets", TEXTS, labelled_every=0)
    input, producer = cluster.backlog(stream.jsonl()), cluster.producer(linger_ms=0)

    def send(**event: str) -> float:
        producer.produce(input, orjson.dumps(event))
        producer.flush()
        return time.perf_counter()

    def latency() -> float:
        before, sent = cluster.committed(output), send(text="is anybody there?")
        while cluster.committed(output) == before and not worker.ended():
            time.sleep(0.002)
        seconds = time.perf_counter() - sent
        time.sleep(0.1)
        return 1000 * seconds

    for client in CLIENTS:
        with cluster.output_topic() as output:
            _commit_end(cluster, input, output)
            timed(
                *PERCEPTIDE,
                "publish",
                "--brokers",
                cluster.address,
                "--group",
                output,
                "--state",
                bench.full_state,
            )
            with cluster.worker(client, input, output, port=(port := free_port())) as worker:
                before = statistics.median([latency() for _ in range(30)])
                learned, began, during = metric(port, "model_learned"), send(id="0", label="a"), []
                while metric(port, "model_learned") == learned:
                    during += [latency() for _ in range(10)]
                sheet.add(f"building the index, {client}", time.perf_counter() - began, "s")
                sheet.add(f"latency before, {client}, p50", before, "ms")
                sheet.add(f"latency meanwhile, {client}, p50", statistics.median(during), "ms")
                sheet.add(f"latency meanwhile, {client}, worst", max(during), "ms")
                for number in range(1, bench.rounds + 1):
                    time.sleep(4)
                    learned, began = metric(port, "model_learned"), send(id=str(number), label="a")
                    worker.wait_until(lambda: metric(port, "model_learned") > learned, "the label")  # noqa: B023
                    sheet.add(
                        f"a label for an oldest text, {client}", time.perf_counter() - began, "s", most=2
                    )
            sheet.add(f"peak memory, {client}", worker.peak_megabytes, "MB", most=MEMORY_GOAL)
            size = sum(path.stat().st_size for path in (bench.folder / output).glob("*/index.*"))
            sheet.add(f"index, {client}", size / stream.events, "bytes a text", most=40)


def forgetting(bench: Bench, sheet: Sheet) -> None:
    """A running worker has learned a million tweets. `forget` takes back 500 of them, spread evenly, as a
    whole process. `export` writes to nowhere. Obeying delete notices is the same work as `forget --erase`,
    and grows with the log, so its time is also scaled to a week of 1,000 labels a second, twice a day."""
    cluster, stream = bench.cluster, bench.stream("tweets", LABELS)
    input, ids = cluster.backlog(stream.jsonl()), bench.folder / "ids.txt"
    with (
        cluster.output_topic() as output,
        cluster.worker("librdkafka", input, output, port=(port := free_port())) as worker,
    ):

        def run(name: str, client: str, *options: object) -> float:
            return timed(
                *PERCEPTIDE,
                name,
                "--brokers",
                cluster.address,
                "--group",
                output,
                "--client",
                client,
                *options,
            )

        worker.wait_until(lambda: cluster.committed(output) >= stream.events, "the end of its input")
        step = max(stream.events // FORGOTTEN, 100)
        for number, (client, erase) in enumerate(bench.in_turn(*product(CLIENTS, (False, True)))):
            learned = metric(port, "model_learned")
            ids.write_text("\n".join(map(str, range(number, stream.events, step))))
            seconds = run("forget", client, "--ids", ids, *["--erase"] * erase)
            ended = time.perf_counter()
            worker.wait_until(lambda: 0 < metric(port, "model_learned") < learned, "the new model")  # noqa: B023
            sheet.add(f"forget{' --erase' * erase}, {client}", seconds, "s", most=30)
            if erase:
                sheet.add(
                    f"then until the worker has it, {client}", time.perf_counter() - ended, "s", most=15
                )
                week = DAYS_KEPT * 86400 * LABELS_A_SECOND / stream.events
                sheet.add(
                    f"erasing at 1,000 labels a second, {client}",
                    ERASURES_A_DAY * week * seconds / 3600,
                    "hours a day",
                )
            else:
                sheet.add(f"export, {client}", run("export", client), "s")
            time.sleep(3)


def _commit_end(cluster: Cluster, topic: str, group: str) -> None:
    with closing(Consumer({"bootstrap.servers": cluster.address, "group.id": group})) as consumer:
        consumer.commit(offsets=[TopicPartition(topic, 0, cluster.committed(topic))], asynchronous=False)
