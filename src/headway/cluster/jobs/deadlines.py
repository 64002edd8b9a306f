"""Cancel a waiting job once it can no longer end by its deadline."""

from headway.cluster.jobs import actions, arrays
from headway.cluster.state import Cluster
from headway.model.jobs import Job, Outcome, State

_MISSED = Outcome(State.CANCELLED, "deadline", "It could no longer end by its deadline.")


def enforce(cluster: Cluster, job: Job) -> None:
    """What runs is left alone, since its time limit ends it by then."""
    if cluster.deadlines.get(job.id, cluster.now) <= cluster.now:
        cluster.deadlines.pop(job.id, None)
    if job.latest_start > cluster.now:
        return
    if job.array is not None:
        if job.array.waiting:
            arrays.drop(cluster, job, None, _MISSED)
    elif job.state is State.PENDING:
        actions.cancel(cluster, job, _MISSED)
