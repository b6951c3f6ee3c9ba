"""The alternatives to perceptide: a learner glued to a Kafka client, and each client with no learner.

    python peers.py NAME BROKERS INPUT OUTPUT LABEL...

Each runs until it is killed. None saves its model or checks its input, which is in its favour. This file is
also run in Quix Streams' own environment, so it imports nothing of ours, and each library only where it is
used.
"""

import gc
import re
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import orjson

Event = dict[str, Any]
Learner = Callable[[Event], Event]

# Vowpal Wabbit's format gives "|" and ":" a meaning, so they are left out.
WORDS_AND_SIGNS = re.compile(r"[\w']+|[^\w\s:|]")
# What librdkafka needs to drain a backlog without pausing for a second whenever its queue has been full.
EAGER_READING = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}


def vw_arguments(labels: int) -> list[str]:
    return f"--quiet --oaa={labels} --probabilities --loss_function=logistic --ngram=2 -b 22".split()


def vw_example(event: Event, numbers: dict[str, int]) -> str:
    tokens = " ".join(WORDS_AND_SIGNS.findall(event["text"].lower()))
    return f"{numbers[event['label']]} | {tokens}" if "label" in event else f"| {tokens}"


def answer(event: Event, scores: dict[str, float]) -> Event:
    best = max(scores, key=scores.__getitem__) if scores else ""
    return {"id": event["id"], "label": best, "confidence": scores.get(best), "scores": scores}


def river_learner() -> Learner:
    from river.feature_extraction import BagOfWords
    from river.linear_model import Perceptron
    from river.multiclass import OneVsRestClassifier
    from river.naive_bayes import MultinomialNB

    words = BagOfWords(ngram_range=(1, 2))
    bayes: Any = MultinomialNB()
    perceptron: Any = OneVsRestClassifier(Perceptron())

    def predict_then_learn(event: Event) -> Event:
        counts = words.transform_one(event["text"])
        prediction = answer(event, bayes.predict_proba_one(counts)) | {
            "perceptron": perceptron.predict_one(counts)
        }
        if "label" in event:
            for model in (bayes, perceptron):
                model.learn_one(counts, event["label"])
        return prediction

    return predict_then_learn


def vowpal_wabbit(brokers: str, input: str, output: str, *labels: str) -> None:
    """On confluent-kafka, at least once."""
    import confluent_kafka
    import vowpalwabbit

    workspace = vowpalwabbit.Workspace(arg_list=vw_arguments(len(labels)))
    numbers = {label: number for number, label in enumerate(labels, 1)}
    reader: Any = confluent_kafka.Consumer(
        {"bootstrap.servers": brokers, "group.id": output, **EAGER_READING}
    )
    writer = confluent_kafka.Producer({"bootstrap.servers": brokers, "queue.buffering.max.messages": 0})
    reader.subscribe([input])
    while True:
        for message in reader.consume(2000, 0.005):
            event = orjson.loads(message.value())
            example = workspace.parse(vw_example(event, numbers))
            workspace.learn(example)  # This leaves in the example what was predicted before learning.
            prediction = answer(event, dict(zip(labels, example.get_scalars(), strict=False)))
            workspace.finish_example(example)
            writer.produce(output, orjson.dumps(prediction), message.key())
        writer.poll(0)


def river(brokers: str, input: str, output: str, *labels: str) -> None:
    """On kafka-python, at least once."""
    import kafka

    learner = river_learner()
    reader = kafka.KafkaConsumer(
        input, bootstrap_servers=brokers, group_id=output, auto_offset_reset="earliest"
    )
    writer = kafka.KafkaProducer(bootstrap_servers=brokers, linger_ms=100)
    while True:
        for messages in reader.poll(1000).values():
            for message in messages:
                writer.send(output, orjson.dumps(learner(orjson.loads(message.value))), message.key)
        writer.flush()


def quix(brokers: str, input: str, output: str, *labels: str) -> None:
    """River in Quix Streams, exactly once. It commits every 100 ms: its default of 5 s would be unfair."""
    import quixstreams

    with tempfile.TemporaryDirectory() as state:
        application = quixstreams.Application(
            broker_address=brokers,
            consumer_group=output,
            processing_guarantee="exactly-once",
            commit_interval=0.1,
            auto_offset_reset="earliest",
            state_dir=state,
        )
        application.dataframe(application.topic(input)).apply(river_learner()).to_topic(
            application.topic(output)
        )
        application.run()


def copy_librdkafka(brokers: str, input: str, output: str, *labels: str) -> None:
    """Transactions that only copy records: the most that any worker on this client could do."""
    import confluent_kafka

    server = {"bootstrap.servers": brokers}
    reader: Any = confluent_kafka.Consumer(
        {**server, **EAGER_READING, "group.id": output, "enable.auto.commit": False}
    )
    writer = confluent_kafka.Producer(
        {**server, "transactional.id": output, "linger.ms": 20, "retry.backoff.ms": 5}
    )
    writer.init_transactions()
    reader.subscribe([input])
    while True:
        messages = reader.consume(20_000, 0.005)
        if not messages:
            continue
        writer.begin_transaction()
        for message in messages:
            writer.produce(output, message.value(), message.key())
        writer.send_offsets_to_transaction(
            reader.position(reader.assignment()), reader.consumer_group_metadata()
        )
        writer.commit_transaction()


def copy_kafka_python(brokers: str, input: str, output: str, *labels: str) -> None:
    """The same for kafka-python, with large batches and one garbage collection for each."""
    import kafka

    reader = kafka.KafkaConsumer(
        input,
        bootstrap_servers=brokers,
        group_id=output,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        max_partition_fetch_bytes=4 * 2**20,
        max_poll_records=10_000,
    )
    writer = kafka.KafkaProducer(
        bootstrap_servers=brokers,
        transactional_id=output,
        batch_size=2**19,
        linger_ms=100,
        retry_backoff_ms=5,
    )
    writer.init_transactions()
    gc.disable()
    while True:
        for partition, messages in reader.poll(1000).items():
            writer.begin_transaction()
            for message in messages:
                writer.send(output, message.value, message.key, partition=0)
            writer.flush()
            reached = kafka.OffsetAndMetadata(messages[-1].offset + 1, "", -1)
            writer.send_offsets_to_transaction({partition: reached}, reader.group_metadata())
            writer.commit_transaction()
            gc.collect(0)


def parse_file(path: str) -> None:
    """Reads and parses JSON Lines, and does nothing with them. It ends with the file."""
    with open(path, "rb", buffering=2**20) as lines:
        for line in lines:
            orjson.loads(line)


if __name__ == "__main__":
    peers = (vowpal_wabbit, river, quix, copy_librdkafka, copy_kafka_python, parse_file)
    {peer.__name__: peer for peer in peers}[sys.argv[1]](*sys.argv[2:])
