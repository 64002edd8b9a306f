"""The indexes that make a dependency cost the same however many jobs there are."""

from bisect import bisect_left
from collections.abc import Mapping

from headway.model.jobs import Dependency, Job

EACH_TASK = -1  # in place of an index, for a dependency that goes task by task
FEW = 32  # dependencies of one job, for which a tuple serves


def key_of(dependency: Dependency) -> int | None:
    return EACH_TASK if dependency.kind == "same-index" else dependency.index


class Watchers(dict[int, dict[int | None, dict[int, tuple[Dependency, ...]]]]):
    """`watchers[job][index]` has the live jobs that depend on that job, or that task, and how.

    A dependency that has been met stays here, since a requeue can undo that.
    """

    def __init__(self) -> None:
        # What is still unmet, of jobs that wait for many. Their records lag behind, since to write
        # one for each end would cost the square of their number. A restart looks up the rest.
        self._unmet: dict[int, set[Dependency]] = {}
        self.namesakes = Namesakes()
        self.postponed: dict[int, None] = {}  # singletons, until all jobs have been loaded

    def add(self, job: Job) -> None:
        for each in job.after + job.settled:
            by_id = self.setdefault(each.job, {}).setdefault(key_of(each), {})
            if each not in (known := by_id.get(job.id, ())):
                by_id[job.id] = (*known, each)
        if len(job.after) > FEW:
            self._unmet[job.id] = set(job.after)

    def remove(self, job: Job) -> None:
        self.catch_up(job)
        self._unmet.pop(job.id, None)
        for watched, key in {(each.job, key_of(each)) for each in job.after + job.settled}:
            by_key = self[watched]
            del by_key[key][job.id]
            if not by_key[key]:
                del by_key[key]
            if not by_key:
                del self[watched]

    def awaits(self, job: Job, dependency: Dependency) -> bool:
        return dependency in self._unmet.get(job.id, job.after)

    def unmet(self, job: Job) -> tuple[Dependency, ...]:
        if (unmet := self._unmet.get(job.id)) is None:
            return job.after
        return tuple([each for each in job.after if each in unmet])

    def settle(self, job: Job, done: tuple[Dependency, ...]) -> bool:
        """True if that has changed the job's record."""
        if (unmet := self._unmet.get(job.id)) is None:
            job.after = tuple([each for each in job.after if each not in done])
            job.settled += done
            return True
        unmet.difference_update(done)
        return (len(unmet) <= max(FEW, len(job.after) // 2)) and self.catch_up(job)

    def catch_up(self, job: Job) -> bool:
        """Bring the job's record up to date. True if it was not."""
        if (unmet := self._unmet.get(job.id)) is None or len(unmet) == len(job.after):
            return False
        job.settled += tuple([each for each in job.after if each not in unmet])
        job.after = self.unmet(job)
        return True

    def lagging(self) -> list[int]:
        return list(self._unmet)


class Namesakes:
    """Jobs by user and name. It is filled only when a singleton asks, so others pay nothing."""

    def __init__(self) -> None:
        self._ids: dict[tuple[str, str], list[int]] = {}  # sorted; some have ended
        self._size = self._reached = 0

    def add(self, job: Job) -> None:
        """For a job that has come back with its old id. New ones are found."""
        if job.array_id is None and job.id <= self._reached:
            ids = self._ids.setdefault((job.user, job.name), [])
            if ids[(place := bisect_left(ids, job.id)) : place + 1] != [job.id]:
                ids.insert(place, job.id)
                self._size += 1

    def latest_before(self, job: Job, jobs: Mapping[int, Job], last: int) -> int:
        """The latest earlier one among `jobs`, or 0. `last` is the highest id so far."""
        new = range(self._reached + 1, last + 1)
        self._reached = last
        if self._size + len(new) > 2 * len(jobs):
            self._ids, self._size = {}, 0
            for number in sorted(jobs):
                self.add(jobs[number])
        else:
            for number in filter(jobs.__contains__, new):
                self.add(jobs[number])
        ids = self._ids.get((job.user, job.name), [])
        end = start = bisect_left(ids, job.array_id or job.id)
        while start and ((other := jobs.get(ids[start - 1])) is None or other.name != job.name):
            start -= 1
        del ids[start:end]
        self._size -= end - start
        return ids[start - 1] if start else 0
