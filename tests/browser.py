"""A report in Chromium, offline."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"


@contextmanager
def opened(report):
    """Fails if the page logs anything, or asks for anything but files."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    events = []
    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=QUIET.split()) as browser:
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda x: x.url.startswith(("file:", "data:", "blob:")) or events.append(x.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error))
        page.goto(Path(report).as_uri())
        yield page
    assert events == []


def changes(page, selector):
    """Whether a canvas shows three different pictures within a few seconds."""
    seen = set()
    for _ in range(100):
        seen.add(page.locator(selector).first.evaluate("canvas => canvas.toDataURL()"))
        if len(seen) == 3:
            return True
        page.wait_for_timeout(50)
    return False


def click_ethogram(page, across, down):
    """At these shares of the plot."""
    page.click("nav a[href='#ethogram']")
    page.wait_for_selector("#legend span")
    box = page.locator("#plot .nsewdrag").bounding_box()
    place = box["x"] + across * box["width"], box["y"] + down * box["height"]
    page.mouse.move(*place)
    page.wait_for_selector("#pointer:not(:empty)")
    page.mouse.click(*place)
    page.wait_for_selector("#moment:not(:empty)")
