"""What a job has used over its run: nodes' samples go into the store, and come back added up."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from headway.cluster.state import Cluster
from headway.controller.state import PersistentState
from headway.controller.store.schema import samples
from headway.controller.store.store import Store
from headway.model import limits
from headway.model.jobs import Attempt, Job
from headway.protocol.link import Sample, sample_number

_SETTLED_SECONDS = 1.0  # CPU time is counted in ticks, so a shorter span says little
_HEARTBEAT_SECONDS = 10  # at the longest


class Point(NamedTuple):
    seconds: float  # that its job or step had run on that node
    cpu_seconds: float  # in all by then
    memory: int  # the most since the point before
    gpus: float | None = None  # how many of its cards were busy, as in 1.5
    gpu_memory: int | None = None


_Series = tuple[int, str, float, list[Point]]  # a step, a node, and when in the job it began

_decode = msgspec.json.Decoder(list[Point]).decode
_OF_NODE = sa.select(samples).where(
    samples.c.job.in_(sa.bindparam("jobs")), samples.c.node == sa.bindparam("node")
)


def take(state: PersistentState, node: str, fresh: Sequence[Sample]) -> None:
    """Those of a heartbeat. A job's last ones come after its end."""
    store, cluster, batch = state.store, state.cluster, state.batch
    ids = list({each.part[0] for each in fresh if 0 < each.part[0] < limits.AMOUNT})
    jobs = {n: job for n in ids if (job := cluster.jobs.get(n) or cluster.out.jobs.get(n))}
    jobs |= {job.id: job for job in store.jobs([n for n in ids if n not in jobs])}
    stored = {tuple(r[:4]): r[4] for r in store.database.rows(_OF_NODE, jobs=ids, node=node)}
    for each in fresh:
        number, launch, step = each.part
        attempts = jobs[number].attempts if number in jobs else ()
        attempt = next((one for one in attempts if one.number == launch), None)
        figures = (each.seconds, each.cpu_seconds, each.memory)
        if attempt is None or not all(0 <= figure < limits.AMOUNT for figure in figures):
            continue
        if 0 <= step <= attempt.steps and any(held.node == node for held in attempt.slices):
            key = (number, launch, step, node)
            points = _decode(before := batch.samples.get(key) or stored.get(key) or "[]")
            cards = _cards(cluster, attempt, node) if not step else ()
            points.append(
                Point(round(each.seconds, 2), round(each.cpu_seconds, 2), each.memory, *cards)
            )
            batch.samples[key] = msgspec.json.encode(_thinned(points)).decode()
            state.stored.add(
                batch, jobs[number].user, cluster.now, len(batch.samples[key]) - len(before)
            )


def _cards(cluster: Cluster, attempt: Attempt, node: str) -> tuple[Any, ...]:
    """A card that jobs share is measured as a whole."""
    load = cluster.loads.get(node)
    held = [card for each in attempt.slices if each.node == node for card, _ in each.gpus]
    uses = [load.cards[card] for card in held if card < len(load.cards)] if load else []
    uses = [use for use in uses if not (use.blind or use.failed) and 0 <= use.utilization <= 1]
    if not uses or attempt.ended_at is not None:
        return ()
    return round(sum(use.utilization for use in uses), 3), sum(use.memory_used for use in uses)


def _thinned(points: Iterable[Point]) -> list[Point]:
    """Evenly spaced, as the newest are. A peak of memory is never lost."""
    ordered = sorted(points, key=lambda point: point.seconds)
    kept: dict[int, Point] = {}
    for point in ordered:
        number = sample_number(point.seconds, ordered[-1].seconds)
        earlier = kept.get(number, point)
        kept[number] = point._replace(memory=max(point.memory, earlier.memory))
    return list(kept.values())


def view(store: Store, job: Job, attempt: Attempt) -> dict[str, Any]:
    """Over all its nodes and steps. A sample is of the time since the one before."""
    query = sa.select(samples.c.step, samples.c.node, samples.c.points)
    rows = store.database.rows(query.filter_by(job=job.id, attempt=attempt.number))
    steps = store.steps_of(job.id) if attempt.steps else []
    began = {
        s.number: s.started_at - attempt.started_at for s in steps if s.attempt == attempt.number
    }
    series = [(step, node, began.get(step, 0.0), _decode(text)) for step, node, text in rows]
    ongoing = {(0, node) for node in attempt.live}
    ongoing |= {(s.number, node) for s in steps if s.attempt == attempt.number for node in s.live}
    moments = _moments(series, ongoing)
    found = [_sample(series, start, end) for start, end in pairwise([0.0, *moments])]
    if attempt.ended_at is not None:
        used, ran = attempt.cpu_seconds, attempt.ended_at - attempt.started_at - attempt.paused
    else:
        # Both are as the nodes measured them. The clock here is ahead by up to a heartbeat.
        ran = moments[-1] if moments else 0.0
        used = sum(_cpu_by(points, ran - start) for *_, start, points in series)
    is_known = ran >= _SETTLED_SECONDS or (attempt.ended_at is not None and ran > 0)
    return {"samples": found, "average_cpus": used / ran if is_known else None}


def _moments(series: list[_Series], ongoing: set[tuple[int, str]]) -> list[float]:
    """When to read them all. Nodes report in turn, so the last to be heard from sets the end."""
    ends = {(step, node): began + points[-1].seconds for step, node, began, points in series}
    latest = max(ends.values(), default=0.0)
    awaited = (end for key, end in ends.items() if key in ongoing and end >= _lagging(latest))
    last = min(awaited, default=latest)
    every = sorted(began + point.seconds for *_, began, points in series for point in points)
    return list({sample_number(each, last): each for each in every if each <= last}.values())


def _lagging(latest: float) -> float:
    """A node whose samples end before this has fallen silent, and is not waited for."""
    return 0.9 * latest - _HEARTBEAT_SECONDS


def _cpu_by(points: list[Point], seconds: float) -> float:
    """Between two points it is taken to have worked evenly."""
    place = bisect_left(points, seconds, key=lambda point: point.seconds)
    if place == len(points):
        return points[-1].cpu_seconds
    before, after = points[place - 1] if place else Point(0, 0, 0), points[place]
    part = max(0.0, seconds - before.seconds) / ((after.seconds - before.seconds) or 1)
    return before.cpu_seconds + part * (after.cpu_seconds - before.cpu_seconds)


def _sample(series: list[_Series], start: float, end: float) -> dict[str, Any]:
    used, cards = 0.0, []
    own: defaultdict[str, int] = defaultdict(int)
    of_steps: defaultdict[str, int] = defaultdict(int)
    for step, node, began, points in series:
        used += _cpu_by(points, end - began) - _cpu_by(points, start - began)
        if began < end and start < began + points[-1].seconds:
            place = bisect_left(points, (start + end) / 2 - began, key=lambda each: each.seconds)
            point = points[min(place, len(points) - 1)]
            (of_steps if step else own)[node] += point.memory
            cards += [point] if point.gpus is not None else []
    return {
        "seconds": round(end, 2),
        "cpus": round(max(0.0, used) / ((end - start) or 1), 3),
        # A job's own figure includes that of its steps on the same node.
        "memory": sum(max(own[node], of_steps[node]) for node in own.keys() | of_steps.keys()),
        "gpus": sum(each.gpus or 0 for each in cards) if cards else None,
        "gpu_memory": sum(each.gpu_memory or 0 for each in cards) if cards else None,
    }
