"""Pages of jobs and of tasks that say how many there are in all, and can be turned both ways."""

from collections.abc import Generator, Sequence
from itertools import islice

from headway.cluster.jobs import arrays
from headway.controller.context import Context
from headway.controller.index import queries
from headway.controller.index.bitmaps import Ids
from headway.controller.views.jobs import View, job_view
from headway.model import indices
from headway.model.errors import NotFound
from headway.model.indices import Indices
from headway.model.jobs import Job, State
from headway.protocol.monitoring import FindJobs, ListTasks, TaskStates

_VIEWS_AT_A_GO = 25
_TASKS_AT_A_GO = 1000

_Task = tuple[int, str, int | None]  # its index, its state, and its id if it has a record


def find_jobs(context: Context, request: FindJobs) -> Generator[None, None, object]:
    state = context.state
    if not context.sees_all:
        context.groups(context.user)  # any waiting comes before the work
    up_to = context.cluster.last_job if request.up_to is None else request.up_to
    yield from state.index.require()
    found = (yield from matching(context, request)).between(0, up_to)
    how = request.order, request.falling, request.offset, request.limit
    jobs = yield from queries.page(state.store, state.index.bitmaps, found, *how)
    return {"jobs": (yield from _views(context, jobs)), "total": len(found), "up_to": up_to}


def matching(context: Context, request: FindJobs) -> Generator[None, None, Ids]:
    """Of those that the user may know of. The index must have caught up."""
    bitmaps = context.state.index.bitmaps
    found = _listable(context, queries.in_states(bitmaps, request.states or State))
    for field, values in (("user", request.users), ("queue", request.queues)):
        found = found & queries.equal(bitmaps, field, values) if values else found
    if request.partitions:
        found &= queries.in_partitions(bitmaps, request.partitions)
    if request.containing:
        store = context.state.store
        found = yield from queries.containing(store, bitmaps, found, request.containing)
    return found


def _listable(context: Context, among: Ids) -> Ids:
    """As `Context.may_list`."""
    if context.sees_all or context.oversees("", ""):
        return among
    policy, bitmaps = context.cluster.config, context.state.index.bitmaps
    queues = [each for each in policy.queues if context.oversees(each, "")]
    return among & queries.union(
        [
            queries.equal(bitmaps, "user", [context.user]),
            queries.equal(bitmaps, "project", filter(context.coordinates, policy.projects)),
            queries.equal(bitmaps, "queue", queues),
            *(queries.having(bitmaps, "queue", f"{each}.") for each in queues),
        ]
    )


def _views(context: Context, jobs: Sequence[Job]) -> Generator[None, None, list[View]]:
    views = []
    for place, job in enumerate(jobs, 1):
        if context.may_list(job):
            views.append(job_view(context, job))
        if place % _VIEWS_AT_A_GO == 0:
            yield
    return views


def list_tasks(context: Context, request: ListTasks) -> Generator[None, None, object]:
    array = _array(context, request.job)
    wanted, counts = set(request.states or State), arrays.counts(array)
    total = sum(counts.get(state, 0) for state in wanted)
    limit = min(request.limit, max(0, total - request.offset))
    wanted = set(State) if wanted.issuperset(counts) else wanted
    found = yield from _page(context, array, wanted, request.offset, limit)
    stored = context.state.store.jobs([number for *_, number in found if number is not None])
    records = {task.index: task for task in stored}
    tasks = [records.get(index) or arrays.without_record(array, index) for index, *_ in found]
    return {"jobs": (yield from _views(context, list(filter(None, tasks)))), "total": total}


def task_states(context: Context, request: TaskStates) -> Generator[None, None, object]:
    array = _array(context, request.job)
    found = yield from _page(context, array, set(State), request.offset, request.limit)
    return {"tasks": [each[:2] for each in found], "total": sum(arrays.counts(array).values())}


def _array(context: Context, reference: str) -> Job:
    job = context.state.find(reference)
    if job.array is None:
        raise NotFound(f"Job {job.label} is not an array.", code="unknown-job")
    return job


def _page(
    context: Context, job: Job, wanted: set[State], offset: int, limit: int
) -> Generator[None, None, list[_Task]]:
    """It goes straight to the offset if it can, and else through the tasks before that."""
    assert job.array is not None
    array, found = job.array, list[_Task]()
    unrecorded = {State.PENDING: array.waiting, State.CANCELLED: array.dropped}
    chosen, states = array.indices, [state for state in wanted if unrecorded.get(state)]
    if wanted == set(State):
        chosen, offset = _after(chosen, offset), 0
    elif len(states) == 1 and not any(array.counts.get(state) for state in wanted):
        members = indices.members(_after(unrecorded[states[0]], offset))
        return [(index, states[0], None) for index in islice(members, limit)]
    while chosen and len(found) < limit:
        rest = _after(chosen, _TASKS_AT_A_GO)
        low, high = chosen[0][0], rest[0][0] - 1 if rest else chosen[-1][1]
        stored = context.state.store.task_states(job.id, low, high)
        tasks: list[_Task] = [(n, state, id) for n, state, id in stored if state in wanted]
        for state, some in ((State.PENDING, array.waiting), (State.CANCELLED, array.dropped)):
            if state in wanted:
                tasks += (
                    (n, state, None) for n in indices.members(indices.split(some, low, high)[0])
                )
        found += sorted(tasks)[offset:]
        chosen, offset = rest, max(0, offset - len(tasks))
        yield
    return found[:limit]


def _after(chosen: Indices, skipped: int) -> Indices:
    """Without so many of the first."""
    for place, (first, last, step) in enumerate(chosen):
        if skipped < (count := len(range(first, last + 1, step))):
            return ((first + skipped * step, last, step), *chosen[place + 1 :])
        skipped -= count
    return ()
