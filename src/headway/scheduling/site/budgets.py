"""What each project has spent, what is kept for its running jobs, and so what is left."""

from collections.abc import Sequence
from copy import copy
from typing import Self

from headway.model.jobs import WHOLE_GPU, Shape
from headway.model.policy import BudgetConfig, Policy
from headway.model.site import periods
from headway.model.site.spending import HOUR, Spending, nothing_spent
from headway.scheduling.resources.amounts import Use
from headway.scheduling.site import terms

Cost = tuple[int, int, int]  # by `MEASURES`

_NOUNS = ("CPU-hours", "GPU-hours", "units")


class Balance:
    """One project's, whether or not it has a budget."""

    def __init__(self, project: str, spending: Spending) -> None:
        self.project = project
        self.spending = spending
        self.kept = [0, 0, 0]  # the most that its running jobs can come to
        self.set_budget(BudgetConfig())

    def set_budget(self, budget: BudgetConfig) -> None:
        self.period = budget.period
        self.caps = {measure: round(hours * HOUR) for measure, hours in budget.amounts.items()}

    def spent(self, measure: int) -> int:
        return self.spending.within(self.period, measure)

    def left(self, measure: int) -> int:
        return self.caps[measure] - self.spent(measure) - self.kept[measure]

    def lacks(self, cost: Sequence[int]) -> int | None:
        """The measure in which this would overdraw it."""
        for measure in self.caps:
            if cost[measure] and cost[measure] > self.left(measure):
                return measure
        return None

    def bounds(self) -> tuple[float | None, float | None]:
        """When the present period began, and when it ends."""
        if self.period == "once":
            return None, None
        first, following = periods.bounds(self.period, self.spending.day)
        return float(first * periods.DAY), float(following * periods.DAY)


class Budgets:
    """The balances outlive a change of policy. The state machine changes them, and gates read."""

    def __init__(self, policy: Policy, now: float) -> None:
        self.balances: dict[str, Balance] = {}  # also of projects that have been deleted
        self.chains: dict[str, tuple[Balance, ...]] = {}  # each project's, and those above it
        self.risen: dict[str, None] = {}  # projects that have more left than gates have seen
        self.day = periods.day_of(now)
        self.configure(policy)

    def configure(self, policy: Policy) -> None:
        self.policy = policy
        for name, project in policy.projects.items():
            if name not in self.balances:
                self.balances[name] = Balance(name, nothing_spent(self.day))
            self.balances[name].set_budget(project.budget)
            self.risen[name] = None
        self.chains = {
            name: tuple(self.balances[each] for each in policy.lineage(name))
            for name in policy.projects
        }

    def restore(self, stored: dict[str, Spending]) -> None:
        for name, spending in stored.items():
            self.balances.setdefault(name, Balance(name, spending)).spending = spending
        self.turn_to(self.day)

    def turn_to(self, day: int) -> None:
        self.day = day
        for name, balance in self.balances.items():
            balance.spending.turn_to(day)
            self.risen[name] = None

    def frozen(self) -> Self:
        """For a forecast, which reads the balances as they stand and changes nothing."""
        other = copy(self)
        other.risen = {}
        return other

    def cost(self, shape: Shape, amounts: Use, seconds: float) -> Cost:
        """Of holding these amounts for so long, in the job's class."""
        held, weights = [0, 0, 0], self.policy.accounting.weights
        for index, amount in amounts:
            if index < 3:
                held[index] = amount
        cpus, memory, gpus = held[0], held[1] / 2**30, held[2] / WHOLE_GPU
        units = weights.cpus * cpus + weights.gpus * gpus + weights.memory * memory
        time = seconds * HOUR / 3600 * terms.class_of(self.policy, shape).charge
        return round(cpus * time), round(gpus * time), round(units * time)


def spelt(measure: int, amount: int) -> str:
    """`1,200 CPU-hours`, `0.25 units`."""
    hours = amount / HOUR
    number = f"{hours:,.0f}" if abs(hours) >= 1000 else f"{hours:.4g}"
    return f"{number} {_NOUNS[measure]}"
