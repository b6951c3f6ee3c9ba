"""Taking over an assignment: where each partition resumes, and what its window held then."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from perceptide.clients.interface import (
    Admin,
    Clients,
    Committed,
    GroupConsumer,
    Interrupted,
    Reader,
    TopicPartition,
)
from perceptide.clients.topics import Tick
from perceptide.engine.prepare import OnKafka, Preparer
from perceptide.kafka.dead_letters import check_waiting_input
from perceptide.kafka.job import Job
from perceptide.kafka.offsets import GroupOffsets, OffsetMetadata, window_size
from perceptide.kafka.source import KafkaSource
from perceptide.kafka.topics import Topics
from perceptide.log.follower import Follower

PARTITION_CHECK_SECONDS = 5


@dataclass
class Takeover:
    """One assignment. Making it reads the committed offsets, and on duty those of the label topic too."""

    job: Job
    topics: Topics
    clients: Clients
    admin: Admin
    consumer: GroupConsumer
    follower: Follower
    offsets: dict[str, GroupOffsets]
    tick: Tick
    assigned: list[TopicPartition]

    def __post_init__(self) -> None:
        self.on_duty = self.topics.input.partition(0) in self.assigned
        self._labels = self.label_partitions() if self.on_duty else []
        self._checked_at = time.monotonic()
        self.recorded: dict[TopicPartition, int] = {}
        """The offsets that need not be committed again until they move."""
        self._windows = self._where_to_resume(self.assigned + self._labels)

    def new_preparer(self) -> Preparer:
        job, topics = self.job, self.topics
        kafka = OnKafka({topic.name: topic for topic in (*topics.sources, topics.lessons)}, job.erase_deleted)
        window = replace(job.window_settings, size=window_size(job, topics))
        return Preparer(self.follower.replica, job.input_settings, window, kafka)

    def start(self, stack: ExitStack) -> Reader | None:
        """Start the consumer, and a reader of the label topic if this worker is to have one."""
        self.consumer.start({at: self._windows[at].stop for at in self.assigned})
        if not self._labels:
            return None
        reader = stack.enter_context(closing(self.clients.reader(self._labels[0].topic, self.job.group)))
        reader.start({at: self._windows[at].stop for at in self._labels})
        return reader

    def rebuild_windows(self, source: KafkaSource, preparer: Preparer) -> None:
        if any(self._windows.values()):
            cursor = self.follower.replica.cursor
            is_alone = self.topics.input.partitions == len(self._windows) == 1 and not cursor.erased
            with closing(self.clients.reader(self.job.input, self.job.group)) as reader:
                for batch in source.read_again(reader, self._windows, self.tick):
                    preparer.recall(batch, 0 if is_alone else cursor.marks.deleted_time)

    def standing(self) -> dict[TopicPartition, Committed]:
        """The offset at which the input's partition 0 resumes, ready to commit. Empty unless on duty."""
        first = self.topics.input.partition(0)
        return {first: self.offsets[first.topic].to_commit(self._windows[first], 0)} if self.on_duty else {}

    def label_partitions(self) -> list[TopicPartition]:
        topic = self.admin.topic(self.job.label_input) if self.job.label_input else None
        return topic.all_partitions() if topic else []

    def check_label_partitions(self) -> None:
        """The group does not subscribe to the label topic, so no rebalance tells of its new partitions."""
        if self._labels and time.monotonic() - self._checked_at >= PARTITION_CHECK_SECONDS:
            self._checked_at = time.monotonic()
            if len(self.label_partitions()) > len(self._labels):
                raise Interrupted("the label topic has new partitions")

    def _where_to_resume(self, partitions: list[TopicPartition]) -> dict[TopicPartition, range]:
        """The offsets of each partition's window. Reading goes on where they stop."""
        job, input = self.job, self.topics.input
        # Offsets first: the lessons of every transaction that they reflect are then in the log.
        # An untrained model may mean a lost log, which perhaps only other partitions' offsets show.
        others = [] if self.follower.replica.cursor.changed else input.all_partitions()
        committed = self.consumer.committed(sorted({*partitions, *others}))
        self.follower.catch_up()
        for at, found in committed.items():
            if metadata := OffsetMetadata.of(found):
                self.offsets[at.topic].check_log(at.partition, metadata)
            if at in partitions:
                self.offsets[at.topic].advance(at.partition, found.offset)
            # An offset without complete metadata is committed again at once, and so gets it.
            if metadata and metadata.complete:
                self.recorded[at] = found.offset
        if not committed and not job.accept_dead_letters and self.offsets[job.input].is_new():
            check_waiting_input(self.clients, self.admin, job, input, self.new_preparer(), self.tick)
        windows = {}
        for at in partitions:
            span = self.admin.span(*at)
            windows[at] = self.offsets[at.topic].where_to_resume(at.partition, committed.get(at), span)
        return windows
