"""Streams of any length, made from a labelled file and kept for the next run."""

import csv
import hashlib
import random
import re
import string
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import orjson

from benchmarks.peers import vw_example
from benchmarks.processes import in_fresh_process
from perceptide.errors import PerceptideError
from perceptide.events.decode import decode
from perceptide.files.reading import read_records
from perceptide.settings import InputSettings

CACHE = Path(__file__).parent.parent / "build" / "bench"
DIFFERENT_TEXTS = 100_000
NEW_WORDS, NEW_WORD_LETTERS = 6, 8
LATE_BY = 10_000
_WORD = re.compile(r"(\w+)")
_PAYLOAD_ID = re.compile(rb'"(?:id_str|id|rkey)": ?"')
_PAYLOAD_TEXT = re.compile(rb'("(?:full_)?text": ?)"(?:[^"\\ ]|\\.)* (?:[^"\\]|\\.)*"')
_PAYLOAD_MARKUP = re.compile(rb'"content": ?"')


@dataclass(frozen=True)
class Stream:
    source: Path | None
    """None for texts of random words that have never been seen before."""
    events: int
    labelled_every: int = 1
    """0 for no labels at all."""
    spread_over: int = 0
    """A number of made-up labels to take the place of the source's, each a part of one of them."""
    late: bool = False
    """Whether each label is a record of its own, `LATE_BY` texts after its text."""
    emoticons: bool = False
    """Whether each text ends in a happy or a sad face, in place of its label."""

    def jsonl(self) -> Path:
        return self._cached("jsonl", _write_recombined if self.source else _write_new_words)

    def vw(self) -> Path:
        """The same events, tokenised for Vowpal Wabbit."""
        return self._cached("vw", _write_vw)

    def csv(self) -> Path:
        return self._cached("csv", _write_csv)

    def inside(self, payloads: Path) -> Path:
        """The records of `payloads` over and over, each with its own ids and a text of this stream."""
        return self._cached(payloads.name, _write_payloads, payloads)

    def labels(self) -> list[str]:
        return orjson.loads(replace(self, events=0)._cached("labels", _write_labels).read_bytes())

    def _cached(self, suffix: str, write: Callable[..., None], *arguments: object) -> Path:
        recipe = (self, self.source and self.source.stat().st_mtime_ns, Path(__file__).read_bytes())
        path = CACHE / "inputs" / f"{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}.{suffix}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            in_fresh_process(write, self, path.with_suffix(".part"), *arguments)
            path.with_suffix(".part").rename(path)
        return path


def recombined(posts: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """The posts themselves, then each one's first half with the second half of another that has its label.

    Every pair is used once before any is repeated. On each pass the words that occur only once are spelled
    anew, so the vocabulary goes on growing at the rate that it has at the end of the posts.
    """
    counts = Counter(word for text, _ in posts for word in _WORD.findall(text.lower()))

    def around_rare_words(text: str) -> list[str]:
        """Every second part is a rare word."""
        parts = [""]
        for part in _WORD.split(text):
            if counts[part.lower()] == 1:
                parts += part, ""
            else:
                parts[-1] += part
        return parts

    heads, tails = [], defaultdict[str, list[list[str]]](list)
    for text, label in posts:
        space = text.find(" ", len(text) // 2)
        cut = space if space > 0 else len(text) // 2
        heads.append((around_rare_words(text[:cut]), label, len(tails[label])))
        tails[label].append(around_rare_words(text[cut:]))
    letters = string.ascii_lowercase
    for shift in count():
        cipher = str.maketrans(string.ascii_letters, letters + letters.upper())
        for head, label, place in heads:
            parts = [*head, "", *tails[label][(place + shift) % len(tails[label])]]
            parts[1::2] = [word.translate(cipher) for word in parts[1::2]]
            yield "".join(parts), label
        letters = "".join(random.Random(shift).sample(letters, len(letters)))


def read_posts(stream: Stream) -> list[tuple[str, str]]:
    posts = [
        (text, label)
        for records in read_records(stream.source, InputSettings())
        for examples in [decode(records, InputSettings()).examples]
        for text, label in zip(examples.texts, examples.labels.tolist(), strict=True)
        if text and isinstance(label, str)
    ]
    if not posts:
        raise PerceptideError(f"{stream.source} has no event with a text and one label.")
    return posts


def _write_labels(stream: Stream, path: Path) -> None:
    labels = (
        map(str, range(stream.spread_over))
        if stream.spread_over
        else (label for _, label in read_posts(stream))
    )
    path.write_bytes(orjson.dumps(sorted(set(labels))))


def _write_recombined(stream: Stream, path: Path) -> None:
    different: set[int] = set()
    faces, late = defaultdict[str, str](cycle((":)", ":(")).__next__), []
    with path.open("wb") as file:
        for number, (text, label) in zip(range(stream.events), recombined(read_posts(stream)), strict=False):
            event = {"id": str(number), "text": text, "lang": "en"}
            if stream.spread_over:
                label = str(zlib.crc32((label + text[:12]).encode()) % stream.spread_over)
            if stream.emoticons:
                event["text"] += f" {faces[label]}"
            elif stream.late:
                late.append(_line({"id": str(number), "label": label}))
            elif stream.labelled_every and number % stream.labelled_every == 0:
                event["label"] = label
            file.write(_line(event) + (late[-LATE_BY] if len(late) >= LATE_BY else b""))
            if len(different) < DIFFERENT_TEXTS:
                different.add(hash(text))
        file.writelines(late[1 - LATE_BY :])
    if len(different) < min(DIFFERENT_TEXTS, stream.events // 2):
        raise PerceptideError(
            f"{stream.source} gives only {len(different):,} different texts. Use a longer file."
        )


def _line(event: dict[str, str]) -> bytes:
    return orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)


def _write_csv(stream: Stream, path: Path) -> None:
    with stream.jsonl().open("rb") as events, path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, ["id", "text", "lang", "label"])
        table.writeheader()
        table.writerows(map(orjson.loads, events))


def _write_payloads(stream: Stream, path: Path, payloads: Path) -> None:
    """A tweet takes the place of each text that has a space, or becomes the first paragraph of HTML."""
    templates = [
        _PAYLOAD_MARKUP.sub(
            b"\\g<0><p>\2</p>", _PAYLOAD_ID.sub(b"\\g<0>\1", _PAYLOAD_TEXT.sub(b'\\1"\2"', line))
        )
        for line in payloads.read_bytes().splitlines(keepends=True)
    ]
    records = zip(cycle(templates), recombined(read_posts(stream)))
    with path.open("wb") as file:
        for number, (template, (text, _)) in enumerate(islice(records, stream.events)):
            file.write(template.replace(b"\1", b"%d" % number).replace(b"\2", orjson.dumps(text)[1:-1]))


def _write_new_words(stream: Stream, path: Path) -> None:
    """Every line has the same length, so a position in the file is a count of events."""
    line = b'{"text":"%b","label":"?"}\n' % b" ".join([b"_" * NEW_WORD_LETTERS] * NEW_WORDS)
    template = np.frombuffer(line, np.uint8)
    blanks = np.flatnonzero(template == ord("_"))
    letters = np.frombuffer(string.ascii_lowercase.encode(), np.uint8)
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, stream.events, 100_000):
            lines = np.tile(template, (min(100_000, stream.events - start), 1))
            lines[:, blanks] = generator.choice(letters, (len(lines), len(blanks)))
            lines[:, line.index(b"?")] = generator.choice(letters[:3], len(lines))
            file.write(lines.tobytes())


def _write_vw(stream: Stream, path: Path) -> None:
    numbers = {label: number for number, label in enumerate(stream.labels(), 1)}
    with stream.jsonl().open("rb") as events, path.open("w", encoding="utf-8") as file:
        file.writelines(vw_example(orjson.loads(line), numbers) + "\n" for line in events)
