"""Characters to tokens. Each token is hashed, and spelled out for people, in its normal form."""

from typing import NamedTuple

import numpy as np

from perceptide.compiled import Array, step
from perceptide.text.characters import write_character
from perceptide.text.hashing import EMPTY, extend
from perceptide.text.unicode import CAPITAL, CODE, CODE_BITS, DIGIT, LETTER, SPACE, SYMBOL, UNSPACED, WORDLIKE

# A token's traits, as bits. WORD to MENTION are its kinds; a word may also have any of those after them.
WORD, SIGN, SYLLABLE, LINK, MENTION, HASHTAG, STRETCHED, ALL_CAPS, NUMBER = (1 << bit for bit in range(9))
CONTRACTED = 1 << 9
"""The word had an apostrophe inside it."""

SHORT_PREFIX, LONG_PREFIX = 4, 5


def _codes(text: str) -> Array:
    return np.array([ord(character) for character in text])


def _ascii_set(text: str) -> Array:
    return np.isin(np.arange(128), _codes(text))


_HTTP, _HTTPS, _WWW, _LINK_TOKEN = map(_codes, ["http://", "https://", "www.", "<link>"])
_HT, _WW = (int(codes[0] << CODE_BITS | codes[1]) for codes in (_HTTP, _WWW))
_EYES, _NOSES, _MOUTHS = map(_ascii_set, [":;=", "-'^", ")(][/\\|*dpos"])


class Prefix(NamedTuple):
    """The first letters of a word: their hash, and where their spelling ends."""

    hash: np.uint64
    spelled_to: int


class Token(NamedTuple):
    traits: int
    hash: np.uint64
    length: int
    short_prefix: Prefix
    long_prefix: Prefix
    read_to: int
    spelled_to: int


@step
def read_token(characters: Array, at: int, spelled: Array, out: int) -> Token:
    """The token that starts at `characters[at]`, which is no space. Its spelling goes to `spelled[out:]`."""
    character, following = int(characters[at]), int(characters[at + 1])
    code = character & CODE
    # Two letters rule out nearly every word, so that the processor seldom guesses this branch wrong.
    opening = code << CODE_BITS | following & CODE
    if (opening == _HT) | (opening == _WW) and _starts_link(characters, at):
        return _read_link(characters, at, spelled, out)
    if character & WORDLIKE:
        return _read_word(characters, at, spelled, out, WORD, EMPTY)
    if code == ord("#") and following & LETTER:
        return _read_word(characters, at + 1, spelled, out, WORD | HASHTAG, EMPTY)
    state, out = extend(EMPTY, code), write_character(spelled, out, code)
    if code == ord("@") and (following & WORDLIKE or following & CODE == ord("_")):
        return _read_word(characters, at + 1, spelled, out, MENTION, state)
    while code == ord("-") and characters[at + 1] & CODE == code:  # "--" is how a dash is typed.
        at += 1
    mouth, read_to = _emoticon_mouth(characters, at)
    if mouth:
        state, out = extend(state, mouth), write_character(spelled, out, mouth)
    none = Prefix(EMPTY, out)
    return Token(SIGN if character & SYMBOL else SYLLABLE, state, 1, none, none, read_to, out)


@step
def _read_word(characters: Array, at: int, spelled: Array, out: int, traits: int, state: np.uint64) -> Token:
    """Read a word. Inner apostrophes are dropped ("don't" is "dont"); a run of one letter is cut to two."""
    short_prefix = long_prefix = Prefix(EMPTY, out)
    length, last, before_last, shared = 0, 0, 0, CAPITAL | DIGIT
    while True:
        character = int(characters[np.uint64(at)])
        code = character & CODE
        if not character & WORDLIKE:
            if code == ord("'") and characters[at + 1] & LETTER:
                at, traits = at + 1, traits | CONTRACTED
                continue
            if code != ord("_") or not traits & MENTION:
                break
        at += 1
        if (code == last) & (code == before_last) & (character & LETTER != 0):
            traits |= STRETCHED
            continue
        last, before_last = code, last
        shared &= character
        state, out = extend(state, code), write_character(spelled, out, code)
        length += 1
        short_prefix = Prefix(state, out) if length == SHORT_PREFIX else short_prefix
        long_prefix = Prefix(state, out) if length == LONG_PREFIX else long_prefix
    traits |= ALL_CAPS * ((shared & CAPITAL != 0) & (length > 2)) | NUMBER * (shared & DIGIT != 0)
    return Token(traits, state, length, short_prefix, long_prefix, at, out)


@step
def _starts_link(characters: Array, at: int) -> bool:
    if _matches(characters, at, _WWW):
        return characters[at + len(_WWW)] & WORDLIKE != 0
    return _matches(characters, at, _HTTP) or _matches(characters, at, _HTTPS)


@step
def _matches(characters: Array, at: int, codes: Array) -> bool:
    matched = 0
    while matched < len(codes) and characters[at + matched] & CODE == codes[matched]:
        matched += 1
    return matched == len(codes)


@step
def _read_link(characters: Array, at: int, spelled: Array, out: int) -> Token:
    """Read a link, up to a space, an emoji or an unspaced script. Every link is the same token."""
    while not characters[at] & (SPACE | UNSPACED) and characters[at] & CODE < 0x2100:
        at += 1
    state = EMPTY
    for code in _LINK_TOKEN:
        state, out = extend(state, code), write_character(spelled, out, code)
    none = Prefix(EMPTY, out)
    return Token(LINK, state, 1, none, none, at, out)


@step
def _emoticon_mouth(characters: Array, at: int) -> tuple[int, int]:
    """The mouth, if an emoticon starts here, else 0; and where the token ends. ":-)))" is ":)"."""
    eyes, second = int(characters[at]) & CODE, int(characters[at + 1]) & CODE
    is_heart = eyes == ord("<") and second == ord("3")
    if not is_heart and not _is_in(_EYES, eyes):
        return 0, at + 1
    end = at + 1 + _is_in(_NOSES, second)
    mouth = int(characters[end]) & CODE
    if not is_heart and not _is_in(_MOUTHS, mouth):
        return 0, at + 1
    while characters[end] & CODE == mouth:
        end += 1
    if characters[end - 1] & WORDLIKE and characters[end] & WORDLIKE:
        return 0, at + 1
    return mouth, end


@step
def _is_in(ascii_set: Array, code: int) -> bool:
    return code < 128 and ascii_set[code]
