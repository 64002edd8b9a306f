"""The host after the one that was granted last."""

from collections.abc import Iterable
from itertools import chain

from headway.scheduling.placement.selection import HostSelection
from headway.scheduling.resources.hosts import Host


class RoundRobin(HostSelection):
    def among(self, mask: int) -> Iterable[Host]:
        later = mask >> self.last_granted + 1 << self.last_granted + 1
        return chain(self.inventory.each(later), self.inventory.each(mask ^ later))
