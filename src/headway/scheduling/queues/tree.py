"""The tree of queues: what each uses and may use, and the order in which they are served."""

from bisect import bisect_left, insort
from collections.abc import Iterator

from headway.model.jobs import Shape
from headway.model.policy import LimitsConfig, Policy
from headway.scheduling.order.base import Order
from headway.scheduling.order.registry import ORDERS
from headway.scheduling.queues import shares
from headway.scheduling.queues.gates import Gates
from headway.scheduling.queues.queue import Account, Entry, Queue
from headway.scheduling.queues.sharing import SHARING_ORDERS, SharingOrder, SoftShare, Tiered
from headway.scheduling.queues.usage import UsageMeter
from headway.scheduling.resources.amounts import UNBOUNDED, Use, resolve
from headway.scheduling.resources.levels import coarse
from headway.scheduling.site import terms
from headway.scheduling.site.budgets import Budgets

USAGE_PREFIX = "usage/"
_JUMP_SECONDS = 3600.0  # between two jumps of a queue that has jobs running

_LIFT = 2**33  # more than any two jobs' own priorities differ


class QueueTree:
    """All queues and users. It keeps each parent's waiting children in serving order.

    `order`, if given, ranks the jobs of every leaf in place of the configured one.
    """

    def __init__(
        self,
        policy: Policy,
        resources: list[str],
        now: float,
        order: Order | None,
        budgets: Budgets,
    ) -> None:
        self.policy = policy
        self.gates = Gates(policy, resources, budgets) if terms.is_used(policy) else None
        self.resources = resources
        self.meter = UsageMeter(policy.sharing, resources, now)
        self.sharing = {name: kind(self.meter) for name, kind in SHARING_ORDERS.items()}
        self.capacity = [0] * len(resources)  # of all nodes: percentages are parts of this
        self.root = Queue("", None, policy, len(resources))
        self.queues: dict[str, Queue] = {}
        self.users: dict[str, Account] = {}
        self.stale: dict[Queue, None] = {}  # leaves whose place among their siblings is not known
        self.cursors: dict[Queue, int] = {}  # of a pass in progress, which must not lose its place
        self.starts = 0
        self.jumped: set[str] = set()  # the leaves that have, since a job last started in its turn
        self.used: dict[Queue, None] = {}  # whose decayed usage has yet to be stored
        self.past: dict[str, tuple[float, float]] = {}  # that of queues which do not exist now
        self._order = order
        self._divided: object = None
        self._active: set[Queue] = set()  # the leaves that have jobs, if they are merged
        self.merged = _merges(policy, order)
        if self.merged:
            self.root.order_name, self.sharing["soft"] = "soft", SoftShare(self.meter)
        self.tiered = any(each.priority for each in policy.classes.values())
        self.tiered |= any(each.priority for each in policy.partitions.values())
        if self.tiered:
            self.sharing = {n: o if o.by_arrival else Tiered(o) for n, o in self.sharing.items()}
        for name in policy.queues:
            self.queue(name)
        parents = (queue for queue in (self.root, *self.queues.values()) if queue.is_parent)
        self._decays = any(self.sharing[queue.order_name].decays for queue in parents)

    def lift(self, shape: Shape) -> int:
        """What its service class and its partition add to a job's priority."""
        partition = self.policy.partitions.get(shape.partition)
        of_class = terms.class_of(self.policy, shape).priority
        return (of_class + (partition.priority if partition else 0)) * _LIFT

    def queue(self, name: str) -> Queue:
        queue = self.queues.get(name)
        if queue is None:
            above = name.rpartition(".")[0]
            parent = self.queue(above) if above else self.root
            queue = Queue(name, parent, self.policy, len(self.resources))
            if not queue.is_parent:
                queue.order = self._order or ORDERS.find(queue.order_name)()
            self.queues[name] = parent.children[name] = queue
            queue.decayed, queue.decayed_at = self.past.pop(name, (0.0, 0.0))
            self._resolve(queue)
        return queue

    def remember(self, name: str, decayed: float, at: float) -> None:
        """Restore past usage, without bringing back a queue that nobody uses any more."""
        if queue := self.queues.get(name):
            self.meter.add_past(queue, decayed, at)
        else:
            self.past[name] = decayed, at

    def leaf(self, name: str) -> Queue:
        queue = self.queues.get(name) or self.queue(name or "default")
        while queue.is_parent:  # a job that was admitted under another configuration
            queue = self.queue(f"{queue.name}.default")
        return queue

    def accounts(self, leaf: Queue, user: str, shape: Shape) -> tuple[Account, ...]:
        account = self.users.get(user)
        if account is None:
            own, each = self.policy.users.get(user, LimitsConfig()), self.policy.sharing.each_user
            max_running = each.max_running if own.max_running is None else own.max_running
            account = Account(f"user {user}", len(self.resources), each.max | own.max, max_running)
            self.users[user] = account
            self._resolve(account)
        found = (*leaf.chain, account) if account.limited else leaf.chain
        return found + self.gates.of(user, shape) if self.gates else found

    def _resolve(self, account: Account) -> None:
        most = dict(resolve(account.written_max, self.resources, self.capacity))
        if isinstance(account, Queue):
            for index, amount in resolve(account.config.min, self.resources, self.capacity):
                account.min[index] = amount
                if index in most:
                    most[index] = max(most[index], amount)
        account.max = tuple(most.items())

    def resize(self, capacity: list[int], open_capacity: list[int]) -> None:
        if capacity != self.capacity:
            self.capacity = capacity
            for account in (*self.queues.values(), *self.users.values()):
                self._resolve(account)
            if self.gates:
                self.gates.resize(capacity)
        elif open_capacity == self.meter.open_capacity:
            return
        self.meter.open_capacity, self._divided = open_capacity, None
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

    def charge(
        self, leaf: Queue, accounts: tuple[Account, ...], amounts: Use, sign: int, now: float
    ) -> None:
        """One job more or fewer is running."""
        for queue in leaf.chain:
            if now > queue.decayed_at:
                queue.decayed, queue.decayed_at = self.meter.decayed(queue, now), now
                self.used[queue] = None
        for account in accounts:
            account.running += sign
            for index, amount in amounts:
                account.usage[index] += sign * amount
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

    def order_among(self, queue: Queue) -> SharingOrder:
        """The order in which this queue and its siblings are served."""
        assert queue.parent is not None
        return self.sharing[queue.parent.order_name]

    def settle(self, now: float) -> None:
        """Put each queue that has changed in its place among its siblings."""
        if self._decays and now >= self.meter.horizon:
            self.meter.horizon = now + self.meter.period
            self.stale |= dict.fromkeys(self.waiting_leaves())
        if not self.stale:
            return
        if self.merged:
            self._count_active()
        if len(self.stale) > 1:  # first those that have emptied, since no key may rest on them
            for leaf in self.stale:
                for queue in leaf.chain:
                    if not (queue.ranked or queue.waiting):
                        self._seat(queue)
        for leaf in self.stale:
            for queue in leaf.chain:
                self._seat(queue)
        self.stale.clear()

    def _count_active(self) -> None:
        for leaf in self.stale:
            if leaf.running or leaf.pending_jobs:
                self._active.add(leaf)
            else:
                self._active.discard(leaf)
        # Rounded, since every waiting queue needs a new key when it changes.
        if (active := coarse(len(self._active)) or 1) != self.meter.active:
            self.meter.active = active
            self.stale |= dict.fromkeys(self.waiting_leaves())

    def _seat(self, queue: Queue) -> None:
        parent = queue.parent
        assert parent is not None
        siblings, waits = parent.waiting, queue.ranked or queue.waiting
        if queue.entry:
            if waits and len(siblings) == 1:
                return  # an only child needs no key
            index = bisect_left(siblings, queue.entry)
            del siblings[index]
            if index < self.cursors.get(parent, 0):
                self.cursors[parent] -= 1
            queue.entry = None
        if not waits:
            return
        if len(siblings) == 1:
            other = siblings[0][-1]
            siblings[0] = other.entry = self.entry(other)
        queue.entry = self.entry(queue) if siblings else ((), 0, queue.name, queue)
        insort(siblings, queue.entry)
        if cursor := self.cursors.get(parent):
            self.cursors[parent] = min(cursor, bisect_left(siblings, queue.entry))

    def entry(self, queue: Queue) -> Entry:
        return self.order_among(queue).key(queue, queue.usage), queue.served, queue.name, queue

    def divide(self) -> None:
        """Bring every queue's `share` up to date."""
        active = [bool(queue.running or queue.pending_jobs) for queue in self.queues.values()]
        if active != self._divided:
            self._divided = active
            for queue, share in self.shares(steady=False).items():
                queue.share = share

    def shares(self, steady: bool) -> dict[Queue, list[int]]:
        found = {self.root: self.meter.open_capacity}
        for parent in (self.root, *self.queues.values()):
            children = []
            for child in parent.children.values():
                if steady or child.running or child.pending_jobs:
                    children.append(child)
                else:  # as most users' queues are, most of the time
                    found[child] = [0] * len(self.resources)
            columns = [
                shares.divide(total, [_member(child, index) for child in children])
                for index, total in enumerate(found[parent] if children else ())
            ]
            found |= zip(children, map(list, zip(*columns, strict=True)), strict=True)
        return found


def _merges(policy: Policy, order: Order | None) -> bool:
    """Whether `auto` shares softly. Queues that an operator set up or guards keep exact shares."""
    if policy.sharing.order != "auto" or policy.queues or policy.preemption.enabled:
        return False
    return (order or ORDERS.find(policy.scheduler.order)).as_delay


def _member(queue: Queue, index: int) -> shares.Member:
    most = dict(queue.max).get(index, UNBOUNDED)
    return shares.Member(queue.config.weight, queue.min[index], most)
