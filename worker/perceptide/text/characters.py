"""UTF-8 bytes to classified, case-folded characters.

A character is an integer: its folded code point, with its class in higher bits. Classes come from Unicode
3.2, which every Python carries unchanged, so that workers on different Pythons read a text alike.
"""

from html.entities import name2codepoint
from unicodedata import ucd_3_2_0 as unicode

import numpy as np

from perceptide.compiled import Array, step

CODE = (1 << 21) - 1
SPACE, LETTER, DIGIT, UNSPACED, SYMBOL, IGNORED, CAPITAL = (1 << bit for bit in range(21, 28))
WORDLIKE = LETTER | DIGIT

LOOKAHEAD = 8
"""Spaces that follow the last character, so that a tokenizer can look ahead without checking."""

_TABLE_SIZE = 0x20000
_CATEGORIES = {"Z": SPACE, "Cc": SPACE, "Cf": IGNORED, "Nd": DIGIT, "P": SYMBOL, "S": SYMBOL}
_LOOKED_UP = [(0, 0x3400), (0xFE00, 0x10000), (0x1D400, 0x1D800)]
_RANGES = {
    # Arrows, dingbats and emoji, most of which are newer than Unicode 3.2.
    SYMBOL: [(0x20A0, 0x20D0), (0x2190, 0x2C00), (0x2E00, 0x2E80), (0xE000, 0xF900), (0x1F000, 0x1FB00)],
    # Variation selectors, skin tones, keycaps, direction marks, and the Arabic stretching stroke.
    IGNORED: [(0xFE00, 0xFE10), (0x1F3FB, 0x1F400), (0x20E3, 0x20E4), (0x2066, 0x206A), (0x640, 0x641)],
}
# Thai to Myanmar, Khmer, kana to Yi, and Hangul, whose spaced words are too long to recur.
_UNSPACED_RANGES = [(0xE00, 0x10A0), (0x1780, 0x1800), (0x3005, 0xA4D0), (0xAC00, 0xD7B0), (0xF900, 0xFB00)]
_SAME_AS = {"‘": "'", "’": "'", "ʼ": "'", "´": "'", "`": "'", "“": '"', "”": '"', "ς": "σ", "İ": "i"}


def _look_up(character: str) -> int:
    plain = _SAME_AS.get(character) or unicode.normalize("NFKC", character)
    if len(plain) > 1:
        plain = character
    category = unicode.category(plain)
    if category == "Lu" and unicode.category(plain.lower()[0]) == "Ll":
        return ord(plain.lower()[0]) | LETTER | CAPITAL
    return ord(plain) | (_CATEGORIES.get(category) or _CATEGORIES.get(category[0], LETTER))


def _character_table() -> Array:
    table = np.arange(_TABLE_SIZE, dtype=np.int32) | LETTER
    for start, end in _LOOKED_UP:
        table[start:end] = [_look_up(chr(code)) for code in range(start, end)]
    codes = table & CODE
    for start, end in _UNSPACED_RANGES:
        table[(codes >= start) & (codes < end) & (table & LETTER != 0)] ^= LETTER | UNSPACED
    for kind, ranges in _RANGES.items():
        for start, end in ranges:
            table[start:end] = np.arange(start, end) | kind
    table[0x200B] = ord(" ") | SPACE
    return table


CHARACTERS = _character_table()

_LONGEST_ENTITY = 8
_ENTITIES = sorted(
    (int.from_bytes(name.encode()), code) for name, code in (name2codepoint | {"apos": ord("'")}).items()
)
_ENTITY_NAMES, _ENTITY_CODES = (np.array(column, np.int64) for column in zip(*_ENTITIES, strict=True))
_DIGIT_VALUES = np.array([int(chr(b), 16) if chr(b) in "0123456789abcdefABCDEF" else 99 for b in range(256)])


@step
def read_characters(data: Array, at: int, end: int, characters: Array) -> int:
    """Fill `characters` from the valid UTF-8 in `data[at:end]`, and return how many there are."""
    count = 0
    while at < end:
        code = int(data[np.uint64(at)])
        at += 1
        if code >= 0x80:
            following = 1 + (code >= 0xE0) + (code >= 0xF0)
            code &= 0x3F >> following
            for _ in range(following):
                code = code << 6 | int(data[at]) & 0x3F
                at += 1
        elif code == ord("&"):
            code, at = _read_entity(data, at, end)
        if code < _TABLE_SIZE:
            character = int(CHARACTERS[np.uint64(code)])
        else:
            character = code | (UNSPACED if code < 0x40000 else IGNORED)
        characters[np.uint64(count)] = character
        count += character & IGNORED == 0
    for ahead in range(LOOKAHEAD):
        characters[count + ahead] = SPACE | ord(" ")
    return count


@step
def _read_entity(data: Array, start: int, end: int) -> tuple[int, int]:
    """The code point of the HTML entity after an ampersand, and where it ends; else the ampersand."""
    name, stop = 0, start
    while stop < min(end, start + _LONGEST_ENTITY) and data[stop] != ord(";") and 0 < data[stop] < 0x80:
        name = name << 8 | int(data[stop])
        stop += 1
    code = 0
    if start < stop < end and data[stop] == ord(";"):
        code = _numbered_entity(data, start + 1, stop) if data[start] == ord("#") else _named_entity(name)
    if 0 < code < 0xD800 or 0xE000 <= code < 0x110000:
        return code, stop + 1
    return ord("&"), start


@step
def _numbered_entity(data: Array, start: int, stop: int) -> int:
    base = 16 if data[start] | 0x20 == ord("x") else 10
    code = 0
    for at in range(start + (base == 16), stop):
        if _DIGIT_VALUES[data[at]] >= base:
            return 0
        code = code * base + _DIGIT_VALUES[data[at]]
    return code


@step
def _named_entity(name: int) -> int:
    low, high = 0, len(_ENTITY_NAMES) - 1
    while low < high:
        middle = (low + high) // 2
        if _ENTITY_NAMES[middle] < name:
            low = middle + 1
        else:
            high = middle
    return _ENTITY_CODES[low] if _ENTITY_NAMES[low] == name else 0


@step
def write_character(data: Array, at: int, code: int) -> int:
    """Write a code point as UTF-8 at `data[at]`, and return where it ends."""
    if code < 0x80:
        data[np.uint64(at)] = code
        return at + 1
    following = 1 + (code >= 0x800) + (code >= 0x10000)
    data[at] = (0xF80 >> following) & 0xFF | code >> 6 * following
    for byte in range(1, following + 1):
        data[at + byte] = 0x80 | (code >> 6 * (following - byte)) & 0x3F
    return at + following + 1
