"""Waiting jobs that a pass does not look at yet, because too many different ones wait.

A *family* is one user's jobs of one priority, queue, project and service class that suit the same
hosts, and differ only in their amounts and time limits. Once the scheduler has `MOST_CLASSES`, a
family keeps classes for its first few jobs and its oldest. The others cost no pass anything, and
move up in order as those start.
"""

from bisect import insort
from collections.abc import Hashable, Iterator
from heapq import heapify, heappop, heappush

from msgspec import Struct
from msgspec.structs import replace

from headway.model.jobs import Job
from headway.scheduling.queues.queue import JobClass, JobsByAge, age
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.request import CompiledRequest

MOST_CLASSES = 4096
_LEAST_DEPTH, _MOST_DEPTH = 3, 256


class Deferred(Struct, order=True, gc=False):
    rank: float
    id: int
    job: Job


class Overflow(JobsByAge):
    """A family's jobs that have no class."""

    __slots__ = ("_by_rank", "classes", "family", "owner", "size", "work")

    def __init__(self, owner: tuple[str, str, int], family: Hashable) -> None:
        self.owner, self.family = owner, family  # the first is the queue, user and priority
        self.blocks = []
        self.classes: dict[JobClass, None] = {}  # of the family's other jobs
        self.size = 0
        self.work = 0.0  # predicted CPU-seconds
        self._by_rank: list[Deferred] = []  # a heap; some of them have left

    def put(self, job: Job, rank: float, work: float) -> None:
        if self.blocks:
            self.add(job)
        else:
            self.blocks.append([job])
        heappush(self._by_rank, Deferred(rank, job.id, job))
        self.size += 1
        self.work += work

    def take(self, job: Job) -> float:
        """Gives the work that leaves with it, which is the average, since no job's is kept."""
        self.remove(job)
        work = self.work / self.size
        self.size -= 1
        self.work -= work
        if len(self._by_rank) > 2 * self.size:
            self._by_rank = [each for each in self._by_rank if each.job in self]
            heapify(self._by_rank)
        return work

    def due_for_classes(self, depth: int) -> Iterator[Job]:
        """Those among the family's first `depth`, and its oldest. The caller moves each in turn."""
        ranks = sorted([each.ranked[1:3] for each in self.classes]) if self.size else []
        for _ in range(2 * depth):  # many may join one class
            if not self.size:
                return
            while self._by_rank[0].job not in self:
                heappop(self._by_rank)
            first, before = self._by_rank[0], len(self.classes)
            if len(ranks) >= depth and ranks[depth - 1] < (first.rank, first.id):
                break
            yield heappop(self._by_rank).job
            if len(self.classes) > before:
                insort(ranks, next(reversed(self.classes)).ranked[1:3])
        if self.size:
            oldest = self.blocks[0][0]
            if all(age(oldest) < age(each.head) for each in self.classes):
                yield oldest

    def surplus(self, depth: int) -> list[JobClass]:
        """The classes of one job that are neither among the first nor the oldest, nor booked."""
        if len(self.classes) <= depth + 1:
            return []
        oldest = min(self.classes, key=lambda each: age(each.head))
        return [
            each
            for *_, each in sorted([each.ranked for each in self.classes])[depth:]
            if each.size == 1 and each is not oldest and not (each.booking or each.claims)
            if not (each.head.array or each.head.choices or each.key[-1])
        ]


def depth(families: int) -> int:
    """How many classes each family keeps, when so many have an overflow."""
    return min(max(MOST_CLASSES // families, _LEAST_DEPTH), _MOST_DEPTH)


def family_of(request: CompiledRequest, inventory: Inventory) -> Hashable:
    if request.family is None:
        shape = request.shape
        request.family = (
            replace(shape, cpus=0, needs=(), procs=1, nodes=None),
            *(need.name for need in shape.needs),
            request.wanted.bit_length(),
            inventory.size_class(request.node_cpus, request.on_node),
        )
    return request.family
