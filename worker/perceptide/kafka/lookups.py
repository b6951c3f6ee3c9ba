"""The duty of looking up the texts of waiting labels, on a thread of its own.

The worker that holds the input's partition 0 has it. What it finds goes through that worker's loop as a
batch, and is committed under the group's generation, with the note that those labels wait no more. So each
label is learned once, although the duty moves and the index is only a cache.
"""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue

import structlog

from perceptide.clients.interface import Clients, Interrupted, OffsetGone
from perceptide.errors import TryAgainLater
from perceptide.events.batch import Batch
from perceptide.kafka.job import Job
from perceptide.kafka.resolving import Answered, Resolver
from perceptide.kafka.texts import Ends, Texts, remove_index
from perceptide.kafka.topics import Topics
from perceptide.log.records import Resolved, in_portions
from perceptide.log.replica import Replica
from perceptide.log.topic import LessonsLog
from perceptide.log.waiting import WaitingList

log = structlog.get_logger()

BUSY_SECONDS, WAITING_SECONDS, IDLE_SECONDS = 0.05, 0.5, 5
"""The pause after a round in which labels moved, in which some only waited, and in which there were none."""
RETRY_SECONDS, REGISTRY_RETRY_SECONDS, DISK_RETRY_SECONDS = 1, 5, 30
SLICE_SECONDS = 5
EXPIRED_AT_ONCE = 200
LONG_BUILD_RECORDS = 100_000


class _Over(Exception):
    """Unwinds whatever the thread is doing, once its term has ended."""


class Term:
    """One spell of the duty. It ends with the worker's assignment, and what is not committed is void."""

    def __init__(self) -> None:
        self.is_over = False
        self.tried = -1
        """The sum of the group's offsets when all waiting labels were last found to lack their texts."""
        self.active_at = 0.0
        self._found: SimpleQueue[Batch] = SimpleQueue()
        self._committed = threading.Event()

    def tick(self) -> None:
        if self.is_over:
            raise _Over

    def hand_over(self, batch: Batch) -> None:
        """Return once the loop has committed the batch."""
        self._committed.clear()
        self._found.put(batch)
        while not self._committed.wait(0.1):
            self.tick()

    def take(self) -> list[Batch]:
        try:
            return [self._found.get_nowait()]
        except Empty:
            return []

    def committed(self) -> None:
        self._committed.set()


class Lookups:
    def __init__(
        self, job: Job, clients: Clients, topics: Topics, replica: Replica, yielding: Callable[[], float]
    ) -> None:
        """`yielding` says for how many seconds to rest after each second of indexing."""
        self.term: Term | None = None
        self.waiting: tuple[int, int | None] = 0, None
        """How many labels wait, and since when the oldest has. Only the worker on duty knows."""
        self._job, self._clients, self._topics, self._replica, self._yielding = (
            job,
            clients,
            topics,
            replica,
            yielding,
        )
        self._is_needed = False
        """Whether any label has needed the index. From then on it is kept up, so that the next is quick."""
        self._woken, self._closed = threading.Event(), False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="lookups", daemon=True)
        self._thread.start()

    def begin(self) -> None:
        """Take up the duty. The replica must have caught up with the log."""
        self.term = Term()
        self.wake()

    def end(self) -> None:
        if term := self.term:
            self.term, term.is_over = None, True
            self.wake()

    def wake(self) -> None:
        self._woken.set()

    def check(self) -> None:
        """Raise, on the caller's thread, whatever ended the lookup thread."""
        if self._error:
            raise self._error

    def close(self) -> None:
        """End the thread, waiting a moment so that it can save the index."""
        self._closed = True
        self.end()
        self.wake()
        self._thread.join(SLICE_SECONDS)

    def _run(self) -> None:
        while not self._closed:
            pause: float | None = None
            try:
                self._is_needed |= bool(self.term) and self._replica.cursor.marks.has_waiting
                if (term := self.term) and self._is_needed:
                    self._serve(term)
            except _Over:
                self.waiting, pause = (0, None), 0
            except (Interrupted, OffsetGone) as error:
                log.warning("looking up texts was interrupted", reason=str(error))
                pause = RETRY_SECONDS
            except TryAgainLater:  # The registry's client logs its outages.
                pause = REGISTRY_RETRY_SECONDS
            except (sqlite3.Error, OSError) as error:
                log.error(
                    "cannot use the index of texts, so labels wait while it is built again", reason=str(error)
                )
                with suppress(OSError):
                    remove_index(self._job.state)
                pause = (
                    DISK_RETRY_SECONDS
                    if isinstance(error, sqlite3.OperationalError | OSError)
                    else RETRY_SECONDS
                )
            except BaseException as error:
                self._error = error
                return
            if pause is None:
                self._rest(None)
            else:
                time.sleep(pause)

    def _rest(self, seconds: float | None) -> None:
        self._woken.wait(seconds)
        self._woken.clear()

    def _serve(self, term: Term) -> None:
        job, topics = self._job, self._topics
        with ExitStack() as stack:
            admin = stack.enter_context(closing(self._clients.admin()))
            reader = stack.enter_context(closing(self._clients.reader(job.input, job.group, seeking=True)))
            self._lessons = LessonsLog(topics.lessons, admin, reader, term.tick, job.state)
            self._texts = Texts(topics.sources, job.input_settings, job.state, admin, reader, term.tick)
            stack.callback(self._texts.close)
            self._resolver = Resolver(self._texts, topics.input, topics.lessons, admin.config(job.input))
            while True:
                self._offsets: Ends | None = None
                self._told = 0
                marks = self._replica.cursor.marks
                with closing(WaitingList(self._lessons, marks, self._lessons.span().end)) as waiting:
                    while waiting.rewrite == self._replica.cursor.marks.rewrite:
                        term.tick()
                        pause = self._round(term, waiting)
                        reader.start({})
                        self._rest(pause)

    def _round(self, term: Term, waiting: WaitingList) -> float:
        """Resolve the labels whose texts are found, and expire the overdue. Returns the seconds to pause."""
        began, ends = self._catch_up(waiting)
        if not waiting.count:
            marks = self._replica.cursor.marks
            if max(marks.resolved, self._told) < marks.asked <= waiting.read_to:
                self._resolve(term, waiting, [])
            return IDLE_SECONDS
        before, self._offsets = self._offsets, self._lessons.admin.group_offsets(self._job.group, list(ends))
        for at, offset in self._offsets.items() - (before or {}).items():
            waiting.texts_answered(range(self._texts.place(at, 0), self._texts.place(at, offset)))
        had_work = waiting.has_due()
        while waiting.has_due():
            if answered := self._resolver.look_up(waiting, self._offsets, self._replica.cursor.erased):
                self._resolve(term, waiting, answered)
        # The index has all that the topics held when the round began, so these labels' texts have not come.
        while overdue := waiting.overdue(began - int(1000 * self._job.window_settings.seconds)):
            self._resolve(term, waiting, [(label, None) for label in overdue[:EXPIRED_AT_ONCE]])
        if not had_work and before == self._offsets:
            self._note_tried(term, waiting, sum(self._offsets.values()))
        return BUSY_SECONDS if had_work else WAITING_SECONDS

    def _catch_up(self, waiting: WaitingList) -> tuple[int, Ends]:
        """Follow the log, then index the topics to their ends. Returns (when the ends were read, ends)."""
        self._follow(waiting)
        began, ends = time.time_ns() // 1_000_000, self._texts.ends()
        if (behind := self._texts.behind(ends)) >= LONG_BUILD_RECORDS:
            log.info("indexing the input, for labels that wait for their texts", records=behind)
            while not self._index(waiting, ends, time.monotonic() + SLICE_SECONDS):
                self._follow(waiting)
            log.info("indexed the input", seconds=round(time.time() - began / 1000, 1))
            began, ends = time.time_ns() // 1_000_000, self._texts.ends()
        self._index(waiting, ends, float("inf"))
        return began, ends

    def _index(self, waiting: WaitingList, ends: Ends, deadline: float) -> bool:
        """Index up to `ends`, with rests that leave the GIL to predictions. False if the deadline came."""
        rested = time.monotonic()
        for hashes in self._texts.index_up_to(ends):
            waiting.texts_came(hashes)
            time.sleep(min((time.monotonic() - rested) * self._yielding(), 1))
            if (rested := time.monotonic()) >= deadline:
                break
        self._texts.save_if_due(ends)
        return not self._texts.behind(ends)

    def _follow(self, waiting: WaitingList) -> None:
        marks = self._replica.cursor.marks
        if not waiting.count and marks.rewrite == waiting.rewrite:
            waiting.read_to = max(waiting.read_to, marks.resolved)
        waiting.follow(marks.asked)
        self.waiting = waiting.count, waiting.oldest()[1]

    def _note_tried(self, term: Term, waiting: WaitingList, tried: int) -> None:
        """Raise `Marks.tried`, which `--until-idle` waits for. All labels up to these offsets are logged."""
        if term.tried != tried:
            waiting.follow(self._lessons.span().end)
            if not waiting.has_due():
                if tried > self._replica.cursor.marks.tried:
                    self._resolve(term, waiting, [], tried)
                term.tried = tried

    def _resolve(self, term: Term, waiting: WaitingList, answered: Answered, tried: int = 0) -> None:
        """Have the loop commit these labels as lessons or dead letters, with their `Resolved` records."""
        batch, names = self._resolver.batch(answered), [label[:2] for label, _ in answered]
        waiting.remove(names)
        before, since = waiting.oldest()
        batch.notes = [Resolved(some, before, tried) for some in list(in_portions(names)) or [[]]]
        term.active_at = time.monotonic()
        term.hand_over(batch)
        self.waiting, self._told = (waiting.count, since), before
