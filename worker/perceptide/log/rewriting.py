"""Writing a group's history to the log again, with labels left out or with vectors added.

The labels are copied and learned again. One publication then makes both count, and the log is trimmed to
where the new history begins. So no later replay can revive a label that was left out.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import structlog

from perceptide.clients.interface import Clients, Denied, OffsetGone
from perceptide.errors import PerceptideError
from perceptide.log.current import CurrentLabels, current_labels
from perceptide.log.history import NEVER, Edit, Stretch, Timeline
from perceptide.log.lesson import Mask, Rows
from perceptide.log.records import (
    PUBLISHED_CHUNK,
    Base,
    Deleted,
    Rewrite,
    Snapshot,
    Waiting,
    WaitingLabel,
    in_portions,
    now,
)
from perceptide.log.replay import Replay
from perceptide.log.topic import LessonsLog, Writer, open_writer
from perceptide.log.waiting import WaitingList
from perceptide.model.model import MODEL_VERSION
from perceptide.state.checkpoint import checkpoint_bytes

log = structlog.get_logger()

ATTEMPTS = 5
PROGRESS_SECONDS = 10
CHANGED_MEANWHILE = (
    "Nothing was published, as the group's model was changed meanwhile. Run the command again."
)

Choice = Callable[[Rows], Mask]


class Overtaken(Exception):
    """Another publication came first, which makes this one void."""


def rewrite[Result](
    clients: Clients, lessons: LessonsLog, work: Callable[[Rewriter], Result], edit: Edit | None = None
) -> Result:
    """Call `work`, and again whenever a trim or a publication spoils it. May raise Interrupted."""
    for _ in range(ATTEMPTS):
        with (
            suppress(OffsetGone, Overtaken),
            open_writer(clients, lessons.admin, lessons.topic.name, lessons.tick) as writer,
            current_labels(lessons) as current,
        ):
            return work(Rewriter(lessons, writer, current, edit))
    raise PerceptideError("The lessons log kept changing, through trims or other publications. Try again.")


def encode_history(clients: Clients, lessons: LessonsLog, edit: Edit, at: int) -> None:
    """Publish an edit of the model at offset `at` that names an encoder, with vectors for all labels."""

    def work(rewriter: Rewriter) -> None:
        if rewriter.timeline.survey.cursor.marks.publication > at:
            raise PerceptideError(CHANGED_MEANWHILE)
        rewriter.keep_all()

    rewrite(clients, lessons, work, edit)


class Rewriter:
    """One attempt at a rewrite. Making one reads the log. Exhaust `sift`, and then `publish` or give up."""

    def __init__(
        self, lessons: LessonsLog, writer: Writer, current: CurrentLabels, edit: Edit | None
    ) -> None:
        self.timeline, self.writer = Timeline(lessons), writer
        history, end = self.timeline.history(), self.timeline.end
        self.replay = Replay(lessons, history.resumed(end, edit).ended(end) if edit else history)
        self._lessons, self._current, self._encodes = lessons, current, bool(edit)
        self._key = PUBLISHED_CHUNK + secrets.token_hex(8)
        self._bases: list[Base] = []
        self._kept = self._copied = 0

    def sift(self, is_dropped: Choice) -> Iterator[Rows]:
        """Yields the labels that are to be left out, the waiting ones too."""
        self._is_dropped = is_dropped
        for rows in self.replay.read(self.replay.history.stretches):
            dropped = is_dropped(rows)
            self._current.add(kept := rows.only(~dropped))
            self._kept += len(kept)
            yield rows.only(dropped)
        for rows in map(_as_rows, self._waiting()):
            yield rows.only(is_dropped(rows))

    def publish(self, is_dropped_if_new: Choice, *, erases: bool = False, clears: bool = False) -> bool:
        """Write and publish the new history. False if trimming the old one was denied, and left to workers.

        `is_dropped_if_new` sifts the labels that came since the log was read. With `erases`, workers delete
        their older checkpoints. `clears` marks the delete notices that were read as obeyed. Raises Overtaken.
        """
        timeline, replay, began = self.timeline, self.replay, now()
        surveyed, publication = timeline.end, timeline.survey.cursor.marks.publication
        self._told_at = time.monotonic()
        self._copy_history()

        # What came meanwhile is copied too, so that a trim among the copies cuts off no lesson that counts.
        timeline.advance()
        if timeline.survey.cursor.marks.publication != publication:
            raise Overtaken
        for rows in replay.read(
            [Stretch(surveyed, timeline.end, edits=len(replay.history.edits) - self._encodes)]
        ):
            replay.learn(self._copy(rows.only(~is_dropped_if_new(rows))))
        has_waiting = self._carry_waiting(is_dropped_if_new, began)
        snapshot = self._describe(has_waiting, erases, surveyed * clears)
        self.writer.write_records(timeline.survey.cursor.erasures())
        with replay.model.freeze() as frozen:
            self.writer.finish(snapshot, checkpoint_bytes(frozen, {}))
        timeline.advance()
        if not any(one.chunk_key == self._key for one in timeline.publications):
            raise Overtaken
        try:
            self._lessons.admin.delete_records(self._lessons.topic.name, 0, self._bases[0].first)
        except Denied:
            return False
        return True

    def keep_all(self) -> None:
        """Sift and publish, with nothing left out."""
        for _ in self.sift(_none):
            pass
        self.publish(_none)

    def met_other_chunks(self) -> bool:
        """Whether someone wrote a model among this rewrite's records, where the trim has left it."""
        chunks = self.timeline.chunk_keys.items()
        return any(last >= self._bases[0].first and not key.startswith(self._key) for key, last in chunks)

    def _copy_history(self) -> None:
        """Write the kept labels, with a base wherever the log had one, so that they expire as before."""
        replay = self.replay
        times = [when for when in self.timeline.snapshot_times if when > replay.history.time]
        self._write_base(replay.history.time)
        for read in replay.read(replay.history.stretches):
            rows = read.only(~self._is_dropped(read))
            is_current = self._current.mask(rows)
            while rows:
                is_early = np.logical_and.accumulate(np.array(rows.times) <= (times[0] if times else NEVER))
                replay.learn(self._copy(rows.only(is_early)).only(is_current[is_early]))
                rows, is_current = rows.only(~is_early), is_current[~is_early]
                if rows:
                    self._write_base(times[0])
                    times = [when for when in times if when >= rows.times[0]]
        if times:
            self._write_base(times[0])

    def _copy(self, rows: Rows) -> Rows:
        if self._encodes:
            rows.encode(self.replay.model)
        self.writer.write(f"{self._key}.copies", rows.records() if rows else ())
        self._copied += len(rows)
        if time.monotonic() - self._told_at >= PROGRESS_SECONDS:
            log.info("replaying the lessons log", labels=self._copied, of=max(self._kept, self._copied))
            self._told_at = time.monotonic()
        return rows

    def _write_base(self, when: int) -> None:
        key, has_older_labels = f"{self._key}.{len(self._bases)}", self.replay.history.has_older_labels
        with self.replay.model.freeze() as frozen:
            first = self.writer.write_chunks(key, checkpoint_bytes(frozen, {}))
        self._bases.append(Base(key, first, self.writer.end(), when, has_older_labels or bool(self._bases)))

    def _waiting(self) -> Iterator[list[WaitingLabel]]:
        marks = self.timeline.survey.cursor.marks
        if marks.has_waiting:
            with closing(WaitingList(self._lessons, marks, self.timeline.end)) as waiting:
                yield from in_portions(waiting.all())

    def _carry_waiting(self, is_dropped_if_new: Choice, began: int) -> bool:
        """Write the labels that still wait, less those to be left out. Returns whether there were any."""
        has_any = False
        for labels in self._waiting():
            rows = _as_rows(labels)
            is_gone = np.where(np.array(rows.times) <= began, self._is_dropped(rows), is_dropped_if_new(rows))
            if kept := [label for label, gone in zip(labels, is_gone, strict=True) if not gone]:
                self.writer.write_records([Waiting(kept, self._key)])
                has_any = True
        return has_any

    def _describe(self, has_waiting: bool, erases: bool, cleared: int) -> Snapshot:
        survey, at = self.timeline.survey, self.timeline.end
        marks = survey.cursor.marks.raised(asked=(at + 1) * has_waiting, resolved=at)
        marks = marks.raised(cleared=cleared, notice_time=now() if cleared else 0)
        # Open notices would otherwise go with the old history.
        noticed = in_portions(self.timeline.noticed(marks.cleared).tolist())
        self.writer.write_records(Deleted(some, "notice", marks.notice_time) for some in noticed)
        return Snapshot(
            MODEL_VERSION,
            self._key,
            0,
            dict(survey.learned_to),
            at=at,
            time=now(),
            read_to=survey.cursor.read_to,
            marks=replace(marks, bases=[]),
            edit={},
            rewrite=Rewrite(f"{self._key}.copies", self._bases, erases, survey.cursor.sources),
        )


def _none(rows: Rows) -> Mask:
    return np.zeros(len(rows), np.bool_)


def _as_rows(labels: list[WaitingLabel]) -> Rows:
    """Waiting labels in the form that a `Choice` takes."""
    return Rows(
        ids=[label.id for label in labels],
        texts=[""] * len(labels),
        labels=[label.label for label in labels],
        attributes={},
        labellers={row: label.labeller for row, label in enumerate(labels) if label.labeller},
        times=[label.since for label in labels],
    )
