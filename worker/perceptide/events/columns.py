"""Reading ordinary events a column at a time, in loops that run in C.

This is only a short cut. Any row that is not plainly ordinary is odd, and is read again by `EventReader`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, count, repeat
from operator import is_, is_not, not_
from typing import Any

import orjson

from perceptide.events.batch import Batch, to_json
from perceptide.events.emoticons import take_emoticons
from perceptide.events.event import MAX_KEPT_BYTES, EventReader
from perceptide.events.flat import Flat, read_flat
from perceptide.events.payloads import MARKERS
from perceptide.events.payloads.post import Notice, Post
from perceptide.events.payloads.skimming import SMALLEST_SKIMMED
from perceptide.events.values import (
    LABEL_FIELDS,
    FieldPath,
    Refusal,
    read_id,
    read_labeller,
    read_single_label,
    read_split,
)
from perceptide.settings import MAX_CONTENT_BYTES, MAX_LABEL_BYTES

# Parsing never lengthens a string, so a record this short is within every limit on size.
_SURELY_SMALL = MAX_CONTENT_BYTES - MAX_LABEL_BYTES
_ODD_KEYS = MARKERS | {"attributes"}
_UNUSUAL_KEYS = _ODD_KEYS | {"labeller", "_id"}


@dataclass
class Columns:
    """A batch's records as parsed, and their parts. For the `odd` rows those may be wrong or missing."""

    documents: list[Any]
    odd: set[int]
    ids: list[Any] = field(default_factory=list)
    texts: list[Any] = field(default_factory=list)
    """None for a late label or a notice."""
    labels: list[Any] = field(default_factory=list)
    kept: list[Any] = field(default_factory=list)
    """Empty without `--keep`."""
    flat: Flat | None = None
    """If there is one, it has all the records in place of `documents`."""
    is_feed: bool = False
    """Whether some records are a social feed's. Then all rows but its notices count as odd."""

    def map(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        """The results as a list. A row that raises gets None and is odd, and the loop carries on in C."""
        results = map(function, *arguments, strict=False)
        collected: list[Any] = []
        while True:
            try:
                collected.extend(results)
                return collected
            except Refusal, TypeError, orjson.JSONDecodeError:
                self.odd.add(len(collected))
                collected.append(None)

    def find(self, path: FieldPath) -> list[Any]:
        if self.flat:
            return self.flat.column(path)
        if path.is_plain_key:
            return self.map(dict.get, self.documents, repeat(path.name))
        return self.map(path.find, self.documents)

    def require(self, passed: Sequence[Any]) -> None:
        """Make the rows odd that have not passed."""
        if not all(passed):
            self.odd.update(_rows(map(not_, passed)))


def read_columns(batch: Batch, reader: EventReader) -> Columns:
    """This also fills in the batch's `splits`, and the `labellers` and `skipped` of rows that are not odd."""
    settings, columns = reader.settings, _parse(batch, reader)
    if columns.is_feed:
        columns.ids, columns.texts, columns.labels = ([None] * len(batch) for _ in range(3))
        columns.kept = [b"{}"] * len(batch) if reader.keep else []
        batch.splits = [None] * len(batch) if reader.split else []
        return columns
    if reader.split:
        batch.splits = _read_splits(columns.find(reader.split))
    ids = columns.ids = columns.map(read_id, columns.find(reader.id))
    texts = columns.texts = columns.find(reader.text)
    labels = columns.labels = columns.map(read_single_label, columns.find(reader.label))
    if not (columns.flat or all(columns.map(_UNUSUAL_KEYS.isdisjoint, columns.documents))):
        columns.require(columns.map(_ODD_KEYS.isdisjoint, columns.documents))
        labellers = enumerate(columns.find(FieldPath("labeller")))
        named = ((row, read_labeller(value)) for row, value in labellers if value is not None)
        batch.labellers = {row: name for row, name in named if name}
        if not (settings.id_field or all(ids)):  # MongoDB's key may stand in for the id.
            columns.odd.update(_rows(map(isinstance, columns.find(FieldPath("_id")), repeat(dict))))
    if not (columns.flat or all(has_text := list(map(isinstance, texts, repeat(str))))):
        documents, odd = columns.documents, columns.odd
        for row in _rows(map(not_, has_text)):
            if not (
                ids[row] and labels[row] and texts[row] is None and LABEL_FIELDS.issuperset(documents[row])
            ):
                odd.add(row)
    if batch.labels_only:
        columns.require(ids)
        columns.require(labels)

    if settings.emoticon_labels:
        for row, text in enumerate(texts):
            if text and row not in columns.odd:
                texts[row], mood = take_emoticons(text)
                labels[row] = mood if labels[row] is None else labels[row]
    if reader.keep:
        columns.kept = _read_kept(columns, reader)
    return columns


def _parse(batch: Batch, reader: EventReader) -> Columns:
    """A row that is large enough for a limit to matter is left unparsed, and so is odd."""
    columns, values = Columns([None] * len(batch), set(batch.dead)), batch.values
    if batch.documents is None and (reader.settings.format == "text" or reader.settings.encoding != "utf-8"):
        return columns
    largest = max(map(len, filter(None, values)), default=0)
    cells: Sequence[Any] = values if batch.documents is None else batch.documents
    if largest > _SURELY_SMALL:
        sizes = (len(value or b"") for value in values)
        cells = [cell if size <= _SURELY_SMALL else None for cell, size in zip(cells, sizes, strict=True)]
    if batch.documents is not None:
        columns.documents = list(cells)
        return columns
    if flat := read_flat(cells, reader.text, reader.label, _UNUSUAL_KEYS):
        columns.flat = flat
        return columns
    if largest >= SMALLEST_SKIMMED and reader.skim:
        whole, cells = cells, list(map(reader.skim, cells))
        if any(map(is_not, cells, whole, strict=True)):
            is_notice = list(map(isinstance, cells, repeat(Notice)))
            batch.skipped = {row: cells[row].kind for row in _rows(is_notice)}
            posts = list(_rows(map(not_, is_notice)))
            for row, document in zip(
                posts, columns.map(orjson.loads, map(cells.__getitem__, posts)), strict=True
            ):
                columns.documents[row] = document
            columns.odd, columns.is_feed = set(posts), True
            return columns
    columns.documents = columns.map(orjson.loads, cells)
    return columns


def _read_kept(columns: Columns, reader: EventReader) -> list[Any]:
    names = [path.name for path in reader.keep]
    cells = [columns.texts if path.name == "text" else columns.find(path) for path in reader.keep]
    kept = columns.map(to_json, map(dict, map(zip, repeat(names), zip(*cells, strict=True), strict=False)))
    lacking = {
        row
        for column in (columns.texts, *cells)
        for row in _rows(map(is_, column, repeat(None), strict=False))
    }
    columns.odd.update(lacking if columns.flat else ())
    for row in lacking - columns.odd:
        text, document = columns.texts[row], columns.documents[row]
        try:
            post = Post((document,), row=document)
            kept[row] = (
                b"{}" if text is None else reader.kept(post, columns.ids[row], text, columns.labels[row])
            )
        except Refusal:
            columns.odd.add(row)
    if max(map(len, filter(None, kept)), default=0) > MAX_KEPT_BYTES:
        columns.odd.update(range(len(kept)))
    return kept


def _read_splits(values: list[Any]) -> list[str | None]:
    """Values are mostly a few strings, which are read once each."""
    with suppress(TypeError):
        if set(map(type, read := dict.fromkeys(values))) <= {str, type(None)}:
            return list(map({value: read_split(value) for value in read}.__getitem__, values))
    return list(map(read_split, values))


def _rows(flags: Iterable[Any]) -> Iterator[int]:
    return compress(count(), flags)
