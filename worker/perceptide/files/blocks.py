"""A file or standard input as blocks of UTF-8, whatever its compression and encoding."""

import codecs
import os
import select
import stat
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from perceptide.errors import PerceptideError
from perceptide.files.progress import progress_bar

BLOCK_BYTES = 512 * 1024
_LATER_BLOCK_BYTES = 3 * BLOCK_BYTES
"""Each batch has a fixed cost, which a few dozen long records would not be worth."""
# The format is judged from the first block, so a pipe gets a moment to fill that one.
_FIRST_PATIENCE_SECONDS = 0.05


def source_name(path: Path | None) -> str:
    return str(path) if path else "standard input"


def read_blocks(path: Path | None, encoding: str, *, progress: bool = False) -> Generator[bytes]:
    """Blocks that are never empty. A pipe's block is whatever has arrived.

    Bytes that the encoding does not allow stay invalid, so that only their own record is refused.
    """
    name = source_name(path)
    if path is None and sys.stdin is None:
        raise PerceptideError("Standard input is closed. Name a file to read.")
    # Opened by descriptor, the file has no name, so its compression is told by content alone.
    descriptor = os.open(path, os.O_RDONLY) if path else os.dup(sys.stdin.fileno())
    status = os.fstat(descriptor)
    is_live = not stat.S_ISREG(status.st_mode)
    progress = progress and not is_live and status.st_size > BLOCK_BYTES
    with (
        open(descriptor, "rb") as file,
        progress_bar(os.path.basename(name), status.st_size, progress) as show_progress,
    ):
        blocks = _decompressed(file, name, is_live)
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            blocks = _transcoded(blocks, encoding, name)
        mark = codecs.BOM_UTF8
        for block in blocks:
            if block := block.removeprefix(mark):
                yield block
            mark = b""
            if progress:
                show_progress(file.tell())


def _decompressed(file: BinaryIO, name: str, is_live: bool) -> Iterator[bytes]:
    stream: Any = xopen(file, "rb", threads=0)
    patience = _FIRST_PATIENCE_SECONDS
    pieces: list[bytes] = []
    room = BLOCK_BYTES
    while True:
        try:
            piece = stream.read1(room)
        except Exception as error:  # Each decompressor has errors of its own, with no common base.
            yield b"".join(pieces)
            raise PerceptideError(f"{name} is cut off or damaged: {error}. Copy it again.") from error
        pieces.append(piece)
        room -= len(piece)
        if not piece or not room or (is_live and not _arrives(file, patience)):
            yield b"".join(pieces)
            pieces, room, patience = [], _LATER_BLOCK_BYTES, 0
        if not piece:
            return


def _arrives(file: BinaryIO, seconds: float) -> bool:
    return bool(select.select([file], [], [], seconds)[0])


def _transcoded(blocks: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise PerceptideError(f"{name} is not {encoding}: {error}. Name another --encoding.") from error
