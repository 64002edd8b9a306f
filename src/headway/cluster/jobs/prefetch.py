"""Prefetch: queue short tasks on a busy slot, so that it never idles for a commit and a round trip.

Such a task is *assigned*: on disk, but still pending. The node starts it when those before it have
ended, and `attempts` passes the allocation along as their ends are reported.
"""

from collections import deque
from collections.abc import Iterable

from headway.cluster.jobs import arrays, attempts, queueing
from headway.cluster.state import Cluster, Slot, part_of
from headway.model.jobs import Job, State
from headway.protocol.link import Recall

SHORT_SECONDS = 0.5  # what waits behind a task that has taken this long is recalled


def top_up(cluster: Cluster, started: Iterable[Job]) -> None:
    """Fill the slots that are in use, and those of jobs that have just started."""
    for job in started:
        number = job.attempts[-1].slot
        if number and job.state is State.RUNNING and _suits(job) and _has_shown(cluster, job):
            slot = Slot(job, deque())
            _send(cluster, number, slot)
            if slot.prefetched:
                cluster.slots[number] = slot
    for number, slot in cluster.slots.items():
        running = slot.running
        attempt = running.attempts[-1]
        if (
            cluster.now - attempt.started_at > SHORT_SECONDS
            or not cluster.nodes[attempt.slices[0].node].takes_jobs
            or cluster.scheduler.slot_is_contested(running, _is_at_cap(cluster, running))
        ):
            recall(cluster, slot)
        elif not slot.recalled:
            _send(cluster, number, slot)


def _suits(job: Job) -> bool:
    return not (job.rules.attached or job.program.streams)


def _has_shown(cluster: Cluster, job: Job) -> bool:
    """An array is judged by its own tasks, and not by the user's earlier jobs."""
    array = cluster.jobs[job.array_id].array if job.array_id else None
    return array is None or any(array.counts.get(each) for each in (State.COMPLETED, State.FAILED))


def _capped(cluster: Cluster, job: Job) -> Job | None:
    """The array that this is or belongs to, if that has a cap."""
    whole = job if job.array_id is None else cluster.jobs[job.array_id]
    return whole if whole.array is not None and whole.array.cap is not None else None


def _is_at_cap(cluster: Cluster, job: Job) -> bool:
    return job.array_id is not None and queueing.is_at_cap(cluster, job.array_id)


def _send(cluster: Cluster, number: int, slot: Slot) -> None:
    """A capped array's slot counts once against the cap, so it takes only that array's tasks."""
    if not cluster.prefetches or (room := slot.depth - len(slot.prefetched)) <= 0:
        return
    running, scheduler = slot.running, cluster.scheduler
    array = _capped(cluster, running)
    if array is not None:
        tasks = cluster.tasks[array.id]
        if tasks.capped or not tasks.waiting or queueing.obstacle(cluster, array):
            return
        room = min(room, tasks.waiting)
        scheduler.enqueue(array, cluster.now, room)
    is_alone = _is_at_cap(cluster, running)
    for _ in range(room):
        if (found := scheduler.next_in_slot(running, cluster.now, is_alone)) is None:
            break
        job, slices = found
        belongs = job is array if array else _capped(cluster, job) is None
        if not (belongs and _suits(job) and job.rules.rerun == running.rules.rerun):
            queueing.refresh(cluster, job)
            break
        if job.array is not None:
            job = arrays.take_next(cluster, job)
        if array is not None:
            cluster.tasks[array.id].active.discard(job.id)
        slot.sent += 1
        attempts.assign(cluster, job, slices, number, slot.sent)
        slot.prefetched.append(job)
    if array is not None:
        queueing.refresh(cluster, array)


def recall(cluster: Cluster, slot: Slot) -> None:
    """Ask for the slot's jobs back. Nothing more is sent there, and it ends with its last job."""
    if slot.recalled:
        return
    slot.recalled = True
    for job in reversed(slot.prefetched):  # the last first, so that none starts in place of another
        assert job.assigned is not None
        cluster.out.orders[job.assigned.live[0]].append(Recall(part_of(job, job.assigned)))


def recall_jobs(cluster: Cluster, jobs: Iterable[Job]) -> bool:
    """Recall these jobs and these arrays' tasks. True if none of them is assigned any more."""
    ids = {job.id for job in jobs} if cluster.slots else set()
    clear = True
    for slot in cluster.slots.values():
        if any(job.id in ids or job.array_id in ids for job in slot.prefetched):
            recall(cluster, slot)
            clear = False
    return clear
