"""Cancel, hold, release, requeue, signal and update: select jobs, then act on each in turn."""

from collections.abc import Callable

from headway.cluster.jobs import actions, dependencies, prefetch, suspension, update
from headway.cluster.jobs import requeue as requeuing
from headway.cluster.state import Cluster
from headway.controller.context import Context
from headway.controller.handlers import listing, mending, submit
from headway.controller.handlers.mending import Target
from headway.controller.later import Later
from headway.controller.rules import ruling
from headway.controller.site import auditing
from headway.controller.state import unknown
from headway.controller.store.database import StoreFailed
from headway.model import indices
from headway.model.errors import HeadwayError, Invalid, Refused
from headway.model.indices import Indices
from headway.model.jobs import LIVE, STARTED, Job, Outcome, State
from headway.protocol import frames
from headway.protocol.requests import (
    Action,
    Cancel,
    Changes,
    Hold,
    Release,
    Requeue,
    Resume,
    Selector,
    SendSignal,
    Suspend,
    Update,
)

_RECALL_SECONDS = 3.0
_MOST_LISTED = 1000


def cancel(context: Context, request: Cancel) -> object:
    cluster = context.cluster
    message = request.reason or f"{context.user} cancelled it."
    outcome = Outcome(State.CANCELLED, "cancelled", message, context.user)

    def act(job: Job, chosen: Indices | None) -> None:
        actions.check_live(job)
        if chosen is None:
            actions.cancel(cluster, job, outcome, request.grace)
        elif not actions.cancel_tasks(cluster, job, chosen, outcome, request.grace):
            raise _all_ended(job)

    return _act(context, request, act, recall=True)


def hold(context: Context, request: Hold) -> object:
    if request.lock is not None:
        context.check_operator("lock a hold, or unlock it")
    how = True, request.lock, request.running
    act = _on_each(context, lambda job: actions.set_held(context.cluster, job, *how))
    return _act(
        context, request, act, suits=lambda job: request.running or _has_pending(job), recall=True
    )


def release(context: Context, request: Release) -> object:
    def let_go(job: Job) -> None:
        if actions.is_locked(context.cluster, job):
            context.check_operator(f"release job {job.label}, as its hold is locked")
        actions.set_held(context.cluster, job, False)

    act = _on_each(context, let_go)
    return _act(context, request, act, suits=lambda job: job.held or job.array is not None)


def suspend(context: Context, request: Suspend) -> object:
    cluster = context.cluster

    def act(job: Job, chosen: Indices | None) -> None:
        jobs = _started(cluster, job, chosen)
        for each in jobs:
            suspension.check(cluster, each)
        for each in jobs:
            suspension.suspend(cluster, each, f"{context.user} suspended it.")

    return _act(context, request, act, suits=_is_running, recall=True)


def resume(context: Context, request: Resume) -> object:
    cluster = context.cluster

    def suspended(job: Job, chosen: Indices | None = None) -> list[Job]:
        jobs = actions.tasks_of(cluster, job, chosen) if job.array else [job]
        return [each for each in jobs if each.state is State.SUSPENDED]

    def act(job: Job, chosen: Indices | None) -> None:
        actions.check_live(job)
        if not (jobs := suspended(job, chosen)):
            raise Refused(f"Job {job.label} is not suspended.", code="not-suspended")
        for each in jobs:
            suspension.resume(cluster, each)

    return _act(context, request, act, suits=lambda job: bool(suspended(job)))


def _started(cluster: Cluster, job: Job, chosen: Indices | None) -> list[Job]:
    """The job itself, or those of an array's tasks that run and are not being stopped."""
    actions.check_live(job)
    if job.array is None:
        return [job]
    tasks = actions.tasks_of(cluster, job, chosen)
    if found := [each for each in tasks if _is_running(each) and not each.attempts[-1].outcome]:
        return found
    raise Refused(f"None of those tasks of {job.label} is running.", code="not-running")


def signal(context: Context, request: SendSignal) -> object:
    def act(job: Job, chosen: Indices | None) -> None:
        actions.check_live(job)
        tasks = [] if chosen is None else actions.tasks_of(context.cluster, job, chosen)
        running = [task for task in tasks if task.state in STARTED]
        if chosen is not None and not running:
            raise Refused(f"None of those tasks of {job.label} is running.", code="not-running")
        for each in running or [job]:
            actions.signal(context.cluster, each, request.signal, request.target, request.step)

    return _act(context, request, act, suits=_is_running)


def requeue(context: Context, request: Requeue) -> object:
    cluster, state = context.cluster, context.state
    mends = request.changes or request.variables or request.script is not None
    mender = mending.Mender(context, request) if mends else None
    followers: set[int] = set()

    def prepare(targets: list[tuple[str, Target]]) -> None:
        if mender:
            mender.rulings.ask([job for _, (job, _) in targets], ended=True)
        if request.downstream:
            found = mending.downstream(context, [target for _, target in targets])
            followers.update(job.id for job, _ in found)
            targets += ((each[0].label, each) for each in found)

    def act(job: Job, chosen: Indices | None) -> None:
        job = cluster.jobs.get(job.id, job)  # an earlier target may have brought it back
        if job.state not in LIVE:
            mending.check_kept(context, job)
        if (job.array_id or job.id) not in cluster.jobs:
            submit.check_job_count(context, job.user, 1)
        asked = () if job.id in followers else (request.delay, request.hold, mender)
        terms = requeuing.Terms(context.user, context.groups(job.user), *asked)
        requeuing.requeue(cluster, job, chosen, terms, state)

    def suits(job: Job) -> bool:
        has_ended = job.state not in LIVE or bool(job.array and job.array.dropped)
        return _is_running(job) or (has_ended and not LIVE.issuperset(request.select.states))

    result = _act(context, request, act, suits=suits, recall=True, prepare=prepare)
    return result | ruling.notes(mender.rulings.notes if mender else ())


def change(context: Context, request: Update) -> object:
    changes = request.changes
    if request.step:
        return _change_step(context, request, request.step)
    known = submit.referents(context, changes.after or ())

    rulings = ruling.OnUpdate(context, update.with_project(context.cluster, changes))

    def act(job: Job) -> None:
        # Those are acted on with its user's rights.
        if changes.program_fields or any(name == "script" for name, _ in changes.labels):
            context.check_owns(job)
        groups, (ruled, note) = context.groups(job.user), rulings.of(job)
        update.update(context.cluster, job, ruled, groups, known, context.is_operator)
        job.note = note or job.note

    def prepare(targets: list[tuple[str, Target]]) -> None:
        rulings.ask([job for _, (job, _) in targets])

    result = _act(context, request, _on_each(context, act), recall=True, prepare=prepare)
    return result | ruling.notes(rulings.notes)


def _change_step(context: Context, request: Update, step: int) -> object:
    time = request.changes.time
    if time is None or request.changes != Changes(time=time):
        raise Invalid("Of a step, only the time limit can change.", code="bad-change")

    def act(job: Job, chosen: Indices | None) -> None:
        for each in _started(context.cluster, job, chosen):
            actions.retime_step(context.cluster, each, step, time or None)

    return _act(context, request, act, suits=_is_running)


def _on_each(context: Context, act: Callable[[Job], None]) -> Callable[[Job, Indices | None], None]:
    """An action on a whole job, made to work on some tasks of an array."""

    def on_target(job: Job, chosen: Indices | None) -> None:
        actions.check_live(job)
        if chosen is None or (job.array is not None and chosen is job.array.waiting):
            act(job)
            return
        tasks = actions.single_out(context.cluster, job, chosen)
        if not tasks:
            raise _all_ended(job)
        for task in [task for task in tasks if task.state is State.PENDING] or tasks:
            act(task)

    return on_target


def _has_pending(job: Job) -> bool:
    return job.state is State.PENDING or job.array is not None


def _is_running(job: Job) -> bool:
    return job.state in STARTED


def _all_ended(job: Job) -> Refused:
    return Refused(f"Those tasks of {job.label} have already ended.", code="already-ended")


def _act(
    context: Context,
    request: Action,
    act: Callable[[Job, Indices | None], None],
    suits: Callable[[Job], bool] = lambda job: True,
    recall: bool = False,
    prepare: Callable[[list[tuple[str, Target]]], None] | None = None,
) -> dict[str, object]:
    """`suits` narrows what filters select; a job that is named gets an error instead.

    `prepare` sees the targets before the first is acted on, and may add to them.
    """
    cluster, select = context.cluster, listing.with_caller(context, request.select)
    errors: list[dict[str, str]] = []
    targets: list[tuple[str, Target]] = []
    takes_ended = isinstance(request, Requeue) and not LIVE.issuperset(select.states)
    for reference in select.ids:
        try:
            named = _named(context, select, reference, takes_ended)
            targets += ((each[0].label if takes_ended else reference, each) for each in named)
        except HeadwayError as error:
            errors.append(_error(reference, error))
    if not select.ids:
        found = [each for job in cluster.jobs.values() for each in _narrowed(cluster, select, job)]
        if takes_ended:
            arrays = [job for job in cluster.jobs.values() if job.array and context.may_change(job)]
            for job in (*arrays, *mending.ended_candidates(context, select)):
                found += mending.ended_targets(context, select, job, None)
        allowed = (each for each in found if suits(each[0]) and context.may_change(each[0]))
        targets = [(each[0].label, each) for each in allowed]

    if isinstance(request, Requeue | Update):  # any waiting must come before the first change
        for user in dict.fromkeys(job.user for _, (job, _) in targets):
            context.groups(user)
    if prepare:
        prepare(targets)
    if recall and context.patient:
        jobs = [job for _, (job, _) in targets]
        if isinstance(request, Requeue):  # what depends on them must not start meanwhile
            jobs = [each for job in jobs for each in dependencies.dependents(cluster, job)]
        if not prefetch.recall_jobs(cluster, jobs):
            raise Later(lambda: prefetch.recall_jobs(cluster, jobs), _RECALL_SECONDS, recalls=True)
    done: list[dict[str, str]] = []
    of_others: list[tuple[str, Job]] = []
    if isinstance(request, Requeue):  # most jobs come after those that they depend on
        targets.sort(key=lambda target: target[1][0].array_id or target[1][0].id)
    while targets:
        # A job that is refused for its dependencies is tried again once the others are done.
        before, put_off = len(done), []
        for label, (job, chosen) in targets:
            state = job.state
            try:
                act(job, chosen)
                done.append({"id": label, "state": state})
                if job.user != context.user:
                    of_others.append((label, job))
            except HeadwayError as error:
                if error.code == "dependency-never-met":
                    put_off.append((label, (job, chosen), error))
                else:
                    errors.append(_error(label, error))
        targets = [(label, target) for label, target, _ in put_off] if len(done) > before else []
        if not targets:
            errors += (_error(label, error) for label, _, error in put_off)
    auditing.note_jobs(context, request, of_others)
    return {"count": len(done), "jobs": done[:_MOST_LISTED], "errors": errors[:_MOST_LISTED]}


def _error(label: str, error: HeadwayError) -> dict[str, str]:
    if isinstance(error, StoreFailed):
        raise error
    return {"id": label, **frames.error_fields(error)}


def _named(context: Context, select: Selector, reference: str, takes_ended: bool) -> list[Target]:
    job_id, chosen = indices.parse_reference(reference)
    job = context.state.job(job_id)
    if job is None or not context.may_list(job):
        raise unknown(reference)
    context.check_may_change(job)
    if takes_ended and job.array is not None:
        live = _narrowed(context.cluster, select, job) if job.state in LIVE else []
        live = [each for each in live if not chosen or indices.contains(chosen, each[0].index or 0)]
        return live + mending.ended_targets(context, select, job, chosen)
    if chosen is None:
        return _narrowed(context.cluster, select, job, named=True)
    array = job.array
    if array is None or not indices.split(array.indices, chosen[0][0], chosen[-1][1])[0]:
        raise unknown(reference)
    if indices.count(chosen) == 1:
        task = context.state.job(job_id, chosen[0][0])
        if task is not None and task.id != job.id:
            return _narrowed(context.cluster, select, task, named=True)
    return [(job, chosen)] if listing.matches(select, job) else []


def _narrowed(cluster: Cluster, select: Selector, job: Job, named: bool = False) -> list[Target]:
    """An array stands for its tasks, unless the selector tells them apart."""
    if job.array_id is not None and not named:
        return []
    if job.array is None or job.state not in LIVE or not (select.states or select.nodes):
        return [(job, None)] if listing.matches(select, job) else []
    found: list[Target] = [
        (task, None) for task in actions.tasks_of(cluster, job) if listing.matches(select, task)
    ]
    if job.array.waiting and State.PENDING in select.states and listing.matches(select, job):
        found.insert(0, (job, job.array.waiting))
    return found
