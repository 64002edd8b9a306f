"""Which hosts a job may use, and which of them it gets."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain
from operator import attrgetter

from headway.model.errors import Invalid
from headway.model.jobs import Allocation, Slice
from headway.scheduling.amounts import CPUS, GPUS, MEMORY, UNBOUNDED, covers
from headway.scheduling.forms import Form
from headway.scheduling.hosts import Host, coarse
from headway.scheduling.machines import Machines

View = Callable[[Host], list[int]]  # what may be taken from a host
free_now: View = attrgetter("free")
when_empty: View = attrgetter("capacity")


class Placer:
    def __init__(self, machines: Machines, selection: str) -> None:
        self.machines = machines
        self.selection = selection
        self.cursor = -1  # the host that round robin granted last

    def named_for(self, form: Form) -> int:
        """The hosts that suit it, apart from its requirements and from their state."""
        machines, shape = self.machines, form.shape
        mask = machines.partition(shape.partition) & machines.for_user(form.user)
        if shape.on:
            mask &= machines.by_name(shape.on + shape.include)
        if shape.exclude:
            mask &= ~machines.by_name(shape.exclude)
        if any(need.place == GPUS and need.per != "spread" for need in form.needs):
            model = shape.gpu_model
            mask &= machines.where(("gpu", model), lambda host: bool(host.cards(model)))
        for name in machines.catalog.forced:
            mask &= ~self._forcing(form, name)
        return mask if form.known else 0

    def _forcing(self, form: Form, name: str) -> int:
        """The hosts that are closed to it because it does not ask for this attribute."""
        machines, asked = self.machines, [need.name for need in form.shape.needs]
        for text in form.shape.require:
            try:
                asked.append(machines.catalog.requirement(text).attribute.name)
            except Invalid:
                return -1
        if name in asked:
            return 0
        if name in machines.catalog.cluster:
            return -1
        return machines.where(("forced", name), lambda host: name in host.settings.values)

    def mask(self, form: Form) -> int:
        """The hosts that would take it now, if they had room."""
        machines = self.machines
        if form.version != machines.version:
            mask = self.named_for(form) & machines.open & ~machines.alarmed
            try:
                for text in form.shape.require:
                    mask &= machines.meeting(text)
            except Invalid:  # the attribute has left the configuration
                mask = 0
            form.mask, form.version, form.possible = mask, machines.version, {}
        return form.mask

    def possible(self, form: Form, mask: int) -> bool:
        """Whether it would fit on these hosts if nothing ran there."""
        known = form.possible.get(mask)
        if known is None:
            if len(form.possible) > 8:
                form.possible.clear()
            hosts = self.frugal(form, mask) if form.pooled else self.machines.each(mask)
            if form.nodes or form.pooled or form.shape.include:
                known = self.arrange(form, hosts, mask, when_empty, form.procs) is not None
            else:  # any hosts will do, so the first few settle it
                rooms = (form.room(host, host.usable(host.capacity)) for host in hosts)
                known = any(total >= form.procs for total in accumulate(rooms))
            form.possible[mask] = known
        return known

    def arrange(
        self, form: Form, hosts: Iterable[Host], mask: int, view: View, most: int
    ) -> Allocation | None:
        """Lay it out on `hosts`, which are in `mask` and come best first."""
        machines = self.machines
        if form.shape.include:
            forced = [machines.named.get(name) for name in form.shape.include]
            present = [host for host in forced if host and host.bit & mask]
            if len(present) < len(forced):
                return None
            names = set(form.shape.include)
            hosts = chain(present, (host for host in hosts if host.name not in names))
        pool = machines.pool.usable(view(machines.pool)) if form.pooled else None
        if pool and not covers(pool, form.pooled):
            return None
        slices = form.arrange(((host, host.usable(view(host))) for host in hosts), most)
        if slices and pool and not covers(pool, machines.parts(slices)[0][-1][1]):
            return None
        return slices

    def place(
        self,
        form: Form,
        mask: int,
        view: View = free_now,
        most: int = UNBOUNDED,
        frugal: bool = False,
    ) -> Allocation | None:
        """Hosts for it now. The view may offer less than is free, never more."""
        machines = self.machines
        if form.simple:
            cpus = form.total_cpus
            if cpus <= machines.widest:
                for host in self._in_order(mask, cpus):
                    if view(host)[CPUS] >= cpus:
                        return (Slice(host.name, form.procs, cpus),)
            if form.procs == 1 or form.nodes or not mask & (mask - 1):
                return None
        for place, amount in form.on_node:
            if place in (MEMORY, GPUS) and amount:
                levels = machines.memory if place == MEMORY else machines.gpus
                mask &= levels.at_least(coarse(amount))
        if form.pooled and not covers(machines.pool.free, form.pooled):
            return None
        if form.whole:
            mask &= machines.idle
        if not self._enough_cpus(form, mask):
            return None
        most = min(most, form.most)
        if form.compact and not form.nodes and most > 1:
            hosts: Iterable[Host] = self._fewest(form, mask, view, most)
        else:
            hosts = self._in_order(mask, form.node_cpus)
        slices = None if frugal else self.arrange(form, hosts, mask, view, most)
        if slices is None and (frugal or (form.elastic and form.pooled)):
            mask &= machines.cpus.at_least(form.node_cpus)
            return self.arrange(form, self.frugal(form, mask), mask, view, most)
        return slices

    def frugal(self, form: Form, mask: int) -> Iterable[Host]:
        """Hosts in the order in which it takes least: small whole nodes, or else few nodes."""
        if not form.elastic:
            return self.machines.each(mask)
        sign = 1 if form.whole else -1
        return sorted(self.machines.each(mask), key=lambda host: sign * host.capacity[CPUS])

    def _enough_cpus(self, form: Form, mask: int) -> bool:
        """A count from the index alone, so that refusing a wide job looks at no host."""
        levels, missing = self.machines.cpus, form.wanted
        if missing == 1:
            return bool(mask)
        for level in reversed(levels.from_level(form.node_cpus)):
            hosts = (levels.masks[level] & mask).bit_count()
            missing -= hosts if form.nodes else hosts * (level // form.cpus)
            if missing <= 0:
                return True
        return False

    def _fewest(self, form: Form, mask: int, view: View, most: int) -> Iterator[Host]:
        """One host that holds it all, or else the emptiest until they do."""
        for host in self._in_order(mask, most * form.cpus):
            if form.room(host, host.usable(view(host))) >= most:
                yield host
                return
        for host in self.emptiest(mask, form.cpus):
            yield host
            most -= form.room(host, host.usable(view(host)))
            if most <= 0:
                return

    def emptiest(self, mask: int, cpus: int) -> Iterator[Host]:
        levels = self.machines.cpus
        for level in reversed(levels.from_level(cpus)):
            yield from self._tied(levels.masks[level] & mask)

    def _in_order(self, mask: int, cpus: int) -> Iterable[Host]:
        """The hosts with so many CPUs free, as the host selection ranks them."""
        machines = self.machines
        if not mask & (mask - 1):
            return (machines.hosts[mask.bit_length() - 1],) if mask else ()
        levels = machines.cpus
        if self.selection != "best-fit":
            return self._tied(mask & levels.at_least(cpus))
        tied = (levels.masks[level] & mask for level in levels.from_level(cpus))
        return chain.from_iterable(map(machines.each, filter(None, tied)))

    def _tied(self, mask: int) -> Iterable[Host]:
        each = self.machines.each
        if self.selection == "least-loaded":
            return sorted(each(mask), key=attrgetter("score"))
        if self.selection == "round-robin":
            later = mask >> self.cursor + 1 << self.cursor + 1
            return chain(each(later), each(mask ^ later))
        return each(mask)

    def granted(self, slices: Allocation) -> None:
        if self.selection == "round-robin":
            self.cursor = self.machines.named[slices[-1].node].index


def least_of(first: list[int], second: list[int]) -> list[int]:
    return list(map(min, first, second))
