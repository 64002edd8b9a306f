"""Why a job waits, when it is expected to start, and with what it would start now."""

import copy
from collections.abc import Generator, Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from headway.model import units
from headway.model.jobs import Allocation, Job, Shape
from headway.model.nodes import Load
from headway.model.text import counted
from headway.scheduling.decisions import Cause, Change, Forecast, PlannedStart
from headway.scheduling.explain import causes
from headway.scheduling.explain.playout import Playout
from headway.scheduling.placement import locality
from headway.scheduling.queues.queue import JobClass, over_limit
from headway.scheduling.queues.serving import LookAhead, precedes
from headway.scheduling.resources.hosts import INFINITY
from headway.scheduling.scheduling_pass import SchedulingPass
from headway.scheduling.state import SchedulerState

_MOST_JOBS = 1000  # of the waiting ones, in the copy
_PLANNED_PASSES = 3000  # a plan is asked for again and again, and some of its jobs may never start


def forecast(
    last: SchedulingPass, loads: Mapping[str, Load], job: Job, now: float, by_limits: bool
) -> Generator[None, None, Forecast]:
    state = last.state
    job = copy.copy(job)
    queued = job.id in state.pending.due
    if overflow := state.pending.overflow_with(job):
        unfit = causes.host_causes(state, _trial_class(state, job, job.shape, now), now)
        message = (
            f"So many different jobs wait that only the first {len(overflow.classes):,} of "
            f"{job.user}'s of this kind are considered. It moves up as those start."
        )
        return Forecast((*unfit, Cause("priority", message)))
    job_class = (
        state.pending.class_of_waiting(job) if queued else _trial_class(state, job, job.shape, now)
    )
    ahead, waiting = _ahead(state, job_class, job, now)
    with last.scan.untouched():
        first = not queued or job.id == job_class.head.id
        if first and (slices := _start_now(last, job_class, job, now)):
            return Forecast((), now, slices)
        found = tuple(_causes(last, job_class, job, ahead, now))
        changes = tuple(_changes(last, job_class, job, now))
    if claims := last.preemptor.claims.get(job.id):
        return Forecast(found, max(now, claims[0].start), claims[0].slices, changes)
    if last.plan.promised and (bookings := last.plan.of(job)):
        booking = bookings[0]
        return Forecast(found, max(now, booking.start), booking.slices, changes)
    if ahead >= _MOST_JOBS or any(cause.code == "budget" for cause in found):
        return Forecast(found, changes=changes)
    playout = Playout(state, loads, waiting, job, now, by_limits)
    yield
    start, slices = yield from playout.play()
    return Forecast(found, start, slices, changes)


def next_starts(
    last: SchedulingPass, loads: Mapping[str, Load], most: int, now: float, by_limits: bool
) -> Generator[None, None, list[PlannedStart]]:
    """What `forecast` would say of each of the first jobs, from one copy of the scheduler."""
    state, plan = last.state, last.plan
    fixed = [
        (claim.job, claim) for claims in last.preemptor.claims.values() for claim in claims[:1]
    ]
    booked = [*fixed, *((job, booking) for _, job, booking in plan if plan.promised)]
    found = [
        PlannedStart(job.real_id, max(now, e.start), e.end if e.end < INFINITY else None, e.slices)
        for job, e in booked
        if e.start < INFINITY
    ]
    waiting = _first_jobs(state, now)[0]
    settled = {job.real_id for job, _ in booked}
    if wanted := {job.real_id for job, *_ in waiting[:most]} - settled:
        final, count, _ = waiting.pop()
        playout = Playout(state, loads, waiting, final, now, by_limits, count)
        yield
        found += (yield from playout.starts_of(wanted, _PLANNED_PASSES)).values()
    return sorted(found, key=lambda each: each.start)


def _trial_class(state: SchedulerState, job: Job, shape: Shape, now: float) -> JobClass:
    """The class that the job would have with this shape. It is in no queue."""
    leaf, user_request = state.tree.leaf(job.queue), state.pending.user_request(job.user, shape)
    job_class = JobClass(job, user_request, leaf, state.tree.accounts(leaf, job.user, shape), now)
    job_class.prediction = state.predicted(user_request, leaf)
    if shape.prefer:
        state.relaxes_at(job_class, now)
    return job_class


def _first_jobs(
    state: SchedulerState, now: float
) -> tuple[list[tuple[Job, int, float]], list[int]]:
    """Copies of them with their counts and due times; and the id at each place of the order."""
    pending, order = state.pending, LookAhead(state.pending, now)
    first: dict[int, Job] = {}
    places = []
    for other, each in islice(order, _MOST_JOBS):
        first[each.id] = each
        order.count(other, other.request.least)
        places.append(each.id)
    waiting = [
        (copy.copy(each), pending.count(each), pending.due[each.id]) for each in first.values()
    ]
    return waiting, places


def _ahead(
    state: SchedulerState, job_class: JobClass, job: Job, now: float
) -> tuple[int, list[tuple[Job, int, float]]]:
    """How many jobs come before it, and the first of the other jobs."""
    waiting, places = _first_jobs(state, now)
    if job.id in places:
        ahead = places.index(job.id)
    else:
        ahead = 0 if job_class.parked is not None else len(places)
        if job.id not in state.pending.due and not _follows_all(state, job_class, job, now):
            ahead = min(ahead, _MOST_JOBS - 1)
    return ahead, [each for each in waiting if each[0].id != job.id]


def _follows_all(state: SchedulerState, job_class: JobClass, job: Job, now: float) -> bool:
    """Whether a job that is not queued would stand behind the first job of its queue."""
    return (
        bool(job_class.leaf.ranked)
        and job_class.leaf.ranked[0][:2] <= state.pending.rank(job_class, job)[:2]
    )


def _start_now(
    last: SchedulingPass, job_class: JobClass, job: Job, now: float
) -> Allocation | None:
    """Where a pass would start it, given the jobs that the last pass found blocked."""
    state, plan = last.state, last.plan
    if over_limit(job_class.accounts, job_class.request.least):
        return None
    before = [
        (other, mask)
        for other, mask in last.scan.blocked
        if other.blocks
        and other.head.id != job.id
        and precedes(state.pending, other, job_class, job, now)
    ]
    trial = last.following(now).scan
    trial.blocked = before
    for _, mask in before:
        trial.claimed |= mask
    if before and trial.depth is not None:
        reach = islice(LookAhead(state.pending, now, tasks=False), min(trial.depth + 1, _MOST_JOBS))
        ids = [each.id for _, each in reach]
        if len(ids) > trial.depth and job.id not in ids:
            return None
    own = plan.of(job)[:1]
    for booking in own:
        state.timeline.unplan(booking)
    slices = trial.find(job_class, job)
    for booking in own:
        state.timeline.plan(booking)
    return (
        None
        if slices and over_limit(job_class.accounts, state.inventory.parts(slices)[1])
        else slices
    )


def _causes(
    last: SchedulingPass, job_class: JobClass, job: Job, ahead: int, now: float
) -> Iterator[Cause]:
    state, request = last.state, job_class.request
    if claims := last.preemptor.claims.get(job.id):
        message = "Other jobs are being preempted for it, and have until {at} to stop."
        yield Cause("preempting", message, claims[0].start)
        return
    found = []
    for account in job_class.accounts:
        if over := over_limit((account,), request.least):
            found.append(causes.limit_cause(state, *over, request.least))
    unfit = list(causes.host_causes(state, job_class, now))
    found += unfit
    mask = state.usable(job_class, job_class.limit, now)
    slices = None if unfit else state.placer.place(request, mask, most=request.procs)
    if (
        slices
        and not found
        and (over := over_limit(job_class.accounts, state.inventory.parts(slices)[1]))
    ):
        found.append(causes.limit_cause(state, *over, state.inventory.parts(slices)[1]))
    if not (unfit or slices):
        found.append(causes.resource_cause(state, request, mask, now))
        closed = state.placer.mask(request) & ~mask
        if closed and state.placer.place(request, mask | closed, most=request.procs):
            found.append(causes.reservation_cause(state, job_class, closed, now))
    if request.shape.prefer and job_class.level < locality.ANY:
        at = state.relaxes_at(copy.copy(job_class), now)
        wanted = "node" if job_class.level == locality.NODE else "rack"
        if at is not None:
            found.append(
                Cause("locality", f"It holds out for a {wanted} that it prefers until {{at}}.", at)
            )
    if (
        slices
        and not found
        and (cause := causes.delay_cause(last, slices, now + job_class.limit, job))
    ):
        found.append(cause)
    if cause := causes.share_cause(state, job_class.leaf):
        found.append(cause)
    if ahead and (
        job.id in state.pending.due or _follows_all(state, job_class, job, now) or not found
    ):
        many = (
            f"At least {ahead:,} jobs come"
            if ahead >= _MOST_JOBS
            else f"{counted(ahead, 'job')} {'comes' if ahead == 1 else 'come'}"
        )
        found.append(Cause("priority", f"{many} before it.", facts={"ahead": ahead}))
    yield from found or [Cause("priority", "It waits for the next scheduling pass.")]


def _changes(last: SchedulingPass, job_class: JobClass, job: Job, now: float) -> Iterator[Change]:
    """For each option, the most with which the job would start now."""
    state, shape = last.state, job.shape

    def most(option: str, low: int, high: int) -> int | None:
        def starts(value: int) -> bool:
            changed = replace(shape, **{option: float(value) if option == "time" else value})
            if option == "nodes":
                changed = replace(changed, procs=value * (shape.procs // (shape.nodes or 1)))
            return bool(_start_now(last, _trial_class(state, job, changed, now), job, now))

        if low > high or not starts(low):
            return None
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if starts(middle) else (low, middle - 1)
        return low

    longest = state.inventory.partitions.get(shape.partition)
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
