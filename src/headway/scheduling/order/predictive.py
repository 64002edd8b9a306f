"""Small, short jobs first, by their predicted runtimes."""

from headway.scheduling.order.base import Candidate, Order
from headway.scheduling.resources.hosts import INFINITY

# docs/scheduling.md gives the method and what these constants achieve.
# The powers of time add up to more than 1, so jobs of seconds stay nearly in order of arrival
# while jobs of hours go by size.
_WIDTH_POWER, _PREDICTION_POWER, _LIMIT_POWER = 0.35, 1.3, 0.2
_MOST_HANDICAP = 5e11


class Predictive(Order):
    """A job is ranked as if it had been submitted later, by a *handicap* that grows with its size.

    So no job is passed by those that come long after it.
    """

    predicts = True

    def rank(self, job: Candidate, now: float) -> float:
        predicted = job.predicted_time
        limit = job.time_limit if job.time_limit < INFINITY else predicted
        size: float = job.cpus**_WIDTH_POWER * predicted**_PREDICTION_POWER * limit**_LIMIT_POWER
        return job.submitted_at + min(size, _MOST_HANDICAP)
