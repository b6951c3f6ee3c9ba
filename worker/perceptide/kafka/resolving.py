"""Turning waiting labels into batches for the loop: with their texts, or as dead letters."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf

import numpy as np

from perceptide.clients.interface import Topic, TopicPartition
from perceptide.events.batch import Batch, Headers, Reason, Status, deleted, to_json, unmatched
from perceptide.events.decode import pack_json
from perceptide.events.values import misplaced_text
from perceptide.kafka.texts import FETCH_BYTES, Ends, Texts, TooMuch
from perceptide.labels.choosing import Sighting, choose
from perceptide.log.records import WaitingLabel
from perceptide.log.waiting import NO_TEXT, WaitingList
from perceptide.model.examples import Examples
from perceptide.settings import TAKEN_BACK
from perceptide.text.content import pack
from perceptide.text.identity import event_keys, hash_ids

Answered = list[tuple[WaitingLabel, Sighting | None]]
"""Labels, each with its text, or with the delete that withdrew it, or with nothing."""

_COMPACTED = (
    "a label under its text's key makes the broker delete that text. Use another key, or --label-input"
)
Original = tuple[bytes | None, bytes | None, Headers | None]
"""A record's key, value and headers."""


@dataclass
class Resolver:
    texts: Texts
    input: Topic
    lessons: Topic
    input_config: Mapping[str, str]

    def look_up(self, waiting: WaitingList, answered_to: Ends, erased: Mapping[str, int]) -> Answered:
        """Look up the oldest due labels. Returns those whose text or delete is found, and postpones the rest.

        A text must have had its prediction before its label is learned.
        """
        labels = waiting.due()
        places = self.texts.locate([label.id for label in labels])
        while True:
            with suppress(TooMuch):
                wanted = (place for some in places[: len(labels)] for place in some)
                sightings = self.texts.sightings(wanted, FETCH_BYTES if len(labels) > 1 else inf)
                break
            labels = labels[: -(-len(labels) // 4)]
        answered: Answered = []
        postponed = defaultdict(list)
        for label, key in zip(
            labels, hash_ids(pack_json([label.id for label in labels])).tolist(), strict=True
        ):
            found = choose(label, sightings.get(label.id, ()), erased.get(str(key)))
            if found is None:
                postponed[NO_TEXT].append(label)
            elif (at := self.texts.partition(found.source)) and found.offset >= answered_to.get(at, 0):
                postponed[self.texts.place(at, found.offset)].append(label)
            else:
                answered.append((label, found))
        waiting.postpone(postponed)
        return answered

    def batch(self, answered: Answered) -> Batch:
        """A decoded batch, with a row for each label."""
        labels = [label for label, _ in answered]
        texts = {row: found for row, (_, found) in enumerate(answered) if found and found.text is not None}
        originals = self._originals([label for label, found in answered if not found or found.text is None])
        records = [originals.get((*label[:2], label.id)) or _stand_in(label) for label in labels]
        batch = Batch(
            [value for _, value, _ in records],
            [label.offset for label in labels],
            topic=self.lessons.name,
            partition=0,
            keys=[key for key, _, _ in records],
            headers=[headers for _, _, headers in records],
            origins=[_origin(label.source) for label in labels],
        )
        batch.status, batch.kept = np.full(len(batch), Status.EXAMPLE, np.uint8), pack([])
        batch.ids = pack_json([label.id for label in labels])
        batch.labellers = {row: label.labeller for row, label in enumerate(labels) if label.labeller}
        batch.picked = {row for row, label in enumerate(labels) if label.is_picked}
        batch.examples = Examples.of(
            [texts[row].text or "" if row in texts else "" for row in range(len(batch))],
            [label.label for label in labels],
            {row: found.attributes for row, found in texts.items() if found.attributes},
        )
        batch.examples.keys = event_keys(batch.ids, batch.examples.contents)
        for row, (label, found) in enumerate(answered):
            if row not in texts:
                batch.refuse(row, deleted(label.id) if found else self._why_unmatched(batch, row, label))
        return batch

    def _originals(self, labels: list[WaitingLabel]) -> dict[tuple[str, int, str | None], Original]:
        """These labels' own records, where they still exist. One that also holds a text is left out."""
        sources = {at: label.source for label in labels if (at := self.texts.partition(label.source))}
        partitions = {source: at for at, source in sources.items()}
        places = [
            self.texts.place(partitions[one.source], one.offset) for one in labels if one.source in partitions
        ]
        originals = {}
        for batch in self.texts.fetch(places):
            for row in self.texts.decoded(batch).rows(Status.LATE_LABEL).tolist():
                headers = batch.headers[row] if batch.headers else None
                name = sources[batch.at], batch.offsets[row], batch.id_at(row)
                originals[name] = batch.keys[row], batch.values[row], headers
        return originals

    def _why_unmatched(self, batch: Batch, row: int, label: WaitingLabel) -> Reason:
        detail = f"is in the topic {self.input.name!r}, and none came within --window"
        policy = self.input_config.get("cleanup.policy")
        if batch.origin(row).topic == self.input.name:
            if batch.keys[row] and (policy is None or "compact" in policy):
                compacted = "That topic is compacted, so" if policy else "If that topic is compacted,"
                detail += f". {compacted} {_COMPACTED}"
            if advice := misplaced_text(batch.values[row]):
                detail += f". {advice}"
        return unmatched(label.id, detail)


def _stand_in(label: WaitingLabel) -> Original:
    """A record that would send the label again."""
    event = {"id": label.id, "label": None if label.label == TAKEN_BACK else label.label}
    return label.id.encode(), to_json(event | ({"labeller": label.labeller} if label.labeller else {})), None


def _origin(source: str) -> TopicPartition:
    identity, _, number = source.rpartition(":")
    return TopicPartition(identity.rpartition("@")[0], int(number))
