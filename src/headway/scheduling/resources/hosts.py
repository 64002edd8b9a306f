"""A node as the scheduler sees it, and what is booked there.

A set of hosts is a *mask*: an integer with one bit for each host.
"""

import re

from headway.model.jobs import DISK, WHOLE_GPU, Allocation
from headway.model.nodes import Hardware, Scalar
from headway.scheduling.resources.amounts import CPUS, MEMORY, UNBOUNDED, Use
from headway.scheduling.resources.attributes import Catalog

INFINITY = float("inf")


class Host:
    """One node's capacity, and what is free on it.

    The host named "" is the *pool*: it has the consumables that belong to no node.
    """

    def __init__(self, name: str, index: int, catalog: Catalog) -> None:
        self.name = name
        self.index = index
        self.bit = 1 << index
        self.catalog = catalog
        self.settings = catalog.settings(name)
        self.hardware = Hardware(0)
        self.memory_per_cpu = 0  # in whole MiB
        self.capacity = [0] * len(catalog.resources)
        self.free = self.capacity[:]  # below zero once it has shrunk, or space on it is claimed
        self.bookings: dict[Booking, Use] = {}  # those in force, which `free` allows for
        self.changes = 0  # rises with each change of `free`, so that what was derived can be kept
        self.open = False
        self.user: str | None = None
        self.ends_at: float | None = None
        self.load: dict[str, Scalar] = {}  # as reported
        self.ceiling: dict[int, int] = {}  # the most that its load lets it offer
        self.score = 0.0  # by the load formula
        self._cards: dict[str, list[int]] = {}

    @property
    def free_cpus(self) -> int:
        return self.free[CPUS]

    @property
    def free_memory(self) -> int:
        return self.free[MEMORY]

    def equip(self, hardware: Hardware) -> None:
        self.hardware, self._cards = hardware, {}
        self.memory_per_cpu = hardware.memory // hardware.cpus >> 20 << 20 if hardware.cpus else 0
        capacity = [hardware.cpus, hardware.memory, WHOLE_GPU * len(hardware.gpus)]
        totals = self.catalog.cluster
        for name in self.catalog.resources[len(capacity) :]:
            if not self.name:
                capacity.append(int(totals.get(name, UNBOUNDED)))
            else:
                usual = UNBOUNDED if name in totals else hardware.disk * (name == DISK)
                capacity.append(int(self.settings.values.get(name, usual)))
        capacity += [WHOLE_GPU] * len(hardware.gpus)
        self.widen(len(capacity))
        capacity += [0] * (len(self.free) - len(capacity))
        self.free = [
            f + new - old for f, new, old in zip(self.free, capacity, self.capacity, strict=True)
        ]
        self.capacity = capacity
        self.changes += 1

    def widen(self, length: int) -> None:
        """A card that has gone keeps its index, since a job may still hold it."""
        missing = [0] * (length - len(self.free))
        self.free += missing
        self.capacity += missing

    def usable(self, vector: list[int]) -> list[int]:
        if self.ceiling:
            vector = vector[:]
            for index, most in self.ceiling.items():
                vector[index] = min(vector[index], most)
        return vector

    def cards(self, model: str) -> list[int]:
        """The indexes in its vector of the cards whose model has every word of `model`."""
        if model not in self._cards:
            if len(self._cards) > 64:
                self._cards.clear()
            declared = self.settings.values.get("gpu_model", "")
            self._cards[model] = [
                index
                for index, card in enumerate(self.hardware.gpus, len(self.catalog.resources))
                if _words(model) <= _words(f"{card.model} {declared}")
            ]
        return self._cards[model]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower()))


Parts = list[tuple[Host, Use]]  # what is taken from each host


class Booking:
    """Resources on named hosts, from one time to another.

    A running job is one, and so are the room that backfill or preemption keeps for a waiting job,
    and a reservation.
    """

    __slots__ = ("end", "parts", "serial", "slices", "start")

    def __init__(self, start: float, end: float, slices: Allocation, parts: Parts) -> None:
        self.start = start
        self.end = end  # by the time limit; infinite if there is none
        self.slices = slices
        self.parts = parts
        self.serial = 0  # of two that are in force, the later one has the higher
