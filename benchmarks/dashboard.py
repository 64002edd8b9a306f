"""What the dashboard costs: its overview on a full cluster, and an open tab beside short tasks.

The tab is in a real Chromium on this machine, so the browser's work counts against the tasks too.
"""

import contextlib
import shutil
import subprocess
import time
from statistics import median

import httpx
import rig
from playwright.sync_api import sync_playwright

import headway

FEW, MANY = 100, 100_000
REQUESTS = 200
TASKS = 10_000
ROUNDS = 5
SIZE = ("--nodes", 2, "--cpus", 8)
# Without these Chromium tries to reach its maker's servers.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextlib.contextmanager
def served(site):
    """Gives the sign-in address."""
    how = {"env": site.env, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([rig.HEADWAY, "web", "--port", "0"], **how) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextlib.contextmanager
def overview_with(jobs):
    """Gives a function that fetches the overview of a cluster whose CPUs are all taken."""
    with rig.cluster(*SIZE) as site, served(site) as address:
        spec = headway.JobSpec(["sleep", "3600"], time="2h", chdir=site.folder)
        site.api.submit_many(spec for _ in range(jobs))
        url, _, token = address.partition("#token=")
        with httpx.Client(headers={"authorization": f"Bearer {token}"}, trust_env=False) as client:

            def fetch():
                assert f"<b>{jobs - 16:,}</b>" in client.get(url).text  # the pending ones

            try:
                fetch()
                yield fetch
            finally:
                site.wire.ask("cancel", select={}, grace=0)


def overview():
    with overview_with(FEW) as few, overview_with(MANY) as many:
        rounds = [(rig.seconds(few), rig.seconds(many)) for _ in range(REQUESTS)]
    small, large = map(median, zip(*rounds, strict=True))
    figures = f"{large * 1000:.1f} ms; with {FEW} jobs {small * 1000:.1f} ms: {large / small:.2f}"
    rig.row(f"Overview with {MANY:,} jobs", figures, "at most 3", large <= 3 * small)


def task_rate(site):
    began = time.perf_counter()
    job = site.api.submit(["/bin/true"], array=f"1-{TASKS}", chdir=site.folder, output="/dev/null")
    assert job.wait().tasks == {"completed": TASKS}
    return TASKS / (time.perf_counter() - began)


def watched_rate(site, page, address):
    page.goto(address)
    page.wait_for_selector("#running")
    page.wait_for_timeout(1000)  # half a pause, or a short run would get too few updates
    page.evaluate("performance.clearResourceTimings()")
    rate = task_rate(site)
    updates = page.evaluate("performance.getEntriesByType('resource').length")
    page.goto("about:blank")
    page.wait_for_timeout(500)  # for the browser to come to rest
    return rate, updates


def open_tab():
    work = f"Array of {TASKS:,} with a dashboard open"
    if not (chromium := shutil.which("chromium")):
        rig.row(work, "skipped: chromium is not on PATH", "at least 0.9", None)
        return
    with rig.cluster(*SIZE) as site, served(site) as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        watched_rate(site, page, address)  # to warm up
        rounds = [(task_rate(site), *watched_rate(site, page, address)) for _ in range(ROUNDS)]
    alone, watched, updates = zip(*rounds, strict=True)
    assert sum(updates), "the page never updated, so nothing was measured"
    ratio = median(watched) / median(alone)
    figures = f"{median(watched):,.0f}/s; without {median(alone):,.0f}/s: {ratio:.2f}"
    rig.row(
        f"{work} ({sum(updates)} updates in {ROUNDS} runs)", figures, "at least 0.9", ratio > 0.9
    )


if __name__ == "__main__":
    rig.heading()
    overview()
    open_tab()
