"""The group's input offsets: their metadata, their copy in the lessons log, and where to resume from."""

import re
import time
from typing import NamedTuple

import structlog

from perceptide.clients.interface import Admin, Committed, Span, Topic, TransactionalProducer
from perceptide.errors import PerceptideError
from perceptide.kafka.job import Job
from perceptide.kafka.topics import Topics
from perceptide.labels.window import reach
from perceptide.log.records import Progress, commit_record
from perceptide.log.replica import Replica

log = structlog.get_logger()

PROGRESS_SECONDS = 600
METADATA = re.compile(
    r"window=(\d+) input=(\S+) lessons=(\S+)(?: reached=(\d+) taught=(\d+) published=(\d+))?"
)


class OffsetMetadata(NamedTuple):
    """What is committed beside an offset. Release 0.1 wrote nothing after `lessons`."""

    window_start: int
    input: str
    """The input topic's id."""
    lessons: str
    """The lessons topic's id."""
    reached: int
    """The `Cursor.changed` of the worker that committed."""
    taught: int
    """The input offset after the worker's last lesson, which it may not yet have read back from the log."""
    published: int
    """The `Cursor.published` of the worker that committed."""
    complete: bool
    """False for the metadata of release 0.1, whose missing numbers read as 0."""

    @classmethod
    def of(cls, committed: Committed) -> OffsetMetadata | None:
        """None for an offset that an operator has set."""
        if not (found := METADATA.fullmatch(committed.metadata)):
            return None
        window, input, lessons, reached, taught, published = found.groups("0")
        return cls(int(window), input, lessons, int(reached), int(taught), int(published), bool(found[4]))


def window_size(job: Job, topics: Topics) -> int:
    """The bytes of each partition's window. Half of `--window-size` is left for looking up older texts."""
    return job.window_settings.size // 2 // sum(topic.partitions for topic in topics.sources)


class GroupOffsets:
    """A worker's offsets in one topic, as the broker has them and as the lessons log does.

    The log's copy does not expire. It has only offsets that are committed, so a late record does no harm.
    """

    def __init__(self, job: Job, topic: Topic, topics: Topics, replica: Replica) -> None:
        self._job, self._input, self._lessons, self._replica = job, topic, topics.lessons, replica
        self._reach = reach(window_size(job, topics))
        self._unlogged: dict[str, int] = {}
        self._logged_at = time.monotonic()
        self._begun = False

    def to_commit(self, window: range, taught: int) -> Committed:
        """The offset at which a partition's window stops, with its `OffsetMetadata`."""
        cursor = self._replica.cursor
        return Committed(
            window.stop,
            f"window={window.start} input={self._input.id} lessons={self._lessons.id} "
            f"reached={cursor.changed} taught={taught} published={cursor.published}",
        )

    def check_log(self, partition: int, metadata: OffsetMetadata) -> None:
        """Raise PerceptideError if the log, read to its end, lacks what an offset's metadata says it had.

        A model that was published since then is the operator's answer to any loss.
        """
        cursor = self._replica.cursor
        learned_to = self._replica.learned_to.get(self._input._replace(id=metadata.input).key(partition), 0)
        if metadata.lessons != self._lessons.id:
            if cursor.sources:
                return
            cause = "was re-created"
        elif cursor.published <= metadata.published and (
            cursor.changed < metadata.reached or learned_to < metadata.taught
        ):
            cause = "has lost records, as when a broker loses its disk"
        else:
            return
        raise PerceptideError(
            f"The lessons topic {self._lessons.name!r} {cause}, so what the group had learned when it last "
            f"read partition {partition} of {self._input.name!r} is missing from the model. Stop the group's "
            "workers, and put the model of the best state folder back:\n"
            f"  perceptide publish --state DIR --group {self._job.group} --brokers ...\n"
            "Or start afresh under another --group."
        )

    def where_to_resume(self, partition: int, committed: Committed | None, span: Span) -> range:
        """The offsets from which to rebuild a partition's window. Reading goes on where they stop.

        The replica must have caught up. Raises PerceptideError where going on would lose events or lessons.
        """
        where = f"partition {partition} of {self._input.name!r}"
        learned_to = self._replica.learned_to.get(self._input.key(partition), 0)
        logged = self._logged(partition)
        metadata = OffsetMetadata.of(committed) if committed else None

        if metadata and metadata.input != self._input.id:
            raise PerceptideError(
                f"The group's offset in {where} belongs to an earlier topic of that name. "
                "Stop the group's workers, and reset it:\n"
                f"  kafka-consumer-groups.sh --group {self._job.group} --topic {self._input.name} "
                "--reset-offsets --to-earliest --execute"
            )
        offset = committed.offset if committed else span.start if logged is None else logged
        if max(offset, learned_to) > span.end:
            raise PerceptideError(
                f"The group has read {where} up to offset {max(offset, learned_to)}, but it now ends at "
                f"{span.end}: it was truncated, and new labels would be taken for old ones. "
                "Re-create the topic, or `perceptide publish` the model to another --group."
            )
        if committed is None and logged:
            log.warning(
                "the group has no offset here, as when it has expired: resuming where the lessons log says, "
                "so after a crash the last unlabelled events may be predicted again",
                partition=partition,
                offset=offset,
            )
        if offset < span.start:
            if not self._job.skip_lost_input:
                fact = (
                    "before the group read them"
                    if committed
                    else "and the group has no record of reading them"
                )
                raise PerceptideError(
                    f"Offsets {offset} to {span.start - 1} of {where} were deleted {fact}. "
                    "Lengthen the topic's retention, and start the worker with --skip-lost-input to go on."
                )
            log.warning(
                "skipped input that was deleted unread", partition=partition, lost=span.start - offset
            )
            offset = span.start
        if offset < learned_to:
            log.warning(
                "the group was rewound: events are predicted again, but not learned again",
                partition=partition,
                offset=offset,
                learned_to=learned_to,
            )

        # An operator's reset wipes the metadata. Reading too much is harmless: the window drops the excess.
        window_start = metadata.window_start if metadata else 0 if logged else offset
        earliest = offset - 1 - self._reach
        return range(max(span.start, earliest, window_start), offset)

    def is_new(self) -> bool:
        """Whether the lessons log knows of no commit by the group on any partition of this input topic."""
        return all(self._logged(partition) is None for partition in range(self._input.partitions))

    def _logged(self, partition: int) -> int | None:
        """How far the lessons log says that the group has read. None if the group is new to the input."""
        key, read_to, learned_to = (
            self._input.key(partition),
            self._replica.cursor.read_to,
            self._replica.learned_to,
        )
        # Partitions that the first progress record does not name were added later, and began at 0.
        if key in read_to or key in learned_to or self._input.key(0) in read_to:
            return max(read_to.get(key, 0), learned_to.get(key, 0))
        return None

    def begin(self, admin: Admin, producer: TransactionalProducer) -> None:
        """Before a group's first commit, record where every partition of its input begins.

        From then on, input that is deleted unread cannot be mistaken for input from before the group's time.
        """
        topic = self._input
        if not self._begun and topic.key(0) not in self._replica.cursor.read_to:
            starts = {topic.key(at.partition): admin.span(*at).start for at in topic.all_partitions()}
            commit_record(producer, self._lessons.name, Progress(starts))
        self._begun = True

    def advance(self, partition: int, committed: int) -> None:
        self._unlogged[self._input.key(partition)] = committed

    def log_if_due(self, producer: TransactionalProducer) -> None:
        if time.monotonic() - self._logged_at >= PROGRESS_SECONDS:
            self.log_progress(producer)

    def log_progress(self, producer: TransactionalProducer) -> None:
        if any(offset > self._replica.cursor.read_to.get(key, -1) for key, offset in self._unlogged.items()):
            commit_record(producer, self._lessons.name, Progress(self._unlogged))
        self._unlogged, self._logged_at = {}, time.monotonic()
