"""Play a copy of the scheduler forward, with no new submissions and no preemption."""

import copy
from collections.abc import Collection, Generator, Mapping
from heapq import heappop, heappush

from msgspec.structs import replace

from headway.model.jobs import Allocation, Job
from headway.model.nodes import Load, Node
from headway.model.policy import PreemptionConfig
from headway.scheduling.decisions import PlannedStart
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.resources.hosts import INFINITY
from headway.scheduling.scheduling_pass import SchedulingPass
from headway.scheduling.state import SchedulerState

_MOST_PASSES = 20_000
_STRETCH = 200  # records copied, or jobs started, between two yields


def end_of(state: SchedulerState, run: RunningJob, now: float, by_limits: bool) -> float:
    """By its predicted runtime. Without a limit, by the usual runtime of that very request."""
    if by_limits:
        return max(run.end, now)
    if run.end < INFINITY:
        request, cpus = run.user_request, run.user_request.compiled.total_cpus
        length = state.predictor.expected(request.keys, request.limit, cpus, now - run.start)
        return max(run.start + length, now)
    usual = run.start + state.predictor.measured(run.user_request.keys)
    return usual if usual >= now else INFINITY


class Playout:
    """A copy of the scheduler, played forward until the jobs in question start.

    It holds only copies and what never changes, since the real scheduler moves on meanwhile.
    """

    def __init__(
        self,
        state: SchedulerState,
        loads: Mapping[str, Load],
        waiting: list[tuple[Job, int, float]],
        job: Job,
        now: float,
        by_limits: bool,
        count: int = 1,
    ) -> None:
        self.by_limits = by_limits
        self.job, self.now, self.waiting = job, now, waiting
        self.waiting.append((job, count, state.pending.due.get(job.id, INFINITY)))
        self.hosts = [
            (h.name, h.hardware, h.open, h.user, h.ends_at) for h in state.inventory.named.values()
        ]
        self.loads = dict(loads)
        self.runs = list(state.running.values())
        self.history = {
            name: (q.decayed, q.decayed_at, q.served, q.jumps_at)
            for name, q in state.tree.queues.items()
        }
        reservations = {n: copy.copy(each) for n, each in state.timeline.reservations.items()}
        policy = replace(state.policy, preemption=PreemptionConfig())
        self.parts = (
            policy,
            state.predictor.copy(),
            reservations,
            state.order,
            state.budgets.frozen(),
        )
        self.last_granted, self.starts = state.placer.selection.last_granted, state.tree.starts
        self.jumped = set(state.tree.jumped)

    def _copy(self, ends: list[tuple[float, int]]) -> Generator[None, None, SchedulerState]:
        now = self.now
        state = SchedulerState(*self.parts, now)
        state.hosts_changed, state.placer.selection.last_granted = True, self.last_granted
        for number, (name, hardware, takes, user, ends_at) in enumerate(self.hosts, 1):
            state.inventory.set_node(
                Node(name, hardware, user=user, reachable=takes, ends_at=ends_at)
            )
            state.inventory.report_load(name, self.loads.get(name))
            if not number % _STRETCH:
                state.inventory.sync()
                yield
        for number, old in enumerate(self.runs, 1):
            job = Job(
                -number,
                old.user_request.user,
                old.user_request.shape,
                old.start,
                queue=old.leaf.name,
            )
            run = state.adopt(job, old.slices, old.start, now)
            heappush(ends, (end_of(state, run, now, self.by_limits), job.id))
            if not number % _STRETCH:
                state.inventory.sync()
                yield
        for number, (job, count, due) in enumerate(self.waiting, 1):
            state.pending.add(job, count, now, due if due < INFINITY else None)
            if not number % _STRETCH:
                yield
        state.tree.starts += self.starts
        state.tree.jumped = self.jumped
        for name, queue in state.tree.queues.items():
            if name in self.history:
                queue.decayed, queue.decayed_at, queue.served, queue.jumps_at = self.history[name]
        return state

    def play(self) -> Generator[None, None, tuple[float | None, Allocation]]:
        """When and where the job starts."""
        found = yield from self.starts_of({self.job.real_id})
        return next(((each.start, each.slices) for each in found.values()), (None, ()))

    def starts_of(
        self, wanted: Collection[int], passes: int = _MOST_PASSES
    ) -> Generator[None, None, dict[int, PlannedStart]]:
        """By their ids, those that can be told. An array starts with its next task."""
        ends: list[tuple[float, int]] = []
        state = yield from self._copy(ends)
        last, now = SchedulingPass.first(state), self.now
        last.preemptor.is_on = False
        started: list[tuple[int, Job]] = []
        found: dict[int, PlannedStart] = {}
        ids = iter(range(-len(self.runs) - 1, -(1 << 62), -1))

        def start(job: Job, slices: Allocation) -> Job:
            twin = replace(job, id=next(ids), array_id=job.id if job.array else None)
            started.append((job.real_id, twin))
            return twin

        for _ in range(passes):
            state.catch_up(now)
            last = last.following(now)
            last.run(start, _STRETCH)
            for number, job in started:
                run = state.running[job.id]
                heappush(ends, (end := end_of(state, run, self.now, self.by_limits), job.id))
                if number in wanted and number not in found:
                    known = end if end < INFINITY else None
                    found[number] = PlannedStart(number, now, known, run.slices)
            started.clear()
            if len(found) == len(wanted):
                break
            yield
            now = min(ends[0][0] if ends else INFINITY, last.wake_at)
            if now == INFINITY:
                break
            while ends and ends[0][0] <= now:
                state.vacate(state.running.pop(heappop(ends)[1]), now)
                last.plan.round += 1
        return found
