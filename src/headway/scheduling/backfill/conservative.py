"""Conservative backfilling: every job gets a booking, and none may delay another's."""

from headway.scheduling.backfill.easy import EasyBackfill
from headway.scheduling.backfill.gaps import GapSearch
from headway.scheduling.backfill.plan import Plan, PlannedBooking
from headway.scheduling.backfill.scan import Launch
from headway.scheduling.placement.placer import View, free_now, least_of
from headway.scheduling.queues.queue import JobClass
from headway.scheduling.queues.serving import LookAhead
from headway.scheduling.resources.hosts import INFINITY
from headway.scheduling.resources.request import CompiledRequest
from headway.scheduling.state import SchedulerState, fits

_DEFAULT_DEPTH = 1000
_LATE = 60.0  # seconds that a booking waits for a job which overstays, before all are made anew
_STEPS = 20  # of planning in one pass, for each job of the depth


class ConservativeBackfill(EasyBackfill):
    """A job that cannot be planned, since it waits for jobs without a limit, is left to EASY."""

    frees_hosts_for_consumables = guards_wide_jobs = False
    plans_every_job = True

    def __init__(self, state: SchedulerState, plan: Plan, now: float) -> None:
        super().__init__(state, plan, now)
        self._most_booked = _DEFAULT_DEPTH if self.depth is None else max(self.depth, 1)
        self.depth = None
        self._search = GapSearch(state)
        self._unbooked: dict[JobClass, None] = {}  # they wait for jobs that have no limit

    def run(self, launch: Launch, most_starts: int) -> None:
        state, plan, now = self.state, self.plan, self.now
        self._drop_unless_promised()
        if not plan.jobs:
            self.scan(launch, most_starts, backfilling=False)
            if not self.blocked and not state.timeline.windows:
                return
            if self.wake_at <= now or not (plan.promised or state.inventory.free_cpus):
                return
            self.reset()
        finished = self._update()
        for job_class, job, booking in [each for each in plan if each[2].start <= now]:
            if len(job.choices) > 1 and booking not in plan.of(job):
                continue  # it has just started in another partition
            if state.still_usable(job_class, booking.slices, now) and fits(booking.parts):
                plan.cancel(job, booking)
                launch(job_class, job, booking.slices)
        self.scan(launch, most_starts)
        starts = (booking.start for _, _, booking in plan)
        self.wake_at = min([self.wake_at, *(at if at > now else at + _LATE for at in starts)])
        if plan.promised and not finished:
            self.wake_at = now

    def view(self, request: CompiledRequest, limit: float) -> View:
        if not self.plan.jobs:
            return free_now
        if window := self.state.timeline.windows.get(request.shape.reservation or 0):
            limit = min(limit, window.end - self.now)
        return self._beside_plan(limit)

    def protects(self, job_class: JobClass) -> bool:
        return not self.plan.jobs or job_class in self._unbooked

    def _beside_plan(self, limit: float) -> View:
        profile, now = self.state.timeline.profile, self.now
        return lambda host: least_of(host.free, profile(host).floor(now, now + limit))

    def _drop_unless_promised(self) -> None:
        """Bookings are promises only while no job can come before those that have them."""
        plan, leaf, version = self.plan, self.state.tree.only_leaf(), self.state.inventory.version
        plain = bool(leaf and leaf.order.by_arrival and leaf.ranked[0][0] == leaf.ranked[-1][0])
        keep = plan.promised and plain and plan.version == version
        plan.promised, plan.version = plain, version
        if not keep or any(booking.start + _LATE <= self.now for _, _, booking in plan):
            plan.clear()

    def _update(self) -> bool:
        """In serving order, book each new job, and move each other one as early as it goes.

        False if that took too many steps to finish.
        """
        state, plan, ahead = self.state, self.plan, LookAhead(self.state.pending, self.now)
        turns: dict[int, int] = {}
        last_step = _STEPS * max(self._most_booked, _DEFAULT_DEPTH)
        kept = 0  # the hosts that jobs which could not be booked wait for
        for _, (job_class, job) in zip(range(self._most_booked), ahead, strict=False):
            turn = turns[job.id] = turns.get(job.id, -1) + 1
            bookings = plan.of(job)
            booking = bookings[turn] if turn < len(bookings) else None
            if booking is None or booking.round != plan.round:
                if self._search.steps > last_step:
                    return False
                if booking is not None:
                    bookings[turn] = booking = self._move(job_class, booking)
                elif self._bookable(job_class, ahead, kept):
                    booking = self._find(job_class, INFINITY)
                    if booking is None:
                        self._unbooked[job_class] = None
                        mask = state.usable(job_class, job_class.limit, self.now)
                        kept |= mask if state.placer.possible(job_class.request, mask) else 0
                    elif ahead.allows(job_class, state.inventory.parts(booking.slices)[1]):
                        plan.add(job_class, job, booking)
                    else:
                        booking = None
            if booking is None:
                ahead.dropped[job_class] = None
            else:
                booking.round = plan.round
                ahead.count(job_class, state.inventory.parts(booking.slices)[1])
        return True

    def _bookable(self, job_class: JobClass, ahead: LookAhead, kept: int) -> bool:
        """The others can still start at once, wherever that touches no booking."""
        request = job_class.request
        if job_class.claims or not ahead.allows(job_class, request.least):
            return False
        if job_class.limit == INFINITY and request.shape.reservation is not None:
            return False
        if job_class.limit == INFINITY and self.state.placer.mask(request) & kept:
            self._unbooked[job_class] = None
            return False
        return not (request.shape.prefer and self.state.relaxes_at(job_class, self.now))

    def _find(self, job_class: JobClass, latest: float) -> PlannedBooking | None:
        inventory, limit, start = self.state.inventory, job_class.limit, self.now
        self._search.steps += 1
        if job_class.request.total_cpus <= inventory.free_cpus and (
            slices := self.place(job_class, self._beside_plan(limit))
        ):
            self.state.placer.granted(slices)
        elif found := self._search.earliest(job_class.request, limit, self.now, latest):
            start, slices = found
        else:
            return None
        return PlannedBooking(start, start + limit, slices, inventory.parts(slices)[0])

    def _move(self, job_class: JobClass, booking: PlannedBooking) -> PlannedBooking:
        if self._search.is_stuck(job_class.request, booking, job_class.limit, self.now):
            return booking
        self.state.timeline.unplan(booking)
        booking = self._find(job_class, booking.start) or booking
        self.state.timeline.plan(booking)
        return booking
