"""Requests of dashboards: the cluster at a glance, who holds each node, and the feed of events."""

from collections.abc import Generator, Iterator
from itertools import chain, islice

from headway.cluster.nodes.membership import find
from headway.cluster.state import Cluster
from headway.controller.context import Context
from headway.controller.handlers import nodes
from headway.controller.later import Later
from headway.controller.monitoring import Amounts, Event, Histogram
from headway.controller.views.jobs import View, cards, job_view
from headway.model.jobs import LIVE, STARTED, Job, State
from headway.model.text import folded
from headway.protocol.monitoring import Events, Occupancy, Summary
from headway.protocol.requests import ListNodes

_MOST_SCANNED = 20_000  # jobs, in search of waiting ones
_MOST_EVENTS = 2000  # in one answer


def summary(context: Context, request: Summary) -> object:
    cluster, monitor = context.cluster, context.state.monitor
    nodes, capacity = monitor.census()
    ended = {str(state): cluster.totals[state] for state in State if state not in LIVE}
    suspended = len(cluster.suspended)
    started = {"running": cluster.running - suspended, "suspended": suspended}
    running = map(cluster.jobs.__getitem__, islice(reversed(monitor.running), _MOST_SCANNED))
    latest = islice(filter(context.may_list, running), request.listed)
    waiting = islice(filter(context.may_list, _waiting(cluster)), request.listed)
    last = map(context.state.job, islice(dict.fromkeys(reversed(monitor.ended)), request.listed))
    return {
        "now": cluster.now,
        "since": monitor.since,
        "jobs": {"pending": monitor.pending(), **started, **ended},
        "nodes": dict(nodes),
        "booked": _amounts(monitor.booked),
        "capacity": _amounts(capacity),
        "histograms": {
            "wait": _histogram(monitor.waits),
            "pass": _histogram(monitor.passes),
            "commit": _histogram(monitor.commits),
        },
        "history": monitor.rows(request.span) if request.span else [],
        "running": [job_view(context, job) for job in latest],
        "waiting": [job_view(context, job) for job in waiting],
        "ended": [
            job_view(context, job)
            for job in last
            if job and job.state not in LIVE and context.may_list(job)
        ],
        "warnings": context.state.warnings,
    }


def _waiting(cluster: Cluster) -> Iterator[Job]:
    """In serving order; then those that wait for a job or a time; then the held."""
    served = (cluster.jobs[each.real_id] for each in cluster.scheduler.in_line(cluster.now))
    seen = set()
    unheld = (job for job in islice(cluster.jobs.values(), _MOST_SCANNED) if not job.held)
    rest = islice(cluster.jobs.values(), _MOST_SCANNED)
    for job in chain(islice(served, _MOST_SCANNED), unheld, rest):
        if job.id not in seen and _waits(job):
            seen.add(job.id)
            yield job


def _waits(job: Job) -> bool:
    if job.array is not None:
        return bool(job.array.waiting)
    return job.state is State.PENDING and job.assigned is None


def _amounts(amounts: Amounts) -> View:
    return {"cpus": amounts.cpus, "gpus": cards(amounts.gpus), "memory": amounts.memory}


def _histogram(histogram: Histogram) -> View:
    return {"bounds": histogram.bounds, "counts": histogram.counts, "sum": histogram.sum}


def occupancy(context: Context, request: Occupancy) -> Generator[None, None, object]:
    cluster, part = context.cluster, folded(request.containing)
    names = [
        node.name
        for node in [find(cluster, name) for name in request.names] or cluster.nodes.values()
        if part in folded(node.name) and not (request.closed and node.takes_jobs)
    ]
    page = tuple(names[request.offset : request.offset + request.limit])
    if not page:
        return {"total": len(names), "nodes": []}
    listing = yield from nodes.list_nodes(context, ListNodes(page))
    assert isinstance(listing, dict)
    for place, view in enumerate(listing["nodes"], 1):
        view["holders"] = _holders(context, view["name"])
        if place % 20 == 0:
            yield
    return {"total": len(names), **listing}


def _holders(context: Context, node: str) -> list[View]:
    return [
        {
            "id": job.id,
            "label": job.label,
            "name": job.name,
            "user": job.user,
            "started_at": job.attempts[-1].started_at,
            "time_limit": job.shape.time,
            "state": job.state,
            "stopping": job.attempts[-1].outcome is not None,
            "cpus": held.cpus if job.state is State.RUNNING else 0,
            "cards": [(card, cards(share)) for card, share in held.gpus],
        }
        for job in context.cluster.on_node.get(node, {}).values()
        if job.state in STARTED and context.may_list(job)
        for held in job.attempts[-1].slices
        if held.node == node
    ]


def events(context: Context, request: Events) -> object:
    monitor = context.state.monitor
    count, kept = monitor.event_count, len(monitor.events)
    if request.cursor is None:
        return {"events": [], "cursor": f"{monitor.feed}-{count}", "missed": False}
    feed, _, number = request.cursor.partition("-")
    missed = not (
        feed == monitor.feed and number.isdecimal() and count - kept <= int(number) <= count
    )
    seen = count - kept if missed else int(number)
    if seen == count and context.patient and not missed:
        raise Later(lambda: monitor.event_count > count, request.patience)
    fresh = list(islice(reversed(monitor.events), count - seen))[: -_MOST_EVENTS - 1 : -1]
    views = [_event(f"{monitor.feed}-{place}", each) for place, each in enumerate(fresh, seen + 1)]
    if not context.sees_all:
        views = [each for each in views if each["user"] == context.user]
    return {"events": views, "cursor": f"{monitor.feed}-{seen + len(fresh)}", "missed": missed}


def _event(cursor: str, event: Event) -> View:
    at, job_id, array_id, index, name, user, state, attempt, exit_code = event
    return {
        "cursor": cursor,
        "at": at,
        "id": job_id,
        "label": str(job_id) if array_id is None else f"{array_id}_{index}",
        "name": name,
        "user": user,
        "state": state,
        "attempt": attempt,
        "exit_code": exit_code,
    }
