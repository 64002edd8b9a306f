"""Take running jobs off queues that are over their share, for one that has long been under it,
and off service classes for the jobs of a class that preempts them."""

from collections.abc import Callable, Iterable, Iterator
from heapq import nsmallest
from itertools import islice

from headway.model.jobs import Allocation, Job, State
from headway.model.policy import NORMAL
from headway.scheduling.decisions import Preemption
from headway.scheduling.queues import shares
from headway.scheduling.queues.queue import JobClass, Queue, age, over_limit
from headway.scheduling.queues.running import PreemptionBooking, RunningJob
from headway.scheduling.queues.serving import LookAhead
from headway.scheduling.resources.amounts import CPUS, Use, add, covers
from headway.scheduling.resources.hosts import INFINITY, Host
from headway.scheduling.resources.request import CompiledRequest
from headway.scheduling.site.terms import class_of
from headway.scheduling.state import SchedulerState

_MOST_TRIED = 256  # jobs of one starved queue, in one pass
_MOST_FAILED = 4  # classes of one starved queue, in one pass
_SMALL = 32  # with more waiting queues than this, starvation is looked for once a second
_LAPSE = 120.0  # seconds beyond the grace for which a claim waits for its victims

Gone = dict[Queue, list[int]]  # what each queue is losing


class Preemptor:
    """Times how long each queue is below its share, picks victims, and claims their room."""

    def __init__(self, state: SchedulerState) -> None:
        self.state = state
        self.config = state.policy.preemption
        self.is_on = state.policy.preempts
        self._suspends = self.config.mode == "suspend"
        self._grace = 0.0 if self._suspends else float(self.config.grace)
        self.claims: dict[int, list[PreemptionBooking]] = {}  # by the waiting job's id
        self.wake_at = INFINITY
        self._starved: dict[Queue, dict[str, float]] = {}  # since when, below "min" or "fair"
        self._resumes_at = self._classes_resume_at = -INFINITY
        self._leaving: dict[RunningJob, None] = {}

    def drop(self, claim: PreemptionBooking, now: float) -> None:
        self.claims[claim.job.id].remove(claim)
        if not self.claims[claim.job.id]:
            del self.claims[claim.job.id]
        claim.job_class.claims -= 1
        self.state.vacate(claim, now)

    def trim(self, job: Job, count: int, now: float) -> None:
        """Only so many of this job's tasks still wait."""
        for claim in self.claims.get(job.id, [])[count:]:
            self.drop(claim, now)

    def ripe(self, now: float) -> Iterator[PreemptionBooking]:
        """Give up each claim whose space is now free, so that its job can take it."""
        for claim in [claim for claims in self.claims.values() for claim in claims]:
            if claim not in self.claims.get(claim.job.id, ()):
                continue
            parts = claim.parts
            if now >= claim.lapses_at or not all(host.open or not host.name for host, _ in parts):
                self.drop(claim, now)
            elif all(host.free[index] >= 0 for host, use in parts for index, _ in use):
                self.drop(claim, now)
                yield claim

    def take_over(self, old: "Preemptor", now: float) -> None:
        """Victims that have been warned must not have been so for nothing."""
        state = self.state
        self._leaving = {run: None for run in state.running.values() if run.leaving}
        self._starved = {
            state.tree.leaf(leaf.name): clocks for leaf, clocks in old._starved.items()
        }
        for claims in old.claims.values():
            for claim in claims:
                job_class = state.pending.class_of_waiting(claim.job)
                self._claim(job_class, claim.job, claim.slices, [], now)

    def run(self, overdue: Queue | None, kept: int, now: float) -> list[Preemption]:
        """`kept` are draining for a job of the queue `overdue`, so no other may claim them."""
        self.wake_at, runs = INFINITY, self.state.running
        self._leaving = {run: None for run in self._leaving if runs.get(run.job.id) is run}
        orders = self._for_classes(now) if self.state.pending.preempting else []
        return orders + self._for_shares(overdue, kept, now) if self.config.enabled else orders

    def _for_classes(self, now: float) -> list[Preemption]:
        """After a search that found too few victims, the next is a second later."""
        state, pending = self.state, self.state.pending
        if now < self._classes_resume_at:
            self.wake_at = self._classes_resume_at
            return []
        pending.preempting = {each: None for each in pending.preempting or () if each.blocks}
        wanting = (each for each in pending.preempting if each.parked is None)
        orders: list[Preemption] = []
        failures = 0
        for job_class in nsmallest(
            _MOST_TRIED, wanting, key=lambda each: (-each.user_request.lift, age(each.head))
        ):
            for job in islice(self._unclaimed(job_class), _MOST_TRIED):
                if over_limit(job_class.accounts, job_class.request.least):
                    break
                mask = state.usable(job_class, job_class.limit + self._grace, now)
                found = self._find(job_class, mask, self._of_lower_classes)
                # Room that is free already goes by the serving order.
                if not (found and (found[1] or self._leaving)) or over_limit(
                    job_class.accounts, state.inventory.parts(found[0])[1]
                ):
                    failures, self._classes_resume_at = failures + 1, now + 1
                    break
                orders += self._claim(job_class, job, *found, now, firm=True)
            if failures >= _MOST_FAILED:
                break
        return orders

    def _unclaimed(self, job_class: JobClass) -> Iterator[Job]:
        """Its jobs, once for each task that no room is kept for."""
        for job in job_class:
            for _ in range(self.state.pending.count(job) - len(self.claims.get(job.id, ()))):
                yield job

    def _of_lower_classes(self, job_class: JobClass, mask: int, gone: Gone) -> Iterator[RunningJob]:
        """Being in such a class is consent, whatever a job's own options say."""
        lower = class_of(self.state.policy, job_class.user_request.shape).preempts
        candidates = (
            run
            for run in self.state.running.values()
            if (run.user_request.shape.service_class or NORMAL) in lower
            if not run.leaving and run.job.state is not State.SUSPENDED
        )
        return self._among(candidates, job_class.request, mask, gone, lambda run, gone: True)

    def _for_shares(self, overdue: Queue | None, kept: int, now: float) -> list[Preemption]:
        tree = self.state.tree
        if now < self._resumes_at:
            self.wake_at = min(self.wake_at, self._resumes_at)
            return []
        orders: list[Preemption] = []
        tree.divide()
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

    def _freed(self, use: Use) -> Use:
        """What a victim gives up of this. One that is suspended keeps all but its CPUs."""
        return tuple(pair for pair in use if pair[0] == CPUS) if self._suspends else use

    def _timeout(self, leaf: Queue, kind: str) -> float | None:
        own = leaf.setting(f"{kind}_share_timeout")
        return getattr(self.config, f"{kind}_share_timeout") if own is None else own

    def _compared(self, leaf: Queue) -> list[int]:
        """The resources by which its share is judged."""
        return self.state.tree.order_among(leaf).compared()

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
        state, ahead = self.state, LookAhead(self.state.pending, now)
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
        failed: set[JobClass] = set()
        claimed = sum(len(claims) for claims in self.claims.values())
        for job_class, job in list(islice(ahead.in_leaf(leaf), claimed + _MOST_TRIED)):
            turns[job.id] = turns.get(job.id, 0) + 1
            if job_class in failed or turns[job.id] <= len(self.claims.get(job.id, ())):
                continue
            if not starved() or len(failed) >= _MOST_FAILED:
                return orders
            mask = state.usable(job_class, job_class.limit + self._grace, now) & ~kept
            found = (
                None
                if over_limit(job_class.accounts, job_class.request.least)
                else self._find(job_class, mask, self._victims)
            )
            if found is None or over_limit(job_class.accounts, state.inventory.parts(found[0])[1]):
                failed.add(job_class)
            else:
                orders += self._claim(job_class, job, *found, now)
        if not failed and orders and starved():
            self.wake_at = now
        return orders

    def _claim(
        self,
        job_class: JobClass,
        job: Job,
        slices: Allocation,
        victims: list[RunningJob],
        now: float,
        firm: bool = False,
    ) -> list[Preemption]:
        state, grace = self.state, self._grace
        claim = PreemptionBooking(job_class, job, slices, state.inventory, now + grace + _LAPSE)
        state.occupy(claim, now + grace, now)
        self.claims.setdefault(job.id, []).append(claim)
        job_class.claims += 1
        for victim in victims:
            victim.leaving = True
            self._leaving[victim] = None
        if all(host.free[index] >= 0 for host, use in claim.parts for index, _ in use):
            self.wake_at = now  # it was only waiting behind another job's booking
        return [Preemption(victim.job, job, grace, firm) for victim in victims]

    def _find(
        self,
        job_class: JobClass,
        mask: int,
        pick: Callable[[JobClass, int, Gone], Iterator[RunningJob]],
    ) -> tuple[Allocation, list[RunningJob]] | None:
        """A place for the class's next job, and the youngest jobs that have to leave it."""
        state, request = self.state, job_class.request
        pool = state.inventory.pool
        if not (mask and state.placer.possible(request, mask)):
            return None
        free: dict[Host, list[int]] = {}

        def view(host: Host) -> list[int]:
            return free.get(host) or host.free

        def shift(run: RunningJob, sign: int) -> None:
            for host, use in run.parts:
                add(free.setdefault(host, host.free[:]), self._freed(use), sign)

        gone: Gone = {}
        for run in self._leaving:
            shift(run, 1)
            add(gone.setdefault(run.leaf, [0] * len(run.leaf.usage)), self._freed(run.amounts))
        hosts = dict.fromkeys(state.placer.emptiest(mask, 1)) | dict.fromkeys(free)
        hosts = {host: None for host in hosts if host.name and host.bit & mask}
        worth = {host: request.worth(host, host.usable(view(host))) for host in hosts}
        missing, chosen = request.wanted - sum(worth.values()), []
        victims = pick(job_class, mask, gone)
        while missing > 0 or not (
            slices := state.placer.arrange(
                request, filter(worth.get, worth), mask, view, request.procs
            )
        ):
            if (victim := next(victims, None)) is None:
                return None
            chosen.append(victim)
            shift(victim, 1)
            for host, _ in victim.parts:
                if host is not pool and host.bit & mask:
                    missing += worth.get(host, 0)
                    worth[host] = request.worth(host, host.usable(free[host]))
                    missing -= worth[host]
        # Spare whoever turns out not to be in the way, oldest first.
        needs = dict(state.inventory.parts(slices)[0])
        for victim in chosen[::-1]:
            shift(victim, -1)
            if all(covers(free[host], needs.get(host, ())) for host, _ in victim.parts):
                chosen.remove(victim)
            else:
                shift(victim, 1)
        return slices, chosen

    def _victims(self, job_class: JobClass, mask: int, gone: Gone) -> Iterator[RunningJob]:
        """Of the queues that are over their share."""
        spare = {
            leaf
            for leaf in self.state.tree.queues.values()
            if leaf.running
            and not leaf.is_parent
            and leaf is not job_class.leaf
            and all(queue.config.preemptible for queue in leaf.chain)
            and any(leaf.usage[index] > leaf.share[index] for index in self._compared(leaf))
        }
        if not spare:
            return iter(())
        candidates = (
            run
            for run in self.state.running.values()
            if run.leaf in spare and not run.leaving
            if run.job.rules.preemptible and run.job.state is not State.SUSPENDED
            if run.job.rules.rerun or self._suspends
        )
        return self._among(candidates, job_class.request, mask, gone, self._spares)

    def _among(
        self,
        candidates: Iterable[RunningJob],
        request: CompiledRequest,
        mask: int,
        gone: Gone,
        spares: Callable[[RunningJob, Gone], bool],
    ) -> Iterator[RunningJob]:
        """Jobs that may all be preempted together, the most useful first."""
        inventory, wanted = self.state.inventory, dict(request.pooled)
        by_host: dict[Host, list[RunningJob]] = {}
        for run in sorted(candidates, key=lambda run: (run.start, run.job.id), reverse=True):
            for host, use in run.parts:
                if host.bit & mask if host.name else any(index in wanted for index, _ in use):
                    by_host.setdefault(host, []).append(run)
        # Host by host, so that a queue's surplus is not spent on scraps of many.
        taken: set[RunningJob] = set()
        for host in sorted(by_host, key=lambda host: host is inventory.pool):
            trial = {leaf: amounts[:] for leaf, amounts in gone.items()}
            runs = [r for r in by_host[host] if r not in taken and spares(r, trial)]
            for run in runs if host is inventory.pool else self._useful(request, host, runs, taken):
                if spares(run, gone):
                    taken.add(run)
                    yield run

    def _useful(
        self, request: CompiledRequest, host: Host, runs: list[RunningJob], taken: set[RunningJob]
    ) -> list[RunningJob]:
        """The first of `runs`, as far as they make more room for the request on this host."""
        free = host.free[:]
        for run, use in host.bookings.items():
            if run in taken or run in self._leaving:
                add(free, self._freed(use))
        most = -(-request.procs // (request.nodes or 1))
        rooms = [min(most, request.room(host, host.usable(free)))]
        for run in runs:
            add(free, self._freed(host.bookings[run]))
            rooms.append(min(most, request.room(host, host.usable(free))))
        return runs[: rooms.index(rooms[-1])] if rooms[-1] >= request.node_procs else []

    def _spares(self, run: RunningJob, gone: Gone) -> bool:
        """Whether its queue keeps its share without it. If so, it is counted as gone."""
        leaf, amounts = run.leaf, dict(self._freed(run.amounts))
        leaving = gone.setdefault(leaf, [0] * len(leaf.usage))

        def keeps(index: int, share: int) -> bool:
            return shares.can_spare(leaf.usage[index], leaving[index], amounts.get(index, 0), share)

        judged = [index for index in self._compared(leaf) if leaf.share[index]]
        if judged and not any(keeps(index, leaf.share[index]) for index in judged):
            return False
        if not all(keeps(index, leaf.min[index]) for index in amounts):
            return False
        add(leaving, self._freed(run.amounts))
        return True
