"""The site's submit rule, in its real processes."""

import pytest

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
