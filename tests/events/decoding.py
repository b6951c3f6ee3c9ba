"""Decoding in one call."""

import json

from perceptide.events.columns import Records
from perceptide.events.decode import decode
from perceptide.settings import InputSettings


def decoded(*values, **settings):
    """The events in records of a topic. Values that are not bytes or None are written as JSON."""
    raw = [
        value if value is None or isinstance(value, bytes) else json.dumps(value).encode() for value in values
    ]
    return decode(Records(raw, range(len(raw)), partition=0), InputSettings(**settings))


def row(events, index=0):
    """Everything that is known of one row."""
    return (
        events.ids[index],
        events.texts[index],
        events.labels[index],
        events.attributes.get(index),
        events.skipped.get(index),
        index in events.deleted,
        events.dead.get(index),
    )


def event(value, **settings):
    """The id, text and label of a record that must be usable."""
    events = decoded(value, **settings)
    assert not events.dead and not events.skipped, events
    return row(events)[:3]
