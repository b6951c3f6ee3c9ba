"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from perceptide.errors import PerceptideError

UNFINISHED = ".unfinished"


class UnwritableFile(PerceptideError):
    """A file could not be written. What was there before is untouched."""


def write_atomically(path: Path, parts: Iterable[bytes | memoryview]) -> None:
    """Write a file that only its owner can read, and that lasts through a power cut once this returns."""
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
        raise UnwritableFile(
            f"Cannot write {path}: {error.strerror}. Check that the folder is writable and its disk has room."
        ) from error


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
