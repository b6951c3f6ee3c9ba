"""Skipping the parts of a social feed's records that nothing reads, which are most of their bytes.

Whether a record is skimmed depends on it and on the options alone, never on the rest of its batch. What is
skipped must be well-formed JSON, but its encoding and depth are not checked.
"""

import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Raw

from perceptide.events.payloads import MARKERS, bluesky, x
from perceptide.events.payloads.post import Notice

SMALLEST_SKIMMED = 300
_SMALLEST_POST = 1024
_UNREADABLE = msgspec.MsgspecError, ValueError, RecursionError
_ATTRIBUTE = re.compile("[a-z][a-z_]*")
_ESCAPED = re.compile(r'["\\\0-\x1f]')
_ABSENT = Literal["\0"]
"""The type of a field whose presence calls for the whole record."""


def _struct(fields: dict[str, Any], required: Iterable[str] = ()) -> Any:
    """A type that keeps these fields of an object. They may have any names, and are mostly optional."""
    names = {name if _ATTRIBUTE.fullmatch(name) else f"Field{at}": name for at, name in enumerate(fields)}
    listed = [(own, fields[name], *[UNSET] * (name not in required)) for own, name in names.items()]
    return msgspec.defstruct("Skimmed", listed, rename=names, kw_only=True, gc=False)  # type: ignore[arg-type]


_X_TEXTS = dict.fromkeys(("text", "full_text", "note_tweet", "note_post"), Raw) | {
    "extended_tweet": _struct({"full_text": Raw})
}
_STATUS_TEXTS = {"content": Raw, "spoiler_text": Raw}
_POST = (
    dict.fromkeys(MARKERS, _ABSENT)
    | dict.fromkeys((*x.POST_KEYS, "id", "label", "labeller", "attributes", *_STATUS_TEXTS), Raw)
    | _X_TEXTS
    | {"retweeted_status": _struct(_X_TEXTS), "reblog": _struct(_STATUS_TEXTS, _STATUS_TEXTS) | None}
)
_COMMIT = _struct({"collection": str, "operation": str}, ("collection", "operation"))
_JETSTREAM = {"commit": _COMMIT, "time_us": int, "kind": str, "text": _ABSENT, "specversion": _ABSENT}


class Skimmer:
    """Skims the posts of X's API v1.1 and Mastodon, and the likes and follows of Bluesky's Jetstream."""

    def __init__(self, wanted: Iterable[str]) -> None:
        """`wanted` are the keys that options name, which are kept whole."""
        fields = _POST | {name: Raw for name in wanted if _POST.get(name) is not _ABSENT}
        if any(map(_ESCAPED.search, fields)):  # A type cannot have such a key, so no post is skimmed.
            fields = _POST | dict.fromkeys(("id_str", "content"), _ABSENT)
        self._post = msgspec.json.Decoder(_struct(fields)).decode
        self._event = msgspec.json.Decoder(_struct(_JETSTREAM, ("commit", "time_us", "kind"))).decode

    def __call__(self, raw: bytes | None) -> bytes | Notice | None:
        """A shorter record that means the same, or the notice that it is. Any other comes back as it is."""
        if not raw or len(raw) < SMALLEST_SKIMMED:
            return raw
        try:
            if raw.startswith(b'{"did":'):
                commit = self._event(raw).commit
                return bluesky.notice_for(commit.collection, commit.operation) or raw
            if len(raw) >= _SMALLEST_POST and _is_post(post := self._post(raw)):
                return msgspec.json.encode(post)
        except _UNREADABLE:
            pass
        return raw


def _is_post(post: Any) -> bool:
    """Whether a reader is sure to take it, and to find a text. If not, the other fields may matter."""
    if post.content is not UNSET:
        shown = post.reblog or post
        return post.spoiler_text is not UNSET and type(shown) is not Raw and _is_string(shown.content)
    return post.id_str is not UNSET and (_is_string(post.text) or _is_string(post.full_text))


def _is_string(value: Any) -> bool:
    return value is not UNSET and memoryview(value)[0] == ord('"')
