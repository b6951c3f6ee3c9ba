"""The blend: a logistic regression over the learners' signals, with a bias for each label.

It learns from answers that were given before their labels were seen, which is what calibrates it.
"""

import numpy as np

from perceptide.compiled import Array, Record, step
from perceptide.model.arithmetic import exp, log
from perceptide.model.layout import PRIOR, SIGNALS

LABEL_THRESHOLD = 0.3
"""With several labels to an event, those that are at least this likely are given."""

# One number for each signal: naive Bayes on words, pairs and parts; the perceptron; the prior.
FIRST_TRUST = np.array([0.6, 0.6, 0.6, 1.5, 1.0])
_TRUST_RATES = np.array([0.25, 0.25, 0.25, 0.5])
ALONE = np.array([[1.0, 1.0, 1.0, 0.0, 1.0], [0.0, 0.0, 0.0, 2.0, 0.3]])
"""How naive Bayes and the perceptron are read for their own answers."""
_BIAS_RATE = 0.1
_FIRST_WEAR = 1.6
_BALANCE_FLOOR = 20.0
_DOUBT = 6.0


@step
def start_afresh(state: Record) -> None:
    for signal in range(SIGNALS):
        state["trust"][signal], state["trust_wear"][signal] = FIRST_TRUST[signal], 0
    for label in range(state["labels"]):
        state["bias"][label] = state["bias_wear"][label] = 0


@step
def combine(work: Record, labels: int, trust: Array) -> None:
    """Set the logits to the signals, weighted by `trust`."""
    for label in range(labels):
        logit = 0.0
        for signal in range(SIGNALS):
            logit += trust[signal] * work["signals"][signal, label]
        work["logits"][label] = logit


@step
def add_bias(state: Record, work: Record) -> None:
    for label in range(state["labels"]):
        work["logits"][label] += state["bias"][label]


@step
def balance(state: Record, work: Record, share: float) -> None:
    """Take `share` of the prior out of the logits. A label with very few events is not raised all the way."""
    for label in range(state["labels"]):
        mass = state["mass"][label] + 1
        doubt = log(mass / (mass + _BALANCE_FLOOR))
        work["logits"][label] -= share * (work["signals"][PRIOR, label] - doubt)


@step
def importance(state: Record, label: int) -> float:
    """How much an event must count for its label to weigh as much as any other."""
    return (state["total_mass"] / state["labels"] + _BALANCE_FLOOR) / (state["mass"][label] + _BALANCE_FLOOR)


@step
def best(work: Record, labels: int) -> int:
    """The label with the highest logit, the first of equals."""
    guess = 0
    for label in range(1, labels):
        guess = label if work["logits"][label] > work["logits"][guess] else guess
    return guess


@step
def to_probabilities(work: Record, labels: int, multi_label: bool, out: Array) -> None:
    logits = work["logits"]
    if multi_label:
        for label in range(labels):
            out[label] = 1 / (1 + exp(-logits[label]))
        return
    highest, total = logits[best(work, labels)], 0.0
    for label in range(labels):
        out[label] = exp(logits[label] - highest)
    for label in range(labels):
        total += out[label]
    for label in range(labels):
        out[label] *= 1 / total


@step
def learn(state: Record, work: Record, labels: int, truths: Array) -> None:
    """One AdaGrad step on the log loss of `work["belief"]`, which covers the first `labels` labels."""
    errors = work["errors"]
    for label in range(labels):
        errors[label] = -work["belief"][label]
    for truth in truths:
        errors[truth] += 1
    # While drift is suspected the trust is held: a blend that grew unsure would hide the evidence.
    for signal in range(PRIOR if state["suspicion"] < _DOUBT else 0):
        slope = 0.0
        for label in range(labels):
            slope += errors[label] * work["signals"][signal, label]
        state["trust_wear"][signal] += slope * slope
        stride = _TRUST_RATES[signal] / np.sqrt(_FIRST_WEAR + state["trust_wear"][signal])
        state["trust"][signal] += stride * slope
    for label in range(labels):
        state["bias_wear"][label] += errors[label] * errors[label]
        stride = _BIAS_RATE / np.sqrt(_FIRST_WEAR + state["bias_wear"][label])
        state["bias"][label] += stride * errors[label]
