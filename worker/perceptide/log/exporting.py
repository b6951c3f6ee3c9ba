"""A group's current labels, as the events that would teach them."""

import shutil
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

import orjson

from perceptide.clients.interface import OffsetGone
from perceptide.log.history import History, Timeline
from perceptide.log.lesson import Rows
from perceptide.log.replay import Replay
from perceptide.log.topic import LessonsLog


def export(lessons: LessonsLog, output: BinaryIO) -> History:
    """Write JSON Lines, in the order learned. They are gathered first, as a trim may force a new start."""
    while True:
        start = lessons.span().start
        try:
            with tempfile.TemporaryFile() as gathered:
                timeline = Timeline(lessons)
                history, deleted = timeline.history(), timeline.noticed()
                for rows in Replay(lessons, history).current(history.earlier + history.stretches):
                    gathered.write(b"".join(_lines(rows.only(~rows.has_id_among(deleted)))))
                gathered.seek(0)
                shutil.copyfileobj(gathered, output)
            return history
        except OffsetGone:
            if lessons.span().start == start:
                raise


def _lines(rows: Rows) -> Iterator[bytes]:
    for row, label in enumerate(rows.labels):
        if label is not None:
            event = {
                "id": rows.ids[row],
                "text": rows.texts[row],
                "attributes": rows.attributes.get(row),
                "label": label,
                "labeller": rows.labellers.get(row),
            }
            given = {name: value for name, value in event.items() if value is not None}
            yield orjson.dumps(given, option=orjson.OPT_APPEND_NEWLINE)
