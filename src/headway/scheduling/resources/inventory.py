"""Every host, indexed by what is free on it and by what it suits."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator
from heapq import merge

from headway.model.jobs import Allocation, Slice
from headway.model.nodes import Hardware, Load, Node, Scalar
from headway.model.policy import DEFAULT_PARTITION, PartitionConfig, Policy
from headway.scheduling.resources.amounts import CPUS, GPUS, MEMORY, UNBOUNDED, Use
from headway.scheduling.resources.attributes import Catalog
from headway.scheduling.resources.hosts import INFINITY, Host, Parts
from headway.scheduling.resources.levels import Levels, MostMemory, coarse
from headway.scheduling.resources.load import Gauge

_Drain = tuple[float, int]  # a time, and a host's index

_MOST_FILTERS = 1024
_IS_SET = bytes([0] + [1] * 255)
_BITS_OF = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]


def partitions_of(policy: Policy) -> tuple[dict[str, PartitionConfig], str]:
    """All partitions, and the name of the default one."""
    marked = [name for name, each in policy.partitions.items() if each.default]
    if marked:
        return policy.partitions, marked[0]
    return {DEFAULT_PARTITION: PartitionConfig()} | policy.partitions, DEFAULT_PARTITION


class Inventory:
    """All hosts. Finds those with room, or those that suit a job, without looking at each."""

    def __init__(self, policy: Policy, catalog: Catalog, now: float, scores: bool) -> None:
        self.catalog = catalog
        self.partitions, self.default_partition = partitions_of(policy)
        self.paused = {name for name, each in self.partitions.items() if not each.starts_jobs}
        self.now = now
        self.hosts: list[Host] = []  # by index; a removed one stays, outside `known`
        self.named: dict[str, Host] = {}
        self.pool = Host("", 0, catalog)
        self.pool.equip(Hardware(0))
        self.gauge = Gauge(catalog, self.pool, policy.load.decay)
        self.version = 0  # rises when any host suits other jobs than before
        self.known = self.open = self.alarmed = self.idle = 0
        self.leaving: dict[Host, float] = {}  # borrowed hosts, and when they go
        self.owners: dict[str, None] = {}  # the users who have a host to themselves
        self.capacity = [0] * len(catalog.resources)  # of all hosts, without the pool
        self.open_capacity = self.capacity[:]
        self.most_cpus = 1
        self._sizes: tuple[list[int], ...] = [], [], []  # that hosts have had: CPUs, memory, GPUs
        self.touched: dict[Host, None] = {}  # `sync` has yet to index them
        self.cpus, self.memory, self.gpus = Levels(), Levels(), Levels()
        self.free_cpus = self.widest = 0  # on all open hosts, and on the emptiest
        self.most_memory = MostMemory(self.cpus, self.memory, self.gpus)
        self._scores = scores  # whether each host's `score` is kept up to date
        self._filters: dict[Hashable, tuple[Callable[[Host], bool], int]] = {}
        self._moving: dict[Hashable, None] = {}  # the filters that depend on load
        self._adjusted = False  # whether a start can change what one of them says
        self._cluster_reports: dict[str, dict[str, Scalar]] = {}
        # When each host will be idle, by its CPUs and GPUs, so that a rare kind is found at once.
        self._drains: dict[tuple[int, int], list[_Drain]] = {}
        self._of_kind: dict[tuple[int, int], int] = {}  # the hosts that are or were of each
        self._drain_of: dict[Host, tuple[list[_Drain], _Drain]] = {}
        self._undrained: dict[Host, None] = {}

    def set_node(self, node: Node) -> bool:
        """False if that changes nothing that matters here."""
        host = self.named.get(node.name)
        facts = node.hardware, node.takes_jobs, node.user, node.ends_at
        if host is None:
            host = self.named[node.name] = Host(node.name, len(self.hosts), self.catalog)
            self.hosts.append(host)
            self.known |= host.bit
        elif facts == (host.hardware, host.open, host.user, host.ends_at):
            return False
        self._update(host, *facts)
        return True

    def remove_node(self, name: str) -> None:
        self.report_load(name, None)
        if host := self.named.pop(name, None):
            self._update(host, Hardware(0), False, None, None)
            self._count(host, -1)
            self.known ^= host.bit

    def _update(
        self, host: Host, hardware: Hardware, takes: bool, user: str | None, ends_at: float | None
    ) -> None:
        self._count(host, -1)
        host.equip(hardware)
        host.open, host.user, host.ends_at = takes, user, ends_at
        self._count(host, 1)
        self.open = self.open | host.bit if takes else self.open & ~host.bit
        self.most_cpus = max(self.most_cpus, hardware.cpus)
        for sizes, amount in zip(self._sizes, host.capacity, strict=False):
            place = bisect_left(sizes, amount)
            if sizes[place : place + 1] != [amount]:
                sizes.insert(place, amount)
        self.leaving.pop(host, None)
        if ends_at is not None:
            self.leaving[host] = ends_at
        if user is not None:
            self.owners[user] = None
        self.touched[host] = None
        self._refilter(host, self._filters)
        self._weigh(host)
        self.version += 1

    def _count(self, host: Host, sign: int) -> None:
        for index in range(len(self.capacity)):
            amount = sign * (host.capacity[index] % UNBOUNDED)
            self.capacity[index] += amount
            self.open_capacity[index] += amount * host.open

    def size_class(self, cpus: int, others: Iterable[tuple[int, int]]) -> tuple[int, ...]:
        """It is the same for amounts that fit on the same hosts."""
        amounts = (CPUS, cpus), *(pair for pair in others if pair[0] <= GPUS)
        return tuple([bisect_left(self._sizes[index], amount) for index, amount in amounts])

    def totals(self, of_hosts: list[int]) -> list[int]:
        """What the cluster has of each resource, given what its hosts have."""
        return [
            int(self.catalog.cluster.get(name, amount))
            for name, amount in zip(self.catalog.resources, of_hosts, strict=True)
        ]

    def report_load(self, name: str, load: Load | None) -> bool:
        """True if some job may now fit that did not, or the other way round."""
        if not (host := self.named.get(name)):
            return False
        load = load or Load()
        before = self.version, host.ceiling, self.pool.ceiling
        host.load = load.values
        host.ceiling = self.gauge.ceiling(host, self.now)
        for index, card in zip(host.cards(""), load.cards, strict=False):
            if card.closed:
                host.ceiling[index] = 0
        affected: Iterable[Host] = [host]
        if load.cluster_values != self._cluster_reports.get(name, {}):
            self._cluster_reports.pop(name, None)
            if load.cluster_values:
                self._cluster_reports[name] = load.cluster_values
            old, self.pool.load = self.pool.load, {}
            for values in self._cluster_reports.values():
                self.pool.load |= values
            self.pool.ceiling = self.gauge.ceiling(self.pool, self.now)
            if self.pool.load != old:
                affected = self.named.values()
        for each in affected:
            self._weigh(each)
        return before != (self.version, host.ceiling, self.pool.ceiling)

    def _weigh(self, host: Host) -> None:
        """Bring what depends on its load up to date."""
        self._refilter(host, self._moving)
        if self._scores:
            host.score = self.gauge.score(host, self.now)
        if host.settings.thresholds:
            alarmed = bool(self.gauge.alarm(host, self.now))
            if alarmed != bool(self.alarmed & host.bit):
                self.alarmed ^= host.bit
                self.version += 1

    def _refilter(self, host: Host, keys: Iterable[Hashable]) -> None:
        for key in keys:
            suits, mask = self._filters[key]
            if suits(host) != bool(mask & host.bit):
                self._filters[key] = suits, mask ^ host.bit
                self.version += 1

    def where(self, key: Hashable, suits: Callable[[Host], bool]) -> int:
        """The hosts that pass a test, which is remembered under `key` and kept up to date."""
        if key not in self._filters:
            if len(self._filters) >= _MOST_FILTERS:
                self._filters, self._moving = {}, {}
                self.version += 1
            self._filters[key] = suits, mask_of(filter(suits, self.named.values()))
        return self._filters[key][1] & self.known

    def meeting(self, text: str) -> int:
        """The hosts that meet a requirement now."""
        if text in self._filters:
            return self._filters[text][1] & self.known
        requirement = self.catalog.requirement(text)
        mask = self.where(text, lambda host: self.gauge.meets(host, requirement, self.now))
        self._moving[text] = None
        self._adjusted |= requirement.attribute.name in self.catalog.adjustments
        return mask

    def able(self, text: str) -> int:
        """The hosts that could meet a requirement at some time."""
        requirement, key = self.catalog.requirement(text), ("able", text)
        mask = self.where(key, lambda host: self.gauge.could_meet(host, requirement))
        if requirement.attribute.name == "arch":
            self._moving[key] = None
        return mask

    def partition(self, name: str) -> int:
        if name not in self.partitions:
            return 0
        nodes = self.partitions[name].nodes
        if nodes is None:
            return self.known
        return self.where(("partition", name), lambda host: host.name in nodes)

    def for_user(self, user: str) -> int:
        if not self.owners:
            return self.known
        owner = user if user in self.owners else None
        return self.where(("user", owner), lambda host: host.user in (None, owner))

    def by_name(self, names: Iterable[str]) -> int:
        return mask_of(self.named[name] for name in names if name in self.named)

    def each(self, mask: int) -> Iterator[Host]:
        hosts = self.hosts
        if not mask:
            return
        first = (mask & -mask).bit_length() - 1  # often the only one that is wanted
        yield hosts[first]
        bits = (mask >> first + 1).to_bytes((mask.bit_length() - first) // 8 + 1, "little")
        marks, place = bits.translate(_IS_SET), -1
        while (place := marks.find(1, place + 1)) >= 0:
            for bit in _BITS_OF[bits[place]]:
                yield hosts[first + 1 + 8 * place + bit]

    def parts(self, slices: Allocation) -> tuple[Parts, Use]:
        """What these slices take from each host, the pool included, and in all."""
        if len(slices) == 1:
            only = slices[0]
            if not (only.gpus or only.consumed) and (host := self.named.get(only.node)):
                use: Use = ((CPUS, only.cpus),)
                if only.memory:
                    use += ((MEMORY, only.memory),)
                return [(host, use)], use
        parts: Parts = []
        total = [0] * len(self.capacity)
        for each in slices:
            use = self._use(each)
            for index, amount in use:
                if index < len(total):
                    total[index] += amount
            if host := self.named.get(each.node):
                if each.gpus:
                    host.widen(max(use)[0] + 1)
                parts.append((host, use))
        amounts = tuple([(index, amount) for index, amount in enumerate(total) if amount])
        if pooled := tuple([pair for pair in amounts if pair[0] > GPUS]):
            parts.append((self.pool, pooled))
        return parts, amounts

    def _use(self, held: Slice) -> Use:
        use = [(CPUS, held.cpus)]
        if held.memory:
            use.append((MEMORY, held.memory))
        if held.gpus:
            use.append((GPUS, sum(amount for _, amount in held.gpus)))
            use += [(len(self.capacity) + card, amount) for card, amount in held.gpus]
        if held.consumed:
            indexes = self.catalog.indexes
            use += [(indexes[name], amount) for name, amount in held.consumed if name in indexes]
        return tuple(use)

    def sync(self) -> None:
        """Index the hosts that have changed. Many changes to one host cost as much as one."""
        for host in self.touched:
            if host is self.pool:
                continue
            free, takes = host.free, host.open
            self.free_cpus += self.cpus.put(host, free[CPUS] if takes and free[CPUS] > 0 else 0)
            if (free[CPUS] >= host.capacity[CPUS]) != bool(self.idle & host.bit):
                self.idle ^= host.bit
            if host.capacity[MEMORY] or host in self.memory.of:
                self.memory.put(host, coarse(max(0, free[MEMORY])))
            if len(free) > len(self.capacity):
                self.gpus.put(host, max(0, free[GPUS]))
            if self._scores or self._adjusted or host.settings.thresholds:
                self._weigh(host)
            self._undrained[host] = None
        self.touched.clear()
        if self.most_memory:
            self.most_memory.clear()
        self.widest = self.cpus.order[-1] if self.free_cpus else 0

    def soonest_idle(self, mask: int) -> Iterator[Host]:
        """Hosts in the order in which their last job will reach its limit."""
        for host in self._undrained:
            if old := self._drain_of.get(host):
                del old[0][bisect_left(*old)]
            kind = host.hardware.cpus, len(host.hardware.gpus)
            drains = self._drains.setdefault(kind, [])
            if not old or old[0] is not drains:
                self._of_kind[kind] = self._of_kind.get(kind, 0) | host.bit
            entry = max([run.end for run in host.bookings], default=-INFINITY), host.index
            self._drain_of[host] = drains, entry
            insort(drains, entry)
        self._undrained.clear()
        entries = merge(*(self._drains[kind] for kind, of in self._of_kind.items() if of & mask))
        hosts, bits = self.hosts, mask.to_bytes(len(self.hosts) // 8 + 1, "little")
        return (hosts[index] for _, index in entries if bits[index >> 3] >> (index & 7) & 1)


def mask_of(hosts: Iterable[Host]) -> int:
    mask = 0
    for host in hosts:
        mask |= host.bit
    return mask
