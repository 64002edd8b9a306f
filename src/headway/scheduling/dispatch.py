"""One scheduling pass. Policies propose starts; `_launch` alone rechecks and books them."""

from collections.abc import Callable

from headway.model.jobs import Allocation, Job
from headway.scheduling import locality
from headway.scheduling.conservative import LATE, Plan
from headway.scheduling.core import Core, fits, over_limit
from headway.scheduling.decisions import Booking, Preemption
from headway.scheduling.holds import hold_for
from headway.scheduling.hosts import INFINITY, Run
from headway.scheduling.lanes import Lane
from headway.scheduling.preemption import Preemptor
from headway.scheduling.queues import Queue
from headway.scheduling.sweep import Sweep
from headway.scheduling.walk import jumpers

Start = Callable[[Job, Allocation], Job]


class Dispatcher:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.plan = Plan(core) if core.policy.scheduler.backfill == "conservative" else None
        self.sweep = Sweep(core, self.plan)
        self.preemptor = Preemptor(core)
        self.wake_at = INFINITY
        self._start: Start

    def run(self, now: float, start: Start) -> list[Preemption]:
        core, sweep, preemptor = self.core, self.sweep, self.preemptor
        self._start, self.wake_at = start, INFINITY
        sweep.begin(now)
        if preemptor.claims:
            for claim in preemptor.ripe(now):
                if self._still_usable(claim.lane, claim.run.slices, now):
                    self._launch(claim.lane, claim.job, claim.run.slices)
            core.catch_up(now)
        if self.plan:
            self._follow(self.plan, now)
        else:
            sweep.run(self._launch)
        orders = []
        if preemptor.config.enabled:
            orders = preemptor.run(*self._overdue_hosts(now), now)
            lapses = (claim.lapses_at for claims in preemptor.claims.values() for claim in claims)
            self.wake_at = min(self.wake_at, preemptor.wake_at, *lapses)
        if core.backlog.lanes:
            edges = core.calendar.edges(now) if core.calendar.windows else ()
            self.wake_at = min(self.wake_at, sweep.wake_at, *edges[:1])
        return orders

    def _overdue_hosts(self, now: float) -> tuple[Queue | None, int]:
        """The hosts that are draining for the longest overdue job, and that job's queue."""
        core = self.core
        blocked, slots = dict(self.sweep.blocked), self.plan.slots if self.plan else {}
        for lane in jumpers(core, now) if core.backlog.overdue else ():
            if lane.head.id in slots:
                slices = slots[lane.head.id][2][0].slices
            elif lane in blocked and (hold := hold_for(core, lane, blocked[lane], now)):
                slices = hold.slices
            else:
                continue
            return lane.leaf, core.machines.by_name(each.node for each in slices)
        return None, 0

    def _follow(self, plan: Plan, now: float) -> None:
        core, sweep = self.core, self.sweep
        plan.begin(now)
        if not plan.slots:
            sweep.run(self._launch, backfilling=False)
            if not sweep.blocked and not core.calendar.windows:
                return
            if sweep.wake_at <= now or not (plan.standing or core.machines.free_cpus):
                return
            sweep.begin(now)
        plan.update(sweep.place, now)
        for lane, job, slot in [each for each in plan.bookings() if each[2].start <= now]:
            if self._still_usable(lane, slot.slices, now) and fits(slot.parts):
                plan.cancel(job, slot)
                self._launch(lane, job, slot.slices)
        sweep.run(self._launch)
        starts = (slot.start for _, _, slot in plan.bookings())
        self.wake_at = min((at if at > now else at + LATE for at in starts), default=INFINITY)
        if plan.unfinished and plan.standing:
            self.wake_at = now

    def _still_usable(self, lane: Lane, slices: Allocation, now: float) -> bool:
        """Since they were planned, hosts may have closed or a reservation have come near."""
        hosts = self.core.machines.by_name(each.node for each in slices)
        return not hosts & ~self.core.usable(lane, lane.kind.limit, now)

    def _launch(self, lane: Lane, job: Job, slices: Allocation) -> Run | None:
        core = self.core
        now = core.machines.now
        run = core.prepare(job, lane.kind, lane.leaf, lane.accounts, slices)
        if not fits(run.parts) or (lane.limited and over_limit(lane.accounts, run.amounts)):
            return None
        if core.backlog.overdue or core.tree.jumped:
            core.tree.note_turn(lane.leaf, core.backlog.due[job.id] <= now, now)
        core.backlog.take(lane, job, now)
        if lane.form.shape.prefer:
            locality.note_start(core, lane, slices, now)
        run.job = self._start(job, slices)
        core.occupy(run, now, lane.prediction, now)
        core.runs[run.job.id] = run
        if lane.claims or self.plan:
            self.trim(job, now)
        core.placer.granted(slices)
        core.machines.sync()
        core.tree.settle(now)
        return run

    def trim(self, job: Job, now: float) -> None:
        """Give back what was kept for tasks of this job that no longer wait."""
        count = self.core.backlog.count(job)
        self.preemptor.trim(job, count, now)
        if self.plan:
            self.plan.trim(job, count)

    def bookings(self) -> list[Booking]:
        """By their start, which is infinite for those that wait for jobs without a limit."""
        planned = [
            (claim.job, claim.run.start, claim.run.end, claim.run.slices)
            for claims in self.preemptor.claims.values()
            for claim in claims
        ]
        if self.plan:
            planned += [(job, s.start, s.end, s.slices) for _, job, s in self.plan.bookings()]
        if self.sweep.backfill in ("easy", "conservative"):
            with self.sweep.untouched():
                for lane, mask in self.sweep.blocked:
                    if lane.blocks and (hold := hold_for(self.core, lane, mask, self.sweep.now)):
                        end = hold.start + lane.kind.limit
                        planned.append((lane.head, hold.start, end, hold.slices))
        return [
            Booking(job.id, start, end if end < INFINITY else None, slices)
            for job, start, end, slices in sorted(planned, key=lambda each: each[1])
        ]
