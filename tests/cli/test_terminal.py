import json
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from perceptide.cli.terminal import json_line, printable


def obeyed(text):
    return [character for character in text if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")]


def test_escape_sequences_are_spelled_out():
    assert printable("\x1b[2J\x9b\r\n\u202e\ud83d") == r"\x1b[2J\x9b\r\n\u202e\ud83d"


def test_emoji_and_scripts_are_left_alone():
    text = "👩\u200d👩\u200d👧 ❤\ufe0f می\u200cخواهم 好吃 [b]"
    assert printable(text) == text


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_no_control_character_gets_through_and_json_keeps_its_meaning(text):
    assert not obeyed(printable(text) + json_line(text))
    assert json.loads(json_line({text: text})) == {text: text}
