"""The undo log: old values of what learning overwrites, used to take it back and to save without a pause.

A log's header holds the number of entries, the length of the array when logging began (0 while it is off),
and then a bit for each element that has an entry.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np

from perceptide.compiled import Array, kernel, step
from perceptide.model import discriminant, index
from perceptide.model.layout import Table, UndoLog, as_bytes
from perceptide.model.ledger import Ledger, link_all, unlink_after
from perceptide.settings import MEGABYTE

_COUNT, _LIMIT, _BITS = 0, 1, 2
_CHUNK_BYTES = 2 * MEGABYTE
_MOST_KEPT_BYTES = 16 * MEGABYTE


class BeforeImages(NamedTuple):
    """Element `indexes[i]` of an array held the bytes `images[i]`."""

    indexes: Array
    images: Array


class UndoRecord(NamedTuple):
    """What a table and its ledger held before they learned something."""

    state: Array
    blocks: BeforeImages
    spellings: BeforeImages
    entries: BeforeImages
    newest_entry: int
    discriminants: list[Array]

    @property
    def size(self) -> int:
        arrays = *self.blocks, *self.spellings, *self.entries, *self.discriminants
        return self.state.nbytes + sum(array.nbytes for array in arrays)


def discriminants_of(table: Table) -> list[Array]:
    """The rows in use of the lexicon's learner and of the dense one. One example may change them all."""
    return [discriminant.in_use(one, table.state["labels"][0]) for one in (table.lexicon, table.dense)]


def undo_log_for(array: Array) -> UndoLog:
    """A log with room for all of `array`. Only the part that is written takes memory."""
    header = np.zeros(_BITS + len(array) // 64 + 1, np.int64)
    return UndoLog(header, np.empty(len(array), np.int32), np.empty(len(array), array.dtype))


@step
def log_old_value(log: UndoLog, array: Array, at: int) -> None:
    """Log `array[at]`, unless it is logged already or new. Learning must call this before it writes there."""
    header = log.header
    if at < header[_LIMIT]:
        word, bit = np.uint64(_BITS + (at >> 6)), np.int64(1) << (at & 63)
        if not header[word] & bit:
            header[word] |= bit
            count = np.uint64(header[_COUNT])
            log.indexes[count], log.images[count] = at, array[np.uint64(at)]
            header[_COUNT] += 1


@contextmanager
def recording(table: Table, ledger: Ledger, most_entries: int, undos: list[UndoRecord]) -> Iterator[None]:
    """Append to `undos` a record that undoes the learning done inside the `with` block."""
    newest, capacity = int(ledger.newest[0]), len(ledger.entries)
    threatened = np.arange(max(newest, capacity), newest + min(most_entries, capacity)) % capacity
    entries = BeforeImages(threatened, as_bytes(ledger.entries).take(threatened, axis=0))
    state = as_bytes(table.state).copy().view(table.state.dtype)[0]
    discriminants = [rows.copy() for rows in discriminants_of(table)]
    table.block_log.header[_LIMIT] = table.spelling_log.header[_LIMIT] = state["used"][0]
    try:
        yield
    finally:
        blocks, spellings = _drain(table.block_log), _drain(table.spelling_log)
        undos.append(UndoRecord(state, blocks, spellings, entries, newest, discriminants))


def _drain(log: UndoLog) -> BeforeImages:
    """Empty a log, turn it off, and return its entries."""
    count, used = log.header[:_BITS]
    log.header[: _BITS + used // 64 + 1] = 0
    return BeforeImages(log.indexes[:count].copy(), as_bytes(log.images[:count]).copy())


def revert(table: Table, ledger: Ledger, undo: UndoRecord) -> None:
    """Put both back as `undo` describes them. Records must be reverted newest first."""
    has_lapped = ledger.newest[0] - undo.newest_entry > len(ledger.entries)
    unlink_after(ledger, ledger.newest[0] if has_lapped else undo.newest_entry)
    as_bytes(ledger.entries)[undo.entries.indexes] = undo.entries.images
    ledger.newest[0] = undo.newest_entry
    if has_lapped:
        link_all(ledger)

    added = slice(undo.state["used"][0], table.state["used"][0])
    images = undo.blocks.images.view(table.blocks.dtype)[:, 0]
    _revert_index(table.slots, table.blocks, undo.blocks.indexes, images, added.start, added.stop)
    for array, before in (table.blocks, undo.blocks), (table.spellings, undo.spellings):
        as_bytes(array)[before.indexes] = before.images
        as_bytes(array)[added] = 0
    for rows, old_rows in zip(discriminants_of(table), undo.discriminants, strict=True):
        rows[: len(old_rows)], rows[len(old_rows) :] = old_rows, 0
    as_bytes(table.state)[:] = as_bytes(undo.state)


@kernel
def _revert_index(slots: Array, blocks: Array, changed: Array, images: Array, start: int, stop: int) -> None:
    for block in range(start, stop):
        if blocks[block]["key"]:
            index.remove(slots, blocks[block]["key"], block)
    # All removals go first, so that the index is never fuller than it has been.
    for at, block in enumerate(changed):
        if blocks[block]["key"] and blocks[block]["key"] != images[at]["key"]:
            index.remove(slots, blocks[block]["key"], block)
    for at, block in enumerate(changed):
        if images[at]["key"] and blocks[block]["key"] != images[at]["key"]:
            index.add(slots, images[at]["key"], block)


class _FrozenArray:
    """One array of a `Frozen`, with the old values that its reader has yet to pass."""

    def __init__(self, live: Array) -> None:
        self._live = as_bytes(live)
        self._needs_keeping = np.ones(len(live), bool)
        self._kept: list[BeforeImages] = []
        self.kept_bytes = 0

    def keep(self, before: BeforeImages) -> None:
        inside = np.flatnonzero(before.indexes < len(self._live))
        first = inside[self._needs_keeping[before.indexes[inside]]]
        if len(first):
            self._needs_keeping[before.indexes[first]] = False
            self._kept.append(BeforeImages(before.indexes[first], before.images.take(first, axis=0)))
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


class Frozen(AbstractContextManager["Frozen"]):
    """A table as it was at one instant, to be read in a `with` block while learning goes on.

    The reader copies the live table a chunk at a time, and patches each chunk with the values that learning
    has overwritten since that instant. So a checkpoint needs neither a pause nor a second table.
    """

    def __init__(
        self,
        header: dict[str, Any],
        totals: list[Array],
        arrays: list[Array],
        lock: AbstractContextManager[Any],
        on_close: Callable[[Frozen], None],
    ) -> None:
        self.header = header
        self._totals = b"".join(array.tobytes() for array in totals)
        self._arrays = list(map(_FrozenArray, arrays))
        self._lock, self._on_close = lock, on_close
        self._reader: int | None = None
        self.done = threading.Event()

    def keep(self, undo: UndoRecord) -> None:
        """Keep the values that were overwritten after the instant. The caller must hold the model's lock."""
        for array, before in zip(self._arrays, (undo.blocks, undo.spellings, undo.entries), strict=True):
            array.keep(before)

    def wait_for_reader(self) -> None:
        """Block while too many old values are kept, so that a slow disk cannot fill memory with them."""
        while sum(array.kept_bytes for array in self._arrays) > _MOST_KEPT_BYTES:
            if self._reader in (None, threading.get_ident()) or self.done.wait(0.01):
                return

    def chunks(self) -> Iterator[memoryview]:
        """The bytes of the totals and then of each array. They can be read only once."""
        self._reader = threading.get_ident()
        yield memoryview(self._totals)
        for array in self._arrays:
            yield from array.chunks(self._lock)

    def __exit__(self, *_: object) -> None:
        if not self.done.is_set():
            self.done.set()
            self._on_close(self)
