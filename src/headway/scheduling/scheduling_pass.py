"""One scheduling pass. Policies propose starts; `_launch` alone rechecks and books them."""

from collections.abc import Callable
from typing import Self

from headway.model.jobs import Allocation, Job
from headway.scheduling import bending
from headway.scheduling.backfill.plan import Plan
from headway.scheduling.backfill.registry import BACKFILL_RULES
from headway.scheduling.backfill.scan import BackfillScan
from headway.scheduling.backfill.shadow import book_shadow
from headway.scheduling.decisions import PlannedStart, Preemption
from headway.scheduling.placement import locality
from headway.scheduling.preemption import Preemptor
from headway.scheduling.queues.queue import JobClass, Queue, over_limit
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.queues.serving import overdue_first
from headway.scheduling.resources.hosts import INFINITY, Booking
from headway.scheduling.state import SchedulerState, fits

Start = Callable[[Job, Allocation], Job]  # gives the job that runs: for an array, a new task
# Of a job that can bend, it is passed a copy, with the shape that the job starts in.


class SchedulingPass:
    """Starts the jobs that preemption has made room for, scans the others, and then preempts.

    What a pass works out lives here. `why` reads the latest one, until the next replaces it.
    """

    def __init__(
        self,
        state: SchedulerState,
        rule: type[BackfillScan],
        plan: Plan,
        preemptor: Preemptor,
        now: float,
    ) -> None:
        self.state = state
        self.plan = plan
        self.preemptor = preemptor
        self.now = now
        self.scan = rule(state, plan, now)
        self.wake_at = INFINITY  # when another pass is due, though nothing has happened
        self.reasons: dict[JobClass, tuple[int, int, str]] = {}  # for `causes.reason`
        self._start: Start

    @classmethod
    def first(cls, state: SchedulerState) -> Self:
        """One that has found nothing, for a new state."""
        rule = BACKFILL_RULES.find(state.policy.scheduler.backfill)
        state.pending.may_defer = not rule.plans_every_job
        return cls(state, rule, Plan(state.timeline), Preemptor(state), state.inventory.now)

    def following(self, now: float) -> Self:
        return type(self)(self.state, type(self.scan), self.plan, self.preemptor, now)

    def would_be_futile(self) -> bool:
        """Whether another pass could only find out who is blocked, as no job fits what is free."""
        state, pending = self.state, self.state.pending
        return not (
            (pending.requests and pending.requests[0][0] <= state.inventory.free_cpus)
            or self.preemptor.is_on
            or self.scan.plans_every_job
            or state.parking
            or pending.cache.has_preferences
        )

    def run(self, start: Start, most_starts: int = 10_000) -> list[Preemption]:
        state, preemptor, now = self.state, self.preemptor, self.now
        self._start = start
        if preemptor.claims:
            for claim in preemptor.ripe(now):
                if state.still_usable(claim.job_class, claim.slices, now):
                    self._launch(claim.job_class, claim.job, claim.slices)
            state.catch_up(now)
        self.scan.run(self._launch, most_starts)
        if state.pending.bendable and self.scan.wake_at > now:
            for job_class, slices, time in bending.shortened(self.scan):
                if run := self._launch(job_class, job_class.head, slices, time):
                    self.scan.started(run)
        orders = []
        if preemptor.is_on:
            orders = preemptor.run(*self._overdue_hosts(), now)
            lapses = (claim.lapses_at for claims in preemptor.claims.values() for claim in claims)
            self.wake_at = min([preemptor.wake_at, *lapses])
        if state.pending.classes:
            if self.scan.wake_at < self.wake_at:
                self.wake_at = self.scan.wake_at
            if state.timeline.windows:
                self.wake_at = min([self.wake_at, *state.timeline.edges(now)[:1]])
        if state.parking:
            booked = {job_class for job_class, _, _ in self.plan.jobs.values()}
            if state.parking.after_pass(booked, now):
                self.wake_at = now
        return orders

    def _overdue_hosts(self) -> tuple[Queue | None, int]:
        """The hosts that are draining for the longest overdue job, and that job's queue."""
        state, blocked = self.state, dict(self.scan.blocked)
        for job_class in overdue_first(state.pending, self.now) if state.pending.overdue else ():
            booking: Booking | None = next(iter(self.plan.of(job_class.head)), None)
            if booking is None and job_class in blocked:
                booking = book_shadow(state, job_class, blocked[job_class], self.now)
            if booking:
                return job_class.leaf, state.inventory.by_name(each.node for each in booking.slices)
        return None, 0

    def _launch(
        self, job_class: JobClass, job: Job, slices: Allocation, time: float | None = None
    ) -> RunningJob | None:
        """Start the job, unless the proposal would overbook a host or break a limit.

        `time` is a limit in place of its own.
        """
        state, now = self.state, self.now
        leaf, accounts = job_class.leaf, job_class.accounts
        starting, user_request = job, job_class.user_request
        if job.choices:
            starting = bending.limited(job, time or job.shape.time, now)
            user_request = state.pending.user_request(job.user, starting.shape)
        run = RunningJob(job, user_request, leaf, accounts, slices, state.inventory)
        if not fits(run.parts) or (job_class.limited and over_limit(accounts, run.amounts)):
            return None
        if state.pending.overdue or state.tree.jumped:
            state.tree.note_turn(leaf, state.pending.due[job.id] <= now, now)
        state.pending.take(job_class, job, now)
        if job_class.request.shape.prefer:
            locality.note_start(state.inventory, job_class, slices, now)
        if len(job.choices) > 1:
            self.recount(bending.copies(job), state.pending.count(job), now)
        run.job = self._start(starting, slices)
        state.occupy(run, now, now)
        state.running[run.job.id] = run
        if job_class.claims or self.plan.jobs:
            self.trim(job, now)
        state.placer.granted(slices)
        state.inventory.sync()
        state.tree.settle(now)
        return run

    def recount(self, jobs: list[Job], count: int, now: float) -> None:
        """Of those among them that wait, so many tasks are left."""
        pending = self.state.pending
        for job in jobs:
            if pending.count(job) in (0, count):
                continue
            if overflow := pending.overflow_with(job):
                pending.drop_deferred(overflow, job)
            else:
                pending.set_count(pending.class_of_waiting(job), job, count)
                self.trim(job, now)

    def trim(self, job: Job, now: float) -> None:
        """Give back what was kept for tasks of this job that no longer wait."""
        count = self.state.pending.count(job)
        self.preemptor.trim(job, count, now)
        self.plan.trim(job, count)

    def planned_starts(self) -> list[PlannedStart]:
        """By their start, which is infinite for those that wait for jobs without a limit."""
        planned: list[tuple[Job, Booking]] = [
            (claim.job, claim) for claims in self.preemptor.claims.values() for claim in claims
        ]
        planned += [(job, booking) for _, job, booking in self.plan]
        with self.scan.untouched():
            planned += self.scan.bookings()
        return [
            PlannedStart(
                job.real_id, each.start, each.end if each.end < INFINITY else None, each.slices
            )
            for job, each in sorted(planned, key=lambda pair: pair[1].start)
        ]
