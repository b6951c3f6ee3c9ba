"""The loop's source on Kafka: the input partitions that the group has given this worker.

The worker on duty also reads the label topic, and takes the labels whose texts it has looked up.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import structlog

from perceptide.clients import interface
from perceptide.clients.interface import (
    Fetcher,
    GroupConsumer,
    Interrupted,
    OffsetGone,
    Polled,
    Reader,
    TopicPartition,
)
from perceptide.clients.topics import Tick, scan
from perceptide.events.batch import Batch
from perceptide.kafka.lookups import Term
from perceptide.settings import MEGABYTE

log = structlog.get_logger()

POLL_SECONDS = 0.2
BRIEF_POLL_SECONDS = 0.02
BRIEF_FOR_SECONDS = 3
"""While labels are moving, the input is polled briefly, so that its silence does not hold them up."""
KEEP_ALIVE_SECONDS = 1
POLL_RECORDS = 5000
POLL_BYTES = MEGABYTE
TRANSACTION_POLLS = 4
SHRINK, GROWTH = 1 / 4, 1.25
SMALLEST_SCALE = 1e-5
TIMEOUT_SECONDS = 1
"""A commit that fails sooner was refused, as at a rebalance, and its size is not to blame."""
QUICK_SECONDS = interface.TRANSACTION_SECONDS / 5


class Rebalanced(Exception):
    """The group has shared out its partitions anew. What was read and is not committed never will be."""

    def __init__(self, assignment: Polled) -> None:
        self.assignment = assignment


def full_polls(batches: list[Batch]) -> float:
    """The size of some batches, as a multiple of the most that one poll may bring."""
    return max(sum(map(len, batches)) / POLL_RECORDS, sum(batch.size for batch in batches) / POLL_BYTES)


class Throttle:
    """Under a producer quota, a transaction of the full size would time out for ever. This shrinks them."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.scale = 1.0
        """The share of their full size that polls and transactions may have."""
        self._clock = clock

    @contextmanager
    def committing(self, polls: float) -> Iterator[None]:
        """Wraps the commit of this many full polls: shrink after a timeout, grow after a quick one."""
        began = self._clock()
        try:
            yield
        except Interrupted:
            if self._clock() - began >= TIMEOUT_SECONDS:
                self.scale = max(SMALLEST_SCALE, SHRINK * min(self.scale, polls / TRANSACTION_POLLS))
                log.warning("a transaction timed out, so the next are smaller; is there a producer quota?")
            raise
        if self._clock() - began < QUICK_SECONDS:
            self.scale = min(1.0, GROWTH * self.scale)


class KafkaSource:
    """Serves one assignment, and ends by raising Rebalanced or the client's error."""

    def __init__(
        self,
        input: str,
        consumer: GroupConsumer,
        membership: object,
        recorded: dict[TopicPartition, int],
        throttle: Throttle,
        most_rows: Callable[[], float],
        term: Term | None = None,
        labels: Reader | None = None,
    ) -> None:
        """`recorded` has the offsets that need not be committed until they move. `labels` is started."""
        self.membership, self.throttle = membership, throttle
        self.lag = 0
        self.lock = threading.Lock()
        """Held during each poll. Another thread must hold it to use the consumer."""
        self._consumer, self._positions = consumer, recorded
        self._input, self._most_rows, self._term, self._labels = input, most_rows, term, labels
        self._full_poll = POLL_RECORDS // 20
        self._polled_early: list[Batch] = []
        self._error: Exception | None = None

    def read_again(
        self, reader: Reader, stretches: dict[TopicPartition, range], tick: Tick
    ) -> Iterator[Batch]:
        """Records that were answered before. Meanwhile it polls now and then, or the group would evict it."""
        polled_at = time.monotonic()

        def keep_alive() -> None:
            nonlocal polled_at
            tick()
            if time.monotonic() - polled_at >= KEEP_ALIVE_SECONDS:
                self._polled_early += self._poll(0, 1)
                polled_at = time.monotonic()

        try:
            for at, offsets in stretches.items():
                yield from map(self._marked, scan(reader, at, offsets.start, offsets.stop, keep_alive))
        except OffsetGone as error:
            raise Interrupted("input expired while the window was being read again") from error

    def reads(self) -> Generator[list[Batch]]:
        yield self._polled_early
        while True:
            term = self._term
            is_brief = term and time.monotonic() - term.active_at < BRIEF_FOR_SECONDS
            yield self._poll(BRIEF_POLL_SECONDS if is_brief else POLL_SECONDS, self._limit) + (
                term.take() if term else []
            )

    def is_full(self, batches: list[Batch]) -> bool:
        return (
            full_polls(batches) >= self.throttle.scale / 2 or sum(map(len, batches)) >= self._most_rows() / 2
        )

    @property
    def behind(self) -> bool:
        return self.lag >= self._limit

    def check(self) -> None:
        """Raise whatever ended the reading. Nothing can be committed after that, so nobody should try."""
        if self._error:
            raise self._error

    def close(self) -> None:
        """Wait for the poll that is under way, and allow no other."""
        with self.lock:
            self._error = self._error or Interrupted("the source is closed")

    @property
    def _limit(self) -> int:
        return max(1, int(min(self._full_poll * self.throttle.scale, self._most_rows())))

    def _poll(self, timeout: float, limit: int) -> list[Batch]:
        """A batch for each partition whose position has moved."""
        with self.lock:
            self.check()
            try:
                polled = self._consumer.poll(timeout, limit)
                if polled.assigned is not None:
                    raise Rebalanced(polled)
                batches = polled.batches + self._poll_labels(limit)
                self.lag = sum(fetcher.lag() for fetcher in self._fetchers)
            except Exception as error:
                # Where input is gone, the next assignment finds out why, and says so.
                self._error = Interrupted(str(error)) if isinstance(error, OffsetGone) else error
            self.check()
            before, self._positions = self._positions, {}
            for fetcher in self._fetchers:
                self._positions |= fetcher.positions()
        if size := sum(batch.size for batch in batches):
            self._full_poll = max(1, min(POLL_RECORDS, POLL_BYTES * sum(map(len, batches)) // size))
        moved = {batch.at: batch for batch in batches}
        for at, position in self._positions.items() - before.items():
            moved.setdefault(at, Batch([], [], [], *at)).next_offset = position
        return list(map(self._marked, moved.values()))

    @property
    def _fetchers(self) -> list[Fetcher]:
        return [self._consumer, *filter(None, [self._labels])]

    def _poll_labels(self, limit: int) -> list[Batch]:
        batches = self._labels.poll(0, limit) if self._labels else []
        if batches and self._term:
            self._term.active_at = time.monotonic()
        return batches

    def _marked(self, batch: Batch) -> Batch:
        batch.labels_only = batch.topic != self._input
        return batch
