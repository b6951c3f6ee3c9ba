"""The worker's topics: finding them, and creating those that it may."""

from typing import NamedTuple

import structlog

from perceptide.clients.interface import Admin, Topic
from perceptide.clients.topics import find, find_or_create
from perceptide.errors import PerceptideError
from perceptide.kafka.job import Job
from perceptide.log.topic import check_lessons, open_lessons
from perceptide.settings import MEGABYTE, counts_topic, lessons_topic

log = structlog.get_logger()

# Whatever the input took, compressed perhaps, must fit with its key, its timestamp and our headers.
RESULTS_CONFIG = {
    "max.message.bytes": str(64 * MEGABYTE),
    "message.timestamp.after.max.ms": str(2**63 - 1),
}
COUNTS_CONFIG = {"cleanup.policy": "delete", "retention.ms": str(8 * 86_400_000)}
NO_COUNTS = "going on without the counts topic, so the dashboard shows only this worker's share"


class Topics(NamedTuple):
    input: Topic
    output: Topic
    dead_letters: Topic
    lessons: Topic
    labels: Topic | None = None
    counts: Topic | None = None
    """None where the worker may not write it."""

    @property
    def sources(self) -> list[Topic]:
        """The topics that the worker reads events from."""
        return [self.input, *filter(None, [self.labels])]


def open_topics(admin: Admin, job: Job) -> Topics:
    input = _find_source(admin, job.input, "input", "--input")
    labels = _find_source(admin, job.label_input, "label", "--label-input") if job.label_input else None
    return Topics(
        input,
        find_or_create(admin, job.output, input.partitions, RESULTS_CONFIG, input),
        find_or_create(admin, job.dead_letters, 1, RESULTS_CONFIG, input),
        open_lessons(admin, lessons_topic(job.group), input),
        labels,
        _open_counts(admin, counts_topic(job.output), input),
    )


def _open_counts(admin: Admin, name: str, input: Topic) -> Topic | None:
    try:
        return find_or_create(admin, name, 1, COUNTS_CONFIG, input)
    except PerceptideError as error:
        log.warning(NO_COUNTS, reason=str(error))
        return None


def _find_source(admin: Admin, name: str, kind: str, option: str) -> Topic:
    if (topic := find(admin, name)) is None:
        raise PerceptideError(
            f"The {kind} topic {name!r} does not exist. Check {option}, or create the topic: "
            "`perceptide feed` does."
        )
    return topic


def check_unchanged(admin: Admin, topics: Topics) -> None:
    """Stop if a topic was deleted or made again, or the lessons are no longer safe in theirs."""
    for topic in filter(None, topics):
        found = find(admin, topic.name)
        if found is None or found.id != topic.id:
            remedy = (
                "Put the model back with `perceptide publish --state DIR`, then start the worker again."
                if topic is topics.lessons
                else "Start the worker again: it keeps its model, and uses the new topic from its beginning."
            )
            raise PerceptideError(
                f"The topic {topic.name!r} was deleted or re-created while the worker ran. {remedy}"
            )
        if topic is topics.lessons:
            check_lessons(admin, found)
