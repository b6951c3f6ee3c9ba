"""Reading a batch's records as events.

Ordinary events are read by `columns`. The odd rows are read by `EventReader`, which alone decides what a
record means.
"""

import codecs
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np
import orjson

from perceptide.events.batch import PICKED, Batch, Reason, Status
from perceptide.events.columns import Columns, read_columns
from perceptide.events.event import Event, EventReader
from perceptide.events.payloads.cloudevents import binary_events
from perceptide.events.payloads.post import TOMBSTONE, Document, Notice, Page, Post
from perceptide.events.values import Refusal, read_embedded, read_id, read_json
from perceptide.model.examples import Examples
from perceptide.settings import MAX_ID_BYTES, InputSettings
from perceptide.text.content import Packed, pack

_INDENT = b"\n  "


def decode(batch: Batch, settings: InputSettings) -> Batch:
    """Fill in the batch's events. A record that cannot be used is a dead letter, and harms no other row."""
    if settings.registry:
        from perceptide.events.registry.reading import decode_framed

        return decode_framed(batch, settings, decode)
    reader = _reader(settings, batch.partition < 0, batch.documents is not None, batch.labels_only)
    columns = read_columns(batch, reader)
    batch.splits, batch.labellers, batch.skipped = columns.splits, columns.labellers, columns.skipped
    events = _read_odd(batch, reader, columns)
    ids, texts, labels, kept = columns.ids, columns.texts, columns.labels, columns.kept
    attributes, statuses = {}, {}
    for row, event in events.items():
        ids[row], texts[row], labels[row] = None, "", None
        if kept:
            kept[row] = b"{}"
        batch.labellers.pop(row, None)
        if isinstance(event, Reason):
            batch.dead[row], statuses[row] = event, Status.DEAD
            continue
        if event is TOMBSTONE and batch.keys:
            event = TOMBSTONE._replace(deleted_id=_id_in_key(batch.keys[row]))
        if isinstance(event, Notice):
            batch.skipped[row], ids[row] = event
            statuses[row] = Status.SKIPPED if event.deleted_id is None else Status.DELETE
            continue
        ids[row], texts[row], labels[row] = event.id, event.text, event.label
        if event.is_answered and event.text is not None:
            statuses[row] = Status.EXAMPLE
        elif event.may_be_answered and event.text is not None:
            batch.updates.append(row)
        if event.attributes:
            attributes[row] = event.attributes
        if event.kept:
            kept[row] = event.kept
        if event.labeller:
            batch.labellers[row] = event.labeller
        if batch.splits:
            batch.splits[row] = event.split
    if batch.labels_only:
        batch.picked = {row for row, headers in enumerate(batch.headers or ()) if PICKED in (headers or ())}
    batch.status = np.full(len(batch), Status.UNLABELLED, np.uint8)
    if not all(texts) and None in texts:
        batch.status[np.fromiter(map(is_, texts, repeat(None), strict=False), np.bool_)] = Status.LATE_LABEL
        texts = [text or "" for text in texts]
    batch.status[list(batch.skipped)] = Status.SKIPPED
    batch.status[list(statuses)] = list(statuses.values())
    batch.ids, batch.examples, batch.kept = pack_json(ids), Examples.of(texts, labels, attributes), pack(kept)
    labelled = Status.EXAMPLE if batch.labels_only else Status.LABELLED
    batch.status[batch.examples.labels.given() & batch.has(Status.UNLABELLED)] = labelled
    return batch


def _read_odd(batch: Batch, reader: EventReader, columns: Columns) -> dict[int, Event | Notice | Reason]:
    """What each odd row means. Where a record has several posts, the batch and `columns` gain rows."""

    def read(post: Post | Notice) -> Event | Notice | Reason:
        try:
            return reader.read(post)
        except Refusal as refusal:
            return refusal.reason

    cloud_events = binary_events(batch.headers)
    events: dict[int, Event | Notice | Reason] = {}
    pages: dict[int, list[bytes]] = {}
    added, documents, odd = 0, columns.documents, sorted(columns.odd)
    for row in _with_cloud_events(odd, cloud_events, reader, columns.ids) if cloud_events else odd:
        try:
            if row in batch.dead:
                raise Refusal(*batch.dead[row])
            document, cloud_event = documents[row], cloud_events.get(row)
            if not document or type(document) not in (dict, Post):
                document = reader.parse(batch.record(row), cloud_event)
            found = reader.open(document, cloud_event)
        except Refusal as refusal:
            events[row + added] = refusal.reason
            continue
        if isinstance(found, Page):
            events.update(enumerate(map(read, found.posts), row + added))
            pages[row], added = found.records, added + len(found.posts) - 1
        else:
            events[row + added] = read(found)
    if pages:
        rows = batch.spread(pages)
        for column in filter(None, (columns.ids, columns.texts, columns.labels, columns.kept)):
            column[:] = [column[row] for row in rows]
    return events


def _with_cloud_events(
    odd: Iterable[int], cloud_events: dict[int, Document], reader: EventReader, ids: list[Any]
) -> list[int]:
    """Give plain events the ids in their headers. Returns the odd rows, and any that need other headers."""
    rows, wanted = set(odd), {reader.label.name, "labeller", "attributes"}
    has_options = reader.split or reader.settings.id_field
    for row, event in cloud_events.items():
        if has_options or not wanted.isdisjoint(event) or len(event["id"]) > MAX_ID_BYTES // 4:
            rows.add(row)
        ids[row] = ids[row] or event["id"] or None
    return sorted(rows)


def _id_in_key(key: bytes | None) -> str | None:
    """The id that a tombstone's key names. Kafka Connect writes a row's primary key as an object."""
    if key and key.startswith(b"{"):
        with suppress(Refusal):
            fields = read_json(key)
            fields = fields["payload"] if fields.keys() == {"schema", "payload"} else fields
            if type(fields) is not dict or len(fields) == 1:
                return read_id(read_embedded(next(iter(fields.values())) if type(fields) is dict else fields))
    return key.decode(errors="replace") if key and len(key) <= MAX_ID_BYTES else None


def pack_json(strings: Sequence[str | None]) -> Packed:
    """Each string as JSON, in one call. Indented, each has a line of its own, which shows its bounds."""
    lines = orjson.dumps([*strings, None], option=orjson.OPT_INDENT_2)
    breaks = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))[:-1]
    separator = b"," + _INDENT
    bounds = breaks + len(_INDENT) - len(separator) * np.arange(len(breaks))
    return Packed(np.frombuffer(lines.replace(separator, b""), np.uint8), bounds)


@lru_cache(maxsize=8)
def _reader(settings: InputSettings, from_file: bool, has_documents: bool, labels_only: bool) -> EventReader:
    """A file's reader has already applied the format and encoding and, if it made documents, the fields."""
    settings = replace(settings, encoding=codecs.lookup(settings.encoding).name)
    if from_file:
        settings = replace(settings, format="auto", encoding="utf-8")
    if has_documents:
        settings = replace(settings, text_field=None, label_field=None, id_field=None)
    if labels_only:
        settings = replace(settings, format="auto", keep=(), split_by=None)
    return EventReader(settings, labels_only, has_documents)
