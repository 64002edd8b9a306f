"""`--notify`: a command that some node runs, at least once, when a job has ended."""

from headway.cluster.state import Cluster
from headway.model.jobs import Job
from headway.protocol.link import Notify


def post(cluster: Cluster, job: Job) -> None:
    """The notice is stored along with the job's end, and stays until a node has run it."""
    last = job.attempts[-1] if job.attempts else None
    variables = {
        "HEADWAY_JOB_ID": str(job.id),
        "HEADWAY_JOB_NAME": job.name,
        "HEADWAY_JOB_STATE": str(job.state),
        "HEADWAY_EXIT_CODE": "" if last is None or last.exit_code is None else str(last.exit_code),
    }
    key = f"{job.id}/{job.ended_at}"  # a job that is requeued ends again
    nodes = tuple(each.node for each in last.slices) if last else ()
    notice = Notify(job.user, job.program, variables, key, nodes)
    cluster.notices[key] = cluster.out.notices[key] = notice
    _send(cluster, notice)


def confirm(cluster: Cluster, key: str) -> None:
    if cluster.notices.pop(key, None):
        cluster.out.notices[key] = None
        cluster.notices_sent.pop(key, None)


def forget_sent(cluster: Cluster, node: str) -> None:
    """The node has begun a new session, so it may have missed them."""
    sent = cluster.notices_sent
    cluster.notices_sent = {key: each for key, each in sent.items() if each[0] != node}


def sweep(cluster: Cluster) -> None:
    patience = cluster.config.hooks.timeout + cluster.config.cluster.node_timeout
    stuck: set[tuple[str, tuple[str, ...]]] = set()
    for key, notice in cluster.notices.items():
        name, sent_at = cluster.notices_sent.get(key, ("", 0.0))
        node = cluster.nodes.get(name)
        if node and node.reachable and cluster.steady - sent_at < patience:
            continue
        if (notice.user, notice.nodes) not in stuck and not _send(cluster, notice):
            stuck.add((notice.user, notice.nodes))


def _send(cluster: Cluster, notice: Notify) -> bool:
    """The job's directory may exist only where it ran, so those nodes get time to reconnect."""
    timeout = cluster.config.cluster.node_timeout
    own = [name for name in notice.nodes if name in cluster.heard]
    own = [name for name in own if cluster.steady - cluster.heard[name] <= timeout]
    for name in own or cluster.nodes:
        node = cluster.nodes[name]
        if node.reachable and not node.outdated and node.user in (None, notice.user):
            cluster.out.orders[name].append(notice)
            cluster.notices_sent[notice.key] = (name, cluster.steady)
            return True
    return False
