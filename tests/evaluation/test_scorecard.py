import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from perceptide.evaluation.curve import STRETCHES, Curve
from perceptide.evaluation.scorecard import Scorecard
from perceptide.model.blend import LABEL_THRESHOLD

LABELS = ["a", "b", "c", "d"]


def figures_in_batches(truths, probabilities, multi_label):
    card = Scorecard(multi_label)
    for rows in np.array_split(np.arange(len(truths)), 7):
        card.add(truths[rows], probabilities[rows].argmax(axis=1), probabilities[rows])
    return card.figures(LABELS)


def test_figures_for_one_label_an_event_are_scikit_learns():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1] * 4, 500)
    truths = np.array([random.choice(4, p=row) for row in probabilities])
    guesses = probabilities.argmax(axis=1)
    figures = figures_in_batches(np.eye(4, dtype=bool)[truths], probabilities, multi_label=False)

    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truths, guesses))
    assert figures["macro_recall"] == pytest.approx(metrics.balanced_accuracy_score(truths, guesses))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(truths, probabilities))
    assert figures["confusion"] == metrics.confusion_matrix(truths, guesses).tolist()
    by_label = [list(figures["labels"][label].values()) for label in LABELS]
    np.testing.assert_allclose(
        np.transpose(by_label), metrics.precision_recall_fscore_support(truths, guesses)
    )


def test_figures_for_sets_of_labels_are_scikit_learns():
    random = np.random.default_rng(0)
    probabilities = random.random((500, 4)) ** 2
    truths = random.random((500, 4)) < probabilities
    answers = probabilities >= LABEL_THRESHOLD
    figures = figures_in_batches(truths, probabilities, multi_label=True)

    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truths, answers))
    assert figures["micro_f1"] == pytest.approx(metrics.f1_score(truths, answers, average="micro"))
    assert figures["macro_f1"] == pytest.approx(metrics.f1_score(truths, answers, average="macro"))
    assert figures["log_loss"] == pytest.approx(sum(map(metrics.log_loss, truths.T, probabilities.T)))


def test_calibration_error_weighs_each_bin_by_its_events():
    card = Scorecard(multi_label=False)
    probabilities = np.array([[1, 0], [0.9, 0.1], [0.92, 0.08], [0.55, 0.45]])
    card.add(np.eye(2, dtype=bool)[[0, 0, 1, 0]], np.zeros(4, int), probabilities)

    assert card.figures(["a", "b"])["calibration_error"] == pytest.approx((abs(2.82 - 2) + abs(0.55 - 1)) / 4)


def test_no_answer_is_wrong_and_later_labels_widen_the_matrix():
    card = Scorecard(multi_label=False)
    card.add(np.array([[True]]), np.array([-1]), np.zeros((1, 1)))
    card.add(np.eye(2, dtype=bool), np.array([0, 0]), np.array([[1.0, 0], [1, 0]]))

    figures = card.figures(["a", "b"])
    assert figures["accuracy"] == pytest.approx(1 / 3)
    assert figures["labels"]["a"]["recall"] == 0.5
    assert figures["confusion"] == [[1, 0], [1, 0]]
    assert figures["log_loss"] == pytest.approx(2 * 34.539 / 3, rel=1e-4)


@given(st.lists(st.integers(1, 20_000), min_size=1, max_size=5))
def test_a_curve_is_bounded_and_exact_however_the_stream_is_cut(sizes):
    hits = np.random.default_rng(0).random(sum(sizes)) < 0.7
    curve = Curve()
    for batch in np.split(hits, np.cumsum(sizes)[:-1]):
        curve.add(batch)

    ends, accuracies = zip(*curve.points(), strict=True)
    assert len(ends) <= STRETCHES
    assert ends[-1] == len(hits)
    assert accuracies == pytest.approx([stretch.mean() for stretch in np.split(hits, ends[:-1])])
