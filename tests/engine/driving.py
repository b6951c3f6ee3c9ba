"""Events in, outcomes out, with no Kafka and no files."""

import orjson

from perceptide.engine.engine import Engine
from perceptide.events.columns import Records
from perceptide.model.model import Model
from perceptide.settings import MEGABYTE, ModelSettings, WindowSettings


def new_engine(window=WindowSettings(size=MEGABYTE), learned_to=None, **settings):  # noqa: B008
    return Engine(Model(ModelSettings(memory=MEGABYTE, **settings)), window=window, learned_to=learned_to)


def records(events, first=0, partition=0, seconds=None):
    """A partition of None stands for a file."""
    times = None if seconds is None else [1000 * second for second in seconds]
    return Records(list(map(orjson.dumps, events)), range(first, first + len(events)), times, "in", partition)


def send(engine, events, *place, **more):
    return engine.answer(engine.prepare(records(events, *place, **more)))


def predictions(outcome):
    return list(map(orjson.loads, outcome.predictions.splitlines()))


def causes(outcome):
    return {row: reason.cause for row, reason in outcome.dead.items()}


def events_of(examples):
    return [
        {"text": text, "label": label, "attributes": examples.attributes.get(row, {})}
        for row, (text, label) in enumerate(zip(examples.texts, examples.labels, strict=True))
        if text
    ]
