"""X, formerly Twitter: API v1.1, and v2 under both its older names and its newer ones."""

from copy import replace
from typing import Any

from perceptide.events.batch import Cause
from perceptide.events.payloads.post import OTHER, Document, Notice, Page, Post, first, objects
from perceptide.events.values import Refusal, dig, write_json
from perceptide.settings import MAX_RECORD_BYTES

MAX_PAGE_POSTS = 1000
MAX_PAGE_BYTES = 4 * MAX_RECORD_BYTES
"""For a page's posts as separate records. Many may repeat one long original."""

POST_KEYS = (
    *("id_str", "full_text", "extended_tweet", "retweeted_status"),
    *("note_tweet", "referenced_tweets", "note_post", "referenced_posts"),
)
NOTICE_KEYS = ("delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect", "warning")
REPORT_KEYS = ("errors", "meta", "connection_issue")
_PAGE_KEYS = frozenset(("data", "includes", "errors", "meta"))


def read_post(post: Document, included: dict[str, Document] | None = None) -> Post:
    """A repost's own text is cut short, so it takes the original's."""
    text = first(_whole_text(_original(post, included or {})), _whole_text(post))
    return Post((post,), first(post.get("id_str"), post.get("id")), text)


def read_response(response: Document) -> Post | Notice | Page | None:
    """What v2 sends under `data`: a post, a page of them, or a compliance event."""
    data = response["data"]
    if "text" in response or "attributes" in response or ("label" in response and "id" in response):
        return None
    if type(data) is list:
        return _page(response)
    if type(data) is not dict:
        return None
    if type(deleted := first(dig(data, "delete", "tweet"), dig(data, "delete", "post"))) is dict:
        return Notice("delete", deleted.get("id"))
    if data.get("text") is None and data.get("label") is None:
        return OTHER if len(data) == 1 and dig(*data.values(), "event_at") else None
    post = read_post(data, _included(response))
    return Post((response, data), first(post.id, response.get("id")), post.text)


def read_notice(document: Document) -> Notice | None:
    """A notice of v1.1, which is an object under a single key."""
    if len(document) > 1:
        return None
    ((name, body),) = document.items()
    if type(body) is not dict:
        return None
    if name == "delete":
        return Notice("delete", first(dig(body, "status", "id_str"), dig(body, "status", "id")))
    return Notice("limit" if name == "limit" else "other")


def read_report(response: Document) -> Notice | None:
    """A response of v2 that has no post: an empty page, errors, or the reason for a disconnection."""
    is_empty = dig(response, "meta", "result_count") == 0 or dig(response, "errors", "0", "title")
    if is_empty and response.keys() <= _PAGE_KEYS and not response.get("data"):
        return OTHER
    return OTHER if "connection_issue" in response and "title" in response else None


def _page(page: Document) -> Page | None:
    posts = page["data"]
    if not any(type(post) is dict and "id" in post and "text" in post for post in posts):
        return None
    if len(posts) > MAX_PAGE_POSTS:
        raise Refusal(
            Cause.TOO_LARGE, f"the page has {len(posts):,} posts, over the limit of {MAX_PAGE_POSTS:,}"
        )
    if not all(type(post) is dict and post.get("id") not in (None, "") for post in posts):
        raise Refusal(Cause.WRONG_TYPE, 'each post in "data" must be an object with an "id"')
    shared = {key: value for key, value in page.items() if key not in _PAGE_KEYS}
    included, found, size = _included(page), Page([], []), 0
    for post in posts:
        alone = shared | {"data": post}
        if original := _original(post, included):
            alone["includes"] = {"posts": [original]}
        found.records.append(write_json(alone, "a post of the page"))
        if (size := size + len(found.records[-1])) > MAX_PAGE_BYTES:
            raise Refusal(Cause.TOO_LARGE, f"the page's posts are over the limit of {MAX_PAGE_BYTES:,} bytes")
        found.posts.append(replace(read_post(post, included), places=(alone, post, page)))
    return found


def _included(response: Document) -> dict[str, Document]:
    """The posts that others refer to, by id."""
    posts = first(dig(response, "includes", "posts"), dig(response, "includes", "tweets"))
    return {post["id"]: post for post in objects(posts) if type(post.get("id")) is str}


def _original(post: Document, included: dict[str, Document]) -> Any:
    for reference in objects(post.get("referenced_posts") or post.get("referenced_tweets")):
        if reference.get("type") in ("retweeted", "reposted"):
            # Flattened archives put the original's fields in the reference itself.
            wanted = reference.get("id")
            return included.get(wanted, reference) if type(wanted) is str else reference
    return post.get("retweeted_status")


def _whole_text(post: Any) -> Any:
    if type(post) is not dict:
        return None
    for key, name in ("note_post", "text"), ("note_tweet", "text"), ("extended_tweet", "full_text"):
        if key in post and (text := dig(post, key, name)) is not None:
            return text
    return first(post.get("full_text"), post.get("text"))
