"""Making a saved model a group's model, or changing the one that it has, with nothing lost by accident."""

import secrets
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import structlog

from perceptide.clients.interface import Clients, Interrupted, OffsetGone
from perceptide.errors import PerceptideError
from perceptide.log.cursor import Cursor
from perceptide.log.follower import Follower
from perceptide.log.history import Edit, Timeline
from perceptide.log.records import PUBLISHED_CHUNK, Snapshot, now
from perceptide.log.recovery import rebuild
from perceptide.log.replay import Replay
from perceptide.log.replica import Replica
from perceptide.log.rewriting import CHANGED_MEANWHILE, encode_history
from perceptide.log.survey import Survey
from perceptide.log.topic import BrokenLog, LessonsLog, open_lessons, open_writer
from perceptide.model.changes import Changes
from perceptide.model.model import MODEL_VERSION, Model
from perceptide.settings import lessons_topic
from perceptide.state.checkpoint import checkpoint_bytes
from perceptide.state.folder import StateFolder

log = structlog.get_logger()


@dataclass(frozen=True)
class Request:
    group: str
    folder: StateFolder | None
    """Without one, the changes are made to the group's current model."""
    at: datetime | None
    changes: Changes
    force: bool = False


def publish(clients: Clients, request: Request, announce: Callable[[Model | None, Model], None]) -> Model:
    """Write the requested model to the log, and return it. Every worker takes it up at the same offset.

    `announce` gets the group's current model, if any, and the new one, before the check for lost labels.
    """
    group, folder = request.group, request.folder
    newest = folder.checkpoints()[:1] if folder else []
    saved = _load(folder, None) if folder else None
    try:
        with closing(clients.admin()) as admin:
            topic = open_lessons(admin, lessons_topic(group))
            if admin.span(topic.name, 0).end == 0:
                log.warning("no worker has run in this group yet; start them with this --group", group=group)
            with closing(clients.reader(topic.name, group)) as reader:
                lessons = LessonsLog(topic, admin, reader, lambda: None, None)
                new, fields = _prepare(lessons, request, saved, announce)
                source = newest[0].path.name if newest else ""
                changes = request.changes
                edit = Edit(new.model.settings, dict(changes.renames), changes.drops)
                if "at" not in fields:
                    write_publication(clients, lessons, new, source=source)
                elif changes.settings.get("encoder") and "moment" not in fields:
                    encode_history(clients, lessons, edit, fields["at"])
                else:
                    key = write_publication(clients, lessons, new, source=source, edit=asdict(edit), **fields)
                    _check_taken(lessons, fields["at"], key)
    except (Interrupted, OffsetGone) as error:
        raise PerceptideError(
            f"Publishing was interrupted: {error}. The group has either the whole model or none of it. "
            "Run the command again."
        ) from error
    log.info("published", group=group, source=str(folder.path if folder else topic.name))
    return new.model


def write_publication(clients: Clients, lessons: LessonsLog, replica: Replica, **fields: Any) -> str:
    """Publish a model, with these further fields of its `Snapshot`. Returns the `chunk_key`."""
    snapshot = Snapshot(
        MODEL_VERSION,
        PUBLISHED_CHUNK + secrets.token_hex(8),
        0,
        replica.learned_to,
        time=now(),
        read_to=replica.cursor.read_to,
        **fields,
    )
    with (
        replica.model.freeze() as frozen,
        open_writer(clients, lessons.admin, lessons.topic.name, lessons.tick) as writer,
    ):
        writer.finish(snapshot, checkpoint_bytes(frozen, {}))
    return snapshot.chunk_key


def _check_taken(lessons: LessonsLog, at: int, chunk_key: str) -> None:
    survey = Survey(lessons, Cursor(lessons.topic.identity, at, model_version=MODEL_VERSION))
    for _, record in survey.advance(lessons.span().end):
        if isinstance(record, Snapshot) and record.chunk_key == chunk_key and not survey.cursor.takes(record):
            raise PerceptideError(CHANGED_MEANWHILE)


def _load(folder: StateFolder, at: datetime | None) -> Replica:
    if loaded := folder.load(at):
        return Replica.from_checkpoint(loaded.model, loaded.extra)
    if at and (kept := folder.checkpoints()):
        raise PerceptideError(
            f"No checkpoint in {folder.path} is as old as {at.isoformat()}. The oldest is from "
            f"{kept[-1].time.isoformat()}; `perceptide inspect` lists them all."
        )
    raise PerceptideError(
        f"There is no saved model in {folder.path}. Train one with `perceptide train FILE --state DIR`."
    )


def _prepare(
    lessons: LessonsLog,
    request: Request,
    saved: Replica | None,
    announce: Callable[[Model | None, Model], None],
) -> tuple[Replica, dict[str, Any]]:
    """What to publish, and its `Snapshot`'s further fields. Raises if labels would be lost unasked."""
    changes = request.changes
    current, is_from_folder = _current(lessons, request, saved)
    # Changes to a worker's own latest model are no rollback, so they must not cost the labels since.
    is_changed = any(changes.alter(one.model) for one in (saved, current) if one)
    fields: dict[str, Any] = {}
    if request.at and current and (is_from_folder or not saved) and (base := _replayed(lessons, request)):
        fields = {"at": base.cursor.next, "moment": _milliseconds(request.at)}
    elif not saved or (is_from_folder and is_changed and not request.at):
        if (base := current) is None:
            raise PerceptideError(
                f"The group {request.group!r} has no model to change. Name one with --state."
            )
        fields = {"at": base.cursor.next}
    else:
        assert request.folder
        base = _load(request.folder, request.at) if request.at else saved
    # Another group's input offsets and ledger do not apply to this group's events.
    if base.cursor.topic != lessons.topic.name:
        base = Replica(base.model)
        base.model.clear_ledger()
    earlier = [base.model, *([current.model] if current else [])]
    changes.check_names(earlier)
    model = changes.applied_to(base.model) if changes.alter(base.model) else base.model
    announce(current.model if current else None, model)
    for before in () if request.force else reversed(earlier):
        _refuse_loss(before, model, changes)
    return Replica(model, base.learned_to, base.cursor), fields


def _replayed(lessons: LessonsLog, request: Request) -> Replica | None:
    """The group's model as of `request.at`. None if only a checkpoint in the folder can reach that far."""
    assert request.at
    timeline = Timeline(lessons)
    if history := timeline.moment(_milliseconds(request.at)):
        (replay := Replay(lessons, history)).run()
        return Replica(replay.model, timeline.survey.learned_to, timeline.survey.cursor)
    if request.folder:
        return None
    raise PerceptideError(
        f"{request.at.isoformat()} is older than the lessons log, which reaches back to "
        f"{datetime.fromtimestamp(timeline.earliest / 1000, UTC).isoformat()}. "
        "Choose a later time, or give --state a folder that has an older checkpoint."
    )


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def _current(lessons: LessonsLog, request: Request, own: Replica | None) -> tuple[Replica | None, bool]:
    """The group's model, if the log has one, and whether `own`, the folder's newest, leads to it."""
    try:
        if lessons.span().end == 0:
            return None, False
        if own and not lessons.disowns(own.cursor):
            assert request.folder
            return Follower(_load(request.folder, None), lessons).resume(), True
        rebuilt = rebuild(lessons)
        return rebuilt and Follower(rebuilt, lessons).resume(), False
    except BrokenLog:
        if request.folder is None:
            raise
    except OffsetGone:
        raise
    except PerceptideError as error:
        if not (request.force and request.folder):
            raise PerceptideError(
                f"{error}\nPublishing reads the group's model to see what it would replace, with Read on "
                f"{lessons.topic.name!r} and on the group. To replace it unseen, give --state and --force."
            ) from error
    return None, False


def _refuse_loss(before: Model, after: Model, changes: Changes) -> None:
    if before.label_counts and not after.label_counts:
        raise PerceptideError(
            f"Nothing was published: a model that has learned {before.learned:,} events would be replaced by "
            "one that has learned nothing. Choose another --state or a later --at, or add --force."
        )
    if lost := changes.lost_labels(before, after):
        named = ", ".join(f"{label!r} ({count:,} events)" for label, count in lost.items())
        raise PerceptideError(
            f"Nothing was published: the new model lacks what was learned about {named:.500}. Keep a label "
            "under another name with --rename OLD=NEW, or give it up with --drop LABEL or --force."
        )
