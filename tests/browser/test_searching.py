"""Search, sorting, totals and paging."""

from playwright.sync_api import expect

import headway
from tests.browser.rig import find, link, listed, next_update, visit


def test_any_part_of_a_name_is_found_in_any_case_from_the_header_and_the_list(site, web, page):
    names = ["Größe-Ünique", "qz100%_done", "qz100 x done", 'qz it\'s "so"', "run-987654", "n1-qz"]
    ids = [str(site.sh("true", name=name, hold=bool(place)).id) for place, name in enumerate(names)]
    site.api.wait(ids[:1])
    visit(page, web)
    for text, places in {"GRÖSSE-ü": [0], "%_": [1], "'S \"": [3], "987654": [4], "Ü": [0]}.items():
        find(page, text)
        expect(page.get_by_label("Name", exact=True)).to_have_value(text)
        expect(listed(page)).to_have_text([ids[place] for place in places])
        assert [str(job["id"]) for job in site.json("jobs", "--all", "--search", text)] == [
            ids[place] for place in places
        ]
    page.get_by_label("Name", exact=True).fill("QZ")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_text([ids[5], ids[3], ids[2], ids[1]])
    expect(page.locator("#total")).to_have_text("4")
    assert (
        len(web.get("/api/v1/jobs", search="QZ").json()["jobs"])
        == len(site.api.jobs(search="QZ"))
        == 4
    )

    page.locator("main").focus()
    find(page, "n1")
    expect(page.locator("h1")).to_contain_text("n1")
    page.get_by_role("link", name="Search the jobs for “n1”").click()
    expect(listed(page)).to_have_text([ids[5]])


def test_a_list_is_sorted_counted_and_paged_both_ways(site, web, page):
    names = [f"{'Paged' if n % 2 else 'paged'}-{n * 7 % 120:03}" for n in range(120)]
    jobs = site.api.submit_many(headway.JobSpec(["true"], name=name, hold=True) for name in names)
    newest = [str(job.id) for job in reversed(jobs)]
    by_name = [str(job.id) for _, job in sorted(zip(map(str.lower, names), jobs, strict=True))]
    visit(page, web, "/jobs?name=paged")
    expect(page.locator("#total")).to_have_text("120")
    link(page, "Next").click()
    expect(listed(page)).to_have_text(newest[50:100])
    late = site.sh("true", name="paged-late", hold=True)
    next_update(page)
    expect(listed(page)).to_have_text(newest[50:100])  # a new job shifts nothing
    link(page, "Last").click()
    expect(page.locator(".pager")).to_contain_text("101 to 120 of 120")
    link(page, "Previous").click()
    expect(listed(page)).to_have_text(newest[50:100])
    link(page, "Sort by name").click()
    expect(listed(page)).to_have_text(by_name[:50])
    link(page, "Sort by name").click()
    expect(listed(page)).to_have_text([str(late.id), *by_name[:-50:-1]])
