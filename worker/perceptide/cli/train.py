"""`perceptide train`: learn labelled files, and save the model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perceptide.cli.options import chosen_settings, input_options, model_options
from perceptide.cli.terminal import label_list, printable
from perceptide.cli.values import INPUT_FILE, unless_dash
from perceptide.settings import InputSettings

if TYPE_CHECKING:
    from perceptide.evaluation.training import Trained


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT_FILE)
@click.option(
    "--state",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to save the model in. One that is there already learns on.",
)
@click.option(
    "--passes",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="The most passes over the files. It stops once a pass does not help.",
)
@model_options
@input_options
def command(
    files: tuple[Path, ...],
    state: Path,
    passes: int,
    model_choices: dict[str, Any],
    input_settings: InputSettings,
) -> None:
    """Learn labelled files in a fixed, shuffled order, and save the model.

    Each FILE is read as `pipe` reads it. A label may stand anywhere in any of them, and an event's last
    label counts.
    """
    from perceptide.evaluation.training import train
    from perceptide.model.model import Model
    from perceptide.state.folder import StateFolder

    folder = StateFolder(state)
    with folder.lock():
        saved = folder.load()
        settings = chosen_settings(model_choices, saved.model.settings if saved else None, str(state))
        model = saved.model if saved else Model(settings)
        before = model.learned
        trained = train(model, list(map(unless_dash, files)), passes, input_settings)
        with trained.model.freeze() as frozen:
            folder.save(frozen, window=folder.window(saved) if saved else None)
    click.echo("\n".join(map(printable, _lines(trained, before, passes, state))))


def _lines(trained: Trained, before: int, passes: int, state: Path) -> Iterator[str]:
    model, estimate = trained.model, trained.estimate
    earlier = f", on top of {before:,}" if before else ""
    yield f"Learned {model.learned - before:,} events{earlier}, and saved the model in {state}."
    yield f"Labels: {label_list(model.label_counts)}."
    if passes > 1:
        yield f"Passes that helped: {trained.passes} of {passes}."
    if estimate is None:
        yield "There are too few different texts to estimate its accuracy."
        return
    blend, events = estimate["models"]["blend"], estimate["events"]
    # Agresti and Coull's 95% interval, which stays honest near 100%.
    centre = (blend["accuracy"] * events + 2) / (events + 4)
    margin = 200 * (centre * (1 - centre) / (events + 4)) ** 0.5
    yield (
        f"Estimated accuracy{' from these files alone' if before else ''}: {blend['accuracy']:.1%} "
        f"± {margin:.1f}, on {events:,} texts that it had not yet learned."
    )
    if model.settings.multi_label:
        yield f"That counts only whole sets of labels as right. Micro F1: {blend['micro_f1']:.1%}."
    yield f"The commonest answer alone gets {estimate['majority']['accuracy']:.1%}."
