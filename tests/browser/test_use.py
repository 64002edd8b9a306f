"""What jobs and the cluster use, over time and over a restart."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.agent.test_gpus import QUICK, host, state  # noqa: F401
from tests.browser.rig import AXE, check_usable, visit
from tests.harness import GATE, kill, until
from tests.web.rig import serving

# It counts its own CPU time, so that a busy machine does not fail the test.
BUSY = """import os, time
held, began = b"x" * (60 << 20), time.monotonic()
while not os.path.exists("gate") and time.monotonic() < began + 120:
    with open("own.new", "w") as file:
        print(time.process_time() / (time.monotonic() - began + 0.02), file=file)
    os.rename("own.new", "own")
    sum(range(10**6))
"""


def test_a_busy_loop_averages_what_it_gets_from_the_first_figure_on(site, web, page):
    job = site.api.submit(["python3", "-c", BUSY], chdir=site.dir, env={"PATH": site.env["PATH"]})
    visit(page, web, f"/jobs/{job.id}")
    figure = page.locator(".tile", has_text="CPUs used").locator("b")
    for count in (1, 4):
        until(lambda count=count: len(job.use().samples) >= count)
        assert float(figure.inner_text()) == pytest.approx(float(site.read("own")), abs=0.2)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_use_is_plotted_and_outlives_a_crash_of_the_controller(host, page):  # noqa: F811
    site = host.up("--name", "n1", "--cpus", 8, config=QUICK)
    job = site.api.submit(["python3", "-c", BUSY], chdir=site.dir, gpus=1, memory="200M")
    for share in (0.5, 0.25):
        site.sh(GATE, gpus=share)
    with serving(site) as web:
        visit(page, web, "/nodes/n1")
        held = page.locator("tbody").first.locator("td:nth-child(3)")
        expect(held).to_have_text(
            ["1 CPU · GPU 0", "1 CPU · 0.5 of GPU 1", "1 CPU · 0.25 of GPU 1"]
        )
        if AXE.exists():
            check_usable(page, "node with gpus")

        def history():
            return site.wire.ask("summary", span="hour")["history"][:-1]

        until(lambda: [row for row in history() if row[4] == 3])
        stored, samples = history(), until(lambda: job.use().samples)
        until(lambda: len(job.use().samples) > len(samples))  # so the store has had a commit since
        kill(site.controller_pid())
        site.up()
        assert history()[: len(stored)] == stored
        assert job.use().samples[: len(samples)] == samples
        last = samples[-1]
        assert last["gpus"] == 0.8 and last["cpus"] > 0.1 and 60 << 20 < last["memory"] < 100 << 20

        visit(page, web, "/")
        line = page.locator(".chart .running .line").get_attribute("d")
        assert line.count("L") >= len(stored)
        site.open_gate()
        job.wait()
        visit(page, web, f"/jobs/{job.id}")
        plots = page.locator("#use figcaption")
        expect(plots).to_contain_text(
            ["CPUs", "M of 200M", "GPUs busy at most 0.8 of 1", "GPU memory"]
        )
        assert "0.80" in site.out("show", job.id, "--use")
        assert web.get(f"/api/v1/jobs/{job.id}/use").json() == job.use()
        if AXE.exists():
            check_usable(page, "job with plots")
