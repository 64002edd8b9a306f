"""Where a step runs inside its job."""

from collections.abc import Iterable

from msgspec.structs import replace

from headway.model.jobs import ALL_CPUS, Allocation, Shape, Slice
from headway.model.nodes import Card, Hardware
from headway.model.policy import Policy, SchedulerConfig
from headway.scheduling.resources import layout
from headway.scheduling.resources.amounts import CPUS, GPUS, MEMORY, UNBOUNDED
from headway.scheduling.resources.attributes import Catalog
from headway.scheduling.resources.hosts import Host
from headway.scheduling.resources.request import CompiledRequest, Offer

_PLAIN = Catalog(Policy())


def place_step(
    shape: Shape, job_slices: Allocation, busy: Iterable[Allocation]
) -> Allocation | None:
    """The step's slices, or None if it does not fit beside the steps in `busy`."""
    offers = {held.node: _offer(held) for held in job_slices}
    for slices in busy:
        for held in slices:
            if held.node in offers:
                _take(offers[held.node][1], held, 1)
    if shape.cpus == ALL_CPUS:
        for host, free in offers.values():
            host.capacity[CPUS] = free[CPUS]
    # Consumables stay with the job, and the model of its cards was settled when it started.
    needs = tuple(need for need in shape.needs if need.name in _PLAIN.indexes)
    shape = replace(shape, needs=needs, gpu_model="", exclusive=False)
    request = CompiledRequest(shape, "", _PLAIN.indexes, SchedulerConfig())
    allowed = set(shape.on + shape.include if shape.on else offers) - set(shape.exclude)
    if not all(name in offers and name in allowed for name in shape.include):
        return None
    names = [name for name in dict.fromkeys([*shape.include, *offers]) if name in allowed]
    if request.nodes is None and request.most == request.procs and shape.spread == "pack":
        procs = {held.node: held.procs for held in job_slices}
        if like_job := _like_job(request, [offers[name] for name in names], procs):
            return like_job
        request.shape = replace(shape, spread="fill")
    return request.arrange(offers[name] for name in names)


def _like_job(
    request: CompiledRequest, offers: list[Offer], procs: dict[str, int]
) -> Allocation | None:
    """Fill each node with the job's own processes there, or as many times that as it takes."""
    if not offers:
        return None
    times = -(-request.procs // sum(procs[host.name] for host, _ in offers))
    rooms = [(offer, min(request.room(*offer), times * procs[offer[0].name])) for offer in offers]
    chosen = layout.split(replace(request.shape, spread="fill"), rooms, request.procs)
    return request.cut_all(chosen) if chosen else None


def _offer(held: Slice) -> Offer:
    cards = max((card for card, _ in held.gpus), default=-1) + 1
    host = Host(held.node, 0, _PLAIN)
    host.equip(Hardware(held.cpus, 0, (Card(),) * cards))
    free = [0] * len(host.free)
    _take(free, held, -1)
    free[MEMORY] = held.memory or UNBOUNDED  # a job that booked none has no limit
    return host, free


def _take(free: list[int], held: Slice, times: int) -> None:
    free[CPUS] -= times * held.cpus
    free[MEMORY] -= times * held.memory
    for card, amount in held.gpus:
        free[GPUS + 1 + card] -= times * amount
