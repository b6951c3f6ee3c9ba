"""A text's tone: four numbers that tell how positive, how negative and how emphatic it is.

The valences of words and emoticons are those of VADER (Hutto and Gilbert 2014), read from the package
`vaderSentiment`. An emoji has the valence of its Unicode name. Every worker must find the same tone, so
the package's files are checked against a checksum.
"""

import re
from importlib.resources import files

import numpy as np
import xxhash

from perceptide.compiled import Array, Record, signed, step
from perceptide.errors import PerceptideError
from perceptide.text import tokens
from perceptide.text.hashing import hashes_of

POSITIVE, NEGATIVE, EXCLAMATIONS, NEGATORS = range(4)
TONE_SIZE = 4
TONE = np.dtype([("values", "f8", (TONE_SIZE,))], align=True)
"""Sums while a text is read, and numbers from 0 to 1 once it is finished."""

_RELEASE, _CHECKSUM = "3.3.2", "aae1c59c6e0caf72"
_FILES = "vader_lexicon.txt", "emoji_utf8_lexicon.txt"
_ONE_TOKEN = re.compile(r"[a-z]+|[:;=][)(\][/\\|*dpos]|<3")
_FIRST_EMOJI = "\u2190"

# An entry's meaning is a valence in tenths, or one of these.
_STRONGEST = 40
_INTENSIFIER, _CONTRAST, _EXCLAMATION = range(_STRONGEST + 1, _STRONGEST + 4)
_INTENSIFIERS = "absolutely completely extremely incredibly most really so such super too totally truly very"
_OWN_MEANINGS = {
    **dict.fromkeys(_INTENSIFIERS.split(), _INTENSIFIER),
    "but": _CONTRAST,
    "!": _EXCLAMATION,
    # The names of these say nothing of what they mean.
    **dict.fromkeys("❤♥💕💖💗💙💚💛💜👍👏🙌🥰", 25),
    **dict.fromkeys("👎🖕🤬🤮😡", -25),
}

_EMPHASIS, _NEGATED, _BEFORE_CONTRAST = 1.3, -0.5, 0.5
_HALF_SATURATION = 4.0

# Half full: a sparser table needs fewer probes, but loses more by not staying in the cache.
_SLOT_BITS, _MEANING_BITS, _TAG_MASK = 14, 8, (1 << 23) - 1
_FILTER_MASK = (1 << 17) - 1
_SLOT_SHIFT, _TAG_SHIFT = np.uint64(64 - _SLOT_BITS), np.uint64(24)


def read_valences() -> dict[str, int]:
    """The valence of each word, emoticon and emoji, in tenths. Raises PerceptideError for other files."""
    try:
        contents = [files("vaderSentiment").joinpath(name).read_bytes() for name in _FILES]
    except ImportError, OSError:
        contents = []
    if xxhash.xxh3_64_hexdigest(b"".join(contents)) != _CHECKSUM:
        raise PerceptideError(
            f"The sentiment lexicon is {'not that of' if contents else 'missing. It is in'} vaderSentiment "
            f"{_RELEASE}. Install it: pip install --force-reinstall --no-deps vaderSentiment=={_RELEASE}"
        )
    words, emoji = ([line.split("\t", 2) for line in text.decode().splitlines()] for text in contents)
    valences = {row[0].lower(): round(10 * float(row[1])) for row in words}
    valences = {word: valence for word, valence in valences.items() if _ONE_TOKEN.fullmatch(word)}
    for sign, name in emoji:
        if len(sign) == 1 and sign >= _FIRST_EMOJI:
            total = sum(valences.get(word, 0) for word in name.split())
            valences[sign] = min(max(total, -_STRONGEST), _STRONGEST)
    return {token: valence for token, valence in valences.items() if valence}


def _hash_table(meanings: dict[str, int]) -> Array:
    """A table for linear probing. A slot is 0, or holds some bits of a token's hash above its meaning."""
    hashes = hashes_of(list(meanings))
    homes, tags = (hashes >> _SLOT_SHIFT).tolist(), (hashes >> _TAG_SHIFT & np.uint64(_TAG_MASK)).tolist()
    slots: dict[int, int] = {}
    for slot, tag, meaning in zip(homes, tags, meanings.values(), strict=True):
        while slot in slots:
            slot += 1
        slots[slot] = tag << _MEANING_BITS | meaning & 0xFF
    table = np.zeros(max(1 << _SLOT_BITS, max(slots) + 2), np.int32)
    table[list(slots)] = list(slots.values())
    return table


def _bloom_filter(slots: Array) -> Array:
    """A bit for each entry, at the low bits of its tag. It spares most tokens the probing."""
    bits = np.zeros(_FILTER_MASK + 1, bool)
    bits[slots[slots != 0] >> _MEANING_BITS & _FILTER_MASK] = True
    return np.packbits(bits, bitorder="little")


SLOTS = _hash_table(read_valences() | _OWN_MEANINGS)
_FILTER = _bloom_filter(SLOTS)


@step
def begin(tone: Record) -> None:
    for at in range(TONE_SIZE):
        tone["values"][at] = 0


@step
def add_token(tone: Record, token: tokens.Token, is_negated: bool, is_intensified: bool) -> bool:
    """Add a token that is no negator. Returns whether it intensifies the next one."""
    meaning, values = _meaning(token.hash), tone["values"]
    # Without their apostrophes, "I'll" and "he'll" would be words of the lexicon.
    if meaning == 0 or token.traits & tokens.CONTRACTED:
        return False
    if meaning <= _STRONGEST:
        # Squared, since mild words such as "like" and "want" are often no opinion at all.
        valence = meaning * abs(meaning) * 0.005 * (_NEGATED if is_negated else 1.0)
        valence *= _EMPHASIS if is_intensified else 1.0
        valence *= _EMPHASIS if token.traits & (tokens.ALL_CAPS | tokens.STRETCHED) else 1.0
        values[POSITIVE] += max(valence, 0.0)
        values[NEGATIVE] += max(-valence, 0.0)
    elif meaning == _CONTRAST:
        values[POSITIVE] *= _BEFORE_CONTRAST
        values[NEGATIVE] *= _BEFORE_CONTRAST
    elif meaning == _EXCLAMATION:
        values[EXCLAMATIONS] += 1
    return meaning == _INTENSIFIER


@step
def finish(tone: Record) -> None:
    """Squash the sums, so that a long review has a tone in the same range as a tweet."""
    values = tone["values"]
    scale = 1 / (values[POSITIVE] + values[NEGATIVE] + _HALF_SATURATION)
    values[POSITIVE] *= scale
    values[NEGATIVE] *= scale
    for at in range(EXCLAMATIONS, TONE_SIZE):
        values[at] = values[at] / (2 * values[at] + 2)


@step
def _meaning(token_hash: np.uint64) -> int:
    slot, tag = token_hash >> _SLOT_SHIFT, signed(token_hash >> _TAG_SHIFT) & _TAG_MASK
    if not _FILTER[np.uint64((tag & _FILTER_MASK) >> 3)] >> (tag & 7) & 1:
        return 0
    while (SLOTS[slot] != 0) & (SLOTS[slot] >> _MEANING_BITS != tag):
        slot += np.uint64(1)
    return (signed(SLOTS[slot]) & 0xFF ^ 0x80) - 0x80
