"""The model stage: predicting and learning a prepared batch."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from perceptide.clients.interface import Topic
from perceptide.engine.prepare import OnKafka, Preparer
from perceptide.events.batch import LEARNED, NO_LABEL, PREDICTED, Batch, Status
from perceptide.events.decode import decode, pack_json
from perceptide.events.writing import write_predictions
from perceptide.labels.window import NOT_SERVED, Window
from perceptide.log.lesson import read_lessons
from perceptide.log.replica import Replica
from perceptide.model.examples import Examples
from perceptide.model.labels import Labels
from perceptide.model.model import Model
from perceptide.model.online import MODELS, REPEATS, REPLACES
from perceptide.settings import MIN_MEMORY, TAKEN_BACK, InputSettings, ModelSettings, WindowSettings
from perceptide.text.identity import hash_ids
from perceptide.text.markup import without_html

_QUESTION = decode(Batch([b'{"text": ""}'], [0]), InputSettings())


class Answerer:
    """Serves the one thread that changes the replica. Of the windows it touches only the served answers."""

    def __init__(self, replica: Replica, windows: Mapping[tuple[str, int], Window]) -> None:
        self._replica, self._windows = replica, windows
        self._copy_labels()

    def answer(self, batch: Batch) -> Batch:
        """Predict and learn. Batches must come once each, in the order in which they were prepared."""
        multi_label = self._replica.model.settings.multi_label
        batch.lessons = [lesson for _, lesson in batch.pieces if lesson]
        batch.guesses = np.empty((len(batch), MODELS), np.int16)
        effects = np.empty(len(batch), np.int16)
        predicted, lines, start = batch.has(*PREDICTED), [], 0
        while batch.pieces:  # Each is let go at once, as its features are large.
            examples, lesson = batch.pieces.pop(0)
            if batch.encoder != self._replica.model.settings.encoder_checksum:
                # A publication has come between. Other workers will learn the lesson without its vectors too.
                examples.vectors = np.empty((len(examples), 0), np.int8)
            answers, end = self._replica.run(examples, lesson), start + len(examples)
            self._follow_labels()
            rows = start + np.flatnonzero(predicted[start:end])
            lines.append(write_predictions(batch, rows, answers, start, self._json_names, multi_label))
            batch.guesses[start:end], effects[start:end] = answers.guesses, answers.verdicts["effect"]
            start = end
        batch.predictions, batch.label_names = b"".join(lines), self._labels.names
        if not batch.has_waited:
            self._windows[batch.at].exchange_answers(batch)
        if effects.any():
            _note_effects(batch, effects)
        batch.truths = self._scored_truths(batch)
        return batch

    def _copy_labels(self) -> None:
        model = self._replica.model
        self._labels = Labels(model.settings, model.labels)
        self._json_names = pack_json([None, *self._labels.names])

    def _follow_labels(self) -> None:
        """Labels mostly get added, but an undo or a publication can number them anew."""
        before, model = self._labels, self._replica.model
        if before.settings is not model.settings or before.names != model.labels:
            self._copy_labels()
            if before.names != self._labels.names[: len(before.names)]:
                numbers = list(map(self._labels.number, before.names))
                for window in list(self._windows.values()):
                    window.renumber(numbers)

    def _scored_truths(self, batch: Batch) -> NDArray[np.int16]:
        truths = self._labels.truths(batch.examples.labels.only(batch.has(*LEARNED)))
        guess = batch.guesses[:, 0]
        is_named = (truths == guess[:, None]).any(axis=1) & (guess >= 0)
        # A saved window may come from a model with more labels.
        is_known = (guess != NOT_SERVED) & (batch.guesses < len(batch.label_names)).all(axis=1)
        is_known[list(batch.picked)] = False
        return np.where(is_known & (truths[:, 0] >= 0), np.where(is_named, guess, truths[:, 0]), NO_LABEL)


def _note_effects(batch: Batch, effects: NDArray[np.int16]) -> None:
    """Give the rows whose events had labels before the statuses that only the model could tell."""
    repeats, replaces = effects == REPEATS, effects == REPLACES
    batch.status[repeats] = np.where(batch.has(*PREDICTED), Status.REPEAT, Status.LATE_REPEAT)[repeats]
    distinct, codes = batch.examples.labels
    batch.status[replaces & np.array([label == TAKEN_BACK for label in distinct])[codes]] = Status.TOOK_BACK
    # The model had learned this very text, so its answer says nothing of its accuracy.
    batch.guesses[replaces & batch.has(Status.EXAMPLE)] = NOT_SERVED


def ask(model: Model, text: str) -> dict[str, Any]:
    """A prediction without an id. It changes nothing, and any thread may call it."""
    with model.lock:
        answers, names = model.run(Examples.of([text], [None]), learn=False), pack_json([None, *model.labels])
    line = write_predictions(_QUESTION, np.arange(1), answers, 0, names, model.settings.multi_label)
    return {name: value for name, value in orjson.loads(line).items() if name != "id"}


def warm_up() -> None:
    """Compile or load every kernel, on a model of its own, so that none holds up the stream later."""
    replica = Replica(Model(ModelSettings(memory=MIN_MEMORY)))
    preparer = Preparer(replica, InputSettings(), WindowSettings(size=0), OnKafka({"": Topic("", 1, "")}))
    events = [orjson.dumps({"id": word, "text": word, "label": word}) for word in ("good", "bad")]
    batch = Answerer(replica, preparer.windows).answer(preparer.prepare(Batch(events, range(2))))
    read_lessons([batch.lessons[0].record], replica.model.settings)
    preparer.window().withdraw(hash_ids(batch.ids))
    replica.model.top_features()
    replica.model.explain("good")
    replica.model.labels_of(Examples.joined([]))
    replica.abandon()
    preparer.window().dump()
    without_html("")
    with replica.model.freeze() as frozen:
        stored = io.BytesIO(b"".join(frozen.chunks()))
        Model.restore(frozen.header, stored.readinto)
