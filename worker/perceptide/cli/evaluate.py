"""`perceptide evaluate`: how well the models do on a labelled file."""

from pathlib import Path
from typing import Any

import click

from perceptide.cli.options import input_options, model_options, window_options
from perceptide.cli.terminal import json_line
from perceptide.settings import InputSettings, ModelSettings, WindowSettings


@click.command()
@click.argument("file", type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.option(
    "--test",
    type=click.Path(exists=True, path_type=Path),
    help="Learn FILE, then score this file without learning from it.",
)
@click.option(
    "--passes",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="With --test: how often FILE is learned.",
)
@click.option(
    "--peer",
    "peer_names",
    multiple=True,
    metavar="NAME",
    help="A River classifier to score as well, such as river.naive_bayes.MultinomialNB.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, readable=False, writable=True, path_type=Path),
    help="Also write them to this file, as an HTML page with plots.",
)
@model_options
@input_options
@window_options
def command(
    file: Path,
    test: Path | None,
    passes: int,
    peer_names: tuple[str, ...],
    as_json: bool,
    report: Path | None,
    model_choices: dict[str, Any],
    input_settings: InputSettings,
    window_settings: WindowSettings,
) -> None:
    """Score the models on a labelled file.

    Each event is predicted and then learned, as on a live stream, unless --test names held-out events.
    """
    source = None if str(file) == "-" else file
    settings = ModelSettings(**model_choices)
    if passes > 1 and not test:
        raise click.UsageError(
            "--passes needs --test: a second pass would score events that were already learned."
        )
    if passes > 1 and not (source and (source.is_file() or source.is_dir())):
        raise click.UsageError("--passes needs a file that can be read again, not a pipe.")
    if peer_names and settings.multi_label:
        raise click.UsageError("A --peer takes one label an event, so it does not go with --multi-label.")
    if report:
        _check_report(report, source, test)

    from perceptide.cli.figures import print_figures
    from perceptide.evaluation.evaluate import evaluate
    from perceptide.evaluation.peer import Peer
    from perceptide.evaluation.report import render_report
    from perceptide.model.model import Model

    try:
        peers = [Peer(name) for name in dict.fromkeys(peer_names)]
    except ValueError as error:
        raise click.UsageError(f"--peer {error}.") from error
    model = Model(settings)
    figures = evaluate(model, peers, source, test, passes, input_settings, window_settings)
    if report:  # First, since a reader such as `head` may cut the printing short.
        report.write_text(render_report(figures, model), encoding="utf-8")
    if as_json:
        click.echo(json_line(figures))
    else:
        print_figures(figures)


def _check_report(report: Path, *inputs: Path | None) -> None:
    """Before the work, so that a slip does not cost a long run."""
    if not report.parent.is_dir():
        raise click.UsageError(f"--report cannot be written: there is no folder {report.parent}.")
    if report.exists() and any(path and report.samefile(path) for path in inputs):
        raise click.UsageError(f"--report would overwrite the input {report}. Choose another name.")
