"""Listings, and the options that scripts carry."""

import contextlib
import os
import pty

import pytest

from headway import JobSpec
from headway.model.errors import Invalid, Refused


def test_jobs_chooses_columns_and_rows(site):
    name = site.dir.name
    site.sh("false", name=f"{name}-a").wait()
    site.running(name=f"{name}-b", time="1h", memory="100M", cpus=2)
    heads = site.out("jobs", "--name", f"{name}-*", "--since", "2001-01-31").split("\n")[0].split()
    assert {"LEFT", "MEMORY", "ENDED"} <= set(heads) and "GPUS" not in heads
    words = ("--state", "failed,running", "--columns", "state,cpus", "--sort=-cpus")
    said = site.out("jobs", "--name", f"{name}-?", *words)
    assert said.split() == ["STATE", "CPUS", "running", "2", "failed", "1"]
    assert [each.name for each in site.api.jobs(name=f"{name}*", failed=True)] == [f"{name}-a"]
    assert site.api.jobs(name=f"{name}*", until="2001-01-31") == []
    with pytest.raises(Invalid, match="Did you mean 'failed'"):
        site.api.jobs(state="running,faild")


def test_the_bar_counts_failures(site):
    job = site.sh("false", array="1-2")
    job.wait()
    ours, theirs = pty.openpty()
    said, env = b"", site.env | {"TERM": "xterm", "COLUMNS": "120"}
    with site.start("wait", job.id, stderr=theirs, env=env), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while data := terminal.read(4096):
                said += data
    bar = said.partition(b"ended as")[0]
    assert b"2 failed" in bar and b"0:00:00" in bar


def test_show_gives_the_whole_request(site):
    given = {"part": ["procs=2 cpus=2 exclude=n1"], "notify": "mailto:ann@example.org"}
    said = site.out("show", site.sh("true", hold=True, notify_on="start", retries=3, **given).id)
    assert "4 CPUs: --procs 2" in said and "--exclude n1" in said
    assert "--retries 3 --notify mailto:ann@example.org" in said


def test_nodes_keep_their_reason_and_show_maintenance(site):
    site.wire.ask("node", action="drain", names=["n1"], reason="bad fan")
    site.wire.ask("node", action="down", names=["n1"])
    site.wire.ask("reserve", on=["n2"], users=[], starts_at=2**32, seconds=60)
    _, first, second = site.out("nodes").splitlines()
    assert "bad fan" in first and "maintenance" not in first and "maintenance from 2106" in second


def test_the_hint_for_a_users_cap_can_help(site):
    site.configure("[sharing.each_user]\nmax = { cpus = 1 }")
    with pytest.raises(Refused) as refusal:
        site.sh("true", cpus=2)
    assert "operator" in refusal.value.hint and "queue" not in refusal.value.hint


@pytest.mark.parametrize(
    ("lines", "variable"),
    [
        ("#HEADWAY --cpus 2 --mem=100M # small\r\n#HEADWAY --time 5m", "HEADWAY_CPUS"),
        ("#SBATCH -c 2 --mem=100M\n#SBATCH -t 5", "SLURM_CPUS_PER_TASK"),
        ("#$ -cwd -pe smp 2\n#$ -l h_rt=300,h_vmem=50M", "NSLOTS"),
        ("#PBS -l mppdepth=2,mem=100mb,walltime=0:05:00", "SLURM_CPUS_PER_TASK"),
    ],
)
def test_a_script_carries_its_options(site, lines, variable):
    text = f'#!/bin/sh\n{lines}\necho "${variable} $X $HEADWAY_ITEM"\n#HEADWAY --hold\n'
    (site.dir / "a.sh").write_text(text)
    plain = site.api.job(site.out("submit", "a.sh").strip()).wait()
    assert (plain.cpus, plain.memory, plain.time_limit) == (2, 100 << 20, 300)
    words = ("--memory", "64M", "--env", "X=x", "--grid", "n=1,2", "a.sh")
    job = site.api.job(site.out("submit", *words).strip())
    job.wait()
    assert job.logs() == "2 x 1\n2 x 2\n"
    task = site.api.job(f"{job.id}_1").info()
    assert (task.memory, task.script) == (task.procs * 64 << 20, str(site.dir / "a.sh"))


@pytest.mark.parametrize("line", ["#SBATCH --wait", "#$ -now y"])
def test_a_line_that_asks_submit_to_wait_is_refused(site, line):
    (site.dir / "a.sh").write_text(f"#!/bin/sh\n{line}\ntrue\n")
    assert "does not wait" in site.refusal("submit", "a.sh", code=2)


def test_a_wrong_line_is_named(tmp_path):
    (script := tmp_path / "a.sh").write_text("#!/bin/sh\n#HEADWAY --cpu 2\n")
    with pytest.raises(Invalid, match=r"line 2: .* Did you mean '--cpus'"):
        JobSpec(script=script)
