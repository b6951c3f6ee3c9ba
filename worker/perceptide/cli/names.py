"""Names of Kafka topics and groups, as options take them."""

import re
from typing import Any

import click


class KafkaName(click.ParamType):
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


TOPIC = KafkaName("topic", 249)
GROUP = KafkaName("group", 230)
"""A group's name is part of its lessons topic's name and of its members' ids."""
