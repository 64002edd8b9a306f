"""Where Headway does otherwise than Slurm on purpose, and what needs its own configuration."""

import contextlib
import getpass
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

import pytest

from headway.compat import manual
from headway.compat.slurm import COMMANDS
from tests.harness import kill

USER = getpass.getuser()
DOCS = Path(__file__).parents[3] / "docs/slurm.md"

pytestmark = pytest.mark.usefixtures("site")


def test_the_docs_have_every_commands_present_table():
    page = DOCS.read_text(encoding="utf-8")
    assert all(f"<!-- options: {name} -->" in page for name in COMMANDS)
    assert manual.refreshed(page) == page, "run python -m headway.compat.manual docs/slurm.md"


def test_commands_import_the_standard_library_alone():
    source = Path(manual.__file__).parents[2]
    program = f"import sys; sys.path.append({str(source)!r}); import {', '.join(COMMANDS.values())}"
    subprocess.run([sys.executable, "-IS", "-c", program], check=True)


def test_a_script_saved_on_windows_works_like_a_clean_one(cluster):
    text = "\ufeff#!/bin/sh\r\n#SBATCH --mem=1.5G\r\n#SBATCH -J 'né'\r\necho $SLURM_JOB_NAME\r\n"
    (cluster.dir / "job.sh").write_text(text, encoding="utf-8", newline="")
    job = cluster.finish("-o", "new/folder/out", "job.sh")
    assert (cluster.read("new/folder/out"), cluster.queue(job, "%m")) == ("né\n", "1.50G")


def test_nothing_is_ignored_silently(cluster):
    script = cluster.script("#PBS -k oe", "  #SBATCH -N2", "#SBATCH --switches=1", "true")
    warnings = cluster.run("sbatch", "-H", "--signal=USR1", "-A", "lab", script).stderr
    for subject in ("#PBS -k", "line 3: an indented", "--switches", "--signal", "--account"):
        assert subject in warnings
    assert cluster.queue(cluster.submitted[-1], "%a") == "lab"
    assert "'--container' is not supported" in cluster.rejected("--container=x", script)
    assert "job.sh: line 2: unrec" in cluster.rejected(cluster.script("#SBATCH --tiem=5", "true"))


def test_what_could_never_run_is_refused(cluster):
    assert "Job dependency problem" in cluster.rejected("-d", "afterok:9999999", "--wrap=:")
    assert "but 2 in partition main" in cluster.rejected("-N3", "--wrap=:")
    assert "Script arguments" in cluster.rejected("--wrap=:", "x")


def test_an_empty_filter_cancels_nothing(cluster):
    job = cluster.held()
    assert cluster.run("scancel", "-u", "").returncode == 1
    assert cluster.run("scancel", "").returncode == 1
    assert cluster.run("scancel", "-n", "").returncode == 0
    assert cluster.queue(job, "%T") == "PENDING"


def test_a_name_stays_text(cluster):
    job = cluster.held("-J", "a|b\n\x1b[2J")
    assert cluster.out("sacct", "-nP", "-j", job, "-o", "JobName,State") == (
        "a\\x7cb\\n\\x1b[2J|PENDING\n"
    )
    assert cluster.queue(job, "%j") == cluster.show(job)["JobName"] == "a|b\\n\\x1b[2J"


def test_a_job_passes_none_of_its_variables_to_the_jobs_that_it_submits(cluster):
    child = cluster.script("env > env.txt", name="child.sh")
    cluster.finish("-n2", "--mem=100", "-a", "3", "--export=A=1", "--wrap", f"sbatch -W {child}")
    seen = {line.partition("=")[0] for line in cluster.read("env.txt").splitlines()}
    own = {"SLURM_NTASKS", "SLURM_MEM_PER_NODE", "SLURM_ARRAY_TASK_ID", "SLURM_EXPORT_ENV"}
    assert {"A", "SLURM_JOB_ID"} <= seen and not own & seen


def test_options_of_a_step_beat_what_it_inherits(cluster):
    steps = ("--ntasks-per-node=1", "-N1", "-w n2", "-r1 -n1")
    script = cluster.script(*(f"srun {s} printenv SLURMD_NODENAME | sort | xargs" for s in steps))
    seen = cluster.output_of("-N2", "--ntasks-per-node=2", script)
    assert seen == ["n1 n2", "n1 n1", "n2 n2", "n2"]


def test_a_requeued_job_waits_ten_seconds(cluster, site):
    job = cluster.running()
    before = time.time()
    cluster.out("scontrol", "requeue", job)
    assert before + 10 <= site.wire.ask("show", job=job)["begin"] <= time.time() + 10


def test_a_terminal_reaches_task_0(cluster):
    ours, theirs = pty.openpty()
    command = ["srun", "--pty", "sh", "-c", "test -t 0 && echo terminal"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, env=cluster.env, cwd=cluster.dir):
        os.close(theirs)
        with open(ours, "rb") as screen:
            assert screen.readline() == b"terminal\r\n"
            with contextlib.suppress(OSError):  # the end of a terminal's output
                screen.read()


def test_features_licenses_partitions_and_accounts_come_from_the_configuration(cluster, site):
    site.configure("""
        attributes.matlab = { consumable = true, total = 3 }
        nodes.n2.attributes = { features = "fast,big" }
        partitions.main = { default = true }
        partitions.short = { nodes = "n1", max_time = "10m" }
        queues."physics.theory" = { weight = 3 }
        queues.closed = { submit = ["somebody"] }
    """)
    job = cluster.running("-C", "fast&(big|slow)", "-L", "matlab:2", "-A", "theory")
    assert cluster.queue(job, "%N %f %W %a") == "n2 fast&(big|slow) matlab:2 physics.theory"
    assert "Total=3 Used=2 Free=1" in cluster.out("scontrol", "show", "lic")
    assert cluster.queue(cluster.submit("-L", "matlab:2", "--wrap=:"), "%T") == "PENDING"
    assert cluster.queue(cluster.held("-p", "short,main", "-t", "20"), "%P") == "main"
    assert cluster.lines("sinfo", "-h", "-o", "%P %l %f %N") == [
        "main* infinite fast,big n2",
        "main* infinite (null) n1",
        "short 10:00 (null) n1",
    ]
    assert "Invalid account" in cluster.rejected("-A", "nowhere", "--wrap=:")
    assert "Invalid license" in cluster.rejected("-L", "matlab:4", "--wrap=:")
    assert "time limit is invalid" in cluster.rejected("-p", "short", "-t", "20", "--wrap=:")
    listed = cluster.out("sacctmgr", "-n", "-s", "list", "user", USER, "format=account%256").split()
    shares = cluster.out("sshare", "-U", "--format", "Account%256", "--noheader").split()
    assert sorted(listed) == sorted(shares) == sorted(["physics.theory", USER])


def test_a_job_runs_in_a_reservation_by_its_name(cluster, site):
    site.wire.ask("reserve", on=["n2"], name="class", seconds=600)
    job = cluster.running("--reservation=class")
    assert cluster.queue(job, "%N %v") == "n2 class"
    assert "ReservationName=class" in cluster.out("scontrol", "show", "res")
    assert cluster.lines("sinfo", "-hT")[0].split()[:2] == ["class", "ACTIVE"]


def test_gpus_are_booked_and_a_command_outlasts_a_restart(new_site, cluster):
    site = new_site().up("--nodes", 1, "--cpus", 4, "--memory", "8000M", "--gpus", 2)
    cluster.env |= {"HEADWAY_HOME": site.home.path}
    cluster.env["PATH"] = f"{site.home.path}/bin:{cluster.env['PATH']}"
    how = "-l", "-n2", "--gpus-per-task=1", "--cpus-per-gpu=2"
    seen = cluster.lines("srun", *how, "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE")
    assert sorted(seen) == ["0: 0 4", "1: 1 4"]
    job = cluster.running("--gres=gpu:2", "--mem-per-gpu=1G", before="echo $SLURM_JOB_GPUS > gpus")
    assert (cluster.read("gpus"), cluster.queue(job, "%b %m")) == ("0,1\n", "gres:gpu:2 2G")
    assert cluster.out("sinfo", "-h", "-O", "Gres:6,GresUsed:") == "gpu:2 gpu:2\n"
    assert "configuration is not available" in cluster.rejected("-G3", "--wrap=:")

    kill(site.controller_pid())
    words = ["squeue", "-h", "-j", job, "-o", "%T"]
    with subprocess.Popen(words, env=cluster.env, stdout=subprocess.PIPE, text=True) as waiting:
        site.up()
        assert waiting.stdout.read() == "RUNNING\n"


def test_every_command_matches_accounts_by_one_rule(cluster, site):
    site.configure('[queues."physics.theory"]\n[queues."physics.lab"]')
    other = cluster.held("-A", "lab")
    for name, matches in {"physics": 0, "heory": 0, "theory": 1, "Physics.Theory": 1}.items():
        job = cluster.held("-A", "theory")
        assert cluster.lines("squeue", "-h", "-o", "%i", "-j", job, "-A", name) == [job] * matches
        assert cluster.lines("sacct", "-nPo", "JobID", "-j", job, "-A", name) == [job] * matches
        for listing in (("sshare", "-nPo", "Account", "-A"), ("sacctmgr", "-nP", "show", "acc")):
            assert ("physics.theory" in cluster.out(*listing, name)) == bool(matches)
        cluster.out("scancel", "-A", name)
        assert cluster.queue(job, "%T") == ("CANCELLED" if matches else "PENDING")
        cluster.out("scancel", job)
    assert cluster.queue(other, "%T") == "PENDING"


def test_associations_are_those_by_which_a_job_is_taken(cluster, site):
    me = cluster.out("id", "-un").strip()
    site.configure(f"""
        [queues.open]
        [queues.closed]
        submit = []
        [queues.administered]
        submit = []
        admins = ["{me}"]
        [queues.homes]
        parent = true
    """)
    listed = cluster.lines("sacctmgr", "-nP", "show", "assoc", f"user={me}", "format=Account")
    taken = [
        name
        for name in ("open", "closed", "administered")
        if cluster.run("sbatch", "-H", "-A", name, "--wrap", "true").returncode == 0
    ]
    assert taken == ["open", "administered"]
    assert sorted(listed) == sorted([*taken, me])
