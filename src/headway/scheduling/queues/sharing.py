"""The orders in which a parent can serve its children."""

from collections.abc import Sequence

from headway.scheduling.queues import shares
from headway.scheduling.queues.queue import Queue
from headway.scheduling.queues.shares import Key
from headway.scheduling.queues.usage import UsageMeter


class SharingOrder:
    """Ranks the queues in one parent."""

    decays = False  # keys change with time alone
    by_arrival = False  # a queue stands where its next job does, whatever it uses

    def __init__(self, meter: UsageMeter) -> None:
        self.meter = meter

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        """Its rank among its siblings, if this were its usage. The lowest is served first."""
        raise NotImplementedError

    def compared(self) -> list[int]:
        """The resources by which preemption judges a child's share."""
        return [self.meter.compared]


class DominantShare(SharingOrder):
    """The queue whose largest part of any resource is the smallest, by weight."""

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        return shares.dominant_key(usage, queue.min, self.meter.open_capacity, queue.config.weight)

    def compared(self) -> list[int]:
        return [index for index, total in enumerate(self.meter.open_capacity) if total]


class FairShare(SharingOrder):
    """The queue that holds least of one resource, by weight."""

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        index = self.meter.compared
        demand = max(1, queue.usage[index] + queue.pending[index])
        return shares.fair_key(usage[index], demand, queue.min[index], queue.config.weight)


class DecayedUsage(FairShare):
    """After those below their minimum, the queue that has used least lately, by weight."""

    decays = True

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        if (key := super().key(queue, usage))[0] == 0:
            return key
        meter, index = self.meter, self.meter.compared
        gained = (usage[index] - queue.usage[index]) * meter.period
        past = meter.decayed(queue, meter.horizon) + gained
        return shares.fair_key(past, 1, 0, queue.config.weight)


class Arrival(SharingOrder):
    """The queue whose next job has the highest priority, and then is the oldest."""

    by_arrival = True

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        while queue.is_parent:
            queue = queue.waiting[0][-1]
        return queue.ranked[0][0], queue.ranked[0][-1].head.submitted_at


SHARING_ORDERS: dict[str, type[SharingOrder]] = {
    "drf": DominantShare,
    "fair": FairShare,
    "usage": DecayedUsage,
    "fifo": Arrival,
}
