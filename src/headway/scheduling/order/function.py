"""The order of `headway.simulate(order=...)`: a function, which has the last word."""

from collections.abc import Callable

from headway.scheduling.order.base import Candidate, Order


class FunctionOrder(Order):
    volatile = final = True
    promotes_overdue = False

    def __init__(self, function: Callable[[Candidate, float], float]) -> None:
        self._function = function

    def rank(self, job: Candidate, now: float) -> float:
        return self._function(job, now)
