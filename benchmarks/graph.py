"""What a graph of dependencies costs the controller, as it grows.

This is the real engine on a real store, with no sockets. Its nodes end every job at once.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import rig

from headway.cluster.nodes import reports
from headway.controller.main import open_store
from headway.model.jobs import Dependency, Need, Shape
from headway.protocol import link
from headway.protocol import requests as r
from headway.protocol.home import Home
from tests.cluster.desk import Desk

JOBS = 200_000
AT_A_GO = 1000


class Graph(Desk):
    def turn(self, seconds=2):
        self.now += seconds
        self.engine.turn(self.now, 0.0)
        while self.engine.has_reads:
            self.engine.read_some()
        self.sent.clear()

    def add(self, count, after=lambda number: (), name="job", **fields):
        """`after` gives the dependencies of the job that gets that id."""
        first = self.cluster.last_job + 1
        ids = range(first, first + count)
        for start in range(0, count, AT_A_GO):
            jobs = [
                r.Submission(name, ("true",), _shape(each), after=after(each), **fields)
                for each in ids[start : start + AT_A_GO]
            ]
            self.ask(r.Submit(tuple(jobs)))
        return ids

    def run(self):
        cluster = self.cluster
        while cluster.jobs:
            assert cluster.running, "it is stuck"
            for name, jobs in cluster.on_node.items():
                for job in list(jobs.values()):
                    end = link.Ended((job.id, job.launches, 0), "exit", 0, ended_at=self.now + 2)
                    reports.on_report(cluster, cluster.nodes[name], end)
            self.turn()


def _shape(number):
    return Shape(time=600.0 * (1 + number % 3), needs=(Need("memory", (100 + number % 7) << 20),))


def cpu_seconds(jobs):
    """A fifth is a chain, a quarter a fan, a twentieth singletons, and half two arrays."""
    with tempfile.TemporaryDirectory() as folder:
        store, _ = open_store(Home(Path(folder)), "root", False)
        with closing(store.database):
            graph = Graph(store)
            for number in range(4):
                graph.add_node(f"n{number}", 32, 1 << 37)
            began = time.process_time()
            (root,) = graph.add(1, held=True)
            for _ in range(jobs // 5):
                graph.add(1, lambda number: (Dependency("ok", number - 1),))
            fan = graph.add(jobs // 4, lambda _: (Dependency("ok", root),))
            graph.add(1, lambda _: tuple(Dependency("ok", each) for each in fan))
            alone = Dependency("alone"), Dependency("ok", root)
            graph.add(jobs // 20, lambda _: alone, name="singleton")
            (first,) = graph.add(1, lambda _: (Dependency("ok", root),), array=f"1-{jobs // 4}")
            graph.add(1, lambda _: (Dependency("same-index", first),), array=f"1-{jobs // 4}")
            graph.act(r.Release, root)
            graph.run()
            assert graph.cluster.totals == {"completed": jobs + 2}
            return time.process_time() - began


def main():
    rig.heading()
    before, many, after = (cpu_seconds(jobs) for jobs in (JOBS // 10, JOBS, JOBS // 10))
    few = (before + after) / 2
    figures = f"{many:.0f} s; a tenth {few:.1f} s: {many / few:.1f}"
    rig.row(f"A graph of {JOBS:,} jobs", figures, "at most 12", many <= 12 * few)


if __name__ == "__main__":
    main()
