"""The model that the worker, `pipe` and `Classifier` all run."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import orjson
import xxhash

from perceptide.compiled import Array
from perceptide.errors import PerceptideError
from perceptide.model import blend, discriminant, explaining, online, start
from perceptide.model.examples import CodedLabels, Examples
from perceptide.model.labels import Labels
from perceptide.model.layout import BLOCK, MATCH, NONE, SECTIONS, SPELLING, UNLABELLED, WORK, Table, as_bytes
from perceptide.model.ledger import look_up, new_ledger, record_all, renumbered
from perceptide.model.online import MODELS, VERDICT, Answers, Events, Rules, Scratch
from perceptide.model.rebuilding import read_table, resized
from perceptide.model.single import LONGEST_SINGLE_TEXT, SingleEvent
from perceptide.model.table import BYTES_A_BLOCK, new_table, with_slots_for
from perceptide.model.undo import Frozen, UndoRecord, discriminants_of, recording, revert
from perceptide.settings import MAX_LABELS, MEGABYTE, Label, ModelSettings, fold_label
from perceptide.text.encoder import encoder_with
from perceptide.text.features import most_features, spell
from perceptide.text.words import in_words, words_of

MODEL_VERSION = 2
"""This number changes whenever the same lessons would give another model."""

_BLOCKS_A_SCAN = 1 << 17
_RESERVED_AT_ONCE = 1 << 17
_CHECKPOINT_SECONDS = 10


class Model:
    """The learners and their blend. Every method may be called from any thread."""

    def __init__(self, settings: ModelSettings, *, started: bool = True) -> None:
        """Settings that `with_encoder` has not completed are completed here, which loads their encoder.

        Unless `started`, the model takes no start from `--labels`, as it is to be filled from another.
        """
        if bool(settings.encoder) != bool(settings.dimensions):
            settings = start.with_encoder(settings)
        self.settings = settings
        self._table = new_table(_memory_for_table(settings) // BYTES_A_BLOCK, dimensions=settings.dimensions)
        self.ledger = new_ledger(len(self._table.blocks))
        self._table.state["blend_weights"] = blend.INITIAL_WEIGHTS
        self._table.state["forecaster_weights"] = 1, 0, 0
        self._rules = Rules(settings.multi_label, settings.balance, settings.forget_on_drift)
        self._labels = Labels(settings)
        self._scratch = Scratch(np.zeros(1, WORK), np.empty(0, MATCH))
        self._longest_single = -1 if settings.multi_label or settings.dimensions else LONGEST_SINGLE_TEXT
        self._reserved = 0
        """How many features `run_one` may add before it must check the index's size again."""
        self.lock = threading.RLock()
        """Hold it to see the model unchanged across several calls, of which none may learn."""
        self._provisional: deque[list[UndoRecord]] = deque()
        self._frozen: list[Frozen] = []
        self.is_hollow = False
        """Whether it only stands in for another, whose totals it reports. It must not answer or be saved."""
        if started:
            self._start_labels(has_vectors=0)

    def _start_labels(self, has_vectors: int) -> None:
        """Let in those of `--labels` that the model lacks, if their names give them a start.

        The dense learner knows the first `has_vectors` labels already.
        """
        met, is_started = len(self._labels.names), start.has_start(self.settings)
        for name in self.settings.labels if is_started else ():
            self._labels.admit(name)
        names = self._labels.names
        self._table.state["labels"], self._table.state["started"] = len(names), len(names) * is_started
        start.start_tones(self._table, self.settings, names, met)
        start.start_vectors(self._table, self.settings, names, has_vectors)

    @property
    def dimensions(self) -> int:
        """The size of the encoder's vectors, or 0 without an encoder."""
        return self.settings.dimensions

    @property
    def learned(self) -> int:
        return int(self._table.state["learned"][0])

    @property
    def refused(self) -> int:
        """How many examples were not learned, because their label was past the cap or not allowed."""
        return int(self._table.state["refused"][0])

    @property
    def drifts(self) -> int:
        return int(self._table.state["drifts"][0])

    @property
    def features(self) -> int:
        return int(self._table.state["features"][0])

    @property
    def bytes_used(self) -> int:
        used = int(self._table.state["used"][0])
        arrays = self._table.slots, *discriminants_of(self._table)
        return used * (BLOCK.itemsize + SPELLING.itemsize) + sum(array.nbytes for array in arrays)

    @property
    def labels(self) -> list[str]:
        """In the order of their numbers. Some may have no example."""
        return list(self._labels.names)

    @property
    def label_counts(self) -> dict[str, int]:
        """The examples of each label, without the labels that have none."""
        with self.lock:
            return {name: count for name, count in self._counts_in(self._table.state).items() if count}

    def encode(self, examples: Examples) -> Examples:
        """`examples` with their vectors. They are returned as they are if they have some, or need none.

        It takes no lock of the model's. The first call loads the encoder, and may raise PerceptideError.
        """
        if not self.dimensions or examples.vectors is not None:
            return examples
        encoder = encoder_with(self.settings.encoder_checksum, self.settings.encoder)
        if encoder.dimensions != self.dimensions:
            raise PerceptideError(
                f"The model expects vectors of {self.dimensions} numbers, and its encoder gives "
                f"{encoder.dimensions}. Train a new model."
            )
        return replace(examples, vectors=encoder.encode(examples.texts))

    def _vectors_of(self, examples: Examples) -> Array:
        """The examples' vectors as the kernels take them. Those of another encoder's width count as none."""
        if examples.vectors is None or examples.vectors.shape != (len(examples), self.dimensions):
            return np.empty((len(examples), 0), np.int8)
        return np.require(examples.vectors, np.int8, ["C", "W"])

    def run(
        self,
        examples: Examples,
        *,
        learn: bool = True,
        detail: bool = False,
        provisional: bool = False,
        rehearsal: bool = False,
    ) -> Answers:
        """Predict each example and then, if it is labelled, learn it.

        What is learned provisionally stays out of checkpoints until it is confirmed, and can be undone. No
        other learning may come on top of it. A rehearsal is a further pass over examples that are learned.
        """
        rules = self._rules._replace(rehearsal=rehearsal)
        pieces = examples.piece_bounds()
        # Only the perceptron learns from a rehearsal, and it needs no vector.
        vectors = self._vectors_of(examples if rehearsal else self.encode(examples))
        # A checkpoint needs the lock to catch up, so no caller that learns may hold it here.
        for frozen in list(self._frozen) if learn else ():
            frozen.wait_for_reader()
        with self.lock:
            unlabelled = np.full((len(examples), 1), UNLABELLED, np.int16)
            truths = self._labels.truths(examples.labels) if learn else unlabelled
            shape = len(examples), MODELS + bool(self.dimensions) if detail else 1, len(self._labels.names)
            answers = Answers(np.empty(len(examples), VERDICT), np.zeros(shape, np.float32))
            undos: list[UndoRecord] = []
            keys = np.zeros(len(examples), np.int64) if examples.keys is None or rehearsal else examples.keys
            for first, end in pieces:
                rows = slice(first, end)
                events = Events(examples.cut(first, end).features, truths[rows], keys[rows], vectors[rows])
                answered = Answers(answers.verdicts[rows], answers.probabilities[rows])
                if learn and (provisional or self._frozen):
                    with recording(self._table, self.ledger, events.truths.size, undos):
                        self._run_piece(events, answered, rules)
                    for frozen in self._frozen:
                        frozen.keep(undos[-1])
                else:
                    self._run_piece(events, answered, rules)
            if provisional:
                self._provisional.append(undos)
            return answers

    def run_one(self, text: str, label: Label | None) -> list[float]:
        """Do as `run` for one example, at less cost. Returns the blend's probability for each of `labels`."""
        content = text.encode()
        with self.lock:
            if len(content) <= self._longest_single and not self._frozen:
                (truth,) = (UNLABELLED,) if label is None else self._labels.row(label)
                most = most_features(len(content))
                if most > self._reserved:
                    self._reserve(len(self._single.features.items), _RESERVED_AT_ONCE + most)
                    self._reserved = _RESERVED_AT_ONCE + most
                self._reserved -= most
                return self._single.run(self._table, self._scratch, content, truth)
        answers = self.run(Examples.of([text], [label]))
        return answers.probabilities[0, 0, : answers.verdicts["labels"][0]].tolist()

    @cached_property
    def _single(self) -> SingleEvent:
        return SingleEvent(self._table, self._scratch, self._rules)

    def learn(self, examples: Examples) -> None:
        """Do as `run`, a piece at a time, so that the answers take little memory."""
        for first, end in examples.piece_bounds():
            self.run(examples.cut(first, end))

    def note_learned(self, keys: Array, labels: CodedLabels) -> None:
        """Enter into the ledger some labels that were learned by a release which kept none."""
        with self.lock:
            truths = Labels(self.settings, self.labels).truths(labels)
            truths[(truths >= len(self.labels)).any(axis=1)] = UNLABELLED
            record_all(self.ledger, keys, truths, int(self._table.state["era"][0]))

    def labels_of(self, examples: Examples) -> list[Label | None]:
        """The label with which each of these events was learned, if it was lately. They must have keys."""
        with self.lock:
            names, counts = self.labels, np.empty(len(examples), np.int64)
            numbers = np.empty((len(examples), len(names)), np.int16)
            look_up(self.ledger, np.asarray(examples.keys), numbers, counts)
        found = (
            tuple(map(names.__getitem__, row[:count])) if count >= 0 else None
            for row, count in zip(numbers, counts, strict=True)
        )
        return [one if self.settings.multi_label else one[0] if one else None for one in found]

    def clear_ledger(self) -> None:
        """Treat every later label as its event's first."""
        self.ledger = new_ledger(len(self._table.blocks))

    def _run_piece(self, events: Events, answers: Answers, rules: Rules) -> None:
        sizes = np.diff(events.features.bounds)
        self._reserve(int(sizes.max()), int(sizes[events.truths[:, 0] != UNLABELLED].sum()))
        online.predict_then_learn(self._table, self.ledger, self._scratch, events, answers, rules)

    def _reserve(self, matches: int, new_features: int) -> None:
        if matches > len(self._scratch.matches):
            self._scratch = self._scratch._replace(matches=np.empty(2 * matches, MATCH))
        self._table = with_slots_for(self._table, new_features)
        self._reserved = 0

    def confirm(self) -> None:
        """Make the oldest provisional run final."""
        with self.lock:
            self._provisional.popleft()

    def undo(self) -> None:
        """Take back every provisional run."""
        with self.lock:
            while self._provisional:
                for undo in reversed(self._provisional.pop()):
                    revert(self._table, self.ledger, undo)
            self._labels = Labels(self.settings, self._counts_in(self._table.state))

    @property
    def provisional_bytes(self) -> int:
        return sum(undo.size for undos in list(self._provisional) for undo in undos)

    def fingerprint(self) -> str:
        """A hash that two models share exactly when they have the same settings and have learned the same."""
        with self.lock:
            digest = xxhash.xxh3_128(orjson.dumps(self._header_for(self._table.state)))
            used = self._table.state["used"][0]
            for array in self._table.state, self._table.blocks[:used], self._table.spellings[:used]:
                digest.update(as_bytes(array).reshape(-1).data)
            for rows in discriminants_of(self._table):
                digest.update(rows.tobytes())
            return digest.hexdigest()

    def freeze(self) -> Frozen:
        """The model as it is now, without what is provisional, for saving. Use it in a `with` block."""
        with self.lock:
            undos = [undo for run in self._provisional for undo in run]
            state = undos[0].state if undos else self._table.state
            used, newest = state["used"][0], undos[0].newest_entry if undos else int(self.ledger.newest[0])
            arrays = [self._table.blocks[:used], self._table.spellings[:used], self.ledger.entries[:newest]]
            header = self._header_for(state) | {"ledger": newest}
            totals = [state, *(undos[0].discriminants if undos else discriminants_of(self._table))]
            frozen = Frozen(header, totals, arrays, self.lock, self._release)
            for undo in undos:
                frozen.keep(undo)
            self._frozen.append(frozen)
            return frozen

    def hollow(self) -> Model:
        """A stand-in with this model's settings, labels and totals, which takes next to no memory.

        It first gives a checkpoint that is under way a moment to end, as that keeps this model in memory.
        """
        for frozen in list(self._frozen):
            frozen.done.wait(_CHECKPOINT_SECONDS)
        model = Model(self.settings, started=False)
        with self.lock:
            as_bytes(model._table.state)[:] = as_bytes(self._table.state)
            model._labels, model.is_hollow = Labels(self.settings, self.labels), True
        return model

    def _release(self, frozen: Frozen) -> None:
        with self.lock:
            self._frozen.remove(frozen)

    def _header_for(self, state: Array) -> dict[str, Any]:
        return {
            "version": MODEL_VERSION,
            "sections": SECTIONS,
            "settings": asdict(self.settings),
            "learned": int(state["learned"][0]),
            "labels": self._counts_in(state),
            "features": int(state["features"][0]),
        }

    def _counts_in(self, state: Array) -> dict[str, int]:
        names = self._labels.names[: state["labels"][0]]
        return dict(zip(names, state["label_counts"][0].tolist(), strict=False))

    @classmethod
    def restore(cls, header: dict[str, Any], read_into: Callable[[memoryview], object]) -> Self:
        """Read a model from what `freeze` gave, in this version or an earlier one.

        Raises ValueError if the header or the chunks are unsound, and PerceptideError for a later version.
        """
        match header:
            case {"version": int(version), "settings": dict(settings), "labels": dict(labels)} if version > 0:
                check_version(version)
            case _:
                raise ValueError("it holds no model of the worker's kind")
        if len(set(map(fold_label, labels))) < len(labels):
            raise ValueError("two of its labels are the same")
        stored = msgspec.convert(settings, ModelSettings)
        start.check_complete(stored)
        model = cls(stored, started=False)
        model._table = read_table(model._table, model.ledger, header, read_into)
        model._labels = Labels(model.settings, labels)
        return model

    def with_settings(self, settings: ModelSettings, names: list[str | None] | None = None) -> Model:
        """A model that keeps as much of what this one learned as `settings` allow.

        `names` has a new name for each of `labels`, or None to drop it. Labels that get one name are merged.
        """
        if settings.multi_label != self.settings.multi_label:
            raise PerceptideError(
                "--multi-label cannot be changed on a model that exists: make a new one with `train`"
            )
        if not (self.learned or self.features):
            return Model(settings)
        model = Model(settings, started=False)
        with self.lock:
            admitted = (name and model._labels.admit(name) for name in names or self.labels)
            numbers = [int(found[0]) if found else NONE for found in admitted]
            model._table = resized(self._table, model._table, numbers, settings.multi_label)
            model.ledger = renumbered(self.ledger, len(model._table.blocks), numbers, settings.multi_label)
            is_same_encoder = model.settings.encoder_checksum == self.settings.encoder_checksum
            if is_same_encoder:
                discriminant.copy_renumbered(self._table.dense, numbers, model._table.dense)
            else:
                blend.expect_other_signals(
                    model._table.state[0], bool(self.dimensions), bool(model.dimensions)
                )
        model._start_labels(has_vectors=len(model.labels) * is_same_encoder)
        return model

    def top_features(self, count: int = 10) -> dict[str, list[tuple[str, float]]]:
        """For each label, the words and pairs of words that most speak for it, with their strengths."""
        names = self.labels
        top = np.zeros((len(names), 3 * count), explaining.TOP_FEATURE)  # Up to three may read alike.
        # The lock is taken piecemeal, so that a full table does not hold up the stream.
        for first in range(0, self._table.state["used"][0], _BLOCKS_A_SCAN):
            with self.lock:
                stop = min(first + _BLOCKS_A_SCAN, int(self._table.state["used"][0]))
                explaining.rank_features(self._table, first, stop, top)
        with self.lock:
            return {name: _spell_top(self._table, row)[:count] for name, row in zip(names, top, strict=True)}

    def explain(self, text: str, count: int = 10) -> list[tuple[str, float]]:
        """The words that pushed most for (+) or against (-) the answer, in log odds."""
        return self.explanation(text).strongest(count)

    def explanation(self, text: str) -> explaining.Explanation:
        examples, words = self.encode(Examples.of([text], [None])), words_of(text)
        features, multi_label = examples.features, self.settings.multi_label
        with self.lock:
            ranked = np.argsort(-self.run(examples, learn=False).probabilities[0, 0], kind="stable")
            if len(pair := ranked[: 2 - multi_label]) < 2 - multi_label:
                return explaining.Explanation([(text, 0.0)], 0.0)
            return explaining.explain(self._table, self._scratch, text, words, features, pair, multi_label)


def check_version(version: int) -> None:
    """Raise PerceptideError for a model that only a later release can run."""
    if version > MODEL_VERSION:
        raise PerceptideError(
            f"The model has version {version}, and this perceptide runs versions up to {MODEL_VERSION}. "
            "Upgrade perceptide."
        )


def _memory_for_table(settings: ModelSettings) -> int:
    """What `--memory` leaves after the dense learner and a copy of it for undo."""
    rows = discriminant.rows_for(settings.dimensions, len(settings.labels) or MAX_LABELS)
    taken = 2 * rows * (settings.dimensions + 1) * np.dtype(float).itemsize
    if 2 * taken > settings.memory:
        raise PerceptideError(
            f"--memory is {settings.memory // MEGABYTE}MB, and with this encoder it must be at least "
            f"{2 * taken // MEGABYTE + 1}MB. Raise it."
        )
    return settings.memory - taken


def _spell_top(table: Table, top: Array) -> list[tuple[str, float]]:
    strongest: dict[str, float] = {}
    for strength, key, block in top.tolist():
        if strength > 0 and table.blocks[block]["key"] == key:
            strongest.setdefault(in_words(spell(key, table.spellings[block].tobytes())), strength)
    return list(strongest.items())
