"""What a host selection is."""

from collections.abc import Iterable

from headway.scheduling.resources.hosts import Host
from headway.scheduling.resources.inventory import Inventory


class HostSelection:
    """Puts the hosts that have room for a job in order, best first.

    Most override `order` alone. `among` and `with_room` work on masks and the inventory's index,
    for a selection that can avoid looking at every host.
    """

    uses_load = False  # each host's `score` is kept up to date for it

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.last_granted = -1  # the index of the last host of the latest start

    def order(self, hosts: Iterable[Host]) -> Iterable[Host]:
        """`hosts` come in the order in which they joined."""
        return hosts

    def among(self, mask: int) -> Iterable[Host]:
        return self.order(self.inventory.each(mask))

    def with_room(self, mask: int, cpus: int) -> Iterable[Host]:
        """Those of `mask` that have so many CPUs free."""
        return self.among(mask & self.inventory.cpus.at_least(cpus))
