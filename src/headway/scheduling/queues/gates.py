"""The limits of service classes and projects, and budgets, as accounts that a job must fit.

A class of waiting jobs that a gate has turned down is *parked*: it leaves the serving order until
that gate has more room. So a project that has spent its budget costs a pass nothing.
"""

from collections.abc import Sequence

from headway.model.jobs import Shape
from headway.model.policy import Policy
from headway.scheduling.queues.queue import Account, JobClass
from headway.scheduling.resources.amounts import Use, resolve
from headway.scheduling.site import terms
from headway.scheduling.site.budgets import Balance, Budgets

OVER_BUDGET = -2  # in place of a resource

Parked = dict[JobClass, None]


class Gate(Account):
    """A limit that is shared by the jobs of a class or a project, or by one user's there."""

    def __init__(self, limit: terms.Limit, resources: int) -> None:
        super().__init__(limit.title, resources, limit.quota.max, limit.quota.max_running)
        self.code = limit.code
        self.parked: Parked = {}


class BudgetGate(Account):
    """Lets jobs of one class and time limit pass while a project can pay for all of that time."""

    code = "budget"

    def __init__(self, gates: "Gates", balance: Balance, shape: Shape) -> None:
        super().__init__(f"project {balance.project}", len(gates.resources), {}, None)
        self.limited = True
        self.balance, self.shape, self._budgets = balance, shape, gates.budgets
        self.seconds = shape.time and shape.time + gates.policy.scheduler.padding
        self._costs: dict[Use, Sequence[int]] = {}
        self.parked = gates.unpaid.setdefault(balance.project, {})

    def cost(self, amounts: Use) -> Sequence[int]:
        """Without a time limit, more than any budget has."""
        if (cost := self._costs.get(amounts)) is None:
            cost = self._costs[amounts] = self._budgets.cost(
                self.shape, amounts, self.seconds or 1e30
            )
        return cost

    def excess(self, amounts: Use, usage: Sequence[int], running: int) -> int | None:
        return None if self.balance.lacks(self.cost(amounts)) is None else OVER_BUDGET


class Gates:
    """All of them, each made when a job first needs it."""

    def __init__(self, policy: Policy, resources: list[str], budgets: Budgets) -> None:
        self.policy, self.resources, self.budgets = policy, resources, budgets
        self.unpaid: dict[str, Parked] = {}  # by project
        self.all: dict[object, Gate | BudgetGate] = {}
        self._capacity = [0] * len(resources)
        self._limits: dict[tuple[str, str, str], tuple[Account, ...]] = {}

    def of(self, user: str, shape: Shape) -> tuple[Account, ...]:
        key = user, shape.project, shape.service_class
        if (found := self._limits.get(key)) is None:
            limits = terms.limits(self.policy, *key)
            found = self._limits[key] = tuple(
                self._gate(each)
                for each in limits
                if each.quota.max or each.quota.max_running is not None
            )
        for balance in self.budgets.chains.get(shape.project, ()):
            if balance.caps:
                paid = balance, shape.service_class, shape.time
                if (gate := self.all.get(paid)) is None:
                    gate = self.all[paid] = BudgetGate(self, balance, shape)
                found += (gate,)
        return found

    def _gate(self, limit: terms.Limit) -> Account:
        if (gate := self.all.get(limit.title)) is None:
            gate = self.all[limit.title] = Gate(limit, len(self.resources))
            gate.max = resolve(gate.written_max, self.resources, self._capacity)
        return gate

    def resize(self, capacity: list[int]) -> None:
        self._capacity = capacity
        for gate in self.all.values():
            gate.max = resolve(gate.written_max, self.resources, capacity)
