"""The perceptron: a weight for each feature and label, corrected when the truth does not win by a margin."""

from typing import Any

import numpy as np

from perceptide.compiled import Array, Record, signed, step
from perceptide.model import lanes
from perceptide.model.layout import LANES, NONE, PERCEPTRON, Table
from perceptide.model.table import block_for

MARGIN = 1.3
RATE = 0.9
STEP_DECAY = 14.0
"""How quickly a feature's steps shrink as it is corrected."""
_LEAST_SALIENCE = 0.03
_LENGTH_FLOOR = 0.125
_MOST_FALSE_LABELS = 3


@step
def set_inputs(table: Table, matches: Array) -> None:
    """Set the perceptron's inputs: each feature's weight scaled by its salience, to about unit length."""
    squares = _LENGTH_FLOOR
    for found in matches:
        found["input"] = found["weight"] * input_scale(table.blocks[np.uint64(found["block"])])
        squares += found["input"] * found["input"]
    scale = 1 / np.sqrt(squares)
    for found in matches:
        found["input"] *= scale


@step
def input_scale(head: Record) -> float:
    return _LEAST_SALIENCE + head["salience"]


@step
def add_weights(block: Record, group: int, value: float, work: Record) -> None:
    """Add a block's weights, times the input of its feature, to the perceptron's signal."""
    first, signals = signed(group) * LANES, work["signals"][PERCEPTRON]
    lanes.store(signals, first, lanes.load(signals, first) + lanes.load(block["weights"], 0) * value)


@step
def best_rival(scores: Array, truth: int) -> int:
    """The other label with the highest score, the first of equals; NONE if there is no other."""
    rival, highest = NONE, 0.0
    for label, score in enumerate(scores):
        if label != truth and (rival == NONE or score > highest):
            rival, highest = label, score
    return rival


@step
def plan_one_label(scores: Array, truth: int, work: Record) -> int:
    """Plan to raise the truth and lower its rival, by as much as they miss the margin. Returns the count."""
    rival = best_rival(scores, truth)
    if rival == NONE:
        return 0
    shortfall = MARGIN - (scores[truth] - scores[rival])
    return plan(work, plan(work, 0, truth, shortfall), rival, -shortfall) if shortfall > 0 else 0


@step
def plan_many_labels(scores: Array, truths: Array, work: Record) -> int:
    """Plan to raise each true label, and lower the worst few false ones. This overwrites `scores`."""
    count = 0
    for truth in truths:
        if scores[truth] < MARGIN:
            count = plan(work, count, truth, MARGIN - scores[truth])
        scores[truth] = -np.inf
    for _ in range(min(_MOST_FALSE_LABELS, len(scores))):
        false = best_rival(scores, NONE)
        if scores[false] > -MARGIN:
            count = plan(work, count, false, -MARGIN - scores[false])
        scores[false] = -np.inf
    return count


@step
def plan(work: Record, count: int, label: int, correction: float) -> int:
    work["corrected"][count], work["corrections"][count] = label, min(max(correction, -1.0), 1.0)
    return count + 1


@step
def weigh_corrections(work: Record, planned: int, weight: float, multi_label: bool) -> None:
    """Scale the planned corrections by `weight`, and by less where the labels' recent mix explains them.

    A label that comes more often than usual is raised by smaller steps, and one that comes less often is
    lowered by smaller steps, so that the weights do not take in the labels' mix of the moment.
    """
    shift, labels = work["prior_shift"], work["corrected"]
    for at in range(planned):
        if multi_label:
            factor = 1 / shift[labels[at]] if work["corrections"][at] > 0 else shift[labels[at]]
        else:
            factor = shift[labels[1]] / shift[labels[0]]
        work["corrections"][at] *= weight * min(factor, 1.0)


@step
def correct(table: Table, matches: Array, work: Record, planned: int, rate: float, decay: float) -> None:
    """Add each planned correction, times the inputs, to its label's weights.

    The heads must have been logged. With a rate of 1 and no decay, a correction of ±1 is the textbook update.
    """
    labels, corrections = work["corrected"], work["corrections"]
    if planned == 2:  # The usual case. Tuples stay in registers, and their loop is unrolled.
        _step(table, matches, work, (labels[0], labels[1]), (corrections[0], corrections[1]), rate, decay)
    elif planned:
        _step(table, matches, work, labels[:planned], corrections[:planned], rate, decay)


@step
def _step(
    table: Table, matches: Array, work: Record, labels: Any, corrections: Any, rate: float, decay: float
) -> None:
    largest = 0.0
    for correction in corrections:
        largest = max(largest, abs(correction))
    decay *= largest * largest
    for found in matches:
        at, value = signed(found["block"]), found["input"]
        head, listed = table.blocks[np.uint64(at)], work["listed"][found["start"] : found["end"]]
        head["squared_gradients"] += decay * value * value
        step_size = rate * value * (np.float32(1) / np.sqrt(np.float32(1 + head["squared_gradients"])))
        for place in range(len(labels)):
            block = block_for(table, at, labels[place], listed)
            if block != NONE:
                lane = np.uint64(labels[place] & LANES - 1)
                table.blocks[np.uint64(block)]["weights"][lane] += step_size * corrections[place]
