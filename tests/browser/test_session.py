"""Signing in and out, live updates, and buttons."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.rig import button, find, visit
from tests.harness import GATE, kill, until
from tests.web.rig import HOSTILE, serving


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
    visit(page, web, "/jobs?state=active")
    page.get_by_label("Name", exact=True).fill("second")
    link = page.get_by_role("link", name="first")
    link.focus()
    site.sh("true", hold=True, name="second")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(link).to_be_focused()
    expect(link).to_have_attribute("href", f"/jobs/{first.id}")
    page.get_by_label("Name", exact=True).press("Enter")
    expect(page.locator("tbody tr")).to_have_text([re.compile("second")])
    page.get_by_role("link", name="Clear").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value("")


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


def test_signing_out_clears_every_tab_at_once_though_the_server_is_gone(site, page):
    job = site.running("echo secret line", name="secret-name")
    with serving(site) as web:
        visit(page, web, f"/jobs/{job.id}")
        other = page.context.new_page()
        visit(other, web, f"/jobs/{job.id}")
        expect(page.locator("#log")).to_contain_text("secret line")
        web.stop()
        button(page, "Sign out").click()
        assert "secret" not in page.content()  # with no wait for anything
        expect(other.get_by_label("Token")).to_be_visible()
        assert "secret" not in other.content()


@pytest.mark.parametrize("has_dialog", [True, False], ids=["an open dialog", "a form"])
def test_a_revoked_token_clears_the_screen(site, web, page, has_dialog):
    job, token = site.sh("echo secret", hold=True, name="secret-name"), web.new_token()
    visit(page, web, f"/jobs/{job.id}" if has_dialog else f"/submit?like={job.id}", token)
    if has_dialog:
        button(page.locator("main"), "Cancel job").click()
        expect(page.get_by_role("dialog")).to_be_visible()
    site.wire.ask("revoke-token", id=token)
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert not re.search(f"secret|job {job.id}", page.content())
    assert job.info().state == "pending"


def test_a_double_click_acts_once(site, web, page):
    job, posts = site.sh("true", begin="+1h"), []
    visit(page, web, f"/jobs/{job.id}")
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url))
    button(page, "Hold").hover()
    page.mouse.down(), page.mouse.up()
    expect(button(page, "Release")).to_be_visible()  # as for a slow hand, or a quick cluster
    button(page, "Release").hover()
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    with page.expect_response(f"**/jobs/{job.id}"):
        pass
    assert (job.info().reason, len(posts)) == ("held", 1)
    button(page, "Release").dblclick()
    expect(button(page, "Hold")).to_be_visible()
    assert (job.info().reason, len(posts)) == ("begin", 2)


def test_a_job_that_ignores_its_cancel_is_stopping_and_has_no_button(site, web, page):
    job = site.running("trap '' TERM")
    visit(page, web, f"/jobs/{job.id}")
    button(page.locator("main"), "Cancel job").click()
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("stopping")
    expect(page.locator("#toast")).to_have_text(f"Stopping job {job.id}.")
    expect(button(page.locator("main"), "Cancel job")).to_have_count(0)
    assert "(stopping)" in site.out("show", job.id) or job.info().state == "cancelled"
    site.open_gate()
    expect(page.locator("#state")).to_have_text("cancelled")


def test_an_operator_suspends_and_resumes_in_plain_words(site, web, page):
    job = site.running()
    visit(page, web, f"/jobs/{job.id}")
    button(page, "Suspend").click()
    expect(page.locator("#state")).to_have_text("suspended")
    expect(page.locator(".why-waits li")).to_have_text(
        re.compile(r"^\w+ suspended it\. It goes on once an operator resumes it\.$")
    )
    button(page, "Resume").click()
    until(lambda: job.info().state == "running")
    visit(page, web, f"/jobs/{site.sh('true', hold=True).id}")
    expect(page.locator(".why-waits li")).to_have_text("It is held until it is released.")


def test_it_serves_tls(site, browser, tmp_path):
    files = "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -out cert -keyout key"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    job = site.sh("true", begin="+1h")
    with serving(site, *files) as web, browser.new_context(ignore_https_errors=True) as context:
        assert web.url.startswith("https://127.0.0.1:")
        visit(page := context.new_page(), web, f"/jobs/{job.id}")
        button(page, "Hold").click()
        expect(button(page, "Release")).to_be_visible()
