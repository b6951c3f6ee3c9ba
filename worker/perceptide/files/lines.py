"""Formats with one record a line: JSON Lines, plain text and fastText's. Tables build on these steps."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

from perceptide.events.batch import Batch, Reason
from perceptide.events.values import RECORD_TOO_LARGE, Refusal, read_string
from perceptide.settings import MAX_RECORD_BYTES

MAX_BATCH_ROWS = 8192
_SAMPLE_BYTES, _LONG_LINE = 4096, 200
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


class Row(NamedTuple):
    """A line or several, a file in a folder, or an element of an array."""

    number: int
    raw: bytes


def split_lines(blocks: Iterable[bytes]) -> Iterator[Batch]:
    """Every line, blank ones too. Of one over the limit, only enough is kept to show that it is."""
    number, rest, ended_in_return = 1, b"", False
    for block in blocks:
        lines = _lines_of(block.removeprefix(b"\n") if ended_in_return else block)
        ended_in_return = block.endswith(b"\r")
        if not lines:
            continue
        lines[0] = rest if len(rest) > MAX_RECORD_BYTES else (rest + lines[0])[: MAX_RECORD_BYTES + 1]
        rest = b"" if block.endswith((b"\n", b"\r")) else lines.pop()
        for start in range(0, len(lines), MAX_BATCH_ROWS):
            batch = lines[start : start + MAX_BATCH_ROWS]
            yield Batch(batch, range(number, number + len(batch)))
            number += len(batch)
    if rest:
        yield Batch([rest], [number])


def _lines_of(block: bytes) -> list[bytes]:
    """`bytes.splitlines`, which takes a byte at a time, is several times slower on long lines."""
    if b"\r" in block or block.count(b"\n", 0, _SAMPLE_BYTES) > _SAMPLE_BYTES // _LONG_LINE:
        return block.splitlines()
    lines, start = [], 0
    while (end := block.find(b"\n", start)) >= 0:
        lines.append(block[start:end])
        start = end + 1
    return [*lines, block[start:]] if start < len(block) else lines


def rows_of(lines: Batch) -> list[Row]:
    return [Row(number, raw or b"") for number, raw in zip(lines.offsets, lines.values, strict=True)]


def json_lines(blocks: Iterable[bytes]) -> Iterator[Batch]:
    for lines in split_lines(blocks):
        values: Any = lines.values
        if not all(values) or any(map(bytes.isspace, values)):
            filled = list(map(bytes.strip, values))
            lines = Batch(list(compress(values, filled)), list(compress(lines.offsets, filled)))
        if lines.values:
            yield refuse_oversized(lines)


def refuse_oversized(batch: Batch) -> Batch:
    """Marks the values that were cut short, so that nobody takes them for whole events."""
    values: Any = batch.values
    if max(map(len, values)) > MAX_RECORD_BYTES:
        batch.dead = {row: RECORD_TOO_LARGE for row, raw in enumerate(values) if len(raw) > MAX_RECORD_BYTES}
    return batch


def map_rows(rows: Iterable[Any], as_event: Callable[[Any], dict[str, Any] | None]) -> Iterator[Batch]:
    """One batch of the rows' events, if there are any. Each row has a `number` and its `raw` bytes.

    `as_event` gives None for an empty row, and raises `Refusal` for a bad one.
    """
    values, offsets = [], []
    documents: list[dict[str, Any] | None] = []
    dead: dict[int, Reason] = {}
    for row in rows:
        try:
            if len(row.raw) > MAX_RECORD_BYTES:
                raise Refusal(*RECORD_TOO_LARGE)
            if (event := as_event(row)) is None:
                continue
        except Refusal as refusal:
            dead[len(documents)], event = refusal.reason, None
        values.append(row.raw)
        offsets.append(row.number)
        documents.append(event)
    if values:
        yield Batch(values, offsets, documents=documents, dead=dead)


def text_lines(blocks: Iterable[bytes]) -> Iterator[Batch]:
    return _each_line(blocks, lambda text: {"text": text})


def fasttext_lines(blocks: Iterable[bytes]) -> Iterator[Batch]:
    return _each_line(blocks, _fasttext_event)


def _fasttext_event(line: str) -> dict[str, Any]:
    parts = FASTTEXT_LABEL.split(line)
    labels = parts[1::2]
    event: dict[str, Any] = {"text": "".join(parts[::2]).strip()}
    if labels:
        event["label"] = labels if len(labels) > 1 else labels[0]
    return event


def _each_line(blocks: Iterable[bytes], as_event: Callable[[str], dict[str, Any]]) -> Iterator[Batch]:
    def read(row: Row) -> dict[str, Any] | None:
        text = read_string(row.raw).strip()
        return as_event(text) if text else None

    for lines in split_lines(blocks):
        yield from map_rows(rows_of(lines), read)
