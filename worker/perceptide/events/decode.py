"""A batch of records read as events.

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

import orjson

from perceptide.events.columns import Events, Records
from perceptide.events.event import EventReader
from perceptide.events.fields import FieldPath
from perceptide.events.payloads import MARKERS, Notice
from perceptide.events.values import Refusal, read_id, read_single_label
from perceptide.settings import MAX_CONTENT_BYTES, MAX_LABEL_BYTES, InputSettings

# Parsing never lengthens a string, so a record this short is within every limit on size.
_SURELY_SMALL = MAX_CONTENT_BYTES - MAX_LABEL_BYTES
_ODD_KEYS = MARKERS | {"attributes"}


class MappedRecords(Records):
    """Records that a file reader has written as plain events, with the field options already applied."""


def decode(records: Records, settings: InputSettings) -> Events:
    """Never raises: a record that cannot be used is a dead letter. No row's result depends on another."""
    reader = _reader(settings, records.partition is None, isinstance(records, MappedRecords))
    size = len(records.values)
    documents: list[Any]
    odd: Iterable[int]
    if _has_ordinary_rows(reader.settings):
        events, documents, odd = _read_columns(records, reader)
    else:
        events = Events([None] * size, [None] * size, [None] * size)
        documents, odd = [None] * size, range(size)
    if settings.keep:
        events.kept = [b"{}"] * size
    for row in odd:
        _read_row(events, row, records, documents[row], reader)
    return events


@lru_cache(maxsize=8)
def _reader(settings: InputSettings, from_file: bool, mapped: bool) -> EventReader:
    settings = replace(settings, encoding=codecs.lookup(settings.encoding).name)
    if from_file:
        settings = replace(settings, format="auto", encoding="utf-8")
    if mapped:
        settings = replace(settings, text_field=None, label_field=None, id_field=None)
    return EventReader(settings)


def _has_ordinary_rows(settings: InputSettings) -> bool:
    is_json = settings.format != "text" and settings.encoding == "utf-8"
    return is_json and not settings.keep and not settings.emoticon_labels


def _read_columns(records: Records, reader: EventReader) -> tuple[Events, list[Any], list[int]]:
    """The events, right for all but the odd rows; the parsed records; and the odd rows, ascending."""
    odd = set(records.refused)

    def column(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        return _collect(map(function, *arguments), odd)

    def field(path: FieldPath) -> list[Any]:
        if path.is_plain_key:
            return column(dict.get, documents, repeat(path.name))
        return column(path.find, documents)

    documents = column(orjson.loads, _small_only(records.values))
    events = Events(
        ids=column(read_id, field(reader.id)),
        texts=field(reader.text),
        labels=column(read_single_label, field(reader.label)),
    )
    for passed in (
        list(map(isinstance, events.texts, repeat(str))),
        column(_ODD_KEYS.isdisjoint, documents),
    ):
        if not all(passed):
            odd.update(compress(count(), map(not_, passed)))
    return events, documents, sorted(odd)


def _small_only(values: Sequence[bytes | None]) -> Sequence[bytes | None]:
    """The values, with None for each that is large enough for a limit to matter."""
    with suppress(TypeError):
        if max(map(len, values), default=0) <= _SURELY_SMALL:  # type: ignore[arg-type]
            return values
    return [value if value and len(value) <= _SURELY_SMALL else None for value in values]


def _collect(results: Iterator[Any], odd: set[int]) -> list[Any]:
    """The results as a list. A row that raises gets None and joins `odd`, and the loop carries on in C."""
    collected: list[Any] = []
    while True:
        try:
            collected.extend(results)
            return collected
        except (Refusal, TypeError, orjson.JSONDecodeError):
            odd.add(len(collected))
            collected.append(None)


def _read_row(events: Events, row: int, records: Records, document: Any, reader: EventReader) -> None:
    events.ids[row] = events.texts[row] = events.labels[row] = None
    raw = records.values[row]
    if row in records.refused:
        events.dead[row] = records.refused[row]
        return
    if raw is None:
        events.skipped[row] = "tombstone"
        return
    try:
        event = reader.read(reader.parse(raw) if document is None else document)
    except Refusal as refusal:
        events.dead[row] = refusal.reason
        return
    if isinstance(event, Notice):
        events.skipped[row] = event.kind
        if event.deleted_id is not None:
            events.ids[row] = event.deleted_id
            events.deleted.append(row)
        return
    events.ids[row], events.texts[row], events.labels[row], attributes, kept = event
    if attributes:
        events.attributes[row] = attributes
    if kept and events.kept:
        events.kept[row] = kept
