"""Complete a request with the defaults, and refuse it if it could never run."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import and_

from msgspec.structs import replace

from headway.model import hostlist, units
from headway.model.errors import Forbidden, Invalid, Refused, did_you_mean
from headway.model.jobs import WHOLE_GPU, Allocation, Need, Shape
from headway.model.policy import Amounts
from headway.model.text import counted
from headway.scheduling.placement import arrangements
from headway.scheduling.queues import access
from headway.scheduling.queues.gates import BudgetGate
from headway.scheduling.queues.queue import Queue
from headway.scheduling.resources import layout
from headway.scheduling.resources.amounts import CPUS, GPUS, Use, resolve, spelt
from headway.scheduling.resources.hosts import Host
from headway.scheduling.resources.request import CompiledRequest, Offer
from headway.scheduling.site import budgets, entry, terms
from headway.scheduling.state import SchedulerState


def admit(
    state: SchedulerState, user: str, groups: Sequence[str], asked: str, shape: Shape, now: float
) -> tuple[str, Shape]:
    granted = None
    if state.entitlements.is_used or shape.project or shape.service_class:
        granted = state.entitlements.grant(user, groups, shape)
        queue, shape = _on_terms(state, user, groups, asked, shape, granted)
    else:
        queue, shape = state.queue_of(user, tuple(groups), asked), complete(state, shape)
    if shape.reservation is not None:
        check_reservation(state, user, groups, _accounts(state, queue, shape), shape, now)
    request = state.pending.user_request(user, shape).compiled
    if request.admitted[0] != state.inventory.version:
        request.admitted = state.inventory.version, check_fits(state, request)
    for each in shape.parts or (shape,):
        if (partition := state.inventory.partitions[each.partition]).restricts:
            named = replace(each, service_class=shape.service_class)
            nodes = layout.fewest_nodes(each) or (1 if shape.parts else len(request.admitted[1]))
            entry.check_partition(
                partition, user, groups, _accounts(state, queue, shape), named, nodes
            )
    per_job = granted.max_per_job if granted else []
    check_limits(state, user, state.tree.leaf(queue), shape, request.admitted[1], per_job)
    return queue, shape


def _accounts(state: SchedulerState, queue: str, shape: Shape) -> list[str]:
    """The names under which a partition or a reservation may know it; its own comes first."""
    names, project = [], shape.project
    while project:
        names.append(project)
        project = state.policy.projects[project].parent or ""
    words = queue.split(".")
    return [*names, *(".".join(words[:end]) for end in range(len(words), 0, -1))]


def _in_parts(state: SchedulerState, shape: Shape) -> Shape:
    """They share the time limit. The whole has the figures that hold for every one of them."""
    parts = [
        complete(state, replace(each, partition=each.partition or shape.partition, time=shape.time))
        for each in shape.parts
    ]
    if shape.min_time or any(each.parts or layout.most_procs(each) > each.procs for each in parts):
        raise _bad("A job of several parts needs a fixed size and time limit for each.")
    time = min((each.time for each in parts if each.time), default=None)
    return Shape(
        parts[0].partition,
        time,
        min(max(1, each.cpus) for each in parts),
        procs=sum(each.procs for each in parts),
        reservation=shape.reservation,
        project=shape.project,
        service_class=shape.service_class,
        parts=tuple(replace(each, time=None) for each in parts),
    )


def _on_terms(
    state: SchedulerState,
    user: str,
    groups: Sequence[str],
    asked: str,
    shape: Shape,
    granted: terms.Granted,
) -> tuple[str, Shape]:
    if granted.queue and not asked:
        holds_users = state.policy.queues[granted.queue].parent
        asked = f"{granted.queue}.{access.part(user)}" if holds_users else granted.queue
    queue = state.queue_of(user, tuple(groups), asked)
    state.entitlements.check_queue(granted, queue)
    named = replace(shape, project=granted.project, service_class=granted.service_class)
    completed = complete(state, named)
    return queue, terms.timed(granted, completed, shape.time) if granted.max_times else completed


def complete(state: SchedulerState, shape: Shape) -> Shape:
    """Its numbers are known to be in range. Completing it again changes nothing."""
    inventory = state.inventory
    if shape.parts:
        return _in_parts(state, shape)
    _check_needs(state, shape)
    name = shape.partition or inventory.default_partition
    if not (partition := inventory.partitions.get(name)):
        hint = did_you_mean(name[:128], list(inventory.partitions))
        raise Refused(f"There is no partition {name[:60]!r}.", hint, "unknown-partition")
    time = shape.time or partition.default_time or partition.max_time
    if shape.min_time and shape.time and shape.min_time > shape.time:
        raise _bad("The shortest time limit is longer than the time limit.")
    if time and shape.min_time:
        time = max(shape.min_time, min(time, partition.max_time or time))
    if time and partition.max_time and time > partition.max_time:
        raise Refused(
            f"This job asks for {units.format_duration(time)}, but partition {name} allows "
            f"at most {units.format_duration(partition.max_time)}.",
            "Ask for less with --time, or choose another partition.",
            "over-time-limit",
        )
    procs = shape.procs
    needs = {need.name: need for need in shape.needs}
    cpus = shape.cpus
    if not cpus and partition.default_cpus_per_gpu and (gpus := needs.get("gpus")):
        sharing = {"job": procs, "node": shape.procs_per_node or -(-procs // (shape.nodes or 1))}
        each = gpus.amount / WHOLE_GPU / sharing.get(gpus.per, 1)
        cpus = math.ceil(each * partition.default_cpus_per_gpu) if gpus.per != "cpu" else 1
    if partition.default_memory:
        needs.setdefault("memory", Need("memory", int(partition.default_memory), "cpu"))
    for need in state.catalog.defaults:
        needs.setdefault(need.name, need)
    shape = replace(
        shape,
        partition=name,
        time=float(time) if time else None,
        cpus=cpus or 1,
        needs=tuple(needs.values()),
        include=tuple(dict.fromkeys(shape.include)),
    )
    _check_layout(shape)
    return shape


def _bad(message: str, hint: str = "") -> Invalid:
    return Invalid(message, hint, "bad-shape")


def _processes(count: int) -> str:
    return "1 process" if count == 1 else f"{count:,} processes"


def _check_layout(shape: Shape) -> None:
    for most, least, noun in (
        (shape.max_procs, shape.procs, "processes"),
        (shape.max_nodes, shape.nodes, "nodes"),
    ):
        if most and least and most < least:
            raise _bad(f"The range of {noun} from {least} to {most} runs backwards.")
    most, each = layout.most_procs(shape), shape.procs_per_node
    nodes = max(layout.fewest_nodes(shape) or 1, len(shape.include))
    if each and (
        nodes * each > most
        or (shape.nodes and not shape.max_nodes and shape.nodes * each < shape.procs)
    ):
        raise _bad(
            f"{_processes(shape.procs)} cannot be laid out as exactly {each} on each node.",
            f"Ask for {each} times the number of nodes.",
        )
    if nodes > (most if shape.max_nodes else shape.procs):
        raise _bad(
            f"This job asks for {nodes} nodes but only {_processes(shape.procs)}.",
            "Ask for at least one process on each node.",
        )
    if shape.nodes and len(shape.include) > (shape.max_nodes or shape.nodes):
        raise _bad(f"This job names {len(shape.include)} nodes but asks for only {shape.nodes}.")
    if both := sorted(set(shape.include) & set(shape.exclude)):
        raise _bad(f"This job both asks for {both[0]} and excludes it.")


def _check_needs(state: SchedulerState, shape: Shape) -> None:
    catalog, seen = state.catalog, set()
    for need in shape.needs:
        if need.name not in catalog.indexes:
            catalog.find(need.name)
            hint = "Use --require for it, or set consumable = true in its declaration."
            raise Invalid(
                f"The attribute {need.name} is not a consumable.", hint, "not-consumable", need.name
            )
        if need.name in seen:
            raise _bad(f"This job asks for {need.name} twice.", "Give one amount.")
        seen.add(need.name)
        if need.name == "cpus":
            raise _bad("CPUs are not a consumable.", "Ask for them with --cpus.")
        if need.name == "gpus" and need.amount > WHOLE_GPU and need.amount % WHOLE_GPU:
            hint = "Ask for whole cards, or for a fraction of one."
            raise _bad(f"A process cannot have {spelt('gpus', need.amount)}.", hint)
    asked = [catalog.requirement(text).attribute for text in shape.require + shape.alike]
    asked += [
        catalog.known[n.name]
        for n in shape.needs
        if n.name in catalog.known and n not in catalog.defaults
    ]
    for attribute in asked:
        if attribute.requestable == "no":
            raise Refused(f"Jobs may not ask for {attribute.name}.", code="not-requestable")


def check_reservation(
    state: SchedulerState,
    user: str,
    groups: Sequence[str],
    accounts: list[str],
    shape: Shape,
    now: float,
) -> None:
    found = state.timeline.reservations.get(shape.reservation or 0)
    if found is None or (found.ends_at is not None and found.ends_at <= now):
        hint = "See `headway reservations`."
        raise Refused(f"There is no reservation {shape.reservation}.", hint, "unknown-reservation")
    if not entry.may_use(found, user, groups, accounts):
        message = f"{user} may not run jobs in reservation {found.id}."
        raise Forbidden(message, f"It belongs to {found.owner}.", "reservation-forbidden")
    left = math.inf if found.ends_at is None else found.ends_at - max(now, found.starts_at)
    if shape.time and shape.time + state.policy.scheduler.padding > left:
        raise Refused(
            f"This job asks for {units.format_duration(shape.time)}, but reservation {found.id} "
            f"has {units.format_duration(left)} left.",
            "Ask for less with --time.",
            "over-time-limit",
        )


def check_possible(state: SchedulerState, user: str, shape: Shape) -> None:
    """Refuse a completed shape that these nodes could never hold, whoever asks in which queue."""
    _check_needs(state, shape)
    for name in {each.partition for each in (shape, *shape.parts)} - set(
        state.inventory.partitions
    ):
        raise Refused(f"There is no partition {name!r}.", code="unknown-partition")
    check_fits(state, state.pending.user_request(user, replace(shape, reservation=None)).compiled)


def check_fits(state: SchedulerState, request: CompiledRequest) -> Allocation:
    """Where it would run if the cluster were empty and all its nodes were up."""
    inventory, shape = state.inventory, request.shape
    for name in (*shape.on, *shape.include, *shape.prefer, *shape.exclude):
        if name not in inventory.named:
            hint = did_you_mean(name[:253], list(inventory.named)[:1000])
            raise Refused(f"There is no node {name[:60]!r}.", hint, "unknown-node")
    mask = state.placer.named_for(request)
    if shape.reservation is not None:
        mask &= inventory.by_name(state.timeline.reservations[shape.reservation].nodes)
    for text in shape.require:
        mask &= inventory.able(text)
    _check_pool(state, request.pooled)
    forced = [inventory.named[name] for name in shape.include]
    if unfit := [host.name for host in forced if not host.bit & mask]:
        raise _never(f"The node {unfit[0]} does not suit this job.", "Leave it out.")
    others = mask & ~inventory.by_name(shape.include)

    def hosts() -> Iterator[Host]:
        return chain(forced, state.placer.frugal(request, others))

    offers = ((host, host.capacity) for host in hosts())
    if request.special:
        return _check_arrangement(state, request, list(offers))
    if slices := request.arrange(offers, request.procs, strict=True):
        if request.pooled:
            _check_pool(state, state.inventory.parts(slices)[0][-1][1])
        return slices
    raise _why_not(state, request, list(hosts()))


def _check_arrangement(
    state: SchedulerState, request: CompiledRequest, offers: list[Offer]
) -> Allocation:
    inventory, shape = state.inventory, request.shape

    def suits(part: CompiledRequest) -> int:
        check_fits(state, part)
        return reduce(and_, map(inventory.able, part.shape.require), state.placer.named_for(part))

    if slices := arrangements.arrange(request, offers, suits, inventory.able, request.procs):
        return slices
    if shape.parts:
        message = "There are too few nodes for each part of this job to have its own."
        raise _never(message, "Make the parts smaller.")
    if not request.arrange(offers, request.procs):
        raise _why_not(state, request, [host for host, _ in offers])
    kind = "that follow each other" if shape.contiguous else "of one kind"
    raise _never(f"No nodes {kind} have room for this job.", "Ask for less.")


def _check_pool(state: SchedulerState, use: Use) -> None:
    for index, amount in use:
        if amount > (total := state.inventory.pool.capacity[index]):
            asked = spelt(state.catalog.resources[index], amount)
            message = f"This job needs {asked}, but the cluster has {total:,}."
            raise _never(message, "Ask for less with --use.", state.catalog.resources[index])


def _never(message: str, hint: str, subject: str = "") -> Refused:
    return Refused(message, hint, "never-fits", subject)


def _why_not(state: SchedulerState, request: CompiledRequest, hosts: list[Host]) -> Refused:
    shape = request.shape
    where = f"in partition {shape.partition}"
    if shape.on or shape.exclude or shape.require or shape.reservation is not None:
        where = f"that suits it {where}"
    if not hosts:
        return _no_hosts(state, request)
    procs = shape.procs_per_node or (-(-request.procs // request.nodes) if request.nodes else 1)
    best = max(hosts, key=lambda host: (request.room(host, host.capacity), host.capacity))
    if request.room(best, best.capacity) < procs:
        for index, amount in [(CPUS, procs * request.cpus), *request.on(procs)]:
            most = max(_capacity(request, host, index) for host in hosts)
            if amount > most:
                name = state.catalog.resources[index]
                return _never(
                    f"This job needs {spelt(name, amount)} on one node, but the largest node "
                    f"{where} has {spelt(name, most)}.",
                    "Ask for less, spread it over more processes and nodes, "
                    "or choose another partition.",
                    f"node {name}",
                )
        asked = " and ".join(
            spelt(state.catalog.resources[index], amount)
            for index, amount in [(CPUS, procs * request.cpus), *request.on(procs)]
        )
        return _never(f"No node {where} has {asked} together.", "Ask for less.")
    rooms = [request.room(host, host.capacity) for host in hosts]
    if request.nodes:
        able = sum(room >= procs for room in rooms)
        return _never(
            f"This job needs {counted(request.nodes, 'node')} with room for {procs:,} of its "
            f"processes each, but {able:,} {where} {'has' if able == 1 else 'have'} that.",
            "Ask for fewer nodes, or choose another partition.",
        )
    return _never(
        f"This job needs {request.procs:,} processes of {counted(request.cpus, 'CPU')} each, but "
        f"the nodes {where.replace('suits', 'suit')} have room for {sum(rooms):,}.",
        "Ask for fewer processes, or choose another partition.",
    )


def _capacity(request: CompiledRequest, host: Host, index: int) -> int:
    return (
        WHOLE_GPU * len(host.cards(request.shape.gpu_model))
        if index == GPUS
        else host.capacity[index]
    )


def _no_hosts(state: SchedulerState, request: CompiledRequest) -> Refused:
    inventory, shape = state.inventory, request.shape
    mask, where = inventory.partition(shape.partition), f"in partition {shape.partition}"
    if not mask:
        return _never(f"There is no node {where}.", "Add one with `headway up` or `headway join`.")
    for text in shape.require:
        if not mask & inventory.able(text):
            return _never(
                f"No node {where} can meet {text!r}.",
                "`headway nodes` shows what they have.",
                state.catalog.requirement(text).attribute.name,
            )
    gpus = dict(request.least).get(GPUS)
    if gpus and not any(host.cards(shape.gpu_model) for host in inventory.each(mask)):
        model = f" of the model {shape.gpu_model!r}" if shape.gpu_model else ""
        message = f"This job needs {spelt('gpus', gpus)}{model}, but the nodes {where} have 0."
        return _never(message, "`headway nodes` shows what they have.")
    hint = "Loosen --on, --exclude or --require, or choose another partition."
    if state.catalog.forced:
        hint += f" Some nodes take only jobs that ask for {' or '.join(state.catalog.forced)}."
    names = hostlist.fold(host.name for host in inventory.each(mask))[:200]
    return _never(f"None of the nodes {where} ({names}) suits this job.", hint)


def check_limits(
    state: SchedulerState,
    user: str,
    leaf: Queue,
    shape: Shape,
    slices: Allocation,
    per_job: list[tuple[Amounts, str]],
) -> None:
    """Refuse a job that is by itself over a limit of its queues, user, class or project."""
    names, accounts = state.catalog.resources, state.tree.accounts(leaf, user, shape)
    per_job = per_job + [
        (q.config.max_per_job, q.title) for q in leaf.chain if q.config.max_per_job
    ]
    if not (per_job or any(each.limited for each in accounts)):
        return
    use = state.inventory.parts(slices)[1]
    for account in accounts:
        if isinstance(account, BudgetGate):
            _check_affordable(account, use)
    if not (per_job or any(each.written_max for each in accounts)):
        return
    amounts, capacity = dict(use), state.inventory.totals(state.inventory.capacity)
    bounds = []
    for account in accounts:
        resolved = dict(account.max)  # a maximum below the minimum has been raised to it
        for index, most in resolve(account.written_max, names, capacity):
            bounds.append((account.title, index, max(most, resolved[index])))
    for written, title in per_job:
        each = resolve(written, names, capacity)
        bounds += [(f"one job in {title}", index, most) for index, most in each]
    for title, index, most in bounds:
        if amounts.get(index, 0) > most:
            kind = next((each for each in ("class", "project") if f"{each} " in title), "queue")
            flag = "--service-class" if kind == "class" else f"--{kind}"
            way_out = f"choose another {kind} with {flag}"
            if title.startswith("user "):  # that holds in every queue
                way_out = "ask an operator to raise your limit under [users] in headway.toml"
            raise Refused(
                f"This job needs {spelt(names[index], amounts[index])}, but {title} may hold "
                f"at most {spelt(names[index], most)}.",
                f"Ask for less, or {way_out}.",
                "over-limit",
            )


def _check_affordable(gate: BudgetGate, use: Use) -> None:
    """Refuse a job that even an untouched budget could not pay for."""
    cost = gate.cost(use)
    for measure, cap in gate.balance.caps.items():
        if cost[measure] > cap and not gate.seconds:
            message = f"This job needs a time limit, since {gate.title} has a budget."
            raise Refused(message, "Give one with --time.", "over-budget")
        if cost[measure] > cap:
            raise Refused(
                f"This job could cost {budgets.spelt(measure, cost[measure])}, but the whole "
                f"budget of {gate.title} is {budgets.spelt(measure, cap)}.",
                "Ask for less, or for less time.",
                "over-budget",
            )
