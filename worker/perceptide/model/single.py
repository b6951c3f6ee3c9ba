"""Running one event as a batch of one, for callers who cannot batch."""

from typing import Any, NamedTuple

import numpy as np

from perceptide.compiled import Array, bare_kernel, specialised
from perceptide.model.layout import Table
from perceptide.model.ledger import ENTRY, Ledger
from perceptide.model.online import VERDICT, Answers, Events, Rules, Scratch, predict_then_learn
from perceptide.settings import MAX_LABELS
from perceptide.text.characters import MOST_CHARACTERS_A_BYTE
from perceptide.text.features import room_for, workspace_for, write_features

LONGEST_SINGLE_TEXT = 16 * 1024
"""The most bytes that `SingleEvent` takes. For a longer text, the cost of a call does not matter."""


class _Buffers(NamedTuple):
    workspace: Array
    bounds: Array
    answers: Answers
    events: Events
    no_ledger: Ledger


class SingleEvent:
    """Keeps its buffers between calls."""

    def __init__(self, table: Table, scratch: Scratch, rules: Rules) -> None:
        self.features = room_for(1, MOST_CHARACTERS_A_BYTE * LONGEST_SINGLE_TEXT)
        probabilities, no_id = np.zeros(MAX_LABELS, np.float32), np.zeros(1, np.int64)
        self._probabilities: Any = probabilities.data
        self._buffers = _Buffers(
            workspace_for(LONGEST_SINGLE_TEXT),
            np.zeros(2, np.int64),
            Answers(np.empty(1, VERDICT), probabilities.reshape(1, 1, -1)),
            Events(self.features, np.empty((1, 1), np.int16), no_id, np.empty((1, 0), np.int8)),
            Ledger(no_id, np.empty(0, ENTRY), no_id.view(np.uint32)),
        )
        self._rules, self._content = rules, b"\xff"  # No text has that content.
        self._run = specialised(_run_single, (table, scratch, self._buffers, b"", True, 0, rules))

    def run(self, table: Table, scratch: Scratch, content: bytes, truth: int) -> list[float]:
        # A text is usually predicted and then learned, and its features need finding only once.
        is_new, self._content = content != self._content, content
        labels = self._run(table, scratch, self._buffers, content, is_new, truth, self._rules)
        return self._probabilities[:labels].tolist()


@bare_kernel
def _run_single(
    table: Table, scratch: Scratch, buffers: _Buffers, content: Any, is_new: bool, truth: int, rules: Rules
) -> int:
    if is_new:
        buffers.bounds[1] = len(content)
        write_features(content, buffers.bounds, buffers.events.features, buffers.workspace)
    buffers.events.truths[0, 0] = truth
    predict_then_learn(table, buffers.no_ledger, scratch, buffers.events, buffers.answers, rules)
    return buffers.answers.verdicts[0]["labels"]
