"""Mastodon's statuses, and the events of its WebSocket stream."""

import html
import re
from copy import replace

from perceptide.events.payloads.post import OTHER, Document, Notice, Post
from perceptide.events.values import dig, read_json

_BREAK = re.compile(r"<(?:br|/p|/li|/blockquote|/pre|/h[1-6])\b[^<>]*+>", re.IGNORECASE)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*+>")
_OVERLONG_REFERENCE = re.compile(r"&#[0-9]{10,};?")
_WITHOUT_PAYLOAD = "filters_changed", "notifications_merged"


def read_status(status: Document) -> Post | None:
    shown = status["reblog"] if type(status.get("reblog")) is dict else status
    is_status = "spoiler_text" in status or dig(status, "account", "acct") is not None
    if not is_status or "content" not in shown:
        return None
    text, warning = shown["content"], shown.get("spoiler_text")
    if type(text) is str:
        # Servers send a small, sanitised subset of HTML. Patterns read it in linear time, whatever comes.
        text = _TAG.sub("", _BREAK.sub("\n", text))
        text = (html.unescape(_OVERLONG_REFERENCE.sub("\ufffd", text)) if "&" in text else text).strip()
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
