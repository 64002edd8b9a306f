"""Run a job again from the start, under its id: one that is running, or one that has ended."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from headway.cluster.jobs import actions, arrays, attempts, dependencies, queueing, submission
from headway.cluster.jobs.dependencies import History
from headway.cluster.nodes import vacancies
from headway.cluster.state import Cluster
from headway.model import indices
from headway.model.errors import Refused
from headway.model.indices import Indices
from headway.model.jobs import LIVE, Dependency, Job, Outcome, State


class Terms(Struct, frozen=True):
    """Who asks for the requeue, and when the job may start."""

    by: str
    groups: Sequence[str]  # of the job's user
    delay: float = 0.0
    hold: bool = False
    mend: Callable[[Job], Job] | None = None  # gives a copy with a changed request


_REQUEST = (
    *("queue", "shape", "choices", "deadline", "begin", "priority"),
    *("name", "comment", "note", "labels", "program", "rules"),
)


class _Remembering:
    """Asks for an ended job once, though a million tasks may depend on it."""

    def __init__(self, cluster: Cluster, history: History) -> None:
        self._cluster, self._history = cluster, history
        self._found: dict[tuple[int, int | None], Job | None] = {}

    def job(self, job_id: int, index: int | None = None) -> Job | None:
        if job_id in self._cluster.jobs:
            return self._history.job(job_id, index)
        if (job_id, index) not in self._found:
            self._found[job_id, index] = self._history.job(job_id, index)
        return self._found[job_id, index]

    def ended_tasks(self, array_id: int, low: int = 0, high: int = 2**31) -> Iterator[Job]:
        return self._history.ended_tasks(array_id, low, high)


def requeue(
    cluster: Cluster, job: Job, chosen: Indices | None, terms: Terms, history: History
) -> None:
    """Of an array named whole, this reruns the tasks that are running or have not completed.

    The job waits for its dependencies again, and those that depend on it wait for its new end.
    """
    if job.rules.attached:
        message = f"Job {job.label} belongs to an attached client, so it cannot be run again."
        raise Refused(message, code="attached")
    history = _Remembering(cluster, history)
    jobs, dropped = _select(cluster, job, chosen, history)
    ended = [each for each in jobs if each.state not in LIVE]
    # An array goes along, unless that would change tasks that wait and have not been asked for.
    with_array = job.array is not None and not job.array.waiting and (dropped or not chosen)
    mended = {}
    if terms.mend:
        mended = {e.id: terms.mend(e) for e in ((*jobs, job) if dropped or with_array else jobs)}
    for each in (*ended, job) if dropped else ended:
        each = mended.get(each.id, each)
        vacancies.admit(cluster, each.user, terms.groups, each.queue, each.shape)
        submission.check_deadline(cluster, each)
        dependencies.check_circle(cluster, each, each.after + each.settled)
    if cluster.headcount:
        whole = history.job(job.array_id) if job.array_id else job
        if whole and whole.id in mended:
            cluster.headcount.check([mended[whole.id]], [whole] if whole.state in LIVE else [])
        else:
            cluster.headcount.check([whole] if whole and whole.state not in LIVE else [])
    for each in jobs:
        _check_dependencies(each, (), history)
    if dropped:
        _check_dependencies(job, dropped, history)
        if _differs_from_waiting(job, terms):
            arrays.check_few(dropped)

    array = history.job(job.array_id) if job.array_id else job if job.array else None
    if mended and with_array and array is not None:
        _take_request(cluster, array, mended[array.id])
    if array is not None and array.state not in LIVE:
        _revive(cluster, array)
    job = array if array is not None and job.array is not None else job
    for each in jobs:
        if mended:
            _take_request(cluster, each, mended[each.id])
        each.locked |= array is not None and array.locked
        _set_terms(cluster, each, terms)
        if each.state in LIVE:
            each.attempts[-1].outcome = None  # it may be stopping already, even for a cancel
            message = f"{terms.by} requeued it."
            attempts.stop(cluster, each, Outcome(State.CANCELLED, "requeued", message, terms.by))
        else:
            _revive(cluster, each)
    restored = _restore(cluster, job, dropped, terms) if dropped else []
    for each in restored if mended and not with_array else ():
        _take_request(cluster, each, mended[job.id])
    if array is not None and array.array is not None and not array.array.dropped:
        array.outcome = array.outcome if array.array.counts.get(State.CANCELLED) else None
        cluster.out.jobs[array.id] = array
    _judge_afresh(cluster, [*ended, *restored], history)


def _select(
    cluster: Cluster, job: Job, chosen: Indices | None, history: History
) -> tuple[list[Job], Indices]:
    """The jobs or tasks to run again, and the tasks among them that never had a record."""
    if job.array is None:
        if job.state is State.PENDING:
            raise Refused(f"Job {job.label} is not running.", code="not-running")
        return [job], ()
    live = actions.tasks_of(cluster, job, chosen) if job.state in LIVE else []
    jobs = [task for task in live if task.state is not State.PENDING]
    for task in history.ended_tasks(job.id, *((chosen[0][0], chosen[-1][1]) if chosen else ())):
        assert task.index is not None
        if indices.contains(chosen, task.index) if chosen else task.state is not State.COMPLETED:
            jobs.append(task)
    dropped = arrays.among_dropped(job, chosen)
    if not (jobs or dropped):
        message = f"None of those tasks of {job.label} is running or can be run again."
        raise Refused(message, code="not-running")
    return jobs, dropped


def _check_dependencies(job: Job, tasks: Indices, history: History) -> None:
    """Refuse a job that would be cancelled at once. `tasks` are those of an array that count."""
    known, broken, hopeful = dependencies.look_up(history, job.after + job.settled), [], False
    for each in job.after + job.settled:
        if each in known and (culprit := _culprit(job, each, known[each], tasks)):
            broken.append(dependencies.disappointment(each, culprit))
        elif each in known or each.kind == "alone":
            hopeful = True
        elif each in job.after:
            broken.append(f"job {each.job}, which is no longer known")
    if broken and not (job.after_any and hopeful):
        hint = "Requeue that job as well, or submit this one afresh without the dependency."
        raise Refused(f"Job {job.label} needs {broken[0]}.", hint, "dependency-never-met")


def _culprit(job: Job, dependency: Dependency, known: Sequence[Job], tasks: Indices) -> Job | None:
    """The job whose end has broken a dependency."""
    other, *ended_tasks = known
    if dependency.kind == "same-index":
        counterparts = [task for task in ended_tasks if indices.contains(tasks, task.index or 0)]
        if len(counterparts) < indices.count(tasks):  # the others go by the array as a whole
            counterparts.append(other)
        if first := next(_dropped_among(other, tasks), None):
            counterparts.append(first)
    else:
        counterparts = [other]
    ended = (each for each in counterparts if each.state not in LIVE)
    return next((each for each in ended if not dependencies.is_met(job, dependency, each)), None)


def _dropped_among(array: Job, tasks: Indices) -> Iterator[Job | None]:
    """Stand-ins for some of those tasks, if the array has dropped any."""
    for low, high, _ in array.array.dropped if array.array else ():
        for index, _, _ in indices.split(tasks, low, high)[0]:
            yield arrays.without_record(array, index)


def _differs_from_waiting(job: Job, terms: Terms) -> bool:
    """Whether restored tasks need records, so as not to start when the array's others do."""
    assert job.array is not None
    return bool(job.array.waiting) and (
        terms.hold != job.held or terms.delay > 0 or bool(terms.mend)
    )


def _take_request(cluster: Cluster, job: Job, mended: Job) -> None:
    for attempt in job.attempts if job.shape.time != mended.shape.time else ():
        attempt.time_limit = attempt.time_limit or job.shape.time
    if cluster.headcount and job.array_id is None and job.state in LIVE:
        cluster.headcount.add(job, -1)
        cluster.headcount.add(mended, 1)
    for name in _REQUEST:
        setattr(job, name, getattr(mended, name))
    if job.state in LIVE:
        cluster.watchers.namesakes.add(job)
    cluster.out.jobs[job.id] = job


def _set_terms(cluster: Cluster, job: Job, terms: Terms) -> None:
    job.held = terms.hold or job.locked or (job.held and actions.goes_on(job))
    if job.labels and not job.held:
        job.labels = actions.labels_once_released(job)
    if terms.delay:
        job.begin = cluster.now + terms.delay


def _revive(cluster: Cluster, job: Job) -> None:
    job.outcome = job.ended_at = None
    queueing.register(cluster, job)
    cluster.watchers.namesakes.add(job)
    queueing.set_state(cluster, job, State.PENDING)


def _restore(cluster: Cluster, job: Job, dropped: Indices, terms: Terms) -> list[Job]:
    """Gives the records that now stand for those tasks."""
    apart = _differs_from_waiting(job, terms)
    arrays.restore(cluster, job, dropped)
    records = arrays.single_out(cluster, job, dropped) if apart else [job]
    for each in records:
        _set_terms(cluster, each, terms)
    return records


def _judge_afresh(cluster: Cluster, revived: Iterable[Job], history: History) -> None:
    affected: dict[int, Job] = {}
    for job in revived:
        affected[job.id] = job
        affected |= {each.id: each for each in dependencies.dependents(cluster, job)}
    for job in affected.values():
        if job.id in cluster.jobs:
            dependencies.reopen(cluster, job, history)
