"""Which features speak for a label, and which words decided an answer."""

from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

import numpy as np

from perceptide.compiled import Array, kernel, step
from perceptide.model import bayes, blend, discriminant, forgetting, perceptron, scoring
from perceptide.model.layout import DENSE, LANES, LEXICON, NONE, PRIOR, Table
from perceptide.model.online import Scratch, length_scale
from perceptide.model.table import match
from perceptide.text.features import KIND_BITS, PREFIX, Features
from perceptide.text.words import Words

TOP_FEATURE = np.dtype([("strength", "f8"), ("key", "u8"), ("block", "i8")], align=True)


@kernel
def rank_features(table: Table, start: int, stop: int, top: Array) -> None:
    """Keep in `top[label]`, strongest first, the features among these blocks that most speak for it.

    Strength is the standard deviations by which a feature's count under the label exceeds chance, times the
    part of its count that this excess is. Prefixes only repeat their words.
    """
    state = table.state[0]
    shares = state["volume"][: len(top)] / (state["total_volume"] + 1)
    for head in range(start, stop):
        feature = table.blocks[head]
        if not feature["key"] or feature["key"] & KIND_BITS == PREFIX:
            continue
        if not table.spellings[head]["utf8"][0]:
            continue
        left = forgetting.counts_left(table, feature)
        total, at = feature["total"] * left + 1, np.int64(head)
        while at != NONE:
            block = table.blocks[at]
            for lane in range(LANES):
                label = np.int64(block["group"]) * LANES + lane
                if label < len(top):
                    excess = max(block["counts"][lane] * left - total * shares[label], 0.0)
                    deviations = excess / np.sqrt(total * shares[label] * (1 - shares[label]) + 1)
                    _insert_sorted(top[label], deviations * excess / total, feature["key"], head)
            at = np.int64(block["next"])


@step
def _insert_sorted(top: Array, strength: float, key: np.uint64, head: int) -> None:
    place = len(top)
    while place > 0 and strength > top[place - 1]["strength"]:
        place -= 1
        if place + 1 < len(top):
            top[place + 1] = top[place]
        top[place]["strength"], top[place]["key"], top[place]["block"] = strength, key, head


class Explanation(NamedTuple):
    """What pushed toward an answer (+), and toward the runner-up (-), in log odds."""

    words: list[tuple[str, float]]
    """The whole text, cut into words and what lies between them, each with its push."""
    meaning: float
    """The encoder's push, which belongs to no one word."""

    def strongest(self, count: int) -> list[tuple[str, float]]:
        """Each word once, in lower case. The encoder's push is that of "<encoder>"."""
        pushes: dict[str, float] = defaultdict(float, {"<encoder>": self.meaning})
        for word, push in self.words:
            pushes[word.lower()] += push
        return sorted((pair for pair in pushes.items() if pair[1]), key=lambda pair: -abs(pair[1]))[:count]


def explain(
    table: Table,
    scratch: Scratch,
    text: str,
    words: Words,
    features: Features,
    pair: Array,
    multi_label: bool,
) -> Explanation:
    """Share each feature's push among the words that make it. The text must just have been scored.

    `pair` holds the answer's number, and its rival's unless there may be several labels.
    """
    weights, work, signs = table.state[0]["blend_weights"], scratch.work[0], np.array([1, -1])[: len(pair)]
    meaning = float((weights[DENSE] * work["signals"][DENSE] + work["adjustments"])[pair] @ signs)
    tones = weights[LEXICON] * (tone_signals(table, words.tones, pair) @ signs)
    parts = contributions(table, scratch, features, pair[0], pair[1] if len(pair) > 1 else NONE, multi_label)
    by_key = dict(zip(features.items["key"][: len(parts)].tolist(), parts.tolist(), strict=True))
    sharers = Counter(chain.from_iterable(words.keys))
    pieces: list[tuple[str, float]] = []
    done = 0
    for (start, end), keys, tone in zip(
        words.spans, words.keys, (tones[1::2] - tones[::2]).tolist(), strict=True
    ):
        push = tone + sum(by_key.get(key, 0) / sharers[key] for key in keys)
        pieces += (text[done:start], 0.0), (text[start:end], round(push, 9))
        done = end
    return Explanation([piece for piece in [*pieces, (text[done:], 0.0)] if piece[0]], meaning)


@kernel
def tone_signals(table: Table, tones: Array, labels: Array) -> Array:
    """The lexicon's signal for each of these tones and labels."""
    chosen, signals = np.empty((len(tones), len(labels))), np.empty(table.state[0]["labels"])
    for row in range(len(tones)):
        discriminant.score(table.lexicon, tones[row]["values"], len(signals), discriminant.OF_TONE, signals)
        for column in range(len(labels)):
            chosen[row, column] = signals[labels[column]]
    return chosen


@kernel
def contributions(
    table: Table, scratch: Scratch, features: Features, guess: int, rival: int, multi_label: bool
) -> Array:
    """Each feature's part in the blend's logit for `guess`, less its part in that for `rival` if any."""
    parts = np.zeros(features.bounds[1])
    state, work, matches = table.state[0], scratch.work[0], scratch.matches[: len(parts)]
    known = match(table, features, 0, matches)
    scale = length_scale(matches)
    bayes.set_priors(state, work, multi_label)
    work["signals"][PRIOR:, :] = 0
    perceptron.set_inputs(table, matches[:known])
    for at in range(known):
        scoring.score(table, matches[at : at + 1], work, scale, multi_label)
        blend.combine(work, state["labels"], state["blend_weights"])
        parts[matches[at]["item"]] = work["logits"][guess] - (0 if rival == NONE else work["logits"][rival])
    return parts
