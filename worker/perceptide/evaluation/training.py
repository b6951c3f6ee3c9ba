"""Learning labelled files for `train`: in a shuffled order, with an estimate of how well that went."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from perceptide.engine.prepare import Preparer
from perceptide.errors import PerceptideError
from perceptide.evaluation.trial import Trial
from perceptide.events.batch import LEARNED, Status
from perceptide.files.blocks import source_name
from perceptide.files.progress import progress_bar
from perceptide.files.reading import read_records
from perceptide.files.spool import Spool, open_spool
from perceptide.files.summary import Summary
from perceptide.log.replica import Replica
from perceptide.model.examples import Examples
from perceptide.model.model import Model
from perceptide.settings import InputSettings, WindowSettings

log = structlog.get_logger()

FEWEST_SCORED = 20

Read = Callable[[int, int], Iterator[Examples]]
"""A function that gives a spool's examples from one position up to another."""


class Trained(NamedTuple):
    model: Model
    passes: int
    estimate: dict[str, Any] | None
    """The figures of a `Trial` on texts that the model had not met. None if there are too few."""


def train(model: Model, files: Sequence[Path | None], passes: int, input: InputSettings) -> Trained:
    """Teach `model` the files' current labels. The result's model may be a copy, which is the one to keep."""
    with open_spool() as spool:
        _fill(spool, model, files, input)
        if not model.learned:
            return _teach(model, spool, passes)
        # The model may know these texts already, so only a new one can tell how well it does on others.
        estimate = _teach(Model(model.settings), spool, 1).estimate
        return _teach(model, spool, passes)._replace(estimate=estimate)


def rehearse(model: Model, read: Read, learned: int, unseen: int, passes: int) -> tuple[Model, int]:
    """Go over the first `learned` examples again, for as long as that clearly helps on those up to `unseen`.

    Returns the best model, and how many passes it has had.
    """

    def score(candidate: Model) -> float:
        trial = Trial(candidate, [], read(learned, unseen), learn=False)
        return trial.figures()["models"]["blend"]["micro_f1"]

    if passes == 1 or unseen - learned < FEWEST_SCORED:
        return model, 1
    best = score(model)
    for done in range(1, passes):
        candidate = model.with_settings(model.settings)
        for examples in read(0, learned):
            candidate.run(examples, rehearsal=True)
        # A gain of an answer or two is chance.
        if (reached := score(candidate)) < best + 0.15 / (unseen - learned) ** 0.5:
            return model, done
        model, best = candidate, reached
    return model, passes


def held_back_from(spool: Spool) -> int:
    """Where the validation set begins: the last fifth of the distinct texts, which judges further passes."""
    return spool.distinct * 4 // 5


@contextmanager
def reading(spool: Spool) -> Iterator[Read]:
    """Give a function that reads the spool, under a progress bar that shows how far the pass has come."""

    def next_of(batches: Iterator[Examples]) -> Examples | None:
        if examples := next(batches, None):
            _ = examples.features
        return examples

    # The next batch is read and tokenised while the model, which needs no GIL, learns this one.
    with progress_bar("learning", spool.size, wanted=True) as show_progress, ThreadPoolExecutor(1) as ahead:

        def read(start: int, stop: int) -> Iterator[Examples]:
            batches = spool.examples(start, stop)
            coming = ahead.submit(next_of, batches)
            while examples := coming.result():
                coming = ahead.submit(next_of, batches)
                yield examples
                show_progress(start := start + len(examples))

        yield read


def _teach(model: Model, spool: Spool, passes: int) -> Trained:
    held_back = held_back_from(spool)
    with reading(spool) as read:
        for examples in read(0, held_back):
            model.learn(examples)
        model, passes = rehearse(model, read, held_back, spool.distinct, passes)
        trial = Trial(model, [], read(held_back, spool.distinct), learn=True)
        for examples in read(spool.distinct, spool.size):
            model.learn(examples)
    return Trained(model, passes, trial.figures() if trial.events >= FEWEST_SCORED else None)


def _fill(spool: Spool, model: Model, files: Sequence[Path | None], input: InputSettings) -> None:
    preparer = Preparer(Replica(model), input, WindowSettings())
    for path in files:
        summary = Summary(name := source_name(path).encode(errors="replace").decode())
        for batch in summary.watch(map(preparer.check, read_records(path, input, progress=True))):
            ids, rows = batch.id_strings(), batch.rows(Status.UNLABELLED, *LEARNED).tolist()
            late = {row: (name, batch.offsets[row]) for row in batch.rows(Status.LATE_LABEL).tolist()}
            spool.add(ids, batch.examples, rows, late)
            spool.delete(ids[row] for row, kind in batch.skipped.items() if kind == "delete" and ids[row])
    spool.arrange(shuffled=True)
    unmatched, source, line = spool.unmatched()
    if unmatched:
        log.warning(f"Set aside {unmatched:,} labels whose id no text has", file=source, first_line=line)
    if not spool.size:
        raise PerceptideError(
            f"No text in {', '.join(map(source_name, files))} has a label, so there is nothing to learn. "
            "Name their fields with --text-field and --label-field."
        )
