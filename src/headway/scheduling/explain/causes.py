"""Why a job waits, found by putting it through the same tests as a pass."""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from headway.model import hostlist
from headway.model.errors import HeadwayError
from headway.model.jobs import Allocation, Job
from headway.model.policy import MEASURES
from headway.model.site.spending import HOUR
from headway.model.text import counted
from headway.scheduling import admission
from headway.scheduling.decisions import Cause
from headway.scheduling.placement import locality
from headway.scheduling.queues.gates import BudgetGate, Gate
from headway.scheduling.queues.queue import Account, JobClass, Queue, over_limit
from headway.scheduling.resources.amounts import CPUS, GPUS, MEMORY, Use, shown, spelt
from headway.scheduling.resources.hosts import INFINITY, Host
from headway.scheduling.resources.request import CompiledRequest
from headway.scheduling.scheduling_pass import SchedulingPass
from headway.scheduling.site import budgets
from headway.scheduling.state import SchedulerState

_LOOKED_AT = 64  # hosts, in search of the one that comes closest
_OF_THE_FIRST = ("resources", "would-delay", "preempting")  # those behind wait for their turn


def reason(last: SchedulingPass, job: Job) -> str:
    state = last.state
    if job.id not in state.pending.due:
        overflow = state.pending.overflow_with(job)  # it suits the same hosts as those before it
        ahead = [reason(last, e.head) for e in islice(overflow.classes, 1)] if overflow else []
        return ahead[0] if ahead and ahead[0] not in _OF_THE_FIRST else "priority"
    job_class = state.pending.class_of_waiting(job)
    if job.id in last.preemptor.claims:
        return "preempting"
    if over := over_limit(job_class.accounts, job_class.request.least):
        return _limit_code(over[0])
    as_of, known = (state.changes, state.inventory.version), last.reasons.get(job_class)
    if known is None or known[:2] != as_of:
        known = last.reasons[job_class] = *as_of, _class_reason(last, job_class)
    behind = known[2] in _OF_THE_FIRST and job.id != job_class.head.id
    return "priority" if behind else known[2]


def _class_reason(last: SchedulingPass, job_class: JobClass) -> str:
    state, request, scan = last.state, job_class.request, last.scan
    if cause := next(host_causes(state, job_class, state.inventory.now), None):
        return cause.code
    if request.shape.prefer and job_class.level < locality.ANY:
        return "locality"
    first = next(iter(last.plan.jobs), None)
    if first == job_class.head.id or any(job_class is blocked for blocked, _ in scan.blocked):
        return "resources"
    mask = state.usable(job_class, job_class.limit, state.inventory.now)
    fits = request.total_cpus <= state.inventory.free_cpus and state.placer.place(request, mask)
    if fits and (over := over_limit(job_class.accounts, state.inventory.parts(fits)[1])):
        return _limit_code(over[0])
    return "would-delay" if fits and scan.lets_jobs_pass else "priority"


def _limit_code(account: Account) -> str:
    if isinstance(account, Gate | BudgetGate):
        return account.code
    return "queue-limit" if isinstance(account, Queue) else "user-limit"


def _budget_cause(gate: BudgetGate, amounts: Use) -> Cause:
    balance, cost = gate.balance, gate.cost(amounts)
    measure = balance.lacks(cost) or 0
    figures = {"budget": balance.caps[measure], "spent": balance.spent(measure)}
    figures |= {"kept": balance.kept[measure], "left": max(0, balance.left(measure))}
    figures |= {"cost": cost[measure]} if gate.seconds else {}
    said = {name: budgets.spelt(measure, amount) for name, amount in figures.items()}
    message = (
        (f"It could cost {said['cost']}" if gate.seconds else "It has no time limit")
        + f", and project {balance.project} has {said['left']} left of {said['budget']}: "
        f"{said['spent']} are spent, and {said['kept']} kept for running jobs."
    )
    if renewal := balance.bounds()[1]:
        message += " The budget is renewed at {at}."
    facts = {name: amount / HOUR for name, amount in figures.items()}
    names = {"project": balance.project, "measure": MEASURES[measure]}
    return Cause(gate.code, message, renewal, {**names, **facts})


def limit_cause(state: SchedulerState, account: Account, index: int, amounts: Use = ()) -> Cause:
    if isinstance(account, BudgetGate):
        return _budget_cause(account, amounts)
    who = account.title[0].upper() + account.title[1:]
    parts = (each.partition(" ") for each in account.title.split(" in "))
    facts: dict[str, object] = {kind: name for kind, _, name in parts}
    if index < 0:
        jobs = counted(account.max_running, "job")
        message = f"{who} may run {jobs} at once, and runs {account.running:,}."
        facts |= {"resource": "jobs", "limit": account.max_running, "usage": account.running}
    else:
        name, most, usage = (
            state.catalog.resources[index],
            dict(account.max)[index],
            account.usage[index],
        )
        message = f"{who} may hold {spelt(name, most)}, and holds {spelt(name, usage)}."
        facts |= {"resource": name, "limit": shown(name, most), "usage": shown(name, usage)}
    return Cause(_limit_code(account), message, facts=facts)


def _names(state: SchedulerState, mask: int) -> str:
    names = [host.name for host in islice(state.inventory.each(mask), 50)]
    more = mask.bit_count() - len(names)
    return hostlist.fold(names) + (f" and {more:,} more" if more else "")


def host_causes(state: SchedulerState, job_class: JobClass, now: float) -> Iterator[Cause]:
    """Why it would not fit even if nothing else ran."""
    inventory, placer, request = state.inventory, state.placer, job_class.request
    if placer.possible(request, state.usable(job_class, job_class.limit, now)):
        return
    suitable, mask = placer.named_for(request), placer.mask(request)
    if placer.possible(request, mask):
        yield reservation_cause(state, job_class, mask, now)
        return
    try:
        admission.check_possible(state, job_class.user_request.user, request.shape)
    except HeadwayError as error:  # the nodes have changed since it was admitted
        yield Cause("no-node", f"{error.message} Update it, or cancel it.")
        return
    found = False
    if down := suitable & ~inventory.open:
        found, nodes = True, _names(state, down)
        yield Cause(
            "nodes-down", f"It needs nodes that take no jobs now: {nodes}.", facts={"nodes": nodes}
        )
    if alarmed := suitable & inventory.open & inventory.alarmed:
        found, host = True, next(inventory.each(alarmed))
        why = inventory.gauge.alarm(host, now)
        message = f"Load closes {_names(state, alarmed)}: on {host.name}, {why}."
        yield Cause("load", message, facts={"nodes": _names(state, alarmed)})
    for text in request.shape.require:
        if failing := suitable & inventory.open & ~inventory.meeting(text):
            found, nodes = True, _names(state, failing)
            message = f"It requires {text}, which does not hold on {nodes}."
            yield Cause("requirement", message, facts={"requirement": text, "nodes": nodes})
    if found:
        return
    if inventory.pool.ceiling or any(host.ceiling for host in inventory.each(mask)):
        yield Cause("load", "What it needs is reported to be in use outside the cluster's jobs.")
    else:
        yield Cause("nodes-down", "The nodes that the cluster has now cannot hold it.")


def reservation_cause(state: SchedulerState, job_class: JobClass, mask: int, now: float) -> Cause:
    own, limit = job_class.request.shape.reservation, job_class.limit
    windows = state.timeline.windows
    if own is not None and (own not in windows or windows[own].start <= now):
        return Cause(
            "reservation", f"Reservation {own} has no room left for it.", facts={"reservation": own}
        )
    if own is not None:
        message = f"Its reservation {own} begins at {{at}}."
        return Cause("reservation", message, windows[own].start, {"reservation": own})
    for number, window in windows.items():
        if window.mask & mask and window.start < now + limit and now < window.end:
            nodes = _names(state, window.mask & mask)
            facts = {"reservation": number, "nodes": nodes}
            if window.start > now:
                message = f"It could run into reservation {number}, which has {nodes} from {{at}}."
                return Cause("reservation", message, window.start, facts)
            if window.end < INFINITY:
                return Cause(
                    "reservation",
                    f"Reservation {number} has {nodes} until {{at}}.",
                    window.end,
                    facts,
                )
            return Cause("reservation", f"Reservation {number} has {nodes}.", facts=facts)
    return Cause(
        "nodes-leaving", "The nodes that could hold it will be given back before its limit."
    )


def resource_cause(state: SchedulerState, request: CompiledRequest, mask: int, now: float) -> Cause:
    """What is missing, for a request that does not fit on these hosts now."""
    inventory, names = state.inventory, state.catalog.resources
    pool = inventory.pool
    for index, amount in request.pooled:
        if (have := pool.usable(pool.free)[index]) < amount:
            return _short(state, names[index], amount, max(have, 0), "", pool, index)
    near = [
        *islice(state.placer.emptiest(mask, 1), _LOOKED_AT),
        *islice(inventory.soonest_idle(mask), 8),
    ]
    best = max(near, key=lambda host: request.room(host, host.usable(host.free)))
    if request.wanted == 1:
        procs = request.procs
        cpus = best.capacity[CPUS] if request.whole else procs * request.cpus
        shared = [(MEMORY, cpus * best.memory_per_cpu)] if request.shares_memory else []
        for index, amount in [(CPUS, cpus), *shared, *request.on(procs)]:
            free = best.usable(best.free)
            have = (
                sum(free[card] for card in best.cards(request.shape.gpu_model))
                if index == GPUS
                else free[index]
            )
            if have < amount:
                return _short(
                    state, names[index], amount, max(have, 0), " on one node", best, index
                )
    hosts = islice(state.placer.emptiest(mask, request.cpus), 4096)
    have = min(
        request.wanted - 1, sum(request.worth(host, host.usable(host.free)) for host in hosts)
    )
    each = " and ".join(
        spelt(names[p], amount) for p, amount in [(CPUS, request.node_cpus), *request.on_node]
    )
    if request.nodes:
        what = (
            counted(request.nodes, "idle node")
            if request.whole
            else f"{counted(request.nodes, 'node')} with {each} free"
        )
    else:
        what = f"room for {request.procs:,} processes of {each}"
    verb = "is room for" if not request.nodes else "is" if have == 1 else "are"
    message = f"It needs {what}, and there {verb} {have:,}."
    return Cause("resources", message, facts={"needed": request.wanted, "free": have})


def _short(
    state: SchedulerState, name: str, amount: int, have: int, where: str, host: Host, index: int
) -> Cause:
    until, missing = INFINITY, amount - have
    for end, _, use in sorted(state.timeline.releases(host), key=itemgetter(0)):
        missing -= dict(use).get(index, 0)
        if missing <= 0:
            until = end
            break
    left = spelt(name, have) if name == "memory" else f"{shown(name, have):,}"
    message = f"It needs {spelt(name, amount)}{where}; {host.name or 'the cluster'} has {left} free"
    facts = {
        "resource": name,
        "needed": shown(name, amount),
        "free": shown(name, have),
        "node": host.name,
    }
    if until == INFINITY:
        return Cause("resources", message + ".", facts=facts)
    return Cause("resources", message + " until about {at}.", until, facts)


def delay_cause(last: SchedulingPass, slices: Allocation, end: float, job: Job) -> Cause | None:
    """Whose start a job would put off by taking these slices until `end`."""
    nodes = {each.node for each in slices}
    others = [each for each in last.planned_starts() if each.job != job.id and each.start <= end]
    if not others:
        return None
    first = min(others, key=lambda each: nodes.isdisjoint(held.node for held in each.slices))
    if first.start == INFINITY:
        message = f"Starting it now could delay job {first.job}, since it has no time limit."
        return Cause("would-delay", message, facts={"job": first.job})
    message = f"Starting it now would delay job {first.job}, which is due at {{at}}."
    return Cause("would-delay", message, first.start, {"job": first.job})


def share_cause(state: SchedulerState, leaf: Queue) -> Cause | None:
    """Names the queue's share, if other queues are served before it."""
    tree = state.tree
    for queue in leaf.chain:
        siblings = queue.parent.waiting if queue.parent else []
        first = siblings[0][-1] if siblings else queue
        # In a merged order, a queue may also come first just because its job is small.
        by_share = not tree.merged or first.usage[CPUS] < queue.usage[CPUS]
        if queue.entry and first is not queue and by_share:
            tree.divide()
            name, index = state.catalog.resources[tree.meter.compared], tree.meter.compared
            message = (
                f"Queue {first.name} is served before {queue.name}, which holds "
                f"{spelt(name, queue.usage[index])} and has a fair share of "
                f"{spelt(name, queue.share[index])}."
            )
            facts = {
                "queue": queue.name,
                "before": first.name,
                "resource": name,
                "usage": shown(name, queue.usage[index]),
                "fair_share": shown(name, queue.share[index]),
            }
            return Cause("fair-share", message, facts=facts)
    return None
