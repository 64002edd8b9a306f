"""Providers on a real Slurm and a real Ray: `make test-providers`, which gives them no network."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.harness import BIN, eventually, kill, until
from tests.providers import scenario
from tests.providers.scenario import PATIENCE, provider

SLURM = str(Path(__file__).parents[1] / "peers/slurm-loopback.sh")
LISTEN = ("--nodes", 0, "--listen", "127.0.0.1:0")

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(autouse=True)
def _no_network():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run `make test-providers`"


def output(site, *command):
    return subprocess.check_output(command, env=site.env, text=True)


@pytest.fixture
def slurm():
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="slurm-") as directory:
        os.chmod(directory, 0o755)
        extra = {"ACCOUNTING": "0"}
        subprocess.run([SLURM, "start", directory, "2", "2"], env=os.environ | extra, check=True)
        try:
            yield {"SLURM_CONF": f"{directory}/slurm.conf"}
        finally:
            subprocess.run([SLURM, "stop", directory], check=True)


def test_inside_slurm(slurm, new_site):
    site = new_site()
    site.env |= slurm
    output(site, "scontrol", "create", "PartitionName=quiet", "Nodes=ALL")
    extra = 'memory = "1G"\nqueue = "quiet"\noptions = { comment = "for headway" }'
    config = scenario.configuration("slurm", extra)
    # As after `headway env`, which puts an sbatch of our own first.
    ours = {"PATH": f"{site.home.path}/bin:{site.env['PATH']}"}
    os.makedirs(site.home.path)
    Path(site.home.config).write_text(config)
    site.out("up", *LISTEN, env=ours)

    def queue():
        return output(site, "squeue", "--all", "--noheader", "--format=%C %m %l %P %k")

    def cancel(number):
        assert queue() == "2 1G 20:00 quiet for headway\n" * 2
        output(site, "scancel", number)

    scenario.run_an_array_through_a_kill(site, 1000, cancel)
    assert queue() == ""

    site.configure(config.replace('"quiet"', '"nowhere"'))
    job = site.sh("true")
    eventually(lambda: provider(site)["state"], "paused")
    assert "invalid partition" in site.out("status")
    site.configure(config)
    assert job.wait(timeout=PATIENCE).state == "completed"

    site.configure(config.replace("max = 2", "min = 3\nmax = 3"))  # the third has to queue
    eventually(lambda: len(queue().splitlines()), 3)
    scenario.take_down_with_a_job_running(site)
    assert queue() == ""


@pytest.fixture
def ray_address(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_raylet_start_wait_time_s", "90")
    monkeypatch.setenv("RAY_enable_metrics_collection", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="ray-") as directory:
        options = ["--head", "--block", "--num-cpus=4", "--node-ip-address=127.0.0.1"]
        options += ["--port=6390", "--include-dashboard=false", "--disable-usage-stats"]
        options += [f"--temp-dir={directory}", "--object-store-memory=100000000"]
        with open(f"{directory}/out", "w") as log:
            head = psutil.Popen([BIN / "ray", "start", *options], stdout=log, stderr=log)
        try:
            said = Path(log.name).read_text
            until(lambda: "Ray runtime started" in said() or head.poll() is not None, PATIENCE)
            assert head.poll() is None, said()
            yield "127.0.0.1:6390"
        finally:
            if head.poll() is None:
                family = head.children(recursive=True)
                head.terminate()
                for survivor in psutil.wait_procs([head, *family], timeout=30)[1]:
                    survivor.kill()


_ACTORS = """
import json, sys, ray
ray.init(sys.argv[1], logging_level="error")
print(json.dumps(ray.util.list_named_actors(all_namespaces=True)))
"""


def test_on_ray(ray_address, new_site):
    site = new_site()
    site.up(*LISTEN, config=scenario.configuration("ray", f'address = "{ray_address}"'))

    def actors():
        return json.loads(output(site, sys.executable, "-c", _ACTORS, ray_address))

    def kill_the_worker(tag):
        assert len(actors()) == 2
        family = [p for p, words in scenario.command_lines().items() if words[-1:] == [tag]]
        (worker,) = {process.parent() for process in family} - set(family)
        kill(worker.pid)

    scenario.run_an_array_through_a_kill(site, 1000, kill_the_worker)
    assert actors() == []

    config = scenario.configuration("ray", f'address = "{ray_address}"')
    site.configure(config.replace(ray_address, "127.0.0.1:6391") + "\nmin = 1")
    eventually(lambda: provider(site)["state"], "paused", PATIENCE)
    assert "Nothing answers at 127.0.0.1:6391" in provider(site)["reason"]
    site.configure(config.replace("max = 2", "min = 3\nmax = 3"))  # the third has to queue
    eventually(lambda: len(scenario.allocations(site)), 3)
    scenario.take_down_with_a_job_running(site)
    assert actors() == []


def test_inside_a_slurm_that_is_named(new_site):
    """`--clusters` needs Slurm's accounting, and so slurmdbd and MariaDB."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="slurm-") as directory:
        os.chmod(directory, 0o755)
        subprocess.run([SLURM, "start", directory, "2", "2"], check=True)
        try:
            site = new_site()
            site.env |= {"SLURM_CONF": f"{directory}/slurm.conf"}
            config = scenario.configuration("slurm", 'options = { clusters = "loopback" }')
            site.up(*LISTEN, config=config)
            job = site.running()
            assert list(scenario.allocations(site).values()) == ["1;loopback"]
            site.open_gate()
            assert (job.wait(timeout=PATIENCE).state, job.info().attempt) == ("completed", 1)
            site.out("down")
            assert output(site, "squeue", "--noheader") == ""
        finally:
            subprocess.run([SLURM, "stop", directory], check=True)
