"""The kinds of value that options take: sizes, durations, addresses, names and files."""

import math
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

MAX_SECONDS = 100 * 365 * 86400


class Quantity(click.ParamType):
    """A number that is not negative, with an optional unit."""

    def __init__(self, name: str, units: dict[str, float], example: str, limit: float, kind: type) -> None:
        self.name, self.units, self.example, self.limit, self.kind = name, units, example, limit, kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", str(value).strip().lower(), re.ASCII)
        if not match or match[2] not in self.units:
            self.fail(f"{value!r} is not a {self.name} such as {self.example}.", param, ctx)
        amount = float(match[1]) * self.units[match[2]]
        if amount > self.limit:
            self.fail(f"{value!r} is too large.", param, ctx)
        return self.kind(amount)


class Retention(click.ParamType):
    """A duration, or "forever"."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        is_forever = value == math.inf or str(value).strip().lower() == "forever"
        return math.inf if is_forever else DURATION.convert(value, param, ctx)


class Moment(click.ParamType):
    """An ISO 8601 time, local unless it names a zone, or an age."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            if (text := str(value).strip())[-1:].islower():
                return datetime.now(UTC) - timedelta(seconds=DURATION.convert(text, param, ctx))
            return datetime.fromisoformat(text).astimezone(UTC)
        except ValueError, OverflowError, click.BadParameter:
            self.fail(
                f"{value!r} is neither a time such as 2027-01-31T14:00Z nor an age such as 2h.", param, ctx
            )


class Address(click.ParamType):
    """HOST:PORT as a pair. An IPv6 host stands in brackets, and a missing host means loopback."""

    name = "host:port"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, int]:
        if isinstance(value, tuple):
            return value
        match = re.fullmatch(r"(?:(?:\[([\w:.%]+)\]|([\w.-]*)):)?(\d{1,5})", value.strip(), re.ASCII)
        if not match or int(match[3]) > 65535:
            self.fail(f"{value!r} is not an address such as 127.0.0.1:8080.", param, ctx)
        return match[1] or match[2] or "127.0.0.1", int(match[3])


class Names(click.ParamType):
    """Names between commas. A list from a config file is taken as it is, so its names may hold commas."""

    name = "a,b,c"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, ...]:
        names = value.split(",") if isinstance(value, str) else value
        return tuple(name.strip() for name in names if name.strip())


class KafkaName(click.ParamType):
    """The name of a Kafka topic or group."""

    def __init__(self, name: str, longest: int) -> None:
        self.name, self.longest = name, longest

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(rf"[\w.-]{{1,{self.longest}}}", value, re.ASCII) or value in (".", ".."):
            self.fail(
                f"{value!r} is no {self.name} name: use up to {self.longest} of a-z, A-Z, 0-9 and ._-",
                param,
                ctx,
            )
        return str(value)


_BYTE_UNITS: dict[str, float] = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "ib")
}
_TIME_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}

SIZE = Quantity("size", _BYTE_UNITS, "512MB or 2GB", 2**60, int)
DURATION = Quantity("duration", _TIME_UNITS, "30, 30s, 5m, 1h or 7d", MAX_SECONDS, float)
RETENTION = Retention()
MOMENT = Moment()
ADDRESS = Address()
NAMES = Names()
TOPIC = KafkaName("topic", 249)
GROUP = KafkaName("group", 230)
"""A group's name is part of its lessons topic's name and of its members' ids."""
INPUT_FILE = click.Path(exists=True, allow_dash=True, path_type=Path)


def unless_dash(path: Path | None) -> Path | None:
    """`path`, or None if it is "-", which stands for standard input or output."""
    return None if str(path) == "-" else path


def size_text(size: float) -> str:
    """A size as a person would write it, in the units that `SIZE` reads."""
    for unit in ("B", "kB", "MB"):
        if size < 1024:
            return f"{size:.4g}{unit}"
        size /= 1024
    return f"{size:.4g}GB"
