"""From events' contents to features: words, pairs of tokens, parts of words, and weighted attributes.

A feature of a text counts once, however often it occurs. The same pass finds the text's tone.
"""

from typing import NamedTuple

import numpy as np

from perceptide.compiled import Array, Record, kernel, signed, step
from perceptide.text import lexicon, tokens
from perceptide.text.characters import LOOKAHEAD, MOST_CHARACTERS_A_BYTE, read_characters
from perceptide.text.content import NAME_MARK, WEIGHT_MARK, Packed
from perceptide.text.hashing import EMPTY, extend, finish, hash_of
from perceptide.text.unicode import SPACE, UNSPACED

# A key's three lowest bits are its kind, and the two lowest of those its family. The fourth is always set.
WORD, PAIR, TRIPLE, NEGATED, PREFIX = 0, 1, 2, 4, 6
FAMILIES = 3
FAMILY_BITS, KIND_BITS = np.uint64(3), np.uint64(7)

SPELLING_BYTES = 24
LENGTH_BITS = 5
FEATURE = np.dtype([("key", "u8"), ("weight", "f4"), ("spelling", "u4")], align=True)
"""`spelling` is a position in `Features.spelled`, shifted left by `LENGTH_BITS`, plus a length."""

_NEGATION_REACH = 3
_NEGATORS = """not no never cannot nothing without nobody neither nor hardly cant dont wont didnt doesnt isnt
wasnt arent werent aint couldnt wouldnt shouldnt havent hasnt hadnt""".split()  # noqa: SIM905
# A perfect hash table: a token is a negator when it finds its own hash in its slot.
_NEGATOR_SHIFT = np.uint64(52)
_NEGATOR_SLOTS = np.zeros(4096, np.uint64)
_NEGATOR_SLOTS[[hash_of(word) >> _NEGATOR_SHIFT for word in _NEGATORS]] = list(map(hash_of, _NEGATORS))

# Features for how a text is written. Their spellings open every `Features.spelled`.
_LONGEST_NUMBER = 12
_TRAITS = {
    tokens.MENTION: "<mention>",
    tokens.HASHTAG: "<hashtag>",
    tokens.STRETCHED: "<stretched>",
    tokens.ALL_CAPS: "<capitals>",
}
_STYLES = [*_TRAITS.values(), *(f"<{digits}-digit>" for digits in range(1, _LONGEST_NUMBER + 1))]
_STYLE_TRAITS = np.array(list(_TRAITS))
_ANY_STYLE = sum(_TRAITS) | tokens.NUMBER
_STYLE_HASHES = np.array([hash_of(style) for style in _STYLES])
_STYLE_BOUNDS = np.cumsum([0, *map(len, _STYLES)])
_STYLE_SPELLINGS = np.frombuffer("".join(_STYLES).encode(), np.uint8)

# Upper bounds on a content's features and their spellings: an amount for each character, plus a fixed one.
_FEATURES_A_CHARACTER, _EXTRA_FEATURES = 3, len(_STYLES) + 2
_BYTES_A_CHARACTER, _EXTRA_BYTES = 5, 4 + SPELLING_BYTES
_LEAST_SLOTS = 64
_HEAVIEST_ATTRIBUTE = 16.0

_START, _END = hash_of("<start>"), hash_of("<end>")
_ATTRIBUTE, _LETTERS = hash_of("<attribute>"), hash_of("<letters>")
_WEIGHT_OF_LETTERS = 0.625
"""A word's triples are many, and say much the same."""


class Features(NamedTuple):
    """A batch's features. Event `i` has `items[bounds[i] : bounds[i + 1]]`; `spelled` has their texts."""

    items: Array
    bounds: Array
    spelled: Array
    tones: Array
    """Each event's `lexicon.TONE`."""


def most_features(size: int) -> int:
    """The most features that a content of `size` bytes can have. "ﷺ" is four words in three bytes."""
    return 3 * _FEATURES_A_CHARACTER * size + _EXTRA_FEATURES


def room_for(events: int, characters: int) -> Features:
    """Space for the features of any contents with this many characters in all."""
    items = np.empty(_FEATURES_A_CHARACTER * characters + _EXTRA_FEATURES * events, FEATURE)
    spelled = len(_STYLE_SPELLINGS) + _BYTES_A_CHARACTER * characters + _EXTRA_BYTES * events
    bounds, tones = np.zeros(events + 1, np.int64), np.empty(events, lexicon.TONE)
    return Features(items, bounds, np.empty(spelled, np.uint8), tones)


def workspace_for(size: int) -> Array:
    """Scratch space for a content of up to `size` bytes. Only the part that is written takes memory."""
    characters = MOST_CHARACTERS_A_BYTE * size + LOOKAHEAD
    return np.empty(characters + 2 * _FEATURES_A_CHARACTER * characters + _LEAST_SLOTS, np.int32)


def extract(contents: Packed) -> Features:
    sizes = np.diff(contents.bounds)
    workspace, characters = workspace_for(int(sizes.max(initial=0))), int(sizes.sum())
    # Room for the worst case would mostly be waste, which the system must zero. So it is made only if needed.
    characters = min(characters, characters * 2 // 5 + int(sizes.max(initial=0)))
    while not _extract(contents, features := room_for(len(sizes), characters), workspace):
        characters *= 2
    return features


def spell(key: int, spelling: bytes) -> str:
    """A feature's name as people see it, from its key and its spelling: the first bytes of its text."""
    name = spelling.rstrip(b"\0").decode(errors="ignore")
    kind = key & int(KIND_BITS)
    cut_short = kind == PREFIX or len(spelling.rstrip(b"\0")) == SPELLING_BYTES
    return f"{'(not) ' if kind == NEGATED else ''}{name}{'…' if cut_short else ''}"


@kernel
def _extract(contents: Packed, features: Features, workspace: Array) -> bool:
    return write_features(contents.data, contents.bounds, features, workspace)


@step
def write_features(data: Array, bounds: Array, features: Features, workspace: Array) -> bool:
    """Fill `features` for the contents between `bounds`. Returns False if they may not fit."""
    out = len(_STYLE_SPELLINGS)
    for at in range(out):
        features.spelled[at] = _STYLE_SPELLINGS[at]
    count = 0
    for event in range(len(bounds) - 1):
        start, end = bounds[event], bounds[event + 1]
        text_end = _text_end(data, start, end)
        characters = workspace[: MOST_CHARACTERS_A_BYTE * (text_end - start) + LOOKAHEAD]
        spare = workspace[len(characters) :]
        length = read_characters(data, start, text_end, characters, spare)
        size = length + end - text_end
        most = _FEATURES_A_CHARACTER * size + _EXTRA_FEATURES
        most_bytes = _BYTES_A_CHARACTER * size + _EXTRA_BYTES
        if count + most > len(features.items) or out + most_bytes > len(features.spelled):
            return False
        slots = _LEAST_SLOTS
        while slots < _FEATURES_A_CHARACTER * length + _EXTRA_FEATURES:
            slots *= 2
        spare[:slots] = 0
        tone = features.tones[event]
        lexicon.begin(tone)
        count, out = _write_text(characters, length, features, tone, spare[:slots], count, out)
        lexicon.finish(tone)
        count, out = _write_attributes(data, text_end, end, features, count, out)
        features.bounds[event + 1] = count
    return True


@step
def _text_end(data: Array, start: int, end: int) -> int:
    # Content with attributes ends in a weight, so most texts need no search.
    if end - start < 6 or data[end - 5] != WEIGHT_MARK:
        return end
    while data[start] != NAME_MARK:
        start += 1
    return start


@step
def _write_text(
    characters: Array, length: int, features: Features, tone: Record, seen: Array, count: int, out: int
) -> tuple[int, int]:
    items, spelled, is_intensified = features.items, features.spelled, False
    spelled[out] = ord("^")
    previous, previous_start, out = _START, out, out + 1
    previous_pair, pair_start = EMPTY, out
    at = syllables = negated = 0
    while at < length:
        if characters[np.uint64(at)] & SPACE:
            at += 1
            continue
        # Syllables are spelled as they are written, with no space between them.
        spelled[out] = ord(" ")
        start = out + 1 - (syllables > 0 and characters[at] & UNSPACED != 0)
        token = tokens.read_token(characters, at, spelled, start)
        at, out = token.read_to, token.spelled_to

        is_word = token.traits & tokens.WORD != 0
        count = _add(items, count, seen, token.hash, NEGATED * (is_word & (negated > 0)), start, out)
        is_negator = _NEGATOR_SLOTS[token.hash >> _NEGATOR_SHIFT] == token.hash
        if is_negator:
            tone["values"][lexicon.NEGATORS] += 1
        else:
            is_intensified = lexicon.add_token(tone, token, is_word & (negated > 0), is_intensified)
        negated = _NEGATION_REACH if is_negator else (negated - 1) * is_word

        pair = extend(finish(previous), token.hash)
        count = _add(items, count, seen, pair, PAIR, previous_start, out)
        if is_word and token.length >= tokens.SHORT_PREFIX:
            count = _add(items, count, seen, token.short_prefix[0], PREFIX, start, token.short_prefix[1])
            if token.length >= tokens.LONG_PREFIX:
                count = _add(items, count, seen, token.long_prefix[0], PREFIX, start, token.long_prefix[1])
        # More bytes than letters. A hashtag may be read twice, and would then pass the bound on features.
        if is_word and 3 <= token.length < out - start and not token.traits & tokens.HASHTAG:
            count = _add_letter_triples(items, count, seen, spelled, start, out)
        syllables = syllables + 1 if token.traits & tokens.SYLLABLE else 0
        if syllables >= 3:
            triple = extend(finish(previous_pair), token.hash)
            count = _add(items, count, seen, triple, TRIPLE, pair_start, out)
        if token.traits & _ANY_STYLE:
            count = _add_styles(items, count, seen, token)
        previous_pair, pair_start = pair, previous_start
        previous, previous_start = token.hash, start
    if previous != _START:
        spelled[out], spelled[out + 1] = ord(" "), ord("$")
        out += 2
        count = _add(items, count, seen, extend(finish(previous), _END), PAIR, previous_start, out)
    return count, out


@step
def _add_letter_triples(items: Array, count: int, seen: Array, spelled: Array, start: int, end: int) -> int:
    """Append every three neighbouring letters of a word, with its edges as letters. They get no spelling.

    Outside English, words change at both ends and inside, so that their first letters seldom recur.
    """
    first = second = third = 0
    for at in range(start, end + 1):
        third = third << 8 | signed(spelled[at]) if at < end else 0
        if at + 1 < end and spelled[at + 1] & 0xC0 == 0x80:  # The letter's UTF-8 goes on.
            continue
        if second:
            state = extend(finish(extend(finish(extend(_LETTERS, first)), second)), third)
            before, count = count, _add(items, count, seen, state, PREFIX, start, start)
            items[before]["weight"] = _WEIGHT_OF_LETTERS
        first, second, third = second, third, 0
    return count


@step
def _add_styles(items: Array, count: int, seen: Array, token: tokens.Token) -> int:
    for style in range(len(_STYLE_TRAITS)):
        if token.traits & _STYLE_TRAITS[style]:
            count = _add_style(items, count, seen, style)
    if token.traits & tokens.NUMBER:
        count = _add_style(items, count, seen, len(_STYLE_TRAITS) + min(token.length, _LONGEST_NUMBER) - 1)
    return count


@step
def _add_style(items: Array, count: int, seen: Array, style: int) -> int:
    return _add(
        items, count, seen, _STYLE_HASHES[style], WORD, _STYLE_BOUNDS[style], _STYLE_BOUNDS[style + 1]
    )


@step
def _add(items: Array, count: int, seen: Array, state: np.uint64, kind: int, start: int, end: int) -> int:
    """Append a feature, unless this text already has it. `seen` is a hash set of the keys' upper halves."""
    key = _set(items, count, state, kind, start, end)
    tag = np.int32(key >> np.uint64(33)) | np.int32(1)
    last = np.uint64(len(seen) - 1)
    slot = key >> np.uint64(4) & last
    while (seen[slot] != 0) & (seen[slot] != tag):
        slot = slot + np.uint64(1) & last
    is_new = int(seen[slot] == 0)
    seen[slot] = tag
    return count + is_new


@step
def _set(items: Array, at: int, state: np.uint64, kind: int, start: int, end: int) -> np.uint64:
    key = finish(state + np.uint64(kind)) & ~KIND_BITS | np.uint64(8 | kind)
    item = items[np.uint64(at)]
    item["key"], item["weight"] = key, 1
    item["spelling"] = start << LENGTH_BITS | min(end - start, SPELLING_BYTES)
    return key


@step
def _write_attributes(
    data: Array, at: int, end: int, features: Features, count: int, out: int
) -> tuple[int, int]:
    """Append an event's attributes. All are scaled down alike if one would drown out the rest."""
    first, heaviest = count, _HEAVIEST_ATTRIBUTE
    while at < end:
        state, start = _ATTRIBUTE, out
        at += 1
        while data[at] != WEIGHT_MARK:
            state = extend(state, data[at])
            features.spelled[out] = data[at]
            at, out = at + 1, out + 1
        bits = 0
        for byte in range(4):
            bits |= int(data[at + 1 + byte]) << 8 * byte
        at += 5
        weight = np.uint32(bits).view(np.float32)
        _set(features.items, count, state, WORD, start, out)
        features.items[count]["weight"] = weight
        count, heaviest = count + int(weight > 0), max(heaviest, float(weight))
    for item in features.items[first:count]:
        item["weight"] *= _HEAVIEST_ATTRIBUTE / heaviest
    return count, out
