"""Parquet files, read a few rows at a time. Columns are chosen as in any other table."""

import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch
from perceptide.events.values import FieldPath, read_string
from perceptide.files.blocks import BLOCK_BYTES, source_name
from perceptide.files.lines import MAX_BATCH_ROWS, map_rows
from perceptide.files.progress import progress_bar
from perceptide.files.roles import Ambiguous, Roles, choose_roles
from perceptide.files.tables import as_event, other_columns, warn_of_no_label
from perceptide.settings import InputSettings

MAGIC = b"PAR1\x15"
"""The format's mark, and the first byte of the header that always follows it."""
_ROWS_A_READ = 256
_JSON_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE
"""Slicing the newline off gives a copy of the exact size, as in `to_json`."""


class _Row(NamedTuple):
    number: int
    raw: bytes
    event: dict[str, Any]


def parquet_records(
    path: Path | None,
    start: bytes,
    rest: Generator[bytes],
    settings: InputSettings,
    *,
    progress: bool,
) -> Iterator[Batch]:
    """`start` and `rest` are the file's bytes. Raises PerceptideError or `Ambiguous`."""
    name = source_name(path)
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise PerceptideError(
            f"{name} is a Parquet file, which needs pyarrow. Install it: pip install 'perceptide[parquet]'."
        ) from None
    with _seekable(path, chain([start], rest)) as file:
        rest.close()  # That ends its progress bar.
        try:
            table = ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
            with progress_bar(Path(name).name, table.metadata.num_rows, progress) as show_progress:
                for rows in _gathered(_rows(table, settings)):
                    yield from map_rows(rows, _checked)
                    show_progress(rows[-1].number)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError, orjson.JSONEncodeError) as error:
            raise PerceptideError(f"{name} is cut off, damaged or unreadable: {error!s:.200}.") from error


@contextmanager
def _seekable(path: Path | None, blocks: Iterable[bytes]) -> Iterator[BinaryIO]:
    """Parquet's index is at its end, so a pipe or a compressed file is first copied to a temporary one."""
    if path and path.is_file():
        with path.open("rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                yield file
                return
    with tempfile.TemporaryFile() as copy:
        copy.writelines(blocks)
        copy.flush()
        yield copy


def _rows(table: Any, settings: InputSettings) -> Iterator[_Row]:
    chunks = map(_as_objects, table.iter_batches(_ROWS_A_READ, use_threads=False))
    if not (head := next(chunks, None)):
        return
    # An option may name a field inside a column, such as review.body.
    named = settings.text_field, settings.label_field, settings.id_field, *settings.keep
    names = list(head[0])
    names += [name for name in named if name and name not in names and FieldPath(name).steps[0] in head[0]]
    paths = list(map(FieldPath, names))
    roles = _roles(names, [[path.find(row) for path in paths] for row in head], settings)
    others = other_columns(names, roles, settings.keep)
    if "attributes" in names and (weights := names.index("attributes")) not in roles:
        others["attributes"] = weights
    for number, row in enumerate(chain(head, chain.from_iterable(chunks)), 1):
        cells = [path.find(row) for path in paths]
        rest = {name: cells[column] for name, column in others.items()}
        text, label, event_id = (None if column is None else cells[column] for column in roles)
        event = as_event(event_id, text, None if label != label else label, rest)  # NaN is no label.
        # Some writers store strings as plain bytes. Those are checked later, to refuse only their own row.
        shown = event | {role: event[role].decode(errors="replace") for role in _in_bytes(event)}
        yield _Row(number, orjson.dumps(shown, _spelled, _JSON_OPTIONS)[:-1], event)


def _as_objects(chunk: Any) -> list[dict[str, Any]]:
    """Arrow spells dates and times itself, since Python's types cannot hold them all."""
    from pyarrow import types

    for index, field in enumerate(chunk.schema):
        if types.is_timestamp(field.type) or types.is_date(field.type) or types.is_time(field.type):
            chunk = chunk.set_column(index, field.name, chunk[index].cast("string"))
    return chunk.to_pylist(maps_as_pydicts="lossy")


def _roles(names: list[str], head: list[list[Any]], settings: InputSettings) -> Roles:
    body = [[cell if type(cell) is str else "" for cell in cells] for cells in head]
    roles = choose_roles(names, body, len(names), settings)
    if not any(type(cells[roles.text]) in (str, bytes, type(None)) for cells in head):
        raise Ambiguous(f"the column {names[roles.text]!r} holds no text. Name another with --text-field")
    warn_of_no_label(roles, len(names), settings)
    return roles


def _in_bytes(event: dict[str, Any]) -> list[str]:
    return [role for role in ("id", "text", "label") if type(event.get(role)) is bytes]


def _spelled(value: Any) -> str | None:
    """A value that JSON has no type for. Bytes, such as a picture, would only make the row too large."""
    return None if type(value) is bytes else str(value)


def _checked(row: _Row) -> dict[str, Any]:
    """The row's event, with only JSON's types. Raises `Refusal`."""
    return orjson.loads(row.raw) | {role: read_string(row.event[role]) for role in _in_bytes(row.event)}


def _gathered(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    """Lists of rows, none empty, of about a block's size."""
    gathered, size = [], 0
    for row in rows:
        gathered.append(row)
        if (size := size + len(row.raw)) >= BLOCK_BYTES or len(gathered) == MAX_BATCH_ROWS:
            yield gathered
            gathered, size = [], 0
    if gathered:
        yield gathered
