"""`--notify`: a command that some node runs, or a letter that it delivers, at least once."""

from headway.cluster import letters
from headway.cluster.state import Cluster
from headway.model.jobs import DEFAULT_PROGRAM, Job, State
from headway.protocol.link import Notify

_MOST_WAITING = 10_000  # of one user. More letters are dropped, as while a mail server is down
_TIME_PARTS = {"time-50": 0.5, "time-80": 0.8, "time-90": 0.9}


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
    _add(cluster, notice)


def restore(cluster: Cluster, stored: dict[str, Notify]) -> None:
    cluster.notices = stored
    cluster.notices_waiting.update(notice.user for notice in stored.values())


def _add(cluster: Cluster, notice: Notify) -> None:
    cluster.notices_waiting[notice.user] += notice.key not in cluster.notices
    cluster.notices[notice.key] = cluster.out.notices[notice.key] = notice
    _send(cluster, notice)


def on_start(cluster: Cluster, job: Job, first_of_array: bool) -> None:
    """These three are for a job with `notify_to`."""
    events = job.program.notify_on
    if "start" in events and (job.array_id is None or "tasks" in events):
        _write(cluster, job, "start")
    elif "start" in events and first_of_array and job.array_id is not None:
        _write(cluster, cluster.jobs[job.array_id], "start")
    if not _TIME_PARTS.keys().isdisjoint(events) and (job.array_id is None or "tasks" in events):
        cluster.timed[job.id] = job


def on_requeue(cluster: Cluster, job: Job) -> None:
    events = job.program.notify_on
    if "requeue" in events and (job.array_id is None or "tasks" in events):
        _write(cluster, job, "requeue")


def on_end(cluster: Cluster, job: Job) -> None:
    events = job.program.notify_on
    is_subject = job.array is None if "tasks" in events else job.array_id is None
    has_failed = job.state is not State.COMPLETED
    if is_subject and (
        "end" in events
        or ("fail" in events and has_failed)
        or ("time" in events and job.state is State.TIMEOUT)
    ):
        _write(cluster, job, "end")


def _write(cluster: Cluster, job: Job, event: str) -> None:
    config, nodes = cluster.config.notify, job.attempts[-1].slices[:1] if job.attempts else ()
    for place, address in enumerate(job.program.notify_to):
        is_full = cluster.notices_waiting[job.user] >= _MOST_WAITING
        if is_full or not letters.is_allowed(config, address):
            cluster.out.remarks.append(f"A notice of job {job.label} is dropped.")
            continue
        key = f"{job.id}/{cluster.now}/{event}/{place}"
        letter = letters.write(config, job, address, event, cluster.now)
        notice = Notify(job.user, DEFAULT_PROGRAM, {}, key, tuple(n.node for n in nodes), letter)
        _add(cluster, notice)


def _mind_the_time(cluster: Cluster, job: Job) -> None:
    if job.state not in (State.RUNNING, State.SUSPENDED):
        del cluster.timed[job.id]
    elif job.state is State.RUNNING and job.shape.time:
        attempt = job.attempts[-1]
        used = (cluster.now - attempt.started_at - attempt.paused) / job.shape.time
        for event, part in _TIME_PARTS.items():
            if event in job.program.notify_on and attempt.time_told < part <= used:
                attempt.time_told, cluster.out.jobs[job.id] = part, job
                _write(cluster, job, event)


def confirm(cluster: Cluster, key: str) -> None:
    if notice := cluster.notices.pop(key, None):
        cluster.notices_waiting[notice.user] -= 1
        cluster.out.notices[key] = None
        cluster.notices_sent.pop(key, None)


def forget_sent(cluster: Cluster, node: str) -> None:
    """The node has begun a new session, so it may have missed them."""
    sent = cluster.notices_sent
    cluster.notices_sent = {key: each for key, each in sent.items() if each[0] != node}


def sweep(cluster: Cluster) -> None:
    patience = cluster.config.hooks.timeout + cluster.config.cluster.node_timeout
    stuck: set[tuple[str, tuple[str, ...]]] = set()
    for job in list(cluster.timed.values()):
        _mind_the_time(cluster, job)
    for key, notice in list(cluster.notices.items()):
        if notice.letter and notice.letter.expires_at < cluster.now:
            cluster.out.remarks.append(f"A notice for {notice.user} is given up.")
            confirm(cluster, key)
            continue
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
