"""Find unfit nodes, by a periodic check or by the jobs that fail there; and reboot nodes."""

from itertools import islice

from headway.cluster.jobs import prefetch
from headway.cluster.nodes import service
from headway.cluster.state import Cluster, Streak
from headway.model.errors import Refused
from headway.model.jobs import Attempt, Job, State
from headway.model.nodes import Load, Node
from headway.protocol import link

_MANY_USERS = 3  # whose launches failing in a row is no coincidence
_MOST_WITNESSES = 2000  # running jobs, in search of one that is like those that fail
_SETTLED_SECONDS = 5.0  # after which a job that still runs has been launched
_MOST_REMEMBERED = 100


def sweep(cluster: Cluster) -> None:
    hooks = cluster.config.hooks
    is_due = 0 < hooks.health_interval <= cluster.steady - cluster.all_checked_at
    if is_due := is_due and bool(hooks.health_check):
        cluster.all_checked_at = cluster.steady
    for node in cluster.nodes.values() if is_due or hooks.reboot else ():
        if is_due and node.reachable and node.service == "open":
            cluster.out.orders[node.name].append(link.CheckHealth(routine=True))
        if (
            node.reboot == "due"
            and hooks.reboot
            and node.reachable
            and not cluster.on_node[node.name]
        ):
            node.reboot = "ordered"
            cluster.out.orders[node.name].append(link.Reboot(hooks.reboot))
            cluster.out.remarks.append(f"{node.name} is rebooting.")
            cluster.node_changed(node)


def on_health(cluster: Cluster, node: Node, fault: str) -> None:
    if not fault:
        if node.suspect:
            service.resume(cluster, node)
            cluster.out.remarks.append(f"{node.name} has passed its check, and is back in service.")
    elif node.reboot == "ordered":
        service.drain(cluster, node, fault)
    elif node.suspect and not node.reported_by and node.reason != fault:
        node.reason = fault
        cluster.node_changed(node)
    else:
        service.suspect(cluster, node, fault)


# Reboots


def check_reboot(cluster: Cluster, node: Node) -> None:
    if not cluster.config.hooks.reboot:
        hint = 'Set it under [hooks] in headway.toml, as in reboot = "systemctl reboot".'
        raise Refused("No command for a reboot is configured.", hint, "no-reboot-command")
    if node.outdated or node.provider:
        why = "belongs to a provider" if node.provider else "runs an older Headway"
        raise Refused(f"{node.name} {why}, and cannot be rebooted from here.", code="cannot-reboot")


def reboot(cluster: Cluster, node: Node, reason: str) -> None:
    """Once it is idle. A node that an operator had taken out of service stays out."""
    returns = node.service == "open" or node.suspect or node.returns
    if returns:
        service.drain(cluster, node, reason)
    node.reboot, node.returns = "due", returns
    cluster.node_changed(node)


def on_hello(cluster: Cluster, node: Node, has_restarted: bool) -> None:
    if node.reboot != "ordered":
        return
    node.reboot = "" if has_restarted else "due"  # or the order may have been lost
    if has_restarted and node.returns:
        service.resume(cluster, node)
        service.suspect(cluster, node, "rebooted, and being checked")
        cluster.out.orders[node.name].append(link.CheckHealth())


# Launches. A mistyped command fails on every node, and must drain none.


def _likeness(job: Job) -> tuple[str, ...]:
    return job.user, job.program.directory, job.program.script, *job.command[:1]


def note_end(cluster: Cluster, node: Node, end: link.Ended) -> None:
    """Before the end is taken in."""
    job, run = cluster.live_run(end.part) or (None, None)
    if job is None or end.part[2] or not cluster.config.cluster.launch_failures:
        return
    if end.how == "launch":
        if isinstance(run, Attempt) and (slot := cluster.slots.get(run.slot)):
            prefetch.recall(cluster, slot)  # failures are short, and would be sent ever faster
        streak = cluster.streaks.setdefault(node.name, Streak())
        streak.count, streak.message, streak.user = streak.count + 1, end.message, job.user
        if len(streak.jobs) < _MOST_REMEMBERED:
            streak.jobs.add(_likeness(job))
        _judge(cluster, node, streak)
    elif end.how == "exit":
        note_launched(cluster, node, job)


def note_launched(cluster: Cluster, node: Node, job: Job) -> None:
    cluster.streaks.pop(node.name, None)
    likeness = _likeness(job)
    for name, streak in list(cluster.streaks.items()):
        if likeness in streak.jobs and name in cluster.nodes:
            streak.works_on = node.name
            _judge(cluster, cluster.nodes[name], streak)


def _judge(cluster: Cluster, node: Node, streak: Streak) -> None:
    most = cluster.config.cluster.launch_failures
    if streak.count < most:
        return
    if not streak.works_on and (streak.count // most).bit_count() == 1 and not streak.count % most:
        streak.works_on = _running_elsewhere(cluster, node, streak)
    users = {each[0] for each in streak.jobs}
    if not (streak.works_on or len(users) >= _MANY_USERS):
        return
    del cluster.streaks[node.name]
    # On a shared cluster one user's jobs keep only one node out, as their word would.
    alone = streak.user if len(users) == 1 and node.user is None else ""
    others = [each for each in cluster.nodes.values() if each is not node]
    if node.service != "open" or not any(each.takes_jobs and each.hardware.cpus for each in others):
        return
    if alone and any(each.reported_by == alone for each in others):
        return
    proof = f"though they start on {streak.works_on}" if streak.works_on else "of several users"
    # The node's own words name a user's files, which others may not see.
    words = f" The last: {streak.message}" if node.user else ""
    service.set_aside(
        cluster, node, f"{streak.count} jobs in a row failed to launch, {proof}.{words}"
    )
    node.reported_by = alone


def _running_elsewhere(cluster: Cluster, node: Node, streak: Streak) -> str:
    elsewhere = (
        (n, j) for n, jobs in cluster.on_node.items() if n != node.name for j in jobs.values()
    )
    for name, job in islice(elsewhere, _MOST_WITNESSES):
        if job.state is State.RUNNING and _likeness(job) in streak.jobs:
            attempt = job.attempts[-1]
            if attempt.logs or cluster.now - attempt.started_at > _SETTLED_SECONDS:
                return name
    return ""


# How busy a job keeps its cards


def sample_cards(cluster: Cluster, node: Node, load: Load) -> None:
    for job in cluster.on_node[node.name].values():
        for held in job.attempts[-1].slices if job.state is State.RUNNING else ():
            for card, _ in held.gpus if held.node == node.name else ():
                if card < len(load.cards) and not (
                    load.cards[card].blind or load.cards[card].failed
                ):
                    busy, count = cluster.gpu_samples.get(job.id, (0.0, 0))
                    use = load.cards[card].utilization
                    cluster.gpu_samples[job.id] = busy + (use if 0 <= use <= 1 else 0), count + 1
