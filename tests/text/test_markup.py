"""HTML read as text."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perceptide.text.markup import without_html

pytestmark = pytest.mark.no_jit

PIECES = ["<", ">", "/", " ", "<p>", "</p>", "<BR", "<a href='é'", "pre", "h2", "h7", "é", "&lt;", "&", "😀"]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<p>one</p><p>two<br />three</P>", "one\ntwo\nthree"),
        ('<a href="https://example.org/é">#<span>café</span></a>', "#café"),
        ("<blockquote>said</blockquote><h2>title</h2><pre>code</pre>end", "said\ntitle\ncode\nend"),
        ("<brand>a</picture>b", "ab"),
        ("1 < 2 > 0 <3 </", "1 < 2 > 0 <3 </"),
        ("&lt;b&gt; isn&#39;t &#99999999999;", "<b> isn't \ufffd"),
        ("<a never closed", "<a never closed"),
        ("", ""),
    ],
)
def test_the_text_in_markup(content, text):
    assert without_html(content) == text


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_markup_reads_as_by_a_pattern(content):
    def replace(tag):
        return "\n" * bool(re.fullmatch("br|/(p|li|blockquote|pre|h[1-6])", tag[1].lower()))

    plain = re.sub("<(/?[a-zA-Z][a-zA-Z0-9]*)[^<>]*>", replace, content)
    assert without_html(content) == html.unescape(plain).strip()
