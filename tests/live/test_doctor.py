"""`headway doctor`, and the units of `headway service install`. `make test-systemd` runs those."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from headway.daemons import checkup
from headway.daemons.checkup import Checkup
from headway.protocol.home import Home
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
@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("size=1G", "warning", "a reboot loses"),
        ("size=1M", "problem", "1M free"),
        ("size=1G,nr_inodes=9", "problem", "only 8 more files"),
        ("size=1G,noexec", "warning", "cannot run from it"),
    ],
)
def test_a_home_on_an_unfit_file_system(new_site, options, status, words):
    site = new_site()
    mount = f'mkdir "$HEADWAY_HOME"; mount -t tmpfs -o {options} none "$HEADWAY_HOME"; exec "$@"'
    home = findings(site, ["unshare", "--mount", "sh", "-ec", mount, "-"])[1]["home"]
    assert home["status"] == status and words in home["found"] and home["advice"]


def test_a_home_that_is_a_file_or_has_a_bad_configuration(tmp_path):
    (tmp_path / "headway.toml").write_text("[clustr]")
    config = dict(Checkup(Home(tmp_path)).findings())["config"]
    assert config.status == "problem" and "clustr" in config.found
    home = dict(Checkup(Home(tmp_path / "headway.toml")).findings())["home"]
    assert home.status == "problem" and "Not a directory" in home.found


@pytest.mark.parametrize("check", ["controller", "nodes"])
def test_a_daemon_that_has_frozen_is_named(site, monkeypatch, check):
    monkeypatch.setattr(checkup, "_ANSWER_SECONDS", 0.5)
    pid = site.controller_pid() if check == "controller" else site.agent_pid("n1")
    os.kill(pid, signal.SIGSTOP)
    try:
        found = dict(Checkup(site.home).findings())[check]
    finally:
        os.kill(pid, signal.SIGCONT)
    assert found.status == "problem" and f"(pid {pid}) runs, but has not" in found.found


@needs_root
def test_a_name_that_others_cannot_reach(new_site, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("192.0.2.1 head")
    steps = "ip link set lo up; ip address add 192.0.2.1/32 dev lo; hostname head"
    steps += f'; mount --bind {hosts} /etc/hosts; exec "$@"'
    site = new_site(prefix=["unshare", "--net", "--uts", "--mount", "sh", "-ec", steps, "-"])
    site.up("--nodes", 0, "--listen", "192.0.2.1:7117")
    for line, said in {
        "192.0.2.1 head": "head is 192.0.2.1.",
        "192.0.2.2 head": "head is 192.0.2.2, which is not this machine's address.",
        "127.0.1.1 head": "head is 127.0.1.1, which others cannot reach.",
    }.items():
        hosts.write_text(line)
        assert findings(site, site.prefix)[1]["name"]["found"] == said
    site.out("down")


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
