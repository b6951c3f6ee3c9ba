"""A table as it was at one instant, read out while learning goes on.

The reader copies the live table a piece at a time, and patches each piece with the values that learning has
overwritten since that instant. So a checkpoint needs neither a pause nor a second table.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from perceptide.compiled import Array
from perceptide.model.journal import Notes, as_bytes
from perceptide.model.layout import Table
from perceptide.model.undo import Undo
from perceptide.settings import MEGABYTE

_CHUNK_BYTES = 2 * MEGABYTE
_MOST_KEPT_BYTES = 32 * MEGABYTE


class _FrozenArray:
    def __init__(self, live: Array) -> None:
        self._live = as_bytes(live)
        self._needs_keeping = np.ones(len(live), bool)
        self._kept: list[Notes] = []
        self.size = live.nbytes
        self.kept_bytes = 0

    def keep(self, notes: Notes) -> None:
        inside = np.flatnonzero(notes.indexes < len(self._live))
        first = inside[self._needs_keeping[notes.indexes[inside]]]
        if len(first):
            self._needs_keeping[notes.indexes[first]] = False
            self._kept.append(Notes(notes.indexes[first], notes.images.take(first, axis=0)))
            self.kept_bytes += self._kept[-1].images.nbytes

    def chunks(self, lock: AbstractContextManager[Any]) -> Iterator[memoryview]:
        rows = _CHUNK_BYTES // self._live.shape[1]
        for start in range(0, len(self._live), rows):
            with lock:
                chunk = self._live[start : start + rows].copy()
                self._needs_keeping[start : start + rows] = False
                kept = list(self._kept)
            for indexes, images in kept:
                inside = np.flatnonzero((indexes >= start) & (indexes < start + rows))
                chunk[indexes[inside] - start] = images[inside]
            yield chunk.reshape(-1).data
        with lock:
            self._kept, self.kept_bytes = [], 0


class Frozen:
    """Must be closed. Its chunks are the state, the blocks in use, and their spellings."""

    def __init__(
        self,
        header: dict[str, Any],
        table: Table,
        state: Array,
        lock: AbstractContextManager[Any],
        on_close: Callable[["Frozen"], None],
    ) -> None:
        self.header = header
        self._state = state.tobytes()
        self._arrays = [_FrozenArray(live[: state["used"][0]]) for live in (table.blocks, table.spellings)]
        self.size = len(self._state) + sum(array.size for array in self._arrays)
        self._lock, self._on_close = lock, on_close
        self._reader: int | None = None
        self._done = threading.Event()

    def keep(self, undo: Undo) -> None:
        """Hear of learning that was done after the instant. The caller holds the lock."""
        for array, notes in zip(self._arrays, (undo.blocks, undo.spellings), strict=True):
            array.keep(notes)

    def let_reader_catch_up(self) -> None:
        """Blocks, rather than fill memory, while a slow disk leaves too much to keep."""
        while sum(array.kept_bytes for array in self._arrays) > _MOST_KEPT_BYTES:
            if self._reader in (None, threading.get_ident()) or self._done.wait(0.01):
                return

    def chunks(self) -> Iterator[memoryview]:
        self._reader = threading.get_ident()
        yield memoryview(self._state)
        for array in self._arrays:
            yield from array.chunks(self._lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._done.is_set():
            self._done.set()
            self._on_close(self)
