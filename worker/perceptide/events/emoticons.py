"""Labels from emoticons, so that a feed with no labels can train a model."""

import re

_HAPPY_FACES = "😀😃😄😁😆😊🙂☺😍🥰😘😻"
_SAD_FACES = "☹🙁😞😟😢😔😠😡😿"

# Eyes after a digit belong to a time or a list, a semicolon after a word ends an HTML entity, and a mouth
# before a word opens a bracket. Links are matched first, so that nothing inside one counts.
_EMOTICON = re.compile(
    rf"""(?P<link>https?://\S+)
    | (?P<positive> (?:(?<!\d)[:=]|(?<!\w);) -? (?:\)++|D++(?![\w:\\/])) | [{_HAPPY_FACES}]\ufe0f? )
    | (?P<negative> (?<!\d)[:=] ['’]? -? \(++(?!\w) | [{_SAD_FACES}]\ufe0f? )""",
    re.VERBOSE,
)


def take_emoticons(text: str) -> tuple[str, str | None]:
    """The text without its emoticons, and the label that they give if they agree."""
    moods = set()

    def remove(found: re.Match[str]) -> str:
        if found.lastgroup == "link":
            return found[0]
        moods.add(found.lastgroup)
        return " "

    rest = _EMOTICON.sub(remove, text)
    if not moods:
        return text, None
    return " ".join(rest.split()), moods.pop() if len(moods) == 1 else None
