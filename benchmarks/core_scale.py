"""How the cost of the scheduling core grows with nodes, waiting jobs and queues.

Usage: python benchmarks/core_scale.py

Each figure is CPU time for one job's end, the submissions that top up the backlog, and the pass
that follows, under the default policy, on a full cluster.
"""

import heapq
import itertools
import os
import random
import subprocess
import sys
import time
from functools import partial

import rig

from headway.daemons.processes import collect_seldom
from headway.model import config
from headway.model.jobs import Attempt, Job, Need, Shape
from headway.model.nodes import Card, Hardware, Node
from headway.scheduling.scheduler import Scheduler

GIB = 1 << 30
PLAIN, WITH_GPUS = Hardware(32, 128 * GIB), Hardware(32, 256 * GIB, (Card("a100"),) * 4)
ENDS = 3000


class Driver:
    """Jobs and a clock, with nothing around them."""

    def __init__(self, text, hardware):
        self.now = 0.0
        self.scheduler = Scheduler(config.parse(text), self.now)
        self.ids = itertools.count(1)
        self.runtimes, self.ends = {}, []
        for number, each in enumerate(hardware):
            self.scheduler.set_node(Node(f"n{number}", each, number, reachable=True), self.now)

    def submit(self, user, shape, runtime):
        queue, shape = self.scheduler.admit(user, (), "", shape, self.now)
        job = Job(next(self.ids), user, shape, self.now, queue=queue)
        self.runtimes[job.id] = runtime
        self.scheduler.enqueue(job, self.now)
        return job

    def start(self, job, slices):
        job.attempts = (Attempt(1, slices, self.now),)
        heapq.heappush(self.ends, (self.now + self.runtimes.pop(job.id), job.id, job))
        return job

    def schedule(self):
        self.scheduler.schedule(self.now, self.start)
        while self.scheduler.wake_at == self.now:
            self.scheduler.schedule(self.now, self.start)

    def end_next(self):
        self.now, _, job = heapq.heappop(self.ends)
        job.attempts[-1].ended_at = self.now
        self.scheduler.release(job, self.now)
        return job


def mixed_shape(chance):
    layout = chance.choices(
        [
            {"cpus": chance.choice([1, 2, 4])},
            {"cpus": chance.choice([8, 16, 32])},
            {"nodes": (nodes := chance.choice([2, 4, 8])), "procs": nodes, "cpus": 32},
            {"procs": chance.choice([16, 64, 128])},
            {"cpus": 4, "needs": (Need("gpus", chance.choice([500, 1000, 2000])),)},
        ],
        weights=[50, 30, 5, 8, 7],
    )[0]
    memory = chance.choice([(), (Need("memory", chance.choice([1, 2, 4]) * GIB, "cpu"),)])
    needs = layout.pop("needs", ()) + memory
    return Shape(time=chance.choice([None, 600, 3600, 14400, 86400]), needs=needs, **layout)


def cost_per_end(nodes, pending, users):
    collect_seldom()  # as the controller does
    chance = random.Random(1)
    driver = Driver("", [PLAIN if number % 10 else WITH_GPUS for number in range(nodes)])

    def draw():
        shape = mixed_shape(chance)
        return f"u{chance.randrange(users)}", shape, chance.uniform(0.05, 1) * (shape.time or 7200)

    def waiting():
        return len(driver.runtimes)

    while waiting() < pending:
        for _ in range(max(1000, pending - waiting())):
            driver.submit(*draw())
        driver.schedule()
    costs = []
    for _ in range(2):  # the first round only lets the cluster settle
        drawn = [draw() for _ in range(10 * ENDS)]
        began = time.process_time()
        for _ in range(ENDS):
            driver.end_next()
            while waiting() < pending:
                driver.submit(*drawn.pop())
            driver.schedule()
        costs.append(1e6 * (time.process_time() - began) / ENDS)
    free = sum(driver.scheduler.free(f"n{n}")["cpus"] for n in range(nodes))
    assert free < 0.1 * 32 * nodes, "the cluster is not full"
    return costs[-1]


def apart(root, nodes):
    """In a process of its own, with that tree's scheduler and its copy of `cost_per_end`."""
    code = f"import core_scale; print(core_scale.cost_per_end({nodes}, 100_000, 100))"
    env = os.environ | {"PYTHONPATH": f"{root}/src:{root}/benchmarks"}
    return float(subprocess.check_output([sys.executable, "-c", code], env=env))


def main():
    rig.heading()
    with rig.first_release() as old:
        ours, theirs = rig.in_turns(
            partial(apart, rig.ROOT, 10_000), lambda: old and apart(old, 10_000), rounds=3
        )
    work = "A job's end in the core: 10,000 nodes, 100,000 pending"
    if theirs:
        figures = f"{ours:.0f} µs; release 0.1 {theirs:.0f} µs: {ours / theirs:.2f}"
        rig.row(work, figures, "at most a third", 3 * ours <= theirs)
    huge = apart(rig.ROOT, 100_000)
    figures = f"{huge:.0f} µs; 10,000 nodes {ours:.0f} µs: {huge / ours:.2f}"
    rig.row("The same with 100,000 nodes", figures, "at most 3", huge <= 3 * ours)
    few, many = cost_per_end(1000, 20_000, 10), cost_per_end(1000, 20_000, 1000)
    figures = f"{many:.0f} µs; 10 queues {few:.0f} µs: {many / few:.2f}"
    rig.row("The same: 1,000 queues, 1,000 nodes", figures, "at most 3", many <= 3 * few)


if __name__ == "__main__":
    main()
