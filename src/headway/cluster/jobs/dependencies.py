"""Jobs that wait for other jobs.

A job's `after` keeps what is still unmet, so a restart needs no history to carry on. The rest is
`settled`, and comes back if the job, or one that it depends on, is requeued.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from msgspec.structs import replace

from headway.cluster.jobs import arrays, attempts, queueing
from headway.cluster.state import Cluster
from headway.cluster.watchers import EACH_TASK
from headway.model import indices, limits
from headway.model.errors import Refused
from headway.model.jobs import LIVE, Dependency, Job, Outcome, State

# For each dependency, the job that it names and, for `same-index`, that array's ended tasks too.
Referents = Mapping[Dependency, Sequence[Job]]


class History(Protocol):
    """Finds jobs that may have ended, and so have left the cluster."""

    def job(self, job_id: int, index: int | None = None) -> Job | None: ...
    def ended_tasks(self, array_id: int, low: int = ..., high: int = ...) -> Iterator[Job]: ...


def look_up(history: History, dependencies: Iterable[Dependency]) -> Referents:
    """Without those that name no job, or one that is no longer known."""
    known = {}
    for each in dict.fromkeys(dependencies):
        if job := _referent(history, each):
            known[each] = [job, *(history.ended_tasks(job.id) if each.kind == "same-index" else ())]
    return known


def _referent(history: History, dependency: Dependency) -> Job | None:
    if dependency.kind == "alone":
        return None
    job = history.job(dependency.job, dependency.index)
    if job is None and dependency.index is not None and (whole := history.job(dependency.job)):
        return _in_place_of(whole, dependency.index)
    return job


def _in_place_of(job: Job, index: int) -> Job | None:
    """A task that has no counterpart in the array that it follows goes by that as a whole."""
    return job if job.array and not indices.contains(job.array.indices, index) else None


def check(cluster: Cluster, job: Job, after: Sequence[Dependency], known: Referents) -> None:
    """Refuse dependencies that make no sense, such as one that closes a circle."""
    for each in after:
        if each.kind == "same-index" and (job.array is None or known[each][0].array is None):
            message = "Only an array can wait index by index, and only for another array."
            raise Refused(message, code="bad-dependency")
    check_circle(cluster, job, after)


def check_circle(cluster: Cluster, job: Job, after: Sequence[Dependency]) -> None:
    own = job.id, job.array_id
    seen, reached = set(), [each.job for each in after if each.kind != "alone"]
    is_watched = any(each in cluster.watchers for each in own)
    while reached and job.id:
        if (other := reached.pop()) in own:
            raise Refused(f"Job {job.label} would wait for itself.", code="bad-dependency")
        if is_watched and other not in seen and other in cluster.jobs:
            seen.add(other)
            tasks = cluster.tasks[other].by_index.values() if other in cluster.tasks else ()
            for each in (cluster.jobs[other], *tasks):
                reached += (dependency.job for dependency in each.after + each.settled)


def replace_all(cluster: Cluster, job: Job, after: Iterable[Dependency], known: Referents) -> None:
    if job.id in cluster.jobs:  # or its array's new dependencies have just ended it
        _assign(cluster, job, tuple(dict.fromkeys(after)), ())
        job.stranded = False
        begin(cluster, job, known)


def _assign(
    cluster: Cluster, job: Job, after: tuple[Dependency, ...], settled: tuple[Dependency, ...]
) -> None:
    cluster.watchers.remove(job)
    job.after, job.settled = after, settled
    cluster.watchers.add(job)


def begin(cluster: Cluster, job: Job, known: Referents) -> None:
    """Judge what a job waits for by what has happened so far. News will tell it the rest."""
    cluster.watchers.catch_up(job)
    given, is_singleton = job.after, any(each.kind == "alone" for each in job.after)
    if is_singleton and cluster.scheduler.awaits_jobs:
        cluster.watchers.postponed[job.id], is_singleton = None, False
    if is_singleton:
        alone = Dependency("alone", _namesake(cluster, job))
        after = dict.fromkeys(alone if each.kind == "alone" else each for each in given)
        _assign(cluster, job, tuple(after), job.settled)
    queueing.refresh(cluster, job)
    if is_singleton and Dependency("alone") in job.after:
        _resolve(cluster, job, Dependency("alone"), None)
    # A task that is singled out copies what its array still waits for, so the rest comes first.
    by_task = [each for each in given if each in known and each.kind == "same-index"]
    for each in given:
        if each in known and each.kind != "same-index":
            _judge(cluster, job, each, known[each][0])
    for each in by_task:
        for task in known[each][1:]:
            _follow_task(cluster, job, task)
    for each in by_task:
        _judge(cluster, job, each, known[each][0])


def reopen(cluster: Cluster, job: Job, history: History) -> None:
    """Judge all of a live job's dependencies afresh. One on a job now forgotten stays settled."""
    cluster.watchers.catch_up(job)
    known = look_up(history, job.after + job.settled)
    back = dict.fromkeys(each for each in job.settled if each in known or each.kind == "alone")
    settled = tuple(each for each in job.settled if each not in back)
    _assign(cluster, job, job.after + tuple(back), settled)
    job.stranded = False
    begin(cluster, job, known)


def recheck(cluster: Cluster, job: Job, history: History) -> None:
    """Tell a job that has just been loaded of what happened without its record being told."""
    if job.id not in cluster.jobs:
        return
    if any(each.kind == "alone" for each in job.after):
        cluster.watchers.postponed[job.id] = None
    for each in job.after:
        if other := _referent(history, each):
            _judge(cluster, job, each, other)


def judge_postponed(cluster: Cluster) -> None:
    postponed, cluster.watchers.postponed = cluster.watchers.postponed, {}
    for job in filter(None, map(cluster.jobs.get, postponed)):
        begin(cluster, job, {})


def catch_up(cluster: Cluster) -> None:
    """Before history is pruned, since a restart could then not look it up."""
    for number in cluster.watchers.lagging():
        if cluster.watchers.catch_up(job := cluster.jobs[number]):
            cluster.out.jobs[number] = job


def dependents(cluster: Cluster, job: Job) -> list[Job]:
    """The live jobs whose dependencies this job, this array or this task has a part in."""
    watchers = cluster.watchers
    ids = [each for by_id in watchers.get(job.id, {}).values() for each in by_id]
    if job.array_id is not None:
        of_array = watchers.get(job.array_id, {})
        ids += (each for key in (None, EACH_TASK, job.index) for each in of_array.get(key, ()))
    singletons = map(cluster.jobs.__getitem__, watchers.get(0, {}).get(None, ()))
    ids += (each.id for each in singletons if (each.user, each.name) == (job.user, job.name))
    return [cluster.jobs[each] for each in dict.fromkeys(ids)]


def is_met(job: Job, dependency: Dependency, ended: Job) -> bool:
    succeeded = ended.state is State.COMPLETED or job.rules.forgiving
    met = {"ok": succeeded, "same-index": succeeded, "failed": not succeeded}
    return met.get(dependency.kind, True)


def disappointment(dependency: Dependency, ended: Job) -> str:
    wanted = "fail" if dependency.kind == "failed" else "complete"
    return f"job {ended.label} to {wanted}, which ended as {ended.state}"


def _namesake(cluster: Cluster, job: Job) -> int:
    """The latest earlier job of the same user and name that has not ended, or 0."""
    return cluster.watchers.namesakes.latest_before(job, cluster.jobs, cluster.last_job)


def spread_news(cluster: Cluster) -> None:
    """A loop, not recursion, since one failure may cancel a chain of any length."""
    while cluster.news:
        other = cluster.news.popleft()
        _tell(cluster, other, other.id, None)
        if other.array_id is not None:
            _tell(cluster, other, other.array_id, other.index)
            if other.state not in LIVE:
                for job in _watching(cluster, other.array_id, EACH_TASK):
                    _follow_task(cluster, job, other)
        elif other.array is not None:
            for index in list(cluster.watchers.get(other.id, ())):
                if index == EACH_TASK:
                    _tell(cluster, other, other.id, index)
                elif index is not None and (
                    task := arrays.without_record(other, index) or _in_place_of(other, index)
                ):
                    _tell(cluster, task, other.id, index)


def _watching(cluster: Cluster, watched: int, index: int | None) -> Iterable[Job]:
    for job_id in list(cluster.watchers.get(watched, {}).get(index, ())):
        if job := cluster.jobs.get(job_id):
            yield job


def _tell(cluster: Cluster, other: Job, watched: int, index: int | None) -> None:
    for job_id, on_it in list(cluster.watchers.get(watched, {}).get(index, {}).items()):
        for each in on_it if (job := cluster.jobs.get(job_id)) else ():
            assert job is not None
            _judge(cluster, job, each, other)


def _follow_task(cluster: Cluster, job: Job, ended: Job) -> None:
    """Let an array's task go on, or give it up, now that its counterpart has ended."""
    assert ended.index is not None and ended.array_id is not None
    by_task = Dependency("same-index", ended.array_id)
    if job.id in cluster.jobs and cluster.watchers.awaits(job, by_task):
        arrays.single_out(cluster, job, ((ended.index, ended.index, 1),))
        if task := cluster.tasks[job.id].by_index.get(ended.index):
            _judge(cluster, task, Dependency("ok", ended.array_id, ended.index), ended)


def _follow_dropped(cluster: Cluster, job: Job, other: Job) -> None:
    """Give up the tasks whose counterparts were cancelled before they had a record.

    Those of an array that might yet go on are left until the other array ends.
    """
    for index, task in list(cluster.tasks[job.id].by_index.items()):
        if stand_in := arrays.without_record(other, index):
            _judge(cluster, task, Dependency("ok", other.id, index), stand_in)
    if job.after_any or job.rules.forgiving or job.rules.outwait_dependencies:
        return
    message = f"It needed tasks of job {other.label} to complete, which were cancelled."
    for span in other.array.dropped if other.array else ():
        few = span[2] == 1 or indices.count((span,)) <= limits.TASKS_SINGLED_OUT
        if few and job.id in cluster.jobs:
            arrays.drop(cluster, job, (span,), Outcome(State.CANCELLED, "dependency", message))


def _judge(cluster: Cluster, job: Job, dependency: Dependency, other: Job) -> None:
    if job.id not in cluster.jobs or not cluster.watchers.awaits(job, dependency):
        return
    if dependency.kind == "same-index" and other.array and other.array.dropped:
        _follow_dropped(cluster, job, other)
    ended = other.state not in LIVE and job.id in cluster.jobs
    if dependency.kind == "started":
        if (started_at := _started_at(cluster, other)) is not None:
            if dependency.delay:
                job.begin = max(job.begin or 0, started_at + dependency.delay)
                cluster.out.jobs[job.id] = job
            _resolve(cluster, job, dependency, None)
    elif ended and dependency.kind == "alone" and cluster.scheduler.awaits_jobs:
        cluster.watchers.postponed[job.id] = None
    elif ended and dependency.kind == "alone" and (earlier := _namesake(cluster, job)):
        cluster.watchers.catch_up(job)
        after = tuple(replace(d, job=earlier) if d == dependency else d for d in job.after)
        _assign(cluster, job, after, job.settled)
        queueing.refresh(cluster, job)
    elif ended:
        _resolve(cluster, job, dependency, None if is_met(job, dependency, other) else other)


def _started_at(cluster: Cluster, job: Job) -> float | None:
    """A job that ended without running counts as started, or its dependents would wait for ever."""
    if job.attempts:
        return job.attempts[0].started_at
    if job.array is not None and job.array.started_at is not None:
        return job.array.started_at
    if job.state is State.PENDING:
        return None
    return job.ended_at or cluster.now


def _resolve(cluster: Cluster, job: Job, dependency: Dependency, broken_by: Job | None) -> None:
    if broken_by is None:
        _settle(cluster, job, job.after if job.after_any else (dependency,))
    elif job.after_any and len(job.after) > 1:
        _settle(cluster, job, (dependency,))
    elif job.rules.outwait_dependencies or attempts.current(job):
        job.stranded = True  # one that runs goes on, but will not be run again
        queueing.refresh(cluster, job)
    else:
        message = f"It needed {disappointment(dependency, broken_by)}."
        outcome = Outcome(State.CANCELLED, "dependency", message)
        if job.array is not None:
            job.stranded = True
            arrays.drop(cluster, job, None, outcome)
        else:
            queueing.close(cluster, job, outcome, cluster.now)


def _settle(cluster: Cluster, job: Job, done: tuple[Dependency, ...]) -> None:
    if done is job.after or any(each.kind == "alone" for each in done):
        cluster.watchers.catch_up(job)
        done = job.after if len(done) > 1 else done
        after = () if done is job.after else tuple(each for each in job.after if each not in done)
        # A singleton now depends on no job in particular.
        done = tuple(Dependency("alone") if each.kind == "alone" else each for each in done)
        _assign(cluster, job, after, job.settled + done)
    elif not cluster.watchers.settle(job, done):
        return
    queueing.refresh(cluster, job)
