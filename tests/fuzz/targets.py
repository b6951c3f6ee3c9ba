"""One round of fuzzing for each reader. Each says whether the input got through, and raises on a fault."""

import gzip
import io
import json
import lzma
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import orjson
import structlog.testing
import xxhash

from perceptide.errors import PerceptideError
from perceptide.events.batch import Status
from perceptide.events.decode import decode
from perceptide.files.reading import FORMATS, read_records
from perceptide.log.lesson import UnreadableLesson
from perceptide.model.model import Model
from perceptide.settings import MIN_MEMORY, InputSettings, ModelSettings
from perceptide.state.checkpoint import checkpoint_bytes, read_open_checkpoint
from tests.engine import driving
from tests.engine.driving import Engine, predicted, send
from tests.events import samples
from tests.events.decoding import as_lists
from tests.events.samples import INCLUDED, LONG, RETWEET_V2, STATUS, cloud_event, jetstream
from tests.fuzz.mutation import damage_bytes, damage_json, damage_numbers, damage_value
from tests.schemas import validate

EVENTS = [
    {"id": "1", "text": "loved it 😍 :)"},
    {"id": 2, "text": "not good, 太慢了", "label": "down"},
    {"id": "3", "text": "fine", "attributes": {"refund": 2, "delay": 0.5}, "label": "up"},
    {"id": "1", "label": "up"},
    {"text": "two at once", "label": ["up", "down"]},
    *({"text": f"word{number} again", "label": number} for number in range(6)),
]
PAYLOADS = [
    *EVENTS[:5] * 3,
    {"id_str": "2", "text": "RT", "retweeted_status": LONG},
    {"data": RETWEET_V2, "includes": INCLUDED},
    {"delete": {"status": {"id_str": "1"}}},
    jetstream("feed.post", text="hi"),
    jetstream("feed.post", "delete"),
    STATUS | {"reblog": STATUS},
    {"stream": ["public"], "event": "update", "payload": json.dumps(STATUS)},
    cloud_event(data=EVENTS[1]),
    cloud_event(data_base64="eyJ0ZXh0IjoiaGkifQ=="),
    samples.jetstream_v2("feed.post", text="hi"),
    samples.page(RETWEET_V2, {"id": "1", "text": "hi", "label": "up"}, {"id": "8", "label": "up"}),
    {"errors": [{"title": "gone"}]},
    samples.connect(json.dumps(EVENTS[1]), "string"),
    samples.connect(samples.change("u", EVENTS[0], EVENTS[0] | {"label": "up"})),
    samples.change("u", EVENTS[1], EVENTS[1] | {"label": None}),
    samples.change("u", None, EVENTS[2]),
    samples.change("d", EVENTS[0]),
    samples.task(samples.annotation(mood="up")),
    {"_id": {"$oid": "a1"}, "review": "hi", "sentiment": ["up"]},
    json.dumps(EVENTS[1]),
]
FILES = [
    ("a.jsonl", "\n".join(map(json.dumps, EVENTS))),
    ("a.json", json.dumps(EVENTS, indent=1)),
    ("a.csv", 'Title\nid,text,label,brand\n1,"a ""b"",\nc",up,x\n2,d e,"[\'a\', 1]",y\n1,,4e+00,\n'),
    ("a.csv", "".join(f'"{n % 2 * 4}","{n}","22:19:45","q","ann","so, text {n}"\n' for n in range(12))),
    ("a.tsv", 'ham\t"open quote\nspam\tsome more words\n' * 6),
    ("a.txt", "__label__a __label__b some words\nno label\n"),
]
OPTIONS = [
    *[{}] * 5,
    {"keep": ("text", "id", "data.id", "attributes", "2")},
    {"emoticon_labels": True},
    {"text_field": "data.text", "id_field": "0"},
    {"text_field": "2", "label_field": "id"},
    *({"encoding": name} for name in ("utf-16", "cp1252", "utf-7")),
]


def _engine(multi_label, **arguments):
    return Engine(Model(ModelSettings(multi_label=multi_label, memory=MIN_MEMORY)), **arguments)


def _run(engine, values):
    """Every record must be accounted for, and every prediction sound."""
    batch = send(engine, values, partition=0 if engine.has_log else None)
    predictions = batch.predictions.split(b"\n")[:-1]
    assert len(predictions) == len(predicted(batch))
    # A text is answered although its label is refused only where that label found no room.
    assert batch.dead.keys() & predicted(batch) == set(batch.rows(Status.OVER_CAP).tolist())
    for prediction in predictions:
        validate("prediction", orjson.loads(prediction))
    return batch


def _teach(engine):
    return _run(engine, list(map(orjson.dumps, EVENTS)))


@cache
def _sound(multi_label):
    """A model's lesson, checkpoint header, checkpoint bytes and window."""
    engine, piped = _engine(multi_label, learned_to={}), _engine(multi_label)
    (lesson,) = driving.lessons(_teach(engine))
    _teach(piped)
    with piped.model.freeze() as frozen:
        body = b"".join(map(bytes, frozen.chunks()))
    return SimpleNamespace(
        lesson=json.loads(lesson), header=frozen.header, body=body, window=piped.preparer.window().dump()
    )


def events(random):
    """Whatever gets through must make lessons that another worker reads into the same model."""
    settings = InputSettings(**random.choice([*OPTIONS, {"format": "text", "encoding": "utf-7"}]))
    payloads = random.choices(PAYLOADS, k=30)
    values = [damage_json(random, one) if random.random() < 0.7 else orjson.dumps(one) for one in payloads]
    multi_label = random.random() < 0.5
    engine = _engine(multi_label, input=settings, learned_to={})
    batch = _run(engine, values)
    other = _engine(multi_label, learned_to={})
    for learner in engine, other:
        learner.replica.settle(driving.lessons(batch))
    assert engine.model.fingerprint() == other.model.fingerprint()
    return bool(predicted(batch))


def files(random):
    name, contents = random.choice(FILES)
    data = damage_bytes(random, contents.encode())
    if random.random() < 0.1:
        data = damage_bytes(random, random.choice([gzip.compress, lzma.compress])(data))
    settings = InputSettings(random.choice(["auto"] * 12 + list(FORMATS)), **random.choice(OPTIONS))
    with tempfile.TemporaryDirectory() as folder, structlog.testing.capture_logs():
        path = Path(folder, random.choice([name, "unnamed"]))
        path.write_bytes(data)
        try:
            batches = list(read_records(path, settings))
        except PerceptideError:
            return False
    offsets = [offset for records in batches for offset in records.offsets]
    assert offsets == sorted(set(offsets))
    for records in batches:
        found = as_lists(decode(records, settings))
        orjson.dumps([found.ids, found.texts, found.labels, [detail for _, detail in found.dead.values()]])
    return True


def lessons(random):
    multi_label = random.random() < 0.5
    engine = _engine(multi_label, learned_to={})
    before = engine.model.fingerprint()
    try:
        engine.replica.settle([damage_json(random, _sound(random.random() < 0.5).lesson)])
    except UnreadableLesson:
        assert engine.model.fingerprint() == before
        return False
    _teach(engine)
    return True


def checkpoints(random):
    """Mostly the damage comes before the checksum is made, so that the model's own checks must find it."""
    sound = _sound(random.random() < 0.5)
    header, body, chance = sound.header, sound.body, random.random()
    if chance < 0.3:
        header = json.loads(
            json.dumps(damage_value(random, header), ensure_ascii=False).encode(errors="replace")
        )
    elif chance < 0.9:
        body = damage_numbers(random, body) if chance < 0.85 else damage_bytes(random, body)
    whole = b"".join(checkpoint_bytes(SimpleNamespace(header=header, chunks=lambda: [body]), {}))
    data = damage_bytes(random, whole) if chance >= 0.9 else whole
    try:
        model, _ = read_open_checkpoint(io.BytesIO(data), "fuzzed")
    except PerceptideError:
        return False
    assert data == whole
    _teach(Engine(model))
    orjson.dumps([model.top_features(), model.explain("not good"), model.fingerprint()])
    return True


def windows(random):
    """The checksum is made after the damage."""
    multi_label = random.random() < 0.5
    engine = _engine(multi_label)
    body = random.choice([damage_bytes, damage_numbers])(random, _sound(multi_label).window[:-8])
    try:
        engine.preparer.load_window(body + xxhash.xxh3_64_digest(body))
    except ValueError:
        return False
    _run(engine, [orjson.dumps({"id": number, "label": "new"}) for number in (1, 2, 3)])
    engine.preparer.window().dump()
    return True


TARGETS = {target.__name__: target for target in (events, files, lessons, checkpoints, windows)}
