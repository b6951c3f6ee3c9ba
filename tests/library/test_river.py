import copy
import pickle
import subprocess
import sys

import pandas as pd
import pytest
from river import checks, evaluate, feature_extraction, metrics

from perceptide import Classifier, NaiveBayes, Perceptron, bag_of_words
from perceptide.errors import PerceptideError

POSTS = [("good day, great fun", True), ("bad day, awful mess", False)] * 30
TEXTS, LABELS = map(list, zip(*POSTS, strict=True))


def refined():
    return Perceptron(multiclass=True, margin=1.0, averaged=True, shrinking=True)


@pytest.mark.parametrize("make", [NaiveBayes, Perceptron, refined])
def test_estimator_checks_pass(make):
    checks.check_estimator(make())


@pytest.mark.parametrize("kind", [Classifier, NaiveBayes, Perceptron])
def test_progressive_validation_scores_raw_text(kind):
    model = kind() if kind is Classifier else feature_extraction.BagOfWords() | kind()
    assert evaluate.progressive_val_score(POSTS, model, metrics.Accuracy()).get() > 0.9
    assert evaluate.progressive_val_score(POSTS, model, metrics.LogLoss()).get() < 0.3


@pytest.mark.parametrize("kind", [Classifier, NaiveBayes, Perceptron])
def test_a_series_is_learned_as_its_rows_are_and_answers_keep_its_index(kind):
    one = kind() if kind is Classifier else feature_extraction.BagOfWords() | kind()
    many, texts = one.clone(), pd.Series(["good mess", "awful", ""], index=[7, 3, 5])
    many.learn_many(pd.Series(TEXTS), pd.Series(LABELS))
    for text, label in POSTS:
        one.learn_one(text, label)
    assert many.predict_many(texts).to_dict() == {at: one.predict_one(text) for at, text in texts.items()}
    for at, row in many.predict_proba_many(texts).iterrows():
        assert row.to_dict() == pytest.approx(one.predict_proba_one(texts[at]), abs=1e-6)


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, refined])
def test_saved_pickled_and_copied_models_go_on_exactly_as_the_original(make, tmp_path):
    model = make()

    def read(text):
        return text if make is Classifier else bag_of_words(text) | {("a", 1): 0.1, "\ud83d": 0.7}

    model.learn_many([read(f"word{n % 9} other{n % 4}") for n in range(60)], [n % 9 for n in range(60)])
    model.save(tmp_path / "model")
    twins = [type(model).load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    twins.append(model.clone(include_attributes=True))
    for learner in model, *twins:
        learner.learn_one(read("word3 fresh"), 20)
    for twin in twins:
        assert (repr(twin), twin.learned) == (repr(model), 61)
        assert twin.predict_proba_one(read("word3 other1")) == model.predict_proba_one(read("word3 other1"))


@pytest.mark.parametrize("kind", [Classifier, NaiveBayes, Perceptron])
def test_a_file_that_is_cut_short_or_of_another_kind_is_refused(kind, tmp_path):
    path = tmp_path / "model"
    kind().save(path)
    assert kind.load(path).learned == 0
    with pytest.raises(PerceptideError, match="holds no"):
        (Perceptron if kind is NaiveBayes else NaiveBayes).load(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(PerceptideError, match="checksum"):
        kind.load(path)


def test_bag_of_words_keeps_case_and_apostrophes():
    assert bag_of_words("Don't, don’t; naïve_1 Don't!") == {"Don't": 2, "don’t": 1, "naïve_1": 1}
    assert bag_of_words("a b, a", bigrams=True) == {"a": 2, "b": 1, "a b": 1, "b a": 1}


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, perceptide; print({'numpy', 'numba', 'river', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
