"""CSV and TSV, with a header or without."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import structlog

from perceptide.events.batch import Batch, Cause
from perceptide.events.names import TEXT_NAMES, fold_name
from perceptide.events.payloads import MARKERS
from perceptide.events.values import Refusal, quote, read_string
from perceptide.files.cells import CellSplitter, TableRow
from perceptide.files.layout import Layout, Shape, find_layout
from perceptide.files.lines import map_rows, rows_of, split_lines
from perceptide.files.roles import Roles
from perceptide.settings import InputSettings

_RESERVED = MARKERS | {"id", "text", "label", "attributes"}
# A list of labels as JSON or Python writes it.
_QUOTED = r"""(?:"[^"]*+"|'[^']*+')"""
_LABEL_LIST = re.compile(rf"\[\s*+(?:(?:{_QUOTED}|\d++)\s*+,?\s*+)*+\]")
_LIST_MEMBER = re.compile(rf"{_QUOTED}|\d+")
# Numbers as a spreadsheet or a data frame saves them.
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0")
_EXPONENT_FORM = re.compile(r"-?[0-9](?:\.[0-9]+)?[eE][+-][0-9]{1,2}")


def table_records(blocks: Iterable[bytes], shape: Shape, settings: InputSettings) -> Iterator[Batch]:
    layout = find_layout(shape, settings)
    _report(layout, settings)
    mapper = _RowMapper(layout, settings.keep)
    splitter = CellSplitter(layout.separator)
    for lines in split_lines(blocks):
        rows = rows_of(lines)[max(layout.first_line - lines.offsets[0], 0) :]
        yield from map_rows(splitter.split(rows), mapper.as_event)
    yield from map_rows(splitter.split([], last=True), mapper.as_event)


def _report(layout: Layout, settings: InputSettings) -> None:
    log = structlog.get_logger()
    if layout.ignored:
        first = quote(layout.ignored[0].raw.decode(errors="replace"))
        log.warning("Took the first rows for headings, not data", rows=len(layout.ignored), first=first)
    if not layout.names:
        numbers = {role: column + 1 for role, column in layout.roles._asdict().items() if column is not None}
        log.info("The table names no columns, so they were told by content", **numbers)
    else:
        warn_of_no_label(layout.roles, layout.width, settings)


def warn_of_no_label(roles: Roles, width: int, settings: InputSettings) -> None:
    if roles.label is None and width > 1 and not settings.label_field:
        message = "No column has a label's name, so nothing is learned; name one with --label-field"
        structlog.get_logger().warning(message)


def other_columns(names: list[str], roles: Roles, keep: tuple[str, ...], width: int = 0) -> dict[str, int]:
    """The columns that travel with each event, so that `--keep` finds them on the far side of a topic too.

    In a table with no `names`, those of its `width` columns that `keep` names by number.
    """
    others = {
        name: column
        for column, name in enumerate(names)
        if name and name not in _RESERVED and column not in roles
    }
    folded = list(map(fold_name, names or [str(column + 1) for column in range(width)]))
    for name in set(keep) - {"id", "text", "label", "attributes"}:
        if fold_name(name) in folded:
            others[name] = folded.index(fold_name(name))
    return dict(sorted(others.items()))


def as_event(event_id: Any, text: Any, label: Any, others: dict[str, Any]) -> dict[str, Any]:
    """A row as a plain event. An id and a label with no text make a late label."""
    event = {} if event_id is None else {"id": event_id}
    is_late = event and label is not None and not text and not others.get("attributes")
    if not is_late:
        event["text"] = "" if text is None else text
    if label is not None:
        event["label"] = label
    for name, cell in others.items():
        # Beside a late label, no other cell may pass for its text.
        if cell is not None and cell != "" and not (is_late and fold_name(name) in TEXT_NAMES):
            event[name] = cell
    return event


def read_id_cell(cell: str) -> str:
    """A spreadsheet may save the id 12 as 12.0."""
    return whole[1] if "." in cell and (whole := _WHOLE_NUMBER.fullmatch(cell)) else cell


def _read_label(cell: str) -> str | float | list[str]:
    if cell[0] == "[" and _LABEL_LIST.fullmatch(cell):
        return [member if member[0].isdigit() else member[1:-1] for member in _LIST_MEMBER.findall(cell)]
    return float(cell) if _EXPONENT_FORM.fullmatch(cell) else cell


class _RowMapper:
    def __init__(self, layout: Layout, keep: tuple[str, ...]) -> None:
        self._layout = layout
        self._header = list(map(fold_name, layout.names))
        self._others = other_columns(layout.names, layout.roles, keep, layout.width)

    def as_event(self, row: TableRow) -> dict[str, Any] | None:
        if not "".join(row.cells).strip():
            return None
        read_string(row.raw)
        roles = self._layout.roles
        cells = row.cells if row.well_quoted and len(row.cells) == self._layout.width else self._mend(row)
        text = cells[roles.text]
        label = "" if roles.label is None else cells[roles.label].strip()
        if self._repeats_header(cells):
            return None
        event_id = "" if roles.id is None else cells[roles.id].strip()
        others = {name: cells[column] for name, column in self._others.items()} if self._others else {}
        return as_event(read_id_cell(event_id) or None, text, _read_label(label) if label else None, others)

    def _repeats_header(self, cells: list[str]) -> bool:
        """As where files were joined end to end."""
        column = self._layout.roles.text
        if len(self._header) < 2 or len(cells[column]) > len(self._layout.names[column]):
            return False
        return [fold_name(cell.removeprefix("\ufeff")) for cell in cells] == self._header

    def _mend(self, row: TableRow) -> list[str]:
        """The row's cells where only one reading is possible."""
        width, text = self._layout.width, self._layout.roles.text
        has_tabs = self._layout.separator == "\t"
        cells = list(row.cells)
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        if has_tabs and text < len(cells) < width:  # Editors trim the tabs at a line's end.
            cells += [""] * (width - len(cells))
        if not row.well_quoted:
            fits = len(cells) == width and (has_tabs or text == width - 1 or cells[text].count('"') % 2 == 0)
            if not fits:
                raise Refusal(
                    Cause.BAD_ROW, 'a quote is stray or never closed; inside quotes, write it as ""'
                )
            cells = [cell if column == text else cell.strip(' "') for column, cell in enumerate(cells)]
        if len(cells) != width:
            raise Refusal(
                Cause.BAD_ROW,
                f"the row has {len(cells)} cells where the table has {width}; "
                f"a cell that holds {self._layout.separator!r} must be in double quotes",
            )
        return cells
