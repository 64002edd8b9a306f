"""Suspend and resume real processes, through every front end."""

import subprocess
import time

import psutil

from tests.harness import GATE, eventually, kill, until
from tests.web.rig import serving


def stopped(site):
    pids = site.read("pids").split()
    return [psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED for pid in pids]


def test_a_suspended_job_and_its_step_outlast_their_limits_and_restarts(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 2, config='[cluster]\nclient_lease = "2s"')
    (site.dir / "step").write_text(f"echo $$ >> pids; {GATE}")
    job = site.sh("echo $$ >> pids; headway run -- sh step", cpus=2, time="1h")
    until(lambda: len(stopped(site)) == 2)

    site.out("suspend", job.id)
    eventually(lambda: stopped(site), [True, True])
    assert "is suspended" in site.out("why", job.id) and "suspended" in site.out("jobs")
    # From here on it has five seconds to run, which pass while it is suspended.
    view = site.json("show", job.id)
    limit = time.time() - view["started_at"] - view["suspended_seconds"] + 5
    site.out("update", job.id, "--time", f"{limit:.0f}s")
    borrower = site.sh("sleep 6", cpus=2)
    kill(site.controller_pid())
    kill(site.agent_pid("n1"))
    site.up()
    assert borrower.wait().state == "completed"
    assert (job.info().state, stopped(site)) == ("suspended", [True, True])

    site.open_gate()
    job.resume()
    ended = job.wait()
    assert (ended.state, ended.attempt) == ("completed", 1) and ended.suspended_seconds > 6


def test_every_front_end_suspends_and_resumes(site):
    def run(name, *words):
        command = [f"{site.home.path}/bin/{name}", *map(str, words)]
        return subprocess.check_output(command, env=site.env, text=True).strip()

    (site.dir / "pids").touch()
    client = site.start("run", "--", "sh", "-c", f"echo $$ >> pids; {GATE}")
    until(lambda: stopped(site))
    (job,) = site.api.jobs()

    run("scontrol", "suspend", job.id)
    assert run("squeue", "-h", "-o", "%t") == "S"
    assert run("qstat", "-s", "s").splitlines()[-1].split()[4] == "s"
    eventually(lambda: stopped(site), [True])
    assert run("qmod", "-usj", job.id).endswith(f" - unsuspended job {job.id}")
    eventually(lambda: stopped(site), [False])
    assert run("qmod", "-sj", job.id).endswith(f" - suspended job {job.id}")
    with serving(site) as web:
        assert f"/api/v1/jobs/{job.id}/resume" in web.get(f"/jobs/{job.id}").text
        assert 'headway_jobs{state="suspended"} 1' in web.get("/metrics").text
        assert web.http.post(f"/api/v1/jobs/{job.id}/resume").json()["state"] == "running"
        assert web.http.post(f"/api/v1/jobs/{job.id}/suspend").json()["state"] == "suspended"
    run("scontrol", "resume", job.id)
    site.open_gate()
    assert client.wait() == 0
