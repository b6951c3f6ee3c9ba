"""A reader's place in the lessons log, and how each record other than a lesson changes what it knows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from perceptide.log.marks import Marks
from perceptide.log.records import (
    Cleared,
    Deleted,
    Offsets,
    Progress,
    Record,
    Resolved,
    Snapshot,
    Waiting,
    furthest,
    in_portions,
)

SOURCES_KEPT = 16


@dataclass(frozen=True)
class Cursor:
    """How far a model has followed a log, and what it noticed on the way. Saved with the model."""

    log: str
    """The lessons topic's `identity`."""
    next: int
    last: int = -1
    digest: str = ""
    """The hash of the record at `last`, to detect a log that lost its tail and has grown again since."""
    changed: int = 0
    """The offset after the last record that changed the model or the waiting labels."""
    covered: int = 0
    """The offset of the model in the newest periodic snapshot or rewrite."""
    covered_time: int = 0
    volume: int = 0
    """Bytes of lessons so far."""
    covered_volume: int = 0
    publishing: int = 0
    """The timestamp of the latest chunk of an unfinished publication, or 0."""
    sources: list[str] = field(default_factory=list)
    """The `Snapshot.source` of each of the latest publications."""
    published: int = 0
    """The `Snapshot.time` of the latest publication."""
    read_to: Offsets = field(default_factory=dict)
    """The furthest offsets that any `Progress` record has named."""
    model_version: int = 1
    """The version of the group's model here. No worker serves until that is its own."""
    marks: Marks = field(default_factory=Marks)
    erased: dict[str, int] = field(default_factory=dict)
    """When `forget` erased each id, by its hash in decimal. The input topic may still have those texts."""

    @property
    def topic(self) -> str:
        return self.log.rpartition("@")[0]

    def takes(self, snapshot: Snapshot) -> bool:
        """Whether the snapshot, coming next, replaces the group's model.

        One that was made from the group's model does not if another came meanwhile, as it would undo that.
        """
        if snapshot.upgrade:
            return self.model_version < snapshot.model_version
        return snapshot.published and (snapshot.edit is None or self.marks.publication <= snapshot.at)

    def after(self, offset: int, time: int, record: Record | None) -> Self:
        """The cursor updated with the record at `offset`. The caller advances `next`."""
        marks = self.marks
        match record:
            case Snapshot() if self.takes(record):
                return self._after_publication(offset, record)
            case Snapshot(published=True):
                return replace(self, publishing=0)
            case Snapshot(at=at):
                return self._after_periodic(time, record) if at >= self.covered else self
            case Progress(read_to):
                return replace(self, read_to=furthest(self.read_to, read_to))
            case Waiting(carried_by=""):
                return replace(self, changed=offset + 1, marks=marks.raised(asked=offset + 1))
            case Resolved(before=before, tried=tried):
                return replace(self, marks=marks.raised(resolved=before, tried=tried))
            case Deleted(ids, "erased", when):
                erased = self.erased | {key: max(when, self.erased.get(key, 0)) for key in map(str, ids)}
                return replace(self, erased=erased, marks=marks.raised(deleted_time=when))
            case Deleted(kind=kind, time=when):
                if kind == "notice":
                    marks = marks.raised(noticed=offset + 1, notice_time=0 if marks.has_notices else when)
                return replace(self, marks=marks.raised(deleted_time=when))
            case Cleared(before):
                return replace(self, marks=marks.raised(cleared=before, notice_time=time))
        return self

    def erasures(self) -> Iterator[Deleted]:
        """`erased` as records. They are written again with each new base, so that no trim loses them."""
        by_time = defaultdict(list)
        for key, time in self.erased.items():
            by_time[time].append(int(key))
        return (Deleted(some, "erased", time) for time, ids in by_time.items() for some in in_portions(ids))

    def _after_periodic(self, time: int, snapshot: Snapshot) -> Self:
        marks = self.marks.raised(**vars(snapshot.marks))
        # A trim at a snapshot from before the last publication might cut off a part of that publication.
        if snapshot.at >= marks.publication:
            marks = marks.raised(bases=[(snapshot.at, time)])
        read_to = furthest(self.read_to, snapshot.read_to)
        return replace(
            self,
            covered=snapshot.at,
            covered_time=time,
            covered_volume=self.volume,
            read_to=read_to,
            marks=marks,
        )

    def _after_publication(self, offset: int, snapshot: Snapshot) -> Self:
        cursor, needed = self, snapshot.at if snapshot.at >= 0 else snapshot.first
        marks = replace(self.marks, bases=[base for base in self.marks.bases if base[0] <= needed])
        marks = marks.raised(**vars(snapshot.marks)).raised(publication=offset + 1)
        if rewrite := snapshot.rewrite:
            # The first base gets the time 0, so that the old history before it is due for trimming at once.
            bases = [(base.first, base.time * (base != rewrite.bases[0])) for base in rewrite.bases]
            marks = replace(marks, bases=bases)
            marks = marks.raised(
                rewrite=(snapshot.at, snapshot.chunk_key), erasure=(offset + 1) * rewrite.erases
            )
            cursor = replace(
                self,
                covered=max(self.covered, snapshot.at),
                covered_volume=self.volume,
                sources=rewrite.sources,
            )
        elif not snapshot.upgrade:  # Only what an operator publishes stands in for a log that was lost.
            cursor = replace(self, sources=[*self.sources, snapshot.source][-SOURCES_KEPT:])
        return replace(
            cursor,
            changed=offset + 1,
            publishing=0,
            published=self.published if snapshot.upgrade else snapshot.time,
            read_to=furthest(self.read_to, snapshot.read_to),
            model_version=max(self.model_version, snapshot.model_version),
            marks=marks,
        )


def taught_by(record: Record | None) -> Offsets:
    """The input offsets up to which a record shows that labels have reached the log."""
    match record:
        case Waiting(labels):
            return furthest(*({label.source: label.offset + 1} for label in labels))
        case Snapshot(learned_to=learned_to):
            return learned_to
    return {}
