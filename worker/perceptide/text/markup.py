"""The text in a post's HTML. Servers send a small, sanitised subset, but anything is read in linear time."""

import html
import re

import numpy as np

from perceptide.compiled import brief_kernel, step
from perceptide.text.hashing import EMPTY, extend, hashes_of

_LINE_ENDS = hashes_of(["br", "/p", "/li", "/blockquote", "/pre", *(f"/h{level}" for level in range(1, 7))])
_LOWER_CASE = 0x20
"""The bit that makes an ASCII letter lower case. Digits and the slash have it already."""
_OVERLONG_REFERENCE = re.compile(r"&#[0-9]{10,};?")


def without_html(content: str) -> str:
    """Tags are dropped, those that end a line become line breaks, and references become their characters."""
    utf8 = bytearray(content, "utf-8")
    text = utf8[: _drop_tags(utf8)].decode()
    return (html.unescape(_OVERLONG_REFERENCE.sub("\ufffd", text)) if "&" in text else text).strip()


@brief_kernel
def _drop_tags(utf8: bytearray) -> int:
    """Move what is left to the front, and return its length."""
    at = length = 0
    while at < len(utf8):
        byte = utf8[np.uint64(at)]
        end = _tag_end(utf8, at) if byte == ord("<") else at
        if end == at or _ends_line(utf8, at):
            utf8[np.uint64(length)] = byte if end == at else ord("\n")
            length += 1
        at = end + 1
    return length


@step
def _tag_end(utf8: bytearray, start: int) -> int:
    """Where the closing bracket is, or `start` if the bracket there opens no tag."""
    at = start + 1
    if at < len(utf8) and utf8[at] == ord("/"):
        at += 1
    if at == len(utf8) or not _is_letter(utf8[at]):
        return start
    while at < len(utf8) and utf8[np.uint64(at)] != ord("<"):
        if utf8[np.uint64(at)] == ord(">"):
            return at
        at += 1
    return start


@step
def _ends_line(utf8: bytearray, tag: int) -> bool:
    at, name = tag + 2, extend(EMPTY, utf8[tag + 1] | _LOWER_CASE)
    while _is_letter(utf8[at]) or ord("0") <= utf8[at] <= ord("9"):
        at, name = at + 1, extend(name, utf8[at] | _LOWER_CASE)
    is_found = False
    for known in _LINE_ENDS:
        is_found |= known == name
    return is_found


@step
def _is_letter(byte: int) -> bool:
    return ord("a") <= byte | _LOWER_CASE <= ord("z")
