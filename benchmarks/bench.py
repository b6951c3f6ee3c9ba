"""What every scenario is given: sizes, inputs, and a broker that starts when it is first needed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.cluster import Cluster
from benchmarks.inputs import Stream
from benchmarks.processes import PERCEPTIDE, timed
from perceptide.broker.server import Broker
from perceptide.settings import MEGABYTE, ModelSettings

BACKLOG = 2_000_000
FILLS_THE_TABLE = 1_000_000
"""Events of new words that bring several times the features that the default --memory holds."""

MEMORY_GOAL = ModelSettings.memory / MEGABYTE + 400


@dataclass
class Bench:
    sources: dict[str, Path]
    """Labelled files by kind of text. There is always one of "tweets"."""
    rounds: int
    scale: float
    folder: Path
    cleanup: ExitStack

    def in_turn[T](self, *contenders: T) -> Iterator[T]:
        """Each once a round, so that a slow spell of the machine falls on all alike."""
        for _ in range(self.rounds):
            yield from contenders

    def stream(self, kind: str, events: int, **shape: int) -> Stream:
        return Stream(self.sources[kind], self.scaled(events), **shape)

    def new_words(self, events: int) -> Stream:
        return Stream(None, self.scaled(events))

    def scaled(self, events: int) -> int:
        return max(100, round(events * self.scale))

    def seconds(self, seconds: float) -> float:
        return max(1, seconds * self.scale)

    @cached_property
    def cluster(self) -> Cluster:
        os.environ.setdefault("JDK_JAVA_OPTIONS", "-Xms1g")  # The heap with which Kafka's own script starts.
        prompt_deletion = {"log.segment.delete.delay.ms": "100", "log.initial.task.delay.ms": "100"}
        broker = self.cleanup.enter_context(Broker(self.folder / "broker", properties=prompt_deletion))
        return self.cleanup.enter_context(closing(Cluster(broker.address, self.folder)))

    @cached_property
    def trained_state(self) -> Path:
        """A state folder whose model has learned 50,000 tweets. Scenarios must not teach it more."""
        timed(*PERCEPTIDE, "pipe", self.stream("tweets", 50_000).jsonl(), "--state", self.folder / "trained")
        return self.folder / "trained"

    @cached_property
    def full_state(self) -> Path:
        """A state folder whose model has filled its table. Scenarios must not change it."""
        timed(*PERCEPTIDE, "pipe", self.new_words(FILLS_THE_TABLE).jsonl(), "--state", self.folder / "full")
        return self.folder / "full"
