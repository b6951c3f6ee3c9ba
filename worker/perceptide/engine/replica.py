"""One worker's copy of the model that the lessons log defines.

A worker learns its own lessons at once, provisionally, so that its next prediction has them. The log then
says in what order all workers' lessons really count. While its own come next, nothing needs doing; when
another's comes first, it undoes its own, learns that one, and redoes them.
"""

from collections import deque

from perceptide.engine.lesson import Lesson, read_lesson
from perceptide.model.examples import Examples
from perceptide.model.model import Model
from perceptide.model.online import Answers


class Replica:
    def __init__(self, model: Model, learned_to: dict[str, int]) -> None:
        self.model = model
        self.learned_to = dict(learned_to)
        self._unsettled: deque[Lesson] = deque()
        self._undone = False
        """Whether the model now lacks all of the unsettled lessons; otherwise it has them all."""

    @property
    def provisional_bytes(self) -> int:
        return self.model.provisional_bytes + sum(len(lesson.record) for lesson in list(self._unsettled))

    def run(self, examples: Examples, lesson: Lesson | None) -> Answers:
        """Predict and learn. With a lesson, the learning is provisional until that lesson is settled."""
        if self._undone:
            for unsettled in self._unsettled:
                self.model.run(read_lesson(unsettled.record)[1], provisional=True)
            self._undone = False
        answers = self.model.run(examples, provisional=lesson is not None)
        if lesson is not None:
            self._unsettled.append(lesson)
        return answers

    def settle(self, records: list[bytes]) -> None:
        already_learned = 0
        for record, lesson in zip(records, () if self._undone else self._unsettled, strict=False):
            if record != lesson.record:
                break
            already_learned += 1
        to_learn = list(map(read_lesson, records[already_learned:]))

        for _ in range(already_learned):
            self.model.confirm()
            self._advance(self._unsettled.popleft())
        if to_learn:
            self._undo()
            self.model.learn(Examples.joined(examples for _, examples in to_learn))
        for lesson, _ in to_learn:
            self._advance(lesson)
            if self._unsettled and self._unsettled[0] == lesson:
                self._unsettled.popleft()

    def abandon(self) -> None:
        self._undo()
        self._unsettled.clear()

    def replace(self, model: Model, learned_to: dict[str, int]) -> None:
        self.model, self._undone = model, True
        for source, next_offset in learned_to.items():
            self._advance(Lesson(b"", source, next_offset))

    def _undo(self) -> None:
        if not self._undone:
            self.model.undo()
            self._undone = True

    def _advance(self, lesson: Lesson) -> None:
        self.learned_to[lesson.source] = max(lesson.next_offset, self.learned_to.get(lesson.source, 0))
