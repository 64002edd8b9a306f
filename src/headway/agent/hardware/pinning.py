"""Which CPUs a job is pinned to."""

import os
import zlib
from collections.abc import Sequence
from itertools import zip_longest

from headway.agent import identity
from headway.agent.hardware import topology
from headway.model.errors import HeadwayError
from headway.protocol.home import Home


def node_cpus(home: Home, node: identity.Identity) -> tuple[int, ...]:
    """This node's share of the host's CPUs, or none if its jobs are not to be pinned."""
    allowed = sorted(os.sched_getaffinity(0))
    sizes = {}
    for name in home.node_names():
        try:
            declared = identity.load(home.node(name)).cpus
        except HeadwayError:
            continue
        sizes[name] = len(allowed) if declared is None else declared
    if not node.pin or node.name not in sizes or sum(sizes.values()) > len(allowed):
        return ()
    # Clusters that share a machine know nothing of each other, and must not all begin at CPU 0.
    turn = zlib.crc32(os.fsencode(home.path)) % len(allowed)
    allowed = allowed[turn:] + allowed[:turn]
    first = sum(list(sizes.values())[: list(sizes).index(node.name)])
    return tuple(allowed[first : first + sizes[node.name]])


def _best_first(
    cores: list[list[int]], count: int, near: Sequence[int], spread: bool
) -> list[list[int]]:
    """Those by the job's cards; or else those of the fullest domain that has room for all."""
    groups: dict[int, list[list[int]]] = {}
    for core in cores:
        unit = topology.socket_of(core[0]) if spread else topology.domain_of(core[0])
        groups.setdefault(unit, []).append(core)
    first = [
        groups.pop(unit) for unit in dict.fromkeys(groups if spread else near) if unit in groups
    ]

    def fit(group: list[list[int]]) -> tuple[bool, int]:
        size = sum(map(len, group))
        return size < count, size if size >= count else -size

    in_turn = [core for lap in zip_longest(*first) for core in lap if core]
    return in_turn + [core for group in sorted(groups.values(), key=fit) for core in group]


class CpuPool:
    """The node's CPUs, with how many jobs are pinned to each."""

    def __init__(self, cpus: tuple[int, ...]) -> None:
        self._all = cpus
        self._holders = dict.fromkeys(cpus, 0)
        self._is_divided = len(set(map(topology.domain_of, cpus))) > 1

    def take(
        self, count: int, whole_cores: bool = False, near: Sequence[int] = (), spread: bool = False
    ) -> tuple[int, ...]:
        """Free CPUs; or all of the node's, to share, if there are too few.

        `near` are the NUMA domains of the job's cards. With `spread`, all sockets give alike.
        """
        free = [cpu for cpu, holders in self._holders.items() if not holders]
        if not 0 < count <= len(free):
            return self.hold(self._all)
        if whole_cores or near or spread or (count > 1 and self._is_divided):
            cores = (
                topology.by_core(free) if whole_cores else topology.grouped(free, topology.core_of)
            )
            free = [cpu for core in _best_first(cores, count, near, spread) for cpu in core]
            # Neighbours then go to the same rank.
            return self.hold(tuple(sorted(free[:count], key=topology.domain_of)))
        return self.hold(tuple(free[:count]))

    def hold(self, cpus: tuple[int, ...]) -> tuple[int, ...]:
        for cpu in cpus:
            if cpu in self._holders:
                self._holders[cpu] += 1
        return cpus

    def release(self, cpus: tuple[int, ...]) -> None:
        for cpu in cpus:
            if cpu in self._holders:
                self._holders[cpu] -= 1
