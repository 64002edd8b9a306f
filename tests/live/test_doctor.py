"""`headway doctor`, and the units of `headway service install`. `make test-systemd` runs those."""

import json
import shutil
import subprocess
import time

import pytest

from headway.daemons.checkup import Checkup
from tests.harness import needs_root


def findings(site, prefix=()):
    done = subprocess.run([*prefix, site.command, "doctor", "--json"], env=site.env, stdout=-1)
    return done.returncode, {each["check"]: each for each in json.loads(done.stdout)}


def test_a_sound_node_has_no_problem_and_a_drained_one_is_named(site):
    code, found = findings(site)
    assert code == 0 and {found[name]["status"] for name in ("clock", "name", "nodes")} == {"ok"}
    site.out("node", "drain", "n2", "--reason", "fan\x1b[2J")
    done = site.run("doctor")
    assert done.returncode == 1 and "n2 is drained. fan\\x1b[2J" in done.stdout
    assert "headway node resume n2" in done.stdout


def test_a_clock_that_is_off(site, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3630)
    clock = dict(Checkup(site.home).findings())["clock"]
    assert clock.status == "warning" and clock.found.startswith("1h") and "ahead" in clock.found


def test_the_way_to_a_controller_that_has_gone(new_site):
    head, node = new_site().up("--nodes", 0, "--listen", "127.0.0.1:0"), new_site()
    node.out("join", "--name", "far", "-", stdin=head.wire.ask("invite")["token"])
    (address,) = head.json("status")["controller"]["listen"]
    node.out("down")
    head.out("down")
    code, found = findings(node, ["prlimit", "--nofile=256"])
    assert (
        code == 1
        and f"{address.split('/')[-1]}: Connection refused" in found["controller"]["found"]
    )
    assert found["nodes"]["found"] == "The agent of far is not running."
    assert found["limits"]["found"] == "A job can open at most 256 files."


@needs_root
@pytest.mark.parametrize(("size", "status"), [("1G", "warning"), ("1M", "problem")])
def test_a_home_in_memory_or_without_room(new_site, size, status):
    site = new_site()
    mount = f'mkdir "$HEADWAY_HOME"; mount -t tmpfs -o size={size} none "$HEADWAY_HOME"; exec "$@"'
    home = findings(site, ["unshare", "--mount", "sh", "-ec", mount, "-"])[1]["home"]
    assert home["status"] == status and "on tmpfs" in home["found"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(site):
    printed = site.out(
        "service", "install", "--dry-run", env={"TZ": 'a "b" 100%', "PGPASSWORD": "x"}
    )
    assert "PGPASSWORD" not in printed
    for unit in f"\n{printed}".split("\n# /")[1:]:
        path, _, text = unit.partition("\n")
        (site.dir / path.rpartition("/")[2]).write_text(text)
    names = sorted(path.name for path in site.dir.glob("*.service"))
    assert len(names) == 5
    done = subprocess.run(["systemd-analyze", "verify", *names], cwd=site.dir, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
