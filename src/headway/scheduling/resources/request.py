"""A shape worked out for placement: what it takes from a host, and how much of it a host holds."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, Self

from msgspec.structs import replace

from headway.model.jobs import ALL_CPUS, WHOLE_GPU, Allocation, Need, Shape, Slice
from headway.model.policy import SchedulerConfig
from headway.scheduling.resources import layout
from headway.scheduling.resources.amounts import CPUS, GPUS, MEMORY, UNBOUNDED, Use
from headway.scheduling.resources.hosts import Host
from headway.scheduling.resources.levels import coarse

Offer = tuple[Host, list[int]]  # a host, and what may be taken from it


class _Need(NamedTuple):
    resource: int  # its index in a vector
    name: str
    amount: int
    # process, node, host-cpu (for each CPU that the host has), main (once, on the main node),
    # or spread (once, divided among the nodes as the processes are)
    per: str


class CompiledRequest:
    """A job's shape as amounts to take from hosts.

    Shapes that differ only in their time limit share one, so a pass can refuse them all at once.
    """

    __slots__ = (
        "admitted", "but_memory",
        "compact",
        "cpus",
        "elastic",
        "entry",
        "family",
        "floor",
        "known",
        "least",
        "limits",
        "mask",
        "most",
        "needs",
        "node_cpus",
        "node_memory",
        "node_procs",
        "node_size",
        "nodes",
        "on_node",
        "parts",
        "pooled",
        "possible",
        "predictions",
        "procs",
        "shape",
        "shares_memory",
        "simple",
        "special",
        "total_cpus",
        "user",
        "version",
        "whole",
    )  # fmt: skip

    def __init__(
        self, shape: Shape, user: str, indexes: dict[str, int], config: SchedulerConfig
    ) -> None:
        self.shape = shape
        self.user = user  # empty unless this user has hosts of their own
        self.cpus = max(shape.cpus, 1)  # per process
        self.whole = config.whole_nodes or shape.exclusive or shape.cpus == ALL_CPUS
        self.nodes = layout.fewest_nodes(shape)
        self.procs = max(shape.procs, (self.nodes or 1) * (shape.procs_per_node or 1))
        self.most = max(self.procs, layout.most_procs(shape))
        self.total_cpus = self.procs * self.cpus
        widest = max(self.nodes or self.procs, shape.max_nodes or 0)
        self.node_procs = shape.procs_per_node or self.procs // widest or 1  # the least on a node
        self.node_cpus = self.node_procs * self.cpus
        self.known = all(need.name in indexes for need in shape.needs)  # unless one was dropped
        self.needs = [
            self._need(need, indexes[need.name])
            for need in shape.needs
            if need.amount and need.name in indexes
        ]
        # It asks for no memory, and gets the same part of each host's as it has of its CPUs.
        self.shares_memory = bool(config.book_memory and not shape.parts) and MEMORY not in (
            need.resource for need in self.needs
        )
        self.on_node = self.on(self.node_procs)
        least = dict(self.on_node)
        self.node_memory, self.node_size = (
            least.get(MEMORY, 0),
            (self.node_cpus, least.get(GPUS, 0)),
        )
        self.least: Use = (
            (CPUS, self.total_cpus),
            *((need.resource, self._in_all(need)) for need in self.needs),
        )
        # Then `placement.arrangements` lays it out, and the figures here are only lower bounds.
        self.special = bool(shape.parts or shape.alike or shape.contiguous)
        self.parts: tuple[CompiledRequest, ...] = ()
        if shape.parts:
            self.parts = tuple(CompiledRequest(each, user, indexes, config) for each in shape.parts)
            totals: dict[int, int] = {}
            for index, amount in (pair for part in self.parts for pair in part.least):
                totals[index] = totals.get(index, 0) + amount
            self.least = tuple(totals.items())
        self.pooled: Use = tuple(pair for pair in self.least if pair[0] > GPUS)
        # Whether one host that has room for everything is what it wants most.
        self.compact = not (shape.include or self.special) and (
            self.most == 1
            or (self.nodes is None and shape.spread == "pack")
            or (shape.nodes == 1 and not shape.max_nodes)
        )
        self.simple = (
            self.compact
            and self.most == self.procs
            and not (self.needs or self.whole or self.shares_memory)
        )

        # Whether what it takes in all depends on the hosts that it gets.
        self.elastic = (
            self.whole
            or self.shares_memory
            or self.special
            or self.most > self.procs
            or any(need.per == "node" for need in self.needs)
        )

        self.admitted: tuple[int, Allocation] = -1, ()  # the hosts' version, and where it fitted
        self.version = -1  # of the hosts, when the next two were worked out
        self.mask = 0  # the hosts that could take it, if they had room
        self.possible: dict[int, bool] = {}  # whether it fits on these hosts once they are empty
        self.family: Hashable = None  # these two once they have been asked for
        self.but_memory: Shape | None = None
        # The same with its memory rounded down, if that differs. If the floor cannot start, no
        # request above it can, so a pass need not try thousands that differ by a few megabytes.
        self.floor: CompiledRequest | None = None
        self.limits: list[float] = []  # of the waiting classes whose floor it is, sorted
        self.predictions: list[float] = []  # likewise
        self.entry: tuple[int, int, CompiledRequest] | None = None  # among the requests that wait

    def _need(self, need: Need, index: int) -> _Need:
        amount, per = need.amount, str(need.per)
        if per == "cpu" and self.shape.cpus == ALL_CPUS:
            per = "host-cpu"
        elif per == "cpu":
            amount, per = amount * self.cpus, "process"
        elif per == "job":
            divisible = index == MEMORY or (index == GPUS and amount >= WHOLE_GPU)
            per = "spread" if divisible else "main"
        return _Need(index, need.name, _cards(amount) if index == GPUS else amount, per)

    def on(self, procs: int) -> list[tuple[int, int]]:
        """The least that so many processes take from one node, apart from CPUs."""
        return [(need.resource, self._least(need, procs)) for need in self.needs]

    def _least(self, need: _Need, procs: int) -> int:
        if need.per == "spread":
            return need.amount * procs // self.most
        return need.amount * (procs if need.per in ("process", "host-cpu") else 1)

    def _in_all(self, need: _Need) -> int:
        times = {"process": self.procs, "host-cpu": self.procs, "node": self.nodes or 1}
        return need.amount * times.get(need.per, 1)

    def competes_with(self, other: Self) -> bool:
        """Whether they need the same consumable of the cluster."""
        return not dict(self.pooled).keys().isdisjoint(dict(other.pooled))

    def room(self, host: Host, free: list[int]) -> int:
        """How many of its processes fit in `free`."""
        if free[CPUS] <= 0 or (self.whole and free[CPUS] < host.capacity[CPUS]):
            return 0
        room = free[CPUS] // self.cpus
        if self.shares_memory and (each := host.memory_per_cpu):
            if self.whole and free[MEMORY] < each * host.capacity[CPUS]:
                return 0
            room = min(room, free[MEMORY] // (each * self.cpus))
        for index, _, amount, per in self.needs:
            if per == "host-cpu":
                amount *= host.capacity[CPUS]
            have = free[index]
            if index == GPUS:
                amount = _cards(amount)
                unit = min(amount, WHOLE_GPU)
                cards = host.cards(self.shape.gpu_model)
                have = unit * sum(free[card] // unit for card in cards if free[card] > 0)
            if per == "process":
                room = min(room, have // amount)
            elif have < amount:
                room = min(room, have * self.procs // amount) if per == "spread" else 0
        return max(room, 0)

    def worth(self, host: Host, free: list[int]) -> int:
        """No layout exists until this adds up to `wanted` over the hosts."""
        room = self.room(host, free)
        return room if self.nodes is None else room >= self.node_procs

    @property
    def wanted(self) -> int:
        return self.nodes or self.procs

    def arrange(
        self, offers: Iterable[Offer], most: int = UNBOUNDED, strict: bool = False
    ) -> Allocation | None:
        """`offers` come best first, beginning with those that it must include."""
        rooms = ((offer, self.room(*offer)) for offer in offers)
        chosen = layout.split(self.shape, rooms, min(most, self.most), strict)
        return self.cut_all(chosen) if chosen else None

    def cut_all(self, chosen: list[tuple[Offer, int]]) -> Allocation:
        total, before, slices = sum(procs for _, procs in chosen), 0, []
        for (host, free), procs in chosen:
            slices.append(self._cut(host, free, procs, before, total))
            before += procs
        return tuple(slices)

    def _cut(self, host: Host, free: list[int], procs: int, before: int, total: int) -> Slice:
        """The slice for `procs` processes that come after `before` others, of `total`."""
        cpus = host.capacity[CPUS] if self.whole else procs * self.cpus
        memory, consumed = cpus * host.memory_per_cpu if self.shares_memory else 0, []
        gpus: tuple[tuple[int, int], ...] = ()
        for index, name, amount, per in self.needs:
            times = procs if per == "process" else int(per != "main" or not before)
            if per == "host-cpu":
                amount *= host.capacity[CPUS]
            elif per == "spread":
                unit = WHOLE_GPU if index == GPUS else 1
                units = amount // unit
                amount = unit * (-units * before // total - -units * (before + procs) // total)
            if index == MEMORY:
                memory = amount * times
            elif index == GPUS and amount:
                gpus = self._pick_cards(host, free, _cards(amount), times)
            elif amount * times:
                consumed.append((name, amount * times))
        return Slice(host.name, procs, cpus, memory, gpus, tuple(consumed))

    def _pick_cards(
        self, host: Host, free: list[int], amount: int, times: int
    ) -> tuple[tuple[int, int], ...]:
        """Fractions go to the fullest card that has room, which keeps whole cards free."""
        unit = min(amount, WHOLE_GPU)
        left, picked = times * amount // unit, []
        for index in sorted(host.cards(self.shape.gpu_model), key=free.__getitem__):
            if (units := min(left, free[index] // unit)) > 0:
                picked.append((index - len(host.catalog.resources), units * unit))
                left -= units
        return tuple(sorted(picked))


class UserRequest:
    """One user's jobs of one shape, time limit included. Runtimes are predicted for each."""

    __slots__ = ("compiled", "keys", "lift", "limit", "shape", "user")

    def __init__(
        self,
        user: str,
        shape: Shape,
        compiled: CompiledRequest,
        limit: float,
        keys: tuple[str, str],
    ) -> None:
        self.user = user
        self.shape = shape
        self.compiled = compiled
        self.limit = limit  # padded; infinite if there is none
        self.keys = keys  # of its history in the predictor
        self.lift = 0  # what its service class and partition add to a job's priority


def floor_of(shape: Shape) -> Shape:
    """With its memory rounded down to two significant bits."""
    for index, need in enumerate(needs := shape.needs):
        if need.name == "memory" and (amount := coarse(need.amount, 2)) != need.amount:
            less = Need(need.name, amount, need.per)
            return replace(shape, needs=(*needs[:index], less, *needs[index + 1 :]))
    return shape


def _cards(amount: int) -> int:
    """More than one GPU is whole cards."""
    return amount if amount < WHOLE_GPU else -(-amount // WHOLE_GPU) * WHOLE_GPU
