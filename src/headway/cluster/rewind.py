"""Make a cluster that has been loaded from a backup safe to carry on with.

Since the backup, any job in it may have run, and any number may have been given out.
"""

from headway.cluster.jobs import queueing
from headway.cluster.state import Cluster
from headway.model.jobs import Outcome, State

ID_LEAP = 100_000_000
LEAP = 1_000_000  # for the numbers that few people type

# As a node's incarnation: the node may have finished, and forgotten, what it is said to run.
INCARNATION = "restored"
UNKNOWN_END = Outcome(
    State.CANCELLED, "requeued", "The cluster was restored from a backup that lacks its end."
)


def rewind(cluster: Cluster, highest_id: int) -> None:
    """`highest_id` is the last that is known from elsewhere to have been given to a job."""
    cluster.last_job = max(cluster.last_job, highest_id) + ID_LEAP
    cluster.last_reservation += LEAP
    for node in cluster.nodes.values():
        node.incarnation, node.lease = INCARNATION, None
        cluster.node_changed(node)
    for job in cluster.jobs.values():
        job.held = True  # one that still runs goes on, but is not run again
        if job.array is None:
            job.launches += LEAP
        queueing.refresh(cluster, job)
