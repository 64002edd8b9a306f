"""Whether a waiting job can be promised a busy slot without changing what a pass would decide."""

from headway.scheduling.core import over_limit
from headway.scheduling.dispatch import Dispatcher
from headway.scheduling.hosts import INFINITY, Run
from headway.scheduling.lanes import Lane

SHORT_SECONDS = 1.0
_PARTING_SECONDS = 60.0  # before a borrowed host goes: ample for what was sent ahead to drain


def contested(dispatcher: Dispatcher, run: Run) -> bool:
    """Whether anything but the next job of its own kind has a call on this run's resources."""
    core = dispatcher.core
    kind, leaf = run.kind, run.leaf
    if len(run.slices) != 1 or run.slices[0].procs != 1 or run.leaving or not run.parts:
        return True
    if core.predictor.measured(kind.keys) >= SHORT_SECONDS or dispatcher.preemptor.claims:
        return True
    host, form, waiting = run.parts[0][0], kind.form, core.tree.root.waiting
    if not core.placer.mask(form) & host.bit or form.shape.prefer:
        return True
    if host.ends_at is not None:
        longest = kind.limit if kind.limit < INFINITY else 0
        if host.ends_at < core.machines.now + longest + _PARTING_SECONDS:
            return True
    if form.most > 1 or form.shape.reservation is not None or core.backlog.order:
        return True
    if any(window.mask & host.bit for window in core.calendar.windows.values()):
        return True
    for part, use in run.parts:
        if any(
            part.free[place] < 0 or part.ceiling.get(place, amount) < amount
            for place, amount in use
        ):
            return True
    for account in run.accounts:
        if account.limited and (
            account.running > account.max_running
            or any(account.usage[place] > most for place, most in account.max)
        ):
            return True
    if waiting and core.tree.only_leaf() is not leaf:
        return True
    if not leaf.ranked:
        return False
    if leaf.order in ("fair", "drf") and len(leaf.ranked) > 1:
        return True
    return _outranked(dispatcher, run)


def _outranked(dispatcher: Dispatcher, run: Run) -> bool:
    core, leaf, job = dispatcher.core, run.leaf, run.job
    own = core.backlog.lane_of(job)
    if any(due[-1] is not own for due in leaf.overdue[:2]):
        return True
    plan = dispatcher.plan
    if plan and len(leaf.ranked) > 1 and any(lane is not own for lane, _, _ in plan.slots.values()):
        return True
    other = next(
        (
            entry
            for entry in leaf.ranked[:2]
            if entry[-1].kind is not run.kind or entry[0] != -job.priority
        ),
        None,
    )
    if other is None:
        return False
    # What was sent ahead has left the queue, so the running job stands in for it.
    rank = job.submitted_at
    if leaf.order == "predictive":
        rank += core.backlog.handicap(run.kind, core.predicted(run.kind, leaf))
    return other[:2] < (-job.priority, rank)


def idle_elsewhere(dispatcher: Dispatcher, run: Run) -> bool:
    """Whether a job like this one could start at once in another slot."""
    core, form = dispatcher.core, run.kind.form
    return (
        form.total_cpus <= core.machines.free_cpus
        and not over_limit(run.accounts, run.amounts)
        and core.placer.place(
            form,
            core.placer.mask(form) & ~core.calendar.closed(None, core.machines.now, run.kind.limit),
        )
        is not None
    )


def next_lane(dispatcher: Dispatcher, run: Run) -> Lane | None:
    """The lane whose head would get this run's resources if it ended now."""
    if not run.leaf.ranked:
        return None
    lane, kind = run.leaf.ranked[0][-1], run.kind
    if (lane.kind.user, lane.kind.shape) != (kind.user, kind.shape):
        return None
    return None if contested(dispatcher, run) or idle_elsewhere(dispatcher, run) else lane
