"""Jobs that can bend: they wait in several partitions, or take a shorter time limit.

A job waits in its first partition itself, and in each of the others as a *stand-in*, a copy with
that partition's shape. So order, backfill and preemption treat each like any job. When one of them
starts, the rest leave the queue. Stand-ins add nothing to the demand of their queue.
"""

import math
from collections.abc import Iterator
from heapq import nsmallest

from msgspec.structs import replace

from headway.model import limits
from headway.model.jobs import STAND_INS, Allocation, Job
from headway.scheduling.backfill.scan import BackfillScan
from headway.scheduling.queues.queue import JobClass, age

_MOST_TRIED = 100  # classes in one pass


def stand_ins(job: Job) -> list[Job]:
    return copies(job)[1:] if len(job.choices) > 1 else []


def copies(job: Job) -> list[Job]:
    """Of a job or a stand-in, the one for each partition."""
    return [
        replace(job, id=job.real_id + place * STAND_INS, shape=shape)
        for place, shape in enumerate(job.choices)
    ]


def limited(job: Job, time: float | None, now: float) -> Job:
    """A copy with the limit that it starts with: `time`, or less if its deadline is nearer."""
    if job.deadline is not None:
        time = min(time or math.inf, max(job.deadline - now, job.shape.least_time or 1))
    return replace(job, shape=replace(job.shape, time=time))


def shortened(scan: BackfillScan) -> Iterator[tuple[JobClass, Allocation, float]]:
    """After a scan, the jobs that fit into what it has left, each with the longest limit that does.

    They take only what no other job could, so a short `min_time` buys no better place in line.
    """
    pending, inventory = scan.state.pending, scan.state.inventory
    pending.bendable = {each: None for each in pending.bendable if each.blocks}
    fitting = (each for each in pending.bendable if each.request.total_cpus <= inventory.free_cpus)
    for job_class in nsmallest(_MOST_TRIED, fitting, key=lambda each: age(each.head)):
        while job_class.blocks and (found := _longest(scan, job_class)):
            running = len(scan.state.running)
            yield job_class, *found
            if len(scan.state.running) == running:  # a limit of its queue was in the way
                break


def _longest(scan: BackfillScan, job_class: JobClass) -> tuple[Allocation, float] | None:
    shape, padding = job_class.user_request.shape, scan.state.policy.scheduler.padding
    low, high = shape.least_time, shape.time or limits.SECONDS
    if not (slices := scan.place_for(job_class, low + padding)):
        return None
    while (middle := math.ceil((low + high) / 2)) <= high and middle > low:
        if longer := scan.place_for(job_class, middle + padding):
            low, slices = middle, longer
        else:
            high = middle - 1
    return slices, float(low)
