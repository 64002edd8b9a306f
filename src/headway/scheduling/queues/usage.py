"""How the usage of queues is measured, now and in the past."""

import math

from headway.model.policy import SharingConfig
from headway.scheduling.queues.queue import Queue


class UsageMeter:
    """What sharing orders compare queues by."""

    def __init__(self, config: SharingConfig, resources: list[str], now: float) -> None:
        self.compared = resources.index(config.resource)  # where only one resource counts
        self.open_capacity = [0] * len(resources)  # of the nodes that take jobs
        self.active = 1  # about how many queues have jobs, if they are merged
        self.period = min(60.0, config.half_life / 100)
        self.horizon = now  # all decayed usage is compared as of this one moment
        self._rate = math.log(2) / config.half_life

    def decayed(self, queue: Queue, at: float) -> float:
        """Its past usage in resource-seconds, each halved for every half-life of its age."""
        if at <= queue.decayed_at:
            return queue.decayed
        lost = math.expm1(self._rate * (queue.decayed_at - at))
        return queue.decayed + lost * (queue.decayed - queue.usage[self.compared] / self._rate)

    def add_past(self, queue: Queue, decayed: float, at: float) -> None:
        queue.decayed += decayed * math.exp(-self._rate * max(0.0, queue.decayed_at - at))
        queue.decayed_at = max(queue.decayed_at, at)
