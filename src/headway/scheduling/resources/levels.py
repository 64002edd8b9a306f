"""An index of hosts by how much of a resource they have free."""

from bisect import bisect_left, insort

from headway.scheduling.resources.hosts import Host


class Levels:
    """Hosts by how much of something they have. Those with none are left out."""

    def __init__(self) -> None:
        self.masks: dict[int, int] = {}
        self.order: list[int] = []
        self.of: dict[Host, int] = {}

    def put(self, host: Host, level: int) -> int:
        """Gives the rise."""
        old = self.of.get(host, 0)
        if level != old:
            masks = self.masks
            if old:
                if rest := masks[old] ^ host.bit:
                    masks[old] = rest
                else:
                    del masks[old]
                    del self.order[bisect_left(self.order, old)]
            if level in masks:
                masks[level] |= host.bit
            elif level:
                masks[level] = host.bit
                insort(self.order, level)
            self.of[host] = level
        return level - old

    def from_level(self, least: int) -> list[int]:
        return self.order[bisect_left(self.order, least) :]

    def at_least(self, least: int) -> int:
        mask = 0
        for level in self.from_level(least):
            mask |= self.masks[level]
        return mask


class MostMemory(dict[tuple[int, int], int]):
    """By CPUs and GPUs: no host with so many free has more memory free than this. -1 if none has.

    It is worked out on demand, and must be cleared when the levels change.
    """

    def __init__(self, cpus: Levels, memory: Levels, gpus: Levels) -> None:
        self._cpus, self._memory, self._gpus = cpus, memory, gpus

    def __missing__(self, size: tuple[int, int]) -> int:
        hosts = self._cpus.at_least(size[0])
        if size[1] and hosts:
            hosts &= self._gpus.at_least(coarse(size[1]))
        most = 0 if hosts else -1
        for level in reversed(self._memory.order) if hosts else ():
            if self._memory.masks[level] & hosts:
                most = level + level // 8  # what `coarse` has dropped is less
                break
        self[size] = most
        return most


def coarse(amount: int, bits: int = 4) -> int:
    """Rounded down to so many significant bits, so that sizes fall into few levels."""
    dropped = max(0, amount.bit_length() - bits)
    return amount >> dropped << dropped
