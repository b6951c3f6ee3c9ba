"""Any supported file, read as batches. Its format is told from how it begins and, in doubt, from its name."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path

from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch
from perceptide.files import parquet
from perceptide.files.arrays import json_elements
from perceptide.files.blocks import BLOCK_BYTES, read_blocks, source_name
from perceptide.files.folders import folder_records
from perceptide.files.layout import HEAD_LINES, find_shape
from perceptide.files.lines import FASTTEXT_LABEL, Row, fasttext_lines, json_lines, text_lines
from perceptide.files.roles import Ambiguous
from perceptide.files.tables import table_records
from perceptide.settings import InputSettings

_READERS = {"jsonl": json_lines, "json": json_elements, "fasttext": fasttext_lines, "text": text_lines}
FORMATS = ("auto", *_READERS, "csv", "tsv")
_LINES_JUDGED = 100
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    ".txt": "text",
}
_UNREADABLE = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    rb"PAR1\x15": "a Parquet file",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive. Unpack it, and name the folder or a file in it",
    rb"\xff\xfe\0\0": "not UTF-8. Add --encoding utf-32",
    rb"\xff\xfe.\0|\xfe\xff\0": "not UTF-8. Add --encoding utf-16",
    rb"(?:[^\0]\0){4}": "not UTF-8. Add --encoding utf-16-le",
    rb"(?:\0[^\0]){4}": "not UTF-8. Add --encoding utf-16-be",
}
_RECORD_STARTS = b'{"', b'"{\\"'
"""How an object begins, encoded once or twice."""
_ARRAY = re.compile(rb'\[\s*(?:[\[\]{"]|$)')


def read_records(path: Path | None, settings: InputSettings, *, progress: bool = False) -> Generator[Batch]:
    """Batches, none empty, to be decoded with the same settings. No path is standard input.

    A bad row is only marked. Raises PerceptideError where the file as a whole cannot be read.
    """
    if settings.format not in FORMATS:
        raise PerceptideError(f"--format {settings.format!r} is unknown. Choose from {', '.join(FORMATS)}.")
    if path and path.is_dir():
        yield from folder_records(path, settings.encoding, progress=progress)
        return
    with closing(read_blocks(path, settings.encoding, progress=progress)) as rest:
        start = _read_start(rest)
        if start.startswith(parquet.MAGIC):
            with _explained(path):
                yield from parquet.parquet_records(path, start, rest, settings, progress=progress)
            return
        if what := why_unreadable(start):
            raise PerceptideError(f"{source_name(path)} is {what}.")
        if not start:
            return
        lines = start.splitlines()
        if len(lines) > 1 and len(start) >= BLOCK_BYTES // 2:
            lines.pop()  # It may be cut short.
        head = [Row(number, line) for number, line in enumerate(lines[:HEAD_LINES], 1)]
        chosen = (
            guess_format(head, path, settings) if settings.format in ("auto", "json") else settings.format
        )
        if settings.format == "json" and chosen != "jsonl":
            chosen = "json"
        blocks = chain([start], rest)
        with _explained(path):
            if chosen in _READERS:
                yield from _READERS[chosen](blocks)
            else:
                yield from table_records(blocks, find_shape(head, settings), settings)


@contextmanager
def _explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except Ambiguous as doubt:
        raise PerceptideError(f"In {source_name(path)}, {doubt}.") from None


def begun(batches: Generator[Batch]) -> Generator[Batch]:
    """The same batches with the first read now, so that an unreadable file fails before work starts."""

    def resume(first: list[Batch]) -> Generator[Batch]:
        with closing(batches):
            yield from first
            yield from batches

    return resume(list(islice(batches, 1)))


def _read_start(blocks: Iterator[bytes]) -> bytes:
    """At least one whole line that is not blank, or else a block's worth."""
    start = b""
    for block in blocks:
        start += block
        filled = start.lstrip()
        if len(start) >= BLOCK_BYTES or b"\n" in filled or b"\r" in filled:
            break
    return start


def why_unreadable(head: bytes) -> str | None:
    return next((what for signature, what in _UNREADABLE.items() if re.match(signature, head)), None)


def guess_format(head: list[Row], path: Path | None, settings: InputSettings) -> str:
    """In doubt it is JSON Lines, so that broken events become dead letters and are not learned as text."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] if path else []
    by_name = next((_SUFFIXES[suffix] for suffix in reversed(suffixes) if suffix in _SUFFIXES), None)
    filled = [row.raw for row in head if row.raw.strip() and not row.raw.startswith((b"//", b"```"))]
    lines = [line.strip() for line in filled[:_LINES_JUDGED]]
    if not lines:
        return "jsonl"
    if _is_array(lines) or _is_indented_object(filled):
        return "json"
    if lines[0].startswith(_RECORD_STARTS) or sum(line.startswith(b"{") for line in lines) >= len(lines) / 2:
        return "jsonl"
    if sum(bool(FASTTEXT_LABEL.search(line.decode(errors="replace"))) for line in lines) >= len(lines) / 2:
        return "fasttext"
    if by_name in ("jsonl", "csv"):
        return by_name
    return "csv" if _is_table(head, settings) else by_name or "jsonl"


def _is_array(lines: list[bytes]) -> bool:
    """Unless it is JSON Lines whose first record is wrong."""
    has_commas = any(line.endswith(b",") or line.startswith(b",") for line in lines)
    objects = sum(line.startswith(b"{") and line.endswith(b"}") for line in lines[1:])
    return bool(_ARRAY.match(lines[0])) and (has_commas or not objects or lines[0] == b"[")


def _is_indented_object(lines: list[bytes]) -> bool:
    return lines[0].startswith(b"{") and len(lines) > 1 and lines[1].lstrip().startswith(b'"')


def _is_table(head: list[Row], settings: InputSettings) -> bool:
    shape = find_shape(head, settings)
    if shape.width == 1:
        return False
    if shape.header:
        return shape.regularity > 0.5
    # A few lines of prose may have the same number of commas by chance.
    return shape.regularity >= 0.95 and (shape.separator == "\t" or len(shape.rows) >= 10)
