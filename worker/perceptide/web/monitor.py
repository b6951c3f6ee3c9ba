"""What a worker has done, gathered for its metrics, health checks and dashboard.

Recording a batch only queues three of its columns. The sums are made once a second, over whole arrays.
"""

import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import structlog
from prometheus_client import Histogram

from perceptide.counts.history import History
from perceptide.counts.records import Counts
from perceptide.events.batch import NO_LABEL, PREDICTED, Batch, count_statuses, has
from perceptide.model.model import Model
from perceptide.review.desk import Desk
from perceptide.scoring.scoreboard import Scoreboard, Served

STUCK_SECONDS = 60
DEAD_LETTERS_KEPT = 20
EXCERPT_BYTES = 240
DRIFTS_KEPT = 100
LATENCY_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)

log = structlog.get_logger()


class Monitor:
    """A worker's counts. Any thread may call any method; read the counts in `with monitor.current()`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.ready = False
        self.lag = {"input": 0, "lessons": 0}
        self.waiting: tuple[int, int | None] = 0, None
        """How many labels wait for their texts, and since which millisecond the oldest has."""
        self.totals: Counter[str] = Counter()
        self.dead: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.drifts: Counter[str] = Counter()
        self.guesses: Counter[str] = Counter()
        """Predictions by label."""
        self.scoreboard = Scoreboard()
        self.own = History()
        self.group: History | None = None
        """The whole group's counts, once they have been read. That begins when `looked_at` is set."""
        self.looked_at = threading.Event()
        self.own_share_only = "it has no counts topic yet"
        """Why the group's counts cannot be shown. Empty if they can."""
        self.group_dead: list[dict[str, Any]] | None = None
        """As `recent_dead`, for the whole group, where the dead-letter topic can be read."""
        self.desk: Desk | None = None
        self.recent_dead: deque[dict[str, Any]] = deque(maxlen=DEAD_LETTERS_KEPT)
        self.recent_drifts: deque[dict[str, Any]] = deque(maxlen=DRIFTS_KEPT)
        meaning = "From the timestamp of a batch's first event to the batch's commit."
        self.latency = Histogram("perceptide_latency_seconds", meaning, buckets=LATENCY_BOUNDS, registry=None)

        self._clock = clock
        self._epoch = time.time() - clock()
        self._lock = threading.Lock()
        self._queued: list[tuple[list[str], Any, Any, Any]] = []
        """The label names, statuses, truths and guesses of each batch that is not yet summed."""
        self._events = 0
        self._beaten_at: float | None = None
        self._checkpointed_at = self.now()
        self._current_model: Callable[[], Model | None] = lambda: None
        self._checked_model: weakref.ref[Model] | None = None
        self._model_drifts = 0
        self.second = int(self.now())
        """The second to which the queued batches belong."""

    def now(self) -> float:
        """Seconds since 1970, on a clock that never steps."""
        return self._epoch + self._clock()

    def watch(self, current_model: Callable[[], Model]) -> None:
        """Report on the model that `current_model` gives, which a publication may replace at any time."""
        with self.current():
            self._current_model = current_model
            self._check_model_drift()

    @property
    def model(self) -> Model | None:
        """The worker's model, or None until it is recovered."""
        return self._current_model()

    def record(self, batch: Batch) -> None:
        """Count a committed batch."""
        if batch.timestamps and batch.timestamps[0] > 0 and not batch.labels_only:
            self.latency.observe(max(0.0, time.time() - batch.timestamps[0] / 1000))
        with self._lock:
            self._advance_second()
            self._queued.append((batch.label_names, batch.status, batch.truths, batch.guesses))
            self._events += batch.records_read
            self.skipped.update(batch.skipped.values())
            if batch.dead:
                self._note_dead(batch)

    def count(self, records: list[Counts]) -> None:
        """Add a committed transaction to this worker's own history."""
        for record in records:
            self.own.add(record, now := self.now(), now)

    def beat(self) -> None:
        """Say that the worker's loop has turned. From the first beat on, a long silence is ill health."""
        self._beaten_at = self.now()
        with self._lock:
            self._advance_second()

    def checkpointed(self) -> None:
        self._checkpointed_at = self.now()
        with self._lock:
            self.totals["checkpoints"] += 1

    @property
    def checkpoint_age(self) -> float:
        """Seconds since the last checkpoint, or since the start before the first."""
        return self.now() - self._checkpointed_at

    @property
    def stuck(self) -> bool:
        return self._beaten_at is not None and self.now() - self._beaten_at > STUCK_SECONDS

    @contextmanager
    def current(self) -> Iterator[None]:
        """Bring the counts up to date and hold them still. The stream waits meanwhile, so be brief."""
        with self._lock:
            self._advance_second()
            self._sum_queued()
            yield

    def _advance_second(self) -> None:
        if (second := int(self.now())) > self.second:
            self._sum_queued()
            self._check_model_drift()
            self.second = second

    def _sum_queued(self) -> None:
        queued, self._queued = self._queued, []
        guesses: Counter[str] = Counter()
        served, events, self._events = [], self._events, 0
        self.totals["events"] += events
        # An undo or a publication can renumber the labels, so only neighbours with equal labels are joined.
        for labels, neighbours in groupby(queued, itemgetter(0)):
            _, *columns = zip(*neighbours, strict=True)
            status, truths, answers = map(np.concatenate, columns)
            self.totals.update(count_statuses(status))
            counts = np.bincount(answers[has(status, *PREDICTED), 0] - NO_LABEL, minlength=len(labels) + 1)
            guesses.update(dict(zip(labels, counts[1:].tolist(), strict=True)))
            served.append(Served(labels, truths[truths != NO_LABEL], answers[truths != NO_LABEL]))
        if queued:
            self.guesses.update(guesses)
            if self.scoreboard.score(served):
                log.warning("drift: accuracy has fallen")
                self._note_drift("accuracy")

    def _check_model_drift(self) -> None:
        if (model := self.model) is None:
            return
        drifts = model.drifts
        if weakref.ref(model) != self._checked_model:
            self._checked_model, self._model_drifts = weakref.ref(model), drifts
        elif drifts > self._model_drifts:
            # The count dips when a batch is undone, so only a new high is news.
            log.warning("drift: the latest labels contradict the model", drifts=drifts)
            self._note_drift("model", drifts - self._model_drifts)
            self._model_drifts = drifts

    def _note_drift(self, source: str, count: int = 1) -> None:
        self.drifts[source] += count
        self.recent_drifts.append({"time": self.second, "source": source})

    def _note_dead(self, batch: Batch) -> None:
        self.dead.update(reason.cause for reason in batch.dead.values())
        for row in sorted(batch.dead)[-DEAD_LETTERS_KEPT:]:
            place = batch.origin(row).partition, batch.offsets[row]
            self.recent_dead.appendleft(dead_letter(self.second, batch.record(row), *batch.dead[row], *place))


def dead_letter(second: int, record: bytes | None, *facts: object) -> dict[str, Any]:
    """A dead letter as the dashboard shows it. `facts` are its cause, detail, partition and offset."""
    cause, detail, partition, offset = facts
    excerpt = (record or b"")[:EXCERPT_BYTES].decode(errors="replace")
    place = f"{partition}:{offset}"
    return {"time": second, "cause": cause, "detail": detail, "position": place, "excerpt": excerpt}
