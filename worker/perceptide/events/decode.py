"""Reading a batch's records as events.

Ordinary events are read a column at a time, in loops that run in C. Any row that is not plainly ordinary
is odd, and is read again by `EventReader`, which alone decides what it means.
"""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import compress, count, repeat
from operator import not_
from typing import Any

import numpy as np
import orjson

from perceptide.events.batch import PICKED, Batch, Reason, Status
from perceptide.events.event import Event, EventReader
from perceptide.events.payloads import MARKERS
from perceptide.events.payloads.cloudevents import binary_events
from perceptide.events.payloads.post import TOMBSTONE, Document, Notice, Page, Post
from perceptide.events.values import (
    FieldPath,
    Refusal,
    read_embedded,
    read_id,
    read_json,
    read_labeller,
    read_single_label,
    read_split,
)
from perceptide.model.examples import Examples
from perceptide.settings import MAX_CONTENT_BYTES, MAX_ID_BYTES, MAX_LABEL_BYTES, InputSettings
from perceptide.text.content import Packed, pack

# Parsing never lengthens a string, so a record this short is within every limit on size.
_SURELY_SMALL = MAX_CONTENT_BYTES - MAX_LABEL_BYTES
_ODD_KEYS = MARKERS | {"attributes"}
_UNUSUAL_KEYS = _ODD_KEYS | {"labeller", "_id"}
_INDENT = b"\n  "


def decode(batch: Batch, settings: InputSettings) -> Batch:
    """Fill in the batch's events. A record that cannot be used is a dead letter, and harms no other row."""
    if settings.registry:
        from perceptide.events.registry.reading import decode_framed

        return decode_framed(batch, settings, decode)
    reader = _reader(settings, batch.partition < 0, batch.documents is not None, batch.labels_only)
    documents, columns, odd = _read_columns(batch, reader)
    events = _read_odd(batch, reader, documents, columns, odd)
    ids, texts, labels = columns
    batch.status = np.full(len(batch), Status.UNLABELLED, np.uint8)
    attributes, kept = {}, [b"{}"] * len(batch) if settings.keep else []
    for row, event in events.items():
        ids[row], texts[row], labels[row] = None, "", None
        batch.labellers.pop(row, None)
        if isinstance(event, Reason):
            batch.refuse(row, event)
            continue
        if event is TOMBSTONE and batch.keys:
            event = TOMBSTONE._replace(deleted_id=_id_in_key(batch.keys[row]))
        if isinstance(event, Notice):
            batch.skipped[row], ids[row] = event
            batch.status[row] = Status.SKIPPED if event.deleted_id is None else Status.DELETE
            continue
        ids[row], texts[row], labels[row] = event.id, event.text or "", event.label
        if event.text is None:
            batch.status[row] = Status.LATE_LABEL
        elif event.is_answered:
            batch.status[row] = Status.EXAMPLE
        elif event.may_be_answered:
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
    batch.ids, batch.examples, batch.kept = pack_json(ids), Examples.of(texts, labels, attributes), pack(kept)
    labelled = Status.EXAMPLE if batch.labels_only else Status.LABELLED
    batch.status[batch.examples.labels.given() & batch.has(Status.UNLABELLED)] = labelled
    return batch


def _read_odd(
    batch: Batch, reader: EventReader, documents: list[Any], columns: list[list[Any]], odd: Iterable[int]
) -> dict[int, Event | Notice | Reason]:
    """What each odd row means. Where a record has several posts, the batch and `columns` gain rows."""

    def read(post: Post | Notice) -> Event | Notice | Reason:
        try:
            return reader.read(post)
        except Refusal as refusal:
            return refusal.reason

    cloud_events = binary_events(batch.headers)
    events: dict[int, Event | Notice | Reason] = {}
    pages: dict[int, list[bytes]] = {}
    added = 0
    for row in _with_cloud_events(odd, cloud_events, reader, columns[0]) if cloud_events else odd:
        try:
            if row in batch.dead:
                raise Refusal(*batch.dead[row])
            document, cloud_event = documents[row], cloud_events.get(row)
            if not document or type(document) is not dict:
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
        columns[:] = [[column[row] for row in rows] for column in columns]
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


def _read_columns(batch: Batch, reader: EventReader) -> tuple[list[Any], list[list[Any]], Iterable[int]]:
    """The parsed records; their ids, texts and labels; and the odd rows, for which those may be wrong."""
    settings, odd = reader.settings, set(batch.dead)

    def column(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        return _collect(map(function, *arguments, strict=False), odd)

    def field(path: FieldPath) -> list[Any]:
        if path.is_plain_key:
            return column(dict.get, documents, repeat(path.name))
        return column(path.find, documents)

    is_json = settings.format != "text" and settings.encoding == "utf-8"
    if batch.documents is not None:
        documents = list(_small_only(batch.values, batch.documents))
    elif is_json:
        documents = column(orjson.loads, _small_only(batch.values, batch.values))
    else:
        documents = [None] * len(batch)
    if reader.split:
        batch.splits = _read_splits(field(reader.split))
    if not is_json or settings.keep or settings.emoticon_labels:
        return documents, [[None] * len(batch) for _ in range(3)], range(len(batch))

    ids, texts = column(read_id, field(reader.id)), field(reader.text)
    labels = column(read_single_label, field(reader.label))
    is_plain = column(_UNUSUAL_KEYS.isdisjoint, documents)
    if not all(is_plain):
        is_plain, labellers = column(_ODD_KEYS.isdisjoint, documents), field(FieldPath("labeller"))
        named = ((row, read_labeller(value)) for row, value in enumerate(labellers) if value is not None)
        batch.labellers = {row: name for row, name in named if name}
        if not (settings.id_field or all(ids)):  # MongoDB's key may stand in for the id.
            odd.update(compress(count(), map(isinstance, field(FieldPath("_id")), repeat(dict))))
    for passed in list(map(isinstance, texts, repeat(str))), is_plain, *([ids, labels] * batch.labels_only):
        if not all(passed):
            odd.update(compress(count(), map(not_, passed)))
    return documents, [ids, texts, labels], sorted(odd)


def _read_splits(values: list[Any]) -> list[str | None]:
    """Values are mostly a few strings, which are read once each."""
    with suppress(TypeError):
        if set(map(type, read := dict.fromkeys(values))) <= {str, type(None)}:
            return list(map({value: read_split(value) for value in read}.__getitem__, values))
    return list(map(read_split, values))


def _small_only(values: Sequence[Any], column: Sequence[Any]) -> Sequence[Any]:
    """`column`, with None for each row whose value is large enough for a limit to matter."""
    with suppress(TypeError):
        if max(map(len, values), default=0) <= _SURELY_SMALL:
            return column
    sizes = (len(value or b"") for value in values)
    return [cell if size <= _SURELY_SMALL else None for cell, size in zip(column, sizes, strict=True)]


def _collect(results: Iterator[Any], odd: set[int]) -> list[Any]:
    """The results as a list. A row that raises gets None and joins `odd`, and the loop carries on in C."""
    collected: list[Any] = []
    while True:
        try:
            collected.extend(results)
            return collected
        except Refusal, TypeError, orjson.JSONDecodeError:
            odd.add(len(collected))
            collected.append(None)
