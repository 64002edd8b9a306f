"""Keep the scheduler's queue in step with which jobs may start, and let ended jobs go."""

from headway.cluster import notices
from headway.cluster.jobs.states import TRANSITIONS
from headway.cluster.state import Cluster, Tasks
from headway.model import indices
from headway.model.jobs import Job, Outcome, State

# An array that did not complete ends in the first of these that any of its tasks did.
_WORST_FIRST = (State.FAILED, State.OUT_OF_MEMORY, State.TIMEOUT, State.NODE_FAILED)


def obstacle(cluster: Cluster, job: Job) -> str:
    """What keeps a waiting job out of the scheduler's queue, or "" if nothing does."""
    if job.held:
        return "held"
    if job.rules.unjudged:
        return "submit-rule"
    if job.stranded:
        return "dependency-never-met"
    if job.after:
        return "dependency"
    if job.begin is not None and job.begin > cluster.now:
        return "begin"
    if job.deadline is not None and job.latest_start <= cluster.now:
        return "deadline"  # and it is about to be cancelled
    return ""


def is_paused(cluster: Cluster, job: Job) -> bool:
    """Whether no partition that it waits in starts jobs."""
    found = map(cluster.config.partitions.get, job.partitions)
    return all(each and not each.starts_jobs for each in found)


def refresh(cluster: Cluster, job: Job) -> None:
    """Call this after any change to whether a job, or an array's waiting tasks, may start."""
    cluster.out.jobs[job.id] = job
    if job.begin is not None and job.begin > cluster.now:
        cluster.wake(job, job.begin)
    if job.choices and (job.array.waiting if job.array else job.state is State.PENDING):
        _unbend(cluster, job)
    if job.array is not None:
        _share_cap(cluster, job)
    elif job.state is not State.PENDING or job.assigned is not None:
        return
    elif job.array_id is not None:
        _refresh_task(cluster, job, cluster.jobs[job.array_id])
    elif obstacle(cluster, job):
        cluster.scheduler.withdraw(job, cluster.now)
    else:
        cluster.scheduler.enqueue(job, cluster.now)


def _unbend(cluster: Cluster, job: Job) -> None:
    """Whatever an earlier attempt got, it waits for what it asked for, and until its deadline."""
    job.shape = job.choices[0]
    if job.deadline is not None and cluster.deadlines.get(job.id) != job.latest_start:
        cluster.deadlines[job.id] = job.latest_start
        cluster.wake(job, job.latest_start)


def _refresh_task(cluster: Cluster, task: Job, array: Job) -> None:
    tasks = cluster.tasks[array.id]
    cluster.scheduler.withdraw(task, cluster.now)
    tasks.active.discard(task.id)
    if obstacle(cluster, task):
        tasks.capped.pop(task.id, None)
    else:
        tasks.capped[task.id] = task
    _share_cap(cluster, array)


def _share_cap(cluster: Cluster, job: Job) -> None:
    """Queue as many tasks as the cap allows, first those that have a record."""
    assert job.array is not None
    tasks, cap = cluster.tasks[job.id], job.array.cap
    while tasks.capped and (cap is None or len(tasks.active) < cap):
        task = tasks.capped.pop(next(iter(tasks.capped)))
        tasks.active.add(task.id)
        cluster.scheduler.enqueue(task, cluster.now)
    count = tasks.waiting if cap is None else min(tasks.waiting, cap - len(tasks.active))
    if count > 0 and not obstacle(cluster, job):
        cluster.scheduler.enqueue(job, cluster.now, count)
    else:
        cluster.scheduler.withdraw(job, cluster.now)


def is_at_cap(cluster: Cluster, array_id: int) -> bool:
    """Whether an array has as many tasks running or queued as it may."""
    array = cluster.jobs[array_id].array
    cap = array.cap if array else None
    return cap is not None and len(cluster.tasks[array_id].active) >= cap


def recap(cluster: Cluster, job: Job) -> None:
    """After an array's cap has changed, let its queued tasks compete for it afresh."""
    tasks = cluster.tasks[job.id]
    for task in tasks.by_index.values():
        if task.id in tasks.active and task.state is State.PENDING and task.assigned is None:
            cluster.scheduler.withdraw(task, cluster.now)
            tasks.active.discard(task.id)
            tasks.capped[task.id] = task
    refresh(cluster, job)


def register(cluster: Cluster, job: Job) -> None:
    """Bring a job that has not ended into memory. An array must come before its tasks."""
    cluster.jobs[job.id] = job
    if job.after or job.settled:
        cluster.watchers.add(job)
    if job.array_id is None:
        cluster.unfinished[job.user] += 1
        if cluster.headcount:
            cluster.headcount.add(job, 1)
    if job.array is not None:
        cluster.tasks[job.id] = Tasks(indices.count(job.array.waiting))
    elif job.array_id is not None and job.index is not None:
        cluster.tasks[job.array_id].by_index[job.index] = job
    if (
        job.attempts
        and job.program.notify_to
        and (job.array_id is None or "tasks" in job.program.notify_on)
    ):
        cluster.timed[job.id] = job
    if job.rules.unjudged:
        cluster.unjudged.add(job.id)
    if job.rules.attached and job.array_id is None:
        cluster.attach(("job", job.id, 0))


def set_state(cluster: Cluster, job: Job, state: State) -> None:
    assert job.array is not None or (job.state, state) in TRANSITIONS, (job, state)
    if job.array_id is not None:
        array = cluster.jobs[job.array_id]
        assert array.array is not None
        if state is State.RUNNING:
            cluster.tasks[array.id].active.add(job.id)
        counts = array.array.counts
        counts[job.state] -= 1
        counts[state] = counts.get(state, 0) + 1
        has_started = counts.get(State.RUNNING) or counts.get(State.SUSPENDED)
        array.state = State.RUNNING if has_started else State.PENDING
        cluster.out.jobs[array.id] = array
    job.state = state
    cluster.out.jobs[job.id] = job


def close(cluster: Cluster, job: Job, outcome: Outcome, at: float) -> None:
    """End a job that holds nothing and is not in the scheduler's queue."""
    set_state(cluster, job, outcome.state)
    job.outcome, job.ended_at = outcome, at
    del cluster.jobs[job.id]
    if job.deadline is not None:
        cluster.deadlines.pop(job.id, None)
    if job.array_id is None:
        cluster.unfinished[job.user] -= 1
        if cluster.headcount:
            cluster.headcount.add(job, -1)
    if cluster.watchers:
        cluster.watchers.remove(job)
        cluster.announce(job)
    if job.program.notify and job.array_id is None:
        notices.post(cluster, job)
    if job.program.notify_to:
        notices.on_end(cluster, job)
    if job.array is None:
        cluster.totals[outcome.state] += 1
    if job.array_id is not None and job.index is not None:
        tasks = cluster.tasks[job.array_id]
        del tasks.by_index[job.index]
        tasks.active.discard(job.id)
        tasks.capped.pop(job.id, None)
        array = cluster.jobs[job.array_id]
        assert array.array is not None
        if array.array.cap is not None or not (tasks.waiting or tasks.by_index):
            review_array(cluster, array)


def review_array(cluster: Cluster, job: Job) -> None:
    """After an array has lost tasks: queue others in their place, or end it."""
    assert job.array is not None
    refresh(cluster, job)
    tasks, counts = cluster.tasks[job.id], job.array.counts
    if tasks.waiting or tasks.by_index:
        return
    del cluster.tasks[job.id]
    if failure := next((state for state in _WORST_FIRST if counts.get(state)), None):
        outcome = Outcome(failure)
    elif job.array.dropped or counts.get(State.CANCELLED):
        outcome = job.outcome or Outcome(State.CANCELLED, "cancelled")
    else:
        outcome = Outcome(State.COMPLETED)
    close(cluster, job, outcome, cluster.now)
