"""The schemas that records name, each fetched once and made into a reader."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from cachetools import TTLCache

from perceptide.errors import PerceptideError
from perceptide.events.batch import Cause
from perceptide.events.registry.avro import avro_reader
from perceptide.events.registry.client import Client, Definition, NotFound
from perceptide.events.registry.protobuf import protobuf_reader
from perceptide.events.values import Refusal, read_json

Reader = Callable[[bytes], Any]
"""Gives the value of a record, from the bytes after its header. It may raise anything if they are damaged."""

MOST_READERS = 1000
MISSES, MISS_SECONDS = 100, 10
"""At most this many unknown ids are looked up within this time, and each is remembered for as long."""
LIKELY_IDS = 1 << 20
"""Real ids are mostly below this, and stray bytes mostly above, so each side has `MISSES` of its own."""


class Catalogue:
    """Readers by schema id. Thread-safe, and a call that needs no lookup never waits for one that does."""

    def __init__(self, client: Client, clock: Callable[[], float] = time.monotonic) -> None:
        self.client = client
        self._readers: dict[int, Reader] = {}
        self._missing: list[TTLCache] = [TTLCache(MISSES, MISS_SECONDS, clock) for _ in ("high", "likely")]
        self._lock = threading.Lock()

    def readers(self, ids: Iterable[int]) -> dict[int, Reader]:
        """A reader for each id. The reader for an unknown or unusable schema refuses every record.

        Raises TryAgainLater in an outage, and PerceptideError if the registry turns this process away.
        """
        readers = {one: self._readers.get(one) for one in sorted(ids)}
        found = {one: reader for one, reader in readers.items() if reader}
        if len(found) < len(readers):
            with self._lock:
                found |= self._look_up(one for one in readers if one not in found)
        return found

    def _look_up(self, ids: Iterable[int]) -> dict[int, Reader]:
        found, room = {}, [MISSES - len(missing) for missing in self._missing]
        for one in ids:
            is_likely = one < LIKELY_IDS
            if reader := self._readers.get(one) or self._missing[is_likely].get(one):
                found[one] = reader
            elif not room[is_likely]:
                found[one] = _refusing(f"the schema id {one} was not looked up, after many unknown ids")
            else:
                try:
                    found[one] = self._readers[one] = _reader(one, self.client.definition(one))
                except NotFound:
                    detail = f"the registry has no schema with the id {one}, or lacks one that it refers to"
                    found[one] = self._missing[is_likely][one] = _refusing(detail)
                    room[is_likely] -= 1
                if len(self._readers) > MOST_READERS:
                    del self._readers[next(iter(self._readers))]
        return found


def _reader(schema_id: int, definition: Definition) -> Reader:
    try:
        match definition.kind:
            case "AVRO":
                return avro_reader(definition.text, definition.references)
            case "PROTOBUF":
                return protobuf_reader(definition.text, definition.references)
            case "JSON":
                return read_json
        return _refusing(f"the schema with the id {schema_id} is of the type {definition.kind!r:.40}")
    except PerceptideError:
        raise
    except Exception as error:  # The libraries raise many kinds for a schema that they cannot take.
        return _refusing(f"the schema with the id {schema_id} cannot be used: {error!r:.200}")


def _refusing(detail: str) -> Reader:
    def refuse(_: bytes) -> None:
        raise Refusal(Cause.BAD_BYTES, detail)

    return refuse
