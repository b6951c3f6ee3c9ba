"""A batch's predictions, written as JSON Lines in one go. Every string in them was escaped by orjson."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from perceptide.compiled import Array, copy, kernel, step
from perceptide.engine.ids import has_id
from perceptide.model.blend import LABEL_THRESHOLD
from perceptide.model.online import Answers
from perceptide.text.content import Packed, pack

MOST_SCORES = 10
_DECIMALS = 6
_ONE = 10**_DECIMALS
_FIXED_BYTES = 200 + MOST_SCORES * (_DECIMALS + 4)


def _ascii(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8).copy()


_ID, _LABEL, _CONFIDENCE = map(_ascii, ['{"id":', ',"label":', ',"confidence":'])
_SCORES, _BAYES = map(_ascii, [',"scores":{', '},"models":{"naive_bayes":'])
_PERCEPTRON, _LEARNED = map(_ascii, [',"perceptron":', '},"learned":'])
_LABELS, _INPUT, _END = map(_ascii, [',"labels":[', ',"input":', "}\n"])


class Questions(NamedTuple):
    """What a prediction repeats of its event."""

    ids: Packed
    offsets: Array
    partition: int
    """Negative for a file."""
    kept: Packed
    """Empty if no fields are kept."""


def pack_names(labels: Sequence[str]) -> Packed:
    """Label `n` is string `n + 1`, so that no label, which is -1, is null."""
    return pack([b"null", *map(orjson.dumps, labels)])


def write_predictions(
    questions: Questions, rows: Array, answers: Answers, first_row: int, names: Packed, multi_label: bool
) -> bytes:
    """One line for each of `rows`. `answers` start at `first_row`."""
    name_count = len(rows) * (MOST_SCORES + 3)
    if multi_label:
        name_count += int(np.count_nonzero(answers.probabilities >= LABEL_THRESHOLD))
    size = len(rows) * _FIXED_BYTES + name_count * (int(np.diff(names.bounds).max()) + 1)
    out = np.empty(size + len(questions.ids.data) + len(questions.kept.data), np.uint8)
    return out[: _write(out, questions, rows, answers, first_row, names, multi_label)].tobytes()


@kernel
def _write(
    out: Array,
    questions: Questions,
    rows: Array,
    answers: Answers,
    first_row: int,
    names: Packed,
    multi: bool,
) -> int:
    at, ranking = 0, np.empty(len(names.bounds), np.int64)
    for row in rows:
        verdict = answers.verdicts[row - first_row]
        scores = answers.probabilities[row - first_row, 0, : verdict["labels"]]
        guess, bayes, perceptron = verdict["guesses"]
        at = _write_id(out, copy(_ID, out, at), questions, row)
        at = _write_string(out, copy(_LABEL, out, at), names, guess + 1)
        at = _write_probability(out, copy(_CONFIDENCE, out, at), scores[guess] if len(scores) else 0.0)
        at = copy(_SCORES, out, at)
        for rank in range(_rank(scores, ranking[:MOST_SCORES], 0.0)):
            at = _write_string(out, _write_byte(out, at, ord(",")) if rank else at, names, ranking[rank] + 1)
            at = _write_probability(out, _write_byte(out, at, ord(":")), scores[ranking[rank]])
        at = _write_string(out, copy(_BAYES, out, at), names, bayes + 1)
        at = _write_string(out, copy(_PERCEPTRON, out, at), names, perceptron + 1)
        at = _write_integer(out, copy(_LEARNED, out, at), verdict["learned"], 1)
        if multi:
            at = copy(_LABELS, out, at)
            for rank in range(_rank(scores, ranking, LABEL_THRESHOLD)):
                at = _write_string(
                    out, _write_byte(out, at, ord(",")) if rank else at, names, ranking[rank] + 1
                )
            at = _write_byte(out, at, ord("]"))
        if len(questions.kept.data):
            at = _write_string(out, copy(_INPUT, out, at), questions.kept, row)
        at = copy(_END, out, at)
    return at


@step
def _rank(scores: Array, ranking: Array, lowest: float) -> int:
    """Fill `ranking` with the best labels that reach `lowest`, the first of equals first; count them."""
    count = 0
    for label, score in enumerate(scores):
        if score < lowest or (count == len(ranking) and score <= scores[ranking[count - 1]]):
            continue
        count = min(count + 1, len(ranking))
        place = count - 1
        while place > 0 and score > scores[ranking[place - 1]]:
            ranking[place] = ranking[place - 1]
            place -= 1
        ranking[place] = label
    return count


@step
def _write_id(out: Array, at: int, questions: Questions, row: int) -> int:
    ids = questions.ids
    if has_id(ids, row):
        return copy(ids.data[ids.bounds[row] : ids.bounds[row + 1] - 1], out, at)
    at = _write_byte(out, at, ord('"'))
    if questions.partition >= 0:
        at = _write_byte(out, _write_integer(out, at, questions.partition, 1), ord(":"))
    return _write_byte(out, _write_integer(out, at, questions.offsets[row], 1), ord('"'))


@step
def _write_string(out: Array, at: int, strings: Packed, index: int) -> int:
    return copy(strings.data[strings.bounds[index] : strings.bounds[index + 1]], out, at)


@step
def _write_probability(out: Array, at: int, probability: float) -> int:
    units = np.int64(np.float64(probability) * _ONE + 0.5)
    at = _write_byte(out, _write_integer(out, at, units // _ONE, 1), ord("."))
    return _write_integer(out, at, units % _ONE, _DECIMALS)


@step
def _write_integer(out: Array, at: int, value: int, least_digits: int) -> int:
    ten, rest, digits = np.uint64(10), np.uint64(value), least_digits
    limit = np.uint64(10**least_digits)
    while rest >= limit:
        digits, limit = digits + 1, limit * ten
    for place in range(digits - 1, -1, -1):
        out[np.uint64(at + place)] = np.uint64(ord("0")) + rest % ten
        rest //= ten
    return at + digits


@step
def _write_byte(out: Array, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte
    return at + 1
