import numpy as np
import pytest
from sklearn import metrics

from perceptide.model.blend import LABEL_THRESHOLD
from perceptide.scoring.scorecard import Scorecard

LABELS = ["a", "b", "c", "d"]


def figures_in_batches(truths, probabilities, multi_label):
    card = Scorecard(multi_label)
    numbers = np.array([[*np.flatnonzero(row), *[-1] * np.sum(~row)] for row in truths])
    for rows in np.array_split(np.arange(len(truths)), 7):
        card.add(LABELS, numbers[rows], probabilities[rows].argmax(axis=1), probabilities[rows])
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
    names = "precision", "recall", "f1", "support"
    by_label = [[figures["labels"][label][name] for name in names] for label in LABELS]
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
    assert figures["log_loss"] == pytest.approx(
        sum(map(metrics.log_loss, truths.T, probabilities.T, strict=True))
    )


def test_calibration_error_weighs_each_bin_by_its_events():
    card = Scorecard(multi_label=False)
    probabilities = np.array([[1, 0], [0.9, 0.1], [0.92, 0.08], [0.55, 0.45]])
    card.add(["a", "b"], np.array([[0], [0], [1], [0]]), np.zeros(4, int), probabilities)

    assert card.figures(["a", "b"])["calibration_error"] == pytest.approx((abs(2.82 - 2) + abs(0.55 - 1)) / 4)


def test_no_answer_is_wrong_and_later_labels_widen_the_matrix():
    card = Scorecard(multi_label=False)
    card.add(["a"], np.array([[0]]), np.array([-1]), np.zeros((1, 1)))
    card.add(["a", "b"], np.array([[0], [1]]), np.array([0, 0]), np.array([[1.0, 0], [1, 0]]))

    figures = card.figures(["a", "b"])
    assert figures["accuracy"] == pytest.approx(1 / 3)
    assert figures["labels"]["a"]["recall"] == 0.5
    assert figures["micro_f1"] == pytest.approx(2 / 5)
    assert figures["confusion"] == [[1, 0], [1, 0]]
    assert figures["log_loss"] == pytest.approx(2 * 34.539 / 3, rel=1e-4)
