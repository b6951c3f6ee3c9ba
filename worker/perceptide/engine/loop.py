"""The one loop, which carries batches from a source through both stages to a sink.

Three threads overlap. One reads, one prepares, and the caller's answers and writes. With a backlog, a fourth
writes while the next batches are answered. Only the reader waits for input, and it holds no state, so the
loop can stop between any two batches.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Protocol

from perceptide.clients.common import in_background
from perceptide.engine.answer import Answerer
from perceptide.engine.prepare import Preparer
from perceptide.errors import TryAgainLater
from perceptide.events.batch import Batch, join

TICK_SECONDS = 0.1
GATHER_SECONDS = 0.25
PREPARED_AHEAD = 2
"""How many reads may wait for the model stage. Prepared, a full one takes some 30 MB."""
PIECES_AHEAD = 4
PATIENCE_SECONDS = 3
"""How long a batch is offered again after `TryAgainLater`. Nothing is read meanwhile, so a longer outage ends
the run, and is the caller's to wait out."""


class Source(Protocol):
    def reads(self) -> Generator[list[Batch]]:
        """What each read brings, which may be nothing. A read may block. Only one thread iterates."""

    def is_full(self, batches: list[Batch]) -> bool:
        """Whether these are worth preparing without waiting to join them with more."""

    @property
    def behind(self) -> bool:
        """Whether more is to be had without waiting for new events."""


class Sink(Protocol):
    def has_room(self, batches: list[Batch]) -> bool:
        """Whether one write could take more than these answered batches."""

    def write(self, batches: list[Batch]) -> None:
        """Make answered batches final. They come once each, and in order within their partition.

        It may run on another thread, beside the model stage and `has_room`, but never beside a tick.
        """


class Loop:
    """Full reads are prepared at once, beside the model stage. Small ones wait until that stage is free, and
    are then joined: each batch has a fixed cost here, and as a lesson on every other worker."""

    def __init__(
        self, source: Source, preparer: Preparer, sink: Sink, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._source, self._preparer, self._sink, self._clock = source, preparer, sink, clock
        self._answerer = Answerer(preparer.replica, preparer.windows)
        # What follows is shared between the threads, under this condition.
        self._changed = threading.Condition()
        self._unprepared: list[Batch] = []
        self._prepared: deque[list[Batch]] = deque()
        self._may_read = self._may_prepare = self._preparing = self._starved = False
        self._ended = self._closed = False
        self._error: BaseException | None = None
        # Daemons, since nothing can call a thread back from a read on a silent pipe.
        self._reader = threading.Thread(target=self._read, name="read", daemon=True)
        self._preparing_thread = threading.Thread(target=self._prepare, name="prepare", daemon=True)
        self._reader.start()
        self._preparing_thread.start()

    def run(self, tick: Callable[[], bool]) -> bool:
        """Work until the source ends, which gives True, or until `tick` asks for a pause, which gives False.

        `tick` is called before each write, and ten times a second while idle. It may raise to end the run.
        Otherwise all that was read is written first, also before an error from the source is raised. Between
        runs the windows and the model stand at the same record, and no read begins.
        """
        with self._changing():
            self._may_read = self._may_prepare = True
        answered: list[Batch] = []
        while self._may_prepare:
            has_work = not answered and self._await(self._is_busy)
            pause = tick()  # Meanwhile, what has come is prepared.
            batches = self._answer() if has_work else answered
            answered = self._write(batches) if batches else []
            with self._changing():
                self._may_prepare = bool(batches) or self._is_busy() or (self._may_read and not self._ended)
                self._may_read &= not pause
        if self._error:
            raise self._error
        return self._ended

    def close(self) -> None:
        """Drop what is not yet written. A read that is under way gets a moment to end."""
        with self._changing():
            self._closed = True
        self._preparing_thread.join()
        self._prepared.clear()
        self._reader.join(2 * TICK_SECONDS)

    def _answer(self) -> list[Batch]:
        """The batches for one write. With a backlog it takes more, as each write has a cost."""
        answered: list[Batch] = []
        batches, deadline = self._take(), self._clock() + GATHER_SECONDS
        while batches:
            answered += map(self._answerer.answer, batches)
            is_behind = self._prepared or self._source.behind
            gather = is_behind and self._sink.has_room(answered) and self._clock() < deadline
            batches = self._take() if gather else []
        return answered

    def _write(self, batches: list[Batch]) -> list[Batch]:
        """Returns those that were answered meanwhile. A write mostly waits, and a backlog leaves no time."""
        if not (self._source.behind and self._may_read):
            self._sink.write(batches)
            return []
        writing = in_background(partial(self._sink.write, batches))
        try:
            return self._answer()
        finally:
            writing.result()

    def _is_busy(self) -> bool:
        return bool(self._unprepared or self._preparing or self._prepared)

    def _await(self, condition: Callable[[], object]) -> bool:
        """Say that the model stage is free, and wait a tick at most for `condition`, unless all is done."""
        with self._changed:
            self._starved = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: condition() or (self._ended and not self._is_busy()), TICK_SECONDS)
            return bool(condition())

    def _take(self) -> list[Batch]:
        with self._changing():
            is_ready, self._starved = self._await(lambda: self._prepared), False
            return self._prepared.popleft() if is_ready else []

    def _read(self) -> None:
        def has_room() -> bool:
            # Reading beside the prepare stage would only compete with it for the GIL.
            is_free = not self._preparing and len(self._prepared) < PREPARED_AHEAD
            return self._may_read and is_free and not self._source.is_full(self._unprepared)

        with self._ending(), closing(self._source.reads()) as reads:
            while self._wait_for(has_room) and (batches := next(reads, None)) is not None:
                with self._changing():
                    self._unprepared += [] if self._error else batches

    def _prepare(self) -> None:
        def is_due() -> bool:
            is_wanted = (self._starved and not self._prepared) or self._source.is_full(self._unprepared)
            has_room = self._may_prepare and len(self._prepared) < PREPARED_AHEAD
            return bool(self._unprepared and is_wanted and has_room)

        with self._ending():
            while self._wait_for(is_due):
                by_partition = defaultdict(list)
                with self._changing():
                    for batch in self._unprepared:
                        by_partition[batch.topic, batch.partition].append(batch)
                    self._unprepared, self._preparing = [], True
                prepared = [self._prepare_patiently(join(batches)) for batches in by_partition.values()]
                # Finding features needs no GIL, so it falls to whichever stage would otherwise wait.
                for piece, _ in (piece for batch in prepared for piece in batch.pieces[:PIECES_AHEAD]):
                    if self._prepared:
                        _ = piece.features
                with self._changing():
                    self._prepared.append(prepared)
                    self._preparing = False

    def _prepare_patiently(self, batch: Batch) -> Batch:
        deadline = self._clock() + PATIENCE_SECONDS
        while True:
            try:
                return self._preparer.prepare(batch)
            except TryAgainLater as delay:
                if self._clock() >= deadline or not self._wait_for(lambda: False, delay.seconds):
                    raise

    def _wait_for(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        """False once the loop is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or condition(), timeout)
            return not self._closed

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self._changed.notify_all()

    @contextmanager
    def _ending(self) -> Iterator[None]:
        """Wraps a thread's work, and tells `run` how it ended."""
        try:
            yield
        except BaseException as error:
            self._error = self._error or error
        with self._changing():
            self._ended = True
            if threading.current_thread() is self._preparing_thread:
                self._unprepared, self._preparing = [], False
