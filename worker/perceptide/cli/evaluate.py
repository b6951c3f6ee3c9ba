"""`perceptide evaluate`: how well the models do on a labelled file."""

from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from perceptide.cli.options import (
    as_flags,
    chosen_settings,
    input_flags,
    input_options,
    model_options,
    saved_model,
    window_options,
)
from perceptide.cli.terminal import json_line, printable
from perceptide.cli.values import INPUT_FILE, unless_dash
from perceptide.settings import InputSettings, WindowSettings

MATRIX_LABELS = 12
CONFUSIONS_LISTED = 10


def _only_as_flag(ctx: click.Context, param: click.Parameter, value: Path | None) -> Path | None:
    """Ignore a `state` from the environment or a config: it could score a model on its training file."""
    return value if ctx.get_parameter_source("state") is click.core.ParameterSource.COMMANDLINE else None


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option(
    "--test",
    type=click.Path(exists=True, path_type=Path),
    help="Learn FILE, then score this file without learning from it.",
)
@click.option(
    "--state",
    type=click.Path(path_type=Path),
    callback=_only_as_flag,
    help="Score FILE with this saved model, which learns nothing. Only the flag sets it.",
)
@click.option(
    "--passes",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="With --test: the most passes over FILE. It stops once a pass does not help.",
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
    state: Path | None,
    passes: int,
    peer_names: tuple[str, ...],
    as_json: bool,
    report: Path | None,
    model_choices: dict[str, Any],
    input_settings: InputSettings,
    window_settings: WindowSettings,
) -> None:
    """Score the models on a labelled file.

    Each event is predicted and then learned, as on a live stream, unless --test names held-out events or
    --state a saved model. A file that is sorted by label is shuffled first.
    """
    source = unless_dash(file)
    if state and (test or peer_names or passes > 1):
        raise click.UsageError(
            "With --state nothing learns, so it does not go with --test, --passes or --peer."
        )
    if passes > 1 and not test:
        raise click.UsageError(
            "--passes needs --test: a second pass would score events that were already learned."
        )
    if peer_names and model_choices.get("multi_label"):
        raise click.UsageError("A --peer takes one label an event, so it does not go with --multi-label.")
    if report:
        _check_report(report, source, test, state)

    from perceptide.evaluation.evaluate import Evaluation
    from perceptide.evaluation.report import render_report
    from perceptide.evaluation.trial import Peer
    from perceptide.model.model import Model

    try:
        peers = [Peer(name) for name in dict.fromkeys(peer_names)]
    except ValueError as error:
        raise click.UsageError(f"--peer {error}.") from error
    saved = saved_model(state) if state else None
    settings = chosen_settings(model_choices, saved.settings if saved else None, str(state))
    evaluation = Evaluation(
        saved or Model(settings), peers, input_settings, window_settings, outlook=bool(report)
    )
    if saved:
        figures = evaluation.as_saved(source) | {"passes": 0}
    else:
        figures = evaluation.held_out(source, test, passes) if test else evaluation.predict_then_learn(source)
    if report:  # First, since a reader such as `head` may cut the printing short.
        options = [
            as_flags(settings),
            *input_flags(input_settings),
            *(f"--peer {peer.name}" for peer in peers),
        ]
        options += [f"--passes {passes}"] * (passes > 1)
        report.write_text(render_report(figures, evaluation.model, " ".join(options)), encoding="utf-8")
    if as_json:
        click.echo(json_line(figures))
    else:
        _print_figures(figures)


def _check_report(report: Path, *inputs: Path | None) -> None:
    """Check the report's path before the work, so that a slip does not cost a long run."""
    if not report.parent.is_dir():
        raise click.UsageError(f"--report cannot be written: there is no folder {report.parent}.")
    if report.exists() and any(path and path.exists() and report.samefile(path) for path in inputs):
        raise click.UsageError(f"--report would overwrite the input {report}. Choose another name.")


def _print_figures(figures: dict[str, Any]) -> None:
    models, majority = figures["models"], figures["majority"]
    method = "each predicted, then learned"
    if not figures["passes"]:
        method = f"answered by a saved model that has learned {figures['learned']:,}"
    elif figures["test"]:
        method = f"held out, after learning {figures['learned']:,}"
    click.echo(f"{figures['events']:,} events with {len(figures['labels']):,} labels, {method}.")
    if figures["shuffled"]:
        click.echo("They were shuffled first, as `train` does: the file's order would give its labels away.")
    shares = {"accuracy": "accuracy", "macro_recall": "macro recall", "macro_f1": "macro F1"}
    if figures["multi_label"]:
        shares["micro_f1"] = "micro F1"
    rows = [["model", *shares.values(), "log loss", "calibration error"]]
    for name, scores in models.items():
        losses = map(_fixed, (scores["log_loss"], scores["calibration_error"]))
        rows.append([name, *(f"{scores[share]:.2%}" for share in shares), *losses])
    rows.append([f"majority baseline ({majority['label'] or 'no label'})", f"{majority['accuracy']:.2%}"])
    _print_table(rows)
    for name, scores in models.items():
        _print_table(_by_label(name, scores["labels"]))
        if not figures["multi_label"]:
            _print_table(_confusion(name, figures["labels"], scores["confusion"]))


def _by_label(name: str, labels: dict[str, dict[str, float]]) -> Iterable[list[str]]:
    yield [f"{name}, by label", "precision", "recall", "F1", "events"]
    for label, row in labels.items():
        shares = (f"{row[share]:.2%}" for share in ("precision", "recall", "f1"))
        yield [label, *shares, f"{row['support']:,}"]


def _confusion(name: str, labels: list[str], matrix: list[list[int]]) -> Iterable[list[str]]:
    """The matrix, or its largest mistakes where it would be too wide to read."""
    if len(labels) <= MATRIX_LABELS:
        rows = ([label, *(f"{count:,}" for count in row)] for label, row in zip(labels, matrix, strict=True))
        return [[f"{name}, truth \\ answer", *labels], *rows]
    mistakes = [
        (count, labels[truth], labels[guess])
        for truth, row in enumerate(matrix)
        for guess, count in enumerate(row)
        if count and truth != guess
    ]
    largest = sorted(mistakes, reverse=True)[:CONFUSIONS_LISTED]
    return [
        [f"{name}, most often confused", "taken for", "events"],
        *([truth, guess, f"{count:,}"] for count, truth, guess in largest),
    ]


def _fixed(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _print_table(rows: Iterable[list[str]]) -> None:
    """Print aligned rows. They are never cut to the terminal's width, so a pipe gets every figure whole."""
    from rich.cells import cell_len

    table = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip_longest(*table, fillvalue="")]
    click.echo()
    for number, (name, *values) in enumerate(table):
        line = name + " " * (widths[0] - cell_len(name))
        for value, width in zip(values, widths[1:], strict=False):
            line += " " * (width + 2 - cell_len(value)) + value
        click.secho(line, bold=number == 0)
