"""Every page, by keyboard, at 360 px and in dark mode, under axe-core."""

import time

import pytest
from playwright.sync_api import expect

import headway
from tests.browser.rig import button, check_usable, needs_axe, visit
from tests.harness import GATE, until
from tests.web.rig import HOSTILE, every_route

pytestmark = needs_axe

CONFIG = """
[queues.a_queue_whose_name_is_far_longer_than_a_phone_is_wide_and_has_no_space]
max_running = 9
[projects.genome]
members = ["ann"]
budget = { cpu_hours = 90 }
"""
PAGES = {
    "cluster": [
        "/",
        "/plan",
        "/nodes",
        "/nodes/{node}",
        "/queues",
        "/projects",
        "/report",
        "/audit",
    ],
    "jobs": [
        "/jobs?name=run-&state=active",
        "/jobs?array={array}",
        "/jobs/{job}",
        "/jobs/{wide}",
        "/jobs/{array}",
    ],
    "forms": ["/submit", "/submit?like={job}", "/jobs/{array}/requeue", "/jobs/999999999"],
}


def test_no_page_is_left_out():
    routes = {path for method, path in every_route() if method == "GET" and "/api/" not in path}
    tried = {
        path.partition("?")[0].replace("{array}", "{job}")
        for some in PAGES.values()
        for path in some
    }
    assert routes - tried == {"/metrics", "/search", "/session"}


@pytest.mark.parametrize("group", PAGES)
def test_every_page_is_usable(site, web, page, group):
    fails = 'case $HEADWAY_TASK_INDEX in *3) echo "no $HEADWAY_ITEM"; exit 1;; *7) exit 2;; esac'
    array = site.sh(
        fails, each_line=[f"sample-{n}.fastq" for n in range(40)], name="align", hold=True
    )
    site.out("cancel", f"{array.id}_40")
    array.release()
    array.wait()
    if group == "cluster":
        site.sh("sleep 1", name="idle").wait()  # for the report
    talk = "seq -s _ 500; seq 30; echo warning >&2"
    how = {"time": "1h", "memory": "1G", "procs": 2, "output": "o{rank}", "error": "e"}
    job = site.sh(f"{talk}; {GATE}", name=f"run-{HOSTILE}{'x' * 200}", **how)
    wide = site.sh("true", nodes=2, cpus=4, time="1h", name="run-wide")
    site.api.submit_many(headway.JobSpec(["true"], name=f"run-{n}", hold=True) for n in range(51))
    site.wire.ask("reserve", on=["n2"], users=[], starts_at=time.time() + 9000, seconds=900)
    site.configure(CONFIG)
    node = until(lambda: job.info().nodes)[0]
    for path in PAGES[group]:
        visit(page, web, path.format(job=job.id, wide=wide.id, array=array.id, node=node))
        if path == "/jobs/{job}":
            page.get_by_label("Search the log").fill("2")
            button(page, "Find").click()
            expect(page.locator("#log mark")).to_be_visible()
        elif "like" in path:
            expect(page.locator("#preview")).to_contain_text("partition")
        check_usable(page, path)
    if group == "forms":
        visit(page, web, f"/jobs/{job.id}")
        button(page.locator("main"), "Cancel job").click()
        check_usable(page, "dialog")
        page.keyboard.press("Escape")
        button(page, "Sign out").click()
        check_usable(page, "sign in")
