"""One worker's copy of the model that the lessons log defines.

A worker learns its own lessons at once, provisionally, so that its next prediction has them. The log then
says in what order all workers' lessons really count. While its own come next, nothing needs doing; when
another's comes first, it undoes its own, learns that one, and redoes them.
"""

from collections import deque
from dataclasses import asdict
from typing import Any

from perceptide.log.cursor import Cursor
from perceptide.log.lesson import Lesson, read_lessons
from perceptide.log.records import Offsets, from_json, furthest
from perceptide.model.examples import Examples
from perceptide.model.model import Model
from perceptide.model.online import Answers
from perceptide.settings import MEGABYTE

PROVISIONAL_BYTES = 32 * MEGABYTE
"""The memory for unsettled lessons, beyond which a worker commits and reads them back before it goes on."""

NOWHERE = Cursor("", 0)
"""The cursor of a model that comes from no log."""


class Replica:
    """One thread changes it, and any may read its attributes. Without lessons, all learning is final."""

    def __init__(self, model: Model, learned_to: Offsets | None = None, cursor: Cursor = NOWHERE) -> None:
        self.model = model
        self.learned_to = learned_to or {}
        """The input offset after the last settled lesson of each partition. None of them ever goes down."""
        self.cursor = cursor
        """Where in the log the model stands, not counting what is provisional."""
        self.cut_off = False
        """Whether the model must come from a snapshot: it is hollow, or the log was trimmed past it."""
        self._unsettled: deque[Lesson] = deque()
        self._undone = False
        """Whether the model now lacks all of the unsettled lessons; otherwise it has them all."""

    @classmethod
    def from_checkpoint(cls, model: Model, extra: dict[str, Any]) -> Replica:
        return cls(model, extra.get("learned_to"), from_json(Cursor, extra.get("place")) or NOWHERE)

    def to_extra(self) -> dict[str, Any]:
        """What a worker's checkpoint holds beside the model."""
        return {"place": asdict(self.cursor), "learned_to": self.learned_to}

    @property
    def provisional_bytes(self) -> int:
        """Memory that unsettled lessons hold. The caller bounds it by settling."""
        return self.model.provisional_bytes + sum(len(lesson.record) for lesson in self._unsettled)

    def run(self, examples: Examples, lesson: Lesson | None) -> Answers:
        """Predict and learn. With a lesson, the learning is provisional until that lesson is settled."""
        if self._undone:
            for unsettled in self._unsettled:
                self.model.run(read_lessons([unsettled.record], self.model.settings)[1], provisional=True)
            self._undone = False
        answers = self.model.run(examples, provisional=lesson is not None)
        if lesson is not None:
            self._unsettled.append(lesson)
        return answers

    def settle(self, records: list[bytes]) -> None:
        """Take the log's next lessons, anyone's. Raises UnreadableLesson before changing anything."""
        own = 0
        for record, lesson in zip(records, () if self._undone else self._unsettled, strict=False):
            if record != lesson.record:
                break
            own += 1
        others, examples = read_lessons(records[own:], self.model.settings) if records[own:] else ([], None)

        settled = [self._unsettled.popleft() for _ in range(own)]
        for _ in settled:
            self.model.confirm()
        if examples:
            self._undo()
            self.model.learn(examples)
        for lesson in others:
            if self._unsettled and self._unsettled[0] == lesson:
                self._unsettled.popleft()
        self.learned_to = furthest(self.learned_to, *(lesson.learned_to for lesson in settled + others))

    def abandon(self) -> None:
        """Undo every unsettled lesson for good. Batches that were prepared before must be dropped too."""
        self._undo()
        self._unsettled.clear()

    def vacate(self) -> None:
        """Let the model go, to make room for the one that `replace` will bring. Until then it is cut off."""
        self.model, self._undone, self.cut_off = self.model.hollow(), True, True

    def replace(self, model: Model, learned_to: Offsets, cursor: Cursor) -> None:
        """Another model takes over. Unsettled lessons come after it in the log, so it will learn them."""
        self.model, self._undone, self.cursor, self.cut_off = model, True, cursor, False
        self.learned_to = furthest(self.learned_to, learned_to)

    def _undo(self) -> None:
        if not self._undone:
            self.model.undo()
            self._undone = True
