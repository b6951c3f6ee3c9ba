"""Reading the group's counts and dead letters back from Kafka, for the dashboard.

Every transaction adds a record, so a week has too many to read. The worker on duty therefore writes their sum
into the topic from time to time, as a summary, and a reader starts from the latest of those.
"""

import base64
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from operator import itemgetter

import msgspec
import structlog
import zstandard

from perceptide.clients.interface import Admin, Clients, Denied, Interrupted, OffsetGone, Outgoing, Reader
from perceptide.clients.topics import scan, scan_all
from perceptide.counts.history import History
from perceptide.counts.records import Counts, start_of
from perceptide.errors import PerceptideError
from perceptide.kafka.sink import OUR_HEADERS
from perceptide.kafka.topics import Topics
from perceptide.web.monitor import DEAD_LETTERS_KEPT, Monitor, dead_letter

log = structlog.get_logger()

WATCHED_SECONDS, UNWATCHED_SECONDS = 1, 60
"""How often the topic is read while a dashboard is open, and otherwise by the worker on duty."""
SUMMARY_OFFSETS, SUMMARY_SECONDS = 20_000, 86_400
"""A summary is due once this many offsets or seconds have passed since the last."""
PART_CHARACTERS = 500_000
_RECORD = msgspec.json.Decoder(Counts)
_UNREADABLE = ValueError, zstandard.ZstdError  # msgspec's errors are ValueErrors too.


class _Closed(Exception):
    """Unwinds whatever the thread is doing, once the worker stops."""


class CountsReader:
    """Keeps `monitor.group` up to date, on a thread of its own. No failure here stops the worker."""

    def __init__(
        self, group: str, clients: Clients, topics: Topics, monitor: Monitor, on_duty: Callable[[], bool]
    ) -> None:
        assert topics.counts
        self._group, self._clients, self._topics, self._monitor = group, clients, topics, monitor
        self._at, self._on_duty, self._closed = topics.counts.partition(0), on_duty, False
        self._history, self._read_to = History(), -1
        self._summary_offset, self._summary_time = 0, 0.0
        self._letter_ends: list[int] = []
        threading.Thread(target=self._run, name="counts", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._monitor.looked_at.set()

    def _tick(self) -> None:
        if self._closed:
            raise _Closed

    def _run(self) -> None:
        with suppress(_Closed):
            while True:
                is_watched = self._monitor.looked_at.wait(UNWATCHED_SECONDS)
                self._tick()
                try:
                    if is_watched or self._on_duty():
                        self._serve()
                except Interrupted, OffsetGone:
                    time.sleep(WATCHED_SECONDS)
                except PerceptideError as error:
                    log.warning("the dashboard shows only this worker's share", reason=str(error))
                    self._monitor.own_share_only = f"it may not read the topic {self._at.topic}"
                    return

    def _serve(self) -> None:
        """Read once, and then again for as long as a dashboard is open."""
        clients, looked_at = self._clients, self._monitor.looked_at
        with (
            closing(clients.admin()) as admin,
            closing(clients.reader(self._at.topic, self._group, seeking=True)) as reader,
        ):
            while True:
                is_watched = looked_at.is_set()
                looked_at.clear()
                self._catch_up(admin, reader)
                if is_watched:
                    with suppress(Denied):
                        self._read_dead_letters(admin, reader)
                reader.start({})
                self._summarise_if_due()
                time.sleep(WATCHED_SECONDS)
                self._tick()
                if not (is_watched and looked_at.wait(5 * WATCHED_SECONDS)):
                    return

    def _catch_up(self, admin: Admin, reader: Reader) -> None:
        start, end, _ = admin.span(*self._at)
        if not max(start, end - 2 * SUMMARY_OFFSETS) <= self._read_to <= end:
            self._monitor.group = None
            self._start_from_summary(reader, start, end)
        for offset, second, record in self._records(reader, self._read_to, end):
            self._history.add(record, second, time.time())
            self._read_to = offset + 1
            if record.summary or not self._summary_time:
                self._summary_offset, self._summary_time = offset, second
        self._read_to, self._monitor.group = max(end, self._read_to), self._history

    def _start_from_summary(self, reader: Reader, start: int, end: int) -> None:
        """Search backward for the latest whole summary, unless what has been read already is later."""
        if not start <= self._read_to <= end:
            self._history, self._read_to = History(), start
        parts: dict[tuple[int, int], dict[int, str]] = {}
        for stop in range(end, self._read_to, -SUMMARY_OFFSETS // 4):
            first = max(stop - SUMMARY_OFFSETS // 4, self._read_to)
            for *_, record in reversed([one for one in self._records(reader, first, stop) if one[2].summary]):
                with suppress(*_UNREADABLE):
                    offset, number, count, text = record.summary.split(" ")
                    found = parts.setdefault((int(offset), int(count)), {})
                    found[int(number)] = text
                    if len(found) == int(count) and int(offset) >= self._read_to:
                        packed = base64.b64decode("".join(text for _, text in sorted(found.items())))
                        self._history = History.load(msgspec.json.decode(zstandard.decompress(packed)))
                        self._read_to = int(offset)
                        return

    def _records(self, reader: Reader, start: int, end: int) -> Iterator[tuple[int, float, Counts]]:
        """This group's records, with their offsets and the seconds at which they were written."""
        for batch in scan(reader, self._at, start, end, self._tick):
            for offset, stamp, value in zip(batch.offsets, batch.timestamps, batch.values, strict=True):
                with suppress(*_UNREADABLE):
                    if (record := _RECORD.decode(value or b"")).group == self._group:
                        yield offset, stamp / 1000, record

    def _summarise_if_due(self) -> None:
        """Write a summary in parts, each "OFFSET NUMBER COUNT TEXT". Joined, they sum all before OFFSET."""
        is_old = 0 < self._summary_time < time.time() - SUMMARY_SECONDS
        if not (self._on_duty() and (is_old or self._read_to - self._summary_offset >= SUMMARY_OFFSETS)):
            return
        text = base64.b64encode(zstandard.compress(msgspec.json.encode(self._history.dump()))).decode()
        parts = [text[at : at + PART_CHARACTERS] for at in range(0, len(text), PART_CHARACTERS)]
        minute = start_of(int(time.time()) // 60)
        with closing(self._clients.producer()) as producer:
            for number, part in enumerate(parts):
                record = Counts(
                    minute, [], self._group, summary=f"{self._read_to} {number} {len(parts)} {part}"
                )
                producer.send(Outgoing(self._at.topic, [msgspec.json.encode(record)], partition=0))
                producer.flush()
        self._summary_offset, self._summary_time = self._read_to, time.time()

    def _read_dead_letters(self, admin: Admin, reader: Reader) -> None:
        spans = {at: admin.span(*at) for at in self._topics.dead_letters.all_partitions()}
        if (ends := [span.stable for span in spans.values()]) == self._letter_ends:
            return
        # A letter that is committed alone takes two offsets.
        tails = {
            at: range(max(start, end - 2 * DEAD_LETTERS_KEPT), end) for at, (start, end, _) in spans.items()
        }
        sources, letters = [topic.name for topic in self._topics.sources], []
        for batch in scan_all(reader, tails, self._tick):
            for value, stamp, headers in zip(
                batch.values, batch.timestamps, batch.headers or (), strict=False
            ):
                facts = {
                    name.removeprefix(OUR_HEADERS): text.decode(errors="replace")
                    for name, text in headers or ()
                    if name.startswith(OUR_HEADERS)
                }
                if facts.get("topic") in sources and facts.get("part", "1/").startswith("1/"):
                    told = (facts.get(name, "") for name in ("reason", "detail", "partition", "offset"))
                    letters.append((stamp, dead_letter(stamp // 1000, value, *told)))
        latest = sorted(letters, key=itemgetter(0))[::-1][:DEAD_LETTERS_KEPT]
        self._monitor.group_dead = [letter for _, letter in latest]
        self._letter_ends = ends
