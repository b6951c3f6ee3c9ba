"""The engine with no broker: records in, predictions out.

Three threads overlap. One reads, the caller's prepares, and one answers and writes. Only the reader waits
for input, and it holds no state, so the loop can save or stop between any two batches.
"""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

import structlog

from perceptide.engine.engine import Batch, Engine
from perceptide.events.columns import Records
from perceptide.files.outputs import Outputs
from perceptide.files.summary import Summary
from perceptide.state.folder import StateFolder

_BATCHES_AHEAD = 2
_TICK_SECONDS = 0.1


class Pipe:
    def __init__(
        self,
        engine: Engine,
        outputs: Outputs,
        source: str,
        folder: StateFolder | None,
        stopping: Callable[[], bool],
    ) -> None:
        self._stopping = stopping
        self._engine = engine
        self._outputs = outputs
        self._folder = folder
        self._summary = Summary(source)
        self._counts = Counter(predictions=0, learned=0, late_labels=0, repeats=0)
        self._answers: deque[Future[None]] = deque()
        self._records_saved = 0

    def run(self, batches: Generator[Records, None, None], *, save_every: float | None = None) -> None:
        """Runs until the input ends or `stopping` says so, then saves. After an error it does not save."""
        saved_at = time.monotonic()
        with (
            ThreadPoolExecutor(1, "answer") as answerer,
            closing(_read_ahead(batches, self._stopping)) as arrivals,
        ):
            for records in arrivals:
                if records:
                    self._answers.append(answerer.submit(self._answer, self._engine.prepare(records)))
                self._wait(leave=_BATCHES_AHEAD if records else 0)
                if save_every is not None and time.monotonic() - saved_at >= save_every:
                    self._save_progress()
                    saved_at = time.monotonic()
            self._wait()
        self._summary.check()
        self._save()
        self._report()

    def _answer(self, batch: Batch) -> None:
        outcome = self._engine.answer(batch)
        try:
            self._outputs.write(outcome)
        except BrokenPipeError:
            if (
                not self._stopping()
            ):  # Ctrl-C ends the next command of a pipeline too. That must not stop the save.
                raise
        tally = outcome.tally
        self._summary.add(outcome.records, outcome.dead, tally.skipped)
        self._counts.update(
            predictions=len(outcome.rows),
            learned=tally.learned,
            late_labels=tally.late,
            repeats=tally.repeats,
        )

    def _wait(self, leave: int = 0) -> None:
        while len(self._answers) > leave:
            self._answers.popleft().result()

    def _save_progress(self) -> None:
        self._wait()  # The window, which is ahead of the model, must be saved at the same record.
        if self._summary.records > self._records_saved:
            self._save()

    def _save(self) -> None:
        if self._folder:
            with self._engine.model.freeze() as frozen:
                self._folder.save(frozen, window=self._engine.dump_window())
            self._records_saved = self._summary.records

    def _report(self) -> None:
        log = structlog.get_logger()
        self._summary.report()
        if self._counts["predictions"] and not self._engine.model.learned:
            log.warning(
                "The model has seen no label, so it could not answer. Load one with --state, "
                "or name the labels' field with --label-field"
            )
        log.info("Finished", **self._counts, set_aside=self._summary.dead.total())


def _read_ahead(
    batches: Generator[Records, None, None], stopping: Callable[[], bool]
) -> Generator[Records | None, None, None]:
    """The batches, read on another thread, with None at each tick that brings none."""
    arrived: queue.Queue[Records | Exception] = queue.Queue(_BATCHES_AHEAD)
    abandoned = threading.Event()

    def hand_over(item: Records | Exception) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                arrived.put(item, timeout=_TICK_SECONDS)
                return True
        return False

    def read() -> None:
        try:
            with closing(batches):
                for records in batches:
                    if not hand_over(records) or stopping():
                        break
            hand_over(StopIteration())
        except Exception as error:
            hand_over(error)

    # A daemon, since nothing can call it back from a read on a silent pipe.
    reader = threading.Thread(target=read, name="read", daemon=True)
    reader.start()
    try:
        while True:
            try:
                item = arrived.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                if stopping():
                    return
                yield None
                continue
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        abandoned.set()
        reader.join(2 * _TICK_SECONDS)  # Time to take the progress bar down.
