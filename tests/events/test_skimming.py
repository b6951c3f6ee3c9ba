"""A skimmed record must mean just what the whole one does."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perceptide.events.payloads import MARKERS
from perceptide.events.payloads.post import Notice
from perceptide.events.payloads.skimming import Skimmer
from perceptide.settings import MAX_CONTENT_BYTES
from tests.events.decoding import decoded, on_the_general_path
from tests.events.samples import LONG, STATUS, jetstream, page

PADDING = {"user": {"name": "Ann", "about": "word " * 250}}
SAMPLES = [
    *(LONG, {"id_str": "2", "text": "RT cut…", "retweeted_status": LONG | PADDING}),
    *(STATUS, STATUS | {"content": "", "reblog": STATUS}, STATUS | {"reblog": None}),
    *(jetstream("feed.like"), jetstream("graph.follow", "delete"), jetstream("feed.post", text="hi")),
    {"id": "1", "text": "plain", "label": "good"},
]
KEYS = sorted({*MARKERS, *(key for sample in SAMPLES for key in sample), "labeller", "attributes", "body"})
VALUES = [
    None,
    2**70,
    "",
    "\0",
    "hi :)",
    [],
    {},
    {"a": 1},
    LONG,
    STATUS,
    {"text": 5},
    [{"type": "retweeted"}],
]
OPTIONS = [
    *({}, {"label_field": "user.name"}, {"text_field": "body"}, {"split_by": "retweeted_status.user.name"}),
    *({"keep": ("user", "id", "text", "reblog", "data", "a-b")}, {"keep": ('"',)}, {"emoticon_labels": True}),
    *({"split_by": "langs"}, {"keep": ("id", "langs", "label"), "emoticon_labels": True}),
]


@st.composite
def records(draw):
    record = draw(st.sampled_from(SAMPLES)) | draw(
        st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), max_size=2)
    )
    missing = draw(st.sampled_from([None, None, *record]))
    return {key: value for key, value in record.items() if key != missing} | PADDING


@settings(max_examples=1000)
@given(records(), st.sampled_from(OPTIONS))
def test_a_padded_and_altered_payload_reads_as_on_the_general_path(record, options):
    assert decoded(record, **options) == on_the_general_path(record, **options)


def test_posts_lose_what_nothing_reads_and_likes_become_notices():
    def skimmed(record):
        return Skimmer(["lang"]).skim(json.dumps(record | PADDING | {"lang": "en"}).encode())

    assert skimmed(LONG).places == (LONG | {"lang": "en"},)
    assert skimmed(STATUS).places[0].keys() == {"id", "content", "spoiler_text", "lang"}
    assert skimmed(jetstream("feed.post", text="hi")).text == "hi"
    assert skimmed(jetstream("feed.like")) == Notice("like")
    assert skimmed({"id": "1", "text": "plain"}) is None


@settings(max_examples=200)
@given(st.lists(records() | st.just({"id": "1", "label": "late"}), max_size=8), st.sampled_from(OPTIONS))
def test_a_batch_of_several_feeds_and_late_labels_reads_as_on_the_general_path(values, options):
    assert decoded(*values, **options) == on_the_general_path(*values, **options)


def test_a_status_whose_text_outgrows_its_record_is_held_to_the_limit():
    status = STATUS | {"content": "&nGt;" * (MAX_CONTENT_BYTES // 5 - 200)}
    assert len(json.dumps(status)) < MAX_CONTENT_BYTES
    assert decoded(status).dead[0].cause == "too_large"


@pytest.mark.parametrize("damage", [rb"\ud83d", rb"\udc00", rb"\ud83d\u0041", b"\xff", b"\xed\xa0\x80"])
@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
def test_a_damaged_text_reads_as_on_the_general_path(sample, damage):
    record = re.sub(
        rb'"(?:text|full_text|content)": "',
        lambda key: key[0] + damage,
        json.dumps(sample | PADDING).encode(),
    )
    assert decoded(record) == on_the_general_path(record)


def test_a_like_keeps_its_row_behind_a_page_of_posts():
    values = page({"id": "1", "text": "a"}, {"id": "2", "text": "b"}), jetstream("feed.like") | PADDING
    assert decoded(*values, keep=("id",)) == on_the_general_path(*values, keep=("id",))
    assert decoded(*values).skipped == {2: "like"}


@pytest.mark.parametrize("name", ["twitter-v1.1", "mastodon-statuses", "bluesky-jetstream"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_real_feeds_read_as_on_the_general_path(shared_data, name, options):
    lines = (shared_data / "formats" / f"{name}.jsonl").read_bytes().splitlines()
    assert decoded(*lines, **options) == on_the_general_path(*lines, **options)
