"""`perceptide publish`: make a saved model a group's model, or change the one that it has."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perceptide.cli.connection import connection_options
from perceptide.cli.options import as_flags, model_options
from perceptide.cli.terminal import label_list, printable
from perceptide.cli.values import GROUP, MOMENT
from perceptide.clients.connection import Connection
from perceptide.settings import MAX_LABEL_BYTES, fold_label

if TYPE_CHECKING:
    from perceptide.model.model import Model


def _renames(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for pair in pairs:
        old, _, new = map(str.strip, pair.partition("="))
        if not old or not new or len(new.encode(errors="replace")) > MAX_LABEL_BYTES:
            raise click.BadParameter(f"{pair!r} is not OLD=NEW, with names of 1 to {MAX_LABEL_BYTES} bytes.")
        if fold_label(old) in map(fold_label, renames):
            raise click.BadParameter(f"{old!r} is renamed twice.")
        renames[old] = new
    return renames


@click.command()
@click.option(
    "--state",
    type=click.Path(path_type=Path),
    help="A state folder, or a file that Classifier.save wrote. [default: the group's current model]",
)
@click.option("--group", required=True, type=GROUP, help="The group of workers that takes up the model.")
@click.option(
    "--at",
    type=MOMENT,
    help="Roll back to this moment: an ISO 8601 time, local unless it names a zone, or an age such as 2h.",
)
@click.option(
    "--rename",
    multiple=True,
    metavar="OLD=NEW",
    callback=_renames,
    help="Rename a label, or merge it into one that exists. May be repeated.",
)
@click.option("--drop", multiple=True, metavar="LABEL", help="Remove a label. May be repeated.")
@click.option("--force", is_flag=True, help="Publish although learned labels, or all of them, are lost.")
@connection_options
@model_options
def command(
    state: Path | None,
    group: str,
    at: datetime | None,
    rename: dict[str, str],
    drop: tuple[str, ...],
    force: bool,
    connection: Connection,
    model_choices: dict[str, Any],
) -> None:
    """Make a saved model the group's model, or change its labels or settings."""
    if not (state or at or model_choices or rename or drop):
        raise click.UsageError("Name a model with --state or --at, or a change such as --rename or --memory.")
    if at and state and not state.is_dir():
        raise click.UsageError("With --at, --state must be a folder of checkpoints, or be left out.")
    if both := set(map(fold_label, drop)) & set(map(fold_label, [*rename, *rename.values()])):
        raise click.UsageError(f"The label {min(both)!r} is in both --rename and --drop.")

    from perceptide.clients.connect import connect
    from perceptide.log.publish import Request, publish
    from perceptide.model.changes import Changes
    from perceptide.state.folder import StateFolder

    def announce(before: Model | None, after: Model) -> None:
        click.echo("\n".join(map(printable, _differences(before, after))))

    folder = StateFolder(state) if state else None
    request = Request(group, folder, at, Changes(model_choices, rename, drop), force)
    model = publish(connect(connection), request, announce)
    click.echo(f"Published a model that has learned {model.learned:,} events to the group {group}.")


def _differences(before: Model | None, after: Model) -> Iterator[str]:
    for name, model in ("The group's model", before), ("The new model", after):
        if model is None:
            yield "The group has no model yet, or none that can be read."
            continue
        yield f"{name} has learned {model.learned:,} events, with {as_flags(model.settings)}."
        yield f"  Labels: {label_list(model.label_counts)}"
    old, new = before.label_counts if before else {}, after.label_counts
    for change, one, other in ("go", old, new), ("come", new, old):
        if before and (labels := {label: count for label, count in one.items() if label not in other}):
            yield f"Labels that {change}: {label_list(labels)}"
    if before and before.learned > after.learned:
        yield f"That is {before.learned - after.learned:,} events fewer."
