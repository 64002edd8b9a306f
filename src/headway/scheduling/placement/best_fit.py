"""The host with the fewest free CPUs, which keeps large hosts free for large jobs."""

from collections.abc import Iterable
from itertools import chain

from headway.scheduling.placement.selection import HostSelection
from headway.scheduling.resources.hosts import Host


class BestFit(HostSelection):
    def with_room(self, mask: int, cpus: int) -> Iterable[Host]:
        levels = self.inventory.cpus
        tied = (levels.masks[level] & mask for level in levels.from_level(cpus))
        return chain.from_iterable(map(self.inventory.each, filter(None, tied)))
