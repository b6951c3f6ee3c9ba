"""A worker's life: recover, serve, and on any doubt drop the clients and resume from what was committed."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

import structlog

from perceptide.clients.interface import (
    Clients,
    Denied,
    Displaced,
    GroupConsumer,
    Interrupted,
    OffsetGone,
    Rejected,
)
from perceptide.errors import PerceptideError, TryAgainLater
from perceptide.kafka.job import Job
from perceptide.kafka.member import Member
from perceptide.kafka.sink import EncodingProducer
from perceptide.kafka.topics import NO_COUNTS, check_unchanged, open_topics
from perceptide.log.topic import LESSON_RECORD_LIMIT, LessonsLog
from perceptide.state.folder import StateFolder
from perceptide.web.monitor import Monitor

log = structlog.get_logger()

LONGEST_PAUSE_SECONDS = 5
FAREWELL_SECONDS = 5
DISPLACEMENTS_A_MINUTE = 3

Encode = Callable[[Sequence[bytes | None]], Sequence[bytes]]


class Stopped(Exception):
    """Unwinds whatever the worker is waiting for, once it is asked to stop."""


class Worker:
    def __init__(self, job: Job, clients: Clients, monitor: Monitor, stop: threading.Event) -> None:
        self._job, self._clients, self._monitor, self._stop = job, clients, monitor, stop
        self._folder = StateFolder(job.state, job.disk_budget)
        self._member: Member | None = None
        self._letter_limit: int | None = None
        self._displaced: list[float] = []
        self._grace_ends = 0.0

    def run(self) -> None:
        """Serve until `stop` is set or the job is idle, then save the model."""
        with self._folder.lock():
            try:
                with suppress(Stopped):
                    self._run_sessions(f"{self._job.group}.{self._folder.identity()}")
            except PerceptideError:
                # If the log is what was lost, this is the last copy of the latest lessons.
                if self._member and self._member.has_caught_up and self._member.replica.cursor.changed:
                    with suppress(PerceptideError):
                        self._save(self._member)
                raise
            else:
                if self._member:
                    self._save(self._member)
            finally:
                if self._member:
                    self._member.close()

    def _save(self, member: Member) -> None:
        if member.replica.model.is_hollow:
            log.info("stopped while taking up a model, which the next start reads from the log")
            return
        member.replica.abandon()
        member.checkpointer.save_now()
        log.info("saved the model", learned=member.replica.model.learned)

    def _run_sessions(self, member_id: str) -> None:
        """Start a session with new clients after each interruption, with a growing pause between."""
        pause, encode = 0.0, self._output_encoding()
        while True:
            self._tick()
            began = time.monotonic()
            try:
                return self._session(member_id, encode)
            except (Interrupted, OffsetGone) as error:
                if isinstance(error, Displaced):
                    self._count_displacement()
                log.warning("interrupted; resuming from the last commit", reason=str(error))
            except Denied as error:
                # Only a write shows whether the counts topic is allowed. Any other denial will recur.
                if not (self._member and self._member.topics.counts):
                    raise
                log.warning(NO_COUNTS, reason=str(error))
                self._member.do_without_counts()
            except Rejected:
                if self._letter_limit:
                    raise
                # A dead-letter topic made by someone else may be too small for a letter and its headers.
                self._letter_limit = LESSON_RECORD_LIMIT
            if time.monotonic() - began > 2 * LONGEST_PAUSE_SECONDS:
                pause = 0
            self._stop.wait(pause)
            pause = min(LONGEST_PAUSE_SECONDS, 2 * pause + 0.1)

    def _session(self, member_id: str, encode: Encode | None) -> None:
        """Serve for as long as one set of clients can be trusted."""
        job, clients = self._job, self._clients
        with ExitStack() as stack:
            admin = stack.enter_context(closing(clients.admin()))
            topics = self._member.topics if self._member else open_topics(admin, job)
            # Before the log is read: this ends any transaction that the last producer left open in it.
            producer = stack.enter_context(closing(clients.transactional_producer(member_id)))
            if encode:
                producer = EncodingProducer(producer, job.output, encode)
            reader = stack.enter_context(closing(clients.reader(topics.lessons.name, job.group)))
            lessons = LessonsLog(topics.lessons, admin, reader, self._tick, job.state)
            if self._member:
                check_unchanged(admin, topics)
            else:
                self._member = Member(job, clients, self._monitor, self._folder, topics, lessons)
            self._member.attach(lessons, producer)
            if self._letter_limit:
                limit = admin.config(job.dead_letters).get("max.message.bytes", LESSON_RECORD_LIMIT)
                self._letter_limit = int(limit)

            consumer = stack.enter_context(closing(clients.consumer(job.input, job.group, member_id)))
            # Before the clients are closed, which takes seconds in an outage.
            stack.callback(setattr, self._monitor, "ready", False)
            with suppress(Stopped):
                self._serve(self._member, consumer)
            self._grace_ends = time.monotonic() + FAREWELL_SECONDS
            with suppress(Interrupted):
                self._member.leave()

    def _serve(self, member: Member, consumer: GroupConsumer) -> None:
        """Serve. If the registry stays down, wait for it in the group, then resume from the last commit."""
        try:
            return member.serve(consumer, self._letter_limit)
        except TryAgainLater as error:
            outage = error.with_traceback(None)  # Its frames hold batches.
        member.snapshotter.on_duty = self._monitor.ready = False
        while True:
            self._tick()
            consumer.poll(0, 1)  # A member that does not poll is evicted, and holds up every rebalance.
            if not self._stop.wait(outage.seconds) and outage.is_over():
                raise Interrupted("the schema registry was down")

    def _output_encoding(self) -> Encode | None:
        """The predictions' encoder, or None for JSON. Avro registers its schema, waiting out any outage."""
        job = self._job
        if job.output_format == "json":
            return None
        from perceptide.events.registry.predictions import AvroPredictions

        assert job.input_settings.registry
        while True:
            self._tick()
            try:
                return AvroPredictions(job.input_settings.registry, job.output).encode
            except TryAgainLater as outage:
                self._stop.wait(outage.seconds)

    def _tick(self) -> None:
        # Compiling can take longer than a health check allows between beats, so they begin after it.
        if self._member:
            self._monitor.beat()
        if self._stop.is_set() and time.monotonic() >= self._grace_ends:
            raise Stopped

    def _count_displacement(self) -> None:
        now = time.monotonic()
        self._displaced = [*(earlier for earlier in self._displaced if now - earlier < 60), now]
        if len(self._displaced) >= DISPLACEMENTS_A_MINUTE:
            raise PerceptideError(
                f"Another worker keeps joining the group with the identity in {self._job.state}, which must "
                "be a clone of its folder. Delete the file `identity` there, and start this worker again."
            )
