"""Change a job that has not ended."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from headway.cluster import letters
from headway.cluster.jobs import actions, dependencies, queueing, runs, submission
from headway.cluster.nodes import shrinking, vacancies
from headway.cluster.site import charging
from headway.cluster.state import Cluster
from headway.model.errors import Forbidden, Refused
from headway.model.jobs import STARTED, Job, Program, Shape, State
from headway.protocol.requests import Changes

_SHAPE = (
    "partition",
    "cpus",
    "procs",
    "nodes",
    "gpu_model",
    "require",
    "on",
    "include",
    "exclude",
    "contiguous",
)
_TERMS = ("project", "service_class")
_WHILE_PENDING = (
    *_SHAPE,
    *_TERMS,
    "needs",
    "shape",
    "reservation",
    "begin",
    "after",
    "after_any",
    "rerun",
    "min_time",
    "deadline",
)


def update(
    cluster: Cluster,
    job: Job,
    changes: Changes,
    groups: Sequence[str],
    known: dependencies.Referents,
    by_operator: bool,
) -> None:
    """For an array, this changes its pending tasks."""
    running = job.array is None and job.state in STARTED
    changes = with_project(cluster, changes)
    if job.assigned is not None:
        raise Refused(f"Job {job.label} is about to start.", "Try again.", "already-running")
    if changes.cap is not None and job.array is None:
        raise Refused(f"Job {job.label} is not an array, so it has no cap.", code="not-an-array")
    dropped = []
    if running and (changes.nodes or changes.include):
        dropped = shrinking.to_drop(job, changes.nodes, changes.include)
        changes = replace(changes, nodes=None, include=None)
    if running:
        _check_running(cluster, job, changes, by_operator)
    if changes.partition is not None:
        submission.check_open(cluster, [Shape(name) for name in changes.partition.split(",")])
    _check_program(cluster, job, changes, running)
    tasks = actions.tasks_of(cluster, job) if job.array else []
    jobs = [job, *(task for task in tasks if task.state is State.PENDING and not task.assigned)]
    admitted = [_admit(cluster, each, changes, groups, by_operator and running) for each in jobs]
    bent = [_bent(cluster, each, changes, groups, running) for each in jobs]
    if running and admitted[0][0] != job.queue:
        cluster.scheduler.check_move(job, admitted[0][0])
    if running and job.shape.project:
        charging.check_longer(cluster, job, admitted[0][1])
    if cluster.headcount:
        cluster.headcount.check([replace(job, shape=admitted[0][1])], [job])
    if changes.after:
        for each in jobs:
            dependencies.check(cluster, each, changes.after, known)

    for each, (queue, shape), ways in zip(jobs, admitted, bent, strict=True):
        rebooked = running and (queue, shape) != (each.queue, each.shape)
        cluster.scheduler.withdraw(each, cluster.now)
        if cluster.headcount:
            cluster.headcount.add(each, -1)
            cluster.headcount.add(replace(each, shape=shape), 1)
        before, each.queue, each.shape = each.shape, queue, shape
        each.choices, each.deadline = ways
        _apply(each, changes)
        cluster.watchers.namesakes.add(each)
        if rebooked:
            cluster.scheduler.adopt(each, cluster.now)
            runs.retime(cluster, each)
            if shape.project:
                charging.retime(cluster, each, before)
        queueing.refresh(cluster, each)
    if dropped:
        shrinking.begin(cluster, job, dropped)
    if job.array and changes.cap is not None:
        job.array.cap = changes.cap or None
        queueing.recap(cluster, job)
    if changes.after is not None:
        for each in jobs:
            dependencies.replace_all(cluster, each, changes.after, known)


def mended(cluster: Cluster, job: Job, changes: Changes, groups: Sequence[str]) -> Job:
    """A copy of a job that is to run again, with the changes. Raises if it could then not run."""
    copy = replace(job)
    if job.array is not None or job.state not in STARTED:
        copy.state = State.PENDING
        if changes.partition is not None:
            submission.check_open(cluster, [Shape(name) for name in changes.partition.split(",")])
        queue, shape = _admit(cluster, copy, changes, groups, False)
        copy.choices, copy.deadline = _bent(cluster, copy, changes, groups, False)
        copy.queue, copy.shape = queue, shape
    _apply(copy, changes)
    return copy


def with_project(cluster: Cluster, changes: Changes) -> Changes:
    """A project's name as the queue stands for that project, and a project brings its queue."""
    if changes.project is None and changes.queue in cluster.config.projects:
        return replace(changes, project=changes.queue, queue="")
    if changes.project is not None and changes.queue is None:
        return replace(changes, queue="")
    return changes


def _with_fields(program: Program, changes: Changes) -> Program:
    given = {name: getattr(changes.program, name) for name in changes.program_fields}
    return submission.checked_program(replace(program, **given))


def _check_program(cluster: Cluster, job: Job, changes: Changes, running: bool) -> None:
    if not changes.program_fields:
        return
    if running and (fixed := set(changes.program_fields) - {"notify_to", "notify_on"}):
        message = f"Job {job.label} is running, so its {min(fixed)} cannot change."
        raise Refused(message, code="already-running")
    letters.check(cluster.config.notify, _with_fields(job.program, changes).notify_to)


def _check_running(cluster: Cluster, job: Job, changes: Changes, by_operator: bool) -> None:
    for name in _WHILE_PENDING:
        if getattr(changes, name) is not None and (name != "needs" or changes.needs):
            what = changes.needs[0].name if name == "needs" else name
            raise Refused(
                f"Job {job.label} is running, so its {what} cannot change.",
                "Only its time limit, queue, priority, name, comment and notices can.",
                "already-running",
            )
    limit = job.shape.time
    longer = changes.time is not None and limit and not 0 < changes.time <= limit
    if longer and not by_operator:
        # Otherwise a short limit would buy an early start, and cost nothing.
        raise Forbidden("Only an operator can give a running job more time.", code="not-operator")


def _admit(
    cluster: Cluster, job: Job, changes: Changes, groups: Sequence[str], unchecked_time: bool
) -> tuple[str, Shape]:
    if job.choices and (job.array is not None or job.state is State.PENDING):
        queue, choices = _admit_choices(cluster, job, changes, groups)
        return queue, choices[0]
    wanted = changed(job.shape, changes)
    queue, shape = job.queue, replace(wanted, time=job.shape.time) if unchecked_time else wanted
    if shape != job.shape or changes.queue is not None:
        asked = job.queue if changes.queue is None else changes.queue
        queue, (shape, *_) = vacancies.admit_each(cluster, job.user, groups, asked, [shape])
    if job.array is None and job.state in STARTED:  # it may be older than its user's project
        shape = replace(shape, project=job.shape.project, service_class=job.shape.service_class)
    return queue, replace(shape, time=wanted.time) if unchecked_time else shape


def _admit_choices(
    cluster: Cluster, job: Job, changes: Changes, groups: Sequence[str]
) -> tuple[str, tuple[Shape, ...]]:
    before = job.choices if job.choices and changes.partition is None else (job.shape,)
    shapes = tuple(changed(each, changes) for each in before)
    if shapes == job.choices and changes.queue is None:
        return job.queue, shapes
    asked = job.queue if changes.queue is None else changes.queue
    return vacancies.admit_each(cluster, job.user, groups, asked, shapes)


def _bent(
    cluster: Cluster, job: Job, changes: Changes, groups: Sequence[str], running: bool
) -> tuple[tuple[Shape, ...], float | None]:
    """Its choices and its deadline afterwards."""
    deadline = job.deadline if changes.deadline is None else changes.deadline or None
    if running:
        return tuple(changed(each, changes) for each in job.choices), deadline
    if not (job.choices or submission.can_bend(changed(job.shape, changes), deadline)):
        return (), None
    choices = _admit_choices(cluster, job, changes, groups)[1]
    begin = job.begin if changes.begin is None else changes.begin
    submission.check_deadline(
        cluster, replace(job, choices=choices, deadline=deadline, begin=begin)
    )
    return choices, deadline


def changed(shape: Shape, changes: Changes) -> Shape:
    fields: dict[str, Any] = {
        name: value for name in (*_SHAPE, *_TERMS) if (value := getattr(changes, name)) is not None
    }
    if changes.shape is not None:
        shape = replace(changes.shape, project=shape.project, service_class=shape.service_class)
    if shape.parts and (changes.needs or not fields.keys().isdisjoint(_SHAPE)):
        raise Refused(
            "A job of several parts keeps what they ask for.", "Submit it afresh.", "bad-shape"
        )
    if changes.reservation is not None:
        fields["reservation"] = changes.reservation or None
    if changes.nodes is not None and changes.procs is None:
        fields["procs"] = changes.nodes if shape.procs == (shape.nodes or 1) else shape.procs
    if changes.needs:
        needs = {need.name: need for need in shape.needs + changes.needs}
        fields["needs"] = tuple(need for need in needs.values() if need.amount)
    if changes.time is not None:
        fields["time"] = changes.time or None
    if changes.min_time is not None:
        fields["min_time"] = changes.min_time or None
    elif shape.min_time and changes.time:
        fields["min_time"] = min(shape.min_time, changes.time)
    return submission.checked_shape(replace(shape, **fields))


def _apply(job: Job, changes: Changes) -> None:
    for name in ("name", "comment", "priority", "begin", "after_any"):
        if (value := getattr(changes, name)) is not None:
            setattr(job, name, value)
    if changes.rerun is not None:
        job.rules = replace(job.rules, rerun=changes.rerun)
    if changes.program_fields:
        job.program = _with_fields(job.program, changes)
    if changes.labels:
        job.labels = tuple(dict(job.labels + changes.labels).items())
