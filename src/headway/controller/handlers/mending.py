"""What `requeue` and `resubmit` need of history: ended jobs, their dependents and their blobs."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from headway.cluster.jobs import update
from headway.controller import items
from headway.controller.context import Context
from headway.controller.handlers import listing, submit
from headway.controller.rules import ruling
from headway.controller.state import digests
from headway.model import indices
from headway.model.errors import Invalid, Refused
from headway.model.indices import Indices
from headway.model.jobs import LIVE, STARTED, Job, Program, State
from headway.protocol.requests import Changes, Requeue, Resubmit, Selector, Submission, Submit

# A job, and for an array perhaps some of its tasks.
Target = tuple[Job, Indices | None]

_PAGE = 1000
_NOT_COMPLETED = tuple(state for state in State if state is not State.COMPLETED)


def _stored(context: Context, select: Selector, since: float, tasks: bool) -> Iterator[Job]:
    """Those that have ended since then, and those that have not ended."""
    cursor, cluster = None, context.cluster
    while page := context.state.store.page(select, None, since, tasks, cursor, False, _PAGE):
        for job in page:  # the store lacks what has happened in this turn
            yield cluster.jobs.get(job.id) or cluster.out.jobs.get(job.id) or job
        cursor = page[-1].id


def ended_candidates(context: Context, select: Selector) -> Iterator[Job]:
    """The ended jobs and arrays that `ended_targets` may take something from."""
    states = tuple(State) if State.COMPLETED in select.states else _NOT_COMPLETED
    found = _stored(context, replace(select, states=states), 0, tasks=False)
    return (job for job in found if job.state not in LIVE and context.may_change(job))


def ended_targets(
    context: Context, select: Selector, job: Job, chosen: Indices | None
) -> list[Target]:
    """The job, or those of an array's tasks, that have ended in one of the selected states."""
    if job.array is None:
        return [(job, None)] if job.state not in LIVE and listing.matches(select, job) else []
    found: list[Target] = []
    if any(job.array.counts.get(state) for state in select.states if state not in LIVE):
        found += (
            (task, None)
            for task in context.state.ended_tasks(job.id)
            if listing.matches(select, task)
            and (chosen is None or indices.contains(chosen, task.index or 0))
        )
    if job.array.dropped and listing.matches(
        select, replace(job, state=State.CANCELLED, array=None)
    ):
        spans = chosen or job.array.dropped
        if any(indices.split(job.array.dropped, low, high)[0] for low, high, _ in spans):
            found.append((job, spans))
    return found


def downstream(context: Context, roots: list[Target]) -> list[Target]:
    """What was cancelled for its dependency on these jobs, or on one of those, and so on."""
    if not roots:
        return []
    since = min(job.submitted_at for job, _ in roots)
    users = tuple({job.user for job, _ in roots})
    lost = {
        job.id: job
        for states, tasks in (((State.CANCELLED,), True), (_NOT_COMPLETED, False))
        for job in _stored(context, Selector(users=users, states=states), since, tasks)
        if _lost_its_dependency(job) and context.may_change(job)
    }
    waiting: defaultdict[int, defaultdict[int | None, list[int]]]
    waiting = defaultdict(lambda: defaultdict(list))
    for job in lost.values():
        for each in job.after + job.settled:
            waiting[each.job][each.index].append(job.id)
    for job, _ in roots:
        lost.pop(job.id, None)
    reached = list(roots)
    for job, chosen in reached:  # which grows meanwhile
        own = waiting[job.id]
        keys = [key for key in own if key is None or not chosen or indices.contains(chosen, key)]
        numbers = [number for key in keys for number in own[key]]
        if job.array_id is not None:
            numbers += waiting[job.array_id].pop(None, []) + waiting[job.array_id][job.index]
        for found in filter(None, [lost.pop(number, None) for number in numbers]):
            reached.append((found, found.array.dropped if found.array else None))
    whole = {job.id for job, chosen in roots if chosen is None}  # their tasks are taken anyway
    return [each for each in reached[len(roots) :] if each[0].array_id not in whole]


def _lost_its_dependency(job: Job) -> bool:
    by_dependency = job.outcome is not None and job.outcome.cause == "dependency"
    if job.array is not None:
        return bool(job.array.dropped) and (by_dependency or job.stranded)
    return by_dependency and job.state is State.CANCELLED


def _kept(context: Context, job: Job, digest: str) -> bytes:
    if (data := context.state.blob(digest)) is None:
        message = f"The environment of job {job.label} is no longer kept."
        raise Refused(message, "Submit it afresh.", "environment-gone")
    return data


def check_kept(context: Context, job: Job) -> None:
    for digest in filter(None, (*digests(job.program), job.program.items)):
        _kept(context, job, digest)


def _with_variables(context: Context, job: Job, variables: bytes) -> bytes:
    """Of two entries of one name, the later one counts."""
    digest = job.program.environment
    return b"\0".join(filter(None, (digest and _kept(context, job, digest), variables)))  # type: ignore[arg-type]


class Mender:
    """Gives each job as a requeue's changes would leave it."""

    def __init__(self, context: Context, request: Requeue) -> None:
        changes = update.with_project(context.cluster, request.changes or Changes())
        if (changes.after, changes.cap) != (None, None) or changes.program_fields or changes.labels:
            raise Invalid("A requeue cannot change that.", "Use update.", "bad-option")
        self._context, self._request = context, request
        self._programs: dict[Program, Program] = {}
        self.rulings = ruling.OnUpdate(context, changes, request.script)

    def __call__(self, job: Job) -> Job:
        context, request = self._context, self._request
        if job.array is None and job.state in STARTED and request.changes:
            hint = "Requeue it with --hold and then update it, or take only the --failed ones."
            message = f"Job {job.label} is running, so its request cannot change."
            raise Refused(message, hint, "already-running")
        changes, note = self.rulings.of(job)
        mended = update.mended(context.cluster, job, changes, context.groups(job.user))
        mended.note = note or job.note
        if request.variables or request.script is not None:
            context.check_owns(job)  # they are run with its user's rights
            mended.program = self._program(job)
        return mended

    def _program(self, job: Job) -> Program:
        request, program = self._request, job.program
        if program not in self._programs:
            sent = {}
            if request.variables:
                sent["environment"] = _with_variables(self._context, job, request.variables)
            if request.script is not None:
                if not program.script:
                    raise Refused(f"Job {job.label} has no script.", code="no-script")
                sent["script"] = request.script
            blobs = submit.Blobs(sent)
            fresh = blobs.by_digest(replace(Program(), **{name: name for name in sent}))
            blobs.save(self._context, 0)
            self._programs[program] = replace(program, **{key: getattr(fresh, key) for key in sent})
        return self._programs[program]


def resubmit(context: Context, request: Resubmit) -> object:
    """An ordinary submission, whose blobs may be those of an earlier job of its user."""
    asked, blobs = like(context, request)
    return submit.submit(context, Submit((asked,), blobs))


def like(context: Context, request: Resubmit) -> tuple[Submission, dict[str, bytes]]:
    job, asked = context.state.find(request.job), request.submission
    context.check_owns(job)
    wanted = digests(job.program)
    if job.program.items and asked.program.items == job.program.items:
        wanted += items.digests(context.state.blob, job.program.items)
    blobs = {digest: _kept(context, job, digest) for digest in wanted} | request.blobs
    blobs["environment"] = _with_variables(context, job, request.variables)
    return replace(asked, program=replace(asked.program, environment="environment")), blobs
