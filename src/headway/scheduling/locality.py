"""Delay scheduling: a job holds out for the nodes that it prefers, then for their racks."""

from headway.model.jobs import Allocation
from headway.scheduling.core import Core
from headway.scheduling.lanes import Lane

NODE, RACK, ANY = range(3)


def circles(core: Core, lane: Lane) -> list[int]:
    """The hosts that count as local at each level."""
    machines, names = core.machines, lane.form.shape.prefer
    nodes = racks = machines.by_name(names)
    for rack in {core.catalog.settings(name).values.get("rack") for name in names} - {None}:
        racks |= machines.where(
            ("rack", rack),
            lambda host, rack=rack: host.settings.values.get("rack") == rack,  # type: ignore[misc]
        )
    return [nodes, racks, -1]


def relaxes_at(core: Core, lane: Lane, now: float) -> float | None:
    """Move the lane on to the level that it has reached. Gives the time of its next move."""
    config = core.policy.scheduler
    while lane.level < ANY:
        delay: float = config.node_delay
        if lane.level == RACK:
            nodes, racks, _ = circles(core, lane)
            delay = config.rack_delay if racks != nodes else 0
        if now < lane.since + delay:
            return lane.since + delay
        lane.level, lane.since = lane.level + 1, lane.since + delay
    return None


def note_start(core: Core, lane: Lane, slices: Allocation, now: float) -> None:
    """A local start shows that waiting pays, so the jobs behind it wait again."""
    used = core.machines.by_name(each.node for each in slices)
    level = next(level for level, mask in enumerate(circles(core, lane)) if not used & ~mask)
    lane.level, lane.since = level, now
