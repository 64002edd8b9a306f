"""The providers of batch systems, against stand-ins for those systems' commands."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from headway.model.providers import Pilot, Terms
from headway.providers import commands
from tests.harness import until
from tests.providers import scenario

ASKED = {
    "pbs": "-l select=1:ncpus=2:mem=1048576kb:ngpus=1:model=x -l walltime=00:20:00 -q lab -A p1",
    "lsf": "-n 2 -R span[hosts=1] -R rusage[mem=1024MB/host] -M 1024MB -gpu num=1:j_exclusive=yes "
    "-W 20 -q lab -P p1",
}


@pytest.mark.parametrize("kind", ASKED)
def test_a_job_runs_once_in_an_allocation_although_the_server_is_away(new_site, kind):
    site = new_site()
    (programs := site.dir / "bin").mkdir()
    for name in ("qsub", "qstat", "qdel", "bsub", "bjobs", "bkill"):
        stand_in = f"{sys.executable} {Path(__file__).with_name('stand_in.py')}"
        (programs / name).write_text(f'#!/bin/sh\nexec {stand_in} {programs} {name} "$@"')
        (programs / name).chmod(0o755)
    site.env["PATH"] = f"{programs}:{site.env['PATH']}"
    extra = 'memory = "1G"\ngpus = 1\nqueue = "lab"\naccount = "p1"\n'
    extra += 'options = { select = "model=x" }' if kind == "pbs" else ""
    site.up("--nodes", 0, "--listen", "127.0.0.1:0", config=scenario.configuration(kind, extra))

    job = site.running()
    assert ASKED[kind] in " ".join(json.loads((programs / "1.words").read_text()))
    (programs / "away").touch()
    until((programs / "asked").exists)
    (programs / "away").unlink()
    site.open_gate()
    assert (job.wait(timeout=60).state, job.info().attempt) == ("completed", 1)
    until(lambda: not scenario.allocations(site))


def answering(monkeypatch, code, out="", error=""):
    done = subprocess.CompletedProcess(["command"], code, out, error)
    monkeypatch.setattr(commands, "run", lambda words: done)


def test_only_what_pbs_calls_ended_is_over(monkeypatch):
    listing = "Job Id: 1.pbs\n    job_state = E\n\nJob Id: 2.pbs\n    job_state = F\n"
    finished = (
        "qstat: 3.pbs.lab Job has finished, use -x or -H to obtain historical job information"
    )
    answering(monkeypatch, 35, listing, finished)
    over = commands.Pbs("/").over([f"{number}.pbs" for number in range(1, 5)])
    assert over == {"2.pbs": True, "3.pbs": True}


def test_a_job_that_lsf_could_not_kill_may_still_run(monkeypatch):
    states = enumerate(("PEND", "UNKWN", "SSUSP", "DONE", "EXIT", "ZOMBI"))
    records = [{"JOBID": str(number), "STAT": state} for number, state in states]
    answering(monkeypatch, 0, json.dumps({"RECORDS": records}))
    assert commands.Lsf("/").over(list("012345")) == {"3": True, "4": True, "5": False}


def test_slurms_jobs_on_another_cluster_are_followed_and_cancelled_there(tmp_path, monkeypatch):
    batch = pytest.importorskip("headway.providers.batch", reason="needs the slurm extra")
    answers = {
        "sbatch": 'case "$*" in *--parsable*) echo "7;far";; *) echo "job 7 on cluster far";; esac',
        "squeue": f"echo 'CLUSTER: far'; cat {tmp_path}/listed",
        "scancel": "",
    }
    for name, answer in answers.items():
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$*" > $0.words\n{answer}')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    slurm = batch.Slurm(str(tmp_path))
    terms = Terms("slurm", 1, options={"clusters": "far"})
    pilot = Pilot("far-1", "far", "headway-far-1", terms, "")
    pilot.id = slurm.start(pilot, b"")
    assert pilot.id == "7;far"

    for listed, count in (("7 R", 0), ("7 CA", 1)):
        (tmp_path / "listed").write_text(listed)
        assert len(slurm.ended([pilot])) == count
    slurm.cancel(pilot)
    said = {name: (tmp_path / f"{name}.words").read_text().split() for name in answers}
    assert all("--clusters=far" in words for words in said.values()) and said["scancel"][-1] == "7"
