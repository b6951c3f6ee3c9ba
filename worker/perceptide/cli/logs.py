"""Logs go to standard error: readable lines by default, or one JSON object a line."""

import sys
from collections.abc import MutableMapping
from typing import Any

import click

from perceptide.cli.terminal import printable, printable_lines


def log_options() -> list[click.Option]:
    return [
        click.Option(
            ["--log-format"],
            type=click.Choice(["text", "json"]),
            default="text",
            show_default=True,
            help="How logs are written to standard error.",
        ),
        click.Option(
            ["--log-level"],
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
            default="info",
            show_default=True,
            help="The least serious log line to show.",
        ),
    ]


def configure_logs(format: str, level: str) -> None:
    import logging

    import structlog

    stamps: list[Any] = [structlog.processors.add_log_level, structlog.processors.format_exc_info]
    if format == "json":
        stamps.append(structlog.processors.TimeStamper("iso"))
        render: list[Any] = [structlog.processors.JSONRenderer()]
    else:
        stamps.append(structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False))
        render = [_make_printable, structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), sort_keys=False)]

    # Standard error is looked up for each line, because a progress bar swaps it while it is on show.
    structlog.configure(
        processors=[*stamps, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )

    # Libraries stay at warnings whatever the level: below that, Kafka clients print settings and records.
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*stamps, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    handler.setLevel(logging.ERROR if level == "error" else logging.WARNING)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def _make_printable(_logger: Any, _method: str, entry: MutableMapping[str, Any]) -> dict[str, Any]:
    safe = {key: printable(value) if isinstance(value, str) else value for key, value in entry.items()}
    if "exception" in entry:
        safe["exception"] = printable_lines(entry["exception"])
    return safe
