"""`max_jobs`: how many jobs a class, a project, or a user in one of them may have unfinished."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from headway.model import indices
from headway.model.errors import Refused
from headway.model.jobs import Job, Shape
from headway.model.policy import Policy
from headway.model.text import counted
from headway.scheduling.site import terms


class Headcount:
    def __init__(self, policy: Policy, jobs: Iterable[Job]) -> None:
        self._policy = policy
        self._limits: dict[tuple[str, str, str], list[tuple[str, int]]] = {}
        self.counts: Counter[str] = Counter()  # by the title of the limit
        for job in jobs:
            self.add(job, 1)

    def under(self, policy: Policy) -> Self:
        """Under a policy that leaves the limits of the jobs counted so far as they are."""
        self._policy, self._limits = policy, {}
        return self

    def _of(self, user: str, shape: Shape) -> list[tuple[str, int]]:
        key = user, shape.project, shape.service_class
        if (found := self._limits.get(key)) is None:
            limits = (
                (each.title, each.quota.max_jobs) for each in terms.limits(self._policy, *key)
            )
            found = self._limits[key] = [(title, n) for title, n in limits if n is not None]
        return found

    def add(self, job: Job, sign: int) -> None:
        for title, _ in self._of(job.user, job.shape):
            self.counts[title] += sign * _size(job)

    def check(self, jobs: Iterable[Job], before: Iterable[Job] = ()) -> None:
        """Raises unless there is room for these jobs, in place of those `before`."""
        more: Counter[tuple[str, int]] = Counter()
        for sign, some in ((1, jobs), (-1, before)):
            for job in some:
                for limit in self._of(job.user, job.shape):
                    more[limit] += sign * _size(job)
        for (title, most), count in more.items():
            if count > 0 and self.counts[title] + count > most:
                raise Refused(
                    f"{title[0].upper()}{title[1:]} may have {counted(most, 'job')} waiting or "
                    f"running, has {self.counts[title]:,}, and this is {count:,} more.",
                    "Wait for some to end, or cancel some.",
                    "over-limit",
                )


def _size(job: Job) -> int:
    """An array stands for all its tasks until it ends."""
    return indices.count(job.array.indices) if job.array else int(job.array_id is None)


def for_policy(policy: Policy, jobs: Iterable[Job]) -> Headcount | None:
    """None if nothing is limited so."""
    quotas = [q for c in policy.classes.values() for q in (c, c.each_user, c.each_project)]
    quotas += [q for p in policy.projects.values() for q in (p, p.each_user, *p.users.values())]
    return Headcount(policy, jobs) if any(each.max_jobs is not None for each in quotas) else None
