"""Learning a history again, from its current labels alone. Forgetting, rollback and export all do this."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from perceptide.log.current import current_labels
from perceptide.log.history import History, Stretch
from perceptide.log.lesson import FORMAT, Rows, UnreadableLesson, read_lesson
from perceptide.log.records import refuse_newer
from perceptide.log.topic import LessonsLog
from perceptide.model.labels import Labels
from perceptide.settings import Label, names_in

_GROUP_BYTES = 400_000
_COPIES = msgspec.json.Decoder(Rows)


def read_stretches(
    lessons: LessonsLog, stretches: Iterable[Stretch], encoder: str = ""
) -> Iterator[tuple[Stretch, Rows]]:
    """The labels in these stretches with their times and this encoder's vectors, some thousands at a time."""
    for stretch in stretches:
        key, parts, size = stretch.copies_key and stretch.copies_key.encode(), [], 0
        for entry in lessons.read(stretch.start, stretch.end):
            if entry.key != key or not entry.value:
                continue
            try:
                parts.append(_COPIES.decode(entry.value) if key else read_lesson(entry.value)[1])
                parts[-1].times = parts[-1].times if key else [entry.time] * len(parts[-1])
            except UnreadableLesson:
                refuse_newer(entry.value, FORMAT)
            if (size := size + len(entry.value)) >= _GROUP_BYTES:
                yield from _group(stretch, parts, encoder)
                parts, size = [], 0
        yield from _group(stretch, parts, encoder)


def _group(stretch: Stretch, parts: list[Rows], encoder: str) -> Iterator[tuple[Stretch, Rows]]:
    whole = Rows.joined(parts, encoder)
    if rows := whole.only(np.array(whole.times) <= stretch.until):
        yield stretch, rows


class Replay:
    """Reads and relearns a history's labels. `model` starts as the base, with all the edits applied."""

    def __init__(self, lessons: LessonsLog, history: History) -> None:
        self._lessons, self.history = lessons, history
        self.model = history.load_base(lessons)
        self._rules = [Labels(self.model.settings)]
        """The rules for labels before each of the edits, and after the last."""
        for edit in history.edits:
            self.model = edit.applied_to(self.model)
            self._rules.append(Labels(self.model.settings))

    def read(self, stretches: Iterable[Stretch]) -> Iterator[Rows]:
        """The stretches' labels under their present names. A label that was dropped since becomes None."""
        for stretch, rows in read_stretches(self._lessons, stretches, self.model.settings.encoder_checksum):
            names = {label: self._present(label, stretch.edits) for label in set(rows.labels)}
            if any(label != name for label, name in names.items()):
                rows.labels = list(map(names.__getitem__, rows.labels))
            yield rows

    def current(self, stretches: Sequence[Stretch]) -> Iterator[Rows]:
        """The last label of each event in these stretches."""
        with current_labels(self._lessons) as current:
            for rows in self.read(stretches):
                current.add(rows)
            for rows in self.read(stretches):
                yield rows.only(current.mask(rows))

    def run(self) -> None:
        """Teach the model the history's current labels."""
        for rows in self.current(self.history.stretches):
            self.learn(rows)

    def learn(self, rows: Rows) -> None:
        self.model.learn(rows.examples(self.model.dimensions))

    def _present(self, label: Label | None, edits: int) -> Label | None:
        """The present name of a label that was learned after the first `edits` edits."""
        names: Iterable[str] = names_in(label)
        for rules, edit in zip(self._rules[edits:], [*self.history.edits[edits:], None], strict=True):
            names = [name for name in map(rules.current, names) if rules.allows(name)]
            names = filter(None, map(edit.new_name, names)) if edit else names
        return tuple(names) if isinstance(label, tuple) else next(iter(names), None)
