"""The tree of queues: what each uses and may use, and the order in which they are served."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence

from headway.model.policy import Amounts, LimitsConfig, Policy, QueueConfig
from headway.scheduling import shares
from headway.scheduling.amounts import UNBOUNDED, Use, resolve
from headway.scheduling.lanes import Due, Ranked

Entry = tuple[shares.Key, int, str, "Queue"]  # among its siblings: key, last served, name
PREFIX = "usage/"
_IMPLIED = QueueConfig()
_JUMP_SECONDS = 3600.0  # between two jumps of a queue that has jobs running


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
        for place, most in self.max:
            for wanted, amount in amounts:
                if wanted == place and usage[place] + amount > most:
                    return place
        return None


class Queue(Account):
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
        self.order: str = config.order or (
            policy.sharing.order if self.is_parent else policy.scheduler.order
        )
        self.min = [0] * resources
        self.pending = [0] * resources
        self.pending_jobs = 0
        self.served = 0  # of equals, the one that has waited longest for a start goes first
        self.decayed, self.decayed_at = 0.0, 0.0
        self.share = [0] * resources  # as of the last `divide`

        self.waiting: list[Entry] = []  # of a parent: its children with waiting jobs
        self.entry: Entry | None = None
        self.ranked: list[Ranked] = []  # of a leaf: its lanes
        self.overdue: list[Due] = []
        self.jumps_at = -math.inf  # when an overdue job of its may next go before all others
        self.swept = self.cursor = 0  # in this sweep, those before the cursor are done with

    def setting(self, key: str) -> float | None:
        """Its own, or else that of the nearest ancestor that has one."""
        values = (getattr(queue.config, key) for queue in self.chain)
        return next((value for value in values if value is not None), None)

    def demand(self) -> list[int]:
        parts = [child.demand() for child in self.children.values()] or [self.usage, self.pending]
        demand = [sum(amounts) for amounts in zip(*parts, strict=True)]
        for place, most in self.max:
            demand[place] = min(demand[place], most)
        return demand


def is_parent(policy: Policy, name: str) -> bool:
    if policy.queues.get(name, _IMPLIED).parent:
        return True
    prefix = name + "."
    return any(other.startswith(prefix) for other in policy.queues)


class Tree:
    def __init__(self, policy: Policy, resources: list[str], now: float) -> None:
        self.policy = policy
        self.resources = resources
        self.compared = resources.index(policy.sharing.resource)
        self.capacity = [0] * len(resources)  # of all nodes: percentages are parts of this
        self.open_capacity = self.capacity  # of those that take jobs: shares are parts of this
        self.root = Queue("", None, policy, len(resources))
        self.queues: dict[str, Queue] = {}
        self.users: dict[str, Account] = {}
        self.stale: dict[
            Queue, None
        ] = {}  # leaves whose place among their siblings has to be found
        self.starts = 0
        self.jumped: set[str] = set()  # the leaves that have, since a job last started in its turn
        self.decays = policy.sharing.order == "usage" or any(
            config.order == "usage" for config in policy.queues.values()
        )
        self._rate = math.log(2) / policy.sharing.half_life
        self._period = min(60.0, policy.sharing.half_life / 100)
        self._horizon = now  # all decayed usage is compared as of this one moment
        self.used: dict[Queue, None] = {}  # whose decayed usage has yet to be stored
        self.past: dict[str, tuple[float, float]] = {}  # that of queues which do not exist now
        self._divided: object = None
        for name in policy.queues:
            self.queue(name)

    def queue(self, name: str) -> Queue:
        queue = self.queues.get(name)
        if queue is None:
            above = name.rpartition(".")[0]
            parent = self.queue(above) if above else self.root
            queue = Queue(name, parent, self.policy, len(self.resources))
            self.queues[name] = parent.children[name] = queue
            queue.decayed, queue.decayed_at = self.past.pop(name, (0.0, 0.0))
            self._resolve(queue)
        return queue

    def remember(self, name: str, decayed: float, at: float) -> None:
        """Restore past usage, without bringing back a queue that nobody uses any more."""
        if queue := self.queues.get(name):
            queue.decayed += decayed * math.exp(-self._rate * max(0.0, queue.decayed_at - at))
            queue.decayed_at = max(queue.decayed_at, at)
        else:
            self.past[name] = decayed, at

    def leaf(self, name: str) -> Queue:
        queue = self.queues.get(name) or self.queue(name or "default")
        while queue.is_parent:  # a job that was admitted under another configuration
            queue = self.queue(f"{queue.name}.default")
        return queue

    def accounts(self, leaf: Queue, user: str) -> tuple[Account, ...]:
        account = self.users.get(user)
        if account is None:
            own, each = self.policy.users.get(user, LimitsConfig()), self.policy.sharing.each_user
            max_running = each.max_running if own.max_running is None else own.max_running
            account = Account(f"user {user}", len(self.resources), each.max | own.max, max_running)
            self.users[user] = account
            self._resolve(account)
        return (*leaf.chain, account) if account.limited else leaf.chain

    def _resolve(self, account: Account) -> None:
        most = dict(resolve(account.written_max, self.resources, self.capacity))
        if isinstance(account, Queue):
            for place, amount in resolve(account.config.min, self.resources, self.capacity):
                account.min[place] = amount
                if place in most:
                    most[place] = max(most[place], amount)
        account.max = tuple(most.items())

    def resize(self, capacity: list[int], open_capacity: list[int]) -> None:
        if capacity != self.capacity:
            self.capacity = capacity
            for account in (*self.queues.values(), *self.users.values()):
                self._resolve(account)
        elif open_capacity == self.open_capacity:
            return
        self.open_capacity, self._divided = open_capacity, None
        self.stale |= dict.fromkeys(self.waiting_leaves())

    def walk(self, queue: Queue | None = None) -> Iterator[Queue]:
        """Parents before their children, and siblings by name."""
        for _, child in sorted((queue or self.root).children.items()):
            yield child
            yield from self.walk(child)

    def waiting_leaves(self, queue: Queue | None = None) -> Iterator[Queue]:
        for *_, child in (queue or self.root).waiting:
            if child.is_parent:
                yield from self.waiting_leaves(child)
            else:
                yield child

    def only_leaf(self) -> Queue | None:
        """The queue that has all the waiting jobs, if one has."""
        queue = self.root
        while queue.is_parent:
            if len(queue.waiting) != 1:
                return None
            queue = queue.waiting[0][-1]
        return queue

    def decayed(self, queue: Queue, at: float) -> float:
        """Its past usage in resource-seconds, each halved for every half-life of its age."""
        span = self._rate * max(0.0, at - queue.decayed_at)
        held = queue.usage[self.compared]
        return queue.decayed * math.exp(-span) - held * math.expm1(-span) / self._rate

    def charge(
        self, leaf: Queue, accounts: tuple[Account, ...], amounts: Use, sign: int, now: float
    ) -> None:
        """One job more or fewer is running."""
        for queue in leaf.chain:
            if now > queue.decayed_at:
                queue.decayed, queue.decayed_at = self.decayed(queue, now), now
                self.used[queue] = None
        for account in accounts:
            account.running += sign
            for place, amount in amounts:
                account.usage[place] += sign * amount
        if sign > 0:
            self.starts += 1
            for queue in leaf.chain:
                queue.served = self.starts
        self.stale[leaf] = None

    def may_jump(self, leaf: Queue, now: float) -> bool:
        """Whether an overdue job of this leaf goes before all others.

        It is rationed, or an old backlog would shut out newcomers whatever their share.
        """
        return leaf.name not in self.jumped and (not leaf.running or leaf.jumps_at <= now)

    def note_turn(self, leaf: Queue, overdue: bool, now: float) -> None:
        """A job of this leaf is about to start."""
        if overdue and self.may_jump(leaf, now):
            leaf.jumps_at = now + _JUMP_SECONDS
            self.jumped.add(leaf.name)
        else:
            self.jumped.clear()

    def key(self, queue: Queue, usage: Sequence[int]) -> shares.Key:
        """Its rank among its siblings, if this were its usage."""
        assert queue.parent is not None
        order, weight, place = queue.parent.order, queue.config.weight, self.compared
        if order == "drf":
            return shares.dominant_key(usage, queue.min, self.open_capacity, weight)
        if order == "fifo":
            while queue.is_parent:
                queue = queue.waiting[0][-1]
            return queue.ranked[0][0], queue.ranked[0][-1].head.submitted_at
        demand = max(1, queue.usage[place] + queue.pending[place])
        key = shares.fair_key(usage[place], demand, queue.min[place], weight)
        if order == "fair" or key[0] == 0:
            return key
        past = (
            self.decayed(queue, self._horizon) + (usage[place] - queue.usage[place]) * self._period
        )
        return shares.fair_key(past, demand, 0, weight)

    def settle(self, now: float) -> None:
        """Put each queue that has changed in its place among its siblings."""
        if self.decays and now >= self._horizon:
            self._horizon = now + self._period
            self.stale |= dict.fromkeys(self.waiting_leaves())
        if len(self.stale) > 1:  # first those that have emptied, since no key may rest on them
            for leaf in self.stale:
                for queue in leaf.chain:
                    if not (queue.ranked or queue.waiting):
                        self._seat(queue)
        for leaf in self.stale:
            for queue in leaf.chain:
                self._seat(queue)
        self.stale.clear()

    def _seat(self, queue: Queue) -> None:
        parent = queue.parent
        assert parent is not None
        siblings, waits = parent.waiting, queue.ranked or queue.waiting
        if queue.entry:
            if waits and len(siblings) == 1:
                return  # an only child needs no key
            place = bisect_left(siblings, queue.entry)
            del siblings[place]
            parent.cursor -= place < parent.cursor
            queue.entry = None
        if not waits:
            return
        if len(siblings) == 1:
            other = siblings[0][-1]
            siblings[0] = other.entry = self.entry(other)
        queue.entry = self.entry(queue) if siblings else ((), 0, queue.name, queue)
        insort(siblings, queue.entry)
        if parent.cursor:
            parent.cursor = min(parent.cursor, bisect_left(siblings, queue.entry))

    def entry(self, queue: Queue) -> Entry:
        return self.key(queue, queue.usage), queue.served, queue.name, queue

    def next_leaf(self, queue: Queue, sweep: int) -> Queue | None:
        """The first leaf in serving order with lanes that this sweep has not reached."""
        if queue.swept != sweep:
            queue.swept, queue.cursor = sweep, 0
        if not queue.is_parent:
            return queue if queue.cursor < len(queue.ranked) else None
        while queue.cursor < len(queue.waiting):
            if leaf := self.next_leaf(queue.waiting[queue.cursor][-1], sweep):
                return leaf
            queue.cursor += 1
        return None

    def divide(self) -> None:
        """Bring every queue's `share` up to date."""
        active = [bool(queue.running or queue.pending_jobs) for queue in self.queues.values()]
        if active != self._divided:
            self._divided = active
            for queue, share in self.shares(steady=False).items():
                queue.share = share

    def shares(self, steady: bool) -> dict[Queue, list[int]]:
        found = {self.root: self.open_capacity}
        for parent in (self.root, *self.queues.values()):
            children = []
            for child in parent.children.values():
                if steady or child.running or child.pending_jobs:
                    children.append(child)
                else:  # as most users' queues are, most of the time
                    found[child] = [0] * len(self.resources)
            columns = [
                shares.divide(total, [_member(child, place) for child in children])
                for place, total in enumerate(found[parent] if children else ())
            ]
            found |= zip(children, map(list, zip(*columns, strict=True)), strict=True)
        return found


def _member(queue: Queue, place: int) -> shares.Member:
    most = dict(queue.max).get(place, UNBOUNDED)
    return shares.Member(queue.config.weight, queue.min[place], most)
