"""A worker's part in its group: taking over partitions, running the loop on them, and what lies between."""

import gc
import time
from concurrent.futures import wait
from contextlib import ExitStack, closing
from functools import partial

import structlog

from perceptide.clients.common import in_background
from perceptide.clients.interface import (
    Clients,
    GroupConsumer,
    Polled,
    TransactionalProducer,
)
from perceptide.counts.records import Counts, Tally
from perceptide.engine.answer import warm_up
from perceptide.engine.loop import TICK_SECONDS, Loop
from perceptide.engine.prepare import Preparer
from perceptide.events.batch import Batch
from perceptide.kafka.counts import CountsReader
from perceptide.kafka.dead_letters import DeadLetterLog
from perceptide.kafka.job import Job
from perceptide.kafka.lookups import Lookups
from perceptide.kafka.offsets import GroupOffsets
from perceptide.kafka.options import OptionsCheck
from perceptide.kafka.review import Review
from perceptide.kafka.sink import KafkaSink
from perceptide.kafka.source import KafkaSource, Rebalanced, Throttle
from perceptide.kafka.takeover import Takeover
from perceptide.kafka.topics import Topics, check_unchanged
from perceptide.log.checkpointer import Checkpointer
from perceptide.log.follower import Follower
from perceptide.log.records import Deleted, Options, Record, Snapshot, Waiting
from perceptide.log.recovery import recover
from perceptide.log.snapshotter import Snapshotter, Upkeep
from perceptide.log.topic import LessonsLog
from perceptide.log.upgrading import upgrade
from perceptide.model.examples import Examples
from perceptide.review.desk import Desk
from perceptide.settings import counts_topic
from perceptide.state.folder import StateFolder
from perceptide.web.monitor import Monitor

log = structlog.get_logger()

DRAIN_CHECK_SECONDS = 0.5
PROBE_SECONDS = 5
BEHIND_RECORDS = 1000
REST_IF_BEHIND, REST_IF_SERVING = 4, 0.5


class Member:
    """Making one recovers the model. It outlives any set of clients: `attach` gives it the next."""

    def __init__(
        self,
        job: Job,
        clients: Clients,
        monitor: Monitor,
        folder: StateFolder,
        topics: Topics,
        lessons: LessonsLog,
    ) -> None:
        replica, path = recover(job.group, folder, lessons, clients, partial(job.choose_settings, None))
        if upgrade(clients, lessons, replica):
            path = None
        log.info(
            "recovered",
            group=job.group,
            learned=replica.model.learned,
            source=str(path or lessons.topic.name),
        )
        warm_up()
        gc.freeze()  # Each collection would otherwise go through all that was imported.
        self.topics, self.replica = topics, replica
        self.has_caught_up = False
        """Whether the replica has been seen to be the group's, with the settings that the job asks for."""
        self.checkpointer = Checkpointer(folder, replica, job.checkpoint_every, path, monitor.checkpointed)
        upkeep = Upkeep(topics.lessons, job.group, job.keep_lessons, job.state)
        self.snapshotter = Snapshotter(
            clients, replica, self.checkpointer, upkeep, partial(check_unchanged, topics=topics)
        )
        self.dead_letters = DeadLetterLog()
        self._job, self._clients, self._monitor = job, clients, monitor
        self._options, self._throttle = OptionsCheck(job), Throttle()
        self._offsets = {topic.name: GroupOffsets(job, topic, topics, replica) for topic in topics.sources}
        self._preparer: Preparer | None = None
        self._answered_at = 0.0
        self.lookups = Lookups(job, clients, topics, replica, self._yielding)
        self._tally, self._readers = Tally(job.group), ExitStack()
        if topics.counts:
            counts = CountsReader(job.group, clients, topics, monitor, lambda: self.snapshotter.on_duty)
            self._readers.callback(counts.close)
            monitor.own_share_only = ""
        else:
            self.do_without_counts()
        if job.review:
            monitor.desk = Desk(self._readers.enter_context(closing(Review(job, clients, topics, replica))))

    def do_without_counts(self) -> None:
        self.topics = self.topics._replace(counts=None)
        self._monitor.own_share_only = f"it may not write the topic {counts_topic(self._job.output)}"

    def close(self) -> None:
        """End the threads that work beside the loop."""
        self.dead_letters.report(final=True)
        self._readers.close()
        self.snapshotter.close()
        self.lookups.close()
        self.checkpointer.wait()

    def attach(self, lessons: LessonsLog, producer: TransactionalProducer) -> None:
        """Take new clients, drop what is provisional, and catch up with the log."""
        self._admin, self._tick, self._producer = lessons.admin, lessons.tick, producer
        self.snapshotter.on_duty = False
        self._follower = Follower(self.replica, lessons, self._hear)
        self._follower.resume()
        if not self.has_caught_up:
            # Only now, since a publication on the way may have changed them.
            self._job.choose_settings(self.replica.model.settings)
            self._load_encoder()
            self.has_caught_up = True
            self._monitor.watch(lambda: self.replica.model)

    def serve(self, consumer: GroupConsumer, letter_limit: int | None) -> None:
        """Returns once idle for as long as the job asks. Otherwise it ends as a tick or a client raises."""
        self._consumer, self._heard_at = consumer, time.monotonic()
        while (assignment := consumer.poll(TICK_SECONDS, 1)).assigned is None:
            self._keep_in_touch()
        while True:
            self.replica.abandon()
            try:
                with ExitStack() as stack:
                    return self._run_loop(stack, assignment, letter_limit)
            except Rebalanced as rebalance:
                assignment = rebalance.assignment

    def leave(self) -> None:
        """Log the last offsets, and read back the last lessons, so that the final checkpoint has them all."""
        for offsets in self._offsets.values():
            offsets.log_progress(self._producer)
        self._follower.resume()

    def _load_encoder(self) -> None:
        """Before it joins the group, so that a worker which cannot encode disturbs no other."""
        loading = in_background(partial(self.replica.model.encode, Examples.of([""], [None])))
        while not wait([loading], TICK_SECONDS).done:
            self._tick()
        loading.result()

    def _hear(self, record: Record) -> None:
        match record:
            # Options that were in the log at the start may be those of workers that have stopped.
            case Options() if self.has_caught_up:
                self._options.compare(record)
            case Deleted() if self._preparer:
                self._preparer.withdraw(record)
            case Waiting() | Snapshot():
                self.lookups.wake()

    def _yielding(self) -> float:
        """The seconds that indexing must rest after each second of work, to hold up no prediction."""
        if time.monotonic() - self._answered_at > 1:
            return 0
        return REST_IF_BEHIND if self._monitor.lag["input"] >= BEHIND_RECORDS else REST_IF_SERVING

    def _run_loop(self, stack: ExitStack, assignment: Polled, letter_limit: int | None) -> None:
        """Serve one assignment, from what Kafka says was committed. Returns once the whole group is idle."""
        job, topics, assigned = self._job, self.topics, assignment.assigned or []
        check_unchanged(self._admin, topics)
        clients = self._clients, self._admin, self._consumer, self._follower
        self._takeover = takeover = Takeover(job, topics, *clients, self._offsets, self._tick, assigned)
        self._preparer = preparer = takeover.new_preparer()
        # An exception's frames would keep them until the next collection.
        stack.callback(preparer.windows.clear)
        labels = takeover.start(stack)
        if takeover.on_duty:
            self.lookups.begin()
            stack.callback(self.lookups.end)
        reading = job.input, self._consumer, assignment.membership, takeover.recorded
        source = KafkaSource(*reading, self._throttle, preparer.most_rows, self.lookups.term, labels)
        takeover.rebuild_windows(source, preparer)
        self.snapshotter.on_duty, self._monitor.ready = takeover.on_duty, True
        numbers = [at.partition for at in assigned]
        log.info("reading", topic=job.input, partitions=numbers, learned=self.replica.model.learned)

        writing = self._admin, self._producer, self.replica, self._offsets, takeover.standing()
        sink = KafkaSink(source, topics, *writing, letter_limit, self._tally, self._committed)
        self._active_at = time.monotonic()
        with closing(Loop(source, preparer, sink)) as loop, closing(source):
            while True:
                self._checked_at = time.monotonic()
                loop.run(lambda: self._turn(source))
                with source.lock:
                    source.check()
                    if self._is_idle() and self._is_group_drained():
                        return

    def _turn(self, source: KafkaSource) -> bool:
        """All that is done between two transactions. True when the worker is idle."""
        changed = self.replica.cursor.changed
        source.check()
        self._keep_in_touch()
        for offsets in self._offsets.values():
            offsets.log_if_due(self._producer)
        self.lookups.check()
        self._monitor.waiting = self.lookups.waiting
        self.checkpointer.save_if_due()
        self.snapshotter.check()
        self.dead_letters.report()
        self.dead_letters.report_refusals(self.replica.model)
        self._monitor.lag = {"input": source.lag, "lessons": self._follower.lag()}
        self._takeover.check_label_partitions()
        if changed != self.replica.cursor.changed:
            self._active_at = time.monotonic()
        return self._is_idle()

    def _keep_in_touch(self) -> None:
        self._tick()
        self._follower.keep_up()
        self._options.announce_if_due(self._producer)
        # To a consumer an outage looks like silence, so an idle worker asks the broker a question.
        if time.monotonic() - self._heard_at >= PROBE_SECONDS:
            self._admin.span(self.topics.lessons.name, 0)
            self._heard_at = time.monotonic()

    def _committed(self, batches: list[Batch], counts: list[Counts]) -> None:
        self._heard_at = self._active_at = time.monotonic()
        self._monitor.count(counts)
        for batch in batches:
            if batch.predictions:
                self._answered_at = self._active_at
            if batch.has_waited and self.lookups.term:
                self.lookups.term.committed()
            self._monitor.record(batch)
            self.dead_letters.add(batch)

    def _is_idle(self) -> bool:
        now, patience = time.monotonic(), self._job.until_idle
        return patience is not None and now >= max(
            self._active_at + patience, self._checked_at + DRAIN_CHECK_SECONDS
        )

    def _is_group_drained(self) -> bool:
        """Whether the whole group has nothing left to do. Silence could be an outage or a dead worker."""
        topic = self._admin.topic(self._job.input)
        partitions = [*(topic.all_partitions() if topic else []), *self._takeover.label_partitions()]
        committed = self._consumer.committed(partitions)
        for at in partitions:
            span = self._admin.span(*at)
            if (committed[at].offset if at in committed else span.start) < span.stable:
                return False
        changed = self.replica.cursor.changed
        self._follower.catch_up()
        marks, term = self.replica.cursor.marks, self.lookups.term
        total = sum(one.offset for one in committed.values())
        is_tried = not marks.has_waiting or (term.tried == total if term else marks.tried >= total)
        return changed == self.replica.cursor.changed and is_tried and not self.snapshotter.has_erasure_due
