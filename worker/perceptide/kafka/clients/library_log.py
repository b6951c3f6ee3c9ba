"""The client libraries' own logs: kept out of the way, but remembered, as some causes appear only there."""

import logging
from collections import deque

import structlog

complaints: deque[str] = deque(maxlen=50)


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complaints.append(record.getMessage())
        structlog.get_logger().debug("Kafka client", said=record.getMessage())


def tamed(name: str) -> logging.Logger:
    logger = logging.getLogger(name)
    # Below this level kafka-python logs its settings, password included, and every record.
    logger.setLevel(logging.WARNING)
    logger.handlers = [_Forward()]
    logger.propagate = False
    return logger
