"""The dashboard in a real Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import GATE, PATIENCE, kill
from tests.web.rig import HOSTILE, serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Without these it tries to reach its maker's servers.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser):
    """A tab that fails the test if a script errs or alerts, or anything loads from elsewhere."""
    with browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB") as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
    assert faults == []


def visit(page, web, path="/"):
    page.goto(f"{web.url}{path}#token={web.token}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def find(page, what):
    page.keyboard.press("/")
    page.keyboard.type(f"{what}\n")


def test_sign_in_watch_a_job_to_its_end_and_cancel_another(site, web, page):
    script = f"echo '<script>alert(2)</script>'; headway comment '{HOSTILE}'; {GATE}; echo done"
    watched = site.sh(script, name=HOSTILE, hold=True, memory="100M")
    other = site.sh("true", name="other", begin="2099-01-01T00:00:00+00:00")

    page.goto(web.sign_in)
    expect(page.locator("#pending")).to_contain_text(HOSTILE)
    assert page.url == f"{web.url}/"  # the token has left the address
    page.evaluate("window.neverReloaded = true")
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("#name")).to_have_text(HOSTILE)
    expect(page.locator("#state")).to_have_text("pending")
    expect(page.locator("main")).to_contain_text("It is held")

    watched.release()
    expect(page.locator("#state")).to_have_text("running")
    expect(page.locator("#log")).to_have_text("<script>alert(2)</script>")
    expect(page.locator("#ranks")).to_contain_text(HOSTILE)
    expect(page.locator("main")).to_contain_text("100M requested")
    assert page.locator("main img, main script").count() == 0
    site.open_gate()
    expect(page.locator("#state")).to_have_text("completed")
    expect(page.locator("#log")).to_contain_text("done")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == "<script>alert(2)</script>\ndone\n"

    find(page, other.id)
    expect(page.locator("main")).to_contain_text("It may not begin before 1 Jan 2099, 09:00:00.")
    page.get_by_role("button", name="Hold").click()
    page.get_by_role("button", name="Release").click()
    page.locator("main").get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Go back").click()
    expect(page.get_by_role("button", name="Hold")).to_be_visible()
    assert other.info().state == "pending"
    page.locator("main").get_by_role("button", name="Cancel job").click()
    page.keyboard.type("a & b\n")
    expect(page.locator("#state")).to_have_text("cancelled")
    assert other.info().message == "a & b"

    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#ended")).to_contain_text(f"{watched.id} {HOSTILE}")
    page.go_back()
    expect(page.locator("#name")).to_have_text("other")
    assert page.evaluate("window.neverReloaded")


def test_a_pasted_token_signs_in_until_it_is_revoked(site, web, page):
    page.goto(f"{web.url}/nodes/n1")
    page.get_by_label("Token").fill("hwt-wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong, revoked or expired")
    token = web.new_token()
    page.get_by_label("Token").fill(f" {token} ")
    page.keyboard.press("Enter")

    page.get_by_role("button", name="Drain node").click()
    page.keyboard.type("fan\n")
    expect(page.locator("#state")).to_have_text("drained")
    assert site.api.nodes()[0].reason == "fan"
    site.wire.ask("revoke-token", id=token)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    visit(page, web)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_an_update_keeps_the_focus_and_what_was_typed(site, web, page):
    first = site.sh("true", hold=True, name="first")
    visit(page, web, "/jobs")
    page.get_by_label("Name").fill("second")
    link = page.get_by_role("link", name="first")
    link.focus()
    site.sh("true", hold=True, name="second")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(link).to_be_focused()
    expect(link).to_have_attribute("href", f"/jobs/{first.id}")
    page.get_by_label("Name").press("Enter")
    expect(page.locator("tbody tr")).to_have_text([re.compile("second")])
    page.get_by_role("link", name="Clear").click()
    expect(page.get_by_label("Name")).to_have_value("")


def test_every_page_fits_a_phone_and_follows_the_colour_scheme(site, web, page):
    job = site.running("seq -s _ 500", name=HOSTILE + "x" * 300, time="1h")
    site.sh("true", nodes=2, cpus=4, time="1h", name="y" * 300)
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, web)
    for text in ("Jobs", "Plan", "Nodes", "Queues", job.id, job.info().nodes[0], "Overview"):
        if text in ("Jobs", "Plan", "Nodes", "Queues", "Overview"):
            page.get_by_label("Pages").get_by_role("link", name=text).click()
        else:
            find(page, text)
        expect(page.locator("h1")).to_contain_text(str(text))
        assert page.evaluate("document.documentElement.scrollWidth") == 360, text
    for scheme, colour in (("dark", "rgb(14, 17, 22)"), ("light", "rgb(244, 245, 247)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_a_page_outlives_the_controller_and_says_that_it_is_stale(new_site, page):
    site = new_site().up()
    site.sh("true", hold=True, name="kept")
    with serving(site) as web:
        visit(page, web)
        kill(site.controller_pid())
        expect(page.locator("#stale")).to_contain_text("The cluster does not answer.")
        expect(page.locator("#pending")).to_contain_text("kept")
        site.up()
        expect(page.locator("#stale")).to_be_hidden()
