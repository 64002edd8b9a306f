"""What an order is, and what it may know of a job."""

from msgspec import Struct


class Candidate(Struct, frozen=True, gc=False):
    """A waiting job, as an order sees it."""

    id: int
    user: str
    submitted_at: float
    cpus: int
    time_limit: float  # seconds; infinite if there is none
    predicted_time: float  # the time limit, unless the order `predicts`
    array_cpus: int  # what its array's tasks hold now, if the order `follows_usage`


class Order:
    """Ranks the jobs of one priority in one queue.

    Jobs with the same user, request and priority form a class. They start in the order of
    submission, and only the first of them is ranked.
    """

    predicts = False  # runtimes are predicted for it, and backfill goes by the predictions
    promotes_overdue = True  # an overdue job goes before the others, whatever its rank
    volatile = False  # a rank may change at any time, so every job is ranked in every pass
    follows_usage = False  # an array is ranked again when one of its tasks starts or ends
    by_arrival = False  # the rank is the time of submission, so no later job can come before
    as_delay = False  # the rank is the time of submission plus a delay, so queues can be merged
    final = False  # no overdue job is served out of turn, not even now and then

    def rank(self, job: Candidate, now: float) -> float:
        """The lowest goes first. Of equals, the job with the lowest id."""
        raise NotImplementedError

    def patience(self, configured: float, width: float, backlog: float) -> float:
        """The wait after which a job is overdue.

        `width` is its part of the cluster's CPUs, and `backlog` the time that the cluster needs for
        the work that runs or waits when it comes.
        """
        return configured + backlog / 2
