"""One look at the waiting jobs in serving order: start what may start, protect what is blocked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from math import ceil

from headway.model.jobs import Allocation, Job
from headway.scheduling import locality
from headway.scheduling.amounts import CPUS, UNBOUNDED, covers
from headway.scheduling.conservative import Plan
from headway.scheduling.core import Core, over_limit
from headway.scheduling.forms import Form
from headway.scheduling.holds import Hold, hold_for
from headway.scheduling.hosts import INFINITY, Host, Run
from headway.scheduling.lanes import Lane
from headway.scheduling.placement import View, free_now, least_of
from headway.scheduling.queues import Account, Queue
from headway.scheduling.walk import Walk, jumpers

Launch = Callable[[Lane, Job, Allocation], Run | None]

_MOST_BLOCKED = 8  # jobs protected at once, each on hosts or a consumable of its own


class Sweep:
    def __init__(self, core: Core, plan: Plan | None) -> None:
        self.core = core
        self.plan = plan
        self.backfill = core.policy.scheduler.backfill
        self.depth = None if plan else core.policy.scheduler.backfill_depth
        self.most_starts = 10_000
        self.serial = 0
        self.begin(0.0)

    def begin(self, now: float) -> None:
        self.now = now
        self.serial += 1
        self.blocked: list[tuple[Lane, int]] = []  # each with the hosts on which it comes first
        self.claimed = 0  # all those hosts
        self.wake_at = INFINITY
        self._holds: list[Hold] = []
        self._held = 0  # how many of the blocked have been planned for
        self._starts = self._futile = 0
        self._witness = 0  # in the backlog's forms: none before this one can start
        self._hopeful = False  # that one can, unless something has started since
        self._within_depth: set[int] | None = None
        self._drained: set[tuple[Account, int]] = set()  # limits that an overdue job waits for

    def run(self, launch: Launch, backfilling: bool = True) -> None:
        tree, backlog = self.core.tree, self.core.backlog
        if backlog.overdue:
            self._jump(launch)
        self._futile = 0
        while leaf := tree.next_leaf(tree.root, self.serial):
            if self.blocked and not backfilling:
                return
            lane = self._next_passer(leaf) if self.blocked else leaf.ranked[leaf.cursor][-1]
            if lane is None:
                if leaf.cursor < len(leaf.ranked):
                    return
            elif lane.seen != self.serial and self._try(lane, launch):
                self._futile = 0
                if self._starts >= self.most_starts:
                    self.wake_at = self.now
                    return
                if not backlog.lanes:
                    return
            elif leaf.running >= leaf.max_running:
                leaf.cursor = len(leaf.ranked)
            else:
                leaf.cursor += 1

    def _next_passer(self, leaf: Queue) -> Lane | None:
        """Move the leaf's cursor over lanes that plainly cannot start; most lanes end here.

        None with the cursor short of the end means that no lane anywhere can.
        """
        machines, serial, ranked = self.core.machines, self.serial, leaf.ranked
        free = machines.free_cpus
        if self.core.backlog.forms[0][0] > free:
            return None
        unclaimed = machines.open & ~self.claimed if len(self.blocked) < _MOST_BLOCKED else 0
        gap, trusting, beyond = INFINITY, False, free  # what runs beyond the gap has fewer CPUs
        if self._holds:
            hold = self._holds[0]
            gap, trusting, beyond = hold.start, hold.trusting, free - hold.cpus_kept()
        elif self.backfill == "none" and not machines.open & ~self.claimed:
            return None
        now, first = self.now, leaf.cursor
        ask_at = -1 if self._hopeful else first + max(0, self._patience - self._futile)
        for place in range(first, len(ranked)):
            if place == ask_at and not self._find_hope():
                leaf.cursor = place
                return None
            lane = ranked[place][-1]
            form = lane.form
            cpus = form.total_cpus
            if (
                cpus <= free
                and (
                    cpus <= beyond
                    or now + (lane.prediction if trusting else lane.kind.limit) <= gap
                )
                and (form.refused_in != serial or not self._refused(lane))
            ) or (unclaimed and self._unblocked(form, unclaimed)):
                leaf.cursor = place
                self._futile += place - first + 1
                return lane
        leaf.cursor = len(ranked)
        self._futile += len(ranked) - first + 1
        return None

    def _unblocked(self, form: Form, unclaimed: int) -> bool:
        """Whether it may deserve protection on hosts that nobody before it waits for."""
        return form.blocked_in != self.serial and bool(self.core.placer.mask(form) & unclaimed)

    @property
    def _patience(self) -> int:
        """How many lanes are turned down in a row before asking whether any job could start."""
        return 16 + 2 * len(self.core.backlog.forms)

    def _jump(self, launch: Launch) -> None:
        core = self.core
        for lane in jumpers(core, self.now):
            if core.tree.may_jump(lane.leaf, self.now):
                self._try(lane, launch)
                if self.blocked and not core.machines.open & ~self.claimed:
                    return

    def _refused(self, lane: Lane) -> bool:
        """Whether an equal job, and no longer one, has been turned down in this sweep."""
        form = lane.form
        return (
            form.refused_in == self.serial
            and lane.kind.limit >= form.refused_limit
            and lane.prediction >= form.refused_prediction
        )

    def _try(self, lane: Lane, launch: Launch) -> bool:
        core, form, job = self.core, lane.form, lane.head
        if (self.plan and job.id in self.plan.slots) or (
            self._within_depth is not None and job.id not in self._within_depth
        ):
            return False
        if lane.limited and self._over_limit(lane):
            lane.seen = self.serial
            return False
        relaxes_at = locality.relaxes_at(core, lane, self.now) if form.shape.prefer else None
        if form.total_cpus <= core.machines.free_cpus and not self._refused(lane):
            slices = self.place(lane, self.view(form, lane.kind.limit))
            if slices and (run := launch(lane, job, slices)):
                for hold in self._holds:
                    hold.absorb(run)
                self._starts += 1
                self._hopeful = False
                return True
            if slices:  # whole nodes came to more than a limit allows
                lane.seen = self.serial
                return False
            # On borrowed and reserved hosts, a job without a limit may fare better than one with.
            if not (form.shape.prefer or form.shape.reservation or core.machines.leaving):
                form.refused_in = self.serial
                form.refused_limit, form.refused_prediction = lane.kind.limit, lane.prediction
        lane.seen = self.serial
        if relaxes_at is not None:
            self.wake_at = min(self.wake_at, relaxes_at)
        elif core.machines.open & ~self.claimed and not lane.claims:
            self._block(lane)
        return False

    def view(self, form: Form, limit: float) -> View:
        """What a job may take now without touching a conservative booking."""
        if not (self.plan and self.plan.slots):
            return free_now
        if window := self.core.calendar.windows.get(form.shape.reservation or 0):
            limit = min(limit, window.end - self.now)
        return self.plan.view(limit, self.now)

    def _over_limit(self, lane: Lane) -> bool:
        over = over_limit(lane.accounts, lane.form.least)
        if over and lane.due[0] <= self.now and over[1] >= 0:
            if dict(lane.form.least)[over[1]] <= dict(over[0].max)[over[1]]:
                self._drained.add(over)
        elif self._drained and not over:
            pairs = ((account, place) for account in lane.accounts for place, _ in lane.form.least)
            return any(pair in self._drained for pair in pairs)
        return over is not None

    def _block(self, lane: Lane) -> None:
        """Protect it, on whichever of its hosts no job before it waits for."""
        core = self.core
        if len(self.blocked) >= _MOST_BLOCKED or (
            self.plan and self.plan.slots and lane not in self.plan.unbooked
        ):
            return
        mask = core.usable(lane, lane.kind.limit, self.now) & ~self.claimed
        if not (core.calendar.windows or core.machines.leaving):  # or the limit would matter
            lane.form.blocked_in = self.serial
        # While it waits for a licence, the next blocked job may still come first on its hosts.
        pooled = lane.form.pooled if self.backfill == "easy" else ()
        off_hosts = bool(pooled) and not covers(core.machines.pool.free, pooled)
        if off_hosts and any(_share(other.form, lane.form) for other, _ in self.blocked):
            return
        if mask and core.placer.possible(lane.form, mask):
            self.blocked.append((lane, mask))
            self.claimed |= 0 if off_hosts else mask
            if self.depth is not None and self._within_depth is None:
                ids = (job.id for _, job in Walk(core, self.now, tasks=False))
                behind = (each for each in ids if each != lane.head.id)
                self._within_depth = set(islice(behind, self._reach()))

    def _reach(self) -> int:
        return min(self.depth or 0, len(self.core.backlog.due))

    def holds(self) -> list[Hold]:
        """Planned only once some job could pass, since usually none can."""
        while self._held < len(self.blocked):
            lane, mask = self.blocked[self._held]
            self._held += 1
            if lane.blocks and (hold := hold_for(self.core, lane, mask, self.now)):
                self._holds.append(hold)
                # If the prediction proves short, the booking moves and more jobs may pass.
                if hold.trusting and self.now < hold.start < INFINITY:
                    self.wake_at = min(self.wake_at, ceil(hold.start))
        return self._holds

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """Forget the bookings that are planned inside, so that asking changes no later decision."""
        before = [(lane, lane.hold) for lane, _ in self.blocked]
        try:
            yield
        finally:
            for lane, hold in before:
                lane.hold = hold

    def place(self, lane: Lane, view: View) -> Allocation | None:
        """Where the lane's next job can start now: within its limits if possible, and local."""
        core, form, limit = self.core, lane.form, lane.kind.limit
        mask = core.usable(lane, limit, self.now)
        circles = locality.circles(core, lane)[: lane.level + 1] if form.shape.prefer else (-1,)
        for circle in circles:
            slices = self.pass_blocked(form, mask & circle, limit, lane.prediction, view)
            if form.elastic and (slices or form.pooled) and not self._allowed(lane, slices):
                slices = self._smaller(lane, mask & circle, view) or slices
            if slices:
                return slices
        return None

    def _allowed(self, lane: Lane, slices: Allocation | None) -> bool:
        if not slices or not lane.limited:
            return bool(slices)
        return not over_limit(lane.accounts, self.core.machines.parts(slices)[1])

    def _smaller(self, lane: Lane, mask: int, view: View) -> Allocation | None:
        """The most processes, on the most frugal hosts, that limits and consumables allow."""
        form, limit, best = lane.form, lane.kind.limit, None
        low, high = form.procs, form.most
        while low <= high:
            most = (low + high) // 2
            slices = self.pass_blocked(form, mask, limit, lane.prediction, view, most, frugal=True)
            if self._allowed(lane, slices):
                best, low = slices, most + 1
            else:
                high = most - 1
        return best

    def pass_blocked(
        self,
        form: Form,
        mask: int,
        limit: float,
        predicted: float,
        view: View,
        most: int = UNBOUNDED,
        frugal: bool = False,
    ) -> Allocation | None:
        """Hosts on which a job can start now without delaying any that is protected."""
        place = self.core.placer.place
        if not self.blocked or self.backfill == "unprotected":
            return place(form, mask, view, most, frugal)
        if self.backfill == "none":
            pools = form.pooled and any(
                lane.form.pooled and _share(lane.form, form) for lane, _ in self.blocked
            )
            return None if pools else place(form, mask & ~self.claimed, view, most, frugal)
        if self._held < len(self.blocked) and not (
            form.simple or place(form, mask, view, form.procs)
        ):
            return None
        crossed = [hold for hold in self.holds() if hold.passed_by(limit, predicted, self.now)]
        if not crossed:
            return place(form, mask, view, most, frugal)

        def beside_holds(host: Host) -> list[int]:
            free = view(host)
            for hold in crossed:
                if host in hold.needs and (not host.name or free[CPUS] >= form.node_cpus):
                    free = least_of(free, hold.spare(host))
            return free

        if mask & (mask - 1):
            for hold in crossed:
                mask &= ~hold.tight(UNBOUNDED if form.whole else form.node_cpus)
        return place(form, mask, beside_holds, most, frugal)

    def _find_hope(self) -> bool:
        """Whether the shortest job of any form could start. If not, no lane need be looked at."""
        core = self.core
        machines, forms = core.machines, core.backlog.forms
        for index in range(max(0, self._witness - self._starts), len(forms)):
            cpus, _, form = forms[index]
            if cpus > machines.free_cpus:
                break
            if form.node_cpus > machines.widest:
                continue
            limit, own = form.limits[0], form.shape.reservation
            closed = core.calendar.closed(own, self.now, limit)
            if form.limits[-1] == INFINITY:
                closed &= core.calendar.closed(own, self.now, INFINITY)
            mask, view = core.placer.mask(form) & ~closed, self.view(form, limit)
            if self.pass_blocked(form, mask, limit, form.predictions[0], view, form.procs):
                self._witness, self._hopeful = index, True
                return True
            form.refused_in, form.refused_limit, form.refused_prediction = self.serial, 0, 0
        return False


def _share(first: Form, second: Form) -> bool:
    """Whether they need the same consumable."""
    return not dict(first.pooled).keys().isdisjoint(dict(second.pooled))
