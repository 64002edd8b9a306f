"""Give a job more memory or time, as far as a node and its limits allow."""

import math
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from headway.cluster.nodes import vacancies
from headway.cluster.state import Cluster
from headway.model import limits
from headway.model.errors import Refused
from headway.model.jobs import Attempt, Job, Need, Rules, Shape

Resource = Literal["memory", "time"]

OF_CAUSE: dict[str, Resource] = {"out-of-memory": "memory", "timeout": "time"}
MOST_AUTOMATIC = 10  # times that an estimate may turn out too low
_AUTOMATIC_FACTOR = 2.0
_UNITS = {"memory": limits.MIB, "time": 1}


def factor(rules: Rules, resource: Resource) -> float:
    given = rules.grow_memory if resource == "memory" else rules.grow_time
    return _AUTOMATIC_FACTOR if given == 1 and resource in rules.auto else given


def with_amount(shape: Shape, resource: Resource, amount: float) -> Shape:
    """Memory stays per process, CPU or job, if it was so. Otherwise it is for each node."""
    if resource == "time":
        return replace(shape, time=float(amount))
    memory = next(
        (need for need in shape.needs if need.name == "memory"), Need("memory", 0, "node")
    )
    others = (need for need in shape.needs if need is not memory)
    return replace(shape, needs=(*others, replace(memory, amount=int(amount))))


def amount_of(shape: Shape, resource: Resource) -> float:
    if resource == "time":
        return shape.time or 0
    return next((need.amount for need in shape.needs if need.name == "memory"), 0)


def grow(cluster: Cluster, job: Job, attempt: Attempt, resource: Resource) -> bool:
    """After an attempt that ran out of it. False if the job can have no more than it had."""
    booked = max(each.memory for each in attempt.slices)  # if it asked for none

    def had(shape: Shape) -> float:
        return amount_of(shape, resource) or (booked if resource == "memory" else 0)

    times = factor(job.rules, resource)
    has_grown = raise_to(cluster, job, resource, lambda shape: (had(shape), had(shape) * times))
    if has_grown and cluster.config.rules.file:
        job.rules = replace(job.rules, unjudged=True)
        cluster.unjudged.add(job.id)
    return has_grown


def raise_to(
    cluster: Cluster, job: Job, resource: Resource, bounds: Callable[[Shape], tuple[float, float]]
) -> bool:
    """`bounds` gives what a shape has and what it should get. The job must not be queued."""
    before = job.choices or (job.shape,)
    after = tuple(_largest(cluster, job, each, resource, *bounds(each)) for each in before)
    job.shape, job.choices = after[0], after if job.choices else ()
    return after != before


def _largest(
    cluster: Cluster, job: Job, shape: Shape, resource: Resource, had: float, wanted: float
) -> Shape:
    def allowed(units: int) -> bool:
        larger = with_amount(shape, resource, units * unit)
        try:
            vacancies.check_time(cluster, job.user, larger)
        except Refused:
            return False
        return cluster.scheduler.could_run(job.user, job.queue, larger, cluster.now)

    unit = _UNITS[resource]
    most = limits.SECONDS if resource == "time" else limits.AMOUNT
    low, high = int(had // unit), math.ceil(min(wanted, most) / unit)
    if shape.parts or high <= low:
        return shape
    if allowed(high):
        low = high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if allowed(middle) else (low, middle)
    return with_amount(shape, resource, low * unit) if low * unit > had else shape
