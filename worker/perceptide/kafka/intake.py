"""Fetching and preparing input on a thread of its own, while the main thread answers and commits."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

from perceptide.engine.engine import Batch, Engine
from perceptide.kafka.clients.interface import Committed, Fetched, GroupConsumer, Interrupted, OffsetGone
from perceptide.kafka.offsets import noted
from perceptide.kafka.topics import Topics
from perceptide.settings import MEGABYTE

POLL_SECONDS = 0.2
POLL_RECORDS = 5000
POLL_BYTES = MEGABYTE
# What may wait for the main thread, and so about the size of the largest transaction.
QUEUE_RECORDS = 20_000
QUEUE_BYTES = 4 * MEGABYTE


class Work(NamedTuple):
    """One poll. With no batches, the positions have only moved past commit markers and aborted records."""

    batches: list[tuple[Fetched, Batch]]
    offsets: dict[int, Committed]
    membership: object


class Intake:
    """The thread owns the consumer and the engine's windows from `start` until `stop` returns.

    It ends by itself at a rebalance, which sets `assigned`, and at an error, which `take` raises.
    """

    def __init__(
        self, consumer: GroupConsumer, engine: Engine, topics: Topics, committed: Mapping[int, Committed]
    ) -> None:
        self.assigned: list[int] | None = None
        self.lag = 0
        self._consumer, self._engine, self._topics = consumer, engine, topics
        self._positions = {partition: known.offset for partition, known in committed.items()}
        self._limit = POLL_RECORDS // 20
        self._changed = threading.Condition()
        self._queue: list[Work] = []
        self._records = self._bytes = 0
        self._running = False
        self._error: BaseException | None = None

    def start(self) -> None:
        self._running = True
        self._thread = threading.Thread(target=self._run, name="intake", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """What is queued stays, and `start` carries on from there."""
        self._halt()
        self._thread.join()

    def take(self, timeout: float) -> list[Work]:
        """All that is ready. With a backlog it waits for a full queue, as large transactions cost less."""
        with self._changed:
            self._changed.wait_for(self._worth_taking, timeout)
            if self._error:
                raise self._error
            taken, self._queue = self._queue, []
            self._records = self._bytes = 0
            self._changed.notify_all()
        return taken if self.assigned is None else []

    def _worth_taking(self) -> bool:
        return not self._running or self._full() or (bool(self._queue) and self.lag < POLL_RECORDS)

    def _full(self) -> bool:
        return self._records >= QUEUE_RECORDS or self._bytes >= QUEUE_BYTES

    def _halt(self) -> None:
        with self._changed:
            self._running = False
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            while self._running and self.assigned is None:
                self._fetch()
                with self._changed:
                    self._changed.wait_for(lambda: not (self._running and self._full()))
        except OffsetGone as error:
            # The next assignment finds out why, and says so.
            self._error = Interrupted(str(error))
        except BaseException as error:
            self._error = error
        self._halt()

    def _fetch(self) -> None:
        fetches, membership, self.assigned = self._consumer.poll(POLL_SECONDS, self._limit)
        if self.assigned is not None:
            return
        self.lag = self._consumer.lag()
        records = size = 0
        for fetched in fetches:
            fetched.topic = self._topics.input.source
            records += len(fetched.values)
            size += sum(map(len, filter(None, fetched.values)))
        if size:
            self._limit = max(1, min(POLL_RECORDS, POLL_BYTES * records // size))
        batches = [(fetched, self._engine.prepare(fetched)) for fetched in fetches]
        positions = self._consumer.positions()
        offsets = {
            partition: noted(self._topics, position, self._engine.window_start(partition))
            for partition, position in positions.items()
            if position != self._positions.get(partition)
        }
        self._positions = dict(positions)
        if offsets:
            with self._changed:
                self._queue.append(Work(batches, offsets, membership))
                self._records += records
                self._bytes += size
                self._changed.notify_all()
