"""Providers on real processes, through PSI/J's local executor."""

import os
import sys
import time
from pathlib import Path

import psutil
import pytest

from headway.model.errors import Refused
from headway.protocol import pidlock
from headway.providers import backend, directory_of
from tests.harness import eventually, is_alive, kill, until
from tests.providers import scenario
from tests.providers.scenario import allocations, provider

pytest.importorskip("psij", reason="the slurm extra is not installed")


def test_a_cluster_without_nodes_borrows_them_and_gives_them_back(new_site):
    site = new_site().up("--nodes", 0, config=scenario.configuration("local"))

    scenario.run_an_array_through_a_kill(site, 50, lambda id: kill(int(id.partition(":")[2])))
    _a_job_outlives_the_controller_the_daemon_and_the_agent(site)
    job = scenario.take_down_with_a_job_running(site)

    assert [path.name for path in Path(site.home.host).rglob("*.secret")] == []
    Path(site.home.config).write_text("")
    assert "could then never start" in site.refusal("up")
    shown = site.wire.ask("show", job=str(job.id))
    assert shown["state"] == "pending" and "is being given back" in str(shown)
    job.cancel()
    assert site.up().json("status")["providers"] == []


def _a_job_outlives_the_controller_the_daemon_and_the_agent(site):
    began = time.time()
    job = site.running(before="echo $$ > pid", after="exit 3")
    (node,), before = site.wire.ask("nodes")["nodes"], allocations(site)
    assert began + 1170 <= node["ends_at"] <= time.time() + 1170
    launcher = psutil.Process(int(before["lent-1"].partition(":")[2]))
    agent = [p for p in launcher.children(True) if "headway.agent.pilot" in p.cmdline()][-1]

    kill(site.controller_pid())
    kill(pidlock.holder(directory_of(site.home, "lent")))
    kill(agent.pid)
    site.up()

    assert allocations(site) == before and is_alive(site.read("pid"))
    site.open_gate()
    ended = job.wait()
    assert (ended.exit_code, ended.attempt) == (3, 1)
    (site.dir / "gate").unlink()


SBATCH = """#!/bin/sh
if [ -e refuse ]; then echo "sbatch: error: Invalid account" >&2; exit 1; fi
for last; do :; done; cp "$last" script; echo Submitted batch job 7
"""
SQUEUE = """#!/bin/sh
if [ -e mute ]; then echo "slurm_load_jobs error: Socket timed out" >&2; exit 1; fi
echo JOBID ST REASON; echo 5 OOM OutOfMemory; echo 6 PD Nodes required are DOWN
if [ -e cancelled ]; then echo 7 CA None; else echo 7 PD Priority; fi
"""


def test_a_batch_system_that_refuses_or_does_not_answer(new_site):
    site = new_site()
    for name, text in {
        "sbatch": SBATCH,
        "squeue": SQUEUE,
        "scancel": "#!/bin/sh\n>cancelled",
    }.items():
        (site.dir / name).write_text(text.replace("\n", f"\ncd {site.dir}\n", 1))
        (site.dir / name).chmod(0o755)
    site.env["PATH"] = f"{site.dir}:{os.environ['PATH']}"
    (site.dir / "refuse").touch()
    config = '[providers.site]\ntype = "slurm"\nmin = 1\npoll = "1s"\naccount = "p7"'
    site.up("--nodes", 0, "--listen", "127.0.0.1:0", config=config)

    eventually(lambda: provider(site)["state"], "paused")
    assert "3 allocations in a row failed. Last: sbatch: error: Invalid account" in site.out(
        "status"
    )

    (site.dir / "refuse").unlink()
    (site.dir / "mute").touch()
    site.up()
    until(lambda: "Socket timed out" in provider(site)["reason"])
    assert allocations(site) == {"site-1": "7"}
    assert '--account="p7"' in site.read("script") and "hw1-" not in site.read("script")
    (secret,) = Path(site.home.host).rglob("*.secret")
    assert secret.stat().st_mode & 0o777 == 0o600

    (site.dir / "mute").unlink()
    eventually(lambda: provider(site)["reason"], "")
    site.out("down")
    assert (site.dir / "cancelled").exists() and not secret.exists()


@pytest.mark.parametrize(("kind", "module", "extra"), [("slurm", "psij", "slurm"), ("ray",) * 3])
def test_a_missing_extra_is_named(monkeypatch, kind, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Refused, match=rf"pip install 'headway\[{extra}\]'"):
        backend.check_installed(kind)
