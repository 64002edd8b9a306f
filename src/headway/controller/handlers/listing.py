"""Reading about jobs: pages of them, single ones, and waiting for them."""

from collections.abc import Callable, Generator
from fnmatch import fnmatchcase
from itertools import islice

from msgspec.structs import replace

from headway.cluster.jobs import arrays
from headway.cluster.state import Cluster
from headway.controller import items
from headway.controller.context import Context
from headway.controller.handlers import finding
from headway.controller.history import samples
from headway.controller.index import queries
from headway.controller.later import Later
from headway.controller.state import one_job
from headway.controller.views import paths, privacy
from headway.controller.views.jobs import job_view
from headway.model import indices
from headway.model.errors import Invalid, NotFound
from headway.model.indices import Indices
from headway.model.jobs import LIVE, Job, State
from headway.model.limits import AMOUNT
from headway.model.text import folded
from headway.protocol.monitoring import FindJobs, ListLogs, ShowUse
from headway.protocol.requests import ListItems, ListJobs, Selector, Show, ShowScript, Wait

_VIEWS_AT_A_GO = 25
_MOST_IDS = 10_000
_MOST_NAMED_TASKS = 1000


def matches(select: Selector, job: Job) -> bool:
    """Everything in the selector but its ids. An array is in the states that its tasks are in."""
    if select.states:
        waits = job.array is not None and bool(job.array.waiting)
        if job.state not in select.states and not (waits and State.PENDING in select.states):
            return False
    if select.nodes:
        slices = job.attempts[-1].slices if job.attempts and job.state is not State.PENDING else ()
        if not any(each.node in select.nodes for each in slices):
            return False
    if select.patterns and not any(
        fnmatchcase(job.name, each.replace("[", "[[]")) for each in select.patterns
    ):
        return False
    if select.containing and folded(select.containing) not in folded(job.name):
        return False
    if select.partitions and set(select.partitions).isdisjoint(job.partitions):
        return False
    return all(
        not wanted or value in wanted
        for wanted, value in (
            (select.users, job.user),
            (select.names, job.name),
            (select.queues, job.queue),
        )
    )


def with_caller(context: Context, select: Selector) -> Selector:
    return replace(select, users=(*select.users, context.user)) if select.mine else select


def list_jobs(context: Context, request: ListJobs) -> Generator[None, None, object]:
    select = with_caller(context, request.select)
    if any(
        len(getattr(select, field)) > _MOST_IDS
        for field in ("ids", "users", "names", "queues", "partitions")
    ):
        raise Invalid(f"At most {_MOST_IDS:,} ids or names can be given.", code="too-many-ids")
    if not (context.sees_all or select.users or _oversees_any(context)):
        select = replace(select, users=(context.user,))
    named = [indices.parse_reference(each) for each in select.ids]
    whole = {job_id for job_id, chosen in named if chosen is None}
    is_search = select.containing and not named and not request.tasks
    if is_search and (yield from context.state.index.catch_up()):
        page, cursor = yield from _search(context, select, request)
    else:
        page = context.state.store.page(
            select,
            sorted(whole) if named else None,
            request.ended_since,
            request.tasks,
            request.cursor,
            request.newest_first,
            request.limit,
        )
        cursor = page[-1].id if len(page) == request.limit else None
    if request.cursor is None:
        page += _named_tasks(context, named, whole if request.tasks else set())
    views = []
    for place, job in enumerate(page, 1):
        if select.nodes and job.array is not None and not request.tasks:
            is_wanted = yield from _has_task_there(context, select, job)
        else:
            is_wanted = matches(select, job)
        if is_wanted and context.may_list(job):
            views.append(job_view(context, job, request.detail, request.raw))
        if place % _VIEWS_AT_A_GO == 0:
            yield
    return {"jobs": views, "next": cursor}


def _search(
    context: Context, select: Selector, request: ListJobs
) -> Generator[None, None, tuple[list[Job], int | None]]:
    """A page through the index, and the cursor for the next."""
    since, falling = request.ended_since, request.newest_first
    states = select.states or (tuple(LIVE) if since is None else ())
    asked = FindJobs(select.containing, select.users, select.queues, select.partitions, states)
    found = yield from finding.matching(context, asked)
    if (cursor := request.cursor) is not None:
        found = found.between(0, cursor - 1) if falling else found.between(cursor + 1, AMOUNT)
    how = "id", falling, 0, request.limit
    page = yield from queries.page(context.state.store, context.state.index.bitmaps, found, *how)
    recent = [j for j in page if j.ended_at is None or (since is not None and j.ended_at >= since)]
    return recent, page[-1].id if len(page) == request.limit else None


def _has_task_there(context: Context, select: Selector, job: Job) -> Generator[None, None, bool]:
    """An array is on the nodes that its tasks run on or, once it has ended, that they ran on."""
    if not matches(replace(select, nodes=()), job):
        return False
    live, there = context.cluster.tasks.get(job.id), Selector(nodes=select.nodes)
    tasks = list(live.by_index.values()) if live else context.state.ended_tasks(job.id)
    for place, task in enumerate(tasks, 1):
        if matches(there, task):
            return True
        if place % 1000 == 0:
            yield
    return False


def _oversees_any(context: Context) -> bool:
    policy = context.cluster.config
    return any(context.oversees(queue, "") for queue in ("", *policy.queues)) or any(
        map(context.coordinates, policy.projects)
    )


def _named_tasks(
    context: Context, named: list[tuple[int, Indices | None]], listed: set[int]
) -> list[Job]:
    """Tasks asked for one by one, less those of the arrays that are `listed` with theirs."""
    wanted = (
        (job_id, index)
        for job_id, chosen in named
        if job_id not in listed
        for index in indices.members(chosen or ())
    )
    some = list(islice(wanted, _MOST_NAMED_TASKS + 1))
    if len(some) > _MOST_NAMED_TASKS:
        message = f"At most {_MOST_NAMED_TASKS:,} tasks can be named one by one."
        raise Invalid(message, "List the whole array with its tasks.", "too-many-tasks")
    return [task for each in dict.fromkeys(some) if (task := context.state.job(*each))]


def show(context: Context, request: Show) -> object:
    return job_view(context, context.state.find(request.job), detail=True, raw=request.raw)


def show_script(context: Context, request: ShowScript) -> object:
    job = context.state.find(request.job)
    context.check_owns(job)
    return {"script": context.state.blob(job.program.script) if job.program.script else None}


def list_logs(context: Context, request: ListLogs) -> object:
    job = context.state.find(request.job)
    context.check_owns(job)
    item = (
        items.of_task(context.state.blob, job.program.items, job.index) if job.program.items else {}
    )
    return {"id": job.id, "label": job.label, "files": paths.of_attempts(job, item)}


def show_use(context: Context, request: ShowUse) -> object:
    job = context.state.find(request.job)
    number = request.attempt or len(job.attempts)
    if number > len(job.attempts):
        raise NotFound(f"Job {job.label} has no attempt {number}.", code="no-attempt")
    if not number:
        return {"attempt": 0, "samples": [], "average_cpus": None}
    return {"attempt": number, **samples.view(context.state.store, job, job.attempts[number - 1])}


def list_items(context: Context, request: ListItems) -> object:
    job, blob = context.state.find(request.job), context.state.blob
    if not privacy.may_see(context, job):
        context.check_owns(job)
    data = blob(job.program.items) if job.program.items else None
    if data is None or request.piece >= len((listed := items.manifest(data)).pieces):
        raise NotFound(f"Job {job.label} has no such items.", code="no-items")
    found = {"columns": listed.columns, "shown": listed.shown, "count": listed.count}
    return found | {"piece": blob(listed.pieces[request.piece])}


def wait(context: Context, request: Wait) -> object:
    named = [one_job(each) for each in request.jobs]
    if context.patient and not (ready := _arrival(context.cluster, named, request.until))():
        context.state.find_all(request.jobs)  # so that a mistyped id is an error at once
        raise Later(ready, request.patience)
    jobs = context.state.find_all(request.jobs)
    return {"jobs": [job_view(context, job, raw=request.raw) for job in jobs]}


def _arrival(
    cluster: Cluster, named: list[tuple[int, int | None]], until: str
) -> Callable[[], bool]:
    """It is asked after every commit, so it looks at one job at a time, and only in memory."""
    left = list(named)

    def has_arrived(job_id: int, index: int | None) -> bool:
        job = cluster.jobs.get(job_id)
        if job is not None and job.array is not None and index is not None:
            job = cluster.tasks[job_id].by_index.get(index) or arrays.without_record(job, index)
        if job is None:
            return True
        return job.state is not State.PENDING and (until == "started" or job.state not in LIVE)

    def ready() -> bool:
        while left and has_arrived(*left[-1]):
            left.pop()
        return not left

    return ready
