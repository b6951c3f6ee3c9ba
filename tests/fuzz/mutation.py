"""Random damage to bytes and to JSON values."""

import json
import struct

from perceptide.events.payloads import MARKERS

TOKENS = [
    *rb'" \ , : { } [ ] null true NaN -Infinity 1e999 -0 18446744073709551616 \ud83d \ude00'.split(),
    *rb"\u0000 ; | ' __label__ sep=; text label id <p> &# &#x :)".split(),
    *(b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xef\xbb\xbf", b"\x1f\x8b"),
    *(b"\0", b"\n", b"\r", b"\t", b" ", b"[" * 1100, b'{"a":' * 300, b"9" * 5000),
]
NUMBERS = [0, 1, -1, 2, 1023, 1024, 1025, 2**15, 2**31 - 1, 2**31, 2**63 - 1, 2**63, 2**64 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-40, 1e6, 1e29, 3e38, float("nan"), float("inf")]
STRINGS = [
    "",
    " ",
    "up",
    "UP ",
    "1",
    "0",
    "-1",
    "²",
    "\ud83d",
    "\0",
    "İß",
    "😀" * 70,
    "x" * 2000,
    "retweeted",
]
KEYS = ["id", "text", "label", "attributes", "0", "99", "-1", "", *sorted(MARKERS)]


def damage_bytes(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.randint(0, len(data))
        end = at + random.choice([1, 2, 8, 100, len(data)])
        match random.randrange(5):
            case 0:
                data[at : at + 1] = random.randbytes(1)
            case 1:
                del data[at:end]
            case 2:
                data[at:at] = data[at:end][:4096] * random.choice([1, 30])
            case _:
                data[at:at] = random.choice(TOKENS)
    return bytes(data)


def damage_numbers(random, data):
    """Overwrites binary numbers and keeps the length. Most fall on bytes in use, which are seldom zero."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 3])):
        places = [random.randrange(len(data)) for _ in range(random.choice([1, 50]))]
        at = next((place for place in places if data[place]), places[0])
        size = random.choice([1, 2, 4, 8])
        if size >= 4 and random.random() < 0.4:
            number = struct.pack("<f" if size == 4 else "<d", random.choice(FLOATS))
        else:
            whole = random.choice([random.choice(NUMBERS), random.randrange(64)])
            number = (whole % 256**size).to_bytes(size, "little")
        at = min(at - at % size, len(data) - size)
        data[at : at + size] = number
    return bytes(data)


def any_value(random, depth=0):
    match random.randrange(7 if depth < 3 else 5):
        case 0:
            return random.choice([None, True, False])
        case 1:
            return random.choice(NUMBERS)
        case 2:
            return random.choice(FLOATS)
        case 3 | 4:
            return random.choice(STRINGS)
        case 5:
            return [any_value(random, depth + 1) for _ in range(random.randrange(3))]
        case _:
            return {random.choice(KEYS): any_value(random, depth + 1) for _ in range(random.randrange(3))}


def damage_value(random, value):
    """A copy with one part, at any depth, replaced, removed or added."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.05:
        return any_value(random)
    copy = value.copy()
    key = random.choice(list(copy)) if isinstance(copy, dict) else random.randrange(len(copy))
    chance = random.random()
    if chance < 0.7:
        copy[key] = damage_value(random, copy[key])
    elif chance < 0.85:
        del copy[key]
    elif isinstance(copy, dict):
        copy[random.choice(KEYS)] = any_value(random)
    else:
        copy.append(copy[key])
    return copy


def damage_json(random, value):
    """The value as JSON, damaged in its structure or in its bytes."""
    if random.random() < 0.3:
        return damage_bytes(random, json.dumps(value).encode())
    for _ in range(random.choice([1, 1, 3])):
        value = damage_value(random, value)
    return json.dumps(value).encode()
