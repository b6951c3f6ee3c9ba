"""A group of workers with topics of its own on a real broker, and the ways in which tests disturb it."""

import random
import secrets
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cached_property

import numpy as np
import orjson
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from kafka.admin import KafkaAdminClient, MemberToRemove

from perceptide.cli.options import chosen_settings
from perceptide.clients.connect import connect
from perceptide.clients.connection import Connection
from perceptide.clients.interface import Interrupted, OffsetGone, Outgoing
from perceptide.events.decode import pack_json
from perceptide.kafka.job import Job
from perceptide.kafka.worker import Worker
from perceptide.log.forgetting import Selection, forget
from perceptide.log.publish import Request, publish
from perceptide.log.topic import existing_log
from perceptide.model.changes import Changes
from perceptide.settings import MEGABYTE, lessons_topic
from perceptide.state.folder import StateFolder
from perceptide.text.identity import hash_ids
from perceptide.web.monitor import Monitor
from tests.processes import ModuleChild, python_module, wait_until

WORDS = {"good": ["love", "great", "fine", "happy"], "bad": ["hate", "awful", "slow", "sad"]}
MEMORY = 16 * MEGABYTE


def posts(first, last, labelled=True):
    """The same events for the same ids, each with a word of its own."""
    events = []
    for number in range(first, last):
        chance = random.Random(number)
        label = chance.choice(list(WORDS))
        text = " ".join([*chance.sample(WORDS[label], 2), f"topic{number % 50}", f"post{number}"])
        events.append({"id": str(number), "text": text, "label": label if labelled else None})
    return events


class Group(ExitStack):
    def __init__(self, brokers, client, folder, partitions=1, name=None, config=None):
        super().__init__()
        self.brokers, self.client, self.folder = brokers, client, folder
        self.name = name or f"test-{secrets.token_hex(5)}"
        self.input, self.output, self.dead = (f"{self.name}.{end}" for end in ("in", "out", "out.dead"))
        self.lessons, self.labels = lessons_topic(self.name), f"{self.name}.labels"
        self.clients = self.worker_clients = connect(Connection(brokers, client))
        self.admin = self.enter_context(closing(self.clients.admin()))
        self._producer = None
        self.admin.create_topic(self.input, partitions, config or {})

    @cached_property
    def operator(self):
        """For what a worker never does. It needs a group coordinator that is ready, as the shared one is."""
        return AdminClient({"bootstrap.servers": self.brokers})

    def send(self, events, partition=None):
        values, keys = [orjson.dumps(event) for event in events], [event["id"].encode() for event in events]
        self.send_raw(Outgoing(self.input, values, keys, partition=partition))

    def send_labels(self, events, partition=None):
        """To the label topic, with no keys."""
        self.admin.create_topic(self.labels, 2, {})
        self.send_raw(Outgoing(self.labels, list(map(orjson.dumps, events)), partition=partition))

    def send_raw_events(self, events, partition=None):
        """To the input, with no keys."""
        self.send_raw(Outgoing(self.input, list(map(orjson.dumps, events)), partition=partition))

    def send_raw(self, records):
        self._producer = self._producer or self.enter_context(closing(self.clients.producer()))
        self._producer.send(records)
        self._producer.flush()

    def read(self, topic, committed=True):
        """Batches of whole records, headers included. A trim, or a topic with no leader yet, restarts it."""
        for _ in range(20):
            with suppress(OffsetGone, Interrupted):
                return self._read(topic, committed)
            time.sleep(0.1)
        return self._read(topic, committed)

    def _read(self, topic, committed):
        with closing(self.clients.reader(topic, self.name, committed=committed)) as reader:
            spans = {at: self.admin.span(*at) for at in self.admin.topic(topic).all_partitions()}
            reader.start({partition: span.start for partition, span in spans.items()})
            batches, deadline = [], time.monotonic() + 60
            while any(reader.positions()[partition] < span.end for partition, span in spans.items()):
                assert time.monotonic() < deadline
                batches += reader.poll(0.1, 10_000)
            return batches

    def predictions(self):
        if not self.admin.topic(self.output):
            return []
        return [orjson.loads(value) for batch in self.read(self.output) for value in batch.values]

    def ids(self):
        return sorted(int(prediction["id"]) for prediction in self.predictions())

    def partitions_written(self):
        """The end of each output partition, which is cheaper to watch than its records."""
        topic = self.admin.topic(self.output)
        return [self.admin.span(self.output, one).stable for one in range(topic.partitions if topic else 0)]

    def written(self):
        return sum(self.partitions_written())

    def holders(self):
        """How many members hold a partition."""
        return sum(bool(one.assignment and one.assignment.topic_partitions) for one in self._members())

    def offsets(self):
        request = [ConsumerGroupTopicPartitions(self.name)]
        return self.operator.list_consumer_group_offsets(request)[self.name].result().topic_partitions

    def answered(self):
        """How far into the input the group has committed, over all partitions."""
        return sum(committed.offset for committed in self.offsets())

    def drained(self):
        answered = self.answered()
        ends = [
            self.admin.span(self.input, one).end for one in range(self.admin.topic(self.input).partitions)
        ]
        return answered == sum(ends)

    def state(self, name="a"):
        return StateFolder(self.folder / name)

    def model(self, name="a"):
        return self.state(name).load().model

    def learned(self, name="a"):
        loaded = self.state(name).load()
        return loaded and loaded.model.learned

    def forget_checkpoints(self, name="a"):
        """As good as an empty folder, but the group need not wait for the old member's session to end."""
        for kept in self.state(name).checkpoints():
            kept.path.unlink()

    def run(self, name="a", choices=None, stop=None, monitor=None, **options):
        """A worker in this process, until it is idle."""
        options.setdefault("until_idle", None if stop else 0.2)

        def choose(stored):
            return chosen_settings({**({} if stored else {"memory": MEMORY}), **(choices or {})}, stored)

        job = Job(self.input, self.output, self.dead, self.name, self.folder / name, choose, **options)
        Worker(job, self.worker_clients, monitor or Monitor(), stop or threading.Event()).run()

    def start(self, name="a", **options):
        """A worker on a thread. Calling the result stops it; the result's `future` tells how it ended."""
        stop = threading.Event()
        pool = self.enter_context(ThreadPoolExecutor(1))
        self.callback(stop.set)
        future = pool.submit(self.run, name, stop=stop, **{"checkpoint_every": 0.3, **options})

        def finish():
            stop.set()
            future.result(60)

        finish.future = future
        return finish

    def arguments(self, name="a"):
        places = {"brokers": self.brokers, "client": self.client, "state": self.folder / name}
        topics = {"input": self.input, "output": self.output, "group": self.name}
        return ["run", *(f"--{option}={value}" for option, value in (places | topics).items())]

    def spawn(self, name="a", *options, fork=True):
        """A worker in a process of its own."""
        child = ModuleChild("perceptide", *self.arguments(name), *options, fork=fork)
        self.callback(child.kill)
        return child

    def publish(self, name="a", at=None, force=False, **changes):
        request = Request(self.name, self.state(name), at, Changes(changes), force)
        return publish(self.worker_clients, request, lambda before, after: None)

    def command(self, name, *options, status=0):
        places = f"--brokers={self.brokers}", f"--client={self.client}", f"--group={self.name}"
        command = [*python_module("perceptide"), name, *places, *map(str, options)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result

    def forget(self, *options, status=0):
        return self.command("forget", *options, status=status)

    def forget_here(self, ids):
        with existing_log(self.clients, self.name) as lessons:
            return forget(self.clients, lessons, Selection(np.unique(hash_ids(pack_json(ids)))), erase=False)

    def export(self):
        return self.command("export").stdout

    def delete_topic(self, topic):
        self.operator.delete_topics([topic])[topic].result()
        wait_until(lambda: self.admin.topic(topic) is None)
        self._producer = None

    def rewind(self, offset):
        self._empty()
        request = ConsumerGroupTopicPartitions(self.name, [TopicPartition(self.input, 0, offset)])
        result = self.operator.alter_consumer_group_offsets([request])[self.name].result()
        assert not result.topic_partitions[0].error

    def delete_offsets(self):
        self._empty()
        self.operator.delete_consumer_groups([self.name])[self.name].result()

    def _empty(self):
        """Kafka lets an operator change a group only without members. Stopped ones linger for a session."""
        if members := [MemberToRemove(group_instance_id=one.group_instance_id) for one in self._members()]:
            with closing(KafkaAdminClient(bootstrap_servers=self.brokers)) as admin:
                admin.remove_group_members(self.name, members)
        wait_until(lambda: not self._members())

    def _members(self):
        try:
            return self.operator.describe_consumer_groups([self.name])[self.name].result().members
        except KafkaException as error:
            assert error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND
            return []
