"""The broker, its topics, and the contenders that run on it."""

import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks import peers
from benchmarks.inputs import CACHE
from benchmarks.processes import PERCEPTIDE, Process
from perceptide.errors import PerceptideError

CLIENTS = ("librdkafka", "kafka-python")
QUIX_PACKAGES = ("quixstreams==3.28.1", "river==0.28.0", "orjson")


class Cluster:
    def __init__(self, address: str, folder: Path) -> None:
        self.address = address
        self._folder = folder
        self._server: dict[str, Any] = {"bootstrap.servers": address, "log_level": 2}
        self.admin = AdminClient(self._server)
        self._observer = self.consumer()
        self._backlogs: dict[Path, str] = {}

    def close(self) -> None:
        self._observer.close()

    def consumer(self) -> Any:
        return Consumer(
            {
                **self._server,
                "group.id": "observer",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
            }
        )

    def producer(self, **settings: Any) -> Producer:
        return Producer(self._server | {name.replace("_", "."): value for name, value in settings.items()})

    def new_topic(self, partitions: int = 1) -> str:
        name = f"bench-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, 1)])[name].result()
        while len(self.admin.list_topics(name).topics[name].partitions) < partitions:
            time.sleep(0.01)
        return name

    @contextmanager
    def output_topic(self) -> Iterator[str]:
        """Afterwards it goes, with its workers' topics and state, before the disk gets busy writing them."""
        name = self.new_topic()
        yield name
        made = [topic for topic in self.admin.list_topics().topics if topic.startswith(name)]
        for deletion in self.admin.delete_topics(made).values():
            deletion.result()
        shutil.rmtree(self._folder / name, ignore_errors=True)

    def backlog(self, path: Path) -> str:
        """A topic of one partition that holds the file's lines. It is filled once, for all to read."""
        if path not in self._backlogs:
            self._backlogs[path] = self.new_topic()
            fill(self.producer(), self._backlogs[path], path)
        return self._backlogs[path]

    def committed(self, topic: str) -> int:
        """How far a read-committed reader could get. Each transaction's marker counts as one record."""
        return self._observer.get_watermark_offsets(TopicPartition(topic, 0), timeout=30)[1]

    def worker(
        self, client: str, input: str, output: str, *options: object, port: int = 0, number: int = 0
    ) -> Process:
        """Workers with the same output are one group. The same number gives the same state folder."""
        places = ("--brokers", self.address, "--input", input, "--output", output, "--group", output)
        own = ("--state", self._folder / output / str(number), "--http", f"127.0.0.1:{port}")
        return Process(*PERCEPTIDE, "run", "--client", client, *places, *own, *options)

    def peer(self, name: str, input: str, output: str, labels: list[str]) -> Process:
        python = _quix_python() if name == "quix" else sys.executable
        return Process(python, "-P", peers.__file__, name, self.address, input, output, *labels)

    def rate(self, process: Process, output: str, events: int, seconds: float) -> float:
        """Records committed a second, from the first commit until `seconds` later or the stream's end."""
        process.wait_until(lambda: self.committed(output), "a first record")
        seen = [(time.perf_counter(), self.committed(output))]

        def done() -> bool:
            if (count := self.committed(output)) > seen[-1][1]:
                seen.append((time.perf_counter(), count))
            return count >= events or seen[-1][0] - seen[0][0] >= seconds

        process.wait_until(done, "the end of its input")
        if len(seen) < 2:
            raise PerceptideError("The whole stream went by in one step. Use a larger --scale.")
        return (seen[-1][1] - seen[0][1]) / (seen[-1][0] - seen[0][0])


def fill(producer: Producer, topic: str, path: Path, partitions: int = 1) -> None:
    with path.open("rb") as lines:
        for number, line in enumerate(lines):
            producer.produce(topic, line[:-1], b"%d" % number, partition=number % partitions)
            if number % 50_000 == 0:
                producer.flush()
    producer.flush()


def _quix_python() -> Path:
    """Quix Streams pins an older confluent-kafka, so it has an environment of its own."""
    folder = CACHE / "quix"
    if not (folder / "installed").exists():
        uv = (sys.executable, "-m", "uv", "--quiet")
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, str(folder)], check=True)
        subprocess.run([*uv, "pip", "install", "--python", str(folder), *QUIX_PACKAGES], check=True)
        (folder / "installed").touch()
    return folder / "bin" / "python"
