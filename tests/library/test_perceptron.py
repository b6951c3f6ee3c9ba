import random
from collections import Counter, defaultdict

import pytest

from perceptide import Perceptron


def stream(labels, weight=lambda rng: rng.randint(1, 3)):
    rng = random.Random(1)
    for _ in range(600):
        words = rng.sample(range(50), rng.randint(0, 8))
        yield {f"w{word}": weight(rng) for word in words}, labels[min(words, default=0) % len(labels)]


def dot(weights, x):
    total = 0.0
    for name, value in x.items():
        total += weights[name] * value
    return total


def add(weights, x, sign):
    for name, value in x.items():
        weights[name] += sign * value


def without_zeros(weights):
    return {name: weight for name, weight in weights.items() if weight}


@pytest.mark.parametrize("weight", [lambda rng: rng.randint(0, 3), lambda rng: rng.uniform(-2, 2)])
@pytest.mark.parametrize("labels", [(True, False), ("spam", "ham"), (1, -1)])
def test_by_default_it_is_exactly_the_textbook_rule(labels, weight):
    model, weights = Perceptron(labels[0]), Counter()
    for x, y in stream(labels, weight):
        score = dot(weights, x | {None: 1})
        answer = labels[0] if score >= 0 else labels[1]
        assert (model.predict_one(x), model.scores(x)[labels[0]]) == (answer, score)
        model.learn_one(x, y)
        if answer != y:
            add(weights, x | {None: 1}, 1 if y == labels[0] else -1)
    assert model.weights() == without_zeros(weights)


@pytest.mark.parametrize("margin", [0, 2.5])
def test_many_labels_follow_the_rule_of_truth_against_best_rival(margin):
    model, weights = Perceptron(multiclass=True, margin=margin), defaultdict(Counter)
    for x, y in stream("abcdefghijk"):
        biased = x | {None: 1}
        assert model.predict_one(x) == max(
            weights, key=lambda label: dot(weights[label], biased), default=None
        )
        model.learn_one(x, y)
        weights.setdefault(y, Counter())
        scores = {label: dot(weights[label], biased) for label in weights}
        rival = max((label for label in scores if label != y), key=scores.get, default=None)
        if rival and (max(scores, key=scores.get) != y or scores[y] - scores[rival] < margin):
            add(weights[y], biased, 1)
            add(weights[rival], biased, -1)
    assert all(model.weights(label) == without_zeros(weights[label]) for label in weights)


@pytest.mark.parametrize("shrinking", [False, True])
@pytest.mark.parametrize("labels", [(True, False), "abcdef"])
def test_averaged_weights_are_the_mean_of_the_plain_ones(labels, shrinking):
    plain = Perceptron(multiclass=len(labels) > 2, shrinking=shrinking)
    averaged, mean = plain.clone({"averaged": True}), Counter()
    for x, y in stream(labels):
        plain.learn_one(x, y)
        averaged.learn_one(x, y)
        add(mean, plain.weights(), 1 / 600)
    assert averaged.weights() == pytest.approx(without_zeros(mean))
    assert averaged.scores({"w1": 2})[averaged.labels[0]] == pytest.approx(2 * mean["w1"] + mean[None])


def test_a_margin_corrects_right_answers_until_they_clear_it():
    model = Perceptron(margin=5)
    for _ in range(10):
        model.learn_one({"a": 1}, True)
    assert model.weights() == {"a": 3, None: 3}


def test_shrinking_steps_grow_smaller():
    model, weights = Perceptron(margin=100, shrinking=True), []
    for _ in range(3):
        model.learn_one({"a": 1}, True)
        weights.append(model.weights()["a"])
    assert weights[0] > weights[1] - weights[0] > weights[2] - weights[1] > 0


def test_top_features_speak_for_each_side_and_leave_out_the_bias():
    model = Perceptron()
    model.learn_many([{"bad": 2}, {"good": 3}], [False, True])
    model.learn_one({}, False)
    assert model.top_features() == {True: [("good", 3)], False: [("bad", 2)]}


@pytest.mark.parametrize(("positive", "labels"), [(True, ["spam"]), ("a", ["b", "c"])])
def test_a_label_that_is_neither_side_is_refused_with_the_remedy(positive, labels):
    with pytest.raises(ValueError, match="multiclass=True"):
        Perceptron(positive).learn_many([{}] * len(labels), labels)
