"""Formats with one text a line: plain text, and fastText's, which adds labels."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from perceptide.events.columns import Records
from perceptide.events.values import read_string
from perceptide.files.lines import Row, map_rows, rows_of, split_lines

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def text_lines(blocks: Iterable[bytes]) -> Iterator[Records]:
    return _each_line(blocks, lambda text: {"text": text})


def fasttext_lines(blocks: Iterable[bytes]) -> Iterator[Records]:
    return _each_line(blocks, _fasttext_event)


def _fasttext_event(line: str) -> dict[str, Any]:
    parts = FASTTEXT_LABEL.split(line)
    labels = parts[1::2]
    event: dict[str, Any] = {"text": "".join(parts[::2]).strip()}
    if labels:
        event["label"] = labels if len(labels) > 1 else labels[0]
    return event


def _each_line(blocks: Iterable[bytes], as_event: Callable[[str], dict[str, Any]]) -> Iterator[Records]:
    def read(row: Row) -> dict[str, Any] | None:
        text = read_string(row.raw).strip()
        return as_event(text) if text else None

    for lines in split_lines(blocks):
        yield from map_rows(rows_of(lines), read)
