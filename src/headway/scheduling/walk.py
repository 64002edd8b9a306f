"""Every waiting job in serving order, as if each started in turn. Nothing is changed."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import repeat

from headway.model.jobs import Job
from headway.scheduling.amounts import Use, add
from headway.scheduling.core import Core
from headway.scheduling.lanes import Lane
from headway.scheduling.queues import Account, Queue
from headway.scheduling.shares import Key

_OVERDUE_TRIED = 8  # lanes of one leaf


def jumpers(core: Core, now: float) -> list[Lane]:
    """The overdue lanes that go before all others, longest overdue first."""
    only = core.tree.only_leaf()
    if core.backlog.order or (only and only.order == "fifo"):
        return []
    leaves = (leaf for leaf in core.backlog.overdue if core.tree.may_jump(leaf, now))
    return [
        due[-1] for due in sorted(due for leaf in leaves for due in leaf.overdue[:_OVERDUE_TRIED])
    ]


class Walk:
    """The queues must not change until the walk is over.

    With `tasks`, an array comes once for each of them, which may be millions of times.
    """

    def __init__(self, core: Core, now: float, tasks: bool = True) -> None:
        self.tasks = tasks
        self.core = core
        self.now = now
        self.dropped: dict[Lane, None] = {}  # no more of their jobs will come
        self._usage: dict[Account, list[int]] = {}
        self._running: dict[Account, int] = {}
        self._served = core.tree.starts

    def __iter__(self) -> Iterator[tuple[Lane, Job]]:
        early: dict[Queue, int] = {}
        for lane in jumpers(self.core, self.now):
            if lane.leaf not in early:
                yield lane, lane.head
                if lane not in self.dropped:
                    early[lane.leaf] = lane.head.id
        for lane, job in self._jobs(self.core.tree.root):
            if early and early.get(lane.leaf) == job.id:
                del early[lane.leaf]
            else:
                yield lane, job

    def allows(self, lane: Lane, amounts: Use) -> bool:
        """Whether the limits leave room for this beside everything that has been counted."""
        return all(
            account.excess(
                amounts,
                self._usage.get(account, account.usage),
                self._running.get(account, account.running),
            )
            is None
            for account in lane.accounts
            if account.limited
        )

    def count(self, lane: Lane, amounts: Use) -> None:
        for account in lane.accounts:
            if account not in self._usage:
                self._usage[account], self._running[account] = account.usage[:], account.running
            add(self._usage[account], amounts)
            self._running[account] += 1

    def _jobs(self, queue: Queue) -> Iterator[tuple[Lane, Job]]:
        if not queue.is_parent:
            return self.in_leaf(queue)
        if len(queue.waiting) == 1:
            return self._jobs(queue.waiting[0][-1])
        return self._merged(queue)

    def _merged(self, parent: Queue) -> Iterator[tuple[Lane, Job]]:
        """Children are opened only when their turn comes, so a short walk costs little."""
        unopened = parent.waiting[::-1]
        opened: list[tuple[Key, int, str, Queue, Iterator[tuple[Lane, Job]]]] = []
        while unopened or opened:
            if unopened and (not opened or unopened[-1][:3] < opened[0][:3]):
                child = unopened.pop()[-1]
                jobs = self._jobs(child)
            else:
                *_, child, jobs = heappop(opened)
            if (found := next(jobs, None)) is None:
                continue
            yield found
            self._served += 1
            key = self.core.tree.key(child, self._usage.get(child, child.usage))
            if parent.order == "fifo":
                key = -found[1].priority, found[1].submitted_at
            heappush(opened, (key, self._served, child.name, child, jobs))

    def in_leaf(self, leaf: Queue) -> Iterator[tuple[Lane, Job]]:
        backlog, ranked, place = self.core.backlog, leaf.ranked, 0
        opened: list[tuple[tuple[int, float, int], Lane, Job, Iterator[Job]]] = []
        while place < len(ranked) or opened:
            if place < len(ranked) and (not opened or ranked[place][:3] < opened[0][0]):
                lane = ranked[place][-1]
                place += 1
                jobs = iter(lane)
                job = next(jobs)
            else:
                _, lane, job, jobs = heappop(opened)
            for each in repeat(job, backlog.count(job) if self.tasks else 1):
                if lane in self.dropped:
                    break
                yield lane, each
            if lane not in self.dropped and (following := next(jobs, None)):
                heappush(opened, (backlog.rank(lane, following), lane, following, jobs))
