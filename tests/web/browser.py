"""A page in real Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

MARKUP = '</script><img src=x onerror="document.title=1"><b id="injected">&amp;'


@contextmanager
def chromium_page(address, **options):
    """Fails on leaving if the page logged an error, broke its policy or asked for anything outside."""
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("no chromium on PATH; set CHROMIUM")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page = browser.new_page(**{"viewport": {"width": 1360, "height": 900}} | options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        yield page
        browser.close()
    assert faults == []


def overflows_sideways(page):
    return page.evaluate("() => document.documentElement.scrollWidth > innerWidth")
