"""Lighter hosts before heavier ones, whatever the host selection."""

from collections.abc import Iterable, Iterator

from headway.scheduling.placement.selection import HostSelection
from headway.scheduling.resources.hosts import Host


class Weighted(HostSelection):
    """Another selection, among the hosts of each weight."""

    def __init__(self, inner: HostSelection) -> None:
        super().__init__(inner.inventory)
        self._inner = inner

    def among(self, mask: int) -> Iterable[Host]:
        return (host for tier in self._tiers(mask) for host in self._inner.among(tier))

    def with_room(self, mask: int, cpus: int) -> Iterable[Host]:
        return (host for tier in self._tiers(mask) for host in self._inner.with_room(tier, cpus))

    def _tiers(self, mask: int) -> Iterator[int]:
        self._inner.last_granted = self.last_granted
        return filter(None, (mask & self._weighing(w) for w in self.inventory.catalog.weights))

    def _weighing(self, weight: int) -> int:
        return self.inventory.where(("weight", weight), lambda host: host.settings.weight == weight)
