"""Rebuild the state machine from the records that a driver has stored."""

from collections import deque
from collections.abc import Iterable

from headway.cluster.jobs import attempts, queueing, steps
from headway.cluster.nodes import reservations, vacancies
from headway.cluster.site import charging
from headway.cluster.state import Cluster, Slot
from headway.model.jobs import STARTED, Job, Step
from headway.model.nodes import Node, Reservation
from headway.scheduling.blame import blame


def restore(
    cluster: Cluster,
    nodes: Iterable[Node],
    reserved: Iterable[Reservation],
    jobs: Iterable[Job],
    running_steps: Iterable[Step],
) -> None:
    """Fill an empty cluster. `jobs` have not ended, come by rising id, and include the urgent."""
    for node in sorted(nodes, key=lambda node: node.number):
        node.reachable = False  # until it has said hello; its lease starts afresh
        cluster.nodes[node.name] = node
        cluster.on_node[node.name] = {}
        cluster.heard[node.name] = cluster.steady
        if node.suspect:
            cluster.checked[node.name] = cluster.steady
        cluster.scheduler.set_node(node, cluster.now)
    vacancies.declare(cluster)
    for reservation in reserved:
        reservations.register(cluster, reservation)
    launched = []
    for job in jobs:
        queueing.register(cluster, job)
        if attempts.current(job):
            launched.append(job)
            if job.array_id is not None and job.state in STARTED:
                cluster.tasks[job.array_id].active.add(job.id)
    _restore_launched(cluster, launched)
    charging.keep_afresh(cluster)
    for step in running_steps:
        steps.register(cluster, step)
    for job in cluster.jobs.values():
        _queue(cluster, job)
    cluster.take()


def restore_waiting(cluster: Cluster, job: Job) -> None:
    """One more that only waits, and is neither an array nor a task."""
    queueing.register(cluster, job)
    _queue(cluster, job)
    del cluster.out.jobs[job.id]


def _queue(cluster: Cluster, job: Job) -> None:
    try:
        queueing.refresh(cluster, job)
    except Exception as error:
        blame(error, job)
        raise


def _restore_launched(cluster: Cluster, jobs: list[Job]) -> None:
    in_slot: dict[int, Job] = {}
    # Those that run come first, and then those prefetched, in the order in which they were sent.
    for job in sorted(jobs, key=lambda job: job.assigned.turn if job.assigned else -1):
        attempt = attempts.current(job)
        assert attempt is not None
        for name in attempt.live:
            cluster.on_node[name][job.id] = job
        cluster.last_slot = max(cluster.last_slot, attempt.slot)
        if job.state in STARTED:
            cluster.scheduler.adopt(job, cluster.now)
            cluster.running += 1
            if attempt.suspension:
                cluster.suspended[job.id] = job
            in_slot[attempt.slot] = job
        else:
            # As recalled, so that each node is asked for them back when it says hello.
            fresh = Slot(in_slot[attempt.slot], deque(), recalled=True)
            cluster.slots.setdefault(attempt.slot, fresh).prefetched.append(job)
            cluster.scheduler.make_room(fresh.running, attempt.slices, cluster.now)
