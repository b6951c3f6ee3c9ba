"""The demo's stream, at a pace that can be watched, and its two routes: through Kafka or through `pipe`."""

import dataclasses
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path

from perceptide.broker.server import Broker
from perceptide.clients.connect import connect
from perceptide.clients.connection import Connection
from perceptide.clients.interface import Interrupted
from perceptide.counts.records import Tally
from perceptide.demo.progress import Progress
from perceptide.engine.prepare import Preparer
from perceptide.errors import PerceptideError
from perceptide.events.batch import Batch
from perceptide.events.decode import decode
from perceptide.files.pipe import Pipe
from perceptide.files.reading import read_records
from perceptide.files.summary import Summary
from perceptide.kafka.feed import Feed, ensure_topic
from perceptide.kafka.job import Job
from perceptide.kafka.worker import Worker
from perceptide.log.replica import Replica
from perceptide.model.model import Model
from perceptide.settings import InputSettings, ModelSettings, WindowSettings

POSTS = Path(__file__).with_name("posts.jsonl")
SLOWEST_RATE = 50
SHOW_SECONDS = 30
TICK_SECONDS = 0.05
STOP_SECONDS = 10


class Stream:
    """A file's events. It is read once beforehand, to know its length and to refuse a useless one early."""

    def __init__(self, path: Path, settings: InputSettings, rate: int | None) -> None:
        if not (path.is_file() or path.is_dir()):
            raise PerceptideError(
                f"The demo reads its input twice, so save {path} as an ordinary file first."
            )
        self.path = path
        self.length = 0
        self.settings = dataclasses.replace(settings, format="jsonl", encoding="utf-8")
        """The settings for the records that `batches` gives, which are JSON whatever the file was."""
        kept = settings.keep + ((settings.split_by,) if settings.split_by else ())
        self._file_settings = dataclasses.replace(settings, keep=kept)

        summary = Summary(str(path))
        for batch in read_records(path, settings, progress=True):
            self.length += len(batch) - len(batch.dead)
            summary.add(decode(batch, settings))
            if batch.documents:
                self.settings = dataclasses.replace(
                    self.settings, text_field=None, label_field=None, id_field=None
                )
        summary.check()
        if not self.length:
            raise PerceptideError(f"There are no events in {path}.")
        summary.report()
        self._rate = rate or max(SLOWEST_RATE, self.length // SHOW_SECONDS)

    def batches(self) -> Generator[Batch]:
        step = max(1, int(self._rate * TICK_SECONDS))
        for batch in read_records(self.path, self._file_settings):
            readable = [row for row in range(len(batch)) if row not in batch.dead]
            for start in range(0, len(readable), step):
                rows = readable[start : start + step]
                due = time.monotonic() + len(rows) / self._rate
                yield Batch(list(map(batch.record, rows)), [batch.offsets[row] for row in rows])
                time.sleep(max(0, due - time.monotonic()))


def through_pipe(stream: Stream, settings: ModelSettings, progress: Progress) -> None:
    model = Model(settings)
    progress.watch(lambda: model)
    progress.ready = True
    preparer = Preparer(Replica(model), stream.settings, WindowSettings())
    progress.own_share_only, tally = "there is no broker", Tally("demo")

    def record(batch: Batch) -> None:
        progress.count(tally.count([batch]))
        progress.record(batch)

    Pipe(str(stream.path), stream.batches(), record).run(preparer)


@contextmanager
def through_kafka(
    stream: Stream, settings: ModelSettings, progress: Progress, broker: Broker, state: Path, review: bool
) -> Iterator[None]:
    """Feed the stream to a worker. The block begins once all is answered, and its end stops the worker."""
    clients = connect(Connection(broker.address))
    job = Job("posts", "predictions", "predictions.dead", "demo", state, lambda _: settings, stream.settings)
    if review:
        ensure_topic(clients, "labels", 1)
        job = dataclasses.replace(job, label_input="labels", review=True)
    stop = threading.Event()
    ended: Future[None] = Future()

    def work() -> None:
        try:
            Worker(job, clients, progress, stop).run()
        except Exception as error:
            ended.set_exception(error)

    def check(seconds: float = 0) -> None:
        if wait([ended], seconds).done:
            ended.result()
        if not broker.running:
            raise broker.failure("stopped by itself")

    def batches() -> Iterator[Batch]:
        while not progress.ready:
            check(TICK_SECONDS)
        for records in stream.batches():
            check()
            yield records

    # A daemon, so that a worker waiting for a broker that has died cannot hold up the end.
    worker = threading.Thread(target=work, name="worker", daemon=True)
    feed = Feed(str(stream.path), stream.settings)
    try:
        partitions = ensure_topic(clients, job.input, 1)
        worker.start()
        feed.run(clients, job.input, partitions, batches())
        while progress.seen < feed.sent:
            check(TICK_SECONDS)
        yield
    except Interrupted as error:
        raise broker.failure(f"stopped answering ({error})") from error
    finally:
        stop.set()
        if worker.is_alive():
            worker.join(STOP_SECONDS)
