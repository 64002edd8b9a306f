"""A log can be read like a file."""

import pytest
from playwright.sync_api import expect

from tests.browser.rig import button, next_update, visit
from tests.harness import GATE, until

TOP_LINE = """() => {
    const {left, top} = document.querySelector("#log").getBoundingClientRect();
    const {offsetNode, offset} = document.caretPositionFromPoint(left + 14, top + 30);
    return offsetNode.data.slice(offset).split("\\n", 2).join(" ");
}"""


def scroll(page, top):
    page.locator("#log").evaluate(f"(log) => log.scrollTop = {top}")


def downloaded(page):
    with page.expect_download() as download:
        button(page, "Download").click()
    return download.value.path().read_text()


@pytest.mark.parametrize("redraw", [r"\r%d of 6000 [#########]", r"%d of 6000 [#########]\r"])
def test_a_progress_bar_hides_neither_earlier_lines_nor_the_error(site, web, page, redraw):
    bar = f"printf '{redraw}' $(seq 6000)"
    job = site.sh(
        f"echo loading data; {bar}; echo 'RuntimeError: no memory'; echo bye; exit 1"
    ).wait()
    visit(page, web, f"/jobs/{job.id}")
    lines = page.locator("#log").inner_text().replace("]R", "]\nR").splitlines()
    assert lines == ["loading data", "6000 of 6000 [#########]", "RuntimeError: no memory", "bye"]


def test_a_live_log_is_followed_at_its_end_and_stays_when_scrolled_up(site, web, page):
    more = """for n in 1 2; do
        for i in $(seq 2400); do [ -e more$n ] && break; sleep 0.05; done; seq ${n}00001 ${n}30000
    done"""
    job = site.sh(f"seq 30000; {more}; {GATE}")
    visit(page, web, f"/jobs/{job.id}")
    log = page.locator("#log")
    expect(log).to_contain_text("30000")
    (site.dir / "more1").touch()
    expect(log).to_contain_text("130000")
    assert log.evaluate("(log) => log.scrollHeight - log.scrollTop - log.clientHeight") < 2

    scroll(page, "log.scrollTop - 5000")
    before = page.evaluate(TOP_LINE)
    (site.dir / "more2").touch()
    expect(log).to_contain_text("200001")
    next_update(page)
    assert page.evaluate(TOP_LINE) == before
    button(page, "End").click()
    expect(log).to_contain_text("230000")


def test_a_long_log_is_scrolled_to_its_start_paged_and_searched(site, web, page):
    job = site.sh("seq 40000; echo 'Über <b>'; seq 40001 250000; echo 'über 2'").wait()
    visit(page, web, f"/jobs/{job.id}")
    log = page.locator("#log")
    until(lambda: scroll(page, 0) or log.evaluate("(log) => log.firstChild.dataset.start") == "0")
    lines = log.text_content().replace("Über <b>\n", "").splitlines()
    assert lines == [str(n) for n in range(1, len(lines) + 1)]
    assert 100_000 < len(lines) < 250_000  # the far end has been let go

    page.get_by_label("Search the log").fill("ÜBER")
    page.keyboard.press("Enter")
    expect(page.locator("#matches li")).to_have_text(["40001 Über <b>", "250002 über 2"])
    expect(log.locator("mark")).to_have_text("Über <b>")
    expect(log.locator("mark")).to_be_in_viewport()
    page.locator("#matches li button").last.click()
    expect(log.locator("mark")).to_have_text("über 2")
    assert log.text_content().endswith("249999\n250000\nüber 2\n")

    log.press("Home")
    expect(page.locator("#log-place")).to_contain_text("From 0% to")
    assert page.evaluate(TOP_LINE).split()[0] in "12"
    button(page, "Later").click()
    until(lambda: int(page.evaluate(TOP_LINE).split()[0]) > 10)


def test_an_attempt_a_rank_and_a_stream_are_chosen_and_downloaded_alone(site, web, page):
    say = 'echo "out $HEADWAY_ATTEMPT $HEADWAY_RANK"; echo "err $HEADWAY_ATTEMPT $HEADWAY_RANK" >&2'
    how = {"procs": 2, "retries": 2, "keep_going": True, "output": "o{rank}", "error": "e{rank}"}
    job = site.sh(f"{say}; exit 1", **how)
    job.wait()
    visit(page, web, f"/jobs/{job.id}")
    expect(page.locator("#log")).to_have_text("out 1 0 out 2 0 out 3 0")
    for label, value, text in (
        ("Attempt", "2", "out 2 0"),
        ("Rank", "1", "out 2 1"),
        ("Stream", "error", "err 2 1"),
    ):
        page.get_by_label(label, exact=True).select_option(value)
        expect(page.locator("#log")).to_have_text(text)
    assert downloaded(page) == "err 2 1\n"
    assert site.out("logs", job.id, "--attempt", 2, "--rank", 1, "--stream", "error") == "err 2 1\n"
    assert job.logs(attempt=3, stream="output") == "out 3 0\nout 3 1\n"
    assert "no log of an attempt 4" in site.refusal("logs", job.id, "--attempt", 4)


def test_a_task_in_a_pack_shows_only_its_own_output(site, web, page):
    array = site.sh("echo task $HEADWAY_TASK_INDEX", array="1-3%1", output_pack="pack").wait()
    visit(page, web, f"/jobs/{array.id}_2")
    expect(page.locator("#log")).to_have_text("task 2")
    assert downloaded(page) == "task 2\n"
