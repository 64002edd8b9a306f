"""The least that drives a Scheduler: a clock, job records, and jobs that end on time."""

import heapq
import json
from itertools import count
from pathlib import Path

import pytest

from headway.model import config
from headway.model.jobs import DEFAULT_RULES, Array, Attempt, Job, Need, Shape, State
from headway.model.nodes import Hardware, Node
from headway.scheduling.scheduler import Scheduler

ORACLE = Path(__file__).parent / "oracle"
FOREVER = float("inf")
GIB = 1 << 30
ONE_QUEUE = '\nsharing.placement = [{rule = "default"}]\n'


def policy(order="fifo", backfill="easy", more="", **settings):
    settings = {"order": order, "backfill": backfill} | settings
    return (
        "".join(f"scheduler.{key} = {json.dumps(value)}\n" for key, value in settings.items())
        + more
    )


def vectors(kind):
    path = ORACLE / "vectors.json"
    found = [each for each in json.loads(path.read_text())["vectors"] if each["kind"] == kind]
    assert found
    return [pytest.param(each["input"], each["expected"], id=each["id"]) for each in found]


class Rig:
    def __init__(self, text="", nodes=(4,), checked=True, order=None):
        self.now = 0.0
        self.scheduler = Scheduler(config.parse(text), self.now, order)
        self.checked = checked
        self.nodes, self.running, self.runtimes, self.tasks_left = {}, {}, {}, {}
        self.started, self.preempted, self.ends = [], [], []
        self.ids = count(1)
        for hardware in nodes:
            self.add_node(hardware)

    def add_node(self, hardware, name=None, **fields):
        if isinstance(hardware, int):
            hardware = Hardware(hardware, 64 * GIB)
        fields = {"number": len(self.nodes), "reachable": True} | fields
        node = Node(name or f"n{len(self.nodes) + 1}", hardware, **fields)
        self.nodes[node.name] = node
        self.scheduler.set_node(node, self.now)

    def change_node(self, name, **fields):
        for key, value in fields.items():
            setattr(self.nodes[name], key, value)
        self.scheduler.set_node(self.nodes[name], self.now)

    def configure(self, text):
        self.scheduler.configure(config.parse(text), self.now)

    def draft(
        self, user="ann", queue="", groups=(), priority=0, rules=DEFAULT_RULES, use=None, **shape
    ):
        shape.setdefault("procs", shape.get("nodes", 1) * shape.get("procs_per_node", 1))
        if use:
            shape["needs"] = tuple(Need(name, amount) for name, amount in use.items())
        queue, admitted = self.scheduler.admit(user, groups, queue, Shape(**shape), self.now)
        return Job(
            next(self.ids), user, admitted, self.now, queue=queue, priority=priority, rules=rules
        )

    def submit(self, runs=FOREVER, tasks=None, **request):
        job = self.draft(**request)
        self.runtimes[job.id] = runs
        if tasks:
            job.array, self.tasks_left[job.id] = Array((), ()), tasks
        self.scheduler.enqueue(job, self.now, tasks or 1)
        return job

    def run(self, **request):
        """Submit a job and make a pass."""
        job = self.submit(**request)
        self.schedule()
        return job

    def begin(self, job, slices):
        runtime = self.runtimes[job.id]
        if job.array:
            self.tasks_left[job.id] -= 1
            assert self.tasks_left[job.id] >= 0
            job = Job(
                next(self.ids),
                job.user,
                job.shape,
                job.submitted_at,
                queue=job.queue,
                priority=job.priority,
                rules=job.rules,
                array_id=job.id,
            )
            self.runtimes[job.id] = runtime
        assert job.state is State.PENDING
        job.state = State.RUNNING
        job.attempts += (Attempt(len(job.attempts) + 1, slices, self.now),)
        self.running[job.id] = job
        self.started.append(job)
        if job.shape.time:
            runtime = min(runtime, job.shape.time + self.scheduler.policy.scheduler.padding)
        heapq.heappush(self.ends, (self.now + runtime, job.id, len(job.attempts), False))
        return job

    def schedule(self):
        for order in self.scheduler.schedule(self.now, self.begin):
            self.preempted.append(order)
            victim = order.victim
            heapq.heappush(
                self.ends, (self.now + order.grace, victim.id, len(victim.attempts), True)
            )
        if self.checked:
            self.scheduler.check_invariants()

    def end(self, job, requeue=False):
        del self.running[job.id]
        job.attempts[-1].ended_at = self.now
        job.state = State.PENDING if requeue else State.COMPLETED
        self.scheduler.release(job, self.now, learn=not requeue)
        if requeue:
            self.scheduler.enqueue(job, self.now)

    def advance(self, until=FOREVER, last_pass=True):
        """Without `last_pass`, jobs that arrive at `until` share a pass with those ending then."""
        for _ in range(10_000_000):
            wake_at = self.scheduler.wake_at
            due = min(
                self.ends[0][0] if self.ends else FOREVER, FOREVER if wake_at is None else wake_at
            )
            if due > until or due == FOREVER:
                break
            self.now = max(self.now, due)
            while self.ends and self.ends[0][0] <= self.now:
                _, number, attempt, requeue = heapq.heappop(self.ends)
                if number in self.running and len(self.running[number].attempts) == attempt:
                    self.end(self.running[number], requeue)
            if self.now == until and not last_pass:
                break
            self.schedule()
        else:
            raise AssertionError("the scheduler never comes to rest")
        if until < FOREVER:
            self.now = until

    def forecast(self, job):
        steps = self.scheduler.forecast(job, self.now)
        while True:
            try:
                next(steps)
            except StopIteration as stop:
                return stop.value

    def usage(self, queue, resource="cpus"):
        row = next(row for row in self.scheduler.queues(self.now) if row["name"] == queue)
        return row["usage"].get(resource, 0)


def start_of(job):
    return job.attempts[-1].started_at if job.attempts else None


def nodes_of(job):
    return [each.node for each in job.attempts[-1].slices] if job.attempts else None


def replay(trace, rig, field="procs"):
    """Run jobs of the reference simulator. Their width goes in the shape's `field`."""
    jobs = []
    for place, each in enumerate(trace):
        if each.submit != rig.now:
            rig.advance(each.submit, last_pass=False)
        width = {field: each.width}
        jobs.append(rig.submit(each.runtime, user=f"u{each.user}", time=each.estimate, **width))
        if place + 1 == len(trace) or trace[place + 1].submit != each.submit:
            rig.schedule()
    rig.advance()
    return [start_of(job) for job in jobs]
