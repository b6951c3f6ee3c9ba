"""Reading ordinary events a column at a time, in loops that run in C.

This is only a short cut. Any row that is not plainly ordinary is odd, and is read again by `EventReader`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, compress, count, repeat
from operator import attrgetter, is_, not_
from typing import Any

import orjson

from perceptide.events.batch import Batch, to_json
from perceptide.events.emoticons import take_emoticons
from perceptide.events.event import ATTRIBUTES, LABELLER, MAX_KEPT_BYTES, EventReader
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

type Find = Callable[[FieldPath], list[Any]]
"""Gives each row's value at a path."""


@dataclass
class Columns:
    """A batch's records and their parts. For the `odd` rows the parts may be wrong or missing."""

    documents: list[Any]
    """Each record as far as it was read: a JSON value, a skimmed `Post`, or None."""
    odd: set[int] = field(default_factory=set)
    ids: list[Any] = field(default_factory=list)
    texts: list[Any] = field(default_factory=list)
    """None for a late label."""
    labels: list[Any] = field(default_factory=list)
    kept: list[Any] = field(default_factory=list)
    """This and the rest are as in `Batch`."""
    splits: list[str | None] = field(default_factory=list)
    labellers: dict[int, str] = field(default_factory=dict)
    skipped: dict[int, str] = field(default_factory=dict)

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
        """The value at `path` in each of the documents, which are expected to be objects."""
        if path.is_plain_key:
            return self.map(dict.get, self.documents, repeat(path.name))
        return self.map(path.find, self.documents)

    def require(self, passed: Sequence[Any]) -> None:
        """Make the rows odd that have not passed."""
        if not all(passed):
            self.odd.update(_rows(map(not_, passed)))


def read_columns(batch: Batch, reader: EventReader) -> Columns:
    """Take the quickest way that suits the batch. A row large enough for a limit to matter is left odd."""
    largest = max(map(len, filter(None, batch.values)), default=0)
    records: list[Any] = list(batch.values if batch.documents is None else batch.documents)
    for row in range(len(batch)) if largest > _SURELY_SMALL else ():
        if len(batch.values[row] or b"") > _SURELY_SMALL:
            records[row] = None

    if batch.documents is not None:
        columns = _read_objects(records, reader)
    elif reader.settings.format == "text" or reader.settings.encoding != "utf-8":
        columns = _read_feed([None] * len(batch), reader)  # With nothing skimmed, every row is odd.
    elif flat := read_flat(records, reader.text, reader.label, _UNUSUAL_KEYS):
        columns = _read_flat(flat, reader)
    elif (
        largest >= SMALLEST_SKIMMED and reader.skimmer and any(found := [*map(reader.skimmer.skim, records)])
    ):
        columns = _read_feed(found, reader)
    else:
        columns = _read_objects(Columns([]).map(orjson.loads, records), reader)
    columns.odd.update(batch.dead)
    if batch.labels_only:
        columns.require(columns.ids)
        columns.require(columns.labels)
    return columns


def _read_flat(flat: Flat, reader: EventReader) -> Columns:
    columns = Columns([None] * len(flat.records))
    _read_parts(columns, reader, flat.column, flat.column(reader.id), flat.column(reader.text))
    return columns


def _read_objects(documents: list[Any], reader: EventReader) -> Columns:
    """Plain events and late labels are ordinary."""
    columns = Columns(documents)
    ids, texts = columns.find(reader.id), columns.find(reader.text)
    no_text = list(_rows(map(not_, map(isinstance, texts, repeat(str)))))
    columns.odd.update(row for row in no_text if texts[row] is not None)
    _read_parts(columns, reader, columns.find, ids, texts)
    for row in no_text:
        if not (columns.ids[row] and columns.labels[row] and LABEL_FIELDS.issuperset(documents[row])):
            columns.odd.add(row)
    if not all(columns.map(_UNUSUAL_KEYS.isdisjoint, documents)):
        columns.require(columns.map(_ODD_KEYS.isdisjoint, documents))
        labellers = enumerate(columns.find(LABELLER))
        named = ((row, read_labeller(value)) for row, value in labellers if value is not None)
        columns.labellers = {row: name for row, name in named if name}
        if not (reader.settings.id_field or all(columns.ids)):  # MongoDB's key may stand in for the id.
            columns.odd.update(_rows(map(isinstance, columns.find(FieldPath("_id")), repeat(dict))))
    return columns


def _read_feed(found: list[Any], reader: EventReader) -> Columns:
    """Skimmed posts and notices are ordinary. Posts may be few among many, so they are read apart."""
    kinds = list(map(type, found))
    rows = list(_rows(map(is_, kinds, repeat(Post), strict=False)))
    posts = Columns(list(map(found.__getitem__, rows)))

    keys = set(chain.from_iterable(chain.from_iterable(map(attrgetter("places"), posts.documents))))

    def find(path: FieldPath) -> list[Any]:
        is_absent = path.name not in keys and path.steps[0] not in keys
        return [None] * len(rows) if is_absent else [post.find(path) for post in posts.documents]

    def spread(values: list[Any], blank: Any) -> list[Any]:
        column = [blank] * len(found)
        for row, value in zip(rows, values, strict=True):
            column[row] = value
        return column

    ids, texts = (list(map(attrgetter(part), posts.documents)) for part in ("id", "text"))
    # Reading HTML can lengthen a text.
    posts.require([len(text) <= _SURELY_SMALL // 4 for text in texts])
    for path in ATTRIBUTES, LABELLER:
        posts.require([value is None for value in find(path)])
    _read_parts(posts, reader, find, ids, texts)
    return Columns(
        found,
        {*map(rows.__getitem__, posts.odd), *_rows(map(not_, found))},
        spread(posts.ids, None),
        spread(posts.texts, ""),
        spread(posts.labels, None),
        spread(posts.kept, b"{}") if reader.keep else [],
        spread(posts.splits, None) if reader.split else [],
        skipped={row: found[row].kind for row in _rows(map(is_, kinds, repeat(Notice), strict=False))},
    )


def _read_parts(columns: Columns, reader: EventReader, find: Find, ids: list[Any], texts: list[Any]) -> None:
    """Fill in the columns. The texts of rows that are not odd must be strings or None."""
    columns.ids, columns.texts = columns.map(read_id, ids), texts
    labels = columns.labels = columns.map(read_single_label, find(reader.label))
    if reader.settings.emoticon_labels:
        for row, text in enumerate(texts):
            if text and row not in columns.odd:
                texts[row], mood = take_emoticons(text)
                labels[row] = mood if labels[row] is None else labels[row]
    if reader.split:
        columns.splits = _read_splits(find(reader.split))
    if reader.keep:
        columns.kept = _read_kept(columns, reader, find)


def _read_kept(columns: Columns, reader: EventReader, find: Find) -> list[Any]:
    names = [path.name for path in reader.keep]
    cells = [columns.texts if path.name == "text" else find(path) for path in reader.keep]
    kept = columns.map(to_json, map(dict, map(zip, repeat(names), zip(*cells, strict=True), strict=False)))
    lacking = {
        row
        for column in (columns.texts, *cells)
        for row in _rows(map(is_, column, repeat(None), strict=False))
    }
    columns.odd.update(row for row in lacking if columns.documents[row] is None)
    for row in lacking - columns.odd:
        text, document = columns.texts[row], columns.documents[row]
        try:
            post = document if type(document) is Post else Post((document,), row=document)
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
