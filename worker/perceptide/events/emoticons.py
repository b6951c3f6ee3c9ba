"""Emoticons as labels, for `--emoticon-labels`."""

import re

_HAPPY_FACES = "😀😃😄😁😆😊🙂☺😍🥰😘😻"
_SAD_FACES = "☹🙁😞😟😢😔😠😡😿"

# Eyes after a digit belong to a time or a list, a semicolon after a word ends an HTML entity, and a mouth
# before a word opens a bracket. Links are matched too, so that nothing inside one counts.
_REST = rf"""(?:
      (?:(?<=[:=])(?<!\d.)|(?<=;)(?<!\w.)) -? (?:\)++|D++(?![\w:\\/]))
    | (?<=[:=])(?<!\d.) ['’]? -? \(++(?!\w)
    | (?:(?<=http:)|(?<=https:)) //\S+
    | (?<=[{_HAPPY_FACES}{_SAD_FACES}]) \ufe0f?
)"""
# The engine seeks one first character much faster than one of a few, and those faster than alternatives.
_ANY, _WITH_COLON = (re.compile(f"({first}{_REST})", re.VERBOSE) for first in ("[:=;☹-🥰]", ":"))


def take_emoticons(text: str) -> tuple[str, str | None]:
    """The text without its emoticons, and the label that they give if they agree."""
    pattern = _WITH_COLON if text.isascii() and "=" not in text and ";" not in text else _ANY
    parts, is_happy, is_sad = pattern.split(text), False, False
    for at in range(1, len(parts), 2):
        found = parts[at]
        if not found.startswith(":/"):
            if found[-1] == "(" or found[0] in _SAD_FACES:
                is_sad = True
            else:
                is_happy = True
            parts[at] = " "
    if not (is_happy or is_sad):
        return text, None
    rest = "".join(parts).strip()
    if "  " in rest or not rest.isprintable():  # Of all white space, only the space is printable.
        rest = " ".join(rest.split())
    return rest, None if is_happy == is_sad else "negative" if is_sad else "positive"
