"""Skipping the parts of a social feed's records that nothing reads, which are most of their bytes.

Whether a record is skimmed depends on it and on the options alone, never on the rest of its batch. What is
skipped must be well-formed JSON, but its encoding and depth are not checked.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import orjson

from perceptide.events.payloads import MARKERS, bluesky, mastodon, x
from perceptide.events.payloads.post import Notice, Post
from perceptide.events.values import Scalar

SMALLEST_SKIMMED = 300
_SMALLEST_POST = 1024
_JETSTREAM_START = b'{"did":'
_UNREADABLE = msgspec.MsgspecError, ValueError, RecursionError
_Absent = Annotated[str, msgspec.Meta(pattern="(?!)")]
"""No value has this type, so a field of it calls for the whole record."""


def _keeping(fields: dict[str, Any]) -> Any:
    """The type of an object that keeps these fields, where it has them, and skips all others."""
    return TypedDict("Skimmed", fields, total=False)  # type: ignore[operator]


_X_TEXTS = {
    **dict.fromkeys(("text", "full_text"), str),
    **dict.fromkeys(("note_tweet", "note_post"), _keeping({"text": str})),
    "extended_tweet": _keeping({"full_text": str}),
}
_STATUS_TEXTS = {"content": str, "spoiler_text": str}
_POST = {
    **dict.fromkeys(("id", "id_str"), Scalar),
    **_X_TEXTS,
    **_STATUS_TEXTS,
    "retweeted_status": _keeping(_X_TEXTS),
    "reblog": _keeping(_STATUS_TEXTS) | None,
}
_OTHER_MARKERS = dict.fromkeys(MARKERS - _POST.keys(), _Absent)


class _Commit(msgspec.Struct, gc=False):
    collection: str
    operation: Literal["create", "update", "delete"]


class _JetstreamEvent(msgspec.Struct, gc=False):
    commit: _Commit
    time_us: int
    kind: Literal["commit"]
    text: _Absent = ""
    specversion: _Absent = ""


_read_jetstream = msgspec.json.Decoder(_JetstreamEvent).decode


class Skimmer:
    """Skims the posts of X's API v1.1 and Mastodon, and the events of Bluesky's Jetstream."""

    def __init__(self, wanted: Iterable[str]) -> None:
        """`wanted` are the keys that options name, which are kept whole."""
        self._whole = {*wanted, "labeller", "attributes"} - {"id", "text"}
        fields = _POST | dict.fromkeys(self._whole, msgspec.Raw) | _OTHER_MARKERS
        self._read_post = msgspec.json.Decoder(_keeping(fields)).decode

    def skim(self, raw: bytes | None) -> Post | Notice | None:
        """What `recognise` would find in the whole record, or None if only the whole record can tell."""
        if not raw or len(raw) < SMALLEST_SKIMMED:
            return None
        try:
            if raw.startswith(_JETSTREAM_START):
                commit = _read_jetstream(raw).commit
                notice = bluesky.notice_for(commit.collection, commit.operation)
                return notice or _with_text(bluesky.read_v1(orjson.loads(raw)))
            if len(raw) < _SMALLEST_POST:
                return None
            post = self._read_post(raw)
            for key in self._whole.intersection(post):
                post[key] = orjson.loads(memoryview(post[key]))
        except _UNREADABLE:
            return None
        if "content" in post:
            return _with_text(mastodon.read_status(post))
        return _with_text(x.read_post(post)) if "id_str" in post else None


def _with_text(found: Post | Notice | None) -> Post | None:
    """Without a text, the fields that were skipped may matter."""
    return found if type(found) is Post and type(found.text) is str else None
