"""The state machine alone, with nodes that say only what a test makes them say."""

import msgspec

from headway.cluster import drive, invariants, recovery
from headway.cluster.jobs import submission
from headway.cluster.nodes import membership, reports
from headway.cluster.state import Cluster
from headway.model import config
from headway.model.jobs import Job, Program, Rules, Shape
from headway.model.nodes import Hardware, Node
from headway.protocol import link
from headway.protocol.requests import Submission

TWO_CPUS = Hardware(2)


def with_lease(lease):
    return config.parse(f'[cluster]\nnode_timeout = "5s"\nlease = "{lease}s"')


class Rig:
    """Nodes a and b, of two CPUs each, which hold a lease of 100 s."""

    def __init__(self):
        self.cluster = Cluster(with_lease(100), 1000.0)
        self.orders = {}  # of the latest turn, by node
        self._stored = {}
        for name in "ab":
            membership.add(self.cluster, Node(name, TWO_CPUS, lease=0.0))
            self.hello(name)
            self.say(name, link.Heartbeat(0, 100))

    def turn(self, seconds=0):
        cluster = self.cluster
        cluster.now += seconds
        cluster.steady += seconds
        drive.advance(cluster)
        out = cluster.take()
        self._stored |= {job.id: msgspec.json.encode(job) for job in out.jobs.values()}
        self.orders = out.orders
        invariants.check(cluster)

    def stored(self, job):
        return msgspec.json.decode(self._stored[job.id], type=Job)

    def restart(self):
        """Records from before are stale afterwards."""
        old = self.cluster
        self.cluster = Cluster(old.config, old.now)
        self.cluster.last_job = old.last_job
        jobs = [self.stored(job) for _, job in sorted(old.jobs.items())]
        recovery.restore(self.cluster, old.nodes.values(), (), jobs, ())

    def say(self, name, *said):
        for report in said:
            reports.on_report(self.cluster, self.cluster.nodes[name], report)
        self.turn()

    def hello(self, name, *parts, incarnation="first", then=()):
        self.say(name, link.Hello(0, incarnation, TWO_CPUS, parts), *then)

    def told(self, name, kind):
        return [order for order in self.orders.get(name, ()) if isinstance(order, kind)]

    def submit(self, rules=None, runs="per-process", array="", after=(), **shape):
        shape, program = Shape(**shape), Program(runs=runs)
        asked = Submission("job", ("true",), shape, program, rules or Rules(), "", 0, array, after)
        known = {each: [self.cluster.jobs[each.job]] for each in after}
        job = submission.prepare(self.cluster, "ann", (), asked, known)
        submission.accept(self.cluster, job, known)
        self.turn()
        return job

    def end(self, job, how="exit", code=0, on=None):
        attempt = job.attempts[-1]
        self.say(on or attempt.live[0], link.Ended((job.id, attempt.number, 0), how, code))
