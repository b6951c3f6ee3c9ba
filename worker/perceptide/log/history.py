"""Which of the labels in the lessons log lead to the group's model, now or at an earlier moment."""

from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from perceptide.log.cursor import Cursor
from perceptide.log.records import PERIODIC_CHUNK, PUBLISHED_CHUNK, Base, Deleted, Header, Snapshot
from perceptide.log.survey import Survey
from perceptide.log.topic import REPUBLISH, BrokenLog, Entry, LessonsLog
from perceptide.model.changes import Changes
from perceptide.model.model import Model, check_version
from perceptide.settings import ModelSettings

NEVER = 2**62


@dataclass(frozen=True)
class Edit:
    """A published change, with the resulting settings, so that a replay needs no encoder to repeat it."""

    settings: ModelSettings
    renames: dict[str, str]
    drops: tuple[str, ...]

    def new_name(self, label: str) -> str | None:
        return Changes({}, self.renames, self.drops).new_name(label)

    def applied_to(self, model: Model) -> Model:
        if not (self.renames or self.drops) and self.settings == model.settings:
            return model
        return model.with_settings(self.settings, list(map(self.new_name, model.labels)))


class Stretch(NamedTuple):
    """The lessons between two offsets or, with a `copies_key`, the copies that a rewrite made there."""

    start: int
    end: int = NEVER
    copies_key: str | None = None
    until: int = NEVER
    """Labels that were learned after this time are not part of it."""
    edits: int = 0
    """How many of the history's edits came before it."""


@dataclass(frozen=True)
class History:
    """A model in the log, the labels that were learned on top of it, and the edits that were published."""

    base: Base | Header
    stretches: tuple[Stretch, ...]
    edits: tuple[Edit, ...] = ()
    earlier: tuple[Stretch, ...] = ()
    """Labels that the base has learned, although the log still has them."""

    @property
    def time(self) -> int:
        """The earliest moment that a replay can reach."""
        return self.base.time if isinstance(self.base, Base) else 0

    @property
    def has_older_labels(self) -> bool:
        return isinstance(self.base, Base) and self.base.has_older_labels

    def load_base(self, lessons: LessonsLog) -> Model:
        if isinstance(self.base, Base):
            return lessons.load(self.base.chunk_key, self.base.first, self.base.end)[0]
        check_version(self.base.model_version)
        return Model(msgspec.convert(self.base.settings, ModelSettings))

    def ended(self, offset: int, time: int = NEVER) -> Self:
        """The history without the labels from `offset` on, or those learned after `time`."""
        cut = (one._replace(end=min(one.end, offset), until=min(one.until, time)) for one in self.stretches)
        return replace(self, stretches=tuple(cut))

    def resumed(self, offset: int, edit: Edit) -> Self:
        """The history with this edit, and then with the lessons from `offset` on."""
        every = (*self.edits, edit)
        return replace(
            self,
            stretches=(*self.ended(offset).stretches, Stretch(offset, edits=len(every))),
            edits=every,
        )


class Timeline:
    """The group's history at each moment that the log still covers. Making one reads the whole log."""

    def __init__(self, lessons: LessonsLog) -> None:
        self._lessons, self.start = lessons, lessons.span().start
        self.survey = Survey(lessons, Cursor(lessons.topic.identity, self.start))
        self._notices: deque[tuple[int, NDArray[np.int64]]] = deque()
        self.copies_keys: set[str] = set()
        self.chunk_keys: dict[str, int] = {}
        """The offset of the last chunk under each key."""
        self._snapshots: list[tuple[int, Entry, Snapshot | Header]] = []
        """The header and the snapshots that count, as (offset at which it takes effect, entry, record)."""
        self.advance()

    @property
    def end(self) -> int:
        return self.survey.cursor.next

    @property
    def publications(self) -> list[Snapshot]:
        return [one for _, _, one in self._snapshots if isinstance(one, Snapshot) and one.published]

    @property
    def snapshot_times(self) -> list[int]:
        """The times of the bases at which the log can be trimmed, oldest first."""
        return sorted(time for _, time in self.survey.cursor.marks.bases)

    def advance(self) -> None:
        """Read on to the log's end."""
        for entry, record in self.survey.advance(self._lessons.span().end):
            match record:
                case Header() if self.start == 0 and not self._snapshots:
                    self._snapshots.append((entry.offset, entry, record))
                case Snapshot(published=False) if record.at >= self.start:
                    self._snapshots.append((record.at - 1, entry, record))
                case Snapshot() if self.survey.cursor.takes(record):
                    self._snapshots.append((entry.offset, entry._replace(value=None), record))
                    self.copies_keys |= {record.rewrite.copies_key} if record.rewrite else set()
                case Deleted(ids, "notice"):
                    self._notices.append((entry.offset, np.array(ids, np.int64)))
                    while self._notices and self._notices[0][0] < self.survey.cursor.marks.cleared:
                        self._notices.popleft()
                case None if (key := (entry.key or b"").decode(errors="replace")).startswith(
                    (PERIODIC_CHUNK, PUBLISHED_CHUNK)
                ):
                    self.chunk_keys[key] = entry.offset

    def noticed(self, start: int = 0) -> NDArray[np.int64]:
        """The hashes of the ids in the delete notices, from this offset on, that have yet to be obeyed."""
        start = max(start, self.survey.cursor.marks.cleared)
        return np.unique(
            np.concatenate([np.empty(0, np.int64), *(ids for at, ids in self._notices if at >= start)])
        )

    def everything(self) -> list[Stretch]:
        """All labels in the log, whether or not they lead to the group's model."""
        return [Stretch(self.start, self.end, key) for key in (None, *self.copies_keys)]

    def history(self) -> History:
        """The history of the group's current model. Raises BrokenLog if the log holds no base for it."""
        if phases := self._phases():
            return phases[-1][1].ended(self.end)
        raise BrokenLog(
            f"The lessons topic {self._lessons.topic.name!r} begins at offset {self.start}, and holds no "
            f"model to start from. {REPUBLISH}"
        )

    def moment(self, time: int) -> History | None:
        """The history as it was at this time, less what was forgotten since. None if that is too long ago."""
        found = _at_moment(self._phases(), time)
        return found and found.ended(self.end)

    @property
    def earliest(self) -> int:
        return min((since for since, _ in self._phases()), default=0)

    def _phases(self) -> list[tuple[int, History]]:
        """Each history that the group has had, oldest first, as (time at which it began, history)."""
        phases: list[tuple[int, History]] = []
        for _, entry, record in sorted(self._snapshots, key=lambda found: found[0]):
            if isinstance(record, Header):
                phases.append((0, History(record, (Stretch(entry.offset + 1),))))
            elif record.rewrite:
                history = self._rewritten(entry, record)
                phases = [(history.time, history)]
            elif found := self._after(phases, entry, record):
                phases.append((record.time or entry.time, found))
        return phases

    def _after(self, phases: list[tuple[int, History]], entry: Entry, snapshot: Snapshot) -> History | None:
        """The history that a snapshot begins, if it begins one."""
        before = phases[-1][1] if phases else None
        if before and (snapshot.upgrade or not snapshot.published):
            return None
        if snapshot.edit is not None:
            kept = before if snapshot.moment is None else _at_moment(phases, snapshot.moment)
            if kept:
                return kept.resumed(snapshot.at, msgspec.convert(snapshot.edit, Edit))
        if snapshot.at < 0:
            base = _base_of(entry, snapshot, has_older_labels=bool(snapshot.learned_to))
            return History(base, (Stretch(entry.offset + 1),)) if snapshot.first >= self.start else None
        earlier = before.ended(snapshot.at).stretches if before else (Stretch(self.start, snapshot.at),)
        return History(
            _base_of(entry, snapshot, has_older_labels=True),
            (Stretch(snapshot.at),),
            earlier=() if snapshot.moment else tuple(one._replace(edits=0) for one in earlier),
        )

    def _rewritten(self, entry: Entry, snapshot: Snapshot) -> History:
        assert snapshot.rewrite
        for base in snapshot.rewrite.bases:
            if base.first >= self.start:
                copies = Stretch(base.end, entry.offset, snapshot.rewrite.copies_key)
                return History(base, (copies, Stretch(snapshot.at)))
        return History(_base_of(entry, snapshot, has_older_labels=True), (Stretch(snapshot.at),))


def _at_moment(phases: list[tuple[int, History]], time: int) -> History | None:
    begun = [history for since, history in phases if since <= time]
    return begun[-1].ended(NEVER, time) if begun else None


def _base_of(entry: Entry, snapshot: Snapshot, *, has_older_labels: bool) -> Base:
    check_version(snapshot.model_version)
    return Base(
        snapshot.chunk_key, snapshot.first, entry.offset, snapshot.time or entry.time, has_older_labels
    )
