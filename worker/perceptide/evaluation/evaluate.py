"""From labelled files to figures."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptide.engine.prepare import Preparer
from perceptide.errors import PerceptideError
from perceptide.evaluation.outlook import more_labels
from perceptide.evaluation.training import held_back_from, reading, rehearse
from perceptide.evaluation.trial import Peer, Trial
from perceptide.files.blocks import source_name
from perceptide.files.reading import read_records
from perceptide.files.spool import Spool, open_spool
from perceptide.files.summary import Summary
from perceptide.labels.archive import Archive
from perceptide.log.replica import Replica
from perceptide.model.examples import Examples
from perceptide.model.model import Model
from perceptide.model.online import REPEATS
from perceptide.settings import TAKEN_BACK, InputSettings, ModelSettings, WindowSettings, fold_label, names_in
from perceptide.text.content import pack

EXAMPLES_A_BATCH = 1000
"""Each example holds three probabilities for every label, so this bounds memory."""
LEAST_KAPPA = 0.03
"""Cohen's kappa between neighbouring labels, above which a file counts as grouped by label."""


class Evaluation:
    """Scores a model and its peers. Every method returns the figures, and leaves its model in `model`."""

    def __init__(
        self,
        model: Model,
        peers: Sequence[Peer],
        input: InputSettings,
        window: WindowSettings,
        *,
        outlook: bool = False,
    ) -> None:
        """With `outlook`, the training file gets one more pass, to tell if more labels would help."""
        self._has_outlook = outlook
        self._more_labels: dict[str, Any] | None = None
        self._read: list[dict[str, Any]] = []
        self.model, self._peers, self._input, self._window = model, peers, input, window

    def predict_then_learn(self, file: Path | None) -> dict[str, Any]:
        """Predict and then learn each event: in the file's order, unless that would give the labels away."""
        with open_spool() as spool:
            shuffled = self._spool(file, spool)
            spool.arrange(shuffled=shuffled)
            _check_any(file, spool.size)
            with reading(spool) as read:
                trial = Trial(self.model, self._peers, read(0, spool.size), learn=True)
        return self._figures(file, trial) | {"shuffled": shuffled, "curves": trial.curves()}

    def held_out(self, file: Path | None, test: Path, passes: int) -> dict[str, Any]:
        """Learn `file` in its own order, and score `test`."""
        with open_spool() as spool:
            is_grouped = self._spool(file, spool)
            spool.arrange(shuffled=False)
            _check_any(file, spool.size)
            with reading(spool) as read:
                held_back = held_back_from(spool)
                first = Trial(self.model, self._peers, read(0, held_back), learn=True)
                # The end of a file that is grouped by label cannot judge a pass.
                self.model, _ = rehearse(self.model, read, held_back, spool.size, 1 if is_grouped else passes)
                first.score(self.model, read(held_back, spool.size))
                for _ in range(passes - 1 if self._peers else 0):
                    first.teach_peers(self.model, read(0, spool.size))
        curves = {} if is_grouped else first.curves()
        return self.as_saved(test) | {"file": _name(file), "passes": passes, "curves": curves}

    def as_saved(self, test: Path | None) -> dict[str, Any]:
        """Score `test`, and learn nothing."""
        batches = filter(len, (_standing(examples) for _, examples in self._labelled(test)))
        trial = Trial(self.model, self._peers, batches, learn=False)
        _check_any(test, trial.events)
        return self._figures(test, trial) | {"test": _name(test)}

    def _figures(self, file: Path | None, trial: Trial) -> dict[str, Any]:
        return {
            "file": _name(file),
            "test": None,
            "passes": 1,
            "shuffled": False,
            "multi_label": self.model.settings.multi_label,
            "learned": self.model.learned,
            "drifts": self.model.drifts,
            **trial.figures(),
            "curves": {},
            "more_labels": self._more_labels,
            "read": self._read,
        }

    def _spool(self, file: Path | None, spool: Spool) -> bool:
        """Fill the spool. Returns whether the labels come in groups, as in a sorted sheet."""
        counts: Counter[str] = Counter()
        last: list[str] = []
        repeats = 0
        for ids, examples in self._labelled(file):
            spool.add(ids, examples, range(len(examples)), {})
            distinct, codes = examples.labels
            leading = [fold_label(min(names_in(one), default="")) for one in distinct]
            labels = list(map(leading.__getitem__, codes.tolist()))
            counts.update(labels)
            repeats += sum(one == other for one, other in pairwise(last + labels))
            last = labels[-1:]
        if self._has_outlook:
            self._more_labels = more_labels(spool, self.model.settings)
        return bool(counts) and _is_grouped(counts, repeats)

    def _labelled(self, path: Path | None) -> Iterator[tuple[list[str | None], Examples]]:
        """The ids and examples of the file's labels, as `pipe` would learn them or take them back."""
        summary, labelled = Summary(source_name(path)), 0
        is_news = _without_repeats(self.model.settings)
        with closing(Archive()) as archive:
            preparer = Preparer(Replica(self.model), self._input, self._window, archive)
            batches = map(
                partial(preparer.prepare, encode=False), read_records(path, self._input, progress=True)
            )
            for batch in summary.watch(chain(batches, archive.give_up())):
                ids = iter(() if batch.has_waited else batch.id_strings())
                for piece, _ in () if batch.has_waited else batch.pieces:
                    rows, own_ids = is_news(piece), list(islice(ids, len(piece)))
                    labelled += len(rows)
                    for start in range(0, len(rows), EXAMPLES_A_BATCH):
                        some = rows[start : start + EXAMPLES_A_BATCH]
                        span = piece.cut(some[0], some[-1] + 1)
                        yield [own_ids[row] for row in some], span.take(some - some[0])
        set_aside = [
            {"reason": cause.value, "count": count, "first": summary.explain(cause)}
            for cause, count in summary.dead.most_common()
        ]
        counts = {"records": summary.records, "labelled": labelled, "skipped": summary.skipped.total()}
        self._read.append({"file": _name(path), **counts, "set_aside": set_aside})


def _check_any(path: Path | None, labels: int) -> None:
    if not labels:
        raise PerceptideError(
            f"No event in {source_name(path)} has a label, so there is nothing to score. "
            "Name the labels' field with --label-field."
        )


def _without_repeats(settings: ModelSettings) -> Callable[[Examples], NDArray[np.intp]]:
    """A function that gives the labelled rows that are no repeats, by the ledger of a textless model."""
    model = Model(ModelSettings(settings.labels, settings.multi_label, renamed=settings.renamed))

    def rows_of(examples: Examples) -> NDArray[np.intp]:
        blank = Examples(pack([b""] * len(examples)), examples.labels, {}, examples.keys)
        return np.flatnonzero(examples.labels.given() & (model.run(blank).verdicts["effect"] != REPEATS))

    return rows_of


def _standing(examples: Examples) -> Examples:
    """The examples, less those that only take a label back."""
    if TAKEN_BACK not in examples.labels.distinct:
        return examples
    return examples.take(np.flatnonzero(examples.labels.codes != examples.labels.distinct.index(TAKEN_BACK)))


def _is_grouped(counts: Counter[str], repeats: int) -> bool:
    """Whether a label repeats the one before clearly more often than it would in a shuffled file."""
    pairs = counts.total() - 1
    by_chance = sum(count * (count - 1) for count in counts.values()) / (pairs + 1)
    room = pairs - by_chance
    spread = (by_chance * room / max(pairs, 1)) ** 0.5
    return repeats - by_chance > max(LEAST_KAPPA * room, 3 * spread)


def _name(path: Path | None) -> str:
    """A file's name without its folders, which a report's readers need not see, and fit for JSON."""
    return source_name(path and Path(path.resolve().name)).encode(errors="replace").decode()
