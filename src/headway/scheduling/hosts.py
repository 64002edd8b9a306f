"""A node as the scheduler sees it, and what runs there. A set of hosts is an integer's bits."""

import re
from bisect import bisect_left, insort
from typing import TYPE_CHECKING

from headway.model.jobs import WHOLE_GPU, Allocation, Job
from headway.model.nodes import Hardware, Scalar
from headway.scheduling.amounts import UNBOUNDED, Use
from headway.scheduling.attributes import Catalog

if TYPE_CHECKING:
    from headway.scheduling.lanes import Kind
    from headway.scheduling.queues import Account, Queue

INFINITY = float("inf")


class Host:
    """The host named "" stands for the cluster: it has the consumables that belong to no node."""

    def __init__(self, name: str, index: int, catalog: Catalog) -> None:
        self.name = name
        self.index = index
        self.bit = 1 << index
        self.catalog = catalog
        self.settings = catalog.settings(name)
        self.hardware = Hardware(0)
        self.capacity = [0] * len(catalog.resources)
        self.free = self.capacity[:]  # below zero once it has shrunk, or space on it is claimed
        self.runs: dict[Run, Use] = {}
        self.changes = 0  # rises with each change of `free`, so that what was derived can be kept
        self.open = False
        self.user: str | None = None
        self.ends_at: float | None = None
        self.load: dict[str, Scalar] = {}  # as reported
        self.ceiling: dict[int, int] = {}  # the most that its load lets it offer
        self.score = 0.0  # by the load formula
        self._cards: dict[str, list[int]] = {}

    def equip(self, hardware: Hardware) -> None:
        self.hardware, self._cards = hardware, {}
        capacity = [hardware.cpus, hardware.memory, WHOLE_GPU * len(hardware.gpus)]
        totals = self.catalog.cluster
        for name in self.catalog.resources[len(capacity) :]:
            if not self.name:
                capacity.append(int(totals.get(name, UNBOUNDED)))
            else:
                capacity.append(int(self.settings.values.get(name, UNBOUNDED * (name in totals))))
        capacity += [WHOLE_GPU] * len(hardware.gpus)
        self.widen(len(capacity))
        capacity += [0] * (len(self.free) - len(capacity))
        self.free = [
            f + new - old for f, new, old in zip(self.free, capacity, self.capacity, strict=True)
        ]
        self.capacity = capacity
        self.changes += 1

    def widen(self, length: int) -> None:
        """A card that has gone keeps its place, since a job may still hold it."""
        missing = [0] * (length - len(self.free))
        self.free += missing
        self.capacity += missing

    def usable(self, vector: list[int]) -> list[int]:
        if self.ceiling:
            vector = vector[:]
            for place, most in self.ceiling.items():
                vector[place] = min(vector[place], most)
        return vector

    def cards(self, model: str) -> list[int]:
        """The places in its vector of the cards whose model has every word of `model`."""
        if model not in self._cards:
            if len(self._cards) > 64:
                self._cards.clear()
            declared = self.settings.values.get("gpu_model", "")
            self._cards[model] = [
                place
                for place, card in enumerate(self.hardware.gpus, len(self.catalog.resources))
                if _words(model) <= _words(f"{card.model} {declared}")
            ]
        return self._cards[model]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower()))


Parts = list[tuple[Host, Use]]


class Run:
    """Resources in use, or claimed for a job. It copies what the job's record may change."""

    __slots__ = (
        "accounts", "amounts", "end", "guess", "job", "kind", "leaf", "leaving", "parts", "serial",
        "slices", "start",
    )  # fmt: skip

    job: Job
    kind: "Kind"
    leaf: "Queue"
    accounts: "tuple[Account, ...]"
    slices: Allocation
    parts: Parts
    amounts: Use  # over all its hosts
    serial: int
    start: float
    end: float  # by its limit
    guess: float  # by its prediction
    leaving: bool  # preempted already, or only a claim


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
