"""The serving order: which waiting job is offered resources next.

Overdue jobs go first, as far as their queues may jump. Then the tree is followed from the top, to
the first waiting child of each parent and the first class of that leaf; if the tree is *merged*,
the classes of all leaves come in one order. A pass follows this order
with a `Cursor`. Whatever needs it without starting anything uses `LookAhead` or `precedes`.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import repeat
from typing import Self

from headway.model.jobs import Job
from headway.scheduling.queues.pending import PendingJobs
from headway.scheduling.queues.queue import Account, JobClass, Queue, age
from headway.scheduling.queues.shares import Key
from headway.scheduling.queues.tree import QueueTree
from headway.scheduling.resources.amounts import Use, add

_OVERDUE_TRIED = 8  # classes of one leaf
_FEW = 8


def overdue_first(pending: PendingJobs, now: float) -> list[JobClass]:
    """The overdue classes that go before all others: by age if merged, else longest overdue."""
    tree = pending.tree
    if (only := tree.only_leaf()) and only.order.by_arrival:
        return []
    leaves = (leaf for leaf in pending.overdue if tree.may_jump(leaf, now) and not leaf.order.final)
    dues = sorted(due for leaf in leaves for due in leaf.overdue[:_OVERDUE_TRIED])
    classes = [due[-1] for due in dues]
    return sorted(classes, key=lambda each: age(each.head)) if tree.merged else classes


def precedes(
    pending: PendingJobs, other: JobClass, job_class: JobClass, job: Job, now: float
) -> bool:
    """Whether the head of another class is served before this job, which need not be queued."""
    tree = pending.tree
    if other.leaf is job_class.leaf:
        return other.ranked[:2] <= pending.rank(job_class, job)[:2]
    if other.due[0] <= now and tree.may_jump(other.leaf, now):
        return True
    if other.user_request.lift != job_class.user_request.lift:
        return other.user_request.lift > job_class.user_request.lift
    pairs = zip(reversed(other.leaf.chain), reversed(job_class.leaf.chain), strict=False)
    theirs, ours = next(pair for pair in pairs if pair[0] is not pair[1])
    order = tree.order_among(ours)
    if order.by_arrival:
        return age(other.head) < age(job)
    if order.merges:
        own = order.key_of(job_class, job, pending.rank(job_class, job)[1], ours.usage)
        return order.key_of(other, other.head, other.ranked[1], theirs.usage) <= own
    return tree.entry(theirs)[:3] < tree.entry(ours)[:3]


class Cursor:
    """A pass's place in the serving order. Each start reorders the queues under it.

    Use it in a `with` block, for the length of which the tree keeps `positions` right.
    """

    def __init__(self, tree: QueueTree) -> None:
        self._tree = tree
        self.positions: dict[Queue, int] = {}  # how many of each queue's entries are done with
        # If the tree is merged: how far into the top's children it has come, and a heap of those
        # that it has passed, each with the position that its key is for.
        self._entries, self._reached = tree.root.waiting[:] if tree.merged else [], 0
        self._opened: list[tuple[Key, int, str, int, Queue]] = []

    def __enter__(self) -> Self:
        self._tree.cursors = self.positions
        return self

    def __exit__(self, *_: object) -> None:
        self._tree.cursors = {}

    def next_leaf(self, roughly: bool, beneath: Queue | None = None) -> Queue | None:
        """The leaf of the first class that has not been reached.

        `roughly` settles for the first of a few merged leaves, which spares a look at all of them.
        """
        if self._tree.merged:
            return self._next_merged(roughly)
        queue = beneath or self._tree.root
        positions, waiting = self.positions, queue.waiting
        position = positions.get(queue, 0)
        while position < len(waiting):
            child = waiting[position][-1]
            if not child.is_parent:
                if positions.setdefault(child, 0) < len(child.ranked):
                    return child
            elif leaf := self.next_leaf(roughly, child):
                return leaf
            position = positions[queue] = position + 1
        return None

    def _next_merged(self, roughly: bool) -> Queue | None:
        """A leaf that has been opened stands where its next class does, not its first."""
        positions, opened = self.positions, self._opened
        while opened:
            _, served, _, position, leaf = opened[0]
            if served == leaf.served and position == positions[leaf] < len(leaf.ranked):
                break
            self._open(heappop(opened)[-1])
        while self._reached < len(self._entries):
            key, served, name, leaf = self._entries[self._reached]
            if opened and (opened[0][:3] < (key, served, name) or (roughly and len(opened) > _FEW)):
                break
            self._reached += 1
            if leaf.ranked:
                positions[leaf] = 0
                heappush(opened, (key, served, name, 0, leaf))
        return opened[0][-1] if opened else None

    def _open(self, leaf: Queue) -> None:
        if (position := self.positions[leaf]) < len(leaf.ranked):
            _, rank, _, job_class = leaf.ranked[position]
            key: Key = ()  # the only leaf needs none
            if len(self._entries) > 1:
                order = self._tree.order_among(leaf)
                key = order.key_of(job_class, job_class.head, rank, leaf.usage)
            heappush(self._opened, (key, leaf.served, leaf.name, position, leaf))


class LookAhead:
    """Every waiting job in serving order, as if each started in turn. It changes nothing.

    The queues must not change until it is done with. With `tasks`, an array comes once for each
    of them, which may be millions of times.
    """

    def __init__(self, pending: PendingJobs, now: float, tasks: bool = True) -> None:
        self.tasks = tasks
        self.pending = pending
        self.now = now
        self.dropped: dict[JobClass, None] = {}  # no more of their jobs will come
        self._usage: dict[Account, list[int]] = {}
        self._running: dict[Account, int] = {}
        self._served = pending.tree.starts

    def __iter__(self) -> Iterator[tuple[JobClass, Job]]:
        early: dict[Queue, int] = {}
        for job_class in overdue_first(self.pending, self.now):
            if job_class.leaf not in early:
                yield job_class, job_class.head
                if job_class not in self.dropped:
                    early[job_class.leaf] = job_class.head.id
        for job_class, job in self._jobs(self.pending.tree.root):
            if early and early.get(job_class.leaf) == job.id:
                del early[job_class.leaf]
            else:
                yield job_class, job

    def allows(self, job_class: JobClass, amounts: Use) -> bool:
        """Whether the limits leave room for this beside everything that has been counted."""
        return all(
            account.excess(
                amounts,
                self._usage.get(account, account.usage),
                self._running.get(account, account.running),
            )
            is None
            for account in job_class.accounts
            if account.limited
        )

    def count(self, job_class: JobClass, amounts: Use) -> None:
        for account in job_class.accounts:
            if account not in self._usage:
                self._usage[account], self._running[account] = account.usage[:], account.running
            add(self._usage[account], amounts)
            self._running[account] += 1

    def _jobs(self, queue: Queue) -> Iterator[tuple[JobClass, Job]]:
        if not queue.is_parent:
            return self.in_leaf(queue)
        if len(queue.waiting) == 1:
            return self._jobs(queue.waiting[0][-1])
        return self._merged(queue)

    def _merged(self, parent: Queue) -> Iterator[tuple[JobClass, Job]]:
        """Children are opened only when their turn comes, so a short look costs little."""
        unopened = parent.waiting[::-1]
        peeked: dict[Queue, tuple[JobClass, Job]] = {}
        opened: list[tuple[Key, int, str, Queue, Iterator[tuple[JobClass, Job]]]] = []
        while unopened or opened:
            if unopened and (not opened or unopened[-1][:3] < opened[0][:3]):
                child = unopened.pop()[-1]
                jobs = self._jobs(child)
            else:
                *_, child, jobs = heappop(opened)
            found = peeked.pop(child, None)
            if found is None or found[0] in self.dropped:
                found = next(jobs, None)
            if found is None:
                continue
            yield found
            self._served += 1
            order = self.pending.tree.order_among(child)
            key = order.key(child, self._usage.get(child, child.usage))
            if order.by_arrival:
                key = -found[1].priority - found[0].user_request.lift, found[1].submitted_at
            elif order.merges and (following := next(jobs, None)):
                rank = self.pending.rank(*following)[1]
                key = order.key_of(*following, rank, self._usage.get(child, child.usage))
                peeked[child] = following
            elif order.tiered and (following := next(jobs, None)):
                key, peeked[child] = (-following[0].user_request.lift, *key[1:]), following
            heappush(opened, (key, self._served, child.name, child, jobs))

    def in_leaf(self, leaf: Queue) -> Iterator[tuple[JobClass, Job]]:
        pending, ranked, index = self.pending, leaf.ranked, 0
        opened: list[tuple[tuple[int, float, int], JobClass, Job, Iterator[Job]]] = []
        while index < len(ranked) or opened:
            if index < len(ranked) and (not opened or ranked[index][:3] < opened[0][0]):
                job_class = ranked[index][-1]
                index += 1
                jobs = iter(job_class)
                job = next(jobs)
            else:
                _, job_class, job, jobs = heappop(opened)
            for each in repeat(job, pending.count(job) if self.tasks else 1):
                if job_class in self.dropped:
                    break
                yield job_class, each
            if job_class not in self.dropped and (following := next(jobs, None)):
                heappush(opened, (pending.rank(job_class, following), job_class, following, jobs))
