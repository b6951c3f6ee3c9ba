"""The labelling desk on a real worker: through a browser, and over bare HTTP."""

import orjson
import pytest
from playwright.sync_api import expect

from perceptide.demo.routes import POSTS
from perceptide.settings import InputSettings
from perceptide.web.monitor import Monitor
from perceptide.web.server import serve
from tests.cli.calling import call as call_command
from tests.kafka.groups import posts
from tests.processes import wait_until
from tests.web.browser import MARKUP, chromium_page, overflows_sideways, screenshot
from tests.web.serving import call

pytestmark = pytest.mark.long(25)
JSON = {"Content_Type": "application/json"}


def open_desk(group, token=None, **options):
    """The address of a worker's dashboard, and its monitor."""
    group.admin.create_topic(group.labels, 2, {})
    group.start(monitor=(monitor := Monitor()), **{"label_input": group.labels, "review": True} | options)
    wait_until(lambda: monitor.ready and group.drained())
    return group.enter_context(serve(monitor, "127.0.0.1", 0, token)), monitor


def sent(group):
    return [orjson.loads(value) for batch in group.read(group.labels) for value in batch.values]


def next_post(url, **headers):
    def ask():
        found.append(orjson.loads(call(url, "/review/next", {}, **JSON, **headers).body)["post"])
        return found[-1]

    found = []
    wait_until(ask)
    return found[-1]


@pytest.mark.parametrize("client", ["kafka-python"])
def test_a_new_user_labels_fifty_posts_by_keyboard_sees_the_answers_change_and_undoes_one(new_group):
    group, events = new_group(partitions=2), list(map(orjson.loads, POSTS.read_bytes().splitlines()))
    truths, names = {event["text"]: event.pop("label") for event in events}, []
    group.send(events)
    url, monitor = open_desk(group)
    with chromium_page(url) as page:
        expect(page.locator("#post")).to_contain_text("The model has no answer yet.")
        expect(page.locator("#latest select").first).to_have_value("no answer")
        page.fill("#labeller", "ann")
        page.keyboard.press("Escape")
        for count in range(1, 51):
            text = page.locator("#post blockquote").text_content()
            if truths[text] in names:
                page.keyboard.press(str(names.index(truths[text]) + 1))
            else:
                names.append(truths[text])
                page.keyboard.type(f"/{truths[text]}\n")
            expect(page.locator("#post blockquote")).not_to_have_text(text)
            if not count % 10:
                wait_until(lambda: monitor.model.learned == count)  # noqa: B023
        expect(page.locator("#progress")).to_contain_text("50 labels")
        expect(page.locator("#progress")).to_contain_text("on the later posts picked at random")
        expect(page.locator("#progress p").nth(1)).not_to_have_text("0 of")
        expect(page.locator("#latest select").first).not_to_have_value("no answer")
        screenshot(page, "review-first-labels")

        page.keyboard.press("s")
        page.keyboard.press("u")
        page.keyboard.press("u")
        expect(page.locator("#post blockquote")).to_have_text(text)
        wait_until(lambda: monitor.model.learned == 49)
    assert [one["label"] for one in sent(group)].count(None) == 1
    assert {tuple(one) for one in sent(group)} == {("id", "label", "labeller")}
    assert {one["labeller"] for one in sent(group)} == {"ann"}
    assert monitor.own.totals["scored"] == 10, "only the posts that were picked at random"


@pytest.mark.parametrize("client", ["librdkafka"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_on_a_phone_markup_stays_text_and_a_tap_labels_or_corrects(group, multi_label):
    labels = (MARKUP, *(f"a_rather_long_label_{n}" for n in range(76)))
    group.send([{"id": "1", "text": MARKUP}, {"id": "2", "text": "known", "label": labels[1]}])
    url, monitor = open_desk(group, choices={"labels": labels, "multi_label": multi_label})
    with chromium_page(url, viewport={"width": 390, "height": 844}, has_touch=True) as page:
        expect(page.locator("#post blockquote")).to_have_text(MARKUP)
        assert (page.locator("#injected, main img").count(), overflows_sideways(page)) == (0, False)
        screenshot(page, f"review-phone-{multi_label}")
        page.locator("#post button", has_text=MARKUP).tap()
        if multi_label:
            page.locator("#post button", has_text="Done").tap()
        expect(page.locator("#post")).to_contain_text("No recent post is left")
        page.locator("#latest select").first.select_option(labels[76])
        wait_until(lambda: monitor.model.label_counts == {MARKUP: 1, labels[76]: 1})
        page.tap("#undo")
        wait_until(lambda: monitor.model.label_counts == {MARKUP: 1, labels[1]: 1})


def test_only_the_dashboards_own_page_with_its_token_may_label(group):
    group.send_raw_events([{"body": "no id here"}])
    fields = InputSettings(text_field="body", label_field="tags.mood")
    url, monitor = open_desk(group, "sesame", input_settings=fields, choices={"labels": ("good", "bad")})
    signed = {"Authorization": "Bearer sesame"}
    label = {"key": next_post(url, **signed)["key"], "label": "good"}
    for status, body, headers in [
        (401, label, JSON),
        (403, label, signed | {"Content_Type": "text/plain"}),
        (403, label, signed | JSON | {"Origin": "https://elsewhere.example"}),
        (403, label, signed | JSON | {"Origin": "null"}),
        (403, label, signed | JSON | {"Sec_Fetch_Site": "same-site"}),
        (409, label | {"label": "typo"}, signed | JSON),
        (409, label | {"key": "0:99"}, signed | JSON),
        (400, label | {"label": " "}, signed | JSON),
        (400, b"[", signed | JSON),
    ]:
        assert call(url, "/review/label", body, **headers).status == status
    assert (call(url, "/review/state").status, sent(group)) == (401, [])
    assert call(url, "/review/label", label, **signed, **JSON, Origin=url).status == 200
    wait_until(lambda: monitor.model.label_counts == {"good": 1})


@pytest.mark.parametrize("client", ["librdkafka"])
def test_a_post_that_was_labelled_elsewhere_or_deleted_is_not_offered(new_group):
    group = new_group(partitions=2)
    group.send(posts(0, 2, labelled=False) + posts(2, 3) + [{"id": "9", "text": "the only one"}], partition=0)
    group.send([{"id": "0", "label": "good"}], partition=0)
    # Whichever partition is read first, one of these deletes comes before its post.
    group.send(posts(3, 4, labelled=False), partition=1)
    group.send_raw_events([{"delete": {"status": {"id_str": "1"}}}], partition=1)
    group.send_raw_events([{"delete": {"status": {"id_str": "3"}}}], partition=0)
    url, _ = open_desk(group)
    assert next_post(url)["text"] == "the only one"
    assert orjson.loads(call(url, "/review/next", {}, **JSON).body) == {"post": None}


@pytest.mark.parametrize("client", ["librdkafka"])
def test_without_the_option_nothing_takes_a_label_and_it_needs_a_label_topic(group):
    group.send(posts(0, 1))
    url, _ = open_desk(group, review=False)
    assert call(url, "/review/label", {"key": "0:0", "label": "good"}, **JSON).status == 404
    assert "--review needs --label-input" in call_command(*group.arguments(), "--review", status=2).stderr
