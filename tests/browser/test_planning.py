"""What starts next, and when."""

import re
import time

import pytest
from playwright.sync_api import expect

import headway
from headway.model.units import parse_duration
from tests.browser.rig import link, visit
from tests.web.rig import serving


def test_what_starts_next_comes_before_thousands_of_held_jobs(site, web, page):
    site.api.submit_many(headway.JobSpec(["true"], hold=True) for _ in range(3000))
    site.running(nodes=2, cpus=4)
    timed, later, sooner = (
        site.sh("true", begin="+1h"),
        site.sh("true"),
        site.sh("true", priority=5),
    )
    visit(page, web)
    shown = page.locator("#pending .job b").all_inner_texts()
    assert shown[:3] == [str(job.id) for job in (sooner, later, timed)] and len(shown) == 8


def test_the_plan_the_page_and_why_give_one_estimate(new_site, page):
    site = new_site().up("--nodes", 1, "--cpus", 4)
    site.api.wait([site.sh("true", time="3h") for _ in range(3)])
    site.running(time="3h")
    wide = site.sh("true", cpus=4, time="3h")

    def agrees(texts, before, after):
        """The likely start moves as the running job goes on, so `why` is asked on both sides."""
        likely, latest = (parse_duration(text.removeprefix("in ")) for text in texts)
        assert before - time.time() - 61 <= likely <= after - time.time() + 61
        assert 10 < likely <= latest == pytest.approx(3 * 3600, abs=120)

    with serving(site) as web:
        before = wide.why().expected_start
        visit(page, web, "/plan")
        cells = page.locator("#bookings td.tight").all_inner_texts()
        agrees(cells, before, wide.why().expected_start)
        running, booked = (
            page.locator(f"a.bar.{k}").first.bounding_box() for k in ("running", "booked")
        )
        assert booked["x"] >= running["x"] + running["width"] - 1
        visit(page, web, f"/jobs/{wide.id}")
        texts = page.locator("#estimate b").all_inner_texts()
        agrees(texts if texts[1:] else texts * 2, before, wide.why().expected_start)
    assert re.search(r"\(in 2h5.m\)", site.out("why", wide.id))


def test_a_job_that_waits_for_maintenance_is_drawn_after_it(site, web, page):
    site.running(time="5m")
    site.wire.ask("reserve", on=["n1", "n2"], users=[], starts_at=time.time() + 7200, seconds=3600)
    wide = site.sh("true", nodes=2, cpus=4, time="5h")
    visit(page, web, "/plan")
    expect(page.locator("#bookings tbody")).to_contain_text(re.compile(f"{wide.id} sh.*in 2h59m"))
    expect(page.locator("a.bar.booked")).to_have_count(2)
    window, booked = (
        page.locator(f".bar.{k}").first.bounding_box() for k in ("reserved", "booked")
    )
    assert booked["x"] == pytest.approx(window["x"] + window["width"], abs=2)
    expect(page.locator("a.bar.booked").first).to_be_in_viewport()


def test_a_queue_shows_the_limit_that_holds_it_back(site, web, page):
    site.configure('[queues.lab]\nmax_running = 1\nmax = { memory = "4G" }')
    site.running(queue="lab")
    visit(page, web, f"/jobs/{site.sh('true', queue='lab').id}")
    link(page, "lab").click()
    expect(page.locator("td.limits")).to_have_text("at most 4G memory; at most 1 running")
    assert "1 running" in site.out("queues")
