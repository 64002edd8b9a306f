"""Leases: how long a node may run jobs without hearing from the controller."""

from headway.cluster.nodes import service
from headway.cluster.state import Cluster
from headway.model.nodes import Load, Node
from headway.protocol import link


def lease_margin(lease: float) -> float:
    """How long after a lease has lapsed its jobs are surely dead, even if clocks drift apart."""
    return 2.0 + 0.02 * lease


def given_up_at(cluster: Cluster, node: Node) -> float | None:
    """When a silent node's jobs are lost, those that may be run again. None without a lease."""
    if node.lease is None or node.reachable:
        return None
    return cluster.heard_at(node.name) + node.lease + lease_margin(node.lease)


def confirm(cluster: Cluster, node: Node, held: float | None) -> None:
    """A node reports each change of its lease at once, and so in the order of their granting."""
    grants = cluster.grants[node.name]
    if len(grants) > 1 and grants[1] == held:
        del grants[0]
    if held is None and grants == [None]:
        cluster.unsuspended.discard(node.name)


def renew(cluster: Cluster, node: Node, sent_at: float, load: Load | None) -> None:
    cluster.heard[node.name] = cluster.steady
    if not node.reachable:
        node.reachable, node.silent_since = True, None
        cluster.node_changed(node)
    _grant(cluster, node, sent_at)
    if load is not None:
        cluster.loads[node.name] = load
        cluster.scheduler.report_load(node.name, load, cluster.now)


def _grant(cluster: Cluster, node: Node, sent_at: float) -> None:
    granted = None if node.local or cluster.stopping else float(cluster.config.cluster.lease)
    grants = cluster.grants[node.name]
    if granted != grants[-1]:
        grants.append(granted)
    # Any renewal may be the last to arrive, so we count on the longest until the node confirms.
    longest = None if None in grants else max(each or 0.0 for each in grants)
    if node.lease != longest:
        node.lease = longest
        cluster.node_changed(node)
    cluster.out.orders[node.name].append(link.Renewed(sent_at, granted))


def suspend_leases(cluster: Cluster) -> None:
    """Before a planned stop. `cluster.unsuspended` empties as the nodes confirm."""
    cluster.stopping = True
    for node in cluster.nodes.values():
        if not node.local and cluster.grants.get(node.name, [node.lease]) != [None]:
            cluster.unsuspended.add(node.name)
            if node.reachable:
                _grant(cluster, node, 0.0)


def sweep(cluster: Cluster) -> None:
    """Notice silent nodes and lapsed leases, and look after nodes that are suspect."""
    timeout = cluster.config.cluster.node_timeout
    for name, heard in cluster.heard.items():
        silence = cluster.steady - heard
        if silence <= timeout:
            continue
        node = cluster.nodes[name]
        if node.reachable:
            mark_unreachable(cluster, node)
        elif node.silent_since is None:  # it has not been heard since a restart
            node.silent_since = cluster.heard_at(node.name)
            cluster.out.nodes[name] = node
        if node.lease is not None and silence > node.lease + lease_margin(node.lease):
            message = f"{name} was silent for longer than its lease."
            service.lose_jobs(cluster, node, message, only_leased=True)
    for name, checked in cluster.checked.items():
        if cluster.steady - checked > timeout:
            cluster.checked[name] = cluster.steady
            cluster.out.orders[name].append(link.CheckHealth())


def mark_unreachable(cluster: Cluster, node: Node) -> None:
    node.reachable, node.silent_since = False, cluster.heard_at(node.name)
    cluster.node_changed(node)
    cluster.loads.pop(node.name, None)
    cluster.scheduler.report_load(node.name, None, cluster.now)
    cluster.out.remarks.append(f"{node.name} is unreachable.")
