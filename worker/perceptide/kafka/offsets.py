"""Where to resume each input partition, and the note that is committed with its offset."""

import re
from typing import NamedTuple

import structlog

from perceptide.engine.lesson import source_of
from perceptide.errors import PerceptideError
from perceptide.kafka.clients.interface import Committed, Span
from perceptide.kafka.follower import Follower
from perceptide.kafka.job import Job
from perceptide.kafka.topics import Topics

log = structlog.get_logger()

NOTE = re.compile(r"window=(\d+) input=(\S+) lessons=(\S+)")
SMALLEST_WINDOW_ENTRY = 64


class Resume(NamedTuple):
    window_start: int
    offset: int


def noted(topics: Topics, offset: int, window_start: int | None) -> Committed:
    window = offset if window_start is None else window_start
    return Committed(offset, f"window={window} input={topics.input.id} lessons={topics.lessons.id}")


def where_to_resume(
    job: Job, topics: Topics, follower: Follower, partition: int, committed: Committed | None, span: Span
) -> Resume:
    """The follower has caught up. Raises PerceptideError where going on would lose events or lessons."""
    where = f"partition {partition} of {job.input!r}"
    reset = (
        f"  kafka-consumer-groups.sh --group {job.group} --topic {job.input} "
        "--reset-offsets --to-earliest --execute"
    )
    learned_to = follower.engine.learned_to.get(source_of(topics.input.source, partition), 0)
    note = NOTE.fullmatch(committed.metadata) if committed else None

    if note and note[3] != topics.lessons.id and not follower.place.sources:
        raise PerceptideError(
            f"The lessons topic {topics.lessons.name!r} was re-created, so what the group learned from "
            f"{where} is missing from the model. Put a saved model back with `perceptide publish`, "
            "or start afresh under another --group."
        )
    if note and note[2] != topics.input.id:
        raise PerceptideError(
            f"The group's offset in {where} belongs to an earlier topic of that name. "
            f"Stop the group's workers, and reset it:\n{reset}"
        )
    offset = committed.offset if committed else max(span.start, learned_to)
    if max(offset, learned_to) > span.end:
        raise PerceptideError(
            f"The group has read {where} up to offset {max(offset, learned_to)}, but it now ends at "
            f"{span.end}: it was truncated, and new labels would be taken for old ones. "
            "Re-create the topic, or `perceptide publish` the model to another --group."
        )
    if offset < span.start:
        if not job.skip_lost_input:
            raise PerceptideError(
                f"Offsets {offset} to {span.start - 1} of {where} were deleted before the group read them. "
                "Lengthen the topic's retention, and start the worker with --skip-lost-input to go on."
            )
        log.warning("skipped input that was deleted unread", partition=partition, lost=span.start - offset)
        offset = span.start

    if committed is None and learned_to:
        log.warning(
            "the group's offset has expired or was deleted: resuming after the last lesson, "
            "so unlabelled events since then may be predicted again",
            partition=partition,
            offset=offset,
        )
    elif offset < learned_to:
        log.warning(
            "the group was rewound: events are predicted again, but not learned again",
            partition=partition,
            offset=offset,
            learned_to=learned_to,
        )
    if note:
        window_start = int(note[1])
    else:
        # An operator's reset wipes the note. Reading too much again is harmless: the window drops the excess.
        most = job.window_settings.size // topics.input.partitions // SMALLEST_WINDOW_ENTRY
        window_start = offset - most if learned_to else offset
    return Resume(max(span.start, window_start), offset)
