"""The host on which the load formula is lowest."""

from collections.abc import Iterable
from operator import attrgetter

from headway.scheduling.placement.selection import HostSelection
from headway.scheduling.resources.hosts import Host


class LeastLoaded(HostSelection):
    uses_load = True

    def order(self, hosts: Iterable[Host]) -> Iterable[Host]:
        return sorted(hosts, key=attrgetter("score"))
