"""Which hosts a job may use, and which of them it gets."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import accumulate, chain
from operator import attrgetter, or_

from headway.model.errors import Invalid
from headway.model.jobs import Allocation, Slice
from headway.scheduling.placement import arrangements
from headway.scheduling.placement.selection import HostSelection
from headway.scheduling.resources.amounts import CPUS, GPUS, MEMORY, UNBOUNDED, covers
from headway.scheduling.resources.hosts import Host
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.levels import coarse
from headway.scheduling.resources.request import CompiledRequest

View = Callable[[Host], list[int]]  # what may be taken from a host
free_now: View = attrgetter("free")
when_empty: View = attrgetter("capacity")


class Placer:
    """Filters the hosts for a request, and lays it out on those that the host selection prefers."""

    def __init__(self, inventory: Inventory, selection: HostSelection) -> None:
        self.inventory = inventory
        self.selection = selection

    def named_for(self, request: CompiledRequest) -> int:
        """The hosts that suit it, apart from its requirements and from their state."""
        inventory, shape = self.inventory, request.shape
        if request.parts:
            return reduce(or_, map(self.named_for, request.parts))
        mask = inventory.partition(shape.partition) & inventory.for_user(request.user)
        if shape.on:
            mask &= inventory.by_name(shape.on + shape.include)
        if shape.exclude:
            mask &= ~inventory.by_name(shape.exclude)
        if any(need.resource == GPUS and need.per != "spread" for need in request.needs):
            model = shape.gpu_model
            mask &= inventory.where(("gpu", model), lambda host: bool(host.cards(model)))
        for name in inventory.catalog.forced:
            mask &= ~self._forcing(request, name)
        return mask if request.known else 0

    def _forcing(self, request: CompiledRequest, name: str) -> int:
        """The hosts that are closed to it because it does not ask for this attribute."""
        inventory, asked = self.inventory, [need.name for need in request.shape.needs]
        for text in request.shape.require:
            try:
                asked.append(inventory.catalog.requirement(text).attribute.name)
            except Invalid:
                return -1
        if name in asked:
            return 0
        if name in inventory.catalog.cluster:
            return -1
        return inventory.where(("forced", name), lambda host: name in host.settings.values)

    def mask(self, request: CompiledRequest) -> int:
        """The hosts that would take it now, if they had room."""
        inventory = self.inventory
        if request.version != inventory.version:
            mask = self.named_for(request) & inventory.open & ~inventory.alarmed
            try:
                for text in request.shape.require:
                    mask &= inventory.meeting(text)
            except Invalid:  # the attribute has left the configuration
                mask = 0
            if inventory.paused and request.shape.partition in inventory.paused:
                mask = 0
            request.mask, request.version, request.possible = mask, inventory.version, {}
        return request.mask

    def possible(self, request: CompiledRequest, mask: int) -> bool:
        """Whether it would fit on these hosts if nothing ran there."""
        known = request.possible.get(mask)
        if known is None:
            if len(request.possible) > 8:
                request.possible.clear()
            hosts = self.frugal(request, mask) if request.pooled else self.inventory.each(mask)
            if request.nodes or request.pooled or request.shape.include or request.special:
                known = self.arrange(request, hosts, mask, when_empty, request.procs) is not None
            else:  # any hosts will do, so the first few settle it
                rooms = (request.room(host, host.usable(host.capacity)) for host in hosts)
                known = any(total >= request.procs for total in accumulate(rooms))
            request.possible[mask] = known
        return known

    def arrange(
        self, request: CompiledRequest, hosts: Iterable[Host], mask: int, view: View, most: int
    ) -> Allocation | None:
        """Lay it out on `hosts`, which are in `mask` and come best first."""
        inventory = self.inventory
        if request.shape.include:
            forced = [inventory.named.get(name) for name in request.shape.include]
            present = [host for host in forced if host and host.bit & mask]
            if len(present) < len(forced):
                return None
            names = set(request.shape.include)
            hosts = chain(present, (host for host in hosts if host.name not in names))
        pool = inventory.pool.usable(view(inventory.pool)) if request.pooled else None
        if pool and not covers(pool, request.pooled):
            return None
        offers = ((host, host.usable(view(host))) for host in hosts)
        if request.special:
            slices = arrangements.arrange(request, list(offers), self.mask, self._meeting, most)
        else:
            slices = request.arrange(offers, most)
        if slices and pool and not covers(pool, inventory.parts(slices)[0][-1][1]):
            return None
        return slices

    def _meeting(self, text: str) -> int:
        try:
            return self.inventory.meeting(text)
        except Invalid:
            return 0

    def place(
        self,
        request: CompiledRequest,
        mask: int,
        view: View = free_now,
        most: int = UNBOUNDED,
        frugal: bool = False,
    ) -> Allocation | None:
        """Hosts for it now. The view may offer less than is free, never more."""
        inventory = self.inventory
        if request.simple:
            cpus = request.total_cpus
            if cpus <= inventory.widest:
                for host in self._in_order(mask, cpus):
                    if view(host)[CPUS] >= cpus:
                        return (Slice(host.name, request.procs, cpus),)
            if request.procs == 1 or request.nodes or not mask & (mask - 1):
                return None
        for index, amount in request.on_node:
            if index in (MEMORY, GPUS) and amount:
                levels = inventory.memory if index == MEMORY else inventory.gpus
                mask &= levels.at_least(coarse(amount))
        if request.pooled and not covers(inventory.pool.free, request.pooled):
            return None
        if request.whole:
            mask &= inventory.idle
        if not self._enough_cpus(request, mask):
            return None
        most = min(most, request.most)
        if request.compact and not request.nodes and most > 1:
            hosts: Iterable[Host] = self._fewest(request, mask, view, most)
        else:
            hosts = self._in_order(mask, request.node_cpus)
        slices = None if frugal else self.arrange(request, hosts, mask, view, most)
        if slices is None and (frugal or (request.elastic and request.pooled)):
            mask &= inventory.cpus.at_least(request.node_cpus)
            return self.arrange(request, self.frugal(request, mask), mask, view, most)
        return slices

    def frugal(self, request: CompiledRequest, mask: int) -> Iterable[Host]:
        """Hosts in the order in which it takes least: small whole nodes, or else few nodes."""
        if not request.elastic:
            return self.inventory.each(mask)
        sign = 1 if request.whole else -1
        return sorted(self.inventory.each(mask), key=lambda host: sign * host.capacity[CPUS])

    def _enough_cpus(self, request: CompiledRequest, mask: int) -> bool:
        """A count from the index alone, so that refusing a wide job looks at no host."""
        levels, missing = self.inventory.cpus, request.wanted
        if missing == 1:
            return bool(mask)
        for level in reversed(levels.from_level(request.node_cpus)):
            hosts = (levels.masks[level] & mask).bit_count()
            missing -= hosts if request.nodes else hosts * (level // request.cpus)
            if missing <= 0:
                return True
        return False

    def _fewest(self, request: CompiledRequest, mask: int, view: View, most: int) -> Iterator[Host]:
        """One host that holds it all, or else the emptiest until they do."""
        for host in self._in_order(mask, most * request.cpus):
            if request.room(host, host.usable(view(host))) >= most:
                yield host
                return
        for host in self.emptiest(mask, request.cpus):
            yield host
            most -= request.room(host, host.usable(view(host)))
            if most <= 0:
                return

    def emptiest(self, mask: int, cpus: int) -> Iterator[Host]:
        levels = self.inventory.cpus
        for level in reversed(levels.from_level(cpus)):
            yield from self.selection.among(levels.masks[level] & mask)

    def _in_order(self, mask: int, cpus: int) -> Iterable[Host]:
        """The hosts with so many CPUs free, as the host selection ranks them."""
        inventory = self.inventory
        if not mask & (mask - 1):
            return (inventory.hosts[mask.bit_length() - 1],) if mask else ()
        return self.selection.with_room(mask, cpus)

    def granted(self, slices: Allocation) -> None:
        self.selection.last_granted = self.inventory.named[slices[-1].node].index


def least_of(first: list[int], second: list[int]) -> list[int]:
    return list(map(min, first, second))
