"""Take the classes that a gate has turned down out of the serving order, and put them back."""

from collections.abc import Container, Iterable
from heapq import nsmallest

from headway.scheduling.queues.gates import OVER_BUDGET, BudgetGate, Gate, Gates, Parked
from headway.scheduling.queues.pending import PendingJobs
from headway.scheduling.queues.queue import Account, JobClass, age, over_limit
from headway.scheduling.resources.amounts import CPUS

_AT_FIRST = 8  # classes that go back before a pass; one end seldom makes room for more


class Parking:
    def __init__(self, pending: PendingJobs, gates: Gates) -> None:
        self._pending, self._gates = pending, gates
        self.turned_down: dict[JobClass, None] = {}  # by the pass in progress
        self._loosened: dict[int, Parked] = {}
        self._unfinished: dict[int, Parked] = {}  # of those, where more may go back after the pass

    def loosen(self, accounts: Iterable[Account]) -> None:
        """These have more room than before."""
        for account in accounts:
            if isinstance(account, Gate) and account.parked:
                self._loosened[id(account.parked)] = account.parked

    def before_pass(self, now: float) -> None:
        if risen := self._gates.budgets.risen:
            for project in risen:
                if parked := self._gates.unpaid.get(project):
                    self._loosened[id(parked)] = parked
            risen.clear()
        while self._loosened:
            key, parked = self._loosened.popitem()
            if len(parked) > _AT_FIRST:
                self._unfinished[key] = parked
            self._reconsider(nsmallest(_AT_FIRST, parked, key=lambda c: self._turn(c, now)), now)

    def after_pass(self, booked: Container[JobClass], now: float) -> bool:
        """True if classes have gone back, which the pass has not seen."""
        for job_class in self.turned_down:
            if job_class.blocks and not (job_class.claims or job_class in booked):
                self._place(job_class, now)
        self.turned_down.clear()
        returned = False
        while self._unfinished:
            returned |= self._reconsider(list(self._unfinished.popitem()[1]), now)
        return returned

    def _turn(self, job_class: JobClass, now: float) -> tuple[object, ...]:
        """Roughly the serving order."""
        head, leaf = job_class.head, job_class.leaf
        held = leaf.usage[CPUS] / (leaf.config.weight or 1e-9)
        is_early = self._pending.due[head.id] > now
        return is_early, -job_class.user_request.lift, held, -head.priority, age(head)

    def _reconsider(self, classes: list[JobClass], now: float) -> bool:
        for job_class in classes:
            self._place(job_class, now)
        return any(each.parked is None for each in classes)

    def _place(self, job_class: JobClass, now: float) -> None:
        """An overdue job stays in the order, where it has a limit drained for it."""
        gates = tuple(each for each in job_class.accounts if isinstance(each, Gate | BudgetGate))
        gate, lacking = over_limit(gates, job_class.request.least) or (None, OVER_BUDGET)
        drains = lacking >= 0 and self._pending.due[job_class.head.id] <= now
        parked = gate.parked if isinstance(gate, Gate | BudgetGate) and not drains else None
        if parked is not job_class.parked:
            self._pending.park(job_class, parked)
