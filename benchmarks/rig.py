"""What the benchmarks share: a temporary cluster, timing, and rows of the results table."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import headway
from headway.client.wire import Connection
from headway.protocol import pidlock
from headway.protocol.home import Home

ROOT = Path(__file__).parents[1]
HEADWAY = str(Path(sys.executable).with_name("headway"))
LOOPBACK_ONLY = str(ROOT / "tests/peers/loopback-only.sh")
HEADING = "| Work | Measured | Target | |\n|---|---|---|---|"


class Site:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = Home(self.folder / "home")
        self.env = os.environ | {"HEADWAY_HOME": self.home.path}
        self.api = headway.connect(self.home.path)
        self.wire = Connection(self.home)

    def command(self, *words):
        how = {"env": self.env, "cwd": self.folder, "capture_output": True, "text": True}
        done = subprocess.run([HEADWAY, *map(str, words)], **how)
        assert done.returncode == 0, done.stderr
        return done.stdout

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


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work, repeats):
    return statistics.median(seconds(work) for _ in range(repeats))


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def row(work, measured, target, met):
    """`met` is None for a figure that has no target, or whose peer is not installed."""
    verdict = {True: "met", False: "**missed**", None: ""}[met]
    print(f"| {work} | {measured} | {target} | {verdict} |", flush=True)


def heading():
    print(HEADING, flush=True)
