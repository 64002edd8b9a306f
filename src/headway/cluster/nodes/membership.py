"""Nodes join and leave the cluster."""

from headway.cluster.nodes import vacancies
from headway.cluster.state import Cluster
from headway.model import hostlist, limits
from headway.model.errors import NotFound, Refused, did_you_mean
from headway.model.nodes import Node


def find(cluster: Cluster, name: str) -> Node:
    if name not in cluster.nodes:
        hint = did_you_mean(name, list(cluster.nodes))
        raise NotFound(f"There is no node {name[:60]!r}.", hint, "unknown-node")
    return cluster.nodes[name]


def add(cluster: Cluster, node: Node) -> None:
    hostlist.check_name(node.name)
    if node.name in cluster.nodes:
        raise Refused(
            f"The cluster already has a node named {node.name}.",
            f"Choose another with --name, or first run `headway node remove {node.name}`.",
            "node-exists",
        )
    if len(cluster.nodes) >= limits.HOSTS:
        raise Refused(f"A cluster may have at most {limits.HOSTS:,} nodes.", code="too-many-nodes")
    node.number = next(reversed(cluster.nodes.values())).number + 1 if cluster.nodes else 0
    cluster.nodes[node.name] = node
    cluster.on_node[node.name] = {}
    cluster.node_changed(node)


def check_removable(cluster: Cluster, node: Node) -> None:
    if cluster.on_node[node.name]:
        hint = f"Drain it and wait for them, or run `headway node down {node.name}`."
        raise Refused(f"{node.name} still has jobs.", hint, "node-busy")
    for reservation in cluster.reservations.values():
        if node.name in reservation.nodes:
            message = f"{node.name} is part of reservation {reservation.id}."
            raise Refused(message, "Free that first.", "node-busy")


def remove(cluster: Cluster, node: Node) -> None:
    """Forget a node that `check_removable` has passed. Its key is worthless from then on."""
    name = node.name
    for table in (cluster.nodes, cluster.on_node, cluster.heard, cluster.checked):
        table.pop(name, None)
    cluster.grants.pop(name, None)
    cluster.loads.pop(name, None)
    cluster.usage.pop(name, None)
    cluster.streaks.pop(name, None)
    vacancies.forget(cluster, name)
    cluster.out.nodes[name] = None
