"""Waiting jobs that are equal in all but age stand in one lane, and only its head is looked at."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from headway.model.jobs import Job, Shape
from headway.scheduling.forms import Form

if TYPE_CHECKING:
    from headway.scheduling.holds import Hold
    from headway.scheduling.queues import Account, Queue

_BLOCK = 512
age = attrgetter("submitted_at", "id")

Ranked = tuple[int, float, int, "Lane"]  # minus the priority, the rank, the head's id
Due = tuple[float, int, "Lane"]  # when the head is overdue, and its id


class Kind:
    """One user's jobs of one shape."""

    __slots__ = ("form", "keys", "limit", "shape", "user")

    def __init__(
        self, user: str, shape: Shape, form: Form, limit: float, keys: tuple[str, str]
    ) -> None:
        self.user = user
        self.shape = shape
        self.form = form
        self.limit = limit  # padded; infinite if there is none
        self.keys = keys  # of its history


class Lane:
    __slots__ = (
        "accounts", "blocks", "claims", "due", "explained", "form", "head", "hold", "key", "kind",
        "leaf", "level", "limited", "prediction", "ranked", "reason", "seen", "since",
    )  # fmt: skip

    def __init__(
        self, job: Job, kind: Kind, leaf: "Queue", accounts: "tuple[Account, ...]", now: float
    ) -> None:
        self.key: tuple[str, str, Shape, int, int]
        self.kind = kind
        self.form = kind.form
        self.leaf = leaf
        self.accounts = accounts  # its queues from the leaf up, and its user if they have limits
        self.limited = accounts[-1].limited or leaf.bounded
        self.head = job
        self.blocks = [[job]]  # in order of age, cut up so that any job is cheap to remove
        self.prediction = kind.limit
        self.ranked: Ranked
        self.due: Due
        self.seen = 0  # the sweep that last turned it down
        self.reason = ""  # why it waits, as of the state in `explained`
        self.explained: tuple[int, ...] = ()
        self.hold: Hold | None = None
        self.claims = 0  # how many of its jobs others are being preempted for
        # How far it has given up on its preferred nodes (node, rack, any), and since when.
        self.level, self.since = 0, now

    def __iter__(self) -> Iterator[Job]:
        return chain.from_iterable(self.blocks)

    def add(self, job: Job) -> None:
        blocks = self.blocks
        index = len(blocks) - 1
        if age(job) >= age(blocks[index][-1]):
            blocks[index].append(job)
        else:
            index = self._block_of(job)
            insort(blocks[index], job, key=age)
        if len(block := blocks[index]) >= 2 * _BLOCK:
            blocks[index : index + 1] = block[:_BLOCK], block[_BLOCK:]

    def remove(self, job: Job) -> None:
        index = place = 0
        if job.id != self.head.id:
            index = self._block_of(job)
            place = bisect_left(self.blocks[index], age(job), key=age)
        del self.blocks[index][place]
        if not self.blocks[index]:
            del self.blocks[index]

    def _block_of(self, job: Job) -> int:
        return bisect_left(self.blocks, age(job), key=lambda block: age(block[-1]))
