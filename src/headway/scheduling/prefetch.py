"""Whether a waiting job can be promised a busy slot without changing what a pass would decide."""

from msgspec.structs import replace

from headway.model.jobs import Allocation, Job, Shape
from headway.scheduling.queues.gates import BudgetGate, Gate
from headway.scheduling.queues.queue import JobClass, over_limit
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.resources.amounts import MEMORY
from headway.scheduling.resources.hosts import INFINITY
from headway.scheduling.resources.request import CompiledRequest, UserRequest
from headway.scheduling.scheduling_pass import SchedulingPass
from headway.scheduling.state import SchedulerState

SHORT_SECONDS = 1.0
_PARTING_SECONDS = 60.0  # before a borrowed host goes: ample for what was sent ahead to drain


def _alike(one: UserRequest, other: UserRequest) -> bool:
    """Whether they can share a slot: they differ at most in their memory and time limits."""
    return one is other or (
        (one.user, one.shape.project, one.shape.service_class)
        == (other.user, other.shape.project, other.shape.service_class)
        and _but_memory(one.compiled) == _but_memory(other.compiled)
    )


def _but_memory(request: CompiledRequest) -> Shape:
    if request.but_memory is None:
        needs = tuple([need for need in request.shape.needs if need.name != "memory"])
        request.but_memory = replace(request.shape, needs=needs)
    return request.but_memory


def slices_for(job_class: JobClass, run: RunningJob) -> Allocation | None:
    """What the class's job would hold in this slot. None if the slot cannot grow to that."""
    if job_class.user_request is run.user_request:
        return run.job.attempts[-1].slices
    host, held = run.parts[0][0], run.slices[0]
    memory = job_class.request.cut_all([((host, host.capacity), 1)])[0].memory
    if (more := memory - held.memory) > 0 and (
        more > host.free[MEMORY] or MEMORY in host.ceiling or job_class.limited
    ):
        return None
    return (replace(held, memory=memory),)


def heir_to(state: SchedulerState, run: RunningJob, job: Job) -> UserRequest | None:
    """The request of a job that follows in a slot, if it can take the booking over as it is."""
    before = run.job
    if (before.user, before.queue) != (job.user, job.queue):
        return None
    if run.leaving or run.leaf.order.follows_usage:
        return None
    if before.shape == job.shape:
        return run.user_request
    user_request, held = state.pending.user_request(job.user, job.shape), job.attempts[-1].slices
    fits = _alike(user_request, run.user_request) and held[0].memory <= run.slices[0].memory
    is_charged_alike = state.tree.accounts(run.leaf, job.user, job.shape) == run.accounts
    return user_request if fits and is_charged_alike else None


def contested(last: SchedulingPass, run: RunningJob) -> bool:
    """Whether anything but the next job of its own kind has a call on this run's resources."""
    state = last.state
    user_request, leaf = run.user_request, run.leaf
    if len(run.slices) != 1 or run.slices[0].procs != 1 or run.leaving or not run.parts:
        return True
    if state.predictor.measured(user_request.keys) >= SHORT_SECONDS or last.preemptor.claims:
        return True
    host, request, waiting = run.parts[0][0], user_request.compiled, state.tree.root.waiting
    if not state.placer.mask(request) & host.bit or request.shape.prefer:
        return True
    if host.ends_at is not None:
        longest = user_request.limit if user_request.limit < INFINITY else request.shape.least_stay
        if host.ends_at < state.inventory.now + longest + _PARTING_SECONDS:
            return True
    if request.most > 1 or request.shape.reservation is not None or leaf.order.volatile:
        return True
    if any(window.mask & host.bit for window in state.timeline.windows.values()):
        return True
    for part, use in run.parts:
        if any(
            part.free[index] < 0 or part.ceiling.get(index, amount) < amount
            for index, amount in use
        ):
            return True
    for account in run.accounts:
        if account.limited and (
            account.running > account.max_running
            or any(account.usage[index] > most for index, most in account.max)
        ):
            return True
        if isinstance(account, Gate) and account.parked:
            return True
    if waiting and state.tree.only_leaf() is not leaf:
        return True
    if not leaf.ranked:
        return False
    if leaf.order.follows_usage and len(leaf.ranked) > 1:
        return True
    return _outranked(last, run)


def _outranked(last: SchedulingPass, run: RunningJob) -> bool:
    state, leaf, job = last.state, run.leaf, run.job
    own = state.pending.class_of(job)
    if not all(_alike(due[-1].user_request, run.user_request) for due in leaf.overdue[:2]):
        return True
    if len(leaf.ranked) > 1 and any(each is not own for each, _, _ in last.plan.jobs.values()):
        return True
    first = -job.priority - run.user_request.lift
    other = next(
        (
            entry
            for entry in leaf.ranked[:2]
            if not _alike(entry[-1].user_request, run.user_request) or entry[0] != first
        ),
        None,
    )
    if other is None:
        return False
    # What was sent ahead has left the queue, so the running job stands in for it.
    stand_in = state.pending.candidate(
        job, run.user_request, state.predicted(run.user_request, leaf)
    )
    return other[:2] < (first, leaf.order.rank(stand_in, state.inventory.now))


def idle_elsewhere(last: SchedulingPass, run: RunningJob) -> bool:
    """Whether a job like this one could start at once in another slot."""
    state, request = last.state, run.user_request.compiled
    return (
        request.total_cpus <= state.inventory.free_cpus
        and not over_limit(run.accounts, run.amounts)
        and state.placer.place(
            request,
            state.placer.mask(request)
            & ~state.timeline.closed(request.shape, state.inventory.now, run.user_request.limit),
        )
        is not None
    )


def next_class(last: SchedulingPass, run: RunningJob, is_alone: bool) -> JobClass | None:
    """The class whose head would get this run's resources if it ended now."""
    if not run.leaf.ranked:
        return None
    job_class, user_request = run.leaf.ranked[0][-1], run.user_request
    if not _alike(job_class.user_request, user_request):
        return None
    if job_class.user_request.shape != user_request.shape and (
        run.parts[0][0].ends_at is not None
        or last.state.predictor.measured(job_class.user_request.keys) >= SHORT_SECONDS
    ):
        return None
    if last.state.parking:  # it needs no further room, but is paid for like any other
        budgets = tuple(each for each in job_class.accounts if isinstance(each, BudgetGate))
        if over_limit(budgets, run.amounts):
            return None
    is_wanted = contested(last, run) or (not is_alone and idle_elsewhere(last, run))
    return None if is_wanted else job_class
