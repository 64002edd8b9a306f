"""The scheduler's state under one policy, and the one place where resources change hands."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Self

from msgspec.structs import replace

from headway.model.jobs import Allocation, Job, State
from headway.model.nodes import Reservation
from headway.model.policy import Policy
from headway.scheduling.order.base import Order
from headway.scheduling.order.predictor import Predictor
from headway.scheduling.placement import locality
from headway.scheduling.placement.placer import Placer
from headway.scheduling.placement.registry import HOST_SELECTIONS
from headway.scheduling.placement.weighted import Weighted
from headway.scheduling.queues import access
from headway.scheduling.queues.parking import Parking
from headway.scheduling.queues.pending import PendingJobs
from headway.scheduling.queues.queue import JobClass, Queue
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.queues.tree import QueueTree
from headway.scheduling.resources.amounts import CPUS
from headway.scheduling.resources.attributes import Catalog
from headway.scheduling.resources.hosts import INFINITY, Parts
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.request import UserRequest
from headway.scheduling.resources.timeline import Timeline
from headway.scheduling.site.budgets import Budgets
from headway.scheduling.site.terms import Entitlements


class SchedulerState:
    """The hosts, the timeline, the queues and the jobs that wait or run. It decides nothing."""

    def __init__(
        self,
        policy: Policy,
        predictor: Predictor,
        reservations: dict[int, Reservation],
        order: Order | None,
        budgets: Budgets,
        now: float,
    ) -> None:
        self.policy = policy
        self.catalog = Catalog(policy)
        self.predictor = predictor
        selection = HOST_SELECTIONS.find(policy.scheduler.host_selection)
        self.inventory = Inventory(policy, self.catalog, now, selection.uses_load)
        chosen = selection(self.inventory)
        self.placer = Placer(
            self.inventory, Weighted(chosen) if self.catalog.weights[1:] else chosen
        )
        self.timeline = Timeline(self.inventory, reservations)
        self.tree = QueueTree(policy, self.catalog.resources, now, order, budgets)
        self.pending = PendingJobs(policy, self.inventory, self.tree, predictor)
        self.budgets = budgets
        self.entitlements = Entitlements(policy)
        self.queue_of = _placing(policy)
        self.parking = Parking(self.pending, self.tree.gates) if self.tree.gates else None
        self.order = order  # in place of every leaf's own
        self.running: dict[int, RunningJob] = {}  # by job id
        self.changes = 0  # starts and ends so far
        self.hosts_changed = False

    def catch_up(self, now: float) -> None:
        """Bring every index up to date. Events only note what they have changed."""
        inventory = self.inventory
        inventory.now = now
        if self.hosts_changed:
            self.hosts_changed = False
            self.timeline.refresh()
            totals = inventory.totals
            self.tree.resize(totals(inventory.capacity), totals(inventory.open_capacity))
            self.pending.resize()
            if self.parking and self.tree.gates:
                self.parking.loosen(self.tree.gates.all.values())
        if inventory.touched:
            inventory.sync()
        if self.parking:
            self.parking.before_pass(now)
        self.pending.refresh(now)

    def amend(self, policy: Policy) -> None:
        """Take a policy that differs only in what no waiting or running job has been given."""
        self.policy = self.tree.policy = policy
        self.entitlements, self.queue_of = Entitlements(policy), _placing(policy)
        if self.tree.gates:
            self.tree.gates.policy = policy

    def occupy(self, run: RunningJob, start: float, now: float) -> None:
        run.serial = self.changes = self.changes + 1
        limit = INFINITY if run.job.state is State.SUSPENDED else run.user_request.limit
        run.start, run.end = start, start + limit
        self.timeline.occupy(run)
        self.tree.charge(run.leaf, run.accounts, run.amounts, 1, now)
        self.pending.note_run(run, 1)

    def vacate(self, run: RunningJob, now: float) -> None:
        self.changes += 1
        self.timeline.vacate(run)
        self.tree.charge(run.leaf, run.accounts, run.amounts, -1, now)
        self.pending.note_run(run, -1)
        if self.parking:
            self.parking.loosen(run.accounts)

    def adopt(self, job: Job, slices: Allocation, start: float, now: float) -> RunningJob:
        leaf, user_request = (
            self.tree.leaf(job.queue),
            self.pending.user_request(job.user, job.shape),
        )
        run = RunningJob(
            job,
            user_request,
            leaf,
            self.tree.accounts(leaf, job.user, job.shape),
            slices,
            self.inventory,
        )
        if not run.amounts or run.amounts[0][0] != CPUS:  # it has lent them; they come first
            run.amounts = ((CPUS, 0), *run.amounts)
        self.occupy(run, start, now)
        self.running[job.id] = run
        return run

    def hand_over(self, run: RunningJob, job: Job, user_request: UserRequest, start: float) -> None:
        """A like job takes over what a run holds, so only the times change."""
        self.pending.note_run(run, -1)
        del self.running[run.job.id]
        end, run.end = run.end, start + user_request.limit
        run.job, run.user_request, run.start = job, user_request, start
        self.running[job.id] = run
        self.pending.note_run(run, 1)
        if run.end != end:
            for host, _ in run.parts:
                host.changes += 1

    def make_room(self, run: RunningJob, memory: int, now: float) -> None:
        """A slot keeps the most memory that any of its jobs needs, until it ends."""
        if len(run.slices) == 1 and memory > run.slices[0].memory:
            self.vacate(run, now)
            slices = (replace(run.slices[0], memory=memory),)
            self.adopt(run.job, slices, run.start, now).leaving = run.leaving

    def take_over(self, old: Self, now: float) -> None:
        """Fill a new state, which has its hosts, with the jobs and the past of the one before."""
        tree = self.tree
        for name, (decayed, at) in old.tree.past.items():
            tree.remember(name, decayed, at)
        for name, queue in old.tree.queues.items():
            tree.remember(name, old.tree.meter.decayed(queue, now), now)
        for run in old.running.values():
            self.adopt(run.job, run.slices, run.start, now).leaving = run.leaving
        for due, job in old.pending:
            self.pending.add(job, old.pending.counts.get(job.id, 1), now, due)
        tree.starts += old.tree.starts
        tree.jumped = old.tree.jumped
        for name, queue in tree.queues.items():
            if before := old.tree.queues.get(name):
                queue.served, queue.jumps_at = before.served, before.jumps_at

    def predicted(self, user_request: UserRequest, leaf: Queue) -> float:
        if leaf.order.predicts:
            return self.predictor.predict(user_request.keys, user_request.limit)
        return user_request.limit

    def usable(self, job_class: JobClass, limit: float, now: float) -> int:
        """The hosts on which this class could start a job with this limit, if they had room."""
        request, timeline = job_class.request, self.timeline
        mask = (
            request.mask if request.version == self.inventory.version else self.placer.mask(request)
        )
        if timeline.windows or self.inventory.leaving or request.shape.reservation is not None:
            mask &= ~timeline.closed(request.shape, now, limit)
        return mask

    def still_usable(self, job_class: JobClass, slices: Allocation, now: float) -> bool:
        """Since they were planned, hosts may have closed or a reservation have come near."""
        hosts = self.inventory.by_name(each.node for each in slices)
        return not hosts & ~self.usable(job_class, job_class.limit, now)

    def relaxes_at(self, job_class: JobClass, now: float) -> float | None:
        """When a class that holds out for preferred hosts will next settle for more."""
        return locality.relaxes_at(self.inventory, self.policy.scheduler, job_class, now)


def _placing(policy: Policy) -> Callable[[str, tuple[str, ...], str], str]:
    """`access.place`, which is asked the same for job after job."""
    return lru_cache(maxsize=4096)(partial(access.place, policy))


def fits(parts: Parts) -> bool:
    """Whether all of this is free now, on hosts that take jobs."""
    for host, use in parts:
        free = host.free
        for index, amount in use:
            if free[index] < amount:
                return False
        if host.name and not host.open:
            return False
    return True
