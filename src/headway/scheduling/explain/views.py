"""What the scheduler knows, in the form that listings need."""

from collections.abc import Iterable
from typing import Any

from headway.model.errors import Invalid, NotFound, did_you_mean
from headway.model.nodes import Scalar
from headway.scheduling.queues.running import PreemptionBooking
from headway.scheduling.resources.amounts import BUILT_IN, UNBOUNDED, add, shown
from headway.scheduling.resources.hosts import Host
from headway.scheduling.state import SchedulerState


def host(state: SchedulerState, name: str) -> Host:
    """The name "" stands for the cluster."""
    inventory = state.inventory
    if name and name not in inventory.named:
        hint = did_you_mean(name[:253], list(inventory.named)[:1000])
        raise NotFound(f"There is no node {name[:60]!r}.", hint, "unknown-node")
    return inventory.named[name] if name else inventory.pool


def _unheld(state: SchedulerState, found: Host) -> list[int]:
    """Space that is only claimed for a waiting job is not yet in use."""
    free = found.free[:]
    for run, use in found.bookings.items():
        if isinstance(run, PreemptionBooking):
            add(free, use)
    return [max(0, amount) for amount in free]


def free(state: SchedulerState, name: str) -> dict[str, int]:
    found = host(state, name)
    return {
        resource: amount
        for resource, amount, capacity in zip(
            state.catalog.resources, _unheld(state, found), found.capacity, strict=False
        )
        if resource in BUILT_IN or 0 < capacity < UNBOUNDED
    }


def free_cards(state: SchedulerState, name: str) -> list[int]:
    """The thousandths of each card that are not booked."""
    found = host(state, name)
    amounts = _unheld(state, found)
    return [amounts[index] for index in found.cards("")]


def partitions(state: SchedulerState) -> dict[str, list[str]]:
    inventory = state.inventory
    return {
        name: [each.name for each in inventory.each(inventory.partition(name))]
        for name in inventory.partitions
    }


def attributes(state: SchedulerState, name: str) -> dict[str, Scalar]:
    found, gauge = host(state, name), state.inventory.gauge
    values = {key: gauge.value(found, attribute) for key, attribute in state.catalog.known.items()}
    return {key: value for key, value in values.items() if value not in (None, "")}


def meeting(state: SchedulerState, require: Iterable[str], now: float) -> list[str]:
    tests, gauge = list(map(state.catalog.requirement, require)), state.inventory.gauge
    hosts = state.inventory.named.values()
    return [each.name for each in hosts if all(gauge.meets(each, test, now) for test in tests)]


def scaling(state: SchedulerState, name: str, attribute: str) -> float:
    found = host(state, name)
    try:
        state.catalog.find(attribute)
    except Invalid as error:
        raise NotFound(error.message, error.hint, error.code) from None
    return float(found.settings.scaling.get(attribute, 1))


def attribute_table(state: SchedulerState) -> list[dict[str, Any]]:
    catalog = state.catalog
    defaults = {need.name: need for need in catalog.defaults}
    return [
        {
            "name": name,
            "type": each.type,
            "relation": each.relation,
            "requestable": each.requestable,
            "consumable": each.consumable,
            "default": defaults[name].amount if name in defaults else None,
            "per": config.per if (config := state.policy.attributes.get(name)) else "process",
            "total": catalog.cluster.get(name) if each.consumable else None,
        }
        for name, each in catalog.known.items()
    ]


def queues(state: SchedulerState, now: float) -> list[dict[str, Any]]:
    tree, names = state.tree, state.catalog.resources
    tree.divide()
    steady = tree.shares(steady=True)

    def amounts(pairs: Iterable[tuple[int, int]]) -> dict[str, float]:
        return {names[index]: shown(names[index], amount) for index, amount in pairs}

    def vector(values: list[int]) -> dict[str, float]:
        return amounts(pair for pair in enumerate(values) if pair[0] == 0 or pair[1])

    compared = names[tree.meter.compared]
    return [
        {
            "name": queue.name,
            "parent": queue.parent.name or None if queue.parent else None,
            "weight": queue.config.weight,
            "order": queue.order_name,
            "min": amounts(pair for pair in enumerate(queue.min) if pair[1]),
            "max": amounts(queue.max),
            "max_running": queue.max_running if queue.max_running < UNBOUNDED else None,
            "demand": vector(queue.demand()),
            "usage": vector(queue.usage),
            "fair_share": vector(queue.share),
            "steady_share": vector(steady[queue]),
            "decayed_usage": {compared: shown(compared, tree.meter.decayed(queue, now))},
            "running": queue.running,
            "pending": queue.pending_jobs,
        }
        for queue in tree.walk()
    ]
