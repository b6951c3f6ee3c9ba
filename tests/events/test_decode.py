import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perceptide.events.batch import Cause
from perceptide.events.event import MAX_KEPT_BYTES
from perceptide.events.flat import FEWEST_RECORDS
from perceptide.events.payloads import MARKERS
from perceptide.events.values import MAX_DEPTH
from perceptide.settings import MAX_CONTENT_BYTES, MAX_ID_BYTES, MAX_LABEL_BYTES, MAX_RECORD_BYTES
from tests.events.decoding import decoded, event, on_the_general_path, row


def nested(depth):
    return b'{"text": "hi", "extra": %b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"id": "a", "text": "hi", "label": "up", "other": [1]}, ("a", "hi", "up")),
        ({"text": ""}, (None, "", None)),
        ({"id": "", "text": "hi", "label": " "}, (None, "hi", None)),
        ({"id": None, "text": "hi", "label": None, "attributes": None}, (None, "hi", None)),
        ({"id": 2**64 - 1, "text": "hi"}, (str(2**64 - 1), "hi", None)),
        ({"id": -(2**63), "text": "hi"}, (str(-(2**63)), "hi", None)),
        ({"id": 12.0, "text": "hi"}, ("12", "hi", None)),
        ({"id": 0, "label": " Up "}, ("0", None, "Up")),
        ({"text": "hi", "label": [" a", 1, False]}, (None, "hi", ("a", "1", "false"))),
        ({"id": "a", "label": []}, ("a", None, ())),
        ({"attributes": {}}, (None, "", None)),
        (b'\xef\xbb\xbf{"text": "hi"}', (None, "hi", None)),
        (nested(MAX_DEPTH), (None, "hi", None)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_sound_record_gives_its_id_text_and_label(value, expected):
    assert event(value) == expected


def test_numbers_and_booleans_are_the_labels_that_spell_them():
    events = decoded(*({"text": "x", "label": label} for label in (1, True, 1.0, "1", 0, False, -0.0, 2.5)))
    assert events.labels == ["1", "true", "1", "1", "0", "false", "0", "2.5"]


@pytest.mark.parametrize(
    ("escaped", "text"),
    [
        (rb"cut \ud83d", "cut \ufffd"),
        (rb"\uDE00 \ud83d\ude00 \ud83d\ud83d\ude00", "\ufffd 😀 \ufffd😀"),
        (rb"\\ud83d \ud83d", "\\ud83d \ufffd"),
    ],
)
def test_a_post_cut_inside_an_emoji_is_still_an_event(escaped, text):
    assert event(b'{"text": "%b"}' % escaped)[1] == text


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", Cause.BAD_JSON),
        (b"just words", Cause.BAD_JSON),
        (b'{"text": "cut', Cause.BAD_JSON),
        (b'{"attributes": {"a": Infinity}}', Cause.WRONG_TYPE),
        (b'{"attributes": {"a": 1e999}}', Cause.BAD_JSON),
        (b'{"text": "caf\xe9"}', Cause.BAD_BYTES),
        (b'{"text": "ok", "other": "\xed\xa0\xbd"}', Cause.BAD_BYTES),
        (b"null", Cause.WRONG_TYPE),
        (["text"], Cause.WRONG_TYPE),
        ({"text": 5}, Cause.WRONG_TYPE),
        ({"text": "x", "id": True}, Cause.WRONG_TYPE),
        ({"text": "x", "id": 1.5}, Cause.WRONG_TYPE),
        ({"text": "x", "id": 2**64}, Cause.WRONG_TYPE),
        ({"text": "x", "id": -(2**63) - 1}, Cause.WRONG_TYPE),
        ({"text": "x", "label": {"a": 1}}, Cause.WRONG_TYPE),
        ({"text": "x", "label": [["a"]]}, Cause.WRONG_TYPE),
        ({"text": "x", "label": [None]}, Cause.WRONG_TYPE),
        ({"text": "", "attributes": ["a"]}, Cause.WRONG_TYPE),
        ({"attributes": {"a": True}}, Cause.WRONG_TYPE),
        ({"attributes": {"a": -1}}, Cause.BAD_WEIGHT),
        ({"attributes": {"a": 1e7}}, Cause.BAD_WEIGHT),
        ({"text": "x", "label": [""]}, Cause.BAD_LABEL),
        ({"text": "x", "label": ["a"] * 1025}, Cause.BAD_LABEL),
        ({"id": "1"}, Cause.NO_TEXT),
        ({"label": "up"}, Cause.NO_TEXT),
        ({"text": "x", "other": "y" * MAX_RECORD_BYTES}, Cause.TOO_LARGE),
        ({"attributes": {str(name): 1 for name in range(20_000)}}, Cause.TOO_LARGE),
        (nested(MAX_DEPTH + 1), Cause.TOO_DEEP),
        (b"[" * 100_000, Cause.TOO_DEEP),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_record_is_a_dead_letter_and_its_neighbours_go_through(value, cause):
    events = decoded({"text": "before"}, value, {"text": "after"})
    assert {index: reason.cause for index, reason in events.dead.items()} == {1: cause}
    assert len(events.dead[1].detail) < 300
    assert (events.ids, events.texts, events.labels) == ([None] * 3, ["before", None, "after"], [None] * 3)
    assert not events.attributes


@pytest.mark.parametrize(
    ("name", "limit"), [("id", MAX_ID_BYTES), ("label", MAX_LABEL_BYTES), ("text", MAX_CONTENT_BYTES)]
)
def test_limits_are_exact_and_count_bytes(name, limit):
    at_limit = "😀" * (limit // 4)
    values = [json.dumps({"text": "", name: part}, ensure_ascii=False) for part in (at_limit, at_limit + "!")]
    assert list(decoded(*map(str.encode, values)).dead) == [1]


def test_a_missing_text_is_explained_by_the_fields_found():
    detail = decoded({"words": "hi", "\x1b[2J": 1}).dead[0].detail
    assert "'words'" in detail and "--text-field" in detail and "\x1b" not in detail


def test_weights_become_floats():
    assert decoded({"text": "x", "attributes": {"a": 2, "b": 0}}).attributes == {0: {"a": 2.0, "b": 0.0}}


def test_field_paths_reach_into_objects_and_lists():
    value = {"key": 7, "attributes": {"parts": [{"body": "hi"}]}, "a.b": "up", "text": "not this"}
    paths = {"id_field": "key", "text_field": "$.attributes.parts[0].body", "label_field": "a.b"}
    assert event(value, **paths) == ("7", "hi", "up")


def test_plain_text_on_a_topic_is_read_in_the_named_encoding():
    assert event(b'{"caf\xe9', format="text", encoding="latin-1") == (None, '{"café', None)
    assert event('{"text": "é"}'.encode("utf-16"), encoding="utf-16")[1] == "é"
    assert decoded(b"caf\xe9", format="text").dead[0].cause == Cause.BAD_BYTES


def test_kept_fields_are_copied_and_missing_ones_left_out():
    value = {"id": 5, "text": "hi", "user": {"name": "Ann"}, "brand": None}
    (kept,) = decoded(value, keep=("id", "text", "user.name", "brand", "absent")).kept
    assert json.loads(kept) == {"id": 5, "text": "hi", "user.name": "Ann", "brand": None}


def test_a_kept_field_too_large_or_deep_for_a_prediction_is_a_dead_letter():
    events = decoded({"text": "hi", "extra": "x" * MAX_KEPT_BYTES}, nested(600), keep=("extra",))
    assert [reason.cause for reason in events.dead.values()] == [Cause.TOO_LARGE, Cause.TOO_DEEP]


@pytest.mark.parametrize(
    ("text", "rest", "label"),
    [
        ("great :) day :-D", "great day", "positive"),
        ("ugh:( 😢", "ugh", "negative"),
        ("both :) :(", "both", None),
        ("at 10:) see https://a.b/:D (Q&amp;) note:(a) re:Design", None, None),
    ],
)
def test_emoticons_label_a_post_and_leave_its_text(text, rest, label):
    assert event({"text": text}, emoticon_labels=True) == (None, rest or text, label)


def test_a_given_label_beats_the_emoticons():
    assert event({"text": "sure :)", "label": "irony"}, emoticon_labels=True) == (None, "sure", "irony")


PAYLOAD_KEYS = ["_id", "$oid", "op", "before", "schema", "$type", "event", "errors", "annotations"]
KEYS = st.sampled_from(["id", "text", "label", "attributes", "body", *sorted(MARKERS), *PAYLOAD_KEYS])
SCALARS = (
    st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from([1.0, 0.5, "", " a ", "1", "é" * 200])
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=4)
EVENTS = st.fixed_dictionaries(
    {}, optional={"id": SCALARS, "text": st.sampled_from(["hi", "hi :)"]) | VALUES, "label": SCALARS}
)
RECORDS = (
    EVENTS | st.builds(dict.__or__, EVENTS, st.dictionaries(KEYS, VALUES, max_size=2)) | VALUES | st.binary()
)


OPTIONS = [
    *({}, {"text_field": "body"}, {"label_field": "data.label"}, {"id_field": "body"}),
    *({"keep": ("id", "text", "body"), "emoticon_labels": True}, {"keep": ("label",), "split_by": "id"}),
]


@settings(max_examples=400)
@given(st.lists(RECORDS, max_size=8), st.sampled_from(OPTIONS))
def test_a_row_reads_the_same_in_any_batch_as_alone_on_the_general_path(values, options):
    together = decoded(*values, **options)
    for index, value in enumerate(values):
        assert row(together, index) == row(on_the_general_path(value, **options))


AWKWARD = [
    b"1e999",
    b"%d" % 2**64,
    b"%d" % (2**64 - 1),
    b"-0",
    b"1E2",
    b'"\\ud83d"',
    b'"\xff"',
    b"NaN",
    b'"a", "id": 7',
]
FIELDS = st.dictionaries(
    st.sampled_from([b"id", b"text", b"label", b"body", b"$.id", b"labeller"]),
    SCALARS.map(lambda value: json.dumps(value).encode()) | st.sampled_from(AWKWARD),
    max_size=3,
)


@settings(max_examples=400)
@given(FIELDS, st.sampled_from([*OPTIONS, {"id_field": "$.id"}]))
def test_a_batch_of_flat_records_reads_as_on_the_general_path(fields, options):
    value = b"{%b}" % b",".join(b'"%b":%b' % pair for pair in ({b"text": b'"hi :)"'} | fields).items())
    sound = {"id": "1", "text": "so", "body": "so", "$.id": None}
    together = decoded(*[sound] * FEWEST_RECORDS, value, **options)
    assert row(together, FEWEST_RECORDS) == row(on_the_general_path(value, **options))
