"""The payloads of social feeds, event buses, databases and labelling tools, each known by a key."""

from copy import replace

from perceptide.events.batch import Cause
from perceptide.events.payloads import bluesky, cloudevents, connect, debezium, label_studio, mastodon, x
from perceptide.events.payloads.post import Document, Envelope, Notice, Page, Post, Reader, first
from perceptide.events.values import Refusal

MAX_ENVELOPES = 4

_READERS: list[tuple[str, Reader]] = [
    ("specversion", cloudevents.read_structured),
    ("time_us", bluesky.read_v1),
    ("data", label_studio.read_task),
    ("data", x.read_response),
    ("content", mastodon.read_status),
    ("payload", connect.read_envelope),
    ("payload", bluesky.read_v2),
    ("payload", mastodon.read_stream_event),
    ("after", debezium.read_change),
    ("__deleted", debezium.read_flattened),
    *((key, x.read_notice) for key in x.NOTICE_KEYS),
    *((key, x.read_post) for key in x.POST_KEYS),
]
_READERS_WITHOUT_TEXT: list[tuple[str, Reader]] = [
    ("op", debezium.read_change),
    ("$type", bluesky.read_v2),
    ("event", mastodon.read_stream_event),
    *((key, x.read_report) for key in x.REPORT_KEYS),
]
"""Plain events often have these keys too, so they count only in a record that has no text."""
_ALL_READERS = _READERS + _READERS_WITHOUT_TEXT

MARKERS = frozenset(key for key, _ in _READERS)
"""An object that has a text and none of these keys is a plain event."""


def recognise(document: Document, has_text: bool = False, depth: int = 0) -> Post | Notice | Page:
    """What an object holds, once all its envelopes are opened. Raises `Refusal`."""
    if not has_text or not MARKERS.isdisjoint(document):
        for key, read in _READERS if has_text else _ALL_READERS:
            if key in document and (found := read(document)):
                return _open(document, found, depth + 1) if isinstance(found, Envelope) else found
    return Post((document,), row=document)


def _open(document: Document, envelope: Envelope, depth: int) -> Post | Notice | Page:
    if depth > MAX_ENVELOPES:
        raise Refusal(Cause.TOO_DEEP, f"the record is in more than {MAX_ENVELOPES} envelopes")

    def inside(content: object) -> Post | Notice | Page:
        if type(content) is dict:
            return recognise(content, "text" in content, depth)
        return Post((), text=content)

    def wrapped(post: Post) -> Post:
        before = post.before if envelope.before is None else inside(envelope.before)
        if isinstance(before, Post):  # A path through the envelope, such as after.body, must reach it too.
            before = replace(before, places=(*before.places, {envelope.key: before.places[-1]}))
        return Post(
            (document, *post.places) if envelope.comes_first else (*post.places, document),
            first(post.id, envelope.id),
            post.text,
            post.row,
            post.has_schema or envelope.has_schema,
            before if isinstance(before, Post) else None,
            post.is_deleted or envelope.is_deleted,
        )

    found = inside(envelope.content)
    if isinstance(found, Page):
        return found._replace(posts=list(map(wrapped, found.posts)))
    return wrapped(found) if isinstance(found, Post) else found
