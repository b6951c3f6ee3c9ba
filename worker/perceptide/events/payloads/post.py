"""What a payload's reader can find in a record.

A reader takes a parsed JSON object and gives one of these, or None if the object is not in its format.
It may raise `Refusal` for an object that is in its format but damaged.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from perceptide.events.values import FieldPath

Document = dict[str, Any]


class Post(msgspec.Struct, frozen=True):
    """One text or label. The id and text are as found, not yet checked."""

    places: tuple[Document, ...]
    """The objects in which other fields are looked for, in order."""
    id: Any = None
    text: Any = None
    row: Document | None = None
    """An object in no known format. Its own id and text come first."""
    has_schema: bool = False
    """If so, every field is always written, and null only means that one is absent."""
    before: Post | None = None
    """For a row that was updated: as much as is known of what it held."""
    is_deleted: bool = False

    def find(self, path: FieldPath) -> Any:
        """The first value at `path` in the post's places that is not null."""
        for place in self.places:
            if (value := path.find(place)) is not None:
                return value
        return None


class Notice(NamedTuple):
    """A record that is no post."""

    kind: str
    deleted_id: Any = None


class Page(NamedTuple):
    """Several posts in one record. Each comes with a record that would send it alone."""

    records: list[bytes]
    posts: list[Post]


class Envelope(NamedTuple):
    """A wrapper, whose `content` is a text or an object in any format. The last three are as in `Post`."""

    key: str
    """The field that held the content."""
    content: Any
    id: Any = None
    """For content that has no id."""
    comes_first: bool = False
    """Whether the envelope's fields hide those of its content."""
    has_schema: bool = False
    before: Document | None = None
    is_deleted: bool = False


Reader = Callable[[Document], Post | Notice | Page | Envelope | None]

TOMBSTONE, OTHER = Notice("tombstone"), Notice("other")


def first(*values: Any) -> Any:
    """The first of these that is not None."""
    for value in values:
        if value is not None:
            return value
    return None


def objects(value: Any) -> list[Document]:
    """The objects in a list. Any other value has none."""
    return [member for member in value if type(member) is dict] if type(value) is list else []
