"""Suspend and resume. A suspended job's processes are stopped, and its time limit with them.

It lends its CPUs and keeps all else. To resume, it first books them again, so that no further job
takes them, and goes on when those that borrowed them have ended.
"""

from signal import SIGCONT, SIGSTOP

from msgspec.structs import replace

from headway.cluster.jobs import prefetch, queueing, runs, signals
from headway.cluster.state import Cluster
from headway.model.errors import Refused
from headway.model.jobs import Job, State, Suspension


def check(cluster: Cluster, job: Job) -> None:
    """Raises unless this job or task can be suspended now."""
    if job.state not in (State.RUNNING, State.SUSPENDED):
        raise Refused(f"Job {job.label} is not running.", code="not-running")
    attempt = job.attempts[-1]
    if attempt.outcome:
        raise Refused(f"Job {job.label} is being stopped.", code="not-running")
    if attempt.slot in cluster.slots and cluster.slots[attempt.slot].prefetched:
        message = f"Short tasks are queued behind job {job.label}."
        raise Refused(message, "Try again in a second.", "short-task")
    programs = [job.program, *(step.program for step in cluster.steps.get(job.id, {}).values())]
    if cluster.config.containers.runtime == "docker" and any(each.image for each in programs):
        message = f"Job {job.label} runs under Docker, whose containers Headway cannot stop."
        raise Refused(message, "Requeue or cancel it instead.", "cannot-suspend")
    if old := next((name for name in attempt.live if cluster.nodes[name].outdated), None):
        message = f"Job {job.label} runs on {old}, where Headway is older."
        raise Refused(message, "Upgrade this node first.", "node-outdated")


def suspend(cluster: Cluster, job: Job, message: str, lent_to: int | None = None) -> None:
    """One that is suspended already now stays so until it is resumed."""
    attempt = job.attempts[-1]
    since = attempt.suspension.since if attempt.suspension else cluster.now
    attempt.suspension = Suspension(since, message, lent_to)
    cluster.out.jobs[job.id] = job
    if job.state is State.RUNNING:
        cluster.suspended[job.id] = job
        queueing.set_state(cluster, job, State.SUSPENDED)
        if slot := cluster.slots.get(attempt.slot):
            prefetch.recall(cluster, slot)
        runs.retime(cluster, job)
        signals.send(cluster, job, attempt, SIGSTOP, "all", lends=True)
    cluster.scheduler.adopt(job, cluster.now)


def resume(cluster: Cluster, job: Job) -> None:
    """`review` does the rest."""
    attempt = job.attempts[-1]
    assert attempt.suspension is not None
    attempt.suspension = replace(attempt.suspension, resuming=True)
    cluster.out.jobs[job.id] = job
    cluster.scheduler.adopt(job, cluster.now)


def review(cluster: Cluster) -> None:
    """Before each pass, so that suspended jobs come before waiting ones. The oldest goes first."""
    for job in sorted(cluster.suspended.values(), key=lambda job: job.id):
        attempt = job.attempts[-1]
        assert attempt.suspension is not None
        if attempt.outcome:
            continue
        lent_to = attempt.suspension.lent_to
        if not attempt.suspension.resuming and lent_to and _is_due(cluster, job, lent_to):
            resume(cluster, job)
        if attempt.suspension.resuming and not (
            crowded_nodes(cluster, job) or cluster.scheduler.gate_in_the_way(job, cluster.suspended)
        ):
            runs.end_suspension(cluster, job, cluster.now)
            queueing.set_state(cluster, job, State.RUNNING)
            cluster.scheduler.adopt(job, cluster.now)
            signals.send(cluster, job, attempt, SIGCONT, "all", lends=False)
            runs.retime(cluster, job)
            for number in cluster.steps.get(job.id, ()):  # their clients could not renew
                cluster.attach(("step", job.id, number))


def crowded_nodes(cluster: Cluster, job: Job) -> list[str]:
    """Those on which running jobs leave too few CPUs for it."""
    crowded = []
    for own in job.attempts[-1].slices:
        # A job keeps its booking on a node that it has left, until it has ended on all.
        used = cluster.scheduler.cpus_in_use(own.node) if own.node in cluster.nodes else 0
        if used and used + own.cpus > cluster.nodes[own.node].hardware.cpus:
            crowded.append(own.node)
    return crowded


def _is_due(cluster: Cluster, job: Job, claimant: int) -> bool:
    """Whether a preempted job has no reason left to stand back."""
    if cluster.scheduler.has_claims(claimant):
        return False
    there = (other for name in job.attempts[-1].live for other in cluster.on_node[name].values())
    is_gone = all(claimant not in (other.id, other.array_id) for other in there)
    return is_gone or not crowded_nodes(cluster, job)
