"""Complete a request with the defaults, and refuse it if it could never run."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from headway.model import hostlist, limits, units
from headway.model.errors import Forbidden, Invalid, Refused, did_you_mean
from headway.model.jobs import ALL_CPUS, WHOLE_GPU, Allocation, Need, Shape
from headway.model.text import counted
from headway.scheduling import access, layout
from headway.scheduling.amounts import CPUS, GPUS, Use, resolve, spelt
from headway.scheduling.core import Core
from headway.scheduling.forms import Form
from headway.scheduling.hosts import Host
from headway.scheduling.queues import Queue


def admit(
    core: Core, user: str, groups: Sequence[str], asked: str, shape: Shape, now: float
) -> tuple[str, Shape]:
    queue = access.place(core.policy, user, groups, asked)
    shape = complete(core, shape)
    if shape.reservation is not None:
        check_reservation(core, user, shape, now)
    form = core.backlog.kind(user, shape).form
    if form.admitted[0] != core.machines.version:
        form.admitted = core.machines.version, check_fits(core, form)
    check_limits(core, user, core.tree.leaf(queue), form.admitted[1])
    return queue, shape


def complete(core: Core, shape: Shape) -> Shape:
    """Completing it again changes nothing."""
    machines = core.machines
    _check_numbers(shape)
    _check_needs(core, shape)
    name = shape.partition or machines.default_partition
    if not (partition := machines.partitions.get(name)):
        hint = did_you_mean(name[:128], list(machines.partitions))
        raise Refused(f"There is no partition {name[:60]!r}.", hint, "unknown-partition")
    time = shape.time or partition.default_time or partition.max_time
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
    for need in core.catalog.defaults:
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


def _check_numbers(shape: Shape) -> None:
    for name in ("procs", "max_procs", "nodes", "max_nodes", "procs_per_node"):
        count = getattr(shape, name)
        if count is not None and not 1 <= count <= limits.PROCESSES:
            raise _bad(f"{name} must be from 1 to {limits.PROCESSES:,}, not {count}.")
    if shape.cpus != ALL_CPUS and not 0 <= shape.cpus <= limits.AMOUNT:
        raise _bad(f"A process cannot have {shape.cpus} CPUs.", "Give 1 or more, or all.")
    if shape.time is not None and not 0 <= shape.time <= limits.SECONDS:
        raise _bad(f"A time limit must be from 0 to 100 years, not {shape.time:g}s.")
    if len(shape.require) > 256:
        raise _bad(f"A job may have at most 256 requirements, not {len(shape.require):,}.")


def _check_layout(shape: Shape) -> None:
    for most, least, noun in (
        (shape.max_procs, shape.procs, "processes"),
        (shape.max_nodes, shape.nodes, "nodes"),
    ):
        if most and least and most < least:
            raise _bad(f"The range of {noun} from {least} to {most} runs backwards.")
    if shape.procs > limits.PROCESSES:
        raise _bad(f"A job may have at most {limits.PROCESSES:,} processes, not {shape.procs:,}.")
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


def _check_needs(core: Core, shape: Shape) -> None:
    catalog, seen = core.catalog, set()
    for need in shape.needs:
        if need.name not in catalog.places:
            catalog.find(need.name)
            hint = "Use --require for it, or set consumable = true in its declaration."
            raise Invalid(f"The attribute {need.name} is not a consumable.", hint, "not-consumable")
        if need.name in seen:
            raise _bad(f"This job asks for {need.name} twice.", "Give one amount.")
        seen.add(need.name)
        if not 0 <= need.amount <= limits.AMOUNT:
            raise _bad(f"{need.amount} is not an amount of {need.name}.")
        if need.name == "cpus":
            raise _bad("CPUs are not a consumable.", "Ask for them with --cpus.")
        if need.name == "gpus" and need.amount > WHOLE_GPU and need.amount % WHOLE_GPU:
            hint = "Ask for whole cards, or for a fraction of one."
            raise _bad(f"A process cannot have {spelt('gpus', need.amount)}.", hint)
    asked = [catalog.requirement(text).attribute for text in shape.require]
    asked += [
        catalog.known[n.name]
        for n in shape.needs
        if n.name in catalog.known and n not in catalog.defaults
    ]
    for attribute in asked:
        if attribute.requestable == "no":
            raise Refused(f"Jobs may not ask for {attribute.name}.", code="not-requestable")


def check_reservation(core: Core, user: str, shape: Shape, now: float) -> None:
    found = core.calendar.reservations.get(shape.reservation or 0)
    if found is None or (found.ends_at is not None and found.ends_at <= now):
        hint = "See `headway reservations`."
        raise Refused(f"There is no reservation {shape.reservation}.", hint, "unknown-reservation")
    if user not in found.users:
        message = f"{user} may not run jobs in reservation {found.id}."
        raise Forbidden(message, f"It belongs to {found.owner}.", "reservation-forbidden")
    left = math.inf if found.ends_at is None else found.ends_at - max(now, found.starts_at)
    if shape.time and shape.time + core.policy.scheduler.padding > left:
        raise Refused(
            f"This job asks for {units.format_duration(shape.time)}, but reservation {found.id} "
            f"has {units.format_duration(left)} left.",
            "Ask for less with --time.",
            "over-time-limit",
        )


def check_fits(core: Core, form: Form) -> Allocation:
    """Where it would run if the cluster were empty and all its nodes were up."""
    machines, shape = core.machines, form.shape
    for name in (*shape.on, *shape.include, *shape.prefer, *shape.exclude):
        if name not in machines.named:
            hint = did_you_mean(name[:253], list(machines.named)[:1000])
            raise Refused(f"There is no node {name[:60]!r}.", hint, "unknown-node")
    mask = core.placer.named_for(form)
    if shape.reservation is not None:
        mask &= machines.by_name(core.calendar.reservations[shape.reservation].nodes)
    for text in shape.require:
        mask &= machines.able(text)
    _check_pool(core, form.pooled)
    forced = [machines.named[name] for name in shape.include]
    if unfit := [host.name for host in forced if not host.bit & mask]:
        raise _never(f"The node {unfit[0]} does not suit this job.", "Leave it out.")
    others = mask & ~machines.by_name(shape.include)

    def hosts() -> Iterator[Host]:
        return chain(forced, core.placer.frugal(form, others))

    offers = ((host, host.capacity) for host in hosts())
    if slices := form.arrange(offers, form.procs, strict=True):
        if form.pooled:
            _check_pool(core, core.machines.parts(slices)[0][-1][1])
        return slices
    raise _why_not(core, form, list(hosts()))


def _check_pool(core: Core, use: Use) -> None:
    for place, amount in use:
        if amount > (total := core.machines.pool.capacity[place]):
            asked = spelt(core.catalog.resources[place], amount)
            message = f"This job needs {asked}, but the cluster has {total:,}."
            raise _never(message, "Ask for less with --use.")


def _never(message: str, hint: str) -> Refused:
    return Refused(message, hint, "never-fits")


def _why_not(core: Core, form: Form, hosts: list[Host]) -> Refused:
    shape = form.shape
    where = f"in partition {shape.partition}"
    if shape.on or shape.exclude or shape.require or shape.reservation is not None:
        where = f"that suits it {where}"
    if not hosts:
        return _no_hosts(core, form)
    procs = shape.procs_per_node or (-(-form.procs // form.nodes) if form.nodes else 1)
    best = max(hosts, key=lambda host: (form.room(host, host.capacity), host.capacity))
    if form.room(best, best.capacity) < procs:
        for place, amount in [(CPUS, procs * form.cpus), *form.on(procs)]:
            most = max(_capacity(form, host, place) for host in hosts)
            if amount > most:
                name = core.catalog.resources[place]
                return _never(
                    f"This job needs {spelt(name, amount)} on one node, but the largest node "
                    f"{where} has {spelt(name, most)}.",
                    "Ask for less, spread it over more processes and nodes, "
                    "or choose another partition.",
                )
        asked = " and ".join(
            spelt(core.catalog.resources[place], amount)
            for place, amount in [(CPUS, procs * form.cpus), *form.on(procs)]
        )
        return _never(f"No node {where} has {asked} together.", "Ask for less.")
    rooms = [form.room(host, host.capacity) for host in hosts]
    if form.nodes:
        able = sum(room >= procs for room in rooms)
        return _never(
            f"This job needs {counted(form.nodes, 'node')} with room for {procs:,} of its "
            f"processes each, but {able:,} {where} {'has' if able == 1 else 'have'} that.",
            "Ask for fewer nodes, or choose another partition.",
        )
    return _never(
        f"This job needs {form.procs:,} processes of {counted(form.cpus, 'CPU')} each, but the "
        f"nodes {where.replace('suits', 'suit')} have room for {sum(rooms):,}.",
        "Ask for fewer processes, or choose another partition.",
    )


def _capacity(form: Form, host: Host, place: int) -> int:
    return (
        WHOLE_GPU * len(host.cards(form.shape.gpu_model)) if place == GPUS else host.capacity[place]
    )


def _no_hosts(core: Core, form: Form) -> Refused:
    machines, shape = core.machines, form.shape
    mask, where = machines.partition(shape.partition), f"in partition {shape.partition}"
    if not mask:
        return _never(f"There is no node {where}.", "Add one with `headway up` or `headway join`.")
    for text in shape.require:
        if not mask & machines.able(text):
            return _never(
                f"No node {where} can meet {text!r}.", "`headway nodes` shows what they have."
            )
    gpus = dict(form.least).get(GPUS)
    if gpus and not any(host.cards(shape.gpu_model) for host in machines.each(mask)):
        model = f" of the model {shape.gpu_model!r}" if shape.gpu_model else ""
        message = f"This job needs {spelt('gpus', gpus)}{model}, but the nodes {where} have 0."
        return _never(message, "`headway nodes` shows what they have.")
    hint = "Loosen --on, --exclude or --require, or choose another partition."
    if core.catalog.forced:
        hint += f" Some nodes take only jobs that ask for {' or '.join(core.catalog.forced)}."
    names = hostlist.fold(host.name for host in machines.each(mask))[:200]
    return _never(f"None of the nodes {where} ({names}) suits this job.", hint)


def check_limits(core: Core, user: str, leaf: Queue, slices: Allocation) -> None:
    """Refuse a job that is by itself over a limit of its queues or its user."""
    tree, names = core.tree, core.catalog.resources
    if not any(each.limited for each in tree.accounts(leaf, user)) and not any(
        queue.config.max_per_job for queue in leaf.chain
    ):
        return
    capacity = core.machines.totals(core.machines.capacity)
    amounts = dict(core.machines.parts(slices)[1])
    bounds = []
    for account in tree.accounts(leaf, user):
        resolved = dict(account.max)  # a maximum below the minimum has been raised to it
        for place, most in resolve(account.written_max, names, capacity):
            bounds.append((account.title, place, max(most, resolved[place])))
    for queue in leaf.chain:
        each = resolve(queue.config.max_per_job, names, capacity)
        bounds += [(f"one job in {queue.title}", place, most) for place, most in each]
    for title, place, most in bounds:
        if amounts.get(place, 0) > most:
            raise Refused(
                f"This job needs {spelt(names[place], amounts[place])}, but {title} may hold "
                f"at most {spelt(names[place], most)}.",
                "Ask for less, or choose another queue with --queue.",
                "over-limit",
            )
