"""Telling the operator about dead letters: in the log, and with a stop if a new group has nothing else."""

import time
import weakref
from collections.abc import Callable
from contextlib import closing

import structlog

from perceptide.clients.interface import Admin, Clients, Topic
from perceptide.clients.topics import Tick, scan
from perceptide.engine.prepare import Preparer
from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch, Cause, Status, unmatched
from perceptide.events.values import misplaced_text
from perceptide.files.summary import Summary
from perceptide.kafka.job import Job
from perceptide.model.model import Model
from perceptide.settings import MAX_LABELS, RegistrySettings

log = structlog.get_logger()

REPORT_SECONDS = 60
SAMPLE_RECORDS = 1000
LEAST_OF_A_PARTITION = 10


class DeadLetterLog:
    """Logs each reason at once, and then at most once a minute, with a count and the first example."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._unreported = Summary("the input")
        self._quiet_until: dict[Cause | None, float] = {}
        self._model: weakref.ref[Model] | None = None
        self._refused = 0

    def add(self, batch: Batch) -> None:
        """Count a committed batch's dead letters."""
        self._unreported.add(batch)

    def report(self, *, final: bool = False) -> None:
        unreported = self._unreported
        for cause in [cause for cause in unreported.dead if self._is_due(cause) or final]:
            count, (partition, offset, detail, _) = unreported.dead.pop(cause), unreported.first.pop(cause)
            first = f"{partition}:{offset}"
            log.warning("wrote dead letters", reason=cause.value, count=count, first=first, detail=detail)

    def report_refusals(self, model: Model) -> None:
        """Log the labels that passed a worker's checks, but that the model refused once they were committed.

        That happens when workers take the last free labels at the same time, or a publication narrows them.
        """
        if weakref.ref(model) != self._model:
            self._model, self._refused = weakref.ref(model), model.refused
        elif model.refused > self._refused and self._is_due(None):
            log.error(
                f"the model refused labels in the lessons topic: it holds at most {MAX_LABELS:,} labels, "
                "and only those that --labels allows",
                count=model.refused - self._refused,
            )
            self._refused = model.refused

    def _is_due(self, subject: Cause | None) -> bool:
        now = self._clock()
        if now < self._quiet_until.get(subject, now):
            return False
        self._quiet_until[subject] = now + REPORT_SECONDS
        return True


def check_waiting_input(
    clients: Clients, admin: Admin, job: Job, topic: Topic, preparer: Preparer, tick: Tick
) -> None:
    """Raise PerceptideError if the first 1,000 records of the input would all be dead letters.

    The sample spans all partitions, so that all workers agree. `preparer` must not be used afterwards.
    """
    spans = {at: admin.span(*at) for at in topic.all_partitions()}
    if sum(span.stable - span.start for span in spans.values()) < SAMPLE_RECORDS:
        return
    summary = Summary(f"the first records of the topic {topic.name!r}")
    with closing(clients.reader(topic.name, job.group)) as reader:
        for at, span in spans.items():
            wanted = max(SAMPLE_RECORDS - summary.records, LEAST_OF_A_PARTITION)
            for batch in scan(reader, at, span.start, span.stable, tick):
                prepared = preparer.prepare(batch.head(wanted))
                summary.add(_without_misread(prepared, job.input_settings.registry))
                if summary.usable or summary.skipped:
                    return
                if (wanted := wanted - len(batch)) <= 0:
                    break
    if summary.records >= SAMPLE_RECORDS:
        fixed = " A group keeps its first --labels and --multi-label, so give others with another --group."
        raise PerceptideError(
            f"{summary.describe_dead()}\nNothing was committed. Correct the options, or start with "
            "--accept-dead-letters to set these records aside and go on."
            + (fixed if summary.dead.keys() & {Cause.UNKNOWN_LABEL, Cause.BAD_LABEL} else "")
        )


def _without_misread(batch: Batch, registry: RegistrySettings | None) -> Batch:
    """Refuse the events whose text is in another field: they look like late labels, and wait in vain."""
    values = batch.values
    if registry:
        from perceptide.events.registry.reading import as_json

        values, _ = as_json(values, registry)
    for row in batch.rows(Status.WAITING).tolist():
        if misplaced_text(values[row]):
            batch.refuse(row, unmatched(batch.id_at(row), "came before it"))
    return batch
