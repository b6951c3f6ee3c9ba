"""The inner loop: predict an event, then learn it, before the next."""

from typing import NamedTuple

import numpy as np

from perceptide.compiled import Array, Record, bare_kernel, signed, step
from perceptide.model import bayes, blend, dense, discriminant, forgetting, order, perceptron, scoring
from perceptide.model import ledger as ledgers
from perceptide.model.chains import list_chains
from perceptide.model.layout import (
    LANES,
    LEXICON,
    NONE,
    PERCEPTRON,
    PRIOR,
    REFUSED,
    UNLABELLED,
    WITHDRAWN,
    Table,
    Vectors,
)
from perceptide.model.ledger import ERA_BITS, UNCOUNTED, Ledger
from perceptide.model.table import insert_unknown, make_room, match, spell_recurring, touch
from perceptide.model.undo import log_old_value
from perceptide.model.unlearning import push_back, unlearn
from perceptide.text.features import FAMILIES, Features
from perceptide.text.identity import NO_ID

MODELS = 3
"""Every event is answered by the blend, naive Bayes and the perceptron, in that order."""
VERDICT = np.dtype(
    [("learned", "i8"), ("labels", "i2"), ("guesses", "i2", (MODELS,)), ("effect", "i2"), ("dense", "i2")],
    align=True,
)
NO_ENCODER = -2
"""In place of the dense learner's guess, from a model that has no such learner."""
FIRST, REPEATS, REPLACES = range(3)
"""The effect of a label: the event had none, or had the same, or had another, which is taken out."""

_BAYES_IN_MARGIN, _LEXICON_IN_MARGIN, _PRIOR_IN_MARGIN = 0.15, 0.3, 0.4
_REHEARSAL_WEIGHT = 0.5
_RULED_OUT = -1e30


class Answers(NamedTuple):
    verdicts: Array
    """For each event: how many events and labels the model had learned, each model's guess, the effect of
    its label, and the dense learner's guess."""
    probabilities: Array
    """Indexed by event, model and label. Only the blend's are there, unless detail was asked for. Then a
    model with an encoder has the dense learner's too, after those of the `MODELS`."""

    @property
    def guesses(self) -> Array:
        return self.verdicts["guesses"]


class Scratch(NamedTuple):
    work: Array
    matches: Array


class Rules(NamedTuple):
    """The settings that the loop obeys."""

    multi_label: bool
    balance: bool
    forget_on_drift: bool
    rehearsal: bool = False
    """Whether this is a further pass. Naive Bayes has counted the events, so only the perceptron learns."""


class Events(NamedTuple):
    """What the loop takes of some examples."""

    features: Features
    truths: Array
    keys: Array
    """Each event's key in the ledger."""
    vectors: Array
    """Each event's row from the encoder. Without one the rows are empty."""


@bare_kernel
def predict_then_learn(
    table: Table, ledger: Ledger, scratch: Scratch, events: Events, answers: Answers, rules: Rules
) -> None:
    """Fill `answers` and learn `events`. The index and `scratch.matches` must have room for them."""
    features, truths, keys, encoded = events
    state, work, multi_label = table.state[0], scratch.work[0], rules.multi_label
    for event in range(len(truths)):
        matches = scratch.matches[: features.bounds[event + 1] - features.bounds[event]]
        labels, first = truths[event, : _count_labels(truths[event])], truths[event, 0]
        is_labelled = first != UNLABELLED and first != REFUSED
        is_recorded = is_labelled and keys[event] != NO_ID
        effect, replaced, era = FIRST, 0, 0
        if is_recorded:
            ledgers.look_ahead(ledger, keys, event)
            effect, replaced, era = _consult_ledger(ledger, keys[event], labels, work)
        answers.verdicts[event]["effect"] = effect
        answers.verdicts[event]["dense"] = NONE if len(table.dense) else NO_ENCODER
        size = dense.read_vector(encoded[event], work)
        vectors = Vectors(features.tones[event]["values"], work["vector"][:size])

        # A correction is scored again without the old label, or it would look like a confident mistake.
        known = 0
        for is_answered in range(2 if effect == REPLACES else 1):
            if is_answered:
                unlearn(table, work, matches, known, vectors, work["replaced"][:replaced], era)
                if first != WITHDRAWN:
                    push_back(table, work, matches[:known], work["replaced"][:replaced], labels)
            known = match(table, features, event, matches)
            bayes.set_priors(state, work, multi_label)
            list_chains(table, matches[:known], work)
            perceptron.set_inputs(table, matches[:known])
            scoring.score(table, matches[:known], work, length_scale(matches), multi_label)
            tone_signals = work["signals"][LEXICON]
            discriminant.score(
                table.lexicon, vectors.tone, state["labels"], discriminant.OF_TONE, tone_signals
            )
            dense.score(table, vectors.encoded, work)
            models = 0 if is_answered else MODELS + (size > 0)
            _answer(state, work, answers, event, rules, models)

        state["refused"] += first == REFUSED and not rules.rehearsal
        if not is_labelled or effect == REPEATS:
            continue
        era = UNCOUNTED
        if rules.rehearsal:
            _rehearse(table, work, matches[:known], labels, rules)
        elif first != WITHDRAWN and _learn(table, work, features, matches, known, vectors, labels, rules):
            era = state["era"] & ERA_BITS
        if is_recorded:
            ledgers.record(ledger, keys[event], labels, era)


@step
def _count_labels(truths: Array) -> int:
    count = 0
    while count < len(truths) and truths[count] != NONE:
        count += 1
    return count


@step
def _consult_ledger(ledger: Ledger, key: int, labels: Array, work: Record) -> tuple[int, int, int]:
    """The effect of these labels; and of those before, how many are in `work["replaced"]`, and their era."""
    start, end = ledgers.find(ledger, key)
    if start == end:
        return REPEATS if len(labels) and labels[0] == WITHDRAWN else FIRST, 0, 0
    count = ledgers.read_labels(ledger, start, end, work["replaced"])
    is_same = count == len(labels)
    for at in range(count if is_same else 0):
        is_same &= work["replaced"][at] == labels[at]
    return REPEATS if is_same else REPLACES, count, signed(ledgers.entry_at(ledger, start)["era"])


@step
def length_scale(matches: Array) -> float:
    """The scale of naive Bayes' evidence: as features are not independent, 1 / the root of their number."""
    squares = 1.0
    for found in matches:
        squares += found["weight"] * found["weight"]
    return 1 / np.sqrt(squares)


@step
def _answer(state: Record, work: Record, answers: Answers, event: int, rules: Rules, models: int) -> None:
    """Set `work["posterior"]` and, in the event's row of `answers`, those of the first `models`."""
    labels, verdict = state["labels"], answers.verdicts[event]
    multi_label, balanced = rules.multi_label, rules.balance
    for model in range(max(models, 1)):
        if model == 0:
            blend.combine(work, labels, state["blend_weights"])
            blend.add_bias(state, work)
            blend.to_probabilities(work, labels, multi_label, work["posterior"])
            if not models:
                return
            verdict["learned"], verdict["labels"] = state["learned"], labels
        else:
            blend.combine(work, labels, blend.SOLO_WEIGHTS[model - 1])
        if balanced:
            blend.balance(state, work, blend.SOLO_WEIGHTS[model - 1, PRIOR] if model else 1.0)
        unused = _rule_out_unused(state, work)
        guess = blend.best(work["logits"], labels) if labels > unused else NONE
        if model == MODELS:
            verdict["dense"] = guess
        else:
            # Naive Bayes and the perceptron have no start, and so no answer before the first label.
            verdict["guesses"][model] = NONE if model and state["started"] and not state["learned"] else guess
        if model < answers.probabilities.shape[1]:
            is_posterior = model == 0 and not balanced and not unused
            if not is_posterior:
                blend.to_probabilities(work, labels, multi_label, work["spare"])
            for label in range(labels):
                probability = work["posterior"][label] if is_posterior else work["spare"][label]
                answers.probabilities[event, model, label] = probability * (
                    work["logits"][label] != _RULED_OUT
                )


@step
def _rule_out_unused(state: Record, work: Record) -> int:
    """A label whose every example was corrected or taken back is no answer, unless it has a start.

    Returns the number of such labels.
    """
    unused = 0
    for label in range(state["started"], state["labels"]):
        is_unused = state["label_counts"][label] == 0
        work["logits"][label] = _RULED_OUT if is_unused else work["logits"][label]
        unused += is_unused
    return unused


@step
def _learn(
    table: Table,
    work: Record,
    features: Features,
    matches: Array,
    known: int,
    vectors: Vectors,
    truths: Array,
    rules: Rules,
) -> bool:
    """Learn the event that was just scored into `work`. False if it is a copy that naive Bayes leaves out.

    The first `known` of `matches` are in the table.
    """
    state = table.state[0]
    scored, era = state["labels"], state["era"]
    _take_truths(state, work, truths, rules)
    weight = mixed = order.forecast_labels(state, work, rules.multi_label)
    # A start lets in all labels at once. Until a second has come, the first is a run that no forecast shows.
    if state["started"] and not rules.multi_label and state["support"][truths[0]] == state["total_support"]:
        weight = 0.0
    is_answered = 0 < scored == state["labels"]
    if is_answered:
        is_copy = order.is_known_copy(table, features, matches, known, work, rules.multi_label)
        blend.shift_posterior(work, scored, rules.multi_label)
        weight *= order.discount_for_mistakes_only(state, work, mixed)
        if not is_copy:
            blend.learn(state, work, weight)
            dense.adjust(table, vectors.encoded, work)
        forgetting.watch_for_drift(state, work, mixed, rules.multi_label, rules.forget_on_drift)
        if is_copy:
            _fade_discriminants(table, era)
            return False
    order.update_forecasters(state, work, rules.multi_label)
    for truth in truths:
        if mixed < 1:
            kept = blend.allow_for_run(
                state, truth, 1 - mixed, len(matches), rules.multi_label, rules.balance
            )
            dense.shrink_adjustments(table, kept)
        state["mixed_support"][truth] += mixed
    if state["total_support"] >= forgetting.MOST_SUPPORT:
        forgetting.advance(state, 1)
    _fade_discriminants(table, era)
    discriminant.learn(table.lexicon, vectors.tone, truths, state["labels"], discriminant.OF_TONE, work)
    if len(vectors.encoded):
        discriminant.learn(table.dense, vectors.encoded, truths, state["labels"], discriminant.OF_DENSE, work)

    planned = _plan_corrections(state, work, scored, truths, rules) if weight else 0
    perceptron.weigh_corrections(work, planned, weight * _importance(state, truths, rules), rules.multi_label)
    _update_table(table, work, features, matches, known, truths, planned)
    return True


@step
def _fade_discriminants(table: Table, era: int) -> None:
    """Fade the discriminants as the counts have been faded since `era`."""
    state = table.state[0]
    if state["era"] > era:
        left = forgetting.COUNTS_LEFT[state["era"] - era]
        discriminant.fade(table.lexicon, state["labels"], left)
        discriminant.fade(table.dense, state["labels"], left)


@step
def _rehearse(table: Table, work: Record, matches: Array, truths: Array, rules: Rules) -> None:
    state = table.state[0]
    work["prior_shift"][: state["labels"]] = 1
    planned = _plan_corrections(state, work, state["labels"], truths, rules)
    weight = _REHEARSAL_WEIGHT * _importance(state, truths, rules)
    perceptron.weigh_corrections(work, planned, weight, rules.multi_label)
    for found in matches:
        log_old_value(table.block_log, table.blocks, found["block"])
        forgetting.bring_up_to_date(table, found["block"])
    perceptron.correct(table, matches, work, planned, perceptron.RATE, perceptron.STEP_DECAY)


@step
def _importance(state: Record, truths: Array, rules: Rules) -> float:
    return blend.importance(state, truths[0]) if rules.balance and not rules.multi_label else 1.0


@step
def _take_truths(state: Record, work: Record, truths: Array, rules: Rules) -> None:
    """Count the event as learned, let in its new labels, and set `work["truth"]`."""
    labels = state["labels"]
    state["learned"] += 1
    for truth in truths:
        state["label_counts"][truth] += 1
        state["labels"] = max(state["labels"], truth + 1)
    if state["labels"] > labels:
        bayes.set_priors(state, work, rules.multi_label)
    work["truth"][: state["labels"]] = 0
    for truth in truths:
        work["truth"][truth] = 1


@step
def _update_table(
    table: Table, work: Record, features: Features, matches: Array, known: int, truths: Array, planned: int
) -> None:
    """Make the perceptron's planned corrections, and add the event to naive Bayes' counts."""
    state = table.state[0]
    for found in matches[:known]:
        touch(table, found["block"])
        forgetting.bring_up_to_date(table, found["block"])
    more_groups = planned + len(truths) if state["labels"] > LANES else 0
    known = make_room(table, len(matches) - known + len(matches) * more_groups, matches, known)
    perceptron.correct(table, matches[:known], work, planned, perceptron.RATE, perceptron.STEP_DECAY)

    stored = insert_unknown(table, features, matches, known, truths[0] if len(truths) else 0)
    spell_recurring(table, features, matches[:known])
    bayes.count_labels(state, truths, matches)
    bayes.set_shares(state, work)
    if len(truths) == 1:  # The usual case. A tuple stays in a register.
        bayes.count_features(table, matches[:stored], (truths[0],), work)
    else:
        bayes.count_features(table, matches[:stored], truths, work)


@step
def _plan_corrections(state: Record, work: Record, scored: int, truths: Array, rules: Rules) -> int:
    """Plan the perceptron's steps. Other signals count toward the margin, so they go to what those miss."""
    scores, signals = work["logits"][: state["labels"]], work["signals"]
    prior_weight = 0.0 if rules.multi_label or rules.balance else _PRIOR_IN_MARGIN
    for label in range(len(scores)):
        scores[label] = prior_weight * signals[PRIOR, label]
    for label in range(scored):
        scores[label] += signals[PERCEPTRON, label] + _LEXICON_IN_MARGIN * signals[LEXICON, label]
        for family in range(FAMILIES):
            scores[label] += _BAYES_IN_MARGIN * signals[family, label]
    if rules.multi_label:
        return perceptron.plan_many_labels(scores, truths, work)
    return perceptron.plan_one_label(scores, truths[0], work)
