"""`make test-upgrade`: a cluster of release 0.1 is upgraded in place, with its jobs running."""

import subprocess
import sys
import sysconfig
from collections import Counter

import pytest

from tests.harness import GATE, eventually, until
from tests.installing import CHECKOUT, PIP, VERSION
from tests.store.server import postgres, url

__all__ = ["postgres", "url"]

FIRST_RELEASE = "8514ad8"
NODES = ("far1", "far2")
# Shorter than the test, so that a lease that was not renewed would kill jobs.
LEASE_SECONDS = 20
CONFIG = f'[cluster]\nnode_timeout = "5s"\nlease = "{LEASE_SECONDS}s"\n'
NOTE = "echo $HEADWAY_JOB_ID.$HEADWAY_RANK >> ran"
BLOCKED = f"{NOTE}; {GATE}; {GATE}; [ -e gate ]"
# No program can start while pip replaces its files.
PAUSE = "while [ -e pause.$HEADWAY_NODE ]; do touch paused.$HEADWAY_NODE; sleep 0.05; done"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Of the first release, and of this checkout."""
    root = tmp_path_factory.mktemp("wheels")
    if subprocess.run(["git", "-C", CHECKOUT, "cat-file", "-e", FIRST_RELEASE]).returncode:
        pytest.skip("this checkout's history does not reach back to release 0.1")
    git = ["git", "-C", CHECKOUT, "archive", "--prefix=source/", FIRST_RELEASE]
    subprocess.run(["tar", "-xC", root], input=subprocess.check_output(git), check=True)
    for name, source in (("old", root / "source"), ("new", CHECKOUT)):
        offline = ["--no-deps", "--no-index", "--no-build-isolation"]
        subprocess.run([*PIP, "wheel", *offline, "--wheel-dir", root / name, source], check=True)
    return [next((root / name).iterdir()) for name in ("old", "new")]


class Machine:
    """A home, and an installation of its own that borrows the dependencies of the tests'."""

    def __init__(self, new_site, prefix, wheel):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
        self._prefix = prefix
        self.install(wheel)
        self.site = new_site(programs=prefix / "bin")

    def install(self, wheel):
        borrowed = self._prefix / "lib" / VERSION / "site-packages/borrowed.pth"
        borrowed.unlink(missing_ok=True)  # or pip would find the checkout installed
        python = ["--python", self._prefix / "bin/python"]
        subprocess.run([*PIP, *python, "install", "--no-deps", "--no-index", wheel], check=True)
        borrowed.write_text(sysconfig.get_path("purelib"))


def submit(site, text, *options):
    return int(site.out("submit", *options, "--", "sh", "-c", text))


def node(site, name):
    (view,) = site.json("nodes", name)
    return view["state"], "upgrade this node" in view["reason"]


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_no_job_is_lost_killed_or_run_twice(new_site, tmp_path, wheels, store, request):
    old, new = wheels
    options = ["--store", request.getfixturevalue("url")] if store == "postgresql" else []
    machines = {name: Machine(new_site, tmp_path / name, old) for name in ("head", *NODES)}
    head = machines["head"].site
    head.up("--name", "head", "--cpus", 8, "--listen", "127.0.0.1:0", *options, config=CONFIG)
    for name in NODES:
        machines[name].site.dir = head.dir
        machines[name].site.out("join", "-", "--name", name, "--cpus", 8, stdin=head.out("invite"))
    assert head.json("status")["controller"]["version"] == "0.1.0"

    ended = [submit(head, NOTE), submit(head, f"{NOTE}; exit 3")]
    head.run("wait", *ended)
    history = [head.json("show", job) for job in ended]
    running = [submit(head, BLOCKED, "--on", name) for name in machines]
    running.append(submit(head, BLOCKED, "--on", "far1", "--no-rerun"))
    parallel = submit(head, BLOCKED, "--nodes", 3)
    # These start steps throughout, with whichever release is installed on their node by then.
    steps = f"{NOTE}; until [ -e gate ]; do headway run -- sleep 0.5 || exit; {PAUSE}; done"
    far2 = machines["far2"].site
    running += [submit(head, steps, "--on", "head"), submit(far2, steps, "--on", "far2")]
    later = [submit(head, NOTE, "--after", running[0])]
    array = submit(head, f"{NOTE}; sleep 0.3", "--array", "1-150%2")
    until(lambda: {f"{job}.0" for job in (*running, parallel)} <= set(head.read("ran").split()))

    def upgrade(name):
        (head.dir / f"pause.{name}").touch()
        if name == "head":  # the step of an old node waits for its upgrade, with its code loaded
            until((head.dir / "paused.head").exists)
        machines[name].install(new)
        (head.dir / f"pause.{name}").unlink()
        machines[name].site.out("down")
        machines[name].site.out("up")

    upgrade("head")
    assert head.json("status")["controller"]["version"] != "0.1.0"
    eventually(lambda: [node(head, name) for name in NODES], [("draining", True)] * 2)
    waiting = submit(far2, NOTE, "--on", "far1")  # by the old command, through an old agent
    assert "upgrade this node" in head.out("why", waiting)
    # The old agents keep their jobs for longer than a lease.
    head.out("run", "--", "sleep", LEASE_SECONDS + 5)
    assert head.json("show", waiting)["state"] == "pending"

    for name in NODES:
        upgrade(name)
        eventually(lambda name=name: node(head, name), ("up", False))
    head.out("wait", waiting)
    head.open_gate()
    head.out("wait", *running, parallel, *later, array)

    tasks = list(head.wire.pages(select={"ids": [str(array)]}, tasks=True))[1:]
    jobs = [*running, parallel, *later, waiting, *(task["id"] for task in tasks)]
    assert len(tasks) == 150
    assert {head.wire.ask("show", job=str(job))["attempt"] for job in jobs} == {1}
    expected = [f"{job}.0" for job in (*ended, *jobs)] + [f"{parallel}.1", f"{parallel}.2"]
    assert Counter(head.read("ran").split()) == Counter(expected)
    for before in history:
        after = head.json("show", before["id"])
        assert {key: after[key] for key in before if key != "attempts"} == {
            key: value for key, value in before.items() if key != "attempts"
        }
        assert before["attempts"][0].items() <= after["attempts"][0].items()
