"""Small, short jobs first, by their predicted runtimes."""

import math

from headway.scheduling.order.base import Candidate, Order
from headway.scheduling.resources.hosts import INFINITY

# docs/scheduling.md gives the method and what these constants achieve.
# The powers of time add up to more than 1, so jobs of seconds stay nearly in order of arrival
# while jobs of hours go by size.
_WIDTH_POWER, _PREDICTION_POWER, _LIMIT_POWER = 0.4, 1.3, 0.6
_MOST_HANDICAP = 5e11
# Of the configured patience and of the backlog, what a job as wide as the cluster gives up.
_PATIENCE_DISCOUNT, _BACKLOG_DISCOUNT = 0.5, 0.35
_BACKLOG_FACTOR = 1.2


class Predictive(Order):
    """A job is ranked as if it had been submitted later, by a *handicap* that grows with its size.

    So no job is passed by those that come long after it.
    """

    predicts = as_delay = True

    def rank(self, job: Candidate, now: float) -> float:
        predicted = job.predicted_time
        limit = job.time_limit if job.time_limit < INFINITY else predicted
        size: float = job.cpus**_WIDTH_POWER * predicted**_PREDICTION_POWER * limit**_LIMIT_POWER
        return job.submitted_at + min(size, _MOST_HANDICAP)

    def patience(self, configured: float, width: float, backlog: float) -> float:
        """A wide job has less, since it takes longest to gather its nodes once it is booked.

        The longest waits come with the longest backlogs, and to those this adds little.
        """
        root = math.sqrt(width)
        fixed = configured * (1 - _PATIENCE_DISCOUNT * root)
        return math.hypot(fixed, _BACKLOG_FACTOR * backlog * (1 - _BACKLOG_DISCOUNT * root))
