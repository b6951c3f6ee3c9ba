"""What sharing a stream among workers costs in accuracy. That depends on how fast lessons travel."""

import time
from contextlib import ExitStack

import orjson
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks.bench import Bench
from benchmarks.cluster import CLIENTS
from benchmarks.inputs import Stream, read_posts
from benchmarks.operating import PARTITIONS, await_stable
from benchmarks.processes import PERCEPTIDE, timed
from benchmarks.sheet import Sheet

EVENTS_A_SECOND = 2000


def sharing(bench: Bench, sheet: Sheet) -> None:
    """The tweets, as they are in their file, are fed at 2,000 a second to 4 partitions and 4 workers. Their
    predict-then-learn accuracy is set beside that of `pipe`, which is that of one worker on one partition."""
    events = read_posts(Stream(bench.sources["tweets"], 0))
    lines = [orjson.dumps({"id": n, "text": text, "label": label}) for n, (text, label) in enumerate(events)]

    def accuracy(predictions: list[bytes]) -> float:
        answers = map(orjson.loads, predictions)
        return 100 * sum(answer["label"] == events[int(answer["id"])][1] for answer in answers) / len(events)

    source, piped = bench.folder / "shared.jsonl", bench.folder / "piped.jsonl"
    source.write_bytes(b"\n".join(lines))
    timed(*PERCEPTIDE, "pipe", source, "--output", piped)
    alone = accuracy(piped.read_bytes().splitlines())
    sheet.add("one worker", alone, "%")
    for client in bench.in_turn(*CLIENTS):
        lost = alone - accuracy(_predict_in_group(bench, client, lines))
        sheet.add(f"lost by four workers, {client}", lost, "points", most=0.5)


def _predict_in_group(bench: Bench, client: str, lines: list[bytes]) -> list[bytes]:
    cluster = bench.cluster
    input, producer = cluster.new_topic(PARTITIONS), cluster.producer(linger_ms=0)
    with cluster.output_topic() as output, ExitStack() as running:
        group = [
            running.enter_context(cluster.worker(client, input, output, number=number))
            for number in range(PARTITIONS)
        ]
        await_stable(cluster, output, group)
        start = time.monotonic()
        for number, line in enumerate(lines):
            if number % 20 == 0:
                time.sleep(max(0, start + number / EVENTS_A_SECOND - time.monotonic()))
                producer.poll(0)
            producer.produce(input, line, partition=number % PARTITIONS)
        producer.flush()

        reader, predictions = cluster.consumer(), []
        reader.assign([TopicPartition(output, 0, OFFSET_BEGINNING)])

        def all_read() -> bool:
            predictions.extend(record.value() for record in reader.consume(10_000, 0.1))
            return len(predictions) >= len(lines)

        group[0].wait_until(all_read, "the last prediction")
        reader.close()
    return predictions
