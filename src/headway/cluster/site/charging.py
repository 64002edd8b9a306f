"""Keep the most that an attempt can cost while it runs, and charge what it used when it ends.

A charge is stored in the same commit as that end, so no crash can lose it or repeat it.
"""

from headway.cluster.state import Cluster
from headway.model import limits
from headway.model.errors import Refused
from headway.model.jobs import STARTED, Allocation, Attempt, Job, Shape
from headway.model.site import periods
from headway.scheduling.resources.amounts import CPUS, GPUS, MEMORY, Use
from headway.scheduling.site.budgets import Cost, spelt


def _held(slices: Allocation) -> Use:
    cpus = memory = gpus = 0
    for each in slices:
        cpus, memory = cpus + each.cpus, memory + each.memory
        for _, share in each.gpus:
            gpus += share
    return (CPUS, cpus), (MEMORY, memory), (GPUS, gpus)


def _longest(cluster: Cluster, shape: Shape, attempt: Attempt) -> float | None:
    """The most seconds that it can be charged for. Its grace after the time limit is free."""
    if shape.time is None or attempt.longest_limit >= limits.SECONDS:
        return None
    return max(shape.time, attempt.longest_limit) + cluster.config.scheduler.padding


def _most(cluster: Cluster, shape: Shape, attempt: Attempt) -> Cost:
    seconds = _longest(cluster, shape, attempt) or 0
    return _cost(cluster, shape, attempt, seconds)


def _cost(cluster: Cluster, shape: Shape, attempt: Attempt, seconds: float) -> Cost:
    """A node that it has given back counts until then."""
    price = cluster.scheduler.budgets.cost
    cost = price(shape, _held(attempt.slices), seconds)
    for held, at in attempt.shed:
        more = price(shape, _held((held,)), min(seconds, max(0.0, at - attempt.started_at)))
        cost = cost[0] + more[0], cost[1] + more[1], cost[2] + more[2]
    return cost


def keep(cluster: Cluster, job: Job, attempt: Attempt) -> None:
    cost = cluster.kept[job.id] = _most(cluster, job.shape, attempt)
    for balance in cluster.scheduler.budgets.chains.get(job.shape.project, ()):
        kept = balance.kept
        balance.kept = [kept[0] + cost[0], kept[1] + cost[1], kept[2] + cost[2]]


def give_back(cluster: Cluster, job: Job) -> None:
    cost, budgets = cluster.kept.pop(job.id), cluster.scheduler.budgets
    for balance in budgets.chains.get(job.shape.project, ()):
        kept = balance.kept
        balance.kept = [kept[0] - cost[0], kept[1] - cost[1], kept[2] - cost[2]]
        budgets.risen[balance.project] = None
    cluster.scheduler.note_balances()


def charge(cluster: Cluster, job: Job, attempt: Attempt) -> None:
    """Time in suspension is free, and so is that after a lost node was last heard."""
    assert attempt.ended_at is not None and attempt.outcome is not None
    give_back(cluster, job)
    seconds, cause = attempt.ended_at - attempt.started_at - attempt.paused, attempt.outcome.cause
    if cause == "node-fault":
        return
    if cause == "node-lost":
        heard_at = min(cluster.heard_at(each.node) for each in attempt.slices)
        seconds = min(seconds, heard_at - attempt.started_at)
    seconds = max(0.0, min(seconds, _longest(cluster, job.shape, attempt) or seconds))
    budgets = cluster.scheduler.budgets
    attempt.charged = _cost(cluster, job.shape, attempt, seconds)
    turn(cluster)
    for balance in budgets.chains.get(job.shape.project, ()):
        balance.spending.add(attempt.charged, attempt.started_at, attempt.ended_at)
        cluster.out.spending[balance.project] = balance.spending


def turn(cluster: Cluster) -> None:
    """Renew the budgets whose period is over."""
    budgets = cluster.scheduler.budgets
    if cluster.now >= (budgets.day + 1) * periods.DAY:
        budgets.turn_to(periods.day_of(cluster.now))
        cluster.scheduler.note_balances()


def next_turn(cluster: Cluster) -> float:
    return (cluster.scheduler.budgets.day + 1.0) * periods.DAY


def keep_afresh(cluster: Cluster) -> None:
    """After a start, or a change of prices or parents."""
    cluster.kept.clear()
    for balance in cluster.scheduler.budgets.balances.values():
        balance.kept = [0, 0, 0]
    for jobs in cluster.on_node.values() if cluster.config.projects else ():
        for job in jobs.values():
            if job.shape.project and job.id not in cluster.kept:
                keep(cluster, job, job.attempts[-1] if job.state in STARTED else _assigned(job))


def _assigned(job: Job) -> Attempt:
    assert job.assigned is not None
    return job.assigned


def check_longer(cluster: Cluster, job: Job, shape: Shape) -> None:
    """Refuse a running job more time than its project can pay for."""
    before, attempt = cluster.kept[job.id], job.attempts[-1]
    more = [new - old for new, old in zip(_most(cluster, shape, attempt), before, strict=True)]
    for balance in cluster.scheduler.budgets.chains.get(shape.project, ()):
        if balance.caps and job.shape.time and not shape.time:
            message = f"Job {job.label} needs a time limit: project {balance.project} has a budget."
            raise Refused(message, code="over-budget")
        if (measure := balance.lacks([max(0, each) for each in more])) is not None:
            raise Refused(
                f"That could cost {spelt(measure, more[measure])} more, and project "
                f"{balance.project} has {spelt(measure, max(0, balance.left(measure)))} left.",
                "Raise its budget first.",
                "over-budget",
            )


def retime(cluster: Cluster, job: Job, before: Shape) -> None:
    """A shorter limit frees nothing yet: it may be too late for it, or its node may not hear."""
    attempt = job.attempts[-1]
    attempt.longest_limit = max(attempt.longest_limit, before.time or limits.SECONDS)
    give_back(cluster, job)
    keep(cluster, job, attempt)
