"""Keep long jobs from taking the room that a wide job will need when it is overdue.

Small jobs go before a wide one until then. If a long one among them could start, the wide job
would have to wait for its end as well.
"""

from headway.model.jobs import Job
from headway.scheduling.backfill.shadow import Shadow, renew
from headway.scheduling.placement.placer import View, least_of
from headway.scheduling.queues.queue import JobClass, over_limit
from headway.scheduling.resources.hosts import INFINITY, Host
from headway.scheduling.state import SchedulerState

MOST_TRIED = 8  # wide classes, in search of one that could start


def guarded(state: SchedulerState, now: float) -> tuple[JobClass, int] | None:
    """The wide class with the oldest job, and its hosts. One that floods has no claim."""
    for job_class in state.pending.wide[:MOST_TRIED]:
        if over_limit(job_class.accounts, job_class.request.least):
            continue
        if state.tree.order_among(job_class.leaf).floods(job_class.leaf):
            continue
        mask = state.usable(job_class, job_class.limit, now)
        if mask and state.placer.possible(job_class.request, mask):
            return job_class, mask
    return None


def booking(state: SchedulerState, job_class: JobClass, mask: int, now: float) -> Shadow | None:
    """The earliest room for it, by time limits, from when it is overdue."""
    earliest = max(now, job_class.due[0])
    shadow = renew(state, job_class, job_class.safeguard, mask, False, earliest, now)
    job_class.safeguard = shadow
    return shadow


def beside(
    state: SchedulerState, job_class: JobClass, job: Job, end: float, view: View, now: float
) -> View | None:
    """What a job that ends then may take of `view`. None is all, as for one without a limit."""
    if end == INFINITY or not (found := guarded(state, now)):
        return None
    wide, mask = found
    if job.real_id <= wide.head.real_id or (
        job_class.leaf is wide.leaf and job.priority > wide.head.priority
    ):
        return None
    if end <= wide.due[0] or not (shadow := booking(state, wide, mask, now)) or end <= shadow.start:
        return None

    def spare(host: Host) -> list[int]:
        return least_of(view(host), shadow.spare(host)) if host in shadow.needs else view(host)

    return spare
