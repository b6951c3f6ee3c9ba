"""What the library's classifiers share: a checkpoint is their file, their pickle and their copy."""

import copy
import io
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any, Self

from river import base

from perceptide.state.checkpoint import (
    Savable,
    checkpoint_bytes,
    read_checkpoint,
    read_open_checkpoint,
    write_checkpoint,
)

ReadInto = Callable[[memoryview], None]


class SavedClassifier(base.Classifier):
    @abstractmethod
    def _freeze(self) -> AbstractContextManager[Savable]: ...

    @abstractmethod
    def _restore(self, header: dict[str, Any], read_into: ReadInto) -> None:
        """Stands in for `__init__`. Raises ValueError if what was stored is unsound."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, whole or not at all."""
        with self._freeze() as frozen:
            write_checkpoint(Path(path), frozen, {})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. The file holds data only, and nothing in it is run."""
        loaded = cls.__new__(cls)
        read_checkpoint(Path(path), loaded._restore)
        return loaded

    def __getstate__(self) -> bytes:
        with self._freeze() as frozen:
            return b"".join(checkpoint_bytes(frozen, {}))

    def __setstate__(self, state: bytes) -> None:
        read_open_checkpoint(io.BytesIO(state), "The pickle", self._restore)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        fresh = super().clone(new_params)
        if not include_attributes:
            return fresh
        if fresh._get_params() != self._get_params():
            raise ValueError("a clone can have other arguments or keep what was learned, but not both")
        return copy.deepcopy(self)
