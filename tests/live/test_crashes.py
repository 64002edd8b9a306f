"""Nothing acknowledged is lost, and nothing runs twice, whichever daemon is killed."""

import contextlib
import os
import sqlite3
import subprocess
import threading
from collections import Counter

import pytest

import headway
from tests.harness import GATE, eventually, is_alive, kill, until


@pytest.mark.parametrize("victim", ["controller", "agent"])
def test_five_kills_amid_submissions_and_running_jobs(new_site, victim):
    site = new_site().up("--nodes", 2, "--cpus", 4)
    long_jobs = [
        site.running(after="echo $HEADWAY_JOB_ID >> ran; exit 3", on=n) for n in ("n1", "n2")
    ]
    acknowledged, enough = [], threading.Event()

    def submit_without_pause():
        while not enough.is_set() and len(acknowledged) < 20_000:
            spec = headway.JobSpec(
                ["sh", "-c", "echo $HEADWAY_JOB_ID >> ran"], chdir=site.dir, output="/dev/null"
            )
            acknowledged.extend(job.id for job in site.api.submit_many([spec] * 3))

    submitters = [threading.Thread(target=submit_without_pause) for _ in range(2)]
    for each in submitters:
        each.start()
    try:
        for _ in range(5):
            goal = len(site.read("ran").split()) + 30
            until(lambda: len(site.read("ran").split()) >= goal)  # noqa: B023
            kill(
                site.controller_pid()
                if victim == "controller"
                else until(lambda: site.agent_pid("n1"))
            )
            site.up()
    finally:
        enough.set()
        for each in submitters:
            each.join()
    site.open_gate()

    assert len(set(acknowledged)) == len(acknowledged) >= 150
    assert {(job.state, job.attempt) for job in site.api.wait(acknowledged)} == {("completed", 1)}
    assert [(job.exit_code, job.attempt) for job in site.api.wait(long_jobs)] == [(3, 1), (3, 1)]
    everything = sorted([*acknowledged, *(job.id for job in long_jobs)])
    assert sorted(map(int, site.read("ran").split())) == everything
    assert [job.id for job in site.api.jobs(all=True)] == everything
    assert [node.free_cpus for node in site.api.nodes()] == [4, 4]


@pytest.mark.parametrize("victim", ["controller", "agent"])
def test_tasks_that_were_sent_ahead_run_once_through_a_kill(new_site, victim):
    site = new_site().up("--nodes", 1, "--cpus", 2)
    job = site.sh(
        "echo $HEADWAY_TASK_INDEX $HEADWAY_ATTEMPT >> ran", array="1-900", output="/dev/null"
    )
    for goal in (100, 400):
        until(lambda: site.read("ran").count("\n") >= goal)  # noqa: B023
        kill(
            site.controller_pid() if victim == "controller" else until(lambda: site.agent_pid("n1"))
        )
        site.up()
    assert job.wait().tasks == {"completed": 900}
    assert Counter(site.read("ran").splitlines()) == Counter(f"{n} 1" for n in range(1, 901))


def test_a_request_sent_twice_has_one_effect_even_across_a_restart(new_site):
    from headway.protocol import frames

    site = new_site().up("--nodes", 1)
    request = b'{"op":"submit","jobs":[{"name":"once","command":["true"],"held":true}]}'
    frame = frames.pack(b'{"version":1,"seq":1,"id":"abc","request":%b}' % request)
    first, _ = site.wire._try(frame)
    assert site.wire._try(frame)[0] == first
    kill(site.controller_pid())
    site.up()
    site.wire.close()
    assert site.wire._try(frame)[0] == first
    assert [job.id for job in site.api.jobs()] == first["ids"]


def test_jobs_go_on_and_time_limits_hold_while_the_cluster_is_down(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 4)
    going = site.running(before="echo $$ > going", after="exit 3")
    limited = site.running(before="echo $$ > limited", time="4s")
    waiting = site.sh("true", after=f"failed:{going.id}")
    site.out("down")
    assert site.json("status")["controller"]["pid"] is None
    until(lambda: not is_alive(site.read("limited")))
    assert is_alive(site.read("going"))
    site.open_gate()
    until(lambda: not is_alive(site.read("going")))
    site.up()
    ended = site.api.wait([going, limited, waiting])
    assert [(job.state, job.attempt) for job in ended] == [
        ("failed", 1),
        ("timeout", 1),
        ("completed", 1),
    ]
    assert ended[0].exit_code == 3


def test_an_attached_job_keeps_its_streams_through_restarts(new_site):
    site = new_site().up("--nodes", 1)
    with site.start("run", "--", "cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        for line, victim in (("a\n", site.controller_pid), ("b\n", lambda: site.agent_pid("n1"))):
            client.stdin.write(line)
            client.stdin.flush()
            assert client.stdout.readline() == line
            kill(victim())
            site.up()
        assert client.communicate("c\n")[0] == "c\n"
        assert client.returncode == 0


def test_a_vanished_node_is_noticed_its_job_is_rerun_and_it_rejoins(new_site):
    config = '[cluster]\nnode_timeout = "2s"\nlease = "3s"'
    site, far = new_site().up("--nodes", 1, "--listen", "127.0.0.1:0", config=config), new_site()
    far.out("join", "--name", "far", stdin=site.out("invite"))
    text = f"echo $$ > pid.$HEADWAY_ATTEMPT; [ $HEADWAY_ATTEMPT = 2 ] && exit; {GATE}"
    site.out("node", "drain", "n1")
    job = site.sh(text)
    until(lambda: site.read("pid.1"))
    site.out("node", "resume", "n1")
    kill(far.agent_pid("far"))
    eventually(lambda: site.api.nodes("far")[0].state, "unreachable")
    assert job.wait().nodes == ["n1"]
    assert not is_alive(site.read("pid.1"))
    assert [each["cause"] for each in job.info().attempts] == ["node-lost", "exit"]
    far.up()
    assert far.out("run", "--on", "far", "--", "printenv", "HEADWAY_NODE") == "far\n"


def test_a_notice_is_delivered_although_the_daemons_die_as_it_runs(new_site):
    site = new_site().up("--nodes", 1)
    site.sh("true", notify=f"echo $$ >> began; {GATE}; echo $HEADWAY_JOB_STATE >> told")
    first = until(lambda: site.read("began"))
    kill(site.controller_pid())
    site.kill_leftovers()
    until(lambda: not is_alive(first))
    site.open_gate()
    site.up()
    eventually(lambda: site.read("told"), "completed\n")


def test_a_job_whose_script_is_missing_from_the_store_fails(new_site):
    site = new_site().up("--nodes", 1)
    (site.dir / "script").write_text("#!/bin/sh\ntrue\n")
    job = site.out("submit", "--hold", "script").strip()
    site.out("down")
    with contextlib.closing(sqlite3.connect(site.home.store)) as store, store:
        store.execute("DELETE FROM blobs WHERE NOT is_environment")
    site.up().out("release", job)
    ended = site.api.job(job).wait()
    assert (ended.state, ended.cause) == ("failed", "launch")
    assert "no longer stored" in ended.message


def test_a_jobs_steps_wait_for_a_controller_that_was_stopped_long_ago(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 3)
    steps = "srun -n1 echo srun & headway run -- echo run; wait"
    (site.dir / "script").write_text(f"#!/bin/sh\ntouch started; {GATE}; {steps}\n")
    sbatch = [f"{site.home.path}/bin/sbatch", "-o", "out", "-n", "2", "script"]
    env = site.env | {"PATH": f"{site.home.path}/bin:{site.env['PATH']}"}
    subprocess.run(sbatch, cwd=site.dir, env=env, check=True)
    until((site.dir / "started").exists)
    site.out("down")
    os.utime(site.home.stop_mark, (0, 0))
    site.open_gate()
    eventually(lambda: site.read("out").count("waiting for it"), 2)
    site.up()
    assert site.api.job(1).wait().state == "completed"
    assert {"run", "srun"} < set(site.read("out").splitlines())
