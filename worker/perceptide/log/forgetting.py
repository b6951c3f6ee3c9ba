"""Taking labels out of a group's history, as if they had never come, and erasing their texts."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from perceptide.clients.interface import Clients
from perceptide.log.history import NEVER
from perceptide.log.lesson import Mask, Rows
from perceptide.log.records import Cleared, Deleted, in_portions, now
from perceptide.log.replay import Replay, read_stretches
from perceptide.log.rewriting import Rewriter, rewrite
from perceptide.log.topic import LessonsLog
from perceptide.model.ledger import has_labels_for
from perceptide.text.identity import NO_ID

Hashes = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Selection:
    """The labels that meet all of these conditions. Times are in milliseconds."""

    ids: Hashes | None = None
    """The hashes of the events' ids, in ascending order."""
    labeller: str | None = None
    since: int = 0
    until: int = NEVER

    @property
    def is_by_id_alone(self) -> bool:
        return (self.labeller, self.since, self.until) == (None, 0, NEVER)

    def __call__(self, rows: Rows) -> Mask:
        times = np.array(rows.times)
        chosen = (self.since <= times) & (times <= self.until)
        if self.labeller is not None:
            own = np.zeros(len(rows), np.bool_)
            own[[row for row, name in rows.labellers.items() if name == self.labeller]] = True
            chosen &= own
        return chosen if self.ids is None else chosen & rows.has_id_among(self.ids)


@dataclass
class Outcome:
    """What `forget` found and did."""

    forgotten: int = 0
    """How many labels were left out, counting waiting labels and those that a later label replaced."""
    ids: set[int] = field(default_factory=set)
    """The hashes of the chosen labels' ids."""
    older: int = 0
    """How many chosen labels or ids the model is known to have learned before the history begins."""
    may_be_older: bool = False
    begins: int = 0
    """When the history begins."""
    learned: int | None = None
    """The events behind the new model, if one was published."""
    trimmed: bool = True
    needs_tidying: bool = False
    """Whether a model that may have the erased words was written to the log meanwhile."""


def forget(
    clients: Clients, lessons: LessonsLog, selection: Selection | None, *, erase: bool, dry_run: bool = False
) -> Outcome:
    """Rewrite the history without the selected labels or, given None, those of the posts in delete notices.

    May raise Interrupted, and can then be run again.
    """
    outcome = rewrite(clients, lessons, partial(_forget, lessons, selection, erase, dry_run))
    if outcome.needs_tidying:
        rewrite(clients, lessons, Rewriter.keep_all)
    return outcome


def _forget(
    lessons: LessonsLog, asked: Selection | None, erase: bool, dry_run: bool, rewriter: Rewriter
) -> Outcome:
    timeline, replay = rewriter.timeline, rewriter.replay
    selection, outcome = asked or Selection(timeline.noticed()), Outcome(begins=replay.history.time)

    # A text goes only if all of its labels do, even those that were rolled back.
    erased = np.empty(0, np.int64)
    if erase and asked and asked.ids is not None and asked.is_by_id_alone:
        erased = asked.ids
    elif erase:
        for _, rows in read_stretches(lessons, timeline.everything()):
            outcome.ids.update(rows.only(selection(rows)).id_hashes().tolist())
        erased = np.array(sorted(outcome.ids - {NO_ID}), np.int64)
    is_erased = partial(Rows.has_id_among, ascending=erased)

    for rows in rewriter.sift(lambda rows: selection(rows) | is_erased(rows)):
        outcome.forgotten += len(rows)
        outcome.ids.update(rows.id_hashes().tolist())
    if replay.history.has_older_labels and selection.since < replay.history.time:
        _count_older(replay, selection, outcome)
    if dry_run or not (outcome.forgotten or len(erased) or (erase and outcome.ids)):
        rewriter.writer.write_records([] if asked else [Cleared(timeline.end)])
        return outcome

    # First, so that no worker finds these texts for a label that comes meanwhile.
    rewriter.writer.write_records(
        Deleted(some, "erased", now()) for some in in_portions(erased.tolist()) if asked
    )
    outcome.trimmed = rewriter.publish(is_erased, erases=erase, clears=not asked)
    outcome.learned, outcome.needs_tidying = replay.model.learned, erase and rewriter.met_other_chunks()
    return outcome


def _count_older(replay: Replay, selection: Selection, outcome: Outcome) -> None:
    """Set `outcome.older` and `may_be_older`. The replay must not have begun, so its model is the base."""
    base = replay.model
    outcome.older = sum(int(selection(rows).sum()) for rows in replay.read(replay.history.earlier))
    outcome.may_be_older = base.learned > 0
    if selection.ids is not None:
        in_ledger = int(has_labels_for(base.ledger, selection.ids).sum())
        knows_all = base.learned <= len(base.ledger.used) < len(base.ledger.entries)
        is_unaccounted = not knows_all and not outcome.ids.issuperset(selection.ids.tolist())
        outcome.may_be_older &= bool(in_ledger or is_unaccounted)
        if selection.is_by_id_alone:
            outcome.older = max(outcome.older, in_ledger)
