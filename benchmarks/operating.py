"""Scenarios on Kafka about running workers. Each docstring is the method, as published."""

import http.client
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import orjson
import psutil
from confluent_kafka import ConsumerGroupState, Producer
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.bench import BACKLOG, FILLS_THE_TABLE, MEMORY_GOAL, Bench
from benchmarks.cluster import CLIENTS, Cluster, fill
from benchmarks.processes import PERCEPTIDE, Process, in_fresh_process, timed
from benchmarks.sheet import Sheet
from perceptide.broker.server import free_port
from perceptide.errors import PerceptideError

PARTITIONS = 4
LABELS_A_SECOND = 100
WRITERS = 8


def recovery(bench: Bench, sheet: Sheet) -> None:
    """A worker drains a million events of new words, which fill its table, checkpointing every 3 s. After its
    last checkpoint it is killed and started again, and timed to its next committed prediction. Then it idles
    for 3 s. At the end the other client, on that full table, meets a backlog of 2 million tweets until it has
    checkpointed twice, or for 12 s. Then librdkafka takes over, and a full model is published
    while it drains that backlog."""
    cluster, port = bench.cluster, free_port()
    stream, input = bench.new_words(FILLS_THE_TABLE), cluster.new_topic()
    producer = cluster.producer()
    often = ("--checkpoint-every", 3)
    with cluster.output_topic() as output:
        fill(producer, input, stream.jsonl())
        with cluster.worker("librdkafka", input, output, *often, port=port) as worker:
            worker.wait_until(lambda: metric(port, "events_total") >= stream.events, "the end of its input")
            _await_checkpoints(worker, port, 1)
        sheet.add("peak memory, librdkafka", worker.peak_megabytes, "MB", most=MEMORY_GOAL)

        for client in bench.in_turn(*CLIENTS):
            producer.produce(input, b'{"text": "is anyone there?"}')
            producer.flush()
            with cluster.worker(client, input, output, port=port) as worker:
                worker.wait_until(lambda: metric(port, "predictions_total"), "a prediction")
                sheet.add(f"restart, {client}", time.perf_counter() - worker.started, "s", most=10)
                time.sleep(0.5)
                share = psutil.Process(worker.pid).cpu_percent(bench.seconds(3))
                sheet.add(f"idle, {client}", share, "% of a core", most=3)

        fill(producer, input, bench.stream("tweets", BACKLOG).jsonl())
        with cluster.worker("kafka-python", input, output, *often, port=port) as worker:
            worker.wait_until(lambda: metric(port, "predictions_total"), "a prediction")
            _await_checkpoints(worker, port, 2)
            sheet.add("checkpoints during that backlog", metric(port, "checkpoints_total"), "written")
        sheet.add("peak memory, kafka-python", worker.peak_megabytes, "MB", most=MEMORY_GOAL)

        places = ("--brokers", cluster.address, "--group", output, "--state", bench.full_state)
        with cluster.worker("librdkafka", input, output, port=port) as worker:
            worker.wait_until(lambda: metric(port, "predictions_total"), "a prediction")
            timed(*PERCEPTIDE, "publish", "--client", "librdkafka", "--force", *places)
            worker.wait_until(lambda: "took up a published model" in worker.log(), "the published model")
            _await_checkpoints(worker, port, 1)
        sheet.add("peak memory, with a publication", worker.peak_megabytes, "MB", most=MEMORY_GOAL)


def _await_checkpoints(worker: Process, port: int, count: int) -> None:
    """A worker that has learned nothing since its last checkpoint writes no other, so the wait has an end."""
    wanted, deadline = metric(port, "checkpoints_total") + count, time.monotonic() + 6 * count
    worker.wait_until(
        lambda: metric(port, "checkpoints_total") >= wanted or time.monotonic() > deadline, "a checkpoint"
    )


def saving(bench: Bench, sheet: Sheet) -> None:
    """A worker with a full table and default options follows a log in which each tweet is a lesson and a
    transaction of its own, as when labels trickle in. They are written as fast as the broker commits, until
    the worker saves or an hour's worth at 100 a second has passed. That gives a day's checkpoints at that
    rate, with two more for the daily snapshot. For the worst restart, the new checkpoint is deleted, and the
    worker is timed to its next committed prediction. That is repeated with an hour's texts at that rate in
    the window, each sent as a batch of its own, which a restart must read again too."""
    cluster, port = bench.cluster, free_port()
    input, producer = cluster.new_topic(), cluster.producer()
    with cluster.output_topic() as output:
        folder = bench.folder / output / "0"
        places = ("--brokers", cluster.address, "--group", output, "--state", bench.full_state)
        timed(*PERCEPTIDE, "publish", "--client", "librdkafka", *places)
        with cluster.worker("librdkafka", input, output, port=port) as worker:
            worker.wait_until(lambda: metric(port, "checkpoints_total"), "a checkpoint")
            [first] = folder.glob("*.checkpoint")
            stream = bench.stream("tweets", 3600 * LABELS_A_SECOND)
            labels = in_fresh_process(_trickle, cluster.address, f"{output}.lessons", stream.jsonl(), folder)
        a_day = 86_400 * LABELS_A_SECOND / labels + 2
        sheet.add("labels between checkpoints", labels, "labels")
        sheet.add("checkpoints", a_day * first.stat().st_size / 1e9, "GB a day", most=20)

        def time_restarts(name: str) -> None:
            for client in bench.in_turn(*CLIENTS):
                for newer in set(folder.glob("*.checkpoint")) - {first}:
                    newer.unlink()
                producer.produce(input, b'{"text": "is anyone there?"}')
                producer.flush()
                with cluster.worker(client, input, output, port=port) as worker:
                    worker.wait_until(lambda: metric(port, "predictions_total"), "a prediction")
                    sheet.add(f"{name}, {client}", time.perf_counter() - worker.started, "s", most=10)

        time_restarts("worst restart")
        an_hour = bench.stream("tweets", 3600 * LABELS_A_SECOND, labelled_every=0)
        fill(cluster.producer(batch_num_messages=1), input, an_hour.jsonl())
        with cluster.worker("librdkafka", input, output, port=port) as worker:
            worker.wait_until(lambda: metric(port, "events_total") >= an_hour.events, "the end of its input")
        time_restarts("with an hour's window")


def _trickle(address: str, topic: str, events: Path, folder: Path) -> int:
    """Commit a lesson for each event until a second checkpoint is in `folder`. Returns how many."""
    from perceptide.clients.interface import Topic
    from perceptide.events.batch import Batch
    from perceptide.events.decode import decode
    from perceptide.log.lesson import write_lesson
    from perceptide.settings import InputSettings

    def write(partition: int) -> int:
        settings = {
            "transactional.id": f"{topic}.{partition}",
            "retry.backoff.ms": 2,
            "compression.type": "lz4",
        }
        producer = Producer({"bootstrap.servers": address, "log_level": 2, **settings})
        producer.init_transactions()
        own = lines[partition::WRITERS]
        for offset, line in enumerate(own):
            if offset % 20 == 0 and len(list(folder.glob("*.checkpoint"))) > 1:
                return offset
            batch = decode(Batch([line], [offset], partition=partition), InputSettings())
            lesson = write_lesson(Topic("posts", 1, "0" * 32), batch, 0, batch.examples)
            assert lesson is not None
            producer.begin_transaction()
            producer.produce(topic, lesson.record, partition=0)
            producer.commit_transaction()
        return len(own)

    lines = events.read_bytes().splitlines()
    with ThreadPoolExecutor(WRITERS) as pool:
        return sum(pool.map(write, range(WRITERS)))


def workers(bench: Bench, sheet: Sheet) -> None:
    """A group on librdkafka shares 4 partitions. Once it is stable, 400,000 labelled tweets become visible in
    one commit, and the clock runs until every worker has learned them all. Every worker learns every label,
    so more workers cannot raise this rate. Here they also share the cores."""
    cluster, stream = bench.cluster, bench.stream("tweets", 400_000)
    for count in bench.in_turn(1, 2, 4):
        input, ports = cluster.new_topic(PARTITIONS), [free_port() for _ in range(count)]
        with cluster.output_topic() as output, ExitStack() as running:
            group = [
                running.enter_context(cluster.worker("librdkafka", input, output, port=port, number=port))
                for port in ports
            ]
            producer = cluster.producer(transactional_id=input, transaction_timeout_ms=600_000)
            producer.init_transactions()
            producer.begin_transaction()
            fill(producer, input, stream.jsonl(), PARTITIONS)
            await_stable(cluster, output, group)
            producer.commit_transaction()
            start = time.perf_counter()
            for worker, port in zip(group, ports, strict=True):
                _await_learned(worker, port, stream.events)
            sheet.add(f"a group of {count}", stream.events / (time.perf_counter() - start), "labels/s")


def await_stable(cluster: Cluster, name: str, group: list[Process]) -> None:
    def stable() -> bool:
        if name not in [found.group_id for found in cluster.admin.list_consumer_groups().result().valid]:
            return False
        described = cluster.admin.describe_consumer_groups([name])[name].result()
        busy = [member for member in described.members if member.assignment.topic_partitions]
        return described.state == ConsumerGroupState.STABLE and len(busy) == len(group)

    group[0].wait_until(stable, "a stable group")


def _await_learned(worker: Process, port: int, events: int) -> None:
    worker.wait_until(lambda: metric(port, "model_learned") >= events, "the last lesson")


def dashboard(bench: Bench, sheet: Sheet) -> None:
    """The `kafka` scenario on librdkafka for 5 s, alone and while the page's requests and a scrape of the
    metrics are made every second. No browser runs, since it would compete for the cores. Then one client
    calls `POST /predict` 150 times in a row, under the rate limit, on an idle worker."""
    cluster, stream, port = bench.cluster, bench.stream("tweets", BACKLOG), free_port()
    input = cluster.backlog(stream.jsonl())
    for name in bench.in_turn("unwatched", "watched"):
        with (
            cluster.output_topic() as output,
            cluster.worker("librdkafka", input, output, port=port) as worker,
        ):
            worker.wait_until(lambda: cluster.committed(output), "a first record")
            with _watching(port) if name == "watched" else nullcontext():
                sheet.add(name, cluster.rate(worker, output, stream.events, bench.seconds(5)))
    sheet.ratio("watched over unwatched", "watched", "unwatched", least=0.95)

    few = bench.stream("tweets", 50_000)
    with (
        cluster.output_topic() as output,
        cluster.worker("librdkafka", cluster.backlog(few.jsonl()), output, port=port) as worker,
    ):
        _await_learned(worker, port, few.events)
        for _ in range(bench.rounds):
            time.sleep(1)
            with few.jsonl().open("rb") as lines:
                bodies = [
                    orjson.dumps({"text": orjson.loads(next(lines))["text"]})
                    for _ in range(min(150, few.events))
                ]
            sheet.add(
                "POST /predict, median",
                1000 * statistics.median(_time_call(port, body) for body in bodies),
                "ms",
            )


@contextmanager
def _watching(port: int) -> Iterator[None]:
    def watch() -> None:
        while not done.is_set():
            for path in ("/dashboard/state", "/dashboard/features", "/metrics"):
                _call(port, path)
            done.wait(1)

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
    watcher.result()


def _time_call(port: int, body: bytes) -> float:
    start = time.perf_counter()
    _call(port, "/predict", body)
    return time.perf_counter() - start


def _call(port: int, path: str, body: bytes | None = None) -> bytes:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body)
        reply = connection.getresponse()
        if reply.status != 200:
            raise PerceptideError(f"The worker answered {path} with status {reply.status}.")
        return reply.read()


def metric(port: int, name: str) -> float:
    """0 until the worker reports it. Each reading costs the worker a little, so they are spaced out."""
    time.sleep(0.08)
    with suppress(ConnectionError):
        for family in text_string_to_metric_families(_call(port, "/metrics").decode()):
            for sample in family.samples:
                if sample.name == f"perceptide_{name}":
                    return sample.value
    return 0
