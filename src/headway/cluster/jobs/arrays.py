"""An array is one record. A task gets one of its own when it starts or is singled out."""

from msgspec.structs import replace

from headway.cluster.jobs import queueing
from headway.cluster.state import Cluster
from headway.model import indices, limits
from headway.model.errors import Refused
from headway.model.indices import Indices
from headway.model.jobs import Dependency, Job, Outcome, State


def likeness(job: Job, index: int, task_id: int) -> Job:
    """The task that this array would make for an index."""
    return replace(
        job,
        id=task_id,
        state=State.PENDING,
        array=None,
        array_id=job.id,
        index=index,
        after=job.after and _of_task(job.after, index),
        settled=job.settled and _of_task(job.settled, index),
        outcome=None,
        ended_at=None,
    )


def _of_task(dependencies: tuple[Dependency, ...], index: int) -> tuple[Dependency, ...]:
    return tuple(
        Dependency("ok", each.job, index) if each.kind == "same-index" else each
        for each in dependencies
    )


def _make(cluster: Cluster, job: Job, index: int) -> Job:
    assert job.array is not None
    cluster.last_job += 1
    task = likeness(job, index, cluster.last_job)
    queueing.register(cluster, task)
    cluster.tasks[job.id].waiting -= 1
    job.array.counts[State.PENDING] = job.array.counts.get(State.PENDING, 0) + 1
    cluster.out.jobs[job.id] = job
    cluster.out.jobs[task.id] = task
    return task


def take_next(cluster: Cluster, job: Job) -> Job:
    """The task with the lowest waiting index, which the scheduler has just chosen."""
    assert job.array is not None
    waiting = job.array.waiting
    first, last, step = waiting[0]
    job.array.waiting = waiting[1:] if first == last else ((first + step, last, step), *waiting[1:])
    task = _make(cluster, job, first)
    cluster.tasks[job.id].active.add(task.id)
    return task


def _pick(waiting: Indices, chosen: Indices) -> tuple[Indices, Indices]:
    """The waiting indices that are among the chosen, and the others."""
    if chosen == waiting:
        return waiting, ()
    if len(chosen) == 1 and chosen[0][2] == 1:
        return indices.split(waiting, chosen[0][0], chosen[0][1])
    check_few(chosen)
    return indices.partition(waiting, sorted(indices.members(chosen)))


def check_few(chosen: Indices) -> None:
    if indices.count(chosen) > limits.TASKS_SINGLED_OUT:
        raise Refused(
            f"At most {limits.TASKS_SINGLED_OUT:,} tasks can be singled out at a time.",
            "Name the whole array, or fewer of its tasks.",
            "too-many-tasks",
        )


def single_out(cluster: Cluster, job: Job, chosen: Indices) -> list[Job]:
    """Give records to those of the chosen tasks that have none. The caller must queue them."""
    assert job.array is not None
    picked, rest = _pick(job.array.waiting, chosen)
    check_few(picked)
    cluster.watchers.catch_up(job)  # the tasks copy what it waits for
    job.array.waiting = rest
    tasks = [_make(cluster, job, index) for index in indices.members(picked)]
    queueing.refresh(cluster, job)
    return tasks


def drop(cluster: Cluster, job: Job, chosen: Indices | None, outcome: Outcome) -> int:
    """Cancel waiting tasks (all, if none are chosen) without making records. Gives their count."""
    assert job.array is not None
    waiting = job.array.waiting
    picked, rest = (waiting, ()) if chosen is None else _pick(waiting, chosen)
    count = indices.count(picked)
    if count:
        job.array.waiting = rest
        job.array.dropped = tuple(sorted(job.array.dropped + picked))
        job.outcome = outcome
        cluster.tasks[job.id].waiting -= count
        cluster.totals[State.CANCELLED] += count
        cluster.announce(job)
        queueing.review_array(cluster, job)
    return count


def among_dropped(job: Job, chosen: Indices | None) -> Indices:
    assert job.array is not None
    return job.array.dropped if chosen is None else _pick(job.array.dropped, chosen)[0]


def restore(cluster: Cluster, job: Job, dropped: Indices) -> None:
    """Let tasks that were cancelled before they had a record wait again. The caller queues them."""
    assert job.array is not None
    job.array.dropped = _pick(job.array.dropped, dropped)[1]
    job.array.waiting = tuple(sorted(job.array.waiting + dropped))
    cluster.tasks[job.id].waiting += indices.count(dropped)


def counts(job: Job) -> dict[str, int]:
    """How many tasks are in each state."""
    assert job.array is not None
    found = dict.fromkeys(State, 0) | job.array.counts
    found[State.PENDING] += indices.count(job.array.waiting)
    found[State.CANCELLED] += indices.count(job.array.dropped)
    return {str(state): count for state, count in found.items() if count}


def without_record(job: Job, index: int) -> Job | None:
    """A stand-in for a task that is still waiting or was dropped. It has the array's id."""
    assert job.array is not None
    if indices.contains(job.array.waiting, index):
        return likeness(job, index, job.id)
    if not indices.contains(job.array.dropped, index):
        return None
    task = likeness(job, index, job.id)
    task.state, task.ended_at = State.CANCELLED, job.ended_at
    cancelled = job.outcome is not None and job.outcome.state is State.CANCELLED
    task.outcome = job.outcome if cancelled else Outcome(State.CANCELLED, "cancelled")
    return task
