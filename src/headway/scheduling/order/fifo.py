"""First in, first out."""

from headway.scheduling.order.base import Candidate, Order


class Fifo(Order):
    by_arrival = True
    promotes_overdue = False

    def rank(self, job: Candidate, now: float) -> float:
        return job.submitted_at
