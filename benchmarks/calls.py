"""Scenarios of calls from Python, in fresh processes. Each docstring is the method, as published."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import orjson

from benchmarks.bench import Bench
from benchmarks.inputs import Stream
from benchmarks.peers import Event, river_learner
from benchmarks.processes import PERCEPTIDE, in_fresh_process, timed
from benchmarks.sheet import Sheet

WARM_UP = 50
BATCH = 1000


def library(bench: Bench, sheet: Sheet) -> None:
    """Each labelled tweet is predicted and then learned, start-up aside: 100,000 for `Classifier`, and the
    first 5,000 for River's `BagOfWords`, `MultinomialNB` and `Perceptron`. The `_many` forms take 1,000 a
    call. The figure for `pipe` is 500,000 tweets over its time for them, less its time for 100."""
    ours, theirs, piped = (bench.stream("tweets", events) for events in (100_000, 5_000, 500_000))
    few = Stream(piped.source, WARM_UP * 2).jsonl()
    for _ in range(bench.rounds):
        sheet.add("River", in_fresh_process(_river, theirs.jsonl()))
        sheet.add("Classifier, one call an event", in_fresh_process(_one_by_one, ours.jsonl()))
        sheet.add("Classifier, _many", in_fresh_process(_many, ours.jsonl()))
        seconds = timed(*PERCEPTIDE, "pipe", piped.jsonl()) - timed(*PERCEPTIDE, "pipe", few)
        sheet.add("pipe", piped.events / seconds)
    sheet.ratio("Classifier over River", "Classifier, one call an event", "River", least=25)
    sheet.ratio("pipe over River", "pipe", "River", least=30)


def _events(path: Path) -> list[Event]:
    return [orjson.loads(line) for line in path.read_bytes().splitlines()]


def _rate(step: Callable[[Any], object], items: Sequence[Any], warm_up: int) -> float:
    for item in items[:warm_up]:
        step(item)
    start = time.perf_counter()
    for item in items[warm_up:]:
        step(item)
    return (len(items) - warm_up) / (time.perf_counter() - start)


def _river(path: Path) -> float:
    return _rate(river_learner(), _events(path), WARM_UP)


def _one_by_one(path: Path) -> float:
    from perceptide import Classifier

    def step(event: Event) -> None:
        model.predict_proba_one(event["text"])
        model.learn_one(event["text"], event["label"])

    model = Classifier()
    return _rate(step, _events(path), WARM_UP)


def _many(path: Path) -> float:
    import pandas

    from perceptide import Classifier

    def step(batch: tuple[Any, Any]) -> None:
        model.predict_proba_many(batch[0])
        model.learn_many(*batch)

    model, table = Classifier(), pandas.DataFrame(_events(path))
    size = min(BATCH, len(table) // 2)
    parts = [table[start : start + size] for start in range(0, len(table) - size + 1, size)]
    return size * _rate(step, [(part["text"], part["label"]) for part in parts], 1)


def checkpoint(bench: Bench, sheet: Sheet) -> None:
    """A model whose table is full, at the default `--memory`, is loaded from the page cache and then written,
    through to the disk. A worker writes while it goes on with the stream."""
    for _ in range(bench.rounds):
        load, save = in_fresh_process(_load_and_save, bench.full_state, bench.folder / "saved")
        sheet.add("load", load, "s")
        sheet.add("write", save, "s")
        shutil.rmtree(bench.folder / "saved")


def _load_and_save(source: Path, target: Path) -> tuple[float, float]:
    from perceptide.state.folder import StateFolder

    start = time.perf_counter()
    loaded = StateFolder(source).load()
    assert loaded is not None
    middle = time.perf_counter()
    folder = StateFolder(target)
    with folder.lock(), loaded.model.freeze() as frozen:
        folder.save(frozen)
    return middle - start, time.perf_counter() - middle
