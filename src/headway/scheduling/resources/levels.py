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


def coarse(amount: int) -> int:
    """Rounded down to four significant bits, so that sizes fall into few levels."""
    dropped = max(0, amount.bit_length() - 4)
    return amount >> dropped << dropped
