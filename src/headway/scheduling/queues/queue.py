"""A queue, and the classes in which its jobs wait."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter

from headway.model.jobs import Job, Shape
from headway.model.policy import Amounts, LimitsConfig, Policy, QueueConfig
from headway.scheduling.order.base import Order
from headway.scheduling.queues.shares import Key
from headway.scheduling.resources.amounts import UNBOUNDED, Use
from headway.scheduling.resources.hosts import Booking
from headway.scheduling.resources.request import UserRequest

Entry = tuple[Key, int, str, "Queue"]  # among its siblings: key, last served, name
Ranked = tuple[int, float, int, "JobClass"]  # minus the priority, the rank, the head's id
Due = tuple[float, int, "JobClass"]  # when the head is overdue, and its id

_IMPLIED = QueueConfig()
_BLOCK = 512
age = attrgetter("submitted_at", "id")


class Account:
    """A queue or a user: whatever has limits on what its jobs hold together."""

    def __init__(self, title: str, resources: int, most: Amounts, max_running: int | None) -> None:
        self.title = title
        self.usage = [0] * resources
        self.running = 0
        self.written_max = most
        self.max: Use = ()
        self.max_running = UNBOUNDED if max_running is None else max_running
        self.limited = bool(most) or max_running is not None

    def excess(self, amounts: Use, usage: Sequence[int], running: int) -> int | None:
        """The resource of which one more job would take too much, or -1 for too many jobs."""
        if running >= self.max_running:
            return -1
        for index, most in self.max:
            for wanted, amount in amounts:
                if wanted == index and usage[index] + amount > most:
                    return index
        return None


class Queue(Account):
    """A *parent* holds other queues and shares between them. A *leaf* holds jobs."""

    def __init__(self, name: str, parent: "Queue | None", policy: Policy, resources: int) -> None:
        self.config = config = policy.queues.get(name, _IMPLIED)
        self.is_parent = not name or is_parent(policy, name)
        each = policy.sharing.each_queue if not self.is_parent else LimitsConfig()
        inherited = parent.config.max_per_child if parent and name not in policy.queues else {}
        max_running = each.max_running if config.max_running is None else config.max_running
        super().__init__(
            f"queue {name}", resources, config.max or inherited or each.max, max_running
        )
        self.name = name
        self.parent = parent
        self.chain: tuple[Queue, ...] = (self, *parent.chain) if parent else ()  # without the top
        self.bounded = any(queue.limited for queue in self.chain)
        self.children: dict[str, Queue] = {}
        self.order_name = config.order or (
            policy.sharing.order if self.is_parent else policy.scheduler.order
        )
        if self.order_name == "auto":  # the tree makes an exception of its top
            self.order_name = "drf"
        self.order: Order  # of a leaf
        self.min = [0] * resources
        self.pending = [0] * resources
        self.pending_jobs = 0
        self.served = 0  # of equals, the one that has waited longest for a start goes first
        self.decayed, self.decayed_at = 0.0, 0.0
        self.share = [0] * resources  # as of the last `divide`

        self.waiting: list[Entry] = []  # of a parent: its children with waiting jobs, in order
        self.entry: Entry | None = None
        self.ranked: list[Ranked] = []  # of a leaf: its classes, in serving order
        self.overdue: list[Due] = []
        self.jumps_at = -math.inf  # when an overdue job of its may next go before all others

    def setting(self, key: str) -> float | None:
        """Its own, or else that of the nearest ancestor that has one."""
        values = (getattr(queue.config, key) for queue in self.chain)
        return next((value for value in values if value is not None), None)

    def demand(self) -> list[int]:
        parts = [child.demand() for child in self.children.values()] or [self.usage, self.pending]
        demand = [sum(amounts) for amounts in zip(*parts, strict=True)]
        for index, most in self.max:
            demand[index] = min(demand[index], most)
        return demand


def is_parent(policy: Policy, name: str) -> bool:
    if policy.queues.get(name, _IMPLIED).parent:
        return True
    prefix = name + "."
    return any(other.startswith(prefix) for other in policy.queues)


def over_limit(accounts: tuple[Account, ...], amounts: Use) -> tuple[Account, int] | None:
    """The first account that has no room for one more job of this size, and what it lacks."""
    for account in accounts:
        if account.limited:
            index = account.excess(amounts, account.usage, account.running)
            if index is not None:
                return account, index
    return None


class JobsByAge:
    """Jobs, oldest first, cut up into blocks so that any is cheap to remove."""

    __slots__ = ("blocks",)

    blocks: list[list[Job]]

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
        if job.id != self.blocks[0][0].id:
            index = self._block_of(job)
            place = bisect_left(self.blocks[index], age(job), key=age)
        del self.blocks[index][place]
        if not self.blocks[index]:
            del self.blocks[index]

    def _block_of(self, job: Job) -> int:
        return bisect_left(self.blocks, age(job), key=lambda block: age(block[-1]))


class JobClass(JobsByAge):
    """The waiting jobs of one queue that are equal in all but age.

    A pass looks only at the oldest, its `head`, so a million equal jobs cost it as much as one.
    """

    __slots__ = (
        "accounts", "booking", "claims", "due", "floor", "head", "key", "leaf", "level", "limit",
        "limited", "parked", "prediction", "ranked", "request", "safeguard", "since", "size",
        "user_request",
    )  # fmt: skip

    def __init__(
        self,
        job: Job,
        user_request: UserRequest,
        leaf: Queue,
        accounts: tuple[Account, ...],
        now: float,
    ) -> None:
        self.key: tuple[str, str, Shape, int, int]
        self.user_request = user_request
        self.request = user_request.compiled
        self.floor = self.request.floor or self.request
        self.limit = user_request.limit
        self.leaf = leaf
        self.accounts = accounts  # its queues from the leaf up, then its user and gates with limits
        self.limited = accounts[-1].limited or leaf.bounded
        self.head = job
        self.blocks = [[job]]
        self.size = 0  # jobs and tasks
        self.prediction = user_request.limit
        self.ranked: Ranked
        self.due: Due
        self.booking: Booking | None = None  # what backfill last kept for its head
        self.safeguard: Booking | None = None  # and for when it is overdue, if it is wide
        self.parked: dict[JobClass, None] | None = None  # where, while it is not ranked
        self.claims = 0  # how many of its jobs others are being preempted for
        # How far it has given up on its preferred nodes (node, rack, any), and since when.
        self.level, self.since = 0, now
