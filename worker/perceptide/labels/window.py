"""The recent texts of one partition, in memory, where most late labels find theirs with no lookup.

What a window holds depends only on the records from its oldest entry on, so reading those again rebuilds it.
That is why a delete and a late label leave an entry too, and why records that leave none still push old
entries out: a rebuild has to read them all.

The entry of a text has the hash of its id as key, and the hash of its content as value. That of a late label
says whether it waits, and so whether the later labels for its id must queue behind it.
"""

import threading
import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xxhash

from perceptide.compiled import Array, copy, kernel, step
from perceptide.events.batch import NO_LABEL, PREDICTED, Batch, Status
from perceptide.labels import ring as rings
from perceptide.labels.ring import (
    CLOCK,
    HEAD,
    HEADER_WORDS,
    KEY,
    LAST_WAITING,
    LENGTH,
    NOWHERE,
    OFFSET,
    TAIL,
    VALUE,
    Ring,
)
from perceptide.model.online import MODELS
from perceptide.text.content import Packed
from perceptide.text.identity import event_key, has_id, hash_string

NOT_SERVED = -2
"""In place of the guesses for a text that was answered before the window was rebuilt."""

RECORD_BYTES = 64
"""The least that a record of a topic counts toward the window's size, whether or not it leaves an entry."""

_ROW = np.dtype(
    [
        # Given:
        ("offset", "i8"),
        ("time", "i8"),
        ("is_update", "i8"),
        # Found:
        ("position", "i8"),  # of the entry that holds this row's text
        ("found_to", "i8"),  # for a late label, where its content ends in the buffer
        ("id", "i8"),
        ("content", "i8"),
        ("key", "i8"),
    ]
)

_DELETED = 0
_WAITS = 1
_LABEL_KEY = 0x5BD1E9955BD1E995
"""What sets the key of a late label's entry apart from that of its text's."""
_FOUND_BYTES = 4 * rings.LONGEST_CONTENT
_LOOK_AHEAD = 8
_SERVED_WORD = rings.PREVIOUS
"""A saved window has no use for links, so there this word holds the served answers."""


class _Columns(NamedTuple):
    rows: Array
    status: Array
    ids: Packed
    contents: Packed


def reach(size: int) -> int:
    """How many offsets back a partition's window of this size can begin."""
    return size // RECORD_BYTES + 1


class Window:
    """The ring belongs to the prepare stage, and the served answers to the model stage."""

    def __init__(self, seconds: float, size: int, *, on_topic: bool) -> None:
        """A file's window is saved and never rebuilt, and no label in a file has to queue."""
        self._limits = int(min(seconds * 1000, 2**62)), reach(size) if on_topic else 2**62, int(on_topic)
        self._lock = threading.Lock()
        # Some of the size goes to the served answers.
        self.ring = rings.new_ring(size * 6 // 7)
        self._served = np.zeros((self.ring.marks[rings.SIZE] // HEADER_WORDS + 1, MODELS + 1), np.int16)
        self._found = np.empty(_FOUND_BYTES, np.uint8)

    def take(self, batch: Batch) -> dict[int, bytes]:
        """Pass a decoded batch through, and return the content that each late label finds.

        A label that finds no text, or must not overtake such a one, is left to be looked up. One of the
        batch's `updates` that brings the text that its id already has gets no second prediction.
        """
        rows = np.zeros(len(batch), _ROW)
        rows["offset"], rows["is_update"][batch.updates] = batch.offset_array, True
        rows["time"] = now = time.time_ns() // 1_000_000
        if batch.timestamps:
            # One record from the far future must not expire all that follow it.
            rows["time"] = np.minimum(batch.timestamp_array, now)

        columns, start = _Columns(rows, batch.status, batch.ids, batch.examples.contents), 0
        found: dict[int, bytes] = {}
        while start < len(rows):
            with self._lock:
                stop = _take(self.ring, columns, start, self._limits, self._found)
            late = start + np.flatnonzero(batch.status[start:stop] == Status.LATE_LABEL)
            ends = rows["found_to"][late].tolist()
            data = self._found[: ends[-1] if ends else 0].tobytes()
            found.update(
                zip(late.tolist(), (data[begin:end] for begin, end in pairwise([0, *ends])), strict=True)
            )
            start = stop
        for row in batch.updates:
            if batch.status[row] == Status.SKIPPED:
                batch.skipped.setdefault(row, "unchanged")

        tail, head, size = self.ring.marks[[TAIL, HEAD, rings.SIZE]]
        batch.window_start = int(self.ring.words[tail % size + OFFSET]) if tail < head else batch.next_offset
        batch.window_positions, batch.id_hashes = rows["position"].copy(), rows["id"].copy()
        batch.examples.keys = rows["key"].copy()
        return found

    def withdraw(self, id_hashes: Array) -> None:
        """Wipe the texts with these ids, which were deleted elsewhere. Any thread may call it."""
        with self._lock:
            _delete_all(self.ring, id_hashes)

    def exchange_answers(self, batch: Batch) -> None:
        """Remember each text's guesses, and overwrite each late label's with those served for its text."""
        _exchange_answers(self._served, batch.window_positions, batch.has(*PREDICTED), batch.guesses)

    def renumber(self, numbers: list[int]) -> None:
        """Follow a model in which the label that had the number `n` now has `numbers[n]`."""
        renumbered = np.array([NOT_SERVED, NO_LABEL, *numbers], np.int16) - NOT_SERVED
        for column in self._served.T[:MODELS]:
            column[:] = renumbered.take(column, mode="clip")

    def dump(self) -> bytes:
        tail, head = self.ring.marks[[TAIL, HEAD]]
        saved = np.empty(head - tail + 1, np.int64)
        saved[0] = tail
        _dump(self.ring, self._served.view(np.int64)[:, 0], saved[1:])
        return b"".join([saved.data, xxhash.xxh3_64_digest(saved.data)])

    def load(self, data: bytes) -> None:
        """Fill an empty window with what `dump` gave. Raises ValueError if `data` is unsound."""
        body = memoryview(data)[:-8]
        if len(body) < 8 or len(body) % 8 or xxhash.xxh3_64_digest(body) != data[-8:]:
            raise ValueError("the window's checksum is wrong")
        saved = np.frombuffer(body, np.int64)
        self.ring.marks[[TAIL, HEAD]] = saved[0]
        if not (0 < saved[0] < 2**62 and _load(self.ring, self._served.view(np.int64)[:, 0], saved[1:])):
            raise ValueError("the window's entries are malformed")


@kernel
def _take(ring: Ring, columns: _Columns, start: int, limits: tuple[int, int, int], found: Array) -> int:
    """Returns the first row that it did not take, for lack of room in `found`."""
    rows, status, ids, contents = columns
    lifetime, offsets_back, has_queue = limits
    if start == 0:
        _hash_rows(columns)
    found_to = 0
    for at in range(start, len(rows)):
        if found_to + rings.LONGEST_CONTENT > len(found):
            return at
        rings.prefetch_bucket(ring, rows[min(at + _LOOK_AHEAD, len(rows) - 1)]["id"])
        row = rows[at]
        rings.expire(ring, row["time"], lifetime)
        rings.drop_before(ring, row["offset"] - offsets_back)
        if status[at] >= Status.SKIPPED or not has_id(ids, at):
            continue
        content = contents.data[contents.bounds[at] : contents.bounds[at + 1]]
        if status[at] == Status.DELETE:
            _delete(ring, row["id"])
            rings.append(ring, row["id"], row["offset"], _DELETED, content)
        elif status[at] == Status.LATE_LABEL:
            position = rings.newest(ring, row["id"])
            entry = rings.index_of(ring, position)
            if position == NOWHERE or ring.words[entry + VALUE] == _DELETED or _is_queued(ring, row["id"]):
                status[at] = Status.WAITING.value
            else:
                row["position"] = position
                row["found_to"] = found_to = copy(ring.bytes[rings.content_of(ring, entry)], found, found_to)
            if has_queue:
                waits = _WAITS * (status[at] == Status.WAITING)
                position = rings.append(ring, row["id"] ^ _LABEL_KEY, row["offset"], waits, content)
                ring.marks[LAST_WAITING] = position if waits else ring.marks[LAST_WAITING]
        else:
            has_label = status[at] != Status.UNLABELLED
            if row["is_update"] and _is_newest(ring, row["id"], row["content"]):
                status[at] = Status.EXAMPLE.value if has_label else Status.SKIPPED.value
            # Even then it leaves an entry, since a rebuild may begin after the one that it repeats.
            position = rings.append(ring, row["id"], row["offset"], row["content"], content)
            row["position"] = NOWHERE if status[at] >= Status.EXAMPLE else position
            if has_label and _is_queued(ring, row["id"]):
                status[at] = Status.WAITING.value if status[at] == Status.EXAMPLE else Status.DEFERRED.value
    return len(rows)


@step
def _hash_rows(columns: _Columns) -> None:
    rows, _, ids, contents = columns
    for at, row in enumerate(rows):
        if has_id(ids, at):
            row["id"], row["content"] = hash_string(ids, at), hash_string(contents, at) | 1
            row["key"] = event_key(row["id"], row["content"])


@step
def _is_newest(ring: Ring, key: int, content: int) -> bool:
    position = rings.newest(ring, key)
    return position != NOWHERE and ring.words[rings.index_of(ring, position) + VALUE] == content


@step
def _is_queued(ring: Ring, key: int) -> bool:
    if ring.marks[LAST_WAITING] < ring.marks[TAIL]:
        return False
    position = rings.newest(ring, key ^ _LABEL_KEY)
    return position != NOWHERE and ring.words[rings.index_of(ring, position) + VALUE] == _WAITS


@kernel
def _delete_all(ring: Ring, keys: Array) -> None:
    for key in keys:
        _delete(ring, key)


@step
def _delete(ring: Ring, key: int) -> None:
    position = rings.newest(ring, key)
    while position != NOWHERE and ring.words[rings.index_of(ring, position) + VALUE] != _DELETED:
        at = rings.index_of(ring, position)
        ring.bytes[rings.content_of(ring, at)] = 0
        ring.words[at + VALUE] = _DELETED
        position = rings.older(ring, key, ring.words[at + rings.PREVIOUS])


@kernel
def _exchange_answers(served: Array, positions: Array, is_text: Array, guesses: Array) -> None:
    """`served` holds guesses less NOT_SERVED, so that zero means that; then a check on the position."""
    for at, position in enumerate(positions):
        if position == NOWHERE:
            continue
        answers, check = served[position // HEADER_WORDS % len(served)], position % 32749
        for model in range(MODELS):
            if is_text[at]:
                answers[model], answers[MODELS] = guesses[at, model] - NOT_SERVED, check
            else:
                guesses[at, model] = answers[model] + NOT_SERVED if answers[MODELS] == check else NOT_SERVED


@kernel
def _dump(ring: Ring, served: Array, saved: Array) -> None:
    to = 0
    while to < len(saved):
        position = ring.marks[TAIL] + to
        at = rings.index_of(ring, position)
        end = copy(ring.words[at : at + rings.words_for(ring.words[at + LENGTH])], saved, to)
        saved[to + _SERVED_WORD] = served[position // HEADER_WORDS % len(served)]
        to = end


@kernel
def _load(ring: Ring, served: Array, saved: Array) -> bool:
    at, data = 0, saved.view(np.uint8)
    while at + HEADER_WORDS <= len(saved):
        entry, start = saved[at : at + HEADER_WORDS], 8 * (at + HEADER_WORDS)
        if not 0 <= entry[LENGTH] <= min(rings.LONGEST_CONTENT, len(data) - start):
            return False
        ring.marks[CLOCK] = entry[rings.TIME]
        position = rings.append(
            ring, entry[KEY], entry[OFFSET], entry[VALUE], data[start : start + entry[LENGTH]]
        )
        served[position // HEADER_WORDS % len(served)] = entry[_SERVED_WORD]
        at += rings.words_for(entry[LENGTH])
    return at == len(saved)
