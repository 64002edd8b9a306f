"""Why a job waits. These handlers yield between stretches of work, so that dispatch goes on."""

import math
from collections.abc import Generator

from msgspec.structs import replace

from headway.cluster.jobs import queueing, suspension
from headway.cluster.state import Cluster
from headway.controller.context import Context
from headway.controller.handlers import mending, submit
from headway.controller.rules import ruling
from headway.controller.views import jobs as views
from headway.controller.views import privacy
from headway.model import hostlist
from headway.model.jobs import LIVE, Job, State
from headway.model.text import counted
from headway.protocol.requests import DryRun, Plan, Resubmit, Why
from headway.scheduling.decisions import Cause, Forecast

_MOST_CARDS = 8
_MOST_PLANNED = 50  # jobs, beside those that have been promised a start
_VERBS = {"ok": "complete", "any": "end", "failed": "fail", "started": "start", "alone": "end"}


def why(context: Context, request: Why) -> Generator[None, None, object]:
    job = context.state.find(request.job)
    head = {"id": job.id, "label": job.label, "state": job.state}
    if job.state is State.SUSPENDED:
        return head | _view(Forecast(), [_suspension_cause(context.cluster, job)])
    if not _waits(job):
        return head | _view(Forecast(), [])
    live = context.cluster.jobs[job.id]  # the array, for a task that has no record
    return head | (yield from _explain(context, live, request.latest))


def dry_run(context: Context, request: DryRun) -> Generator[None, None, object]:
    given, blobs = request.job, request.blobs
    if request.like:
        given, blobs = mending.like(
            context, Resubmit(request.like, given, request.variables, blobs)
        )
    known = submit.referents(context, given.after)
    ((asked, note),) = ruling.on_submit(context, [given], blobs)
    job = submit.prepare(context, asked, submit.Blobs(blobs), known)
    job.id = context.cluster.last_job + 1
    job.after = tuple(d for d in job.after if d in known and known[d][0].state in LIVE)
    head = {
        "queue": job.queue,
        "partition": ",".join(job.partitions),
        "notes": [note][: bool(note)],
    }
    return head | (yield from _explain(context, job, latest=True))


def _explain(context: Context, job: Job, latest: bool) -> Generator[None, None, dict[str, object]]:
    cluster = context.cluster
    causes = _own_causes(cluster, job)
    if job.assigned is not None:
        node = job.assigned.slices[0].node
        causes.append(Cause("resources", f"It is next in line for a busy slot on {node}."))
        soon = Forecast(start=cluster.now, slices=job.assigned.slices)
        return _view(soon, causes, soon.start if latest else None)
    if queueing.is_paused(cluster, job):
        message = f"Partition {','.join(job.partitions)} starts no jobs until an operator opens it."
        return _view(Forecast(), [*causes, Cause("partition-paused", message)])
    # Only a time to begin has a known end; no smaller request would get past any of the others.
    can_be_told = [cause.code for cause in causes] in ([], ["begin"])
    forecast = yield from cluster.scheduler.forecast(job, cluster.now)
    by_limits = forecast.start
    if latest and can_be_told and forecast.causes and by_limits is not None and _waits(job):
        by_limits = (yield from cluster.scheduler.forecast(job, cluster.now, True)).start
    if not context.sees_all:
        forecast = replace(forecast, causes=tuple(map(privacy.public_cause, forecast.causes)))
    if causes:
        timed = can_be_told and forecast.start is not None
        start = max(forecast.start or 0, job.begin or 0) if timed else None
        forecast = Forecast(forecast.causes, start, forecast.slices)
    elif forecast.causes:
        causes = _node_causes(cluster, job)
    return _view(forecast, causes, _latest(forecast.start, by_limits) if latest else None)


def _waits(job: Job) -> bool:
    return job.state is State.PENDING or (job.array is not None and bool(job.array.waiting))


def _own_causes(cluster: Cluster, job: Job) -> list[Cause]:
    """Those that keep it out of the scheduler's queue."""
    causes = []
    if job.held and job.fault:
        message = f"It has been held. {job.fault} It is tried again once it is released."
        causes.append(Cause("held", message, facts={"fault": job.fault, "remedy": "release"}))
    elif job.locked:
        message = "It is held, and only an operator can release it."
        causes.append(Cause("held", message, facts={"locked": True}))
    elif job.held:
        causes.append(
            Cause("held", "It is held until it is released.", facts={"remedy": "release"})
        )
    if job.rules.unjudged:
        causes.append(Cause("submit-rule", "The site's submit rule is judging its new size."))
    if job.stranded:
        causes.append(Cause("dependency-never-met", "Its dependencies can no longer be met."))
    after = cluster.watchers.unmet(job)
    for each in after[:20]:
        label = views.dependency_text(each).partition(":")[2]
        what = (
            f"job {label} to {_VERBS[each.kind]}"
            if each.kind in _VERBS
            else f"the tasks of {label}"
        )
        causes.append(Cause("dependency", f"It waits for {what}.", facts={"job": each.job}))
    if len(after) > 20:
        causes.append(Cause("dependency", f"It waits for {len(after) - 20} more jobs."))
    if job.begin is not None and job.begin > cluster.now:
        causes.append(Cause("begin", "It may not begin before {at}.", job.begin))
    array = cluster.jobs.get(job.array_id or job.id)
    if (
        array
        and array.array
        and (cap := array.array.cap)
        and queueing.is_at_cap(cluster, array.id)
        and job.id not in cluster.tasks[array.id].active
    ):
        causes.append(Cause("array-cap", f"The array may run {counted(cap, 'task')} at a time."))
    return causes


def _suspension_cause(cluster: Cluster, job: Job) -> Cause:
    found = job.attempts[-1].suspension
    assert found is not None
    if found.resuming and (gate := cluster.scheduler.gate_in_the_way(job, cluster.suspended)):
        return Cause("suspended", f"{found.message} It resumes when {gate} has room for its CPUs.")
    if found.resuming or found.lent_to:
        nodes = hostlist.fold(suspension.crowded_nodes(cluster, job) or job.attempts[-1].live)
        message = f"{found.message} It resumes when its CPUs on {nodes} are free again."
        return Cause("suspended", message, facts={"nodes": nodes})
    return Cause(
        "suspended",
        f"{found.message} It goes on once an operator resumes it.",
        facts={"remedy": "resume"},
    )


def _node_causes(cluster: Cluster, job: Job) -> list[Cause]:
    """What is wrong with nodes that it could use, of which the scheduler sees only the effect."""
    outdated = [node.name for node in cluster.nodes.values() if node.outdated]
    loads = cluster.loads.items() if any(n.name == "gpus" for n in job.shape.needs) else ()
    closed = [
        (name, number, use.note)
        for name, load in loads
        for number, use in enumerate(load.cards)
        if use.closed
    ]
    if not (outdated or closed):
        return []
    usable = set(cluster.scheduler.partitions().get(job.shape.partition, ()))
    usable = usable.intersection(job.shape.on or usable).difference(job.shape.exclude)
    causes = []
    if names := [name for name in outdated if name in usable]:
        nodes, which = hostlist.fold(names), "this node" if len(names) == 1 else "these nodes"
        message = f"No job starts on {nodes}, where Headway is older: upgrade {which}."
        causes.append(Cause("node-outdated", message, facts={"nodes": nodes}))
    for name, number, note in [each for each in closed if each[0] in usable][:_MOST_CARDS]:
        message = f"GPU {number} of {name} takes no jobs: {note or 'it is busy'}."
        causes.append(Cause("gpu-closed", message, facts={"nodes": name, "gpu": number}))
    return causes


def _view(forecast: Forecast, first: list[Cause], latest: float | None = None) -> dict[str, object]:
    return {
        "causes": [
            {"code": each.code, "message": each.message, "at": each.at, "facts": each.facts}
            for each in (*first, *forecast.causes)
        ],
        "expected_start": forecast.start,
        "latest_start": latest,
        "nodes": [each.node for each in forecast.slices],
        "changes": forecast.changes,
    }


def plan(context: Context, request: Plan) -> Generator[None, None, object]:
    cluster = context.cluster
    if not context.sees_all:
        context.groups(context.user)  # any waiting comes before the work
    now, scheduler = cluster.now, cluster.scheduler
    running = {
        job.id: job for name in request.nodes for job in cluster.on_node.get(name, {}).values()
    }
    ends = {
        n: scheduler.likely_end(job, now) for n, job in running.items() if context.may_list(job)
    }
    likely = yield from scheduler.next_starts(_MOST_PLANNED, now)
    by_limits = yield from scheduler.next_starts(_MOST_PLANNED, cluster.now, by_limits=True)
    latest = {each.job: each.start for each in reversed(by_limits)}
    bookings = [
        {
            "job": each.job,
            **{key: getattr(job, key) for key in ("label", "name", "user")},
            "start": each.start,
            "latest_start": _latest(each.start, latest.get(each.job)),
            "end": each.end,
            "nodes": [held.node for held in each.slices],
            "cpus": [held.cpus for held in each.slices],
        }
        for each in likely
        if (job := cluster.jobs.get(each.job)) and context.may_list(job)
    ]
    return {"bookings": bookings, "ends": {n: end for n, end in ends.items() if end < math.inf}}


def _latest(likely: float | None, by_limits: float | None) -> float | None:
    """Jobs that end early can change the order, so that the likely start is the later one."""
    return None if likely is None or by_limits is None else max(likely, by_limits)
