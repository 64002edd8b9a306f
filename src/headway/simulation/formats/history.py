"""A Headway cluster's own jobs, from the views that its controller lists with their records."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec

from headway.model.jobs import LIVE, Job
from headway.protocol.typed.views import JobView
from headway.simulation.trace import NativeJob, Trace, unusable

_SHORTEST = 0.001  # seconds


def read(views: Iterable[JobView]) -> Trace:
    trace = Trace(name="history")
    caps: dict[int, int] = {}
    tasks: dict[int, list[Job]] = {}
    ran: list[Job] = []
    ends: dict[tuple[int, int | None], float] = {}
    for view in views:
        job = msgspec.convert(view["record"], Job)
        ends[job.array_id or job.id, job.index] = job.ended_at or 0
        if job.array is not None:
            if job.array.cap:
                caps[job.id] = job.array.cap
        elif job.state in LIVE:
            trace.skipped["not-ended"] += 1
        elif not job.attempts:
            trace.skipped["never-started"] += 1
        else:
            ran.append(job)
            if job.array_id is not None:
                tasks.setdefault(job.array_id, []).append(job)
    ready = {k: at for array, cap in caps.items() for k, at in _turns(tasks.get(array, []), cap)}
    for job in ran:  # until its dependencies were met, it was not waiting for the scheduler either
        met = [
            ends.get((each.job, each.index), 0) for each in job.settled if each.kind != "started"
        ]
        if met:
            ready[job.id] = max(ready.get(job.id, 0), (min if job.after_any else max)(met))
    trace.jobs = [_replayed(job, ready.get(job.id, 0)) for job in sorted(ran, key=attrgetter("id"))]
    if not trace.jobs:
        raise unusable("No job has run to its end in that time.", "Give a longer one.")
    return trace


def _turns(tasks: list[Job], cap: int) -> Iterator[tuple[int, float]]:
    """When the cap let each task go. Until then it was not waiting for the scheduler."""
    by_start = sorted(tasks, key=lambda task: task.attempts[0].started_at)
    ends = sorted(task.ended_at or 0 for task in tasks)
    return zip((task.id for task in by_start[cap:]), ends, strict=False)


def _replayed(job: Job, ready_at: float) -> NativeJob:
    attempt, choices = job.attempts[-1], job.choices or (job.shape,)
    return NativeJob(
        min(max(job.submitted_at, job.begin or 0, ready_at), job.attempts[0].started_at),
        max((attempt.ended_at or 0) - attempt.started_at, _SHORTEST),
        sum(each.cpus for each in attempt.slices),
        choices[0].time,
        job.user,
        job.label,
        queue=job.queue,
        partition=",".join(each.partition for each in choices),
        priority=job.priority,
        project=job.shape.project,
        service_class=job.shape.service_class,
        shape=choices[0],
        preemptible=job.rules.preemptible and job.rules.rerun and not job.rules.attached,
        started_at=attempt.started_at,
    )
