"""What the browser tests do again and again."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.installing import CHECKOUT

AXE = CHECKOUT / ".venv-axe/node_modules/axe-core/axe.min.js"
# Without these Chromium tries to reach its maker's servers.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations.flatMap(
    (each) => each.nodes.slice(0, 2).map(
        (node) => `${each.id}: ${node.html} ${node.failureSummary}`))"""
# What is left out of the order of Tab only repeats a link that is in it, or has keys of its own.
CONTROLS = """() => [...document.querySelectorAll(
        "#page :is(a[href], button, input, select, textarea, summary, pre)")]
    .filter((each) => each.checkVisibility() && each.tabIndex >= 0)
    .filter((each) => each.type !== "radio" || each.checked)"""
NOTE_FOCUS = """() => {
    window.reached = new Set();
    window.onfocusin ??= addEventListener("focusin", ({target}) =>
        getComputedStyle(target).outlineStyle !== "none" && window.reached.add(target)) ?? true;
}"""

needs_axe = pytest.mark.skipif(not AXE.exists(), reason="`make test-browser` fetches axe-core")


def visit(page, web, path="/", token=None):
    page.goto("about:blank")
    page.goto(f"{web.url}{path}#token={token or web.token}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def find(page, what):
    page.keyboard.press("/")
    page.keyboard.type(f"{what}\n")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def listed(page):
    return page.locator("main tbody .job b")


def next_update(page):
    """Wait until the page has fetched itself anew, and its log if it has one."""
    for _ in range(2):
        with page.expect_response(lambda answer: answer.url == page.url):
            pass


def check_usable(page, name):
    """With no axe-core violation in either colour scheme, at 360 px, and by keyboard.

    With SCREENSHOTS naming a folder, a picture of each look goes there.
    """
    page.evaluate(AXE.read_text())
    page.set_viewport_size({"width": 1101, "height": 800})  # the narrowest with the wide layout
    assert page.evaluate("document.documentElement.scrollWidth") == 1101, name
    for width, scheme in ((360, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        if folder := os.environ.get("SCREENSHOTS"):
            file = Path(folder, f"{re.sub(r'[^a-z0-9]+', '-', name)}-{scheme}.png")
            page.screenshot(path=file, full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") == width, name
        assert page.evaluate(VIOLATIONS) == [], (name, scheme)
    if not page.locator("dialog[open]").count():
        page.evaluate(NOTE_FOCUS)
        for _ in range(page.evaluate(f"({CONTROLS})().length") + 3):
            page.keyboard.press("Tab")
        missed = f"({CONTROLS})().filter((each) => !reached.has(each)).map((e) => e.outerHTML)"
        assert page.evaluate(missed) == [], name
