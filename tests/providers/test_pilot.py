"""The program inside an allocation, on a machine other than the controller's."""

import subprocess
from pathlib import Path

import msgspec

from headway.agent import pilot
from tests.harness import GATE, is_alive, needs_root, until


@needs_root
def test_pilots_on_other_hosts(new_site, request):
    site = new_site().up("--nodes", 0, "--listen", "127.0.0.1:0")
    token = site.wire.ask("invite", uses=9)["token"]

    def start(name, home, lifetime=None):
        elsewhere = ["unshare", "--uts", "sh", "-c", f'hostname {name}; exec "$@"', "-"]
        process = subprocess.Popen([*elsewhere, *pilot.command(name)], stdin=subprocess.PIPE)
        request.addfinalizer(lambda: (process.terminate(), process.wait()))
        with process.stdin as file:
            file.write(msgspec.json.encode(pilot.Briefing(token, name, home, 1, 0, 0, lifetime)))
        return process

    near, far = start("near", site.home.path), start("far", "/no/such/home")
    until(lambda: len(site.api.nodes()) == 2)
    text = "headway jobs && echo $HEADWAY_HOME > home.$HEADWAY_NODE\n"
    text += f"setsid sleep 120 & echo $! > $HEADWAY_NODE; {GATE}"
    jobs = [site.sh(text, on=name) for name in ("near", "far")]
    pids = [until(lambda name=name: site.read(name)) for name in ("near", "far")]

    # Commands work inside the jobs, whether or not the cluster's home is in sight.
    homes = [site.read(f"home.{name}").strip() for name in ("near", "far")]
    assert homes[0] == site.home.path and Path(homes[1], "hosts/far").is_dir()

    near.terminate()
    far.kill()

    until(lambda: not any(map(is_alive, pids)) and not Path(homes[1]).exists())
    until(lambda: not list(Path(site.home.path, "hosts/near/nodes").iterdir()))
    assert [job.info().state for job in jobs] == ["running"] * 2  # and not failed by the kill
    assert start("brief", site.home.path, lifetime=0.5).wait() == 0
    site.wire.ask("node", action="down", names=["near", "far"], force=True)
