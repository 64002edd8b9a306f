"""One look at the waiting jobs in serving order: start what may start, protect what is blocked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from headway.model.jobs import Allocation, Job
from headway.scheduling.backfill import safeguard
from headway.scheduling.backfill.plan import Plan
from headway.scheduling.blame import blame
from headway.scheduling.placement import locality
from headway.scheduling.placement.placer import View, free_now
from headway.scheduling.queues.queue import Account, JobClass, Queue, over_limit
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.queues.serving import Cursor, LookAhead, overdue_first
from headway.scheduling.resources.amounts import UNBOUNDED, covers
from headway.scheduling.resources.hosts import INFINITY, Booking
from headway.scheduling.resources.request import CompiledRequest
from headway.scheduling.state import SchedulerState

Launch = Callable[[JobClass, Job, Allocation], RunningJob | None]
# A job may pass only if it ends by this time (by its prediction, if true), or has so few CPUs.
Gap = tuple[float, bool, int]

_MOST_BLOCKED = 8  # jobs protected at once, each on hosts or a consumable of its own
_FEW = 16  # classes that are tried one by one, before a pass looks for a short cut


class BackfillScan:
    """The scan of one pass. A backfill rule is a subclass, which says who may pass a blocked job.

    A rule must give `allowed`. The other methods before `scan` have defaults that it may refine.
    """

    live = True  # no job waits for ever under it, so a real cluster may use it
    lets_jobs_pass = True
    plans_every_job = False  # so none may be left in an overflow
    frees_hosts_for_consumables = False  # a job that waits for a licence claims no hosts

    def __init__(self, state: SchedulerState, plan: Plan, now: float) -> None:
        self.state = state
        self.plan = plan
        self.now = now
        self.depth = state.policy.scheduler.backfill_depth  # how many jobs may try to pass
        self.reset()

    def reset(self) -> None:
        self.blocked: list[tuple[JobClass, int]] = []  # each with the hosts where it comes first
        self.claimed = 0  # all those hosts
        self.wake_at = INFINITY
        self._starts = 0
        self._was_guarded = False
        self._done: set[JobClass] = set()  # turned down already
        self._asked: set[CompiledRequest] = set()  # have been considered for protection
        # Each was turned down for this limit and this prediction, and so for all longer ones.
        self._refusals: dict[CompiledRequest, tuple[float, float]] = {}
        self._within_depth: set[int] | None = None
        self._draining: set[tuple[Account, int]] = set()  # limits that an overdue job waits for
        self._skipped = 0  # classes since the last start
        self._startable = 0  # among the waiting requests, none before this one can start
        self._one_can_start = False  # that one, unless something has started since
        self._serial = 0  # of the requests, when that was found
        self._hostless = 0  # classes that were tried, and have no host that takes jobs
        self._floors: dict[CompiledRequest, int] = {}  # tried, after so many starts

    def allowed(
        self, request: CompiledRequest, limit: float, predicted: float, mask: int, view: View
    ) -> tuple[int, View]:
        """Of these hosts, and of what `view` offers on each, what a job may take to pass `blocked`.

        A longer job must not be allowed more than a shorter one.
        """
        raise NotImplementedError

    def gap(self) -> Gap | None:
        """A bound that rules out most jobs more cheaply than `allowed`. None rules out all."""
        return INFINITY, False, self.state.inventory.free_cpus

    def view(self, request: CompiledRequest, limit: float) -> View:
        """What any job may take now, whether or not it passes a blocked one."""
        return free_now

    def guard(self, job_class: JobClass, job: Job, limit: float, view: View) -> View | None:
        """Less than `view`, if this job must leave room for a wide one that comes after it."""
        return None

    def protects(self, job_class: JobClass) -> bool:
        """Whether a job that cannot start counts as blocked."""
        return True

    def started(self, run: RunningJob) -> None:
        """The scan has started a job."""

    def bookings(self) -> list[tuple[Job, Booking]]:
        """The room that it keeps for blocked jobs."""
        return []

    def run(self, launch: Launch, most_starts: int) -> None:
        self.scan(launch, most_starts)

    def scan(self, launch: Launch, most_starts: int, backfilling: bool = True) -> None:
        """Try each class in serving order. Without `backfilling`, stop at the first blocked one."""
        tree, pending = self.state.tree, self.state.pending
        if pending.overdue:
            self._try_overdue(launch)
        self._skipped = 0
        with Cursor(tree) as cursor:
            positions = cursor.positions
            while leaf := cursor.next_leaf(bool(self.blocked)):
                if self.blocked:
                    if not backfilling or (position := self._skip(leaf, positions[leaf])) is None:
                        return
                    moved, positions[leaf] = position != positions[leaf], position
                    if position == len(leaf.ranked) or (moved and tree.merged):
                        continue
                elif self._hostless >= _FEW:
                    if (position := self._skip_hostless(leaf, positions[leaf])) is None:
                        return
                    if position != positions[leaf]:
                        positions[leaf] = position
                        continue
                job_class = leaf.ranked[positions[leaf]][-1]
                if job_class not in self._done and self._try(job_class, launch):
                    self._skipped = 0
                    if self._starts >= most_starts:
                        self.wake_at = self.now
                        return
                    if not pending.classes:
                        return
                elif self.blocked and pending.requests[0][0] > self.state.inventory.free_cpus:
                    return
                elif leaf.running >= leaf.max_running:
                    positions[leaf] = len(leaf.ranked)
                else:
                    positions[leaf] += 1

    def _skip(self, leaf: Queue, first: int) -> int | None:
        """The position of the leaf's next class that might pass; most classes end here.

        None means that no class of any queue can.
        """
        inventory, requests, ranked = self.state.inventory, self.state.pending.requests, leaf.ranked
        free = inventory.free_cpus
        if requests[0][0] > free or (gap := self.gap()) is None:
            return None
        until, by_prediction, spare = gap
        unclaimed = inventory.open & ~self.claimed if len(self.blocked) < _MOST_BLOCKED else 0
        now, refusals, most_memory = self.now, self._refusals, inventory.most_memory
        # After skipping about as many classes as there are requests, ask the requests instead.
        left = max(0, _FEW + 2 * len(requests) - self._skipped)
        ask_at = -1 if self._one_can_start else first + left
        for position in range(first, len(ranked)):
            if position == ask_at and not self._any_can_start():
                return None
            job_class = ranked[position][-1]
            request = job_class.request
            cpus = request.total_cpus
            if (
                cpus <= free
                and (
                    cpus <= spare
                    or now + (job_class.prediction if by_prediction else job_class.limit) <= until
                )
                and (request.simple or request.node_memory <= most_memory[request.node_size])
                and not (
                    (request in refusals or job_class.floor in refusals)
                    and self._refused(job_class)
                )
            ) or (unclaimed and self._could_claim(job_class, unclaimed)):
                self._skipped += position - first + 1
                return position
        self._skipped += len(ranked) - first + 1
        return len(ranked)

    def _skip_hostless(self, leaf: Queue, first: int) -> int | None:
        """The position of the leaf's next class that has a host. None if no queue has one."""
        hosts_of, ranked = self.state.placer.mask, leaf.ranked
        if self._hostless == _FEW:
            self._hostless += 1
            if not any(hosts_of(request) for *_, request in self.state.pending.requests):
                return None
        for position in range(first, len(ranked)):
            if hosts_of(ranked[position][-1].floor):
                return position
        return len(ranked)

    def _any_can_start(self) -> bool:
        """Whether the shortest job of any request could start."""
        state = self.state
        inventory, requests = state.inventory, state.pending.requests
        first = self._startable - self._starts if self._serial == state.pending.serial else 0
        self._serial = state.pending.serial
        for index in range(max(0, first), len(requests)):
            cpus, _, request = requests[index]
            if cpus > inventory.free_cpus:
                break
            if request.node_cpus > inventory.widest or not (
                request.simple or request.node_memory <= inventory.most_memory[request.node_size]
            ):
                continue
            if self._refusals.get(request) != (0, 0) and self._could_start(request):
                self._startable, self._one_can_start = index, True
                return True
            self._refusals[request] = 0, 0
        return False

    def _could_start(self, floor: CompiledRequest) -> bool:
        """Whether a job of this size could, if it were as short as the shortest of them."""
        state, limit, shape = self.state, floor.limits[0], floor.shape
        if not (mask := state.placer.mask(floor)):
            return False
        closed = state.timeline.closed(shape, self.now, limit)
        if floor.limits[-1] == INFINITY:
            closed &= state.timeline.closed(shape, self.now, INFINITY)
        view = self.view(floor, limit)
        mask = mask & ~closed if closed else mask
        return bool(self._pass(floor, mask, limit, floor.predictions[0], view, floor.procs))

    def _could_claim(self, job_class: JobClass, unclaimed: int) -> bool:
        """Whether it may deserve protection on hosts that nobody before it waits for."""
        hosts = self.state.placer.mask(job_class.floor) & unclaimed
        return bool(hosts) and job_class.request not in self._asked

    def _refused(self, job_class: JobClass) -> bool:
        """Whether a job that is neither larger nor longer has been turned down."""
        for request in job_class.floor, job_class.request:
            refusal = self._refusals.get(request)
            if refusal and job_class.limit >= refusal[0] and job_class.prediction >= refusal[1]:
                return True
        return False

    def _refuse(self, job_class: JobClass) -> None:
        """Remember that it cannot start, and find out whether that holds for its floor too."""
        floor = job_class.floor
        self._refusals[job_class.request] = job_class.limit, job_class.prediction
        if floor is job_class.request or len(floor.limits) == 1:
            return
        if self._floors.get(floor) != self._starts:
            self._floors[floor] = self._starts
            if not self._could_start(floor):
                self._refusals[floor] = 0, 0

    def _try_overdue(self, launch: Launch) -> None:
        state = self.state
        for job_class in overdue_first(state.pending, self.now):
            if state.tree.may_jump(job_class.leaf, self.now):
                self._try(job_class, launch)
                if self.blocked and not state.inventory.open & ~self.claimed:
                    return

    def _try(self, job_class: JobClass, launch: Launch) -> bool:
        """Start the class's first job, or else protect it. True if it has started."""
        job = job_class.head
        try:
            state, request = self.state, job_class.request
            if job.id in self.plan.jobs or (
                self._within_depth is not None and job.id not in self._within_depth
            ):
                return False
            if job_class.limited and self._over_limit(job_class):
                self._done.add(job_class)
                return False
            relaxes_at = state.relaxes_at(job_class, self.now) if request.shape.prefer else None
            fits = request.total_cpus <= state.inventory.free_cpus
            if fits and not (self._refusals and self._refused(job_class)):
                slices = self.find(job_class, job)
                if slices and (run := launch(job_class, job, slices)):
                    self.started(run)
                    if self._was_guarded and state.pending.is_wide(
                        job_class
                    ):  # the guard may be gone
                        self.wake_at = self.now
                    self._starts += 1
                    self._one_can_start = False
                    return True
                if slices is not None:  # a guard is in the way, or whole nodes came to over a limit
                    self._was_guarded |= not slices
                    self._done.add(job_class)
                    return False
                # On borrowed and reserved hosts, a job without a limit may fare better.
                if not (
                    request.shape.prefer or request.shape.reservation or state.inventory.leaving
                ):
                    self._refuse(job_class)
            self._done.add(job_class)
            if relaxes_at is not None:
                self.wake_at = min(self.wake_at, relaxes_at)
            elif state.inventory.open & ~self.claimed and not job_class.claims:
                self._block(job_class)
            if not self.blocked and self._hostless < _FEW:
                self._hostless += not state.placer.mask(request)
            return False
        except Exception as error:
            blame(error, job)
            raise

    def _over_limit(self, job_class: JobClass) -> bool:
        """A limit that an overdue job waits for also stops the smaller jobs behind it."""
        accounts, least = job_class.accounts, job_class.request.least
        over = over_limit(accounts, least)
        if over and self.state.parking:
            self.state.parking.turned_down[job_class] = None
        if over and job_class.due[0] <= self.now and over[1] >= 0:
            if dict(least)[over[1]] <= dict(over[0].max)[over[1]]:
                self._draining.add(over)
        elif self._draining and not over:
            return any((each, index) in self._draining for each in accounts for index, _ in least)
        return over is not None

    def _block(self, job_class: JobClass) -> None:
        """Protect it, on whichever of its hosts no job before it waits for."""
        state, request = self.state, job_class.request
        if len(self.blocked) >= _MOST_BLOCKED or not self.protects(job_class):
            return
        mask = state.usable(job_class, job_class.limit, self.now) & ~self.claimed
        if not (state.timeline.windows or state.inventory.leaving):  # or the limit would matter
            self._asked.add(request)
        pooled = request.pooled if self.frees_hosts_for_consumables else ()
        off_hosts = bool(pooled) and not covers(state.inventory.pool.free, pooled)
        if off_hosts and any(request.competes_with(other.request) for other, _ in self.blocked):
            return
        if mask and state.placer.possible(request, mask):
            self.blocked.append((job_class, mask))
            self.claimed |= 0 if off_hosts else mask
            if self.depth is not None and self._within_depth is None:
                ids = (job.id for _, job in LookAhead(state.pending, self.now, tasks=False))
                behind = (each for each in ids if each != job_class.head.id)
                self._within_depth = set(islice(behind, min(self.depth, len(state.pending.due))))

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """Forget the bookings that are made inside, so that asking changes no later decision."""
        before = [(job_class, job_class.booking) for job_class, _ in self.blocked]
        guards = [
            (each, each.safeguard) for each in self.state.pending.wide[: safeguard.MOST_TRIED]
        ]
        try:
            yield
        finally:
            for job_class, booking in guards:
                job_class.safeguard = booking
            for job_class, booking in before:
                job_class.booking = booking

    def find(self, job_class: JobClass, job: Job) -> Allocation | None:
        """Where a job can start now. Empty if it is only the `guard` that leaves it no room."""
        view = self.view(job_class.request, job_class.limit)
        slices = self.place(job_class, view)
        if (
            slices
            and self.state.pending.wide
            and (guarded := self.guard(job_class, job, job_class.limit, view))
        ):
            return self.place(job_class, guarded) or ()
        return slices

    def place(self, job_class: JobClass, view: View) -> Allocation | None:
        """Where the class's next job can start now: within its limits if possible, and local."""
        request, limit = job_class.request, job_class.limit
        mask, circles = self.state.usable(job_class, limit, self.now), [-1]
        if request.shape.prefer:
            circles = locality.local_hosts(self.state.inventory, job_class)[: job_class.level + 1]
        for circle in circles:
            slices = self._pass(request, mask & circle, limit, job_class.prediction, view)
            if (
                request.elastic
                and (slices or request.pooled)
                and not self._within(job_class, slices)
            ):
                slices = self._smaller(job_class, mask & circle, view) or slices
            if slices:
                return slices
        return None

    def place_for(self, job_class: JobClass, limit: float) -> Allocation | None:
        """After the scan: where the class's next job could start now, if it had this limit."""
        state, request = self.state, job_class.request
        waits_for_near = request.shape.prefer and state.relaxes_at(job_class, self.now) is not None
        if (
            job_class.claims
            or waits_for_near
            or (job_class.limited and self._over_limit(job_class))
        ):
            return None
        mask, view = state.usable(job_class, limit, self.now), self.view(request, limit)
        view = self.guard(job_class, job_class.head, limit, view) or view
        if self.blocked and self.blocked[0][0] is job_class:  # it passes nobody on its own hosts
            return state.placer.place(request, mask & self.blocked[0][1], view, UNBOUNDED, False)
        if self.blocked and self.gap() is None:
            return None
        return self._pass(request, mask, limit, limit, view)

    def _within(self, job_class: JobClass, slices: Allocation | None) -> bool:
        """Whether there are slices, and the class's limits allow them."""
        if not slices or not job_class.limited:
            return bool(slices)
        return not over_limit(job_class.accounts, self.state.inventory.parts(slices)[1])

    def _smaller(self, job_class: JobClass, mask: int, view: View) -> Allocation | None:
        """The most processes, on the most frugal hosts, that limits and consumables allow."""
        request, limit, best = job_class.request, job_class.limit, None
        low, high = request.procs, request.most
        while low <= high:
            most = (low + high) // 2
            slices = self._pass(request, mask, limit, job_class.prediction, view, most, frugal=True)
            if self._within(job_class, slices):
                best, low = slices, most + 1
            else:
                high = most - 1
        return best

    def _pass(
        self,
        request: CompiledRequest,
        mask: int,
        limit: float,
        predicted: float,
        view: View,
        most: int = UNBOUNDED,
        frugal: bool = False,
    ) -> Allocation | None:
        """Hosts on which a job can start now, as far as the rule lets it pass the blocked ones."""
        if self.blocked:
            mask, view = self.allowed(request, limit, predicted, mask, view)
        return self.state.placer.place(request, mask, view, most, frugal) if mask else None
