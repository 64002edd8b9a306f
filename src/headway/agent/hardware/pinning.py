"""Which CPUs a job is pinned to."""

import os
import zlib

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


class CpuPool:
    """The node's CPUs, with how many jobs are pinned to each."""

    def __init__(self, cpus: tuple[int, ...]) -> None:
        self._all = cpus
        self._holders = dict.fromkeys(cpus, 0)

    def take(self, count: int, whole_cores: bool = False) -> tuple[int, ...]:
        """Free CPUs; or all of the node's, to share, if there are too few."""
        free = [cpu for cpu, holders in self._holders.items() if not holders]
        if whole_cores:
            free = [cpu for core in topology.by_core(free) for cpu in core]
        return self.hold(tuple(free[:count]) if 0 < count <= len(free) else self._all)

    def hold(self, cpus: tuple[int, ...]) -> tuple[int, ...]:
        for cpu in cpus:
            if cpu in self._holders:
                self._holders[cpu] += 1
        return cpus

    def release(self, cpus: tuple[int, ...]) -> None:
        for cpu in cpus:
            if cpu in self._holders:
                self._holders[cpu] -= 1
