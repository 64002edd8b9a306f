"""Arrays take turns: the one whose tasks hold the fewest CPUs goes first."""

from headway.scheduling.order.base import Candidate, Order

_PER_CPU = 2.0**32  # more than any time of submission


class Fair(Order):
    follows_usage = True
    promotes_overdue = False

    def rank(self, job: Candidate, now: float) -> float:
        return job.submitted_at + _PER_CPU * job.array_cpus
