import base64
import json

import pytest

from tests.events.decoding import decoded, event
from tests.events.samples import (
    INCLUDED,
    LONG,
    POST_URI,
    RETWEET_V2,
    STATUS,
    STATUS_TEXT,
    cloud_event,
    jetstream,
)


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (LONG | {"id": 1.0e18}, ("1", "whole", None)),
        ({"id": 1, "full_text": "whole", "label": "up"}, ("1", "whole", "up")),
        ({"id_str": "2", "text": "RT @a: cut…", "retweeted_status": LONG}, ("2", "whole", None)),
        ({"id_str": "2", "text": "mine", "quoted_status": LONG}, ("2", "mine", None)),
        ({"data": {"id": "1", "text": "cut…", "note_tweet": {"text": "whole"}}}, ("1", "whole", None)),
        ({"data": RETWEET_V2, "includes": INCLUDED}, ("2", "whole", None)),
        ({"data": RETWEET_V2}, ("2", "RT @a: cut…", None)),
        (jetstream("feed.post", text="hi"), (POST_URI, "hi", None)),
        (STATUS, ("9", STATUS_TEXT, None)),
        (STATUS | {"id": "10", "content": "", "reblog": STATUS}, ("10", STATUS_TEXT, None)),
        (STATUS | {"spoiler_text": "news", "content": "&#" + "9" * 5000}, ("9", "news\n\ufffd", None)),
        ({"stream": ["public"], "event": "update", "payload": json.dumps(STATUS)}, ("9", STATUS_TEXT, None)),
        (cloud_event(data={"text": "hi", "label": "up"}), ("e1", "hi", "up")),
        (cloud_event(data={"id": "a", "label": "up"}), ("a", None, "up")),
        (cloud_event(data="hi"), ("e1", "hi", None)),
        (cloud_event(data=LONG), ("1", "whole", None)),
        (cloud_event(data_base64=base64.b64encode(b'{"text": "hi"}').decode()), ("e1", "hi", None)),
        (cloud_event(data_base64="aGk=", datacontenttype="text/plain"), ("e1", "hi", None)),
    ],
)
def test_a_payload_gives_its_whole_text_with_no_option(payload, expected):
    assert event(payload) == expected


@pytest.mark.parametrize(
    "extra",
    [
        {"data": {"text": "no"}},
        {"delete": {"status": {}}},
        {"limit": {}},
        {"content": "no"},
        {"payload": "no"},
    ],
)
def test_an_event_with_a_field_named_like_a_payloads_stays_an_event(extra):
    assert event({"id": "1", "text": "mine"} | extra) == ("1", "mine", None)


@pytest.mark.parametrize(
    ("payload", "kind", "deleted_id"),
    [
        (None, "tombstone", None),
        ({"limit": {"track": 5}}, "limit", None),
        ({"scrub_geo": {"user_id": 5}}, "other", None),
        ({"delete": {"status": {"id": 1, "id_str": "1"}}}, "delete", "1"),
        ({"data": {"delete": {"tweet": {"id": "1"}}}}, "delete", "1"),
        (jetstream("feed.like"), "like", None),
        (jetstream("feed.like", "delete"), "other", None),
        (jetstream("feed.post", "delete"), "delete", POST_URI),
        ({"did": "did:x", "time_us": 1, "kind": "identity"}, "other", None),
        ({"event": "delete", "payload": "9"}, "delete", "9"),
    ],
)
def test_a_notice_is_skipped_and_a_delete_names_its_post(payload, kind, deleted_id):
    events = decoded(payload)
    assert (events.skipped, events.ids, events.texts, events.dead) == ({0: kind}, [deleted_id], [None], {})
    assert events.deleted == ([0] if deleted_id else [])


def test_fields_are_found_inside_an_envelope_and_beside_it():
    payload = cloud_event(data={"body": "hi", "stars": 5, "brand": "Acme"})
    options = {"text_field": "data.body", "label_field": "stars", "keep": ("text", "brand", "source")}
    assert event(payload, **options) == ("e1", "hi", "5")
    assert json.loads(decoded(payload, **options).kept[0]) == {
        "text": "hi",
        "brand": "Acme",
        "source": "/shop",
    }
