"""From labelled files to figures."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from perceptide.engine.engine import Engine
from perceptide.errors import PerceptideError
from perceptide.evaluation.peer import Peer
from perceptide.evaluation.trial import Trial
from perceptide.files.blocks import source_name
from perceptide.files.reading import read_records
from perceptide.files.summary import Summary
from perceptide.model.examples import Examples
from perceptide.model.model import Model
from perceptide.settings import InputSettings, WindowSettings

EXAMPLES_A_RUN = 1000
"""Each example holds three probabilities for every label, so this bounds memory."""


def evaluate(
    model: Model,
    peers: Sequence[Peer],
    file: Path | None,
    test: Path | None,
    passes: int,
    input: InputSettings,
    window: WindowSettings,
) -> dict[str, Any]:
    """The figures of the first pass over `file`, or with `test`, those of that file after all passes."""

    def run(path: Path | None, *, learn: bool, report: bool = True) -> Trial:
        summary = Summary(source_name(path))
        # Each pass has a window of its own, which would otherwise take its events for repeats.
        trial = Trial(
            model, peers, _labelled(Engine(model, input, window), path, input, summary), learn=learn
        )
        summary.check()
        if report:
            summary.report()
        if not trial.events:
            raise PerceptideError(
                f"No event in {source_name(path)} has a label, so there is nothing to score. "
                "Name the labels' field with --label-field."
            )
        return trial

    first = run(file, learn=True)
    for _ in range(passes - 1):
        run(file, learn=True, report=False)
    scored = run(test, learn=False) if test else first
    return {
        "file": _name(file),
        "test": test and _name(test),
        "passes": passes,
        "multi_label": model.settings.multi_label,
        "learned": model.learned,
        "drifts": model.drifts,
        **scored.figures(),
        "curves": first.curves(),
    }


def _name(path: Path | None) -> str:
    """Without its folders, which a report's readers need not see, and fit for JSON whatever its bytes."""
    return source_name(path and Path(path.resolve().name)).encode(errors="replace").decode()


def _labelled(
    engine: Engine, path: Path | None, input: InputSettings, summary: Summary
) -> Iterator[Examples]:
    for records in read_records(path, input, progress=True):
        batch = engine.prepare(records)
        summary.add(records, batch.dead, batch.skipped)
        texts, labels, attributes = batch.examples.texts, batch.examples.labels, batch.examples.attributes
        labelled = (row for row, label in enumerate(labels) if label is not None)
        while rows := list(islice(labelled, EXAMPLES_A_RUN)):
            yield Examples(
                [texts[row] for row in rows],
                [labels[row] for row in rows],
                {place: attributes[row] for place, row in enumerate(rows) if row in attributes},
            )
