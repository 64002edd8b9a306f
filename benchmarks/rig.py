"""What the benchmarks share: a temporary cluster, timing, and rows of the results table."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import headway
from headway.client.cluster import Cluster
from headway.client.wire import Connection
from headway.protocol import pidlock
from headway.protocol.home import Home

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT), str(ROOT / "benchmarks/peers")]

from tests import installing  # noqa: E402

HEADWAY = str(Path(sys.executable).with_name("headway"))
LOOPBACK_ONLY = str(ROOT / "tests/peers/loopback-only.sh")
FIRST_UID = 200_000
FIRST_RELEASE = "8514ad8"
HEADING = "| Work | Measured | Target | |\n|---|---|---|---|"


class Site:
    def __init__(self, folder, command=(HEADWAY,)):
        self.folder, self._command = Path(folder), command
        self.home = Home(self.folder / "home")
        self.env = os.environ | {"HEADWAY_HOME": self.home.path}
        self.api = headway.connect(self.home.path)
        self.wire = Connection(self.home)

    def command(self, *words):
        how = {"env": self.env, "cwd": self.folder, "capture_output": True, "text": True}
        done = subprocess.run([*self._command, *map(str, words)], **how)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def as_user(self, uid):
        """The Python API with that user's token."""
        os.seteuid(uid)
        try:
            with contextlib.closing(Connection(self.home)) as theirs:
                token = theirs.ask("new-token", seconds=86400)["token"]
        finally:
            os.seteuid(0)
        return Cluster(Connection(self.home, token))

    def controller(self):
        return psutil.Process(pidlock.holder(self.home.controller))

    def processes(self):
        """The daemons, and the watchdogs and supervisors around them."""
        agents = [psutil.Process(pidlock.holder(self.home.node(n))) for n in self.home.node_names()]
        watchdogs = [agent.parent() for agent in agents]
        return [self.controller(), *watchdogs, *(p for k in watchdogs for p in k.children(True))]


@contextlib.contextmanager
def cluster(*options):
    """A cluster with default settings, in a directory on the disk that TMPDIR is on."""
    with tempfile.TemporaryDirectory() as folder:
        site = Site(folder)
        site.command("up", *options)
        try:
            yield site
        finally:
            site.command("down")


@contextlib.contextmanager
def installed_for_all(users=()):
    """Gives the `bin` of an installation that every user can run, and a prefix for its daemons.

    Under that prefix /etc is a copy, which has these further users and the controller's account.
    """
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        programs = installing.install(ROOT, f"{folder}/env", installing.python_for_everyone())
        subprocess.run([programs / "python", "-m", "compileall", "-q", f"{folder}/env"], check=True)
        shutil.copytree("/etc", f"{folder}/etc", symlinks=True, ignore_dangling_symlinks=True)
        with open(f"{folder}/etc/passwd", "a") as file:
            file.writelines(f"{u}:x:{n}:65534::/:/bin/sh\n" for n, u in enumerate(users, FIRST_UID))
        mounting = f'mount --bind {folder}/etc /etc && exec "$@"'
        yield programs, ("unshare", "--mount", "sh", "-c", mounting, "-")


@contextlib.contextmanager
def first_release():
    """A directory with its files, or None where git's history does not reach back to it."""
    found = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True)
    with tempfile.TemporaryDirectory() as folder:
        if not found.returncode:
            subprocess.run(["tar", "-x", "-C", folder], input=found.stdout, check=True)
        yield None if found.returncode else folder


def can_share():
    return os.geteuid() == 0 and installing.python_for_everyone() is not None


@contextlib.contextmanager
def shared_cluster(installed, *options):
    programs, prefix = installed
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        site = Site(folder, (*prefix, programs / "headway"))
        site.work = site.folder / "work"
        site.work.mkdir()
        site.work.chmod(0o1777)
        site.command("up", "--shared", *options)
        try:
            yield site
        finally:
            site.command("down")


def hyperqueue(*words):
    """Its figures, or None unless `make peers` has installed it."""
    python = ROOT / ".venv-peers/bin/python"
    return _peer(python, "hyperqueue_run.py", words) if python.exists() else None


def slurm(*words):
    return _peer(sys.executable, "slurm_run.py", words) if shutil.which("slurmctld") else None


def _peer(python, script, words):
    """It takes root to give it loopback as its only network."""
    if os.geteuid():
        return None
    command = [LOOPBACK_ONLY, python, ROOT / "benchmarks/peers" / script, *map(str, words)]
    said = subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=3600)
    return json.loads(said.splitlines()[-1])


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work, repeats):
    return statistics.median(seconds(work) for _ in range(repeats))


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def in_turns(*measures, rounds=5):
    """The median of each. They take turns, so that a slow minute hits them alike."""
    found = [[measure() for measure in measures] for _ in range(rounds)]
    return [None if None in each else statistics.median(each) for each in zip(*found, strict=True)]


def row(work, measured, target, met):
    """`met` is None for a figure that has no target, or whose peer is not installed."""
    verdict = {True: "met", False: "**missed**", None: ""}[met]
    print(f"| {work} | {measured} | {target} | {verdict} |", flush=True)


def heading():
    print(HEADING, flush=True)
