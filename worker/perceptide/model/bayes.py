"""Naive Bayes: counts of each feature under each label, read as log likelihood ratios.

A label's share is its part of all counts. The evidence for it is log(1 + count / (SMOOTHING * share)):
the ratio, smoothed toward the share, plus a term that is the same for all labels. So a label that the
feature never met gets zero, and needs neither room nor time.
"""

from typing import Any

import numpy as np

from perceptide.compiled import Array, Record, signed, step
from perceptide.model import lanes
from perceptide.model.arithmetic import log
from perceptide.model.chains import first_of
from perceptide.model.layout import LANES, NONE, PRIOR, Table
from perceptide.model.table import block_for
from perceptide.text.features import FAMILIES

SMOOTHING = 2.0
_SALIENCE_SMOOTHING = 4.0
_MATCHES_A_PASS = 48
_USUAL_VOLUME = 500.0
_MOST_AVERAGES = 8.0


@step
def set_priors(state: Record, work: Record, multi_label: bool) -> None:
    labels = state["labels"]
    per_event = 1 / (state["total_support"] + (max(state["started"], 2) if multi_label else max(labels, 1)))
    set_shares(state, work)
    for label in range(labels):
        prior = work["prior"][label] = (state["support"][label] + 1) * per_event
        work["signals"][PRIOR, label] = log(prior / (1 - prior) if multi_label else prior)


@step
def set_shares(state: Record, work: Record) -> None:
    """Set each label's share of the volume, smoothed as if it had had one more event of average length."""
    average = (state["total_volume"] + 1) / (state["total_support"] + 1)
    per_volume = 1 / (state["total_volume"] + average * max(state["labels"], 1))
    for label in range(lanes_in_use(state)):
        share = work["share"][label] = (state["volume"][label] + average) * per_volume
        work["per_pseudocount"][label] = 1 / (SMOOTHING * share)


@step
def lanes_in_use(state: Record) -> int:
    return max(state["labels"] + LANES - 1, LANES) // LANES * LANES


@step
def take_logarithms(state: Record, work: Record, scale: float) -> None:
    """Move the products into the signals, and scale those."""
    products, signals = work["products"], work["signals"]
    for family in range(FAMILIES):
        for label in range(state["labels"]):
            signals[family, label] = (signals[family, label] + log(products[family, label])) * scale
            products[family, label] = 1


@step
def add_evidence(block: Record, group: int, family: int, left: float, weight: float, work: Record) -> None:
    """Add a block's evidence: to the products if its feature's weight is 1, and else straight to the signals.

    `left` is what fading has left of the counts.
    """
    first, products = signed(group) * LANES, work["products"][family]
    ratios = 1.0 + lanes.load(block["counts"], 0) * left * lanes.load(work["per_pseudocount"], first)
    if weight == 1:
        lanes.store(products, first, lanes.load(products, first) * ratios)
    else:
        for lane in range(LANES):
            work["signals"][family, np.uint64(first + lane)] += weight * log(ratios[lane])


@step
def limit_volume(state: Record, matches: Array) -> float:
    """The sum of an event's weights, after those of an outsize event have been scaled down."""
    volume = 0.0
    for found in matches:
        volume += found["weight"]
    most = max(_USUAL_VOLUME, _MOST_AVERAGES * state["total_volume"] / (state["total_support"] + 1))
    if volume > most:
        for found in matches:
            found["weight"] *= most / volume
    return min(volume, most)


@step
def count_labels(state: Record, truths: Array, matches: Array) -> None:
    """Add an event to its labels' totals."""
    volume = limit_volume(state, matches)
    state["total_volume"] += volume
    state["total_support"] += 1
    for truth in truths:
        state["support"][truth] += 1
        state["volume"][truth] += volume


@step
def count_features(table: Table, matches: Array, truths: Any, work: Record) -> None:
    """Count the matches under `truths`, which are an array or a tuple, and set their salience."""
    # A few at a time, so that the second pass finds their blocks still in the nearest cache.
    for start in range(0, len(matches), _MATCHES_A_PASS):
        some = matches[start : start + _MATCHES_A_PASS]
        for found in some:
            listed = work["listed"][found["start"] : found["end"]]
            count_feature(table, found["block"], found["weight"], truths, listed)
        for found in some:
            set_salience(table, found, work)


@step
def count_feature(table: Table, head: int, weight: float, truths: Any, listed: Array) -> None:
    table.blocks[np.uint64(head)]["total"] += weight
    for truth in truths:
        block = block_for(table, head, truth, listed)
        if block != NONE:
            table.blocks[np.uint64(block)]["counts"][np.uint64(truth & LANES - 1)] += weight


@step
def set_salience(table: Table, found: Record, work: Record) -> None:
    """Set a feature's salience: the root of the part of its count that exceeds its labels' shares."""
    head = block = table.blocks[np.uint64(found["block"])]
    total = np.float64(head["total"])
    excess = _excess(head, head["group"], total, work)
    if head["next"] != NONE:
        listed = work["listed"][found["start"] : found["end"]]
        while block["next"] != first_of(listed):
            block = table.blocks[np.uint64(block["next"])]
            excess = excess + _excess(block, block["group"], total, work)
        for link in listed:
            excess = excess + _excess(table.blocks[np.uint64(link["block"])], link["group"], total, work)
    in_all = 0.0
    for lane in range(LANES):
        in_all += excess[lane]
    head["salience"] = np.sqrt(np.float32(in_all) / np.float32(total + _SALIENCE_SMOOTHING))


@step
def _excess(block: Record, group: int, total: float, work: Record) -> Array:
    shares = lanes.load(work["share"], signed(group) * LANES)
    return lanes.positive_part(lanes.load(block["counts"], 0) - total * shares)
