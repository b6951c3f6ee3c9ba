"""Noticing that words no longer mean what they did.

This is Page's cumulative sum test. It weighs the model's own probabilities against the idea that half of the
labels now ignore the words and follow the priors. Unknown words and new labels are no evidence either way:
only confident mistakes are, and it takes dozens of them close together.
"""

from perceptide.compiled import Array, Record, step
from perceptide.model import blend, fading
from perceptide.model.arithmetic import exp, log

THRESHOLD = 30.0
_MOST_EVIDENCE = 1.0
_SLACK = 0.02
_ERAS_FORGOTTEN = 9


@step
def watch(state: Record, work: Record, truths: Array, multi_label: bool) -> None:
    """Weigh one labelled event, and fade the whole model if the evidence has mounted up."""
    prior, belief = work["prior"], work["belief"]
    surprise = 0.0
    for truth in truths:
        surprise += log(prior[truth] / belief[truth])
    if multi_label:
        for label in range(state["labels"]):
            if work["errors"][label] < 0:
                surprise += log((1 - prior[label]) / max(1 - belief[label], 1e-30))
    evidence = min(log(0.5 + 0.5 * exp(surprise)), _MOST_EVIDENCE) - _SLACK
    state["suspicion"] = max(state["suspicion"] + evidence, 0.0)
    if state["suspicion"] > THRESHOLD:
        state["suspicion"] = 0
        state["drifts"] += 1
        fading.advance(state, _ERAS_FORGOTTEN)
        blend.start_afresh(state)
