"""The site's submit rule, in its real processes."""

import pytest

from headway.model.jobs import Rules, Shape
from headway.protocol import requests as r
from tests.harness import until
from tests.site.office import HOUR, job, update

RULE = """
import os, pathlib, time

def submit(job):
    print("this goes to the log")
    if job.name == "hang":
        pathlib.Path(__file__).with_name("hanging").write_text(str(os.getpid()))
        while not pathlib.Path(__file__).with_name("go").exists():
            time.sleep(0.02)
    if job.name == "raise":
        job.cpus / 0
    if job.name == "exit":
        os._exit(1)
    if job.name == "nonsense":
        job.time = "soon"
    if job.name == "impostor":
        job.user = "root"
    if job.cpus > 2 and "staff" not in job.groups:
        job.refuse(f"{job.user} may have 2 CPUs.")
    if job.time is None:
        job.time = "2h"
        job.tell(f"It has been given 2h for each of {job.tasks}.")
"""


@pytest.fixture
def rule(office, tmp_path):
    path = tmp_path / "rule.py"
    path.write_text(RULE)
    office.configure(f'[rules]\nfile = "{path}"\ntimeout = "30s"')
    return path


def test_it_changes_and_refuses_submissions_dry_runs_and_updates(office, rule):
    reply = office.ask(job(array="1-3", held=True), "ann")
    (array,) = reply["ids"]
    assert reply["notes"] == ["It has been given 2h for each of 3."]
    assert office.ask(r.Show(str(array)))["note"] == reply["notes"][0]
    assert "given 2h" not in str(office.ask(r.Show(str(array), raw=True), "bob"))
    refusal = "refused-by-rule: ann may have 2 CPUs."
    for asked in (job(cpus=3), r.DryRun(job(cpus=3).jobs[0]), update(array, cpus=3)):
        assert office.refusal(asked, "ann") == refusal
    assert office.refusal(update(f"{array}_2", cpus=3)) == refusal  # whoever asks
    assert office.ask(update(f"{array}_3", time=0, cpus=2), "ann")["notes"]
    shape = office.job(f"{array}_3").shape
    assert (shape.time, shape.cpus) == (2 * HOUR, 2)
    office.run("dan", cpus=3)
    rule.write_text("def submit(job):\n    job.refuse('Closed today.')")
    assert office.refusal(job()) == "refused-by-rule: Closed today."


def test_a_broken_rule_refuses_that_job_with_the_cause(office, rule):
    for name, words in [
        ("raise", "raised ZeroDivisionError at line 11"),
        ("nonsense", "'soon' is not a length of time"),
        ("impostor", "cannot set job.user"),
        ("exit", "ended its process"),
    ]:
        assert words in office.refusal(job(name), "ann")
    office.run("ann")
    rule.write_text("def submit(job:")
    assert "SyntaxError" in office.refusal(job())
    rule.unlink()
    assert "cannot be loaded: No such file" in office.refusal(job())


def test_a_rule_that_hangs_holds_up_nobody_else_and_is_killed(office, rule):
    replies = office.send(job("hang"), "ann")
    until(lambda: office.turn() or rule.with_name("hanging").exists())
    assert office.states(office.run("bob")) == ["running"] and not replies
    rule.with_name("go").touch()
    until(lambda: office.turn() or replies)
    rule.with_name("go").unlink()
    office.configure(f'[rules]\nfile = "{rule}"\ntimeout = "0.2s"')
    assert "did not answer within 0.2s" in office.refusal(job("hang"), "ann")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_job_cannot_grow_past_it(office, rule, restarts):
    rule.write_text(
        "def submit(job):\n"
        "    if job.time > 250 and job.name == 'refused':\n"
        "        job.refuse('Too long.')\n"
        "    job.time = min(job.time, 250)\n"
    )
    limits = {}
    for name in ("refused", "cut"):
        asked = r.Submission(name, ("true",), Shape(time=100), rules=Rules(2, grow_time=2))
        (number,) = office.ask(r.Submit((asked,)), "ann")["ids"]
        while office.states(number) == ["running"]:
            office.finish(number, "timeout")
            if restarts:
                office.restart()
            until(lambda n=number: office.turn() or office.states(n) != ["pending"])
        view = office.ask(r.Show(str(number)))
        limits[view["state"], view["note"]] = [each["time_limit"] for each in view["attempts"]]
    assert limits == {("cancelled", "Too long."): [100, 200], ("timeout", ""): [100, 200, 250]}
    assert office.act(r.Requeue, number - 1) == []
    until(lambda: office.turn() or office.states(number - 1) == ["cancelled"])
    assert len(office.job(number - 1).attempts) == 2
