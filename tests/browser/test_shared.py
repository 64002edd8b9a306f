"""Several users of a shared cluster, and a node that joined it over the network and was lost."""

import contextlib
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.rig import AXE, button, check_usable, find, link, listed, visit
from tests.harness import GATE, eventually, kill, needs_root, until
from tests.live.test_shared_cluster import OPERATOR, OWNER, STRANGER, installed_for_everyone
from tests.web.rig import serving

ADMIN = "sys"
CONFIG = f"""
[cluster]
operators = ["{OPERATOR}"]
private_jobs = true
node_timeout = "3s"
[queues.lab]
admins = ["{ADMIN}"]
[classes.urgent]
priority = 10
charge = 2
each_user = {{ max_running = 3 }}
[projects.genome]
members = ["{OWNER}"]
budget = {{ cpu_hours = 100 }}
"""

pytestmark = needs_root


@pytest.fixture
def cluster():
    with installed_for_everyone() as site:
        words = "--shared", "--name", "head", "--cpus", 4, "--listen", "127.0.0.1:0"
        with serving(site.up(*words, config=CONFIG), "--no-token") as web:
            yield site, web


def test_users_of_a_shared_cluster(cluster, page):
    """One test, so that the cluster is installed and started once."""
    site, web = cluster
    tokens = {user: site.by(user, "token").strip() for user in (OWNER, STRANGER, OPERATOR, ADMIN)}

    def go(user, path):
        visit(page, web, path, tokens[user])

    _a_user_submits_to_a_project_and_a_class(site, page, go)
    _others_see_and_do_what_they_may(site, page, go)
    with contextlib.closing(
        type(site)(site.dir.parent / "far", site.prefix, Path(site.command).parent)
    ) as far:
        _a_lost_node_says_so_wherever_it_or_its_job_is_shown(site, far, page, go)


def _a_user_submits_to_a_project_and_a_class(site, page, go):
    go(OWNER, "/submit")
    fields = {"command": f"id -un; {GATE}", "chdir": str(site.dir), "name": "Sequencing"}
    for name, text in (
        fields | {"project": "genome", "service_class": "urgent", "time": "1h"}
    ).items():
        page.locator(f"[name={name}]").fill(text)
    expect(page.locator("#preview")).to_contain_text("It would start now")
    button(page, "Submit").click()
    expect(page.locator("#log")).to_have_text(OWNER)
    expect(page.locator("dl")).to_contain_text(re.compile(r"genome\s*Class\s*urgent"))
    expect(button(page, "Suspend")).to_have_count(0)
    link(page, "Projects").click()
    expect(page.locator("#budgets td.number")).to_contain_text(["100", "0", "2", "98"])
    expect(page.locator("#classes")).to_contain_text("3 running for each user")
    if AXE.exists():
        check_usable(page, "projects")
    link(page, "Report").click()
    expect(page.locator("main")).to_contain_text(re.compile(f"Use by user.*{OWNER}", re.S))
    expect(link(page, "Audit")).to_have_count(0)


def _others_see_and_do_what_they_may(site, page, go):
    job = site.by(STRANGER, "submit", "--queue", "lab", "--name", "sequel", "--", "false").strip()
    site.api.wait([job])
    for user, expected in (
        (OWNER, ["1"]),
        (STRANGER, [job]),
        (ADMIN, [job]),
        (OPERATOR, [job, "1"]),
    ):
        go(user, "/")
        find(page, "SEQU")
        expect(listed(page)).to_have_text(expected)
        expect(page.locator("#total")).to_have_text(str(len(expected)))
    for path, heading in ((f"/jobs/{job}", "Not found"), ("/audit", "Not allowed")):
        go(OWNER, path)
        expect(page.locator("h1")).to_have_text(heading)

    go(ADMIN, f"/jobs/{job}")
    expect(page.locator("main")).to_contain_text(f"Only {STRANGER} can read it.")
    expect(link(page, "Resubmit")).to_have_count(0)
    link(page, "Requeue").click()
    page.get_by_label("CPUs").fill("4")
    button(page, "Requeue").click()
    button(page, "Hold").click()
    button(page, "Release").click()
    button(page.locator("main"), "Cancel job").click()
    page.keyboard.type("too wide\n")
    expect(page.locator("#state")).to_have_text("cancelled")

    go(OPERATOR, "/audit")
    page.get_by_label("User").fill(ADMIN)
    page.get_by_label("About").fill("job")
    page.keyboard.press("Enter")
    expect(page.locator("tbody b")).to_have_text(["cancel", "release", "hold", "requeue"])


def _a_lost_node_says_so_wherever_it_or_its_job_is_shown(site, far, page, go):
    far.out("join", "--name", "far", "--cpus", 2, "-", stdin=site.wire.ask("invite")["token"])
    words = "--on", "far", "--time", "10m", "--", "sh", "-c", f"echo from afar; {GATE}"
    job = site.by(STRANGER, "submit", *words).strip()
    go(STRANGER, f"/jobs/{job}")
    expect(page.locator("#log")).to_have_text("from afar")
    kill(far.agent_pid("far"))
    expect(page.locator("#state")).to_have_text("running node silent")
    when = r"\d\d:\d\d:\d\d"
    told = rf"far has been silent since {when}.*answers by .*{when} \(in (1h|59m).*queued again"
    expect(page.locator(".warning")).to_have_text(re.compile(told, re.S))
    expect(page.locator("#log")).to_have_text("from afar")
    for path in ("/", "/jobs"):
        go(STRANGER, path)
        expect(page.locator("main tr", has_text="far")).to_contain_text("node silent")

    go(OPERATOR, "/nodes/far")
    button(page, "Drain node").first.click()
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("draining unreachable")
    told = rf"silent since {when}.*count as running until .*{when}"
    expect(page.locator("#silent")).to_have_text(re.compile(told, re.S))
    if AXE.exists():
        check_usable(page, "silent node")
    since = site.api.nodes("far")[0].silent_since
    link(page, "Nodes").click()
    expect(page.locator(".map .closed")).to_contain_text(
        re.compile("unreachable.*Silent since", re.S)
    )
    page.go_back()
    button(page, "Resume").click()
    expect(page.locator("#toast")).to_contain_text("still silent")

    kill(site.controller_pid())
    site.up()
    assert site.api.nodes("far")[0].silent_since == since
    far.up()
    eventually(lambda: site.api.job(job).info().silent_nodes, [])
    until(lambda: site.api.nodes("far")[0].state == "up")
