"""Mastodon's statuses, and the events of its WebSocket stream."""

from collections.abc import Callable
from copy import replace
from functools import cache

from perceptide.events.payloads.post import OTHER, Document, Notice, Post
from perceptide.events.values import dig, read_json

_WITHOUT_PAYLOAD = "filters_changed", "notifications_merged"


def read_status(status: Document) -> Post | None:
    shown = reblog if type(reblog := status.get("reblog")) is dict else status
    is_status = "spoiler_text" in status or dig(status, "account", "acct") is not None
    if not is_status or "content" not in shown:
        return None
    text, warning = shown["content"], shown.get("spoiler_text")
    if type(text) is str:
        text = _html_reader()(text)
        if warning and type(warning) is str:
            text = f"{warning}\n{text}"
    return Post((status,), status.get("id"), text)


def read_stream_event(document: Document) -> Post | Notice | None:
    event, payload = document.get("event"), document.get("payload")
    if type(event) is not str or not document.keys() <= {"stream", "event", "payload"}:
        return None
    if event == "delete" and type(payload) is str:
        return Notice("delete", payload)
    if event in ("update", "status.update"):
        status = read_json(payload.encode()) if type(payload) is str else payload
        post = read_status(status) if type(status) is dict else None
        return post and replace(post, places=(document, *post.places))
    return OTHER if "stream" in document or event in _WITHOUT_PAYLOAD else None


@cache
def _html_reader() -> Callable[[str], str]:
    # Imported here, so that commands which only read other events need not load the compiler.
    from perceptide.text.markup import without_html

    return without_html
