"""Decoding in one call."""

import json
from types import SimpleNamespace
from unittest import mock

from perceptide.events.batch import PREDICTED, Batch, Status
from perceptide.events.columns import Columns
from perceptide.events.decode import decode
from perceptide.settings import InputSettings
from perceptide.text.content import unpack


def as_lists(batch):
    """A decoded batch's columns as Python objects. A row with no text has None."""
    texts = zip(batch.examples.texts, batch.has(*PREDICTED), strict=True)
    is_used = batch.has(*PREDICTED, Status.LATE_LABEL, Status.EXAMPLE)
    return SimpleNamespace(
        ids=batch.id_strings(),
        texts=[text if has_text else text or None for text, has_text in texts],
        labels=batch.examples.labels.tolist(),
        attributes=batch.examples.attributes,
        kept=unpack(batch.kept),
        deleted=batch.rows(Status.DELETE).tolist(),
        skipped=batch.skipped,
        splits=[split for split, used in zip(batch.splits, is_used, strict=False) if used],
        labellers=batch.labellers,
        dead=batch.dead,
        status=batch.status.tolist(),
    )


def decoded(*values, **settings):
    """The events in records of a topic. Values that are not bytes or None are written as JSON."""
    raw = [
        value if value is None or isinstance(value, bytes) else json.dumps(value).encode() for value in values
    ]
    return as_lists(decode(Batch(raw, range(len(raw)), partition=0), InputSettings(**settings)))


def on_the_general_path(*values, **settings):
    """As `decoded`, with no short cut: nothing is skimmed, and every row is odd."""

    def all_odd(batch, reader):
        documents, ids, texts, labels, kept, splits = ([None] * len(batch) for _ in range(6))
        optional = kept if reader.keep else [], splits if reader.split else []
        return Columns(documents, set(range(len(batch))), ids, texts, labels, *optional)

    with mock.patch("perceptide.events.decode.read_columns", all_odd):
        return decoded(*values, **settings)


def row(events, index=0):
    """Everything that is known of one row."""
    return (
        events.ids[index],
        events.texts[index],
        events.labels[index],
        events.attributes.get(index),
        events.skipped.get(index),
        events.status[index],
        events.dead.get(index),
        events.kept and events.kept[index],
    )


def event(value, **settings):
    """The id, text and label of a record that must be usable."""
    events = decoded(value, **settings)
    assert not events.dead and not events.skipped, events
    return row(events)[:3]
