"""`perceptide forget`: take labels back from a running group."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from perceptide.cli.connection import connection_options
from perceptide.cli.terminal import time_text
from perceptide.cli.values import GROUP, INPUT_FILE, MOMENT, unless_dash
from perceptide.clients.connection import Connection
from perceptide.errors import PerceptideError

if TYPE_CHECKING:
    from perceptide.log.forgetting import Outcome

WEEK_MILLISECONDS = 604_800_000


@click.command()
@click.option("--group", required=True, type=GROUP, help="The group that learned the labels.")
@click.option("--id", "ids", multiple=True, metavar="ID", help="The labels with this id. May be repeated.")
@click.option(
    "--ids",
    "id_file",
    type=INPUT_FILE,
    metavar="FILE",
    help="The labels with the ids in this file: one a line, or a table or events with an `id` field.",
)
@click.option("--labeller", metavar="NAME", help="The labels whose `labeller` is this.")
@click.option(
    "--since",
    type=MOMENT,
    help="The labels learned from then on: an ISO 8601 time, local unless it names a zone, or an age "
    "such as 2h.",
)
@click.option("--until", type=MOMENT, help="The labels learned up to then.")
@click.option("--erase", is_flag=True, help="Also remove their texts, and all other labels for those.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@connection_options
def command(
    group: str,
    ids: tuple[str, ...],
    id_file: Path | None,
    labeller: str | None,
    since: datetime | None,
    until: datetime | None,
    erase: bool,
    dry_run: bool,
    connection: Connection,
) -> None:
    """Take labels back, as if they had never come.

    A label must meet all of the conditions that are given. The group's workers go on meanwhile.
    """
    if not (ids or id_file or labeller or since or until):
        raise click.UsageError("Choose the labels with --id, --ids, --labeller, --since or --until.")
    if "" in ids or (labeller is not None and not labeller.strip()):
        raise click.UsageError("--id and --labeller must not be empty.")
    if since and until and since > until:
        raise click.UsageError("--since is later than --until.")

    import numpy as np

    from perceptide.clients.connect import connect
    from perceptide.events.decode import pack_json
    from perceptide.files.ids import read_ids
    from perceptide.log.forgetting import Selection, forget
    from perceptide.log.history import NEVER
    from perceptide.log.topic import existing_log
    from perceptide.text.identity import hash_ids

    names = [name.encode(errors="replace").decode() for name in ids]
    names += read_ids(unless_dash(id_file)) if id_file else []
    selection = Selection(
        np.unique(hash_ids(pack_json(names))) if names else None,
        labeller and labeller.strip(),
        int(since.timestamp() * 1000) if since else 0,
        int(until.timestamp() * 1000) if until else NEVER,
    )
    clients = connect(connection)
    with existing_log(clients, group) as lessons:
        outcome = forget(clients, lessons, selection, erase=erase, dry_run=dry_run)
        click.echo(f"{'Would forget' if dry_run else 'Forgot'} {_labels(outcome.forgotten)}.")
        if selection.ids is not None and (unknown := len(set(selection.ids.tolist()) - outcome.ids)):
            click.echo(
                f"The lessons log has no such label for {unknown:,} of the {len(selection.ids):,} ids."
            )
        if outcome.learned is not None:
            click.echo(f"The group's model has now learned {outcome.learned:,} events.")
            if erase:
                click.echo("\n".join(_erasure(outcome, lessons.admin.config(lessons.topic.name))))
    if outcome.older or outcome.may_be_older:
        raise PerceptideError(_too_old(outcome, selection.ids is None))


def _labels(count: int) -> str:
    return f"{count:,} label{'s' * (count != 1)}"


def _erasure(outcome: Outcome, config: Mapping[str, str]) -> Iterator[str]:
    yield "The texts are erased. Each worker deletes its older checkpoints now, or when it next starts."
    if not outcome.trimmed:
        yield "This user may not trim the lessons topic, so the texts are readable there until a worker does."
    closed = time_text(int(time.time() * 1000) + int(config.get("segment.ms", WEEK_MILLISECONDS)))
    yield (
        "The brokers' disks follow a segment at a time: the older segments within six minutes of the trim, "
        f"by Kafka's defaults. The newest is closed at the first write after {closed}, and goes with a trim "
        "after that: once --keep-lessons has passed, or as soon as `forget --erase --id` is run again."
    )
    yield "The input, label, output and dead-letter topics keep their records until those expire."


def _too_old(outcome: Outcome, may_narrow: bool) -> str:
    subject = "Some of the chosen labels may be"
    if outcome.older:
        subject = f"{outcome.older:,} of the chosen labels {'is' if outcome.older == 1 else 'are'}"
    return (
        f"{subject} older than the lessons log, which begins at {time_text(outcome.begins)}. The model keeps "
        f"what it learned from those.{' Add --since to choose only later ones.' * may_narrow} A label of "
        "null takes such a label out of the counts, while the input has its text. "
        "`run --keep-lessons forever` keeps all later labels within reach."
    )
