"""`perceptide publish`: make a saved model a group's model."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from perceptide.cli.connection import connection_options
from perceptide.cli.names import GROUP
from perceptide.cli.options import model_options, saved_state_option
from perceptide.cli.values import DURATION
from perceptide.kafka.clients.connection import Connection


def _moment(ctx: click.Context, param: click.Parameter, value: str | None) -> datetime | None:
    if value is None:
        return None
    try:
        if value[-1:].islower():
            return datetime.now(UTC) - timedelta(seconds=DURATION.convert(value, param, ctx))
        return datetime.fromisoformat(value).astimezone(UTC)
    except (ValueError, OverflowError, click.BadParameter):
        raise click.BadParameter(
            f"{value!r} is neither a time such as 2027-01-31T14:00Z nor an age such as 2h."
        ) from None


@click.command()
@saved_state_option
@click.option("--group", required=True, type=GROUP, help="The group of workers that takes up the model.")
@click.option(
    "--at",
    metavar="TIME",
    callback=_moment,
    help="Roll back to the newest checkpoint written by then: an ISO 8601 time, local unless it names a "
    "zone, or an age such as 2h.",
)
@connection_options
@model_options
def command(
    state: Path, group: str, at: datetime | None, connection: Connection, model_choices: dict[str, Any]
) -> None:
    """Make a saved model the group's model: a warm start, a rollback, or new settings."""
    from perceptide.kafka.clients.connect import connect
    from perceptide.kafka.publish import publish
    from perceptide.state.folder import StateFolder

    model = publish(connect(connection), group, StateFolder(state), at, model_choices)
    click.echo(f"Published a model that has learned {model.learned:,} events to the group {group}.")
