"""Scenarios of whole commands on files. Each docstring is the method, as published."""

import os
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks import peers
from benchmarks.bench import FILLS_THE_TABLE, MEMORY_GOAL, Bench
from benchmarks.inputs import Stream
from benchmarks.peers import vw_arguments
from benchmarks.processes import PERCEPTIDE, Process, timed
from benchmarks.sheet import Sheet
from perceptide.errors import PerceptideError
from perceptide.settings import MEGABYTE

PAYLOADS = {"twitter": (150_000, 0.7), "mastodon": (300_000, 0.5), "bluesky": (2_000_000, 0.5)}
"""How many records make about a gigabyte, and the goal."""


def pipe(bench: Bench, sheet: Sheet) -> None:
    """Whole processes, start-up included, on a million tweets, 100,000 long reviews, 100,000 texts with many
    labels, and 100,000 tweets with 1,000 made-up labels that ignore the words. `pipe` reads raw JSON and
    writes JSON. Vowpal Wabbit's own driver reads text that was tokenised for it beforehand, and writes
    probabilities. Both write to a file. With 1,000 labels the driver gets only the first tenth."""
    output = bench.folder / "predictions"
    for kind, events, made_up, goal in (
        ("tweets", 1_000_000, 0, 2.5),
        ("reviews", 100_000, 0, 1),
        ("many-labels", 100_000, 0, 2.5),
        ("tweets", 100_000, 1000, None),
    ):
        if kind not in bench.sources:
            continue
        stream = bench.stream(kind, events, spread_over=made_up)
        labels = len(stream.labels())
        case = f"{labels:,} labels" if made_up or kind == "many-labels" else kind
        driver = (sys.executable, "-m", "vowpalwabbit", *vw_arguments(labels))
        tokenised = (replace(stream, events=stream.events // 10) if made_up else stream).vw()
        commands = {
            f"{case}, perceptide": (*PERCEPTIDE, "pipe", stream.jsonl(), "--output", output),
            f"{case}, Vowpal Wabbit": (*driver, "--data", tokenised, "--predictions", output),
        }
        for name in bench.in_turn(*commands):
            seconds = timed(*commands[name])
            goal_of_ours = 6500 if made_up and name.endswith("perceptide") else None
            sheet.add(name, _count_and_remove(output) / seconds, least=goal_of_ours)
        ours, theirs = commands
        sheet.ratio(f"{case}, ratio", ours, theirs, least=goal)


def payloads(bench: Bench, sheet: Sheet) -> None:
    """About a gigabyte of each feed's own records. Real ones are repeated, each time with new ids and another
    tweet as their text. `pipe` answers every post with a model that has learned 50,000 tweets. The bare loop
    reads the file and parses each line with orjson. Each is timed less its time for 100 records."""
    for kind in [kind for kind in PAYLOADS if kind in bench.sources]:
        records, goal = PAYLOADS[kind]
        stream = bench.stream("tweets", records)
        whole, few = (one.inside(bench.sources[kind]) for one in (stream, replace(stream, events=100)))
        commands = {
            f"{kind}, perceptide": (*PERCEPTIDE, "pipe", "--state", bench.trained_state),
            f"{kind}, bare loop": (sys.executable, "-P", peers.__file__, "parse_file"),
        }
        for name in bench.in_turn(*commands):
            seconds = timed(*commands[name], whole) - timed(*commands[name], few)
            sheet.add(name, stream.events / seconds, "records/s")
        sheet.ratio(f"{kind}, ratio", *commands, least=goal)


def _count_and_remove(path: Path) -> int:
    with path.open("rb") as file:
        lines = sum(block.count(b"\n") for block in iter(lambda: file.read(MEGABYTE), b""))
    path.unlink()
    return lines


def shapes(bench: Bench, sheet: Sheet) -> None:
    """Whole processes, with their output discarded, on 500,000 texts. The command is `pipe` unless another is
    named, and each ratio is to plain labelled JSON. A late label is a record of its own, 10,000 texts after
    its text. For `--emoticon-labels` every tweet ends in a face. Unlabelled tweets meet a model that has
    learned 50,000. Runs on a saved model include loading and saving it."""
    tweets, empty = partial(bench.stream, "tweets", 500_000), bench.folder / "empty"
    empty.mkdir()
    plain = tweets().jsonl()
    cases: dict[str, tuple[tuple[object, ...], Path | None]] = {
        "plain": (("pipe", plain), None),
        "--keep id,lang": (("pipe", plain, "--keep", "id,lang"), None),
        "--emoticon-labels": (("pipe", tweets(emoticons=True).jsonl(), "--emoticon-labels"), None),
        "CSV": (("pipe", tweets().csv()), None),
        "late labels": (("pipe", tweets(late=True).jsonl()), None),
        "no labels": (("pipe", tweets(labelled_every=0).jsonl()), bench.trained_state),
        "a full table": (("pipe", plain), bench.full_state),
        "evaluate": (("evaluate", plain), None),
        "train": (("train", plain), empty),
    }
    if "unspaced" in bench.sources:
        cases["unspaced script"] = ("pipe", bench.stream("unspaced", 500_000).jsonl()), None
    for name in bench.in_turn(*cases):
        arguments, state = cases[name]
        copy = bench.folder / "copy"
        options = ("--state", shutil.copytree(state, copy)) if state else ()
        sheet.add(name, tweets().events / timed(*PERCEPTIDE, *arguments, *options), "texts/s")
        shutil.rmtree(copy, ignore_errors=True)
    for name in ("--keep id,lang", "--emoticon-labels", "CSV", "late labels"):
        sheet.ratio(f"{name}, ratio", name, "plain", least=0.8 if name == "--emoticon-labels" else None)


def scaling(bench: Bench, sheet: Sheet) -> None:
    """`pipe` as a whole process, on labelled tweets, with its output discarded."""
    tweets = bench.sources["tweets"]
    few, some, many = Stream(tweets, 100), bench.stream("tweets", 500_000), bench.stream("tweets", 5_000_000)
    names = {stream: f"{stream.events:,} events" for stream in (few, some, many)}
    for stream in bench.in_turn(*names):
        sheet.add(names[stream], timed(*PERCEPTIDE, "pipe", stream.jsonl()), "s")
    sheet.ratio("time for ten times the events", names[many], names[some], most=11)


def growth(bench: Bench, sheet: Sheet) -> None:
    """One run of `pipe --state` over 10 million labelled events, each of six words never seen before.
    Progress is its position in the file. The smaller checkpoint is that of a run over the first million."""
    stream, state = bench.new_words(10_000_000), bench.folder / "grown"
    path = stream.jsonl()
    readings = []
    with Process(*PERCEPTIDE, "pipe", path, "--state", state) as process:
        watched = psutil.Process(process.pid)
        while not process.ended():
            with suppress(psutil.Error):
                read = sum(file.position for file in watched.open_files() if file.path == str(path))
                megabytes = watched.memory_info().rss / MEGABYTE
                readings.append((read / path.stat().st_size, time.perf_counter(), megabytes))
            time.sleep(0.05)
    done, times, memory = np.array([reading for reading in readings if 0 < reading[0] < 1]).reshape(-1, 3).T
    if not len(done) or done[0] > 0.05 or done[-1] < 0.95:
        raise PerceptideError("The stream went by too fast to time its ends. Use a larger --scale.")

    # The reader runs ahead while the process starts, so the first hundredth is not timed.
    for name, start, end in (("first tenth", max(0.01, done[0]), 0.1), ("last tenth", 0.9, done[-1])):
        seconds = np.interp(end, done, times) - np.interp(start, done, times)
        sheet.add(name, float((end - start) * stream.events / seconds))
    sheet.ratio("last over first", "last tenth", "first tenth", least=0.7)
    for share in (0.1, 0.5, 1):
        sheet.add(
            f"memory at {share * stream.events:,.0f} events", float(np.interp(share, done, memory)), "MB"
        )
    sheet.add("peak memory, with the checkpoint", process.peak_megabytes, "MB", most=MEMORY_GOAL)
    for events, folder in ((bench.scaled(FILLS_THE_TABLE), bench.full_state), (stream.events, state)):
        sheet.add(
            f"checkpoint at {events:,} events", max(map(os.path.getsize, folder.iterdir())) / MEGABYTE, "MB"
        )
    shutil.rmtree(state)


def commands(bench: Bench, sheet: Sheet) -> None:
    """Whole processes, with the kernels already compiled and the files in the page cache."""
    small = bench.trained_state
    cases = {
        "--help": (("--help",), 0.3),
        "predict, after 50,000 tweets": (("predict", "--state", small, "so slow today"), 1.5),
        "predict, with a full table": (("predict", "--state", bench.full_state, "so slow today"), 1.5),
    }
    for name in bench.in_turn(*cases):
        arguments, goal = cases[name]
        sheet.add(name, timed(*PERCEPTIDE, *arguments), "s", most=goal)
