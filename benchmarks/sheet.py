"""One scenario's measurements, saved as they are made."""

import os
import platform
import statistics
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Self

import click
import orjson
import psutil

RATE = "events/s"
LIBRARIES = ("perceptide", "numba", "kafka-python", "confluent-kafka", "river", "vowpalwabbit")


@dataclass
class Sheet:
    path: Path
    method: str
    conditions: dict[str, str]
    units: dict[str, str] = field(default_factory=dict)
    values: dict[str, list[float]] = field(default_factory=dict)
    """By measure, one value a round."""
    bounds: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """For the measures that have a goal, the least and the most that meet it."""

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(path, **orjson.loads(path.read_bytes()))

    def add(
        self,
        name: str,
        value: float,
        unit: str = RATE,
        *,
        least: float | None = None,
        most: float | None = None,
    ) -> None:
        self._put(name, [*self.values.get(name, []), value], unit, least, most)

    def ratio(
        self, name: str, over: str, under: str, *, least: float | None = None, most: float | None = None
    ) -> None:
        """Of two measures, round by round."""
        ratios = [one / other for one, other in zip(self.values[over], self.values[under], strict=True)]
        self._put(name, ratios, "×", least, most)

    def median(self, name: str) -> float:
        return statistics.median(self.values[name])

    def verdict(self, name: str) -> str:
        if name not in self.bounds:
            return ""
        least, most = self.bounds[name]
        median = self.median(name)
        met = (least is None or median >= least) and (most is None or median <= most)
        goal = f"at most {most:g}" if least is None else f"at least {least:g}"
        return f"{goal}: {'met' if met else 'missed'}"

    def _put(
        self, name: str, values: list[float], unit: str, least: float | None, most: float | None
    ) -> None:
        self.values[name], self.units[name] = values, unit
        if (least, most) != (None, None):
            self.bounds[name] = (least, most)
        stored = {key: value for key, value in asdict(self).items() if key != "path"}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(orjson.dumps(stored, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        click.echo(
            f"  {name}: {', '.join(map(rounded, values))} {unit}  {self.verdict(name)}".rstrip(), err=True
        )


def rounded(value: float) -> str:
    """Three significant digits, which is more than repeats on a shared machine."""
    short = float(f"{value:.3g}")
    return f"{short:,.0f}" if abs(short) >= 100 else f"{short:g}"


def conditions(options: str, sources: dict[str, Path]) -> dict[str, str]:
    return {
        "options": options,
        "hardware": f"{_processor()}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB",
        "software": ", ".join(
            [
                platform.system(),
                f"Python {platform.python_version()}",
                *(f"{name} {version(name)}" for name in LIBRARIES),
            ]
        ),
        "inputs": f"tweets from `{sources['tweets'].name}`",
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    return next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
