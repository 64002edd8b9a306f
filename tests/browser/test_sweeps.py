"""An array's grid, its counts, its failures, and running them again."""

from playwright.sync_api import expect

from tests.browser.rig import button, link, listed, visit
from tests.harness import GATE, eventually


def test_each_count_leads_to_exactly_its_tasks(site, web, page):
    script = f"case $HEADWAY_TASK_INDEX in [1-7]) exit 1;; 8) exit;; esac; {GATE}"
    array = site.sh(script, array="1-100%2", hold=True)
    site.out("cancel", f"{array.id}_31")
    array.release()
    counts = {"failed": 7, "completed": 1, "running": 2, "cancelled": 1, "pending": 89}
    eventually(lambda: array.info().tasks, counts)
    tasks = sorted(site.json("jobs", array.id, "--tasks"), key=lambda task: task["index"])
    expected = {state: [e["index"] for e in tasks if e["state"] == state] for state in counts}
    assert (expected["failed"], expected["cancelled"]) == ([*range(1, 8)], [31])
    visit(page, web, f"/jobs/{array.id}")
    for state, some in expected.items():
        expect(page.locator(f"#grid .{state}")).to_have_text([str(n) for n in some])
        link(page, f"{len(some)} {state}").click()
        labels = [f"{array.id}_{n}" for n in some]
        expect(listed(page)).to_have_text(labels[:50])
        if labels[50:]:
            link(page, "Next").click()
            expect(listed(page)).to_have_text(labels[50:])
        link(page, f"job {array.id}").click()

    page.locator("#grid a").nth(29).focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(f"{array.id}_31 sh cancelled")
    expect(page.locator("main button[data-post]")).to_have_count(0)


def test_a_vast_array_is_shown_by_pages(site, web, page):
    array = site.sh("true", array="1-100000000", hold=True)
    visit(page, web, f"/jobs/{array.id}")
    link(page, "Last").click()
    expect(page.locator("#grid a").last).to_have_attribute("title", "Task 100000000: pending")
    link(page, "100,000,000 pending").click()
    link(page, "Last").click()
    expect(listed(page).last).to_have_text(f"{array.id}_100000000")


def test_failures_are_grouped_with_their_items_and_requeued_with_changes(site, web, page):
    script = """[ -n "$FIXED" ] && exit; case $HEADWAY_ITEM in
        bad*) echo "cannot parse $HEADWAY_ITEM"; exit 2;; gone*) echo no such file; exit 1;; esac"""
    array = site.sh(script, each_line=["ok", "bad1", "gone<i>", "bad2"], memory="50M")
    array.wait()
    visit(page, web, f"/jobs/{array.id}")
    groups = page.locator(".failure")
    expect(groups.locator(".said")).to_have_text(["cannot parse {item}", "no such file"])
    expect(groups.first.get_by_role("link")).to_have_text(["bad1", "bad2"])
    expect(groups.last.get_by_role("link")).to_have_text(["gone<i>"])

    link(page, "Requeue failed").click()
    page.get_by_label("Memory").fill("lots")
    button(page, "Requeue").click()
    expect(page.get_by_role("alert")).to_contain_text("'lots' is not a size")
    page.get_by_label("Memory").fill("80M")
    page.get_by_label("Variables").fill("FIXED=1")
    button(page, "Requeue").dblclick()
    expect(page.locator("#toast")).to_contain_text("Requeued 3 of the tasks")
    expect(link(page, "4 completed")).to_be_visible()
    expect(groups).to_have_count(0)
    tasks = [site.api.job(f"{array.id}_{n}").info() for n in range(1, 5)]
    assert [(each.attempt, each.memory >> 20) for each in tasks] == [(1, 50), *[(2, 80)] * 3]
