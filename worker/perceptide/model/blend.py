"""The blend: a logistic regression over the learners' signals, with a bias for each label.

It learns from answers that were given before their labels were seen, which is what calibrates it.
"""

import numpy as np

from perceptide.compiled import Array, Record, step
from perceptide.model.arithmetic import exp, log
from perceptide.model.layout import DENSE, PRIOR, SIGNALS
from perceptide.text.features import FAMILIES

LABEL_THRESHOLD = 0.3
"""With several labels to an event, those that are at least this likely are given."""

# One number for each signal: naive Bayes on words, pairs and parts; the perceptron; the prior; the lexicon;
# the dense learner.
INITIAL_WEIGHTS = np.array([0.6, 0.6, 0.6, 0.75, 1.0, 0.7, 1.0])
_WEIGHT_RATES = np.array([0.3, 0.3, 0.3, 0.5, 0.0, 0.2, 0.15])
SOLO_WEIGHTS = np.array([[1.0, 1, 1, 0, 1, 0, 0], [0, 0, 0, 2, 0.3, 0.6, 0], [0, 0, 0, 0, 1, 0, 1.5]])
"""The weights that give naive Bayes' own answer, the perceptron's and the dense learner's. The perceptron
learns what the lexicon leaves, so its answer includes that part."""
_RUN_WEIGHTS = np.array([1.0, 1.0, 1.0, 0.0, 1.0, 0.5, 1.5])
"""The weights for labels that came in runs, which mislead only the perceptron."""
_BIAS_RATE = 0.1
_INITIAL_SQUARES = 1.6
_BALANCE_FLOOR = 20.0
_DRIFT_SUSPECTED = 6.0
_LEAST_BAYES_WEIGHT = 0.9
_LEAD_OF_COUNTS = 0.028
_ENOUGH_MIXED = 0.6
_STALENESS = 10.0
_LEFT_BY_ENCODER = 0.7
_SQUARES_AFTER_CHANGE = 50.0


@step
def reset(state: Record) -> None:
    for signal in range(SIGNALS):
        state["blend_weights"][signal] = INITIAL_WEIGHTS[signal]
        state["blend_squared_gradients"][signal] = 0
    for label in range(state["labels"]):
        state["bias"][label] = state["bias_squared_gradients"][label] = 0


def expect_other_signals(state: Record, had_encoder: bool, has_encoder: bool) -> None:
    """Prepare for an encoder that comes, goes or changes: it says much of what the other signals say."""
    if had_encoder != has_encoder:
        state["blend_weights"][:PRIOR] *= _LEFT_BY_ENCODER if has_encoder else 1 / _LEFT_BY_ENCODER
    state["blend_weights"][DENSE] = INITIAL_WEIGHTS[DENSE]
    state["blend_squared_gradients"] = np.minimum(state["blend_squared_gradients"], _SQUARES_AFTER_CHANGE)


@step
def combine(work: Record, labels: int, weights: Array) -> None:
    """Set each label's logit to the weighted sum of its signals."""
    for label in range(labels):
        logit = 0.0
        for signal in range(SIGNALS):
            logit += weights[signal] * work["signals"][signal, label]
        work["logits"][label] = logit


@step
def add_bias(state: Record, work: Record) -> None:
    for label in range(state["labels"]):
        work["logits"][label] += state["bias"][label] + work["adjustments"][label]


@step
def balance(state: Record, work: Record, share: float) -> None:
    """Take `share` of the prior out of the logits. A label with very few events is not raised all the way."""
    for label in range(state["labels"]):
        support = state["support"][label] + 1
        doubt = log(support / (support + _BALANCE_FLOOR))
        work["logits"][label] -= share * (work["signals"][PRIOR, label] - doubt)


@step
def importance(state: Record, label: int) -> float:
    """How much an event must count for its label to weigh as much as any other."""
    average = state["total_support"] / state["labels"]
    return (average + _BALANCE_FLOOR) / (state["support"][label] + _BALANCE_FLOOR)


@step
def best(scores: Array, labels: int) -> int:
    """The label with the highest score, the first of equals."""
    guess, highest = 0, scores[0]
    for label in range(1, labels):
        if scores[label] > highest:
            guess, highest = label, scores[label]
    return guess


@step
def to_probabilities(work: Record, labels: int, multi_label: bool, out: Array) -> None:
    logits = work["logits"]
    if multi_label:
        for label in range(labels):
            out[label] = 1 / (1 + exp(-logits[label]))
        return
    highest, total = logits[best(logits, labels)], 0.0
    for label in range(labels):
        out[label] = exp(logits[label] - highest)
    for label in range(labels):
        total += out[label]
    for label in range(labels):
        out[label] *= 1 / total


@step
def shift_posterior(work: Record, labels: int, multi_label: bool) -> None:
    """Make `work["posterior"]` what the blend would have said with the forecast of labels as its prior."""
    posterior, total = work["posterior"], 0.0
    for label in range(labels):
        shifted = posterior[label] * work["prior_shift"][label]
        posterior[label] = shifted / (shifted + (1 - posterior[label])) if multi_label else shifted
        total += shifted
    for label in range(0 if multi_label else labels):
        posterior[label] *= 1 / total


@step
def learn(state: Record, work: Record, weight: float) -> None:
    """Take one AdaGrad step on `weight` times the log loss of `work["posterior"]`."""
    labels, weights, errors = state["labels"], state["blend_weights"], work["errors"]
    squares, bias_squares = state["blend_squared_gradients"], state["bias_squared_gradients"]
    for label in range(labels):
        errors[label] = weight * (work["truth"][label] - work["posterior"][label])
        bias_squares[label] += errors[label] * errors[label]
        state["bias"][label] += _BIAS_RATE * label_step(state, work, label, 0.0)
    # While drift is suspected the weights are held: a blend that grew unsure would hide the evidence.
    if state["drift_evidence"] >= _DRIFT_SUSPECTED and not state["drifting"]:
        return
    gradients = work["spare"]
    for signal in range(SIGNALS):
        gradients[signal] = 0
    for label in range(labels):
        for signal in range(SIGNALS):
            gradients[signal] += errors[label] * work["signals"][signal, label]
    for signal in range(SIGNALS):
        gradient = gradients[signal]
        if signal == PRIOR or gradient == 0:
            continue
        squares[signal] += gradient * gradient
        step_size = _WEIGHT_RATES[signal] / np.sqrt(_INITIAL_SQUARES + squares[signal])
        weights[signal] = max(weights[signal] + step_size * gradient, 0.0)
    lacking = max(_LEAST_BAYES_WEIGHT - _bayes_weight(state), 0.0)
    for family in range(FAMILIES):
        weights[family] += lacking / FAMILIES


@step
def label_step(state: Record, work: Record, label: int, caution: float) -> float:
    """AdaGrad's step at a rate of 1 for a weight that only `label` has, as if after an error of `caution`."""
    squares = _INITIAL_SQUARES + caution * caution + state["bias_squared_gradients"][label]
    return work["errors"][label] / np.sqrt(squares)


@step
def allow_for_run(
    state: Record, label: int, in_run: float, features: int, multi_label: bool, balanced: bool
) -> float:
    """Keep the blend valid while `label` is counted in a run, from which the blend learns nothing.

    Where the blend knows the label from mixed events, its bias takes back the lead that the run gives it:
    through the prior, and because more counts make more of any text's rare features look like its own.
    Where it does not, what it learned is out of date, and it moves toward fixed weights.
    Returns the part of what it learned that it keeps.
    """
    support = state["support"][label] + 1
    growth = in_run / support
    familiar = min(state["mixed_support"][label] / (_ENOUGH_MIXED * support), 1.0)
    lead = (0 if balanced else 1) + _LEAD_OF_COUNTS * _bayes_weight(state) * np.sqrt(features)
    state["bias"][label] -= familiar * familiar * familiar * growth * lead
    kept = max(1 - _STALENESS * growth * (1 - familiar), 0.0)
    for signal in range(SIGNALS):
        # A softmax sets the evidence for a label against that for its rival. A label judged alone has half.
        alone = _RUN_WEIGHTS[signal] * (2 if multi_label and signal < FAMILIES else 1)
        state["blend_weights"][signal] = alone + kept * (state["blend_weights"][signal] - alone)
        state["blend_squared_gradients"][signal] *= kept
    for other in range(state["labels"]):
        state["bias"][other] *= kept
        state["bias_squared_gradients"][other] *= kept
    return kept


@step
def _bayes_weight(state: Record) -> float:
    total = 0.0
    for family in range(FAMILIES):
        total += state["blend_weights"][family]
    return total
