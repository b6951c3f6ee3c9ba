"""Which features speak for a label, and which decided an answer."""

import numpy as np

from perceptide.compiled import Array, kernel
from perceptide.model import bayes, blend, fading, perceptron
from perceptide.model.layout import LANES, NONE, PRIOR, Table
from perceptide.model.online import Scratch, length_scale
from perceptide.model.table import match
from perceptide.text.features import KIND_BITS, PREFIX, Features

LEADER = np.dtype([("strength", "f8"), ("key", "u8"), ("block", "i8")], align=True)


@kernel
def rank_features(table: Table, start: int, stop: int, leaders: Array) -> None:
    """Keep in `leaders[label]`, strongest first, the features among these blocks that most speak for it.

    Strength is the perceptron's weight times the feature's emphasis. Prefixes only repeat their words.
    """
    for head in range(start, stop):
        feature = table.blocks[head]
        if not feature["key"] or feature["wear"] == 0 or feature["key"] & KIND_BITS == PREFIX:
            continue
        scale = perceptron.emphasis(feature) * fading.WEIGHTS_LEFT[fading.age(table.state[0], feature)]
        at = np.int64(head)
        while at != NONE:
            block = table.blocks[at]
            for lane in range(LANES):
                label, strength = np.int64(block["group"]) * LANES + lane, block["weights"][lane] * scale
                if label < len(leaders) and block["counts"][lane] > 0:
                    place = leaders.shape[1]
                    while place > 0 and strength > leaders[label, place - 1]["strength"]:
                        place -= 1
                        if place + 1 < leaders.shape[1]:
                            leaders[label, place + 1] = leaders[label, place]
                    if place < leaders.shape[1]:
                        leader = leaders[label, place]
                        leader["strength"], leader["key"], leader["block"] = strength, feature["key"], head
            at = np.int64(block["next"])


@kernel
def weigh_features(
    table: Table,
    scratch: Scratch,
    features: Features,
    guess: int,
    rival: int,
    multi_label: bool,
    pushes: Array,
) -> None:
    """Set `pushes` to each feature's part in the blend's logit for `guess`, less that for `rival` if any."""
    state, work, matches = table.state[0], scratch.work[0], scratch.matches[: len(pushes)]
    known = match(table, features, 0, matches)
    scale = length_scale(matches)
    bayes.set_priors(state, work, multi_label)
    work["signals"][PRIOR, :] = 0
    perceptron.set_inputs(table, matches[:known])
    for at in range(known):
        bayes.score(table, matches[at : at + 1], work, scale, multi_label)
        perceptron.score(table, matches[at : at + 1], work)
        blend.combine(work, state["labels"], state["trust"])
        pushes[matches[at]["item"]] = work["logits"][guess] - (0 if rival == NONE else work["logits"][rival])
