"""Reading a known stretch of a partition."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

from perceptide.kafka.clients.interface import Fetched, Interrupted, Reader

PATIENCE_SECONDS = 30
"""Long enough for the broker to abort a dead worker's transaction. An outage looks like silence."""

Pulse = Callable[[], None]
"""Called at each turn of a long wait, to show that it is alive. It raises to end the wait."""


def until_reached(position: Callable[[], int], end: int, pulse: Pulse) -> Iterator[None]:
    """Yields once for each step that the caller must take for `position` to reach `end`."""
    last, moved = -1, time.monotonic()
    while (now := position()) < end:
        pulse()
        if now != last:
            last, moved = now, time.monotonic()
        elif time.monotonic() - moved > PATIENCE_SECONDS:
            raise Interrupted(f"offset {now} stayed unreadable, behind an outage or an open transaction")
        yield


def scan(reader: Reader, partition: int, start: int, end: int, pulse: Pulse) -> Iterator[Fetched]:
    """The committed records from `start` up to `end`, without their headers."""
    reader.start({partition: start})
    for _ in until_reached(lambda: reader.positions()[partition], end, pulse):
        for fetched in reader.poll(0.1, 2000):
            if count := bisect_left(fetched.offsets, end):
                yield replace(
                    fetched,
                    values=fetched.values[:count],
                    offsets=fetched.offsets[:count],
                    timestamps=fetched.timestamps[:count],
                    keys=fetched.keys[:count],
                    headers=None,
                )
