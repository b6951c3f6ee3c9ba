"""Blocks cut into lines, and rows gathered into records."""

from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

from perceptide.events.columns import Records
from perceptide.events.decode import MappedRecords
from perceptide.events.values import RECORD_TOO_LARGE, Refusal, to_json
from perceptide.settings import MAX_RECORD_BYTES

MAX_BATCH_ROWS = 8192


class Row(NamedTuple):
    """A line or several, a file in a folder, or an element of an array."""

    number: int
    raw: bytes


def split_lines(blocks: Iterable[bytes]) -> Iterator[Records]:
    """Every line, blank ones too. Of one over the limit, only enough is kept to show that it is."""
    number, rest, ended_in_return = 1, b"", False
    for block in blocks:
        lines = (block.removeprefix(b"\n") if ended_in_return else block).splitlines()
        ended_in_return = block.endswith(b"\r")
        if not lines:
            continue
        lines[0] = rest if len(rest) > MAX_RECORD_BYTES else (rest + lines[0])[: MAX_RECORD_BYTES + 1]
        rest = b"" if block.endswith((b"\n", b"\r")) else lines.pop()
        for start in range(0, len(lines), MAX_BATCH_ROWS):
            batch = lines[start : start + MAX_BATCH_ROWS]
            yield Records(batch, range(number, number + len(batch)))
            number += len(batch)
    if rest:
        yield Records([rest], [number])


def rows_of(lines: Records) -> list[Row]:
    return [Row(number, raw or b"") for number, raw in zip(lines.offsets, lines.values, strict=True)]


def json_lines(blocks: Iterable[bytes]) -> Iterator[Records]:
    for lines in split_lines(blocks):
        values: Any = lines.values
        if not all(values) or any(map(bytes.isspace, values)):
            filled = list(map(bytes.strip, values))
            lines = Records(list(compress(values, filled)), list(compress(lines.offsets, filled)))
        if lines.values:
            yield refuse_oversized(lines)


def refuse_oversized(records: Records) -> Records:
    """Marks the values that were cut short, so that nobody takes them for whole events."""
    values: Any = records.values
    if max(map(len, values)) > MAX_RECORD_BYTES:
        records.refused = {
            row: RECORD_TOO_LARGE for row, raw in enumerate(values) if len(raw) > MAX_RECORD_BYTES
        }
    return records


def map_rows(rows: Iterable[Any], as_event: Callable[[Any], dict[str, Any] | None]) -> Iterator[Records]:
    """One batch of the rows' events, if there are any. Each row has a `number` and its `raw` bytes.

    `as_event` gives None for an empty row, and raises `Refusal` for a bad one.
    """
    values, offsets, refused = [], [], {}
    for row in rows:
        try:
            if len(row.raw) > MAX_RECORD_BYTES:
                raise Refusal(*RECORD_TOO_LARGE)
            if (event := as_event(row)) is None:
                continue
            values.append(to_json(event))
        except Refusal as refusal:
            refused[len(values)] = refusal.reason
            values.append(row.raw)
        offsets.append(row.number)
    if values:
        yield MappedRecords(values, offsets, refused=refused)
