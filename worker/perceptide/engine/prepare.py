"""The prepare stage: all that can be done with a batch before the model is consulted."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from perceptide.clients.interface import Topic
from perceptide.engine.checks import LabelChecks
from perceptide.events.batch import LEARNED, PREDICTED, QUEUED, Batch, Cause, Reason, Status, unmatched
from perceptide.events.decode import decode
from perceptide.labels.archive import Archive
from perceptide.labels.old_window import move_labels
from perceptide.labels.window import Window
from perceptide.log.lesson import MAX_LESSON_BYTES, Lesson, fits_a_lesson, write_lesson
from perceptide.log.records import Deleted, Waiting, WaitingLabel, in_portions, now
from perceptide.log.replica import Replica
from perceptide.model.examples import Examples
from perceptide.settings import InputSettings, WindowSettings
from perceptide.text.content import decode_content, encode_content, pack, unpack
from perceptide.text.identity import event_keys

ENCODING_SECONDS = 0.5
_FEWEST_ENCODED, _MOST_ENCODED = 16, 1000
"""Texts may suddenly get longer, or stop repeating, so even a quick encoder gets only so many."""
_KEPT = 0.5
_TOO_LARGE_TOGETHER = Reason(
    Cause.TOO_LARGE, "the labels and the text that they are for are together too large for one lesson"
)
_ONE_WAITS = Reason(
    Cause.UNMATCHED_LABEL,
    "only one label of a page can wait for its text; send this one again",
)


class OnKafka(NamedTuple):
    """What a worker's prepare stage knows of its group."""

    topics: dict[str, Topic]
    """Those that batches can come from, by name."""
    erase_deleted: bool = True


class Preparer:
    """Owns the windows, and serves one thread, which may run ahead of the model. It only reads the replica.

    Given `OnKafka`, it writes lessons, and the labels that find no text in a window wait in the log. For a
    file, an `Archive` takes those. With neither they are dead letters. Each window has `window.size`.
    """

    def __init__(
        self,
        replica: Replica,
        input: InputSettings,
        window: WindowSettings,
        beyond: OnKafka | Archive | None = None,
    ) -> None:
        self.replica = replica
        self.windows: dict[tuple[str, int], Window] = {}
        self._input, self._window, self._checks = input, window, LabelChecks(replica)
        self._kafka = beyond if isinstance(beyond, OnKafka) else None
        self._archive = beyond if isinstance(beyond, Archive) else None
        self._encoded_rows = self._encoding_seconds = self._most_rows = 0.0

    def most_rows(self) -> float:
        """How many rows take a moment to prepare, to judge by the last. Any thread may ask."""
        return max(self._most_rows, _FEWEST_ENCODED) if self.replica.model.dimensions else math.inf

    def window(self, topic: str = "", partition: int = -1) -> Window:
        """The window of a partition or, by default, of a file."""
        if (topic, partition) not in self.windows:
            limits = self._window.seconds, self._window.size
            self.windows[topic, partition] = Window(*limits, on_topic=bool(self._kafka))
        return self.windows[topic, partition]

    def load_window(self, data: bytes) -> None:
        """Carry on from a file's window. Raises ValueError, and leaves it empty, if `data` is unsound."""
        try:
            self.window().load(data)
        except ValueError:
            self.windows.clear()
            raise
        move_labels(self.window().ring, self.replica.model)

    def withdraw(self, deleted: Deleted) -> None:
        """Wipe deleted texts from the windows of the other partitions. Any thread may call it."""
        assert self._kafka
        for (topic, partition), window in list(self.windows.items()):
            if self._kafka.topics[topic].key(partition) != deleted.source:
                window.withdraw(np.array(deleted.ids, np.int64))

    def prepare(self, batch: Batch, *, encode: bool = True) -> Batch:
        """Decide each row's status, and make the pieces. Batches of a partition must come in order."""
        self._checks.check(batch if batch.has_waited else decode(batch, self._input))
        examples = self._with_texts(batch, {} if batch.has_waited else self._find_texts(batch))
        if self._kafka and not batch.has_waited:
            self._skip_learned(batch)
            _refuse_further_waiting(batch)
            batch.notes = [*self._waiting(batch), *self._deleted(batch)]
        self._checks.enforce_cap(batch)

        examples = replace(examples, labels=batch.examples.labels.only(batch.has(*LEARNED)))
        if encode and len(batch):
            examples = self._encoded(batch, examples)
        batch.pieces = [
            one for bounds in examples.piece_bounds() for one in self._cut(batch, examples, *bounds)
        ]
        return batch

    def check(self, batch: Batch) -> Batch:
        """Decode a batch and check its labels, for a caller that matches late labels by itself."""
        self._checks.check(decode(batch, self._input))
        self._checks.enforce_cap(batch)
        return batch

    def recall(self, batch: Batch, deleted_time: int = 0) -> None:
        """Rebuild a window from records that were answered before.

        Texts up to `deleted_time` may have been deleted on another partition, and are left to be looked up.
        """
        self._checks.check(decode(batch, self._input))
        if deleted_time:
            is_doubtful = np.array(batch.timestamps) <= deleted_time
            batch.status[is_doubtful & batch.has(*PREDICTED, Status.EXAMPLE)] = Status.SKIPPED
        self.window(*batch.at).take(batch)

    def _find_texts(self, batch: Batch) -> dict[int, bytes]:
        """Pass the batch through its window. Returns the content that each late label found."""
        found = self.window(*batch.at).take(batch)
        if self._archive:
            return found | self._archive.take(batch)
        if not self._kafka:
            for row in batch.rows(Status.WAITING).tolist():
                batch.refuse(row, unmatched(batch.id_at(row), "is in the window"))
        # A text that was erased before it was read has entered the window all the same.
        erased = self.replica.cursor.erased
        for row in [row for row in found if str(batch.id_hashes[row]) in erased] if erased else ():
            batch.status[row] = Status.WAITING
            del found[row]
        return found

    def _with_texts(self, batch: Batch, found: dict[int, bytes]) -> Examples:
        """The batch's examples, with the texts that late labels found."""
        examples = batch.examples
        if self.replica.model.settings.multi_label:
            # A text and its late label each kept to the limit alone. Only a list adds enough to matter.
            labels = examples.labels.tolist()
            for row, content in enumerate(unpack(examples.contents)) if batch.has_waited else found.items():
                if not fits_a_lesson(*decode_content(content), labels[row]):
                    batch.refuse(row, _TOO_LARGE_TOGETHER)
        if not found:
            return examples
        contents, attributes = unpack(examples.contents), dict(examples.attributes)
        for row, content in found.items():
            if content.isascii():  # So it has no attributes, and is sound.
                contents[row] = content
                continue
            text, weights = decode_content(content)
            contents[row] = encode_content(text, weights)
            if weights:
                attributes[row] = weights
        packed = pack(contents)
        return Examples(packed, examples.labels, attributes, event_keys(batch.ids, packed))

    def _encoded(self, batch: Batch, examples: Examples) -> Examples:
        model, began = self.replica.model, time.monotonic()
        batch.encoder, examples = model.settings.encoder_checksum, model.encode(examples)
        if batch.encoder:
            self._encoded_rows = _KEPT * self._encoded_rows + len(batch)
            self._encoding_seconds = _KEPT * self._encoding_seconds + time.monotonic() - began
            self._most_rows = min(
                ENCODING_SECONDS * self._encoded_rows / self._encoding_seconds, _MOST_ENCODED
            )
        return examples

    def _source(self, batch: Batch) -> str:
        assert self._kafka
        return self._kafka.topics[batch.topic].key(batch.partition)

    def _skip_learned(self, batch: Batch) -> None:
        """A group that was rewound has had these labels before."""
        old = batch.offset_array < self.replica.learned_to.get(self._source(batch), 0)
        if old.any():
            batch.status[old & batch.has(Status.LABELLED, Status.DEFERRED)] = Status.REPEAT
            batch.status[old & batch.has(Status.LATE_LABEL, Status.EXAMPLE, Status.WAITING)] = (
                Status.LATE_REPEAT
            )

    def _waiting(self, batch: Batch) -> Iterator[Waiting]:
        rows, source, since = batch.rows(*QUEUED).tolist(), self._source(batch), now()
        ids: list[Any] = batch.id_strings() if rows else []
        labels: list[Any] = batch.examples.labels.tolist() if rows else []
        offsets, times, labellers = batch.offsets, batch.timestamps or [since] * len(batch), batch.labellers
        waiting = (
            WaitingLabel(
                source,
                offsets[row],
                times[row],
                since,
                ids[row],
                labels[row],
                labellers.get(row),
                row in batch.picked,
            )
            for row in rows
        )
        return map(Waiting, in_portions(waiting))

    def _deleted(self, batch: Batch) -> Iterator[Deleted]:
        assert self._kafka
        notices: list[int] = []
        others: list[int] = []
        for row in batch.rows(Status.DELETE).tolist() if batch.skipped else ():
            is_notice = batch.skipped[row] == "delete" and self._kafka.erase_deleted
            (notices if is_notice else others).append(int(batch.id_hashes[row]))
        yield from (Deleted(ids, "notice", now(), self._source(batch)) for ids in in_portions(notices))
        yield from (Deleted(ids, "withdrawn", now(), self._source(batch)) for ids in in_portions(others))

    def _cut(
        self, batch: Batch, examples: Examples, start: int, end: int
    ) -> Iterator[tuple[Examples, Lesson | None]]:
        """These rows as pieces, halved until each lesson is small enough. That of one row always is."""
        piece = examples.cut(start, end)
        lesson = write_lesson(self._kafka.topics[batch.topic], batch, start, piece) if self._kafka else None
        if lesson is None or len(lesson.record) <= MAX_LESSON_BYTES:
            yield piece, lesson
        else:
            yield from self._cut(batch, examples, start, (start + end) // 2)
            yield from self._cut(batch, examples, (start + end) // 2, end)


def _refuse_further_waiting(batch: Batch) -> None:
    """The log knows a waiting label by its offset, which all the posts of a page share."""
    for earlier, row in pairwise(batch.rows(*QUEUED).tolist() if batch.added_rows else ()):
        if batch.offsets[earlier] == batch.offsets[row]:
            batch.refuse(row, _ONE_WAITS, Status.OVER_CAP if batch.status[row] in PREDICTED else Status.DEAD)
