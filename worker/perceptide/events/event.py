"""One record read as one event: the general path, which defines what every record means."""

from copy import replace
from typing import Any

import msgspec
import structlog

from perceptide.events import names, values
from perceptide.events.batch import Cause, Reason
from perceptide.events.emoticons import take_emoticons
from perceptide.events.payloads import cloudevents, recognise
from perceptide.events.payloads.post import TOMBSTONE, Document, Notice, Page, Post, first
from perceptide.events.payloads.skimming import Skimmer
from perceptide.events.values import FieldPath, Refusal
from perceptide.settings import MAX_RECORD_BYTES, TAKEN_BACK, InputSettings, Label

MAX_KEPT_BYTES = MAX_RECORD_BYTES // 2
"""Leaves room for the rest of the prediction in a record that a broker accepts."""
ATTRIBUTES, LABELLER, _ID, _TEXT = map(FieldPath, ("attributes", "labeller", "id", "text"))
_NO_LABEL, _UNCHANGED = Notice("no_label"), Notice("unchanged")
_NEEDS_REGISTRY = Reason(
    Cause.BAD_BYTES,
    "the record begins with a zero byte, as Avro, Protobuf and JSON Schema do in a Schema Registry's "
    "framing; name the registry with --registry URL",
)


class Event(msgspec.Struct):
    """A late label has no text. An event with attributes alone has an empty one."""

    id: str | None
    text: str | None
    label: Label | None
    attributes: dict[str, float] | None
    kept: bytes
    labeller: str | None
    split: str | None
    is_answered: bool
    """It tells of an update that left the text alone, and so is only a label."""
    may_be_answered: bool
    """It tells of an update, but not of the text before it."""


class EventReader:
    """Reads a record in three steps: `parse` its bytes, `open` its envelopes, and `read` each post in it."""

    def __init__(self, settings: InputSettings, labels_only: bool = False, is_table: bool = False) -> None:
        """A reader for the label topic, which is `labels_only`, skips whatever has no label."""
        self._knows_names = not (labels_only or is_table or settings.text_field)
        self._has_ignored_attributes = False
        self.settings, self.labels_only = settings, labels_only
        self.id = FieldPath(settings.id_field or "id")
        self.text = FieldPath(settings.text_field or "text")
        self.label = FieldPath(settings.label_field or "label")
        self.split = FieldPath(settings.split_by) if settings.split_by else None
        self.keep = [FieldPath(name) for name in settings.keep]
        paths = self.id, self.text, self.label, *self.keep, *filter(None, [self.split])
        is_as_sent = not (labels_only or settings.id_field or settings.text_field)
        self.skimmer = (
            Skimmer(key for path in paths for key in (path.name, path.steps[0])) if is_as_sent else None
        )
        # Some APIs put a record's fields under "attributes". Those are no weights.
        self._reads_weights = all(path.steps[0] != "attributes" for path in (self.id, self.text, self.label))

    def parse(self, raw: bytes | None, cloud_event: Document | None = None) -> Any:
        """The record's JSON value, or `TOMBSTONE`. `cloud_event` has the attributes from its headers."""
        if raw is None:
            return TOMBSTONE
        if len(raw) > MAX_RECORD_BYTES:
            raise Refusal(*values.RECORD_TOO_LARGE)
        if raw.startswith(b"\0") and not self.settings.encoding.startswith(("utf-16", "utf-32")):
            raise Refusal(*_NEEDS_REGISTRY)
        if self.settings.encoding != "utf-8":
            raw = values.read_string(raw, self.settings.encoding).encode(errors="replace")
        if self.settings.format == "text":
            return {self.text.name: values.read_string(raw)}
        if not cloud_event:
            return values.read_json(raw)
        data = cloudevents.read_binary(raw, cloud_event)
        return {self.text.name: data} if type(data) is str else data

    def open(self, document: Any, cloud_event: Document | None = None) -> Post | Notice | Page:
        """What a parsed or skimmed record holds. Raises `Refusal` for a dead letter."""
        found = document if document is TOMBSTONE or type(document) is Post else self._recognise(document)
        if cloud_event and isinstance(found, Post):
            return replace(found, places=(*found.places, cloud_event), id=first(found.id, cloud_event["id"]))
        return found

    def _recognise(self, document: Any) -> Post | Notice | Page:
        if type(document) is not dict and type(document := values.read_embedded(document)) is not dict:
            raise values.wrong_type("the record", document, "a JSON object")
        has_text = type(self.text.find(document)) is str
        found = recognise(document, has_text)
        is_picked = has_text and isinstance(found, Page)  # The path picks one post of the page.
        return Post((document,), row=document) if is_picked else found

    def read(self, post: Post | Notice) -> Event | Notice:
        """Raises `Refusal` for a dead letter."""
        if isinstance(post, Notice) or post.is_deleted:
            return _NO_LABEL if self.labels_only else self._notice(post)
        sent_id, text, sent = self._parts(post)
        # Beside a text, a null label is no label.
        is_null = (
            sent is None
            and not post.has_schema
            and (self.labels_only or type(text) is not str)
            and any(map(self.label.is_in, post.places))
        )
        if self.labels_only and sent is None and not (is_null or post.before):
            return _NO_LABEL
        event_id, text, label = values.read_id(sent_id), values.read_text(text), values.read_label(sent)
        attributes = self._attributes(post, text)

        is_answered = may_be_answered = False
        if post.before:  # An update that leaves the text alone is at most a label.
            old_id, old_text, old_label = self._parts(post.before)
            is_same = old_id == sent_id and _weights(post.before) == _weights(post)
            is_answered = (is_same and old_text == text) or (text is None and attributes is None)
            may_be_answered = old_text is None and not is_answered
            if is_answered and label is None and old_label is not None and event_id:
                label = TAKEN_BACK
            if is_answered and (label is None or old_label == sent):
                return _UNCHANGED

        if text is None and attributes is not None:
            text = ""
        if text is None and is_null:
            label = TAKEN_BACK
        if self.labels_only and label is None:
            return _NO_LABEL
        if text is None and (label is None or event_id is None):
            fields = values.name_fields(first(post.row, *post.places))
            raise Refusal(Cause.NO_TEXT, f"no text in {values.quote(self.text.name)}. {fields}")
        if text and self.settings.emoticon_labels:
            text, mood = take_emoticons(text)
            label = mood if label is None else label
        values.check_content_size(text, attributes, label)

        kept = b""
        if self.keep and text is not None:
            kept = self.kept(post, event_id, text, label)
        labeller = None if label is None else values.read_labeller(post.find(LABELLER))
        split = values.read_split(post.find(self.split)) if self.split else None
        return Event(event_id, text, label, attributes, kept, labeller, split, is_answered, may_be_answered)

    def _notice(self, found: Post | Notice) -> Notice:
        if isinstance(found, Notice):
            return found if found.deleted_id is None else Notice(found.kind, values.read_id(found.deleted_id))
        return Notice("row_delete", values.read_id(self._parts(found.before or found)[0]))

    def _parts(self, post: Post) -> tuple[Any, Any, Any]:
        """The id, text and label as sent: from where an option says, or else where the format has them."""
        settings, row = self.settings, post.row
        event_id, text, label = None, post.text, post.find(self.label)
        if row:
            event_id, text = row.get("id"), row.get("text")
            if event_id is None and type(key := row.get("_id")) is dict and values.unwrap(key) is not key:
                event_id = key  # MongoDB's.
            has_no_text = "text" not in row and not row.keys() <= values.LABEL_FIELDS
            if has_no_text and self._knows_names and _weights(post) is None:
                event_id, text, label = names.find_parts(row, event_id, label, not settings.label_field)
        event_id = first(event_id, post.id)
        if settings.id_field:
            event_id = post.find(self.id)
        if settings.text_field:
            text = post.find(self.text)
        if self.labels_only:  # Labels may come from a system that knows nothing of the input's fields.
            event_id = post.find(_ID) if event_id in (None, "") else event_id
            text = post.find(_TEXT) if text is None else text
        return event_id, text, label

    def _attributes(self, post: Post, text: str | None) -> dict[str, float] | None:
        """Many feeds keep other facts under this name. Beside a text, those are ignored."""
        try:
            return values.read_attributes(post.find(ATTRIBUTES)) if self._reads_weights else None
        except Refusal as refusal:
            if not text:
                raise
            if not self._has_ignored_attributes:
                self._has_ignored_attributes = True
                message = "Beside a text, attributes that are not all weights are ignored"
                structlog.get_logger().info(message, first=refusal.reason.detail)
            return None

    def kept(self, post: Post, event_id: str | None, text: str, label: Label | None) -> bytes:
        """The fields named by `--keep`, as a JSON object. The other arguments are the post's, as read."""
        fields, as_read = {}, {"id": event_id, "text": text, "label": label}
        for path in self.keep:
            value = as_read["text"] if path.name == "text" else post.find(path)
            if value is None:
                value = as_read.get(path.name)
            if value is not None or path.name in first(post.row, *post.places):
                fields[path.name] = value
        kept = values.write_json(fields, "a field named by --keep")
        if len(kept) > MAX_KEPT_BYTES:
            raise Refusal(
                Cause.TOO_LARGE, f"the fields named by --keep are over the limit of {MAX_KEPT_BYTES:,} bytes"
            )
        return kept


def _weights(post: Post) -> dict[str, float] | None:
    """The post's attributes, if they are weights."""
    try:
        return values.read_attributes(post.find(ATTRIBUTES))
    except Refusal:
        return None
