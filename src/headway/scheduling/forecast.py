"""When a job is expected to start: a copy of the scheduler is played forward until it does."""

import copy
from collections.abc import Generator, Iterator, Mapping
from heapq import heappop, heappush
from itertools import islice

from msgspec.structs import replace

from headway.model import units
from headway.model.jobs import Allocation, Job, Shape
from headway.model.nodes import Load, Node
from headway.model.policy import PreemptionConfig
from headway.model.text import counted
from headway.scheduling import causes, locality
from headway.scheduling.core import Core, over_limit
from headway.scheduling.decisions import Cause, Change, Forecast
from headway.scheduling.dispatch import Dispatcher
from headway.scheduling.hosts import INFINITY, Run
from headway.scheduling.lanes import Lane, age
from headway.scheduling.sweep import Sweep
from headway.scheduling.walk import Walk

_MOST_JOBS = 1000  # of the waiting ones, in the copy
_MOST_PASSES = 20_000
_STRETCH = 200  # records copied, or jobs started, between two yields


def forecast(
    dispatcher: Dispatcher, loads: Mapping[str, Load], job: Job, now: float
) -> Generator[None, None, Forecast]:
    core = dispatcher.core
    job = copy.copy(job)
    queued = job.id in core.backlog.due
    lane = core.backlog.lane_of_waiting(job) if queued else _trial_lane(core, job, job.shape, now)
    ahead, waiting = _ahead(core, lane, job, now)
    with dispatcher.sweep.untouched():
        first = not queued or job.id == lane.head.id
        if first and (slices := _start_now(dispatcher, lane, job, now)):
            return Forecast((), now, slices)
        found = tuple(_causes(dispatcher, lane, job, ahead, now))
        changes = tuple(_changes(dispatcher, lane, job, now))
    plan = dispatcher.plan
    if claims := dispatcher.preemptor.claims.get(job.id):
        return Forecast(found, max(now, claims[0].run.start), claims[0].run.slices, changes)
    if plan and plan.standing and job.id in plan.slots:
        slot = plan.slots[job.id][2][0]
        return Forecast(found, max(now, slot.start), slot.slices, changes)
    if ahead >= _MOST_JOBS:
        return Forecast(found, changes=changes)
    replay = _Replay(core, loads, waiting, job, now)
    yield
    start, slices = yield from replay.play()
    return Forecast(found, start, slices, changes)


def _trial_lane(core: Core, job: Job, shape: Shape, now: float) -> Lane:
    """The lane that the job would have with this shape. It is in no queue."""
    leaf, kind = core.tree.leaf(job.queue), core.backlog.kind(job.user, shape)
    lane = Lane(job, kind, leaf, core.tree.accounts(leaf, job.user), now)
    lane.prediction = core.predicted(kind, leaf)
    if shape.prefer:
        locality.relaxes_at(core, lane, now)
    return lane


def _ahead(
    core: Core, lane: Lane, job: Job, now: float
) -> tuple[int, list[tuple[Job, int, float]]]:
    """How many jobs come before it, and the first jobs with their counts and their due times."""
    backlog, walk = core.backlog, Walk(core, now)
    first: dict[int, Job] = {}
    ahead, place = None, -1
    for place, (other, each) in enumerate(islice(walk, _MOST_JOBS)):
        first[each.id] = each
        walk.count(other, other.form.least)
        if ahead is None and each.id == job.id:
            ahead = place
    if ahead is None:
        ahead = place + 1
        if job.id not in backlog.due and not _follows_all(core, lane, job, now):
            ahead = min(ahead, _MOST_JOBS - 1)
    first.pop(job.id, None)
    waiting = [
        (copy.copy(each), backlog.count(each), backlog.due[each.id]) for each in first.values()
    ]
    return ahead, waiting


def _follows_all(core: Core, lane: Lane, job: Job, now: float) -> bool:
    """Whether a job that is not queued would stand behind the first job of its queue."""
    return bool(lane.leaf.ranked) and lane.leaf.ranked[0][:2] <= core.backlog.rank(lane, job)[:2]


def _precedes(core: Core, other: Lane, lane: Lane, job: Job, now: float) -> bool:
    """Whether the head of another lane is served before this job."""
    if other.leaf is lane.leaf:
        return other.ranked[:2] <= core.backlog.rank(lane, job)[:2]
    if other.due[0] <= now and core.tree.may_jump(other.leaf, now):
        return True
    pairs = zip(reversed(other.leaf.chain), reversed(lane.leaf.chain), strict=False)
    theirs, ours = next(pair for pair in pairs if pair[0] is not pair[1])
    if ours.parent and ours.parent.order == "fifo":
        return age(other.head) < age(job)
    return core.tree.entry(theirs)[:3] < core.tree.entry(ours)[:3]


def _start_now(dispatcher: Dispatcher, lane: Lane, job: Job, now: float) -> Allocation | None:
    """Where a pass would start it, given the jobs that the last pass found blocked."""
    core, plan = dispatcher.core, dispatcher.plan
    if over_limit(lane.accounts, lane.form.least):
        return None
    before = [
        (other, mask)
        for other, mask in dispatcher.sweep.blocked
        if other.blocks and other.head.id != job.id and _precedes(core, other, lane, job, now)
    ]
    trial = Sweep(core, plan)
    trial.begin(now)
    trial.blocked = before
    for _, mask in before:
        trial.claimed |= mask
    if before and trial.depth is not None:
        reach = islice(Walk(core, now, tasks=False), min(trial.depth + 1, _MOST_JOBS))
        ids = [each.id for _, each in reach]
        if len(ids) > trial.depth and job.id not in ids:
            return None
    own = plan.slots[job.id][2][:1] if plan and job.id in plan.slots else []
    if plan and own:
        plan.timeline.lift(own[0])
    slices = trial.place(lane, trial.view(lane.form, lane.kind.limit))
    if plan and own:
        plan.timeline.book(own[0])
    return None if slices and over_limit(lane.accounts, core.machines.parts(slices)[1]) else slices


def _causes(
    dispatcher: Dispatcher, lane: Lane, job: Job, ahead: int, now: float
) -> Iterator[Cause]:
    core, form = dispatcher.core, lane.form
    if claims := dispatcher.preemptor.claims.get(job.id):
        message = "Other jobs are being preempted for it, and have until {at} to stop."
        yield Cause("preempting", message, claims[0].run.start)
        return
    found = []
    for account in lane.accounts:
        if over := over_limit((account,), form.least):
            found.append(causes.limit_cause(core, *over))
    unfit = list(causes.host_causes(core, lane, now))
    found += unfit
    mask = core.usable(lane, lane.kind.limit, now)
    slices = None if unfit else core.placer.place(form, mask, most=form.procs)
    if slices and not found and (over := over_limit(lane.accounts, core.machines.parts(slices)[1])):
        found.append(causes.limit_cause(core, *over))
    if not (unfit or slices):
        found.append(causes.resource_cause(core, form, mask, now))
        closed = core.placer.mask(form) & ~mask
        if closed and core.placer.place(form, mask | closed, most=form.procs):
            found.append(causes.calendar_cause(core, lane, closed, now))
    if form.shape.prefer and lane.level < locality.ANY:
        at = locality.relaxes_at(core, copy.copy(lane), now)
        wanted = "node" if lane.level == locality.NODE else "rack"
        if at is not None:
            found.append(
                Cause("locality", f"It holds out for a {wanted} that it prefers until {{at}}.", at)
            )
    if (
        slices
        and not found
        and (cause := causes.delay_cause(dispatcher, slices, now + lane.kind.limit, job))
    ):
        found.append(cause)
    if cause := causes.share_cause(core, lane.leaf):
        found.append(cause)
    if ahead and (job.id in core.backlog.due or _follows_all(core, lane, job, now) or not found):
        many = (
            f"At least {ahead:,} jobs come"
            if ahead >= _MOST_JOBS
            else f"{counted(ahead, 'job')} {'comes' if ahead == 1 else 'come'}"
        )
        found.append(Cause("priority", f"{many} before it.", facts={"ahead": ahead}))
    yield from found or [Cause("priority", "It waits for the next scheduling pass.")]


def _changes(dispatcher: Dispatcher, lane: Lane, job: Job, now: float) -> Iterator[Change]:
    """For each option, the most with which the job would start now."""
    core, shape = dispatcher.core, job.shape

    def most(option: str, low: int, high: int) -> int | None:
        def starts(value: int) -> bool:
            changed = replace(shape, **{option: float(value) if option == "time" else value})
            if option == "nodes":
                changed = replace(changed, procs=value * (shape.procs // (shape.nodes or 1)))
            return bool(_start_now(dispatcher, _trial_lane(core, job, changed, now), job, now))

        if low > high or not starts(low):
            return None
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if starts(middle) else (low, middle - 1)
        return low

    longest = core.machines.partitions.get(shape.partition)
    ceiling = shape.time or (longest and longest.max_time) or 30 * 86400
    if seconds := most("time", 1, int(ceiling) - 1):
        # The gap shrinks while the user reads this, so a round figure below it serves better.
        seconds = (seconds - 1) // 60 * 60 if seconds > 120 else seconds
        text = f"With a time limit of {units.format_duration(seconds)} it would start now."
        yield Change("time", seconds, text)
    if cpus := most("cpus", 1, shape.cpus - 1):
        each = " for each process" if shape.procs > 1 else ""
        yield Change("cpus", cpus, f"With {counted(cpus, 'CPU')}{each} it would start now.")
    if shape.max_nodes or shape.max_procs or shape.include:
        return
    if shape.nodes and (nodes := most("nodes", 1, shape.nodes - 1)):
        yield Change("nodes", nodes, f"On {counted(nodes, 'node')} it would start now.")
    if not shape.procs_per_node and (procs := most("procs", shape.nodes or 1, shape.procs - 1)):
        noun = "process" if procs == 1 else "processes"
        yield Change("procs", procs, f"With {procs:,} {noun} it would start now.")


class _Replay:
    """Holds only what never changes, or copies: the real scheduler moves on meanwhile."""

    def __init__(
        self,
        core: Core,
        loads: Mapping[str, Load],
        waiting: list[tuple[Job, int, float]],
        job: Job,
        now: float,
    ) -> None:
        self.job, self.now, self.waiting = job, now, waiting
        self.waiting.append((job, 1, core.backlog.due.get(job.id, INFINITY)))
        self.hosts = [
            (h.name, h.hardware, h.open, h.user, h.ends_at) for h in core.machines.named.values()
        ]
        self.loads = dict(loads)
        self.runs = list(core.runs.values())
        self.history = {
            name: (q.decayed, q.decayed_at, q.served, q.jumps_at)
            for name, q in core.tree.queues.items()
        }
        reservations = {n: copy.copy(each) for n, each in core.calendar.reservations.items()}
        policy = replace(core.policy, preemption=PreemptionConfig())
        self.parts = policy, core.predictor, reservations, core.backlog.order
        self.cursor, self.starts = core.placer.cursor, core.tree.starts
        self.jumped = set(core.tree.jumped)

    def _end(self, core: Core, run: Run) -> float:
        """By its limit, or else by the usual runtime of that very request."""
        if run.end < INFINITY:
            return max(run.end, self.now)
        usual = run.start + core.predictor.measured(run.kind.keys)
        return usual if usual >= self.now else INFINITY

    def _copy(self, ends: list[tuple[float, int]]) -> Generator[None, None, Core]:
        now = self.now
        core = Core(*self.parts, now)
        core.hosts_changed, core.placer.cursor = True, self.cursor
        for number, (name, hardware, takes, user, ends_at) in enumerate(self.hosts, 1):
            core.machines.set_node(
                Node(name, hardware, user=user, reachable=takes, ends_at=ends_at)
            )
            core.machines.report_load(name, self.loads.get(name))
            if not number % _STRETCH:
                core.machines.sync()
                yield
        for number, old in enumerate(self.runs, 1):
            job = Job(-number, old.kind.user, old.kind.shape, old.start, queue=old.leaf.name)
            heappush(ends, (self._end(core, core.adopt(job, old.slices, old.start, now)), job.id))
            if not number % _STRETCH:
                core.machines.sync()
                yield
        for number, (job, count, due) in enumerate(self.waiting, 1):
            core.backlog.add(job, count, now, due if due < INFINITY else None)
            if not number % _STRETCH:
                yield
        core.tree.starts += self.starts
        core.tree.jumped = self.jumped
        for name, queue in core.tree.queues.items():
            if name in self.history:
                queue.decayed, queue.decayed_at, queue.served, queue.jumps_at = self.history[name]
        return core

    def play(self) -> Generator[None, None, tuple[float | None, Allocation]]:
        ends: list[tuple[float, int]] = []
        core = yield from self._copy(ends)
        dispatcher, now = Dispatcher(core), self.now
        dispatcher.sweep.most_starts = _STRETCH
        started: list[Job] = []
        found: list[Allocation] = []
        ids = iter(range(-len(self.runs) - 1, -(1 << 62), -1))

        def start(job: Job, slices: Allocation) -> Job:
            if job.id == self.job.id:
                found.append(slices)
            started.append(replace(job, id=next(ids), array_id=job.id if job.array else None))
            return started[-1]

        for _ in range(_MOST_PASSES):
            core.catch_up(now)
            dispatcher.run(now, start)
            if found:
                return now, found[0]
            for job in started:
                heappush(ends, (self._end(core, core.runs[job.id]), job.id))
            started.clear()
            yield
            now = min(ends[0][0] if ends else INFINITY, dispatcher.wake_at)
            if now == INFINITY:
                break
            while ends and ends[0][0] <= now:
                core.vacate(core.runs.pop(heappop(ends)[1]), now)
                if dispatcher.plan:
                    dispatcher.plan.round += 1
        return None, ()
