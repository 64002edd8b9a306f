"""Delay scheduling: a job holds out for the nodes that it prefers, then for their racks."""

from headway.model.jobs import Allocation
from headway.model.policy import SchedulerConfig
from headway.scheduling.queues.queue import JobClass
from headway.scheduling.resources.inventory import Inventory

NODE, RACK, ANY = range(3)


def local_hosts(inventory: Inventory, job_class: JobClass) -> list[int]:
    """The hosts that count as local at each level."""
    names = job_class.request.shape.prefer
    nodes = racks = inventory.by_name(names)
    for rack in {inventory.catalog.settings(name).values.get("rack") for name in names} - {None}:
        racks |= inventory.where(
            ("rack", rack),
            lambda host, rack=rack: host.settings.values.get("rack") == rack,  # type: ignore[misc]
        )
    return [nodes, racks, -1]


def relaxes_at(
    inventory: Inventory, config: SchedulerConfig, job_class: JobClass, now: float
) -> float | None:
    """Move the class on to the level that it has reached. Gives the time of its next move."""
    while job_class.level < ANY:
        delay: float = config.node_delay
        if job_class.level == RACK:
            nodes, racks, _ = local_hosts(inventory, job_class)
            delay = config.rack_delay if racks != nodes else 0
        if now < job_class.since + delay:
            return job_class.since + delay
        job_class.level, job_class.since = job_class.level + 1, job_class.since + delay
    return None


def note_start(inventory: Inventory, job_class: JobClass, slices: Allocation, now: float) -> None:
    """A local start shows that waiting pays, so the jobs behind it wait again."""
    used = inventory.by_name(each.node for each in slices)
    level = next(
        level for level, mask in enumerate(local_hosts(inventory, job_class)) if not used & ~mask
    )
    job_class.level, job_class.since = level, now
