"""A Headway cluster's own jobs, from the views that its controller lists with their records."""

from collections.abc import Iterable
from typing import Any

import msgspec

from headway.model.jobs import LIVE, Job
from headway.simulation.trace import NativeJob, Trace, unusable

_SHORTEST = 0.001  # seconds


def read(views: Iterable[dict[str, Any]]) -> Trace:
    trace = Trace(name="history")
    for view in views:
        job = msgspec.convert(view["record"], Job)
        if job.array is not None:
            continue  # its tasks are listed too
        if job.state in LIVE:
            trace.skipped["not-ended"] += 1
        elif not job.attempts:
            trace.skipped["never-started"] += 1
        else:
            trace.jobs.append(_replayed(job))
    if not trace.jobs:
        raise unusable("No job has run to its end in that time.", "Give a longer one.")
    return trace


def _replayed(job: Job) -> NativeJob:
    attempt = job.attempts[-1]
    return NativeJob(
        min(max(job.submitted_at, job.begin or 0), job.attempts[0].started_at),
        max((attempt.ended_at or 0) - attempt.started_at, _SHORTEST),
        sum(each.cpus for each in attempt.slices),
        job.shape.time,
        job.user,
        job.label,
        queue=job.queue,
        partition=job.shape.partition,
        priority=job.priority,
        shape=job.shape,
        preemptible=job.rules.preemptible and job.rules.rerun and not job.rules.attached,
    )
