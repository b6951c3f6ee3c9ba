"""Taking learning back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from perceptide.compiled import Array, kernel
from perceptide.model import index, journal
from perceptide.model.journal import Notes, as_bytes
from perceptide.model.layout import Table


@dataclass
class Undo:
    """What a table held before it learned something."""

    state: Array
    blocks: Notes
    spellings: Notes

    @property
    def size(self) -> int:
        return self.state.nbytes + sum(array.nbytes for array in (*self.blocks, *self.spellings))


@contextmanager
def noting(table: Table, undos: list[Undo]) -> Iterator[None]:
    """Append to `undos` what it takes to undo the learning that is done inside."""
    state = as_bytes(table.state).copy().view(table.state.dtype)[0]
    journals = table.block_journal, table.spelling_journal
    for each in journals:
        journal.begin(each, state["used"][0])
    try:
        yield
    finally:
        undos.append(Undo(state, *map(journal.end, journals)))


def revert(table: Table, undo: Undo) -> None:
    """`undo` must be the newest one that has not been reverted."""
    added = slice(undo.state["used"][0], table.state["used"][0])
    images = undo.blocks.images.view(table.blocks.dtype)[:, 0]
    _revert_index(table.slots, table.blocks, undo.blocks.indexes, images, added.start, added.stop)
    for array, notes in (table.blocks, undo.blocks), (table.spellings, undo.spellings):
        as_bytes(array)[notes.indexes] = notes.images
        as_bytes(array)[added] = 0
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
