"""A checkpoint is one model in one file: a prefix, a JSON header, the model's bytes, and their checksum.

Every format keeps the prefix and the checksum as they are here. So an intact file of a newer format can be
told from a file whose format number was damaged.
"""

import os
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import orjson
import xxhash

from perceptide.errors import PerceptideError
from perceptide.model.model import Model

FORMAT = 1
MAGIC = b"PERCEPTIDE\r\n"
PREFIX = struct.Struct("<12sIQ")  # magic, format, length of the header
CHECKSUM_BYTES = 16
UNFINISHED = ".unfinished"
_READ_BYTES = 1 << 20

ReadInto = Callable[[memoryview], None]
Restore = Callable[[dict[str, Any], ReadInto], Any]


class DamagedCheckpoint(PerceptideError):
    """A file that is cut short, altered, or no checkpoint at all."""


class Savable(Protocol):
    @property
    def header(self) -> dict[str, Any]: ...

    def chunks(self) -> Iterator[memoryview]: ...


def write_checkpoint(path: Path, frozen: Savable, extra: dict[str, Any]) -> None:
    write_atomically(Path(path), checkpoint_bytes(frozen, extra))


def checkpoint_bytes(frozen: Savable, extra: dict[str, Any]) -> Iterator[bytes | memoryview]:
    """A checkpoint's bytes, a few megabytes at a time."""
    header = orjson.dumps({"model": frozen.header, "extra": extra})
    checksum = xxhash.xxh3_128()
    head = memoryview(PREFIX.pack(MAGIC, FORMAT, len(header)) + header)
    for part in chain([head], frozen.chunks()):
        checksum.update(part)
        yield part
    yield checksum.digest()


def read_checkpoint(path: Path, restore: Restore = Model.restore) -> tuple[Any, dict[str, Any]]:
    """Read a checkpoint. Returns the model, and the header with its "format", "model" and "extra".

    Raises DamagedCheckpoint, another PerceptideError for a newer format, or OSError.
    """
    with open(path, "rb") as file:
        return read_open_checkpoint(file, str(path), restore)


def read_open_checkpoint(
    file: BufferedIOBase, name: str, restore: Restore = Model.restore
) -> tuple[Any, dict[str, Any]]:
    """Do as `read_checkpoint`. The checksum is verified first, so no damaged length sizes a buffer."""

    def read_into(buffer: memoryview) -> None:
        if buffer.nbytes > end - file.tell() or file.readinto(buffer) != buffer.nbytes:
            raise ValueError("it is shorter than its header says")

    try:
        end = verify(file)
        header = _read_header(file, name, end)
        model = restore(header["model"], read_into)
        if file.tell() != end:
            raise ValueError("it is longer than its header says")
    except ValueError as error:
        raise DamagedCheckpoint(f"{name} is not a sound checkpoint: {error}.") from error
    return model, header


def peek_extra(path: Path) -> dict[str, Any]:
    """A checkpoint's `extra`, unverified. It is empty if the header is damaged."""
    with path.open("rb") as file:
        try:
            return dict(_read_header(file, str(path), path.stat().st_size)["extra"])
        except ValueError, struct.error, PerceptideError:
            return {}


def verify(file: BufferedIOBase) -> int:
    """Check a checkpoint's checksum, and return the checksum's offset. Raises ValueError if it is wrong."""
    end = file.seek(0, os.SEEK_END) - CHECKSUM_BYTES
    file.seek(0)
    if end < PREFIX.size or file.read(len(MAGIC)) != MAGIC:
        raise ValueError("it does not begin as one does")
    checksum = xxhash.xxh3_128(MAGIC)
    while piece := file.read(min(_READ_BYTES, end - file.tell())):
        checksum.update(piece)
    if file.read() != checksum.digest():
        raise ValueError("its checksum is wrong, so it was cut short or altered")
    return end


def _read_header(file: BufferedIOBase, name: str, end: int) -> dict[str, Any]:
    file.seek(0)
    _, version, length = PREFIX.unpack(file.read(PREFIX.size))
    if version > FORMAT:
        raise PerceptideError(
            f"{name} has checkpoint format {version}, and this perceptide reads format {FORMAT}. "
            "Upgrade perceptide."
        )
    if version == FORMAT and length <= end - PREFIX.size:
        match orjson.loads(file.read(length)):
            case {"model": dict(model), "extra": dict(extra)}:
                return {"format": version, "model": model, "extra": extra}
    raise ValueError("its header is malformed")


def write_atomically(path: Path, parts: Iterable[bytes | memoryview]) -> None:
    """Write a file for its owner alone, whole or not at all. Once this returns, it survives a power cut."""
    try:
        descriptor, draft = tempfile.mkstemp(UNFINISHED, f".{path.name}.", path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        _sync_folder(path.parent)
    except OSError as error:
        raise PerceptideError(
            f"Cannot write {path}: {error.strerror}. Check that the folder is writable and its disk has room."
        ) from error


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
