"""Waiting jobs that a pass does not look at yet, because too many different ones wait.

A *family* is one user's jobs of one priority, queue, project and service class that suit the same
hosts, and differ only in their amounts and time limits. Once the scheduler has `MOST_CLASSES`, a
family keeps classes for its first few jobs and its oldest. The others cost no pass anything, and
move up in order as those start.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from headway.model.jobs import Job
from headway.scheduling.queues.packed import DuesByAge, JobsByRank
from headway.scheduling.queues.queue import JobClass, Ranked, age
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.request import CompiledRequest

MOST_CLASSES = 4096
_LEAST_DEPTH, _MOST_DEPTH = 3, 256


class Overflow:
    """A family's jobs that have no class."""

    __slots__ = ("_by_rank", "_elder", "_ranked", "by_age", "classes", "family", "owner", "work")

    def __init__(self, owner: tuple[str, str, int], family: Hashable) -> None:
        self.owner, self.family = owner, family  # the first is the queue, user and priority
        self.by_age = DuesByAge()
        self.classes: dict[JobClass, Ranked] = {}  # of the family's other jobs
        self.work = 0.0  # predicted CPU-seconds
        self._by_rank = JobsByRank()  # some of them have left
        self._ranked: list[Ranked] = []  # its classes, in order
        self._elder: JobClass | None = None  # the oldest, when that was last looked for

    @property
    def size(self) -> int:
        return self.by_age.size

    def __contains__(self, job: Job) -> bool:
        return self.by_age.get(job) is not None

    def adopt(self, job_class: JobClass) -> None:
        """Call this again whenever its rank has changed."""
        if job_class in self.classes:
            self.disown(job_class)
        self.classes[job_class] = job_class.ranked
        insort(self._ranked, job_class.ranked)

    def disown(self, job_class: JobClass) -> None:
        del self._ranked[bisect_left(self._ranked, self.classes.pop(job_class))]

    def put(self, job: Job, rank: float, due: float, work: float) -> None:
        self.by_age.add(due, job)
        self._by_rank.add(rank, job)
        self.work += work

    def take(self, job: Job) -> tuple[float, float]:
        """Gives when it is due, and its work, which is the average, since no job's is kept."""
        work = self.work / self.size
        due = self.by_age.pop(job)
        self.work -= work
        if self._by_rank.size > 2 * self.size:
            entries, self._by_rank = self._by_rank, JobsByRank()
            for rank, each in entries:
                if self.by_age.has_record(each):
                    self._by_rank.add(rank, each)
        return due, work

    def due_for_classes(self, depth: int) -> Iterator[Job]:
        """Those among the family's first `depth`, and its oldest. The caller moves each in turn."""
        for _ in range(2 * depth):  # many may join one class
            if not self.size:
                return
            rank, job = self._by_rank.first()
            while not self.by_age.has_record(job):
                self._by_rank.drop_first()
                rank, job = self._by_rank.first()
            if len(self._ranked) >= depth and self._ranked[depth - 1][1:3] < (rank, job.id):
                break
            self._by_rank.drop_first()
            yield job
        if self.size and not self._has_older_class(oldest := self.by_age.first()[1]):
            yield oldest

    def _has_older_class(self, job: Job) -> bool:
        if not (self._elder and self._elder in self.classes and age(self._elder.head) <= age(job)):
            self._elder = min(self.classes, key=lambda each: age(each.head), default=None)
        return self._elder is not None and age(self._elder.head) <= age(job)

    def surplus(self, depth: int) -> list[JobClass]:
        """The classes of one job that are neither among the first nor the oldest, nor booked."""
        if len(self.classes) <= depth + 1:
            return []
        oldest = min(self.classes, key=lambda each: age(each.head))
        return [
            each
            for *_, each in self._ranked[depth:]
            if each.size == 1 and each is not oldest and not (each.booking or each.claims)
            if not (each.head.array or each.head.choices or each.key[-1])
        ]


def depth(families: int) -> int:
    """How many classes each family keeps, when so many have an overflow."""
    return min(max(MOST_CLASSES // families, _LEAST_DEPTH), _MOST_DEPTH)


def family_of(request: CompiledRequest, inventory: Inventory) -> Hashable:
    if request.family is None:
        shape = request.shape
        request.family = _shared(
            replace(shape, cpus=0, needs=(), procs=1, nodes=None),
            *[need.name for need in shape.needs],
            request.wanted.bit_length(),
            inventory.size_class(request.node_cpus, request.on_node),
        )
    return request.family


@lru_cache(maxsize=256)
def _shared(*family: Hashable) -> Hashable:
    return family
