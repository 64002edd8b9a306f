"""Taking nodes out of service, and putting them back."""

from headway.cluster.jobs import attempts
from headway.cluster.nodes import states
from headway.cluster.state import Cluster, part_of
from headway.model import limits
from headway.model.errors import Refused
from headway.model.jobs import Outcome, State
from headway.model.nodes import Node
from headway.protocol import link


def lose_jobs(cluster: Cluster, node: Node, message: str, only_leased: bool = False) -> None:
    for job in list(cluster.on_node[node.name].values()):
        attempt = attempts.current(job)
        if attempt and (job.rules.rerun or not only_leased):
            end = link.Ended(part_of(job, attempt), "lost", message=message)
            attempts.on_ended(cluster, node.name, end)


def _change(
    cluster: Cluster, node: Node, event: states.Event, reason: str, suspect: bool = False
) -> None:
    node.service = states.TRANSITIONS[node.service, event]
    node.reason, node.suspect, node.reported_by = reason[: limits.TEXT_LENGTH], suspect, ""
    node.reboot, node.returns = "", False
    node.changed_at, node.changed_by = cluster.now, ""
    cluster.checked.pop(node.name, None)
    cluster.streaks.pop(node.name, None)
    if suspect:
        cluster.checked[node.name] = cluster.steady
    cluster.node_changed(node)


def drain(cluster: Cluster, node: Node, reason: str) -> None:
    _change(cluster, node, "drain", reason)


def resume(cluster: Cluster, node: Node) -> None:
    _change(cluster, node, "resume", "")


def suspect(cluster: Cluster, node: Node, fault: str) -> None:
    """Drain a node until it proves healthy. An operator's word on it stands."""
    if (node.service, "fault") in states.TRANSITIONS:
        _change(cluster, node, "fault", fault, suspect=True)
        cluster.out.remarks.append(f"{node.name} is drained: {fault}")


def set_aside(cluster: Cluster, node: Node, fault: str) -> None:
    """Drain a node for a fault that no health check would find, until an operator resumes it."""
    if (node.service, "fault") in states.TRANSITIONS:
        _change(cluster, node, "fault", fault)
        cluster.out.remarks.append(f"{node.name} is drained: {fault}")


def report_failed(cluster: Cluster, node: Node, user: str, reason: str, trusted: bool) -> None:
    """Drain a node on a user's word. One who is no operator can keep only one node out."""
    if (node.service, "fault") not in states.TRANSITIONS:
        return
    if not trusted:
        others = [other for other in cluster.nodes.values() if other is not node]
        if earlier := next((other for other in others if other.reported_by == user), None):
            message = f"{earlier.name} is still out of service on your word."
            raise Refused(message, "Ask an operator to look at both.", "too-many-reports")
        if not any(other.takes_jobs and other.hardware.cpus for other in others):
            message = f"{node.name} is the last node in service."
            raise Refused(message, "Ask an operator to look at it.", "too-many-reports")
    # Without a health check nothing could prove it healthy, so it waits for an operator.
    _change(cluster, node, "fault", reason, suspect=bool(cluster.config.hooks.health_check))
    node.reported_by = user


def take_down(cluster: Cluster, node: Node, reason: str, user: str, force: bool) -> None:
    """End the node's jobs: by asking it, by its lease, or with `force` on the operator's word."""
    _change(cluster, node, "down", reason or f"taken down by {user}")
    if force:
        message = f"{user} declared that {node.name} is off."
        cluster.out.remarks.append(message)
    else:
        message = f"{user} took {node.name} down."
    for job in list(cluster.on_node[node.name].values()):
        outcome = Outcome(State.NODE_FAILED, "node-lost", message, user)
        attempts.stop(cluster, job, outcome, 0 if force else None)
    if force:
        lose_jobs(cluster, node, message)
