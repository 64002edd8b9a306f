"""The scheduler's state under one policy, and the one place where resources change hands."""

from headway.model.jobs import Allocation, Job
from headway.model.nodes import Reservation
from headway.model.policy import Policy
from headway.scheduling.amounts import Use
from headway.scheduling.attributes import Catalog
from headway.scheduling.backlog import Backlog, Order
from headway.scheduling.calendar import Calendar
from headway.scheduling.hosts import INFINITY, Parts, Run
from headway.scheduling.lanes import Kind, Lane
from headway.scheduling.machines import Machines
from headway.scheduling.placement import Placer
from headway.scheduling.prediction import Predictor
from headway.scheduling.queues import Account, Queue, Tree


class Core:
    def __init__(
        self,
        policy: Policy,
        predictor: Predictor,
        reservations: dict[int, Reservation],
        order: Order | None,
        now: float,
    ) -> None:
        self.policy = policy
        self.catalog = Catalog(policy)
        self.predictor = predictor
        self.machines = Machines(policy, self.catalog, now)
        self.placer = Placer(self.machines, policy.scheduler.host_selection)
        self.calendar = Calendar(self.machines, reservations)
        self.tree = Tree(policy, self.catalog.resources, now)
        self.backlog = Backlog(policy, self.machines, self.tree, predictor, order)
        self.runs: dict[int, Run] = {}  # by job id
        self.changes = 0  # starts and ends so far
        self.hosts_changed = False

    def catch_up(self, now: float) -> None:
        """Bring every index up to date. Events only note what they have changed."""
        machines = self.machines
        machines.now = now
        if self.hosts_changed:
            self.hosts_changed = False
            self.calendar.refresh()
            totals = machines.totals
            self.tree.resize(totals(machines.capacity), totals(machines.open_capacity))
        if machines.touched:
            machines.sync()
        self.backlog.refresh(now)

    def prepare(
        self, job: Job, kind: Kind, leaf: Queue, accounts: tuple[Account, ...], slices: Allocation
    ) -> Run:
        run = Run()
        run.job, run.kind, run.leaf, run.accounts, run.slices = job, kind, leaf, accounts, slices
        run.parts, run.amounts = self.machines.parts(slices)
        run.leaving = False
        return run

    def occupy(self, run: Run, start: float, predicted: float, now: float) -> None:
        run.serial = self.changes = self.changes + 1
        run.start, run.end = start, start + run.kind.limit
        run.guess = start + predicted if run.end < INFINITY else INFINITY
        touched = self.machines.touched
        for host, use in run.parts:
            free = host.free
            for place, amount in use:
                free[place] -= amount
            host.runs[run] = use
            host.changes += 1
            touched[host] = None
        self.tree.charge(run.leaf, run.accounts, run.amounts, 1, now)
        self.backlog.note_run(run, 1)

    def vacate(self, run: Run, now: float) -> None:
        self.changes += 1
        touched = self.machines.touched
        for host, use in run.parts:
            free = host.free
            for place, amount in use:
                free[place] += amount
            del host.runs[run]
            host.changes += 1
            touched[host] = None
        self.tree.charge(run.leaf, run.accounts, run.amounts, -1, now)
        self.backlog.note_run(run, -1)

    def adopt(self, job: Job, slices: Allocation, start: float, now: float) -> Run:
        leaf, kind = self.tree.leaf(job.queue), self.backlog.kind(job.user, job.shape)
        run = self.prepare(job, kind, leaf, self.tree.accounts(leaf, job.user), slices)
        self.occupy(run, start, self.predicted(kind, leaf), now)
        self.runs[job.id] = run
        return run

    def hand_over(self, run: Run, job: Job, start: float) -> None:
        """An equal job takes over what a run holds, so only the times change."""
        self.backlog.note_run(run, -1)
        del self.runs[run.job.id]
        shift = start - run.start
        run.job, run.start, run.end, run.guess = job, start, run.end + shift, run.guess + shift
        self.runs[job.id] = run
        self.backlog.note_run(run, 1)
        if shift and run.end < INFINITY:
            for host, _ in run.parts:
                host.changes += 1

    def take_over(self, old: "Core", now: float) -> None:
        """Fill a new state, which has its hosts, with the jobs and the past of the one before."""
        tree = self.tree
        for name, (decayed, at) in old.tree.past.items():
            tree.remember(name, decayed, at)
        for name, queue in old.tree.queues.items():
            tree.remember(name, old.tree.decayed(queue, now), now)
        for run in old.runs.values():
            self.adopt(run.job, run.slices, run.start, now).leaving = run.leaving
        for lane in old.backlog.lanes.values():
            for job in lane:
                self.backlog.add(job, old.backlog.count(job), now, old.backlog.due[job.id])
        tree.starts += old.tree.starts
        tree.jumped = old.tree.jumped
        for name, queue in tree.queues.items():
            if before := old.tree.queues.get(name):
                queue.served, queue.jumps_at = before.served, before.jumps_at

    def predicted(self, kind: Kind, leaf: Queue) -> float:
        if leaf.order == "predictive":
            return self.predictor.predict(kind.keys, kind.limit)
        return kind.limit

    def usable(self, lane: Lane, limit: float, now: float) -> int:
        """The hosts on which this lane could start a job with this limit, if they had room."""
        form, calendar = lane.form, self.calendar
        mask = form.mask if form.version == self.machines.version else self.placer.mask(form)
        if calendar.windows or self.machines.leaving or form.shape.reservation is not None:
            mask &= ~calendar.closed(form.shape.reservation, now, limit)
        return mask


def fits(parts: Parts) -> bool:
    """Whether all of this is free now, on hosts that take jobs."""
    for host, use in parts:
        free = host.free
        for place, amount in use:
            if free[place] < amount:
                return False
        if host.name and not host.open:
            return False
    return True


def over_limit(accounts: tuple[Account, ...], amounts: Use) -> tuple[Account, int] | None:
    """The first account that has no room for one more job of this size, and what it lacks."""
    for account in accounts:
        if account.limited:
            place = account.excess(amounts, account.usage, account.running)
            if place is not None:
                return account, place
    return None
