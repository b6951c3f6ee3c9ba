"""Kafka's side of `--review`: the input's latest posts come in, and labels go to the label topic."""

import json
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import structlog

from perceptide.clients.interface import Admin, Clients, Interrupted, OffsetGone, Outgoing, Producer, Reader
from perceptide.clients.topics import scan_all
from perceptide.errors import PerceptideError
from perceptide.events.batch import PICKED, PREDICTED, Batch, Status
from perceptide.events.decode import decode, pack_json
from perceptide.kafka.job import Job
from perceptide.kafka.topics import Topics
from perceptide.log.replica import Replica
from perceptide.model.labels import Labels
from perceptide.model.model import Model
from perceptide.review.desk import Post, Refused
from perceptide.review.picking import POOL
from perceptide.settings import MEGABYTE, Label
from perceptide.text.identity import event_keys, hash_ids

log = structlog.get_logger()

LEAST_PAUSE_SECONDS, WATCHED_SECONDS = 1, 10
TIME_SHARE = 0.05
"""The most of the worker's time that reading posts may take, since that slows the stream."""
POOL_BYTES = 4 * MEGABYTE


class _Closed(Exception):
    """Unwinds whatever the thread is doing, once the worker stops."""


class Review:
    """A desk's `Posts`. It reads the whole group's input, on a thread of its own, while a page is open."""

    def __init__(self, job: Job, clients: Clients, topics: Topics, replica: Replica) -> None:
        self._job, self._clients, self._topics, self._replica = job, clients, topics, replica
        self._recent: list[Post] | None = None
        self._pools: dict[int, deque[tuple[int, int, Post]]] = defaultdict(deque)
        """For each partition, its posts, oldest first, as (timestamp, hash of the id, post)."""
        self._read_to: dict[int, int] = {}
        self._encoder = ""
        self._producer: Producer | None = None
        self._asked, self._closed = threading.Event(), False
        threading.Thread(target=self._run, name="review", daemon=True).start()

    @property
    def model(self) -> Model:
        return self._replica.model

    def recent(self) -> Sequence[Post] | None:
        self._asked.set()
        return self._recent

    def send(self, post: Post, label: Label | None, labeller: str, is_random: bool) -> None:
        """Send a label to the label topic. It names its post by id, so that the text is copied nowhere."""
        assert self._topics.labels
        settings = self._job.input_settings
        event = {"id": post.id, settings.label_field or "label": label, "labeller": labeller}
        value, headers = json.dumps(event).encode(settings.encoding), None if is_random else [[PICKED]]
        try:
            self._producer = self._producer or self._clients.producer()
            self._producer.send(
                Outgoing(self._topics.labels.name, [value], [post.id.encode()], None, headers)
            )
            self._producer.flush()
        except (Interrupted, PerceptideError) as error:
            self._drop_producer()
            raise Refused(f"Kafka did not take the label, so give it again. {error}") from error

    def close(self) -> None:
        self._closed = True
        self._asked.set()
        self._drop_producer()

    def _drop_producer(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.close()

    def _tick(self) -> None:
        if self._closed:
            raise _Closed

    def _run(self) -> None:
        while self._asked.wait() and not self._closed:
            try:
                with (
                    closing(self._clients.admin()) as admin,
                    closing(self._clients.reader(self._job.input, self._job.group, seeking=True)) as reader,
                ):
                    while self._asked.wait(WATCHED_SECONDS):
                        self._tick()
                        self._asked.clear()
                        began = time.process_time()
                        self._refresh(admin, reader)
                        time.sleep(max(LEAST_PAUSE_SECONDS, (time.process_time() - began) / TIME_SHARE))
            except _Closed:
                return
            except (Interrupted, OffsetGone, PerceptideError) as error:
                log.warning("reading posts to review was interrupted", reason=str(error))
                time.sleep(WATCHED_SECONDS)

    def _refresh(self, admin: Admin, reader: Reader) -> None:
        """Take in the last records that the group has answered in each partition."""
        model = self.model
        if self._encoder != model.settings.encoder_checksum:
            self._encoder, self._read_to, self._pools = (
                model.settings.encoder_checksum,
                {},
                defaultdict(deque),
            )
        partitions = (admin.topic(self._job.input) or self._topics.input).all_partitions()
        answered = admin.group_offsets(self._job.group, partitions)
        share, tails = -(-POOL // max(len(answered), 1)), {}
        for at, end in answered.items():
            if end > (start := self._read_to.get(at.partition, 0)):
                tails[at] = range(max(start, end - 2 * share, admin.span(*at).start), end)
        deleted: set[int] = set()
        for batch in scan_all(reader, tails, self._tick):
            deleted |= self._take(decode(batch, self._job.input_settings), model, share)
            self._read_to[batch.partition] = batch.offsets[-1] + 1
        reader.start({})
        # Only now, since a delete may have been read before its post on another partition.
        for number, posts in self._pools.items() if deleted else ():
            self._pools[number] = deque(one for one in posts if one[1] not in deleted)
        self._read_to |= {at.partition: tail.stop for at, tail in tails.items()}

        erased, pooled = self._replica.cursor.erased, (one for pool in self._pools.values() for one in pool)
        kept = [
            post for _, hashed, post in sorted(pooled, key=lambda one: one[0]) if str(hashed) not in erased
        ]
        for post in kept:
            post.example = model.encode(post.example)
        if self._recent is None or kept[::-1] != self._recent:
            self._recent = kept[::-1]

    def _take(self, batch: Batch, model: Model, share: int) -> set[int]:
        """Add a decoded batch's posts to their partition's pool. Returns the hashes of the ids it deletes."""
        examples, pool = batch.examples, self._pools[batch.partition]
        keys = [f"{batch.partition}:{offset}" for offset in batch.offsets]
        ids = [one or key for one, key in zip(batch.id_strings(), keys, strict=True)]
        names = pack_json(ids)
        hashes, examples.keys = hash_ids(names).tolist(), event_keys(names, examples.contents)
        rules = Labels(model.settings)
        examples.labels = examples.labels._replace(
            distinct=list(map(rules.without_missing, examples.labels.distinct))
        )
        for row in batch.rows(*PREDICTED)[-share:].tolist():
            # The posts of a page share its offset.
            key = f"{keys[row]}:{row}" if batch.added_rows and ids[row] != keys[row] else keys[row]
            post = Post(key, ids[row], examples.cut(row, row + 1).take(np.arange(1)))
            pool.append((batch.timestamps[row], hashes[row], post))
        sizes = np.cumsum([len(post.example.contents.data) for *_, post in reversed(pool)])
        while len(pool) > min(share, max(1, int((sizes <= POOL_BYTES * share // POOL).sum()))):
            pool.popleft()
        return {hashes[row] for row in batch.rows(Status.DELETE).tolist()}
