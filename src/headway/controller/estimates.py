"""`--memory auto` and `--time auto`: ask for what this user's jobs of the same name needed."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from headway.cluster import growth
from headway.cluster.growth import Resource
from headway.controller.context import Context
from headway.controller.store.schema import jobs
from headway.model.errors import Invalid, Refused
from headway.model.jobs import Job, Shape
from headway.model.limits import MIB
from headway.protocol.requests import Submission

_LOOKED_AT = 5000  # of the user's latest ended jobs
_COMPARED = 20
_UNKNOWN = {"memory": 1024 * MIB, "time": 3600}  # if there is no earlier job
_LEAST = {"memory": 64 * MIB, "time": 60}
_MARGINS = {"memory": 1.25, "time": 1.5}
_TOO_MUCH = ("never-fits", "over-limit", "over-time-limit", "over-budget")

_LATEST = (
    sa.select(jobs.c.id, jobs.c.name, jobs.c.state, jobs.c.ended_at)
    .where(jobs.c.owner == sa.bindparam("user"), jobs.c.ended_at.is_not(None))
    .order_by(jobs.c.ended_at.desc())
    .limit(_LOOKED_AT)
    .subquery()
)
_ALIKE = sa.select(jobs.c.record).where(
    jobs.c.id.in_(
        sa.select(_LATEST.c.id)
        .where(_LATEST.c.name == sa.bindparam("name"), _LATEST.c.state == "completed")
        .order_by(_LATEST.c.ended_at.desc())
        .limit(_COMPARED)
    )
)


def _estimates(context: Context, name: str) -> dict[str, int]:
    rows = context.state.store.database.rows(_ALIKE, user=context.user, name=name)
    earlier = (msgspec.json.decode(row[0], type=Job) for row in rows)
    if not (attempts := [job.attempts[-1] for job in earlier if job.attempts]):
        return _UNKNOWN
    used = {
        "memory": max(each.peak_memory for each in attempts),
        "time": max((each.ended_at or 0) - each.started_at - each.paused for each in attempts),
    }
    steps = {key: math.ceil(_MARGINS[key] * used[key] / _LEAST[key]) or 1 for key in used}
    return {key: count * _LEAST[key] for key, count in steps.items()}


def filled(context: Context, submissions: Sequence[Submission]) -> Sequence[Submission]:
    """Before the site's rule sees them. The answer stays the same while the request waits."""
    if not any(each.rules.auto for each in submissions):
        return submissions
    if "estimated" not in context.memo:
        of_name = cache(partial(_estimates, context))
        context.memo["estimated"] = [_filled(each, of_name) for each in submissions]
    found: list[Submission] = context.memo["estimated"]
    return found


def _filled(asked: Submission, of_name: Callable[[str], dict[str, int]]) -> Submission:
    if asked.rules.auto and asked.shape.parts:
        raise Invalid("A job of several parts cannot ask for auto.", code="bad-option")
    shape = asked.shape
    for resource in asked.rules.auto:
        amount = max(of_name(asked.name)[resource], _least(asked, resource))
        shape = growth.with_amount(shape, resource, amount)
    return replace(asked, shape=shape)


def _least(asked: Submission, resource: Resource) -> float:
    return MIB if resource == "memory" else asked.shape.min_time or 1


def fitted(context: Context, asked: Submission, prepare: Callable[[Submission], Job]) -> Job:
    """An estimate that a node or a limit does not allow is cut down to what it does."""
    try:
        return prepare(asked)
    except Refused as error:
        if error.code not in _TOO_MUCH:
            raise
    small = asked.shape
    for resource in asked.rules.auto:
        small = growth.with_amount(small, resource, _least(asked, resource))
    job = prepare(replace(asked, shape=small))
    for resource in asked.rules.auto:
        bounds = _least(asked, resource), growth.amount_of(asked.shape, resource)
        growth.raise_to(context.cluster, job, resource, partial(_same, bounds))
    return job


def _same(bounds: tuple[float, float], shape: Shape) -> tuple[float, float]:
    return bounds
