"""Where a worker's model comes from: its own checkpoint, or failing that the log."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path

import msgspec
import structlog

from perceptide.clients.interface import Clients, Interrupted, OffsetGone
from perceptide.errors import PerceptideError
from perceptide.log.cursor import Cursor, taught_by
from perceptide.log.records import Header, Snapshot, outgoing, read_record
from perceptide.log.replica import NOWHERE, Replica
from perceptide.log.survey import Survey
from perceptide.log.topic import REPUBLISH, BrokenLog, LessonsLog
from perceptide.model.model import MODEL_VERSION, Model, check_version
from perceptide.settings import ModelSettings
from perceptide.state.checkpoint import DamagedCheckpoint
from perceptide.state.folder import StateFolder

log = structlog.get_logger()

Start = tuple[int, Header | Snapshot] | None
"""The offset and record from which a model can be built up: a periodic snapshot, or the log's header."""


def recover(
    group: str,
    folder: StateFolder,
    lessons: LessonsLog,
    clients: Clients,
    settings: Callable[[], ModelSettings],
) -> tuple[Replica, Path | None]:
    """A replica to follow the log with, and its checkpoint, if any. A new group begins with `settings`."""
    try:
        loaded = folder.load()
    except DamagedCheckpoint:
        if (replica := rebuild(lessons)) is None:
            raise
        log.warning("every checkpoint is damaged, so the model comes from the lessons log")
        return replica, None
    if loaded is None:
        return rebuild(lessons) or _begin_log(lessons, clients, settings()), None

    saved = Replica.from_checkpoint(loaded.model, loaded.extra)
    stranger = "it was not trained by a worker" if saved.cursor == NOWHERE else lessons.disowns(saved.cursor)
    if not stranger:
        return saved, loaded.path

    # Neither model may quietly stand in for the other, unless the user has published this very folder.
    del loaded, saved
    replica = rebuild(lessons)
    if replica and folder.checkpoints()[0].path.name in replica.cursor.sources:
        return replica, None
    raise PerceptideError(
        f"The model in {folder.path} is not that of the group {group!r}: {stranger}. "
        f"To make it the group's model, run\n"
        f"  perceptide publish --state {folder.path} --group {group} --brokers ...\n"
        "and start the worker again. To do without it, give the worker an empty --state folder."
    )


def rebuild(lessons: LessonsLog, make_room: Callable[[], None] = lambda: None) -> Replica | None:
    """The latest model that the log holds whole. None if the log has not begun."""
    start = lessons.span().start
    try:
        base, publications = _look_back(lessons)
        if publications:
            return _from_publication(lessons, base, *publications[-1], make_room)
        match base:
            case offset, Snapshot() as snapshot:
                if (replica := lessons.download(offset, snapshot, make_room)).cursor != NOWHERE:
                    return replica
            case offset, Header() as header:
                check_version(header.model_version)
                cursor = replace(_first_cursor(lessons, base), next=offset + 1)
                with suppress(ValueError):
                    return Replica(Model(msgspec.convert(header.settings, ModelSettings)), {}, cursor)
            case None if start == 0:
                return None
    except OffsetGone as error:
        if lessons.span().start > start:
            raise Interrupted("the lessons log was trimmed while it was being read") from error
    raise BrokenLog(
        f"The lessons topic {lessons.topic.name!r} was truncated: it begins at offset {start}, and holds no "
        f"snapshot of what came before. {REPUBLISH}"
    )


def _begin_log(lessons: LessonsLog, clients: Clients, settings: ModelSettings) -> Replica:
    with closing(clients.producer()) as producer:
        producer.send(outgoing(lessons.topic.name, Header(MODEL_VERSION, asdict(settings))))
        producer.flush()
    if replica := rebuild(lessons):
        return replica
    raise Interrupted("the header of the new lessons log cannot be read yet")


def _look_back(lessons: LessonsLog) -> tuple[Start, list[tuple[int, Snapshot]]]:
    """The newest periodic snapshot or else the header, and the publications that count since then.

    It looks back from the end in growing steps, and so reads little more than must be learned anyway.
    """
    start, _, end = lessons.span()
    base: Start = None
    periodic: list[tuple[int, Snapshot]] = []
    published: list[tuple[int, Snapshot]] = []
    floor, step = start, 256
    while end > floor:
        low = max(floor, end - step)
        headers = []
        for offset, _, key, value in lessons.read(low, end):
            match read_record(key, value):
                case Header() as header if start == 0:
                    headers.append((offset, header))
                case Snapshot() as snapshot:
                    (published if snapshot.published else periodic).append((offset, snapshot))
        base = headers[0] if headers else base
        floor = max([floor, *(snapshot.at for _, snapshot in periodic)])
        end, step = low, 2 * step
    base = next((found for found in periodic if found[1].at == floor), base)
    cursor, publications = _first_cursor(lessons, base), []
    for offset, snapshot in sorted(found for found in published if found[0] >= floor):
        if cursor.takes(snapshot):
            cursor = cursor.after(offset, 0, snapshot)
            publications.append((offset, snapshot))
    return base, publications


def _first_cursor(lessons: LessonsLog, base: Start) -> Cursor:
    start, now = lessons.span().start, int(time.time() * 1000)
    cursor = Cursor(lessons.topic.identity, start, covered_time=now)
    match base:
        case _, Snapshot(at=at) as snapshot:
            cursor = replace(
                cursor, next=max(start, at), covered=at, read_to=snapshot.read_to, marks=snapshot.marks
            )
    return replace(cursor, model_version=base[1].model_version) if base else cursor


def _from_publication(
    lessons: LessonsLog, base: Start, offset: int, publication: Snapshot, make_room: Callable[[], None]
) -> Replica:
    """The replica just after a publication. The lessons before it are read only for their input offsets."""
    survey = Survey(lessons, _first_cursor(lessons, base), dict(taught_by(base[1])) if base else {})
    for _ in survey.advance(offset + 1):
        pass
    return Replica(lessons.download(offset, publication, make_room).model, survey.learned_to, survey.cursor)
