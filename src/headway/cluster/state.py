"""Everything that the state machine knows, and what it has to tell its driver.

The other modules here are its transitions. A driver sets the clocks, calls any number of them,
calls `drive.advance`, and then takes the outbox: it must store the changes before it acts on the
orders or tells anybody of them. A transition that raises a HeadwayError has changed nothing.
"""

from collections import Counter, defaultdict, deque
from heapq import heappush
from typing import Literal

from msgspec import Struct

from headway.cluster.site import headcount
from headway.cluster.watchers import Watchers
from headway.model import hostlist
from headway.model.config import Config
from headway.model.jobs import Job, Run, Step
from headway.model.nodes import Load, Node, Reservation
from headway.model.site.spending import Spending
from headway.protocol.link import Fence, Notify, Order, Part
from headway.scheduling.scheduler import Scheduler
from headway.scheduling.site.budgets import Cost

# What an attached client keeps alive: a job, a job's step, or a reservation.
Held = tuple[Literal["job", "step", "reservation"], int, int]


class Outbox:
    """What has changed since the driver last took it, and the orders that follow from that."""

    __slots__ = (
        "acknowledged",
        "jobs",
        "nodes",
        "notices",
        "orders",
        "remarks",
        "reservations",
        "spending",
        "steps",
    )

    def __init__(self) -> None:
        self.jobs: dict[int, Job] = {}
        self.steps: dict[Part, Step] = {}
        self.nodes: dict[str, Node | None] = {}  # None: removed
        self.reservations: dict[int, Reservation | None] = {}
        self.notices: dict[str, Notify | None] = {}
        self.spending: dict[str, Spending] = {}  # by project
        self.orders: defaultdict[str, list[Order]] = defaultdict(list)
        self.acknowledged: defaultdict[str, list[Part]] = defaultdict(list)
        self.remarks: list[str] = []  # for the log


class Tasks(Struct):
    """An array's tasks that have a record and have not ended."""

    waiting: int  # how many have no record
    by_index: dict[int, Job] = {}
    active: set[int] = set()  # ids that count against the cap: queued, assigned or running
    capped: dict[int, Job] = {}  # ready but for the cap


class Slot(Struct):
    """A running job's allocation, and the jobs that have been prefetched to follow it there."""

    running: Job
    prefetched: deque[Job]
    depth: int = 2  # how many are worth prefetching
    sent: int = 0
    recalled: bool = False


class Streak(Struct):
    """The launches that have failed on a node since the last one that worked."""

    count: int = 0
    jobs: set[tuple[str, ...]] = set()  # what tells each kind apart; the user comes first
    user: str = ""  # of the last, with what the node said of it
    message: str = ""
    works_on: str = ""  # a node on which such a job has started


class Cluster:
    """The jobs that have not ended, the nodes, and the indexes over both."""

    def __init__(self, config: Config, now: float, scheduler: Scheduler | None = None) -> None:
        self.config = config
        self.sensors = sensors_by_node(config)
        self.scheduler = scheduler or Scheduler(config, now)
        self.now = now
        self.steady = 0.0  # leases go by this clock, which never steps and may run slow
        self.out = Outbox()

        # Stored.
        self.jobs: dict[int, Job] = {}  # those that have not ended
        self.steps: dict[int, dict[int, Step]] = {}  # likewise, by job and number
        self.nodes: dict[str, Node] = {}
        self.reservations: dict[int, Reservation] = {}
        self.notices: dict[str, Notify] = {}  # that no node has run yet
        self.notices_waiting: Counter[str] = Counter()  # how many of them, by user
        self.unjudged: set[int] = set()  # jobs that have grown. Some may have ended since
        self.last_job = 0
        self.last_reservation = 0

        # Derived from that.
        self.tasks: dict[int, Tasks] = {}
        self.on_node: dict[str, dict[int, Job]] = {}  # running or assigned there
        self.watchers = Watchers()
        self.slots: dict[int, Slot] = {}
        self.last_slot = 0
        self.vacancies: dict[str, Node] = {}  # every node that a provider may have
        self.longest_job: dict[str, float] = {}  # by provider, if its nodes have an end
        self.suspended: dict[int, Job] = {}  # those of them that are
        self.unfinished: Counter[str] = Counter()  # jobs by user; an array is one
        self.headcount = headcount.for_policy(config, ())
        self.kept: dict[int, Cost] = {}  # by job: the most that its attempt can cost its project
        self.running = 0  # jobs and tasks
        self.timers: list[tuple[float, int]] = []  # a heap of times at which to look at a job
        self.deadlines: dict[int, float] = {}  # by job, when a timer is set for its deadline
        self.timed: dict[int, Job] = {}  # running jobs whose users hear of the time passing

        # Lost in a restart, at no cost.
        self.news: deque[Job] = deque()  # watched jobs that have started or ended
        self.heard: dict[str, float] = {}  # steady time of each node's latest heartbeat
        self.checked: dict[str, float] = {}  # and of a suspect node's latest health check
        # The lease that each node has confirmed, and then the changes that are on their way to it.
        self.grants: dict[str, list[float | None]] = {}
        self.loads: dict[str, Load] = {}
        self.usage: dict[str, dict[Part, tuple[float, int]]] = {}  # by node, of what still runs
        self.clients: dict[Held, float] = {}  # steady time at which the lease lapses
        self.barriers: dict[Part, dict[str, Fence]] = {}
        self.notices_sent: dict[str, tuple[str, float]] = {}  # to which node, and the steady time
        self.streaks: dict[str, Streak] = {}  # by node
        self.gpu_samples: dict[int, tuple[float, int]] = {}  # by job: their sum and their count
        self.swept_at = self.all_checked_at = 0.0
        self.stopping = False  # leases are suspended, for a planned stop
        self.unsuspended: set[str] = set()  # nodes that have yet to confirm that
        self.controllers: tuple[str, ...] = ()  # addresses, for the agents
        self.sends_launches = True  # the simulator has no nodes to send them to
        self.prefetches = False  # the driver turns this on
        self.totals: Counter[str] = Counter()  # of ended jobs by state, since the driver began

    def take(self) -> Outbox:
        out, self.out = self.out, Outbox()
        return out

    def wake(self, job: Job, at: float) -> None:
        heappush(self.timers, (at, job.id))

    def announce(self, job: Job) -> None:
        """Let the jobs that depend on this one know that it has started or ended."""
        if job.id in self.watchers or job.array_id in self.watchers:
            self.news.append(job)

    def heard_at(self, node: str) -> float:
        """By the wall clock. A restart of the controller counts as hearing from every node."""
        return self.now - (self.steady - self.heard.get(node, self.steady))

    def node_changed(self, node: Node) -> None:
        self.out.nodes[node.name] = node
        self.scheduler.set_node(node, self.now)

    def run_changed(self, job: Job, run: Run) -> None:
        if isinstance(run, Step):
            self.out.steps[part_of(job, run)] = run
        else:
            self.out.jobs[job.id] = job

    def live_run(self, part: Part) -> tuple[Job, Run] | None:
        """The attempt or step that a node's report is about, unless that is over."""
        if (job := self.jobs.get(part[0])) is None:
            return None
        runs = (self.steps.get(job.id, {}).get(part[2]), job.assigned, *job.attempts[-1:])
        return next(((job, r) for r in runs if r and r.live and part_of(job, r) == part), None)

    def attach(self, held: Held) -> None:
        self.clients[held] = self.steady + self.config.cluster.client_lease


def part_of(job: Job, run: Run) -> Part:
    if isinstance(run, Step):
        return job.id, run.attempt, run.number
    return job.id, run.number, 0


def sensors_by_node(config: Config) -> dict[str, tuple[str, ...]]:
    sensors: dict[str, tuple[str, ...]] = {}
    for hosts, section in config.nodes.items():
        for name in hostlist.expand(hosts) if section.sensors else ():
            sensors[name] = sensors.get(name, ()) + section.sensors
    return sensors
