"""Why a job waits, found by putting it through the same tests as a pass."""

from collections.abc import Iterator
from itertools import islice

from headway.model import hostlist
from headway.model.jobs import Allocation, Job
from headway.model.text import counted
from headway.scheduling import locality
from headway.scheduling.amounts import CPUS, GPUS, shown, spelt
from headway.scheduling.core import Core, over_limit
from headway.scheduling.decisions import Cause
from headway.scheduling.dispatch import Dispatcher
from headway.scheduling.forms import Form
from headway.scheduling.hosts import INFINITY, Host
from headway.scheduling.lanes import Lane
from headway.scheduling.queues import Account, Queue

_LOOKED_AT = 64  # hosts, in search of the one that comes closest


def reason(dispatcher: Dispatcher, job: Job) -> str:
    core = dispatcher.core
    if job.id not in core.backlog.due:
        return "priority"
    lane = core.backlog.lane_of_waiting(job)
    if job.id in dispatcher.preemptor.claims:
        return "preempting"
    if over := over_limit(lane.accounts, lane.form.least):
        return _limit_code(over[0])
    state = core.changes, core.machines.version, dispatcher.sweep.serial
    if lane.explained != state:
        lane.explained, lane.reason = state, _lane_reason(dispatcher, lane)
    behind = lane.reason in ("resources", "would-delay") and job.id != lane.head.id
    return "priority" if behind else lane.reason


def _lane_reason(dispatcher: Dispatcher, lane: Lane) -> str:
    core, form, sweep = dispatcher.core, lane.form, dispatcher.sweep
    if cause := next(host_causes(core, lane, core.machines.now), None):
        return cause.code
    if form.shape.prefer and lane.level < locality.ANY:
        return "locality"
    first = next(iter(dispatcher.plan.slots), None) if dispatcher.plan else None
    if first == lane.head.id or any(lane is blocked for blocked, _ in sweep.blocked):
        return "resources"
    mask = core.usable(lane, lane.kind.limit, core.machines.now)
    fits = form.total_cpus <= core.machines.free_cpus and core.placer.place(form, mask)
    if fits and (over := over_limit(lane.accounts, core.machines.parts(fits)[1])):
        return _limit_code(over[0])
    return "would-delay" if fits and sweep.backfill != "none" else "priority"


def _limit_code(account: Account) -> str:
    return "queue-limit" if isinstance(account, Queue) else "user-limit"


def limit_cause(core: Core, account: Account, place: int) -> Cause:
    who = account.title[0].upper() + account.title[1:]
    facts: dict[str, object] = {account.title.split()[0]: account.title.split(maxsplit=1)[1]}
    if place < 0:
        jobs = counted(account.max_running, "job")
        message = f"{who} may run {jobs} at once, and runs {account.running:,}."
        facts |= {"resource": "jobs", "limit": account.max_running, "usage": account.running}
    else:
        name, most, usage = (
            core.catalog.resources[place],
            dict(account.max)[place],
            account.usage[place],
        )
        message = f"{who} may hold {spelt(name, most)}, and holds {spelt(name, usage)}."
        facts |= {"resource": name, "limit": shown(name, most), "usage": shown(name, usage)}
    return Cause(_limit_code(account), message, facts=facts)


def _names(core: Core, mask: int) -> str:
    names = [host.name for host in islice(core.machines.each(mask), 50)]
    more = mask.bit_count() - len(names)
    return hostlist.fold(names) + (f" and {more:,} more" if more else "")


def host_causes(core: Core, lane: Lane, now: float) -> Iterator[Cause]:
    """Why it would not fit even if nothing else ran."""
    machines, placer, form = core.machines, core.placer, lane.form
    if placer.possible(form, core.usable(lane, lane.kind.limit, now)):
        return
    suitable, mask = placer.named_for(form), placer.mask(form)
    if placer.possible(form, mask):
        yield calendar_cause(core, lane, mask, now)
        return
    found = False
    if down := suitable & ~machines.open:
        found, nodes = True, _names(core, down)
        yield Cause(
            "nodes-down", f"It needs nodes that take no jobs now: {nodes}.", facts={"nodes": nodes}
        )
    if alarmed := suitable & machines.open & machines.alarmed:
        found, host = True, next(machines.each(alarmed))
        why = machines.gauge.alarm(host, now)
        message = f"Load closes {_names(core, alarmed)}: on {host.name}, {why}."
        yield Cause("load", message, facts={"nodes": _names(core, alarmed)})
    for text in form.shape.require:
        if failing := suitable & machines.open & ~machines.meeting(text):
            found, nodes = True, _names(core, failing)
            message = f"It requires {text}, which does not hold on {nodes}."
            yield Cause("requirement", message, facts={"requirement": text, "nodes": nodes})
    if found:
        return
    if machines.pool.ceiling or any(host.ceiling for host in machines.each(mask)):
        yield Cause("load", "What it needs is reported to be in use outside the cluster's jobs.")
    else:
        yield Cause("nodes-down", "The nodes that the cluster has now cannot hold it.")


def calendar_cause(core: Core, lane: Lane, mask: int, now: float) -> Cause:
    own, limit = lane.form.shape.reservation, lane.kind.limit
    windows = core.calendar.windows
    if own is not None and (own not in windows or windows[own].start <= now):
        return Cause(
            "reservation", f"Reservation {own} has no room left for it.", facts={"reservation": own}
        )
    if own is not None:
        message = f"Its reservation {own} begins at {{at}}."
        return Cause("reservation", message, windows[own].start, {"reservation": own})
    for number, window in windows.items():
        if window.mask & mask and window.start < now + limit and now < window.end:
            nodes = _names(core, window.mask & mask)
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


def resource_cause(core: Core, form: Form, mask: int, now: float) -> Cause:
    """What is missing, for a form that does not fit on these hosts now."""
    machines, names = core.machines, core.catalog.resources
    pool = machines.pool
    for place, amount in form.pooled:
        if (have := pool.usable(pool.free)[place]) < amount:
            return _short(names[place], amount, max(have, 0), "", pool, place)
    near = [
        *islice(core.placer.emptiest(mask, 1), _LOOKED_AT),
        *islice(machines.soonest_idle(mask), 8),
    ]
    best = max(near, key=lambda host: form.room(host, host.usable(host.free)))
    if form.wanted == 1:
        procs = form.procs
        cpus = best.capacity[CPUS] if form.whole else procs * form.cpus
        for place, amount in [(CPUS, cpus), *form.on(procs)]:
            free = best.usable(best.free)
            have = (
                sum(free[card] for card in best.cards(form.shape.gpu_model))
                if place == GPUS
                else free[place]
            )
            if have < amount:
                return _short(names[place], amount, max(have, 0), " on one node", best, place)
    hosts = islice(core.placer.emptiest(mask, form.cpus), 4096)
    have = min(form.wanted - 1, sum(form.worth(host, host.usable(host.free)) for host in hosts))
    each = " and ".join(
        spelt(names[p], amount) for p, amount in [(CPUS, form.node_cpus), *form.on_node]
    )
    if form.nodes:
        what = (
            counted(form.nodes, "idle node")
            if form.whole
            else f"{counted(form.nodes, 'node')} with {each} free"
        )
    else:
        what = f"room for {form.procs:,} processes of {each}"
    verb = "is room for" if not form.nodes else "is" if have == 1 else "are"
    message = f"It needs {what}, and there {verb} {have:,}."
    return Cause("resources", message, facts={"needed": form.wanted, "free": have})


def _short(name: str, amount: int, have: int, where: str, host: Host, place: int) -> Cause:
    until, missing = INFINITY, amount - have
    for end, use in sorted((run.end, use) for run, use in host.runs.items()):
        missing -= dict(use).get(place, 0)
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


def delay_cause(dispatcher: Dispatcher, slices: Allocation, end: float, job: Job) -> Cause | None:
    """Whose start a job would put off by taking these slices until `end`."""
    nodes = {each.node for each in slices}
    others = [each for each in dispatcher.bookings() if each.job != job.id and each.start <= end]
    if not others:
        return None
    first = min(others, key=lambda each: nodes.isdisjoint(held.node for held in each.slices))
    if first.start == INFINITY:
        message = f"Starting it now could delay job {first.job}, since it has no time limit."
        return Cause("would-delay", message, facts={"job": first.job})
    message = f"Starting it now would delay job {first.job}, which is due at {{at}}."
    return Cause("would-delay", message, first.start, {"job": first.job})


def share_cause(core: Core, leaf: Queue) -> Cause | None:
    """Names the queue's share, if other queues are served before it."""
    tree = core.tree
    for queue in leaf.chain:
        siblings = queue.parent.waiting if queue.parent else []
        first = siblings[0][-1] if siblings else queue
        if queue.entry and first is not queue:
            tree.divide()
            name, place = core.catalog.resources[tree.compared], tree.compared
            message = (
                f"Queue {first.name} is served before {queue.name}, which holds "
                f"{spelt(name, queue.usage[place])} and has a fair share of "
                f"{spelt(name, queue.share[place])}."
            )
            facts = {
                "queue": queue.name,
                "before": first.name,
                "resource": name,
                "usage": shown(name, queue.usage[place]),
                "fair_share": shown(name, queue.share[place]),
            }
            return Cause("fair-share", message, facts=facts)
    return None
