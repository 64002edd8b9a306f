"""Jobs that wait for other jobs.

`cluster.watchers[job][index]` holds the ids of the jobs that wait for that job, or for that task of
it. A job's `after` keeps only what is still unmet, so a restart needs no history to carry on.
"""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from headway.cluster.jobs import arrays, queueing
from headway.cluster.state import Cluster
from headway.model.errors import Refused
from headway.model.jobs import LIVE, Dependency, Job, Outcome, State

_EACH_TASK = -1  # in place of an index

# For each dependency, the job that it names and, for `same-index`, that array's ended tasks too.
Referents = Mapping[Dependency, Sequence[Job]]


def _key(dependency: Dependency) -> int | None:
    return _EACH_TASK if dependency.kind == "same-index" else dependency.index


def watch(cluster: Cluster, job: Job) -> None:
    for each in job.after:
        cluster.watchers.setdefault(each.job, {}).setdefault(_key(each), {})[job.id] = None


def check(cluster: Cluster, job: Job, after: Sequence[Dependency], known: Referents) -> None:
    """Refuse dependencies that make no sense, such as one that closes a circle."""
    for each in after:
        if each.kind == "same-index" and (job.array is None or known[each][0].array is None):
            message = "Only an array can wait index by index, and only for another array."
            raise Refused(message, code="bad-dependency")
    if job.id not in cluster.jobs:
        return
    seen, reached = set(), [each.job for each in after if each.kind != "alone"]
    while reached:
        if (other := reached.pop()) in (job.id, job.array_id):
            raise Refused(f"Job {job.label} would wait for itself.", code="bad-dependency")
        if other not in seen and other in cluster.jobs:
            seen.add(other)
            reached += (each.job for each in cluster.jobs[other].after)


def begin(cluster: Cluster, job: Job, known: Referents) -> None:
    """Judge a job's new dependencies by what has happened so far, and watch for the rest."""
    given = job.after
    job.after = tuple(
        replace(each, job=_namesake(cluster, job)) if each.kind == "alone" else each
        for each in given
    )
    watch(cluster, job)
    queueing.refresh(cluster, job)
    if Dependency("alone") in job.after:
        _resolve(cluster, job, Dependency("alone"), None)
    for each in given:
        if each.kind != "alone":
            other, *ended_tasks = known[each]
            for task in ended_tasks:
                _follow_task(cluster, job, task)
            _judge(cluster, job, each, other)


def _namesake(cluster: Cluster, job: Job) -> int:
    """The latest earlier job of the same user and name that has not ended, or 0."""
    own = job.array_id or job.id
    return max(
        (
            other.id
            for other in cluster.jobs.values()
            if other.name == job.name and other.user == job.user
            if other.id < own and other.array_id is None
        ),
        default=0,
    )


def spread_news(cluster: Cluster) -> None:
    """A loop, not recursion, since one failure may cancel a chain of any length."""
    gone = []
    while cluster.news:
        other = cluster.news.popleft()
        _tell(cluster, other, other.id, None)
        if other.array_id is not None:
            _tell(cluster, other, other.array_id, other.index)
            if other.state not in LIVE:
                for job in _watching(cluster, other.array_id, _EACH_TASK):
                    _follow_task(cluster, job, other)
        elif other.array is not None:
            for index in list(cluster.watchers.get(other.id, ())):
                if index == _EACH_TASK:
                    _tell(cluster, other, other.id, index)
                elif index is not None and (task := arrays.without_record(other, index)):
                    _tell(cluster, task, other.id, index)
        if other.id not in cluster.jobs:
            gone.append(other.id)
    for job_id in gone:
        cluster.watchers.pop(job_id, None)


def _watching(cluster: Cluster, watched: int, index: int | None) -> Iterable[Job]:
    for job_id in list(cluster.watchers.get(watched, {}).get(index, ())):
        if job := cluster.jobs.get(job_id):
            yield job


def _tell(cluster: Cluster, other: Job, watched: int, index: int | None) -> None:
    for job in _watching(cluster, watched, index):
        for each in job.after:
            if each.job == watched and _key(each) == index:
                _judge(cluster, job, each, other)


def _follow_task(cluster: Cluster, job: Job, ended: Job) -> None:
    """Let an array's task go on, or give it up, now that its counterpart has ended."""
    assert ended.index is not None and ended.array_id is not None
    if job.id in cluster.jobs and Dependency("same-index", ended.array_id) in job.after:
        for task in arrays.single_out(cluster, job, ((ended.index, ended.index, 1),)):
            watch(cluster, task)
            _judge(cluster, task, Dependency("ok", ended.array_id, ended.index), ended)


def _judge(cluster: Cluster, job: Job, dependency: Dependency, other: Job) -> None:
    if job.id not in cluster.jobs or dependency not in job.after:
        return
    ended = other.state not in LIVE
    if dependency.kind == "started":
        if (started_at := _started_at(cluster, other)) is not None:
            if dependency.delay:
                job.begin = max(job.begin or 0, started_at + dependency.delay)
            _resolve(cluster, job, dependency, None)
    elif ended and dependency.kind == "alone" and (earlier := _namesake(cluster, job)):
        job.after = tuple(replace(d, job=earlier) if d == dependency else d for d in job.after)
        watch(cluster, job)
        queueing.refresh(cluster, job)
    elif ended:
        succeeded = other.state is State.COMPLETED or job.rules.forgiving
        met = {"ok": succeeded, "same-index": succeeded, "failed": not succeeded}
        _resolve(cluster, job, dependency, None if met.get(dependency.kind, True) else other)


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
    rest = tuple(each for each in job.after if each != dependency)
    if broken_by is None:
        job.after = () if job.after_any else rest
    elif job.after_any and rest:
        job.after = rest
    elif job.rules.outwait_dependencies:
        job.stranded = True
    else:
        wanted = "fail" if dependency.kind == "failed" else "complete"
        message = f"It needed job {broken_by.label} to {wanted}, which ended as {broken_by.state}."
        outcome = Outcome(State.CANCELLED, "dependency", message)
        if job.array is not None:
            job.stranded = True
            arrays.drop(cluster, job, None, outcome)
        else:
            queueing.close(cluster, job, outcome, cluster.now)
        return
    queueing.refresh(cluster, job)
