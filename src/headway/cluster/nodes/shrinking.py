"""A running job gives nodes back. Each is free once the job's processes there are gone."""

from msgspec.structs import replace

from headway.cluster.jobs import barriers, runs
from headway.cluster.site import charging
from headway.cluster.state import Cluster, part_of
from headway.model import limits
from headway.model.errors import Refused
from headway.model.fields import in_parts
from headway.model.jobs import Attempt, Job, State
from headway.protocol.link import Ended, Stop


def to_drop(job: Job, count: int | None, kept: tuple[str, ...] | None) -> list[str]:
    attempt = job.attempts[-1]
    own = [name for name in attempt.live if name not in attempt.leaving]
    staying = list(kept or own)[:count]
    if len(staying) < (count or 0) or not set(staying) <= set(own):
        raise Refused(
            f"Job {job.label} is running, so it can only give nodes back.", code="already-running"
        )
    if len(staying) < len(own) and not _can_lose(job, attempt):
        hint = "A script can, or an allocation; but not ranks, or a job that is suspended."
        raise Refused(f"Job {job.label} cannot do without a node.", hint, "already-running")
    if any(0 < len(part.intersection(staying)) < len(part) for part in _parts(job, attempt)):
        raise Refused(f"Job {job.label} can only give whole parts back.", code="already-running")
    if attempt.slices[0].node not in staying:
        raise Refused(f"Job {job.label} must keep its first node.", code="already-running")
    return [name for name in own if name not in staying]


def _can_lose(job: Job, attempt: Attempt) -> bool:
    is_whole = job.program.runs == "per-process"
    return job.state is State.RUNNING and not (is_whole or attempt.outcome)


def _parts(job: Job, attempt: Attempt) -> list[set[str]]:
    """The nodes that each has now."""
    places = in_parts([each.procs for each in attempt.slices], runs.part_sizes(job, attempt))
    return [{attempt.slices[at].node for at in part} for part in places]


def begin(cluster: Cluster, job: Job, nodes: list[str]) -> None:
    attempt = job.attempts[-1]
    attempt.leaving, cluster.out.jobs[job.id] = (*attempt.leaving, *nodes), job
    for name in nodes:
        cluster.out.orders[name].append(Stop(part_of(job, attempt)))


def goes_on_without(job: Job, attempt: Attempt, node: str, end: Ended) -> bool:
    if node == attempt.slices[0].node or attempt.slices[0].node not in attempt.live:
        return False
    is_lost = job.rules.outlives_nodes and end.how in ("lost", "lease") and _can_lose(job, attempt)
    return (is_lost and not job.shape.parts) or node in attempt.leaving


def on_left(cluster: Cluster, job: Job, node: str, end: Ended) -> None:
    attempt = job.attempts[-1]
    cluster.scheduler.release(job, cluster.now, learn=False)
    attempt.part_sizes = tuple(
        sum(each.procs for each in attempt.slices if each.node in part and each.node != node)
        for part in _parts(job, attempt)
    )
    attempt.shed += tuple((each, cluster.now) for each in attempt.slices if each.node == node)
    attempt.slices = tuple(each for each in attempt.slices if each.node != node)
    attempt.live = tuple(name for name in attempt.live if name != node)
    attempt.leaving = tuple(name for name in attempt.leaving if name != node)
    if 0 < end.cpu_seconds < limits.AMOUNT:
        attempt.cpu_seconds += end.cpu_seconds
    is_meant = not job.rules.outlives_nodes or end.how == "stopped"
    if is_meant and not job.shape.parts:  # then it would run again as it is now
        job.shape = replace(
            job.shape,
            procs=sum(each.procs for each in attempt.slices),
            nodes=len(attempt.slices),
            max_nodes=None,
            max_procs=None,
            include=tuple(name for name in job.shape.include if name != node),
        )
    cluster.scheduler.adopt(job, cluster.now)
    if job.shape.project:
        charging.give_back(cluster, job)
        charging.keep(cluster, job, attempt)
    barriers.on_node_done(cluster, end.part, attempt, node)
