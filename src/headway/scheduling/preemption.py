"""Take running jobs off queues that are over their share, for one that has long been under it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from headway.model.jobs import Allocation, Job
from headway.scheduling import shares
from headway.scheduling.amounts import add, covers
from headway.scheduling.core import Core, over_limit
from headway.scheduling.decisions import Preemption
from headway.scheduling.forms import Form
from headway.scheduling.hosts import INFINITY, Host, Run
from headway.scheduling.lanes import Lane
from headway.scheduling.queues import Queue
from headway.scheduling.walk import Walk

_MOST_TRIED = 256  # jobs of one starved queue, in one pass
_MOST_FAILED = 4  # lanes of one starved queue, in one pass
_SMALL = 32  # with more waiting queues than this, starvation is looked for once a second
_LAPSE = 120.0  # seconds beyond the grace for which a claim waits for its victims


@dataclass(eq=False, slots=True)
class Claim:
    """Space that is booked for a waiting job while its victims are still leaving."""

    lane: Lane
    job: Job
    run: Run
    lapses_at: float


class Preemptor:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.config = core.policy.preemption
        self.claims: dict[int, list[Claim]] = {}  # by the waiting job's id
        self.wake_at = INFINITY
        self._starved: dict[Queue, dict[str, float]] = {}  # since when, below "min" or "fair"
        self._resumes_at = -INFINITY
        self._leaving: dict[Run, None] = {}

    def drop(self, claim: Claim, now: float) -> None:
        self.claims[claim.job.id].remove(claim)
        if not self.claims[claim.job.id]:
            del self.claims[claim.job.id]
        claim.lane.claims -= 1
        self.core.vacate(claim.run, now)

    def trim(self, job: Job, count: int, now: float) -> None:
        """Only so many of this job's tasks still wait."""
        for claim in self.claims.get(job.id, [])[count:]:
            self.drop(claim, now)

    def ripe(self, now: float) -> Iterator[Claim]:
        """Give up each claim whose space is now free, so that its job can take it."""
        for claim in [claim for claims in self.claims.values() for claim in claims]:
            if claim not in self.claims.get(claim.job.id, ()):
                continue
            parts = claim.run.parts
            if now >= claim.lapses_at or not all(host.open or not host.name for host, _ in parts):
                self.drop(claim, now)
            elif all(host.free[place] >= 0 for host, use in parts for place, _ in use):
                self.drop(claim, now)
                yield claim

    def take_over(self, old: "Preemptor", now: float) -> None:
        """Victims that have been warned must not have been so for nothing."""
        core = self.core
        self._leaving = {run: None for run in core.runs.values() if run.leaving}
        self._starved = {core.tree.leaf(leaf.name): clocks for leaf, clocks in old._starved.items()}
        for claims in old.claims.values():
            for claim in claims:
                lane = core.backlog.lane_of_waiting(claim.job)
                self._claim(lane, claim.job, claim.run.slices, [], now)

    def run(self, overdue: Queue | None, kept: int, now: float) -> list[Preemption]:
        """`kept` are draining for a job of the queue `overdue`, so no other may claim them."""
        tree = self.core.tree
        if now < self._resumes_at:
            self.wake_at = self._resumes_at
            return []
        self.wake_at = INFINITY
        orders: list[Preemption] = []
        tree.divide()
        runs = self.core.runs
        self._leaving = {run: None for run in self._leaving if runs.get(run.job.id) is run}
        leaves, before, self._starved = list(tree.waiting_leaves()), self._starved, {}
        for leaf in leaves:
            clocks = {
                kind: before.get(leaf, {}).get(kind, now)
                for kind in ("min", "fair")
                if self._short(leaf, kind, INFINITY)
            }
            if clocks:
                self._starved[leaf] = clocks
                orders += self._relieve(leaf, 0 if leaf is overdue else kept, now)
            for kind, since in clocks.items():
                if (due := since + (self._timeout(leaf, kind) or 0)) > now:
                    self.wake_at = min(self.wake_at, due)
        if len(leaves) > _SMALL:
            self._resumes_at = now + 1
        return orders

    def _timeout(self, leaf: Queue, kind: str) -> float | None:
        own = leaf.setting(f"{kind}_share_timeout")
        return getattr(self.config, f"{kind}_share_timeout") if own is None else own

    def _compared(self, leaf: Queue) -> list[int]:
        """The resources by which its share is judged."""
        tree = self.core.tree
        if leaf.parent and leaf.parent.order == "drf":
            return [place for place, total in enumerate(tree.open_capacity) if total]
        return [tree.compared]

    def _short(self, leaf: Queue, kind: str, waited: float) -> bool:
        """What has been claimed for it counts as its usage."""
        timeout = self._timeout(leaf, kind)
        if timeout is None:
            return False
        usage, demand = leaf.usage, leaf.demand()
        if kind == "min":
            amounts = zip(leaf.min, demand, usage, strict=True)
            return any(shares.owed(*amount, waited, timeout) for amount in amounts)
        threshold = leaf.setting("fair_share_threshold")
        threshold = self.config.fair_share_threshold if threshold is None else threshold
        targets = [(threshold * leaf.share[p], demand[p], usage[p]) for p in self._compared(leaf)]
        if any(used and used >= target for target, _, used in targets):
            return False
        return any(shares.owed(*amount, waited, timeout) for amount in targets)

    def _relieve(self, leaf: Queue, kept: int, now: float) -> list[Preemption]:
        core, walk = self.core, Walk(self.core, now)
        clocks = self._starved[leaf]
        orders: list[Preemption] = []

        def starved() -> bool:
            # Not `now - since`, which rounding can leave just short at the moment of waking.
            ran_out = (
                k for k, since in clocks.items() if since + (self._timeout(leaf, k) or 0) <= now
            )
            return any(self._short(leaf, kind, INFINITY) for kind in ran_out)

        if not starved():
            return []
        turns: dict[int, int] = {}
        failed: set[Lane] = set()
        claimed = sum(len(claims) for claims in self.claims.values())
        for lane, job in list(islice(walk.in_leaf(leaf), claimed + _MOST_TRIED)):
            turns[job.id] = turns.get(job.id, 0) + 1
            if lane in failed or turns[job.id] <= len(self.claims.get(job.id, ())):
                continue
            if not starved() or len(failed) >= _MOST_FAILED:
                return orders
            mask = core.usable(lane, lane.kind.limit + self.config.grace, now) & ~kept
            found = None if over_limit(lane.accounts, lane.form.least) else self._find(lane, mask)
            if found is None or over_limit(lane.accounts, core.machines.parts(found[0])[1]):
                failed.add(lane)
            else:
                orders += self._claim(lane, job, *found, now)
        if not failed and orders and starved():
            self.wake_at = now
        return orders

    def _claim(
        self, lane: Lane, job: Job, slices: Allocation, victims: list[Run], now: float
    ) -> list[Preemption]:
        core, grace = self.core, float(self.config.grace)
        run = core.prepare(job, lane.kind, lane.leaf, lane.accounts, slices)
        run.leaving = True
        core.occupy(run, now + grace, lane.prediction, now)
        self.claims.setdefault(job.id, []).append(Claim(lane, job, run, now + grace + _LAPSE))
        lane.claims += 1
        for victim in victims:
            victim.leaving = True
            self._leaving[victim] = None
        if all(host.free[place] >= 0 for host, use in run.parts for place, _ in use):
            self.wake_at = now  # it was only waiting behind another job's booking
        return [Preemption(victim.job, job, grace) for victim in victims]

    def _find(self, lane: Lane, mask: int) -> tuple[Allocation, list[Run]] | None:
        """A place for the lane's next job, and the youngest jobs that have to leave it."""
        core, form = self.core, lane.form
        pool = core.machines.pool
        if not (mask and core.placer.possible(form, mask)):
            return None
        free: dict[Host, list[int]] = {}

        def view(host: Host) -> list[int]:
            return free.get(host) or host.free

        def shift(run: Run, sign: int) -> None:
            for host, use in run.parts:
                add(free.setdefault(host, host.free[:]), use, sign)

        gone: dict[Queue, list[int]] = {}
        for run in self._leaving:
            shift(run, 1)
            add(gone.setdefault(run.leaf, [0] * len(run.leaf.usage)), run.amounts)
        hosts = dict.fromkeys(core.placer.emptiest(mask, 1)) | dict.fromkeys(free)
        hosts = {host: None for host in hosts if host.name and host.bit & mask}
        worth = {host: form.worth(host, host.usable(view(host))) for host in hosts}
        missing, chosen = form.wanted - sum(worth.values()), []
        victims = self._victims(lane, mask, gone)
        while missing > 0 or not (
            slices := core.placer.arrange(form, filter(worth.get, worth), mask, view, form.procs)
        ):
            if (victim := next(victims, None)) is None:
                return None
            chosen.append(victim)
            shift(victim, 1)
            for host, _ in victim.parts:
                if host is not pool and host.bit & mask:
                    missing += worth.get(host, 0)
                    worth[host] = form.worth(host, host.usable(free[host]))
                    missing -= worth[host]
        # Spare whoever turns out not to be in the way, oldest first.
        needs = dict(core.machines.parts(slices)[0])
        for victim in chosen[::-1]:
            shift(victim, -1)
            if all(covers(free[host], needs.get(host, ())) for host, _ in victim.parts):
                chosen.remove(victim)
            else:
                shift(victim, 1)
        return slices, chosen

    def _victims(self, lane: Lane, mask: int, gone: dict[Queue, list[int]]) -> Iterator[Run]:
        """Jobs that may all be preempted together, the most useful first."""
        form, machines = lane.form, self.core.machines
        spare = {
            leaf
            for leaf in self.core.tree.queues.values()
            if leaf.running
            and not leaf.is_parent
            and leaf is not lane.leaf
            and all(queue.config.preemptible for queue in leaf.chain)
            and any(leaf.usage[place] > leaf.share[place] for place in self._compared(leaf))
        }
        if not spare:
            return
        wanted = dict(form.pooled)
        by_host: dict[Host, list[Run]] = {}
        for run in reversed(self.core.runs.values()):
            if (
                run.leaf in spare
                and not run.leaving
                and run.job.rules.preemptible
                and run.job.rules.rerun
            ):
                for host, use in run.parts:
                    if host.bit & mask if host.name else any(place in wanted for place, _ in use):
                        by_host.setdefault(host, []).append(run)
        # Host by host, so that a queue's surplus is not spent on scraps of many.
        taken: set[Run] = set()
        for host in sorted(by_host, key=lambda host: host is machines.pool):
            trial = {leaf: amounts[:] for leaf, amounts in gone.items()}
            runs = [r for r in by_host[host] if r not in taken and self._spares(r, trial)]
            for run in runs if host is machines.pool else self._useful(form, host, runs, taken):
                if self._spares(run, gone):
                    taken.add(run)
                    yield run

    def _useful(self, form: Form, host: Host, runs: list[Run], taken: set[Run]) -> list[Run]:
        """The first of `runs`, as far as they make more room for the form on this host."""
        free = host.free[:]
        for run, use in host.runs.items():
            if run in taken or run in self._leaving:
                add(free, use)
        most = -(-form.procs // (form.nodes or 1))
        rooms = [min(most, form.room(host, host.usable(free)))]
        for run in runs:
            add(free, host.runs[run])
            rooms.append(min(most, form.room(host, host.usable(free))))
        return runs[: rooms.index(rooms[-1])] if rooms[-1] >= form.node_procs else []

    def _spares(self, run: Run, gone: dict[Queue, list[int]]) -> bool:
        """Whether its queue keeps its share without it. If so, it is counted as gone."""
        leaf, amounts = run.leaf, dict(run.amounts)
        leaving = gone.setdefault(leaf, [0] * len(leaf.usage))

        def keeps(place: int, share: int) -> bool:
            return shares.can_spare(leaf.usage[place], leaving[place], amounts.get(place, 0), share)

        judged = [place for place in self._compared(leaf) if leaf.share[place]]
        if judged and not any(keeps(place, leaf.share[place]) for place in judged):
            return False
        if not all(keeps(place, leaf.min[place]) for place in amounts):
            return False
        add(leaving, run.amounts)
        return True
