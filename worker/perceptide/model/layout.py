"""The arrays that make up a model. A checkpoint holds the `SECTIONS`."""

from typing import Any, NamedTuple

import numpy as np

from perceptide.compiled import Array
from perceptide.settings import MAX_DIMENSIONS, MAX_LABELS
from perceptide.text.features import FAMILIES, SPELLING_BYTES

LANE_BITS = 2
LANES = 1 << LANE_BITS
"""How many labels a block holds. Label `n` is lane `n % LANES` of a block of group `n // LANES`."""
NONE = -1
# An event's row of `truths` holds its label numbers, padded with NONE; or it starts with one of these.
UNLABELLED, REFUSED, WITHDRAWN = -2, -3, -4

# A signal is one input of the blend: naive Bayes' evidence from each family of features, then these.
SIGNALS = FAMILIES + 4
PERCEPTRON, PRIOR, LEXICON, DENSE = range(FAMILIES, SIGNALS)


def block_type(real: str) -> np.dtype:
    """The layout of a block, with numbers of type `real`. With float32 it is one cache line.

    A feature is a chain of blocks, one for each group of labels that it has met. The first block, the head,
    holds the key and what concerns the whole feature. Other blocks and free ones have the key 0.
    """
    return np.dtype(
        [
            ("key", "<u8"),
            ("next", "<i4"),
            ("group", "<u2"),
            ("era", "<u2"),  # when the feature was last faded; see `forgetting`
            ("safe_until", "<u4"),  # the first lap of the clock hand that may evict it
            ("total", real),  # the feature's count under all labels
            ("salience", real),  # from 0 to 1: how unevenly it is spread over the labels
            ("squared_gradients", real),  # AdaGrad's sum, which shrinks the perceptron's steps
            ("counts", real, (LANES,)),
            ("weights", real, (LANES,)),
        ],
        align=True,
    )


BLOCK = block_type("<f4")
SPELLING = np.dtype([("utf8", "u1", (SPELLING_BYTES,))], align=True)

_TABLE_STATE = [
    ("used", "<i8"),  # blocks beyond this are all zero
    ("features", "<i8"),
    ("free", "<i8"),  # the first of a chain of evicted blocks
    ("free_count", "<i8"),
    ("hand", "<i8"),  # the next block that eviction will look at
    ("lap", "<i8"),  # how often the hand has started round the table
]
LEARNING_STATE: list[Any] = [
    ("era", "<i8"),
    ("labels", "<i8"),
    ("learned", "<i8"),
    ("refused", "<i8"),  # examples whose label was past the cap, or not allowed
    ("drifts", "<i8"),
    ("drift_evidence", "<f8"),  # the cumulative sum of the drift test
    ("total_support", "<f8"),
    ("total_volume", "<f8"),
    ("blend_weights", "<f8", (SIGNALS,)),
    ("blend_squared_gradients", "<f8", (SIGNALS,)),
    ("label_counts", "<i8", (MAX_LABELS,)),
    ("support", "<f8", (MAX_LABELS,)),  # `label_counts`, but faded, and without repeated posts
    ("volume", "<f8", (MAX_LABELS,)),  # the counts of all features under each label, faded
    ("bias", "<f8", (MAX_LABELS,)),
    ("bias_squared_gradients", "<f8", (MAX_LABELS,)),
    ("drifting", "<i8"),  # 1 from the report of a drift until its evidence is back at zero
    ("in_run", "<f8"),  # from 0 to 1: how far the latest labels are a run of one
    ("mistakes_only_odds", "<f8"),  # that only wrong answers are being labelled; see `order`
    ("forecaster_weights", "<f8", (3,)),  # of the prior and the two moving averages; see `order`
    ("fast_average", "<f8", (MAX_LABELS,)),
    ("slow_average", "<f8", (MAX_LABELS,)),
    ("mixed_support", "<f8", (MAX_LABELS,)),  # the part of `support` that did not come in a run
    ("started", "<i8"),  # how many labels are answers even without an example: all, or none; see `start`
]
STATE = np.dtype([*_TABLE_STATE, *LEARNING_STATE], align=True)

# Section names are stored in checkpoints and enter the fingerprint, so they stay when a field is renamed.
_STORED_AS = {
    "drift_evidence": "suspicion",
    "support": "mass",
    "total_support": "total_mass",
    "mixed_support": "mixed_mass",
    "blend_weights": "trust",
    "blend_squared_gradients": "trust_wear",
    "bias_squared_gradients": "bias_wear",
    "mistakes_only_odds": "picked_odds",
    "forecaster_weights": "forecaster_shares",
}
FIELD_OF_SECTION = {_STORED_AS.get(field, field): field for field in STATE.names or ()}
SECTIONS = [*FIELD_OF_SECTION, "lexicon", "dense", "blocks", "spellings", "ledger"]
"""The sections of a checkpoint, in order. A section that a file lacks keeps a new model's value."""

# Rows a whole number of pages apart would compete for the same few cache lines.
_ROW = MAX_LABELS + 24
_MOST_LISTED = 1 << 16
LINK = np.dtype([("block", "i4"), ("owner", "u2"), ("group", "u2")], align=True)
WORK = np.dtype(
    [
        ("prior", "f8", (_ROW,)),
        ("share", "f8", (_ROW,)),  # each label's part of the volume
        ("per_pseudocount", "f8", (_ROW,)),  # 1 / the count that smoothing adds under each label
        ("products", "f8", (FAMILIES, _ROW)),  # likelihood ratios whose logarithm is yet to be taken
        ("signals", "f8", (SIGNALS, _ROW)),
        ("logits", "f8", (_ROW,)),
        ("posterior", "f8", (_ROW,)),  # the blend's probabilities, before any balancing
        ("spare", "f8", (_ROW,)),  # carries nothing from one step to the next
        ("truth", "f8", (_ROW,)),  # 1 for each of the event's labels, else 0
        ("forecast", "f8", (_ROW,)),  # each label's chance, judged by the labels before it alone
        ("prior_shift", "f8", (_ROW,)),  # the factor from each label's prior odds to its forecast odds
        ("corrected", "i8", (_ROW,)),  # the labels whose perceptron weights are to change
        ("corrections", "f8", (_ROW,)),  # how much each of those is to change
        ("replaced", "i2", (_ROW,)),  # the labels with which the event was learned before
        ("errors", "f8", (_ROW,)),  # the truth less the posterior, as the blend last learned it
        ("adjustments", "f8", (_ROW,)),  # what the blend adds to each logit for the encoder's vector
        ("vector", "f8", (MAX_DIMENSIONS,)),  # the encoder's, at unit length
        ("centred", "f8", (MAX_DIMENSIONS,)),  # the same, less the mean of all
        ("residual", "f8", (MAX_DIMENSIONS,)),  # this and the next are a discriminant's own
        ("solved", "f8", (MAX_DIMENSIONS,)),
        ("queue", LINK, (_MOST_LISTED,)),  # this and the next hold the blocks of the event's `chains`
        ("listed", LINK, (_MOST_LISTED,)),
    ],
    align=True,
)
"""Scratch space for one event."""

MATCH = np.dtype(
    [
        ("block", "i4"),  # its head
        ("item", "i4"),  # its place in `Features.items`
        ("weight", "f8"),  # for naive Bayes
        ("input", "f8"),  # to the perceptron
        ("start", "u4"),  # where its chain begins and ends in `work["listed"]`
        ("end", "u4"),
    ],
    align=True,
)
"""One feature of the event at hand."""


class Vectors(NamedTuple):
    """What the two discriminants take of the event at hand."""

    tone: Array
    encoded: Array
    """The encoder's vector at unit length. It is empty if there is none."""


class UndoLog(NamedTuple):
    """The first value that each overwritten element of an array had. See `undo`."""

    header: Array
    indexes: Array
    images: Array


class Table(NamedTuple):
    """All that a model has learned. `state` is one `STATE` record, and `spellings[i]` names `blocks[i]`."""

    state: Array
    blocks: Array
    spellings: Array
    slots: Array
    """The index from keys to head blocks. It can be rebuilt from the blocks, and affects no result."""
    block_log: UndoLog
    spelling_log: UndoLog
    lexicon: Array
    """The `discriminant` that learns from the texts' tones."""
    dense: Array
    """The one that learns from the encoder's vectors. It has no rows without an encoder."""


def as_bytes(array: Array) -> Array:
    """View each record as a row of bytes, which NumPy copies many times faster than it copies records."""
    return array.view(np.uint8).reshape(len(array), array.itemsize)
