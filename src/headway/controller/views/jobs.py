"""Jobs as clients see them. These keys are public, except for those that only `raw` adds."""

from itertools import islice
from typing import Any

from msgspec.structs import asdict

from headway.cluster.jobs import arrays, queueing
from headway.cluster.nodes import leases
from headway.cluster.state import Cluster, part_of
from headway.controller import items
from headway.controller.context import Context
from headway.controller.views import paths, privacy, request
from headway.model import fields, indices
from headway.model.jobs import (
    LIVE,
    STARTED,
    WHOLE_GPU,
    Attempt,
    Dependency,
    Job,
    Run,
    Shape,
    State,
    Step,
    Traffic,
)
from headway.model.policy import NORMAL
from headway.scheduling.resources.layout import cpus_of_ranks

View = dict[str, Any]

_MOST_RANKS = 4096  # listed one by one


def _traffic(traffic: Traffic) -> View:
    return {f"{name}_bytes": amount for name, amount in asdict(traffic).items()}


_NO_TRAFFIC = _traffic(Traffic())


def job_view(context: Context, job: Job, detail: bool = False, raw: bool = False) -> View:
    cluster = context.cluster
    attempt, private = _present(job), privacy.may_see(context, job)
    item, shown = dict[str, str](), None
    if job.program.items and private:
        item = items.of_task(context.state.blob, job.program.items, job.index)
        shown = items.label(context.state.blob, job.program.items, job.index)
    view: View = {
        "id": job.id,
        "label": job.label,
        "name": job.name,
        "user": job.user,
        "queue": job.queue,
        "project": job.shape.project or None,
        "service_class": job.shape.service_class or NORMAL,
        "note": job.note if private else "",
        "partition": ",".join(job.partitions) if job.choices else job.shape.partition,
        "priority": job.priority,
        "state": job.state,
        "reason": reason(cluster, job),
        "stopping": _is_stopping(cluster, job),
        "silent_nodes": _silent_nodes(cluster, job),
        "attempt": len(job.attempts),
        "submitted_at": job.submitted_at,
        "begin": job.begin,
        "time_limit": job.shape.time,
        "min_time": job.shape.min_time,
        "deadline": job.deadline,
        **(_run_view(cluster, job, attempt) if attempt else _not_run(job.shape)),
        "ended_at": job.ended_at,
        "comment": job.comment,
        "comments": attempt.comments or {} if attempt else {},
        "array_id": job.array_id,
        "index": job.index,
        "item": shown,
    }
    if job.outcome and job.state not in LIVE:
        view |= {"cause": job.outcome.cause, "message": job.outcome.message, "by": job.outcome.by}
    if job.array is not None:
        view["started_at"] = job.array.started_at
        view["exit_code"] = 0 if job.state is State.COMPLETED else None
        view["tasks"] = arrays.counts(job)
        view["array"] = {
            "has_items": bool(job.program.items) and private,
            "indices": indices.to_text(job.array.indices),
            "waiting": indices.to_text(job.array.waiting),
            "dropped": indices.to_text(job.array.dropped),
            "cap": job.array.cap,
        }
    if detail:
        view |= _detail(context, job, private, item)
    if raw:
        view["record"] = job if private else privacy.public_record(job)
        view["logs"] = paths.log_files(job, item) if private else []
        view["may_change"] = job.user == context.user or (detail and context.may_change(job))
    return view if private else privacy.public_view(view)


def _present(job: Job) -> Attempt | None:
    """While it waits for another attempt, the last one is history; also if it is cancelled then."""
    if not job.attempts or job.state is State.PENDING:
        return None
    last = job.attempts[-1]
    if job.state is State.CANCELLED and last.ended_at and (job.ended_at or 0) > last.ended_at:
        return None
    return last


def _is_stopping(cluster: Cluster, job: Job) -> bool:
    """It has been told to end, and has processes still. An array is, once all its tasks are."""
    if job.array is None:
        return job.state in STARTED and job.attempts[-1].outcome is not None
    if job.state not in LIVE or job.array.waiting or job.id not in cluster.tasks:
        return False
    tasks = cluster.tasks[job.id].by_index.values()
    return bool(tasks) and all(_is_stopping(cluster, task) for task in tasks)


def _silent_nodes(cluster: Cluster, job: Job) -> list[View]:
    """Those on which it counts as running, though nothing is heard from them."""
    if job.array is not None or job.state not in STARTED:
        return []
    nodes = filter(None, map(cluster.nodes.get, job.attempts[-1].live))
    return [
        {
            "node": node.name,
            "since": node.silent_since,
            "given_up_at": leases.given_up_at(cluster, node) if job.rules.rerun else None,
        }
        for node in nodes
        if node.silent_since is not None and not node.reachable
    ]


def reason(cluster: Cluster, job: Job) -> str | None:
    """Why a job, or an array's waiting tasks, cannot start. Cheap, unlike `why`."""
    if job.array is not None:
        if not job.array.waiting:
            return None
    elif job.state is not State.PENDING:
        return None
    if found := queueing.obstacle(cluster, job):
        return found
    if job.assigned is not None:
        return "resources"
    if cluster.config.partitions and queueing.is_paused(cluster, job):
        return "partition-paused"
    live = cluster.jobs.get(job.id, job)
    tasks = cluster.tasks.get(job.array_id or job.id)
    if tasks and (job.id in tasks.capped or (live.array and queueing.is_at_cap(cluster, job.id))):
        return "array-cap"
    return cluster.scheduler.reason(live)


def _not_run(shape: Shape) -> View:
    if shape.parts:
        views = list(map(_not_run, shape.parts))
        return views[0] | {
            key: sum(v[key] for v in views) for key in ("procs", "cpus", "memory", "gpus")
        }
    cpus = shape.procs * max(1, shape.cpus)
    nodes = shape.nodes or -(-shape.procs // (shape.procs_per_node or shape.procs))
    times = {"cpu": cpus, "process": shape.procs, "node": nodes, "job": 1}
    totals = {need.name: need.amount * times[need.per] for need in shape.needs}
    return {
        "nodes": [],
        "procs": shape.procs,
        "cpus": cpus,
        "memory": totals.get("memory", 0),
        "gpus": cards(totals.get("gpus", 0)),
        "started_at": None,
        "exit_code": None,
        "signal": None,
        "cpu_seconds": 0.0,
        "peak_memory": 0,
        "suspended_seconds": 0.0,
        "system_seconds": 0.0,
        **_NO_TRAFFIC,
        "cause": None,
        "message": "",
        "by": "",
    }


def cards(thousandths: int) -> float:
    whole, rest = divmod(thousandths, WHOLE_GPU)
    return thousandths / WHOLE_GPU if rest else whole


def _run_view(cluster: Cluster, job: Job, run: Run) -> View:
    cpu_seconds, peak_memory = run.cpu_seconds, run.peak_memory
    for node in run.live:
        cpu, peak = cluster.usage.get(node, {}).get(part_of(job, run), (0.0, 0))
        cpu_seconds, peak_memory = cpu_seconds + cpu, max(peak_memory, peak)
    ended, outcome = run.ended_at is not None, run.outcome
    return {
        "nodes": [each.node for each in run.slices],
        "procs": sum(each.procs for each in run.slices),
        "cpus": sum(each.cpus for each in run.slices),
        "memory": sum(each.memory for each in run.slices),
        "gpus": cards(sum(share for each in run.slices for _, share in each.gpus)),
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "exit_code": run.exit_code if ended else None,
        "signal": run.signal if ended else None,
        "cpu_seconds": cpu_seconds,
        "peak_memory": peak_memory,
        "suspended_seconds": suspended_seconds(run, cluster.now),
        "system_seconds": run.system_seconds,
        **(_traffic(run.traffic) if run.traffic else _NO_TRAFFIC),
        "cause": outcome.cause if outcome else None,
        "message": outcome.message if outcome else _standstill(run),
        "by": outcome.by if outcome else "",
    }


def _standstill(run: Run) -> str:
    if not isinstance(run, Attempt):
        return ""
    if run.suspension:
        return run.suspension.message
    return "SIGSTOP has stopped it, until it gets SIGCONT." if run.stopped else ""


def suspended_seconds(run: Run, now: float) -> float:
    if isinstance(run, Attempt) and run.suspension:
        return run.paused + max(0.0, now - run.suspension.since)
    return run.paused


def _state_of(run: Run) -> State:
    if isinstance(run, Attempt) and run.suspension:
        return State.SUSPENDED
    return run.outcome.state if run.outcome and run.ended_at is not None else State.RUNNING


def step_view(cluster: Cluster, job: Job, step: Step) -> View:
    """`step` counts from 1, and `launch` is the number by which the nodes know its attempt."""
    return {
        "step": step.number,
        "launch": step.attempt,
        "name": step.name,
        "state": _state_of(step),
        "highest_code": step.highest_code,
        "time_limit": step.shape.time,
        "ranks_by_node": _ranks_by_node(step),
        "failed_rank": step.outcome.rank if step.outcome else None,
        "failed_node": step.outcome.node if step.outcome else "",
        **_run_view(cluster, job, step),
    }


def _ranks_by_node(step: Step) -> list[list[int]]:
    """Empty for a step of very many."""
    nodes, procs = zip(*((each.node, each.procs) for each in step.slices), strict=True)
    order = step.program.cyclic, step.program.rank_nodes
    places = range(len(nodes)) if sum(procs) * len(nodes) <= 16 * _MOST_RANKS else ()
    return [fields.ranks_on(place, nodes, procs, *order) for place in places]


def _detail(context: Context, job: Job, private: bool, item: dict[str, str]) -> View:
    cluster = context.cluster
    stepped = any(attempt.steps for attempt in job.attempts)
    steps = context.state.store.steps_of(job.id) if stepped else []
    detail: View = {
        "after": [dependency_text(each) for each in context.cluster.watchers.unmet(job)],
        "attempts": [
            {"attempt": place, "state": _state_of(attempt), **_run_view(cluster, job, attempt)}
            | {"time_limit": attempt.time_limit or job.shape.time}
            for place, attempt in enumerate(job.attempts, 1)
        ],
        "steps": [step_view(cluster, job, step) for step in steps],
        "ranks": _ranks(job),
        "request": request.of_job(job, private),
        "parts": [
            {key: _not_run(part)[key] for key in ("procs", "cpus", "memory", "gpus")}
            | {"partition": part.partition, "request": request.of_shape(part)}
            for part in job.shape.parts
        ],
        "cards": request.cards_held(job) if _present(job) else [],
    }
    if private:
        output = paths.of_stream(job, "output", item)
        detail |= {
            "command": job.command,
            "script": dict(job.labels).get("script", "") if job.program.script else None,
            "values": item,
            "directory": job.program.directory,
            "image": job.program.image or None,
            "output": output,
            "error": paths.of_stream(job, "error", item) if job.program.error else output,
        }
    return detail


def dependency_text(dependency: Dependency) -> str:
    task = "" if dependency.index is None else f"_{dependency.index}"
    return f"{dependency.kind}:{dependency.job}{task}"


def _ranks(job: Job) -> list[View]:
    if (attempt := _present(job)) is None:
        return []
    ranks = (
        (each.node, cpus) for each in attempt.slices for cpus in cpus_of_ranks(job.shape, each)
    )
    return [
        {
            "rank": rank,
            "node": node,
            "cpus": cpus,
            "comment": (attempt.comments or {}).get(rank, ""),
        }
        for rank, (node, cpus) in enumerate(islice(ranks, _MOST_RANKS))
    ]
