import pytest
from playwright.sync_api import expect

from perceptide.web.server import serve
from tests.web.browser import MARKUP, chromium_page, overflows_sideways

expect.set_options(timeout=20_000)


def test_an_empty_page_says_what_it_waits_for_and_then_fills(rig, url):
    with chromium_page(url) as page:
        expect(page.locator("#status")).to_have_text("recovering")
        expect(page.locator("#accuracy")).to_have_text("Waiting for labels.")

        rig.start_engine()
        for _ in range(3):
            rig.feed([{"text": "love it", "label": "good"}, {"text": "hate it", "label": "bad"}] * 20)
        expect(page.locator("#status")).to_have_text("live")
        expect(page.locator("#shares .band")).to_have_count(2)
        expect(page.locator("#accuracy .curve")).to_have_count(3)
        expect(page.locator("#confusion td")).to_have_count(4)
        assert "NaN" not in page.content()


def test_markup_in_texts_and_labels_stays_text(rig, url):
    rig.start_engine()
    for _ in range(3):
        marked = {"text": f"love {MARKUP}", "attributes": {MARKUP: 9}, "label": MARKUP}
        rig.feed([marked, {"text": "hate it", "label": "__proto__"}] * 20 + [b"{" + MARKUP.encode()])

    with chromium_page(url) as page:
        page.fill("#text", f"love {MARKUP}")
        for panel in ("#shares", "#confusion", "#features", "#dead", "#answer .verdict"):
            expect(page.locator(panel)).to_contain_text(MARKUP)
        expect(page.locator("#answer .push").first).to_be_visible()
        assert page.locator("#injected, main img").count() == 0
        assert not overflows_sideways(page)


@pytest.mark.parametrize("width", [1360, 390])
def test_many_labels_fit_the_page_and_can_be_searched(rig, url, width):
    rig.start_engine()
    for _ in range(4):
        rig.feed({"text": f"about word{n}x", "label": f"a_rather_long_label_{n}"} for n in range(77))

    with chromium_page(url, viewport={"width": width, "height": 900}) as page:
        expect(page.locator("#confusion")).to_contain_text("10 commonest of 77")
        expect(page.locator("#shares .band")).to_have_count(7)
        assert not overflows_sideways(page)
        page.fill("#filter", "label_76")
        expect(page.locator("#features h3")).to_have_count(1)


def test_the_theme_follows_the_system_until_it_is_switched(url):
    with chromium_page(url, color_scheme="dark") as page:
        expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
        page.click("#theme")
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(243, 245, 248)")


def test_a_browser_gets_in_with_the_token_as_its_password(rig):
    with (
        serve(rig.monitor, "127.0.0.1", 0, "sesame") as url,
        chromium_page(url, http_credentials={"username": "me", "password": "sesame"}) as page,
    ):
        expect(page.locator("#status")).to_have_text("recovering")
