"""Sorted jobs with a number for each, at 16 bytes a job, since a million may wait."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

from headway.model.jobs import Job
from headway.scheduling.queues.queue import age

_BLOCK = 512
_id = attrgetter("id")


class _Packed:
    """They are cut up into blocks, so that any is cheap to add or remove."""

    __slots__ = ("_firsts", "_jobs", "_numbers", "size")

    def __init__(self) -> None:
        self.size = 0
        self._firsts: list[tuple[float, int]] = []  # where each block begins, from the second on
        self._numbers = [array("d")]
        self._jobs: list[list[Job]] = [[]]

    def __iter__(self) -> Iterator[tuple[float, Job]]:
        return zip(chain(*self._numbers), chain(*self._jobs), strict=True)

    def first(self) -> tuple[float, Job]:
        return self._numbers[0][0], self._jobs[0][0]

    def _key(self, number: float, job: Job) -> tuple[float, int]:
        raise NotImplementedError

    def _insert(self, block: int, place: int, number: float, job: Job) -> None:
        numbers, jobs = self._numbers[block], self._jobs[block]
        numbers.insert(place, number)
        jobs.insert(place, job)
        self.size += 1
        if len(jobs) >= 2 * _BLOCK:
            self._firsts.insert(block, self._key(numbers[_BLOCK], jobs[_BLOCK]))
            self._numbers[block : block + 1] = numbers[:_BLOCK], numbers[_BLOCK:]
            self._jobs[block : block + 1] = jobs[:_BLOCK], jobs[_BLOCK:]

    def _pop(self, block: int, place: int) -> float:
        del self._jobs[block][place]
        number = self._numbers[block].pop(place)
        self.size -= 1
        if self._firsts and not self._jobs[block]:
            del self._firsts[max(0, block - 1)], self._numbers[block], self._jobs[block]
        return number


class JobsByRank(_Packed):
    __slots__ = ()

    def _key(self, number: float, job: Job) -> tuple[float, int]:
        return number, job.id

    def add(self, rank: float, job: Job) -> None:
        block = bisect_right(self._firsts, (rank, job.id))
        ranks = self._numbers[block]
        equals = bisect_left(ranks, rank), bisect_right(ranks, rank)
        self._insert(block, bisect_right(self._jobs[block], job.id, *equals, key=_id), rank, job)

    def drop_first(self) -> None:
        self._pop(0, 0)


class DuesByAge(_Packed):
    """When each job is overdue, the oldest job first."""

    __slots__ = ()

    def _key(self, number: float, job: Job) -> tuple[float, int]:
        return job.submitted_at, job.id

    def _find(self, job: Job) -> tuple[int, int]:
        block = bisect_right(self._firsts, key := age(job))
        return block, bisect_left(self._jobs[block], key, key=age)

    def get(self, job: Job) -> float | None:
        block, place = self._find(job)
        jobs = self._jobs[block]
        is_here = place < len(jobs) and jobs[place].id == job.id
        return self._numbers[block][place] if is_here else None

    def has_record(self, job: Job) -> bool:
        """This very one: a job that has ended comes back from the store as another."""
        block, place = self._find(job)
        jobs = self._jobs[block]
        return place < len(jobs) and jobs[place] is job

    def add(self, due: float, job: Job) -> None:
        self._insert(*self._find(job), due, job)

    def pop(self, job: Job) -> float:
        return self._pop(*self._find(job))
