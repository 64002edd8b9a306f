"""What the scheduler knows, in the form that listings need."""

from collections.abc import Iterable
from typing import Any

from headway.model.errors import Invalid, NotFound, did_you_mean
from headway.model.nodes import Scalar
from headway.scheduling.amounts import BUILT_IN, UNBOUNDED, add, shown
from headway.scheduling.core import Core
from headway.scheduling.hosts import Host


def host(core: Core, name: str) -> Host:
    """The name "" stands for the cluster."""
    machines = core.machines
    if name and name not in machines.named:
        hint = did_you_mean(name[:253], list(machines.named)[:1000])
        raise NotFound(f"There is no node {name[:60]!r}.", hint, "unknown-node")
    return machines.named[name] if name else machines.pool


def _unheld(core: Core, found: Host) -> list[int]:
    """Space that is only claimed for a waiting job is not yet in use."""
    free = found.free[:]
    for run, use in found.runs.items():
        if run.leaving and core.runs.get(run.job.id) is not run:
            add(free, use)
    return [max(0, amount) for amount in free]


def free(core: Core, name: str) -> dict[str, int]:
    found = host(core, name)
    return {
        resource: amount
        for resource, amount, capacity in zip(
            core.catalog.resources, _unheld(core, found), found.capacity, strict=False
        )
        if resource in BUILT_IN or 0 < capacity < UNBOUNDED
    }


def free_cards(core: Core, name: str) -> list[int]:
    """The thousandths of each card that are not booked."""
    found = host(core, name)
    amounts = _unheld(core, found)
    return [amounts[place] for place in found.cards("")]


def partitions(core: Core) -> dict[str, list[str]]:
    machines = core.machines
    return {
        name: [each.name for each in machines.each(machines.partition(name))]
        for name in machines.partitions
    }


def attributes(core: Core, name: str) -> dict[str, Scalar]:
    found, gauge = host(core, name), core.machines.gauge
    values = {key: gauge.value(found, attribute) for key, attribute in core.catalog.known.items()}
    return {key: value for key, value in values.items() if value not in (None, "")}


def scaling(core: Core, name: str, attribute: str) -> float:
    found = host(core, name)
    try:
        core.catalog.find(attribute)
    except Invalid as error:
        raise NotFound(error.message, error.hint, error.code) from None
    return float(found.settings.scaling.get(attribute, 1))


def attribute_table(core: Core) -> list[dict[str, Any]]:
    catalog = core.catalog
    defaults = {need.name: need for need in catalog.defaults}
    return [
        {
            "name": name,
            "type": each.type,
            "relation": each.relation,
            "requestable": each.requestable,
            "consumable": each.consumable,
            "default": defaults[name].amount if name in defaults else None,
            "per": config.per if (config := core.policy.attributes.get(name)) else "process",
            "total": catalog.cluster.get(name) if each.consumable else None,
        }
        for name, each in catalog.known.items()
    ]


def queues(core: Core, now: float) -> list[dict[str, Any]]:
    tree, names = core.tree, core.catalog.resources
    tree.divide()
    steady = tree.shares(steady=True)

    def amounts(pairs: Iterable[tuple[int, int]]) -> dict[str, float]:
        return {names[place]: shown(names[place], amount) for place, amount in pairs}

    def vector(values: list[int]) -> dict[str, float]:
        return amounts(pair for pair in enumerate(values) if pair[0] == 0 or pair[1])

    compared = names[tree.compared]
    return [
        {
            "name": queue.name,
            "parent": queue.parent.name or None if queue.parent else None,
            "weight": queue.config.weight,
            "order": queue.order,
            "min": amounts(pair for pair in enumerate(queue.min) if pair[1]),
            "max": amounts(queue.max),
            "max_running": queue.max_running if queue.max_running < UNBOUNDED else None,
            "demand": vector(queue.demand()),
            "usage": vector(queue.usage),
            "fair_share": vector(queue.share),
            "steady_share": vector(steady[queue]),
            "decayed_usage": {compared: shown(compared, tree.decayed(queue, now))},
            "running": queue.running,
            "pending": queue.pending_jobs,
        }
        for queue in tree.walk()
    ]
