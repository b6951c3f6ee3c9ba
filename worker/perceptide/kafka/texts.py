"""Finding texts by id in the topics that have them. An index in the state folder says only where they are."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perceptide.clients.interface import EARLIEST, LATEST, Admin, Interrupted, Reader, Topic, TopicPartition
from perceptide.clients.topics import SCAN_RECORDS, Tick, scan_all
from perceptide.events.batch import PREDICTED, Batch, Status
from perceptide.events.decode import decode, pack_json
from perceptide.labels.choosing import Sighting
from perceptide.labels.index import Index
from perceptide.settings import MEGABYTE, InputSettings
from perceptide.text.identity import NO_ID, hash_ids

INDEX_FILE = "index.sqlite"
SAVE_SECONDS = 30
FETCH_BYTES = 8 * MEGABYTE
_OFFSET_BITS, _LABEL_TOPIC = 46, 1 << 15
_POSITION = re.compile(r"([0-9]{1,4}):([0-9]{1,13})")
_SIGHTED = *PREDICTED, Status.EXAMPLE, Status.DELETE

Ends = dict[TopicPartition, int]


class TooMuch(Exception):
    """The texts for these ids would take too much memory together."""


class Texts:
    """The texts on the input and on the label topic. A place is a partition and an offset in one number."""

    def __init__(
        self,
        topics: list[Topic],
        settings: InputSettings,
        state: Path,
        admin: Admin,
        reader: Reader,
        tick: Tick,
    ) -> None:
        """`topics` are the input and, if there is one, the label topic."""
        self._topics, self._admin, self._reader, self._tick = topics, admin, reader, tick
        self._settings, self._path = replace(settings, keep=()), state / INDEX_FILE
        self._saved_at = time.monotonic()
        self._open()

    def _open(self) -> None:
        self._path.touch(mode=0o600)
        self._index = Index(str(self._path))
        reading = repr([[topic.identity for topic in self._topics], asdict(self._settings)])
        if self._index.progress.setdefault("reading", reading) != reading:
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._index.close()
        remove_index(self._path.parent)
        self._open()

    def place(self, at: TopicPartition, offset: int) -> int:
        return (at.partition + _LABEL_TOPIC * (at.topic != self._topics[0].name)) << _OFFSET_BITS | offset

    def partition(self, source: str) -> TopicPartition | None:
        """The partition whose `Topic.key` is `source`, or None if its topic is gone or was re-created."""
        identity, _, number = source.rpartition(":")
        return next(
            (topic.partition(int(number)) for topic in self._topics if topic.identity == identity), None
        )

    def ends(self) -> Ends:
        """How far each partition can be read now. Partitions may have been added."""
        for number, topic in enumerate(self._topics):
            found = self._admin.topic(topic.name)
            if found is None or found.id != topic.id:
                raise Interrupted(f"the topic {topic.name!r} is gone")
            self._topics[number] = found
        partitions = (at for topic in self._topics for at in topic.all_partitions())
        return {at: self._admin.list_offset(at, LATEST, committed=True) for at in partitions}

    def behind(self, ends: Ends) -> int:
        return sum(max(end - self._indexed(at), 0) for at, end in ends.items())

    def index_up_to(self, ends: Ends) -> Iterator[NDArray[np.int64]]:
        """Index up to `ends`, yielding each batch's id hashes. A later call resumes an unfinished one."""
        settings, progress = replace(self._settings, emoticon_labels=False), self._index.progress
        for topic in self._topics:
            moved = [at for at in topic.all_partitions() if ends.get(at, 0) > self._indexed(at)]
            stretches = {at: range(max(self._indexed(at), self._start(at)), ends[at]) for at in moved}
            for batch in scan_all(self._reader, stretches, self._tick):
                hashes = hash_ids(self.decoded(batch, settings).ids)
                rows = np.flatnonzero(batch.has(*_SIGHTED) & (hashes != NO_ID))
                self._index.add(hashes[rows], self.place(batch.at, 0) + batch.offset_array[rows])
                progress[_name(batch.at)] = batch.offsets[-1] + 1
                yield hashes[rows]
            progress.update({_name(at): ends[at] for at in moved})

    def save_if_due(self, ends: Ends) -> None:
        """Commit the index to disk, and drop the segments whose texts have expired."""
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            starts = {_name(at): self._start(at) for at in ends}
            self._index.drop(lambda then: all(then.get(name, 0) <= start for name, start in starts.items()))
            self._index.save()
            self._saved_at = time.monotonic()

    def locate(self, ids: list[str]) -> list[list[int]]:
        """For each id, the places that may have it. An event with no id goes by its partition and offset."""
        found = self._index.find(hash_ids(pack_json(ids)))
        for places, position in zip(found, map(_POSITION.fullmatch, ids), strict=True):
            if position and int(position[2]) < self._indexed(
                at := self._topics[0].partition(int(position[1]))
            ):
                places.append(self.place(at, int(position[2])))
        return [list(set(places)) for places in found]

    def sightings(self, places: Iterable[int], limit: float = FETCH_BYTES) -> dict[str, list[Sighting]]:
        """The texts and deletes at these places, by id. Raises TooMuch past `limit` bytes."""
        found, size = defaultdict(list), 0
        for batch in self.fetch(places):
            source = next(topic.key(batch.partition) for topic in self._topics if topic.name == batch.topic)
            examples = self.decoded(batch).examples
            if (size := size + len(examples.contents.data)) > limit:
                raise TooMuch
            ids, texts = batch.id_strings(), examples.texts
            for row in batch.rows(*_SIGHTED).tolist():
                offset, text = batch.offsets[row], None if batch.status[row] == Status.DELETE else texts[row]
                sighting = Sighting(source, offset, batch.timestamps[row], text, examples.attributes.get(row))
                found[ids[row] or f"{batch.partition}:{offset}"].append(sighting)
        return found

    def fetch(self, places: Iterable[int]) -> Iterator[Batch]:
        """The records at these places that the topics still have. Neighbours are read in one go."""
        by_partition = defaultdict(set)
        for place in places:
            number, offset = divmod(place, 1 << _OFFSET_BITS)
            by_partition[self._topics[number // _LABEL_TOPIC].partition(number % _LABEL_TOPIC)].add(offset)
        for at, wanted in by_partition.items():
            offsets = np.array(sorted(wanted))
            offsets = offsets[offsets >= self._start(at)]
            for run in (
                np.split(offsets, np.flatnonzero(np.diff(offsets) > SCAN_RECORDS) + 1) if len(offsets) else ()
            ):
                for batch in scan_all(self._reader, {at: range(run[0], run[-1] + 1)}, self._tick):
                    if rows := [row for row, offset in enumerate(batch.offsets) if offset in wanted]:
                        yield batch.take(rows)

    def close(self) -> None:
        try:
            self._index.save()
        finally:
            self._index.close()

    def decoded(self, batch: Batch, settings: InputSettings | None = None) -> Batch:
        batch.labels_only = batch.topic != self._topics[0].name
        return decode(batch, settings or self._settings)

    def _indexed(self, at: TopicPartition) -> int:
        return int(self._index.progress.get(_name(at), 0))

    def _start(self, at: TopicPartition) -> int:
        return self._admin.list_offset(at, EARLIEST)


def remove_index(state: Path) -> None:
    for path in state.glob(f"{INDEX_FILE}*"):
        path.unlink()


def _name(at: TopicPartition) -> str:
    return f"{at.topic}:{at.partition}"
