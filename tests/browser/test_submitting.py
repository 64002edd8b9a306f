"""The forms that submit a job, and one like it."""

import re

from playwright.sync_api import expect

from tests.browser.rig import button, link, visit


def fill(page, **fields):
    for name, text in fields.items():
        page.locator(f"[name={name}]").fill(str(text))


def submitted(site, page):
    button(page, "Submit").dblclick()
    expect(page.locator("#name")).to_be_visible()
    return site.api.job(page.url.rpartition("/")[2])


def test_a_command_is_submitted_once_after_its_expected_start_is_shown(site, web, page):
    blocker = site.running(nodes=2, cpus=4, time="2h")
    visit(page, web)
    link(page, "Submit").click()
    fill(page, command='echo "é $WHO" | tr a-z A-Z', chdir=site.dir, env="WHO=me", cpus=99)
    expect(page.locator("#preview")).to_contain_text("99 CPUs")
    button(page, "Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("99 CPUs")
    fill(page, cpus=2, time="5m", more="--retries 3")
    expect(page.locator("#estimate")).to_contain_text(re.compile("Likely to start in .*1h59m"))
    assert [each.id for each in site.api.jobs()] == [blocker.id]

    job = submitted(site, page)
    assert [each.id for each in site.api.jobs()] == [blocker.id, job.id]
    site.open_gate()
    expect(page.locator("#log")).to_have_text("é ME")
    info = job.info()
    assert (info.name, info.cpus, info.time_limit, info.request) == ("echo", 2, 300, {"retries": 3})


def test_a_script_is_submitted_from_a_file_and_resubmitted_with_changes(site, web, page):
    script = site.dir / "job.sh"
    script.write_bytes(b'#!/bin/sh\r\n#HEADWAY --name first --time 9m\r\necho "$1 $KEPT"\r\n')
    visit(page, web, "/submit")
    page.get_by_label("A script").check()
    page.get_by_label("Or read it from a file").set_input_files(script)
    fill(page, arguments="'a b'", chdir=site.dir, memory="70M", env="KEPT=yes")
    expect(page.locator("#preview")).to_contain_text("It would start now")
    first = submitted(site, page)
    expect(page.locator("#log")).to_have_text("a b yes")

    link(page, "Resubmit").click()
    expect(page.locator("#preview")).to_contain_text("It would start now")
    expect(page.locator("[name=memory]")).to_have_value("70M")
    text = page.locator("[name=script]").input_value()
    fill(page, script=text.replace("echo", "echo again"), cpus=3, memory="", name="second")
    second = submitted(site, page)
    expect(page.locator("#log")).to_have_text("again a b yes")
    facts = [(e.name, e.cpus, e.memory, e.time_limit) for e in (first.info(), second.info())]
    assert facts == [("first", 1, 70 << 20, 540), ("second", 3, 0, 540)]


def test_a_sweep_is_submitted_and_resubmitted_with_another_command(site, web, page):
    visit(page, web, "/submit")
    fill(page, command="echo {item}", items="a; b\n\nc\n", chdir=site.dir)
    assert submitted(site, page).wait().tasks == {"completed": 2}
    link(page, "Resubmit").click()
    fill(page, command="echo {item} | cat")
    expect(page.locator("#preview")).to_contain_text("would run an item as code")
    fill(page, command="echo x {item}")
    (again := submitted(site, page)).wait()
    assert again.logs() == "x a; b\nx c\n"


def test_what_cannot_be_submitted_is_refused_in_clear_words(site, web, page):
    visit(page, web, "/submit")
    for fields, words in (
        ({"command": " "}, "The command is empty."),
        ({"command": "''"}, "names no program"),
        ({"command": "echo 'open"}, "No closing quotation"),
        ({"command": "true", "more": "--each /etc/*"}, "names a file of items"),
        ({"more": "--nods 2"}, "--nodes"),
    ):
        fill(page, **fields)
        button(page, "Submit").click()
        expect(page.get_by_role("alert")).to_contain_text(words)
    page.get_by_label("A script").check()
    fill(page, script="#!/bin/sh\n#SBATCH -c 4\ntrue", more="")
    expect(page.locator("#preview")).to_contain_text("Line 2 of the script is a #SBATCH line")

    post = """async ([body, token]) => (await (await fetch("/api/v1/jobs",
        {method: "POST", body, headers: {authorization: `Bearer ${token}`}})
    ).json()).error.message"""
    assert page.evaluate(post, [None, web.token]) == "The request has no body."
    assert "names no program" in page.evaluate(post, ['{"command": [""]}', web.token])
    assert site.api.jobs() == []
