"""Predictions and dead letters as Kafka records."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from perceptide.engine.outcome import Outcome
from perceptide.kafka.clients.interface import Fetched, Headers, Outgoing
from perceptide.kafka.topics import Topics

# W3C, Zipkin, Jaeger, Datadog, AWS X-Ray and Sentry.
TRACE_HEADERS = (
    "traceparent",
    "tracestate",
    "baggage",
    "b3",
    "x-b3-",
    "uber-trace-id",
    "x-datadog-",
    "x-amzn-trace-id",
    "sentry-trace",
)
OUR_HEADERS = "perceptide."
HEADER_ROOM = 4096

Cell = TypeVar("Cell")


def predictions(topics: Topics, fetched: Fetched, outcome: Outcome) -> Outgoing:
    def answered(column: Sequence[Cell]) -> Sequence[Cell]:
        return column if len(column) == len(outcome.rows) else list(map(column.__getitem__, outcome.rows))

    return Outgoing(
        topics.output.name,
        outcome.predictions.split(b"\n")[:-1],
        answered(fetched.keys),
        answered(fetched.timestamps),
        fetched.headers and list(map(_trace, answered(fetched.headers))),
        fetched.partition % topics.output.partitions,
    )


def dead_letters(topics: Topics, fetched: Fetched, outcome: Outcome, limit: int | None) -> Outgoing:
    """Each keeps its key, value and headers. One of more than `limit` bytes goes in numbered parts."""
    letters: list[tuple[bytes | None, bytes | None, Headers]] = []
    for row, reason in outcome.dead.items():
        key, value = fetched.keys[row], fetched.values[row]
        received = (fetched.headers[row] if fetched.headers else None) or []
        # A letter that was fed again and failed again carries only its latest reason.
        headers = [header for header in received if not header[0].startswith(OUR_HEADERS)]
        facts = {
            "reason": reason.cause,
            "detail": reason.detail,
            "topic": topics.input.name,
            "partition": fetched.partition,
            "offset": fetched.offsets[row],
        }
        headers += [(OUR_HEADERS + name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
        letters += _in_parts(key, value, headers, limit) if limit else [(key, value, headers)]
    keys, values, all_headers = zip(*letters, strict=True)
    partition = fetched.partition % topics.dead_letters.partitions
    return Outgoing(topics.dead_letters.name, values, keys, None, all_headers, partition)


def _trace(headers: Headers | None) -> Headers | None:
    return headers and [header for header in headers if header[0].lower().startswith(TRACE_HEADERS)]


def _in_parts(
    key: bytes | None, value: bytes | None, headers: Headers, limit: int
) -> Iterator[tuple[bytes | None, bytes | None, Headers]]:
    room = limit - HEADER_ROOM - len(key or b"") - sum(len(name) + len(text) for name, text in headers)
    if value is None or len(value) <= room or room < HEADER_ROOM:
        yield key, value, headers
        return
    starts = range(0, len(value), room)
    for number, start in enumerate(starts, 1):
        part = (f"{OUR_HEADERS}part", f"{number}/{len(starts)}".encode())
        yield key, value[start : start + room], [*headers, part]
