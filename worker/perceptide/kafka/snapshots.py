"""Writing a whole model into the lessons log."""

import time
from collections.abc import Iterable
from dataclasses import replace

from perceptide.kafka.clients.interface import Admin, Interrupted, Outgoing, Producer
from perceptide.kafka.entries import SNAPSHOT, Snapshot, encode
from perceptide.kafka.scan import Pulse

CHUNK_BYTES = 512 * 1024


def write_snapshot(
    admin: Admin,
    producer: Producer,
    topic: str,
    snapshot: Snapshot,
    parts: Iterable[bytes | memoryview],
    pulse: Pulse,
) -> None:
    """Write `parts`, the bytes of a checkpoint, and fill in `snapshot.first`.

    There is no transaction, so a writer that dies holds up no reader. Chunks mean nothing without the last
    record, which is sent only once the broker has them all.
    """
    first = admin.span(topic, 0).end
    keys = [snapshot.chunk_key.encode()]
    for part in parts:
        view = memoryview(part).cast("B")
        for start in range(0, len(view), CHUNK_BYTES):
            pulse()
            began = time.monotonic()
            producer.send(Outgoing(topic, [bytes(view[start : start + CHUNK_BYTES])], keys, partition=0))
            producer.flush()
            # Half the time is left to the lessons that share this partition, and to their readers.
            time.sleep(min(time.monotonic() - began, 0.1))
    if admin.span(topic, 0).start > (snapshot.at if snapshot.at >= 0 else first):
        raise Interrupted("the log was trimmed past the snapshot while it was being written")
    producer.send(Outgoing(topic, [encode(replace(snapshot, first=first))], [SNAPSHOT], partition=0))
    producer.flush()
