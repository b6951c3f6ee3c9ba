"""Bluesky's Jetstream. Version 1 nests a commit's fields, and version 2 has them flat in a `payload`."""

from typing import Any

from perceptide.events.payloads.post import OTHER, Document, Notice, Post
from perceptide.events.values import dig

_POST = "app.bsky.feed.post"
_NOTICES = {
    "app.bsky.feed.like": Notice("like"),
    "app.bsky.feed.repost": Notice("repost"),
    "app.bsky.graph.follow": Notice("follow"),
}
_V2_TYPE = "network.bsky.jetstream.subscribeEvents#"


def read_v1(event: Document) -> Post | Notice | None:
    if "did" not in event or "kind" not in event or "text" in event:
        return None
    return _commit(event.get("commit"), event["did"], event)


def read_v2(frame: Document) -> Post | Notice | None:
    """A whole frame, or only its payload, as client libraries hand it on."""
    if "text" in frame:
        return None
    if frame.get("$type") == "error" and "error" in frame:
        return OTHER
    event = frame.get("payload", frame)
    kind = dig(event, "$type")
    if type(kind) is not str or not kind.startswith(_V2_TYPE):
        return None
    return _commit(event, event.get("did"), frame, event) if kind == f"{_V2_TYPE}commit" else OTHER


def notice_for(collection: Any, operation: Any) -> Notice | None:
    """What a commit is, unless it concerns a post."""
    if collection == _POST:
        return None
    return _NOTICES.get(collection, OTHER) if operation == "create" and type(collection) is str else OTHER


def _commit(commit: Any, author: Any, *around: Document) -> Post | Notice:
    if type(commit) is not dict:
        return OTHER
    collection, operation, key = commit.get("collection"), commit.get("operation"), commit.get("rkey")
    if notice := notice_for(collection, operation):
        return notice
    uri = f"at://{author}/{_POST}/{key}" if type(author) is type(key) is str else None
    if operation == "delete":
        return Notice("delete", uri)
    record = commit.get("record")
    return Post((*around, record), uri, record.get("text")) if type(record) is dict else Post(around, uri)
