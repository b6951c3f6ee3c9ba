import json

import numpy as np
import pandas as pd
import pytest

from perceptide import Classifier
from perceptide.errors import PerceptideError
from perceptide.settings import MAX_CONTENT_BYTES, MAX_LABELS


def test_an_untrained_model_and_an_empty_text_raise_nothing():
    model = Classifier()
    assert (model.predict_one("hello"), model.predict_proba_one(""), model.explain("")) == (None, {}, [])
    assert (model.predict_many(["a"]), model.predict_many([]), model.top_features()) == ([None], [], {})
    model.learn_many([], [])
    model.learn_one("", "a")
    assert model.predict_one("") == "a"


@pytest.mark.parametrize("labels", [(True, False), (3, 2**70), (0.5, 2.0), ("Yes", "no")])
def test_labels_come_back_as_given_even_from_a_file(labels, tmp_path):
    model = Classifier(labels=labels)
    model.learn_many(["good", "bad"], labels)
    model.save(tmp_path / "model")
    for twin in model, Classifier.load(tmp_path / "model"):
        assert repr(twin.labels) == repr(list(twin.predict_proba_one("good"))) == repr(list(labels))


def test_labels_match_as_in_events_and_missing_ones_teach_nothing():
    model = Classifier()
    model.learn_many(["a"] * 7, ["Good", " GOOD", None, float("nan"), " ", np.int64(1), "1"])
    model.learn_many(pd.Series(["a"]), pd.Series([pd.NA]))
    assert model.label_counts == {"Good": 2, 1: 2}


def test_several_labels_are_judged_apart():
    model = Classifier(multi_label=True)
    model.learn_many(
        ["goal", "shares", "goal shares", "rain"] * 50, ["sport", ["money"], {"sport", "money"}, []] * 50
    )
    assert sorted(model.predict_labels("goal shares")) == ["money", "sport"]
    assert model.predict_labels("rain") == []


def test_half_an_emoji_is_read_as_the_replacement_character():
    model = Classifier()
    model.learn_many(["wow \ud83d", "meh"], ["a", "b"])
    assert model.predict_proba_one("wow \ud83d") == model.predict_proba_one("wow \ufffd")


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        (None, "a", "must be a string"),
        ({"word": 1}, "a", "must be a string"),
        pytest.param("é" * (MAX_CONTENT_BYTES // 2 + 1), "a", "over the limit", id="oversized"),
        ("text", "c", "not one of"),
        ("text", "x" * 257, "over the limit"),
        ("text", "\ud83d", "surrogate"),
        ("text", ["a"], "multi_label=True"),
        ("text", {"a": 1}, "a label must be"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_learned(text, label, message):
    model = Classifier(labels=["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.learn_one(text, label)
    with pytest.raises(ValueError, match=message):
        model.learn_many(["fine", text], ["b", label])
    assert model.learned == 0


def test_a_label_past_the_cap_is_refused():
    model = Classifier()
    model.learn_many([""] * MAX_LABELS, range(MAX_LABELS))
    with pytest.raises(ValueError, match="past the limit"):
        model.learn_one("", "one more")


def test_a_state_folder_opens_with_the_model_that_pipe_left(perceptide, tmp_path):
    with pytest.raises(PerceptideError, match="no checkpoint"):
        Classifier.load(tmp_path)
    events = [{"text": "lovely day", "label": "up"}, {"text": "awful day", "label": "down"}] * 10
    perceptide("pipe", "--state", tmp_path, input="\n".join(map(json.dumps, events)))
    loaded, model = Classifier.load(tmp_path), Classifier()
    for event in events:
        model.learn_one(event["text"], event["label"])
    assert loaded.predict_proba_one("lovely") == model.predict_proba_one("lovely")
    assert "lovely" in dict(loaded.top_features(50)["up"])
    assert dict(loaded.explain("awful day", 50))["awful"] > 0
