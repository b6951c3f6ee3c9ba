"""Lines of a table cut into cells. A stray quote costs its own row at most, never those after it."""

import csv
from collections.abc import Iterator
from typing import NamedTuple

from perceptide.files.lines import Row
from perceptide.settings import MAX_RECORD_BYTES

_MAX_LINES_IN_ROW = 20_000

csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_RECORD_BYTES))


class TableRow(NamedTuple):
    number: int
    raw: bytes
    cells: list[str]
    well_quoted: bool = True
    """If not, the cells are the line cut at every separator."""


class CellSplitter:
    """Takes a table's lines batch by batch, and holds back those of a quoted cell that is still open."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._dialect = csv.reader((), delimiter=separator, strict=True, skipinitialspace=True).dialect
        self._held: list[Row] = []
        self._searched_to = 0
        """Lines before this one were searched in vain for a closing quote. Never again, so time is linear."""

    def split(self, lines: list[Row], *, last: bool = False) -> Iterator[TableRow]:
        lines, self._held = self._held + lines, []
        start = 0
        while start < len(lines):
            number, raw = lines[start]
            if b'"' not in raw:
                cells = _text(raw).split(self._separator)
                yield TableRow(number, raw, [cell.lstrip(" ") for cell in cells])
                start += 1
                continue
            taken: list[Row] = []
            try:
                cells = next(csv.reader(self._offer(lines, start, taken, last), self._dialect))
            except EOFError:
                self._held = taken
                return
            except csv.Error:
                self._searched_to = max(self._searched_to, taken[-1].number)
                yield TableRow(number, raw, _text(raw).split(self._separator), well_quoted=False)
                start += 1
            else:
                yield TableRow(number, b"\n".join([line.raw for line in taken]), cells)
                start += len(taken)

    def _offer(self, lines: list[Row], start: int, taken: list[Row], last: bool) -> Iterator[str]:
        """The lines that may belong to the row at `start`. Raises EOFError if more are yet to come."""
        first, size = lines[start], 0
        for index in range(start, len(lines)):
            line = lines[index]
            # Tab-separated files are often written with no quoting, and a text seldom holds tabs.
            if taken and self._separator == "\t" and 0 < line.raw.count(b"\t") == first.raw.count(b"\t"):
                tabs_before_quote = line.raw.partition(b'"')[0].count(b"\t")
                if tabs_before_quote or line.raw.startswith(b'"'):
                    return
            taken.append(line)
            trimmed = line.raw.rstrip(b" ")
            yield _text(trimmed if trimmed.endswith(b'"') else line.raw) + "\n"
            size += len(line.raw) + 1
            if size > MAX_RECORD_BYTES or len(taken) == _MAX_LINES_IN_ROW or first.number < self._searched_to:
                return
        if not last:
            raise EOFError


def _text(raw: bytes) -> str:
    """A row with bad bytes is refused later, whole."""
    return raw.decode(errors="replace")
