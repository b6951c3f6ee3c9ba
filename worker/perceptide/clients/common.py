"""What both adapters need: Kafka's error codes classed by remedy, deadlines, and the library's own log."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import structlog

from perceptide.clients.interface import Denied, Displaced, Interrupted, OffsetGone, Refused, Rejected
from perceptide.errors import PerceptideError
from perceptide.events.batch import Headers

CLOSE_SECONDS = 1.0
complaints: deque[str] = deque(maxlen=50)
"""The last lines of the library's log, since some causes appear only there."""

OFFSET_OUT_OF_RANGE = 1
UNKNOWN_TOPIC = 3
TOPIC_DENIED = 29
CLUSTER_DENIED = 31
TOPIC_EXISTS = 36
FENCED_MEMBER_ID = 82

_TOO_LARGE = (Rejected, "a record is larger than the topic allows. Raise its max.message.bytes")
_REMEDIES: dict[int, tuple[type[Exception], str]] = {
    OFFSET_OUT_OF_RANGE: (OffsetGone, "the offset is outside the partition, which was trimmed or re-created"),
    10: _TOO_LARGE,
    17: (PerceptideError, "a topic's name may have up to 249 ASCII letters, digits, '.', '_' and '-'"),
    18: _TOO_LARGE,
    23: (PerceptideError, "another application uses this group. Choose another --group"),
    24: (PerceptideError, "the group's name is not valid. Choose another --group"),
    26: (
        PerceptideError,
        "the brokers refuse the session timeout. Set session.timeout.ms with --client-setting",
    ),
    TOPIC_DENIED: (Denied, "the ACLs deny it on the topic"),
    30: (Denied, "the ACLs deny it on the group. Allow Read there"),
    CLUSTER_DENIED: (Denied, "the ACLs deny it on the topic and on the cluster"),
    32: (
        Rejected,
        "a timestamp is refused. Raise the topic's message.timestamp.before.max.ms or .after.max.ms "
        "(.difference.max.ms before Kafka 3.6)",
    ),
    35: (PerceptideError, "the brokers are too old. Kafka 2.8 or later is needed"),
    37: (Denied, "the brokers refuse that number of partitions"),
    40: (Refused, "the brokers refuse the topic's settings"),
    44: (Refused, "a policy of the cluster forbids it"),
    50: (PerceptideError, "the brokers' transaction.max.timeout.ms is too low. Raise it"),
    53: (Denied, "the ACLs deny it on the transactional id. Allow Write there"),
    FENCED_MEMBER_ID: (Displaced, "another consumer has joined under the same member id"),
    87: (Rejected, "the topic refuses a record, as a compacted one does those without a key"),
}


def failure(doing: str, code: int | None, detail: str) -> Exception:
    """The interface's error for a library's. `doing` follows "Cannot". What is not listed may pass."""
    if code in _REMEDIES:
        kind, cause = _REMEDIES[code]
        return kind(f"Cannot {doing}: {cause}. ({detail})")
    return Interrupted(f"Cannot {doing}: {detail}")


def in_background[T](call: Callable[[], T]) -> Future[T]:
    """Starts `call` on a thread that cannot block exit."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="kafka-call", daemon=True).start()
    return result


def within[T](seconds: float, call: Callable[[], T]) -> T:
    """The result of `call`, or TimeoutError. A call that hangs is left behind."""
    return in_background(call).result(seconds)


def close_quietly(close: Callable[[], object]) -> None:
    """A client is mostly closed because it failed, so one more failure tells nothing."""
    with suppress(Exception):
        within(CLOSE_SECONDS, close)


def without_nulls(column: list[Any]) -> list[Headers | None] | None:
    """A library's headers for each record, as `Batch.headers`."""
    if not any(column):
        return None
    return [[(name, value or b"") for name, value in headers] if headers else None for headers in column]


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complaints.append(record.getMessage())
        structlog.get_logger().debug("Kafka client", said=record.getMessage())


def tamed(name: str) -> logging.Logger:
    """A library's logger, kept out of the user's way but copied to `complaints`."""
    logger = logging.getLogger(name)
    # Below this level kafka-python logs its settings, password included, and every record.
    logger.setLevel(logging.WARNING)
    logger.handlers = [_Forward()]
    logger.propagate = False
    return logger
