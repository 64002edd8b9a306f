"""Requests about nodes, partitions, queues and attributes."""

from collections.abc import Generator

from headway.cluster.nodes import membership, service
from headway.cluster.state import Cluster
from headway.controller.context import Context
from headway.controller.views import View, cards
from headway.model.errors import NotFound, Refused, did_you_mean
from headway.model.jobs import WHOLE_GPU, State
from headway.model.nodes import Card, Hardware, Node
from headway.model.policy import PartitionConfig
from headway.protocol.requests import (
    AddLocalNode,
    AskHost,
    ChangeNodes,
    ListAttributes,
    ListNodes,
    ListPartitions,
    ListQueues,
)


def list_nodes(context: Context, request: ListNodes) -> Generator[None, None, object]:
    cluster = context.cluster
    chosen = [membership.find(cluster, name) for name in request.names] or list(
        cluster.nodes.values()
    )
    partitions: dict[str, list[str]] = {}
    for partition, names in cluster.scheduler.partitions().items():
        for name in names:
            partitions.setdefault(name, []).append(partition)
    reserved = {
        name: each.id
        for each in cluster.reservations.values()
        if each.starts_at <= cluster.now
        for name in each.nodes
    }
    listed = []
    for place, node in enumerate(chosen, 1):
        if node.name in cluster.nodes:
            view = _node_view(cluster, node, reserved.get(node.name))
            listed.append(view | {"partitions": partitions.get(node.name, [])})
        if place % 50 == 0:
            yield
    return {"nodes": listed}


def _node_view(cluster: Cluster, node: Node, reservation: int | None) -> View:
    scheduler, hardware = cluster.scheduler, node.hardware
    jobs = [job.id for job in cluster.on_node[node.name].values() if job.state is State.RUNNING]
    free, alarm = scheduler.free(node.name), scheduler.alarm(node.name, cluster.now)
    if node.service != "open":
        state: str = "draining" if node.service == "drained" and jobs else node.service
    elif not node.reachable:
        state = "unreachable"
    else:
        state = "overloaded" if alarm else "up"
    load = cluster.loads.get(node.name)
    uses = dict(enumerate(load.cards)) if load else {}
    gpus = []
    for number, (card, left) in enumerate(
        zip(hardware.gpus, scheduler.free_cards(node.name), strict=True)
    ):
        use = uses.get(number)
        gpus.append(
            {
                "id": number,
                "model": card.model,
                "memory": card.memory,
                "booked": cards(WHOLE_GPU - left),
                "utilization": use and use.utilization,
                "memory_used": use and use.memory_used,
                "foreign": bool(use and use.foreign),
            }
        )
    return {
        "name": node.name,
        "address": node.address,
        "state": state,
        "reachable": node.reachable,
        "reason": node.reason or alarm,
        "cpus": hardware.cpus,
        "free_cpus": max(0, free["cpus"]),
        "memory": hardware.memory,
        "free_memory": max(0, free["memory"]),
        "gpus": len(hardware.gpus),
        "free_gpus": cards(max(0, free.get("gpus", 0))),
        "cards": gpus,
        "jobs": jobs,
        "reservation": reservation,
        "containment": node.containment,
        "provider": node.provider or None,
        "ends_at": node.ends_at,
        "attributes": scheduler.attributes(node.name, cluster.now),
    }


def list_partitions(context: Context, request: ListPartitions) -> object:
    cluster, listed = context.cluster, []
    for name, members in cluster.scheduler.partitions().items():
        settings = cluster.config.partitions.get(name, PartitionConfig())
        listed.append(
            {
                "name": name,
                "default": name == cluster.scheduler.default_partition(),
                "nodes": [each for each in members if each in cluster.nodes],
                "max_time": settings.max_time and float(settings.max_time),
                "default_time": settings.default_time and float(settings.default_time),
                "default_memory": settings.default_memory and int(settings.default_memory),
            }
        )
    return {"partitions": listed}


def list_queues(context: Context, request: ListQueues) -> object:
    return {"queues": context.cluster.scheduler.queues(context.cluster.now)}


def list_attributes(context: Context, request: ListAttributes) -> object:
    scheduler = context.cluster.scheduler
    values = scheduler.attributes("", context.cluster.now)
    return {"attributes": scheduler.attribute_table(), "cluster": values}


def ask_host(context: Context, request: AskHost) -> object:
    cluster, name = context.cluster, request.name
    node = membership.find(cluster, request.node)
    if request.question == "slots":
        job = context.ledger.find(name)
        if job.state is not State.RUNNING or job.array is not None:
            raise Refused(f"Job {job.label} is not running.", code="not-running")
        return {"value": sum(s.cpus for s in job.attempts[-1].slices if s.node == node.name)}
    values = cluster.scheduler.attributes(node.name, cluster.now)
    known = [*values, *(each["name"] for each in cluster.scheduler.attribute_table())]
    if name not in known:
        hint = did_you_mean(name, known)
        raise NotFound(f"There is no attribute {name[:60]!r}.", hint, "unknown-attribute")
    if request.question == "scaling":
        return {"value": cluster.scheduler.scaling(node.name, name)}
    if name not in values:
        raise NotFound(f"{node.name} has no value for {name}.", code="no-value")
    return {"value": values[name]}


def change_nodes(context: Context, request: ChangeNodes) -> object:
    cluster = context.cluster
    chosen = [membership.find(cluster, name) for name in dict.fromkeys(request.names)]
    for node in chosen if request.action == "remove" else ():
        membership.check_removable(cluster, node)
    for node in chosen:
        if request.action == "drain":
            service.drain(cluster, node, request.reason or f"drained by {context.user}")
        elif request.action == "resume":
            service.resume(cluster, node)
        elif request.action == "down":
            service.take_down(cluster, node, request.reason, context.user, request.force)
        else:
            membership.remove(cluster, node)
            del context.ledger.node_keys[node.key]
    return {}


def add_local_node(context: Context, request: AddLocalNode) -> object:
    """A local node that is already known gets the new key, as when its own files were lost."""
    cluster, ledger = context.cluster, context.ledger
    settings = ledger.settings
    user = None if settings.shared else settings.owner
    local = not ledger.store.database.replicated  # or it may have to follow another controller
    node = cluster.nodes.get(request.name)
    if node is not None and node.local:
        del ledger.node_keys[node.key]
        node.key, node.user = request.key, user
        cluster.node_changed(node)
    else:
        hardware = Hardware(request.cpus, request.memory, (Card(),) * request.gpus)
        node = Node(request.name, hardware, key=request.key, user=user, local=local)
        membership.add(cluster, node)
    ledger.node_keys[node.key] = node.name
    return {
        "controllers": [settings.local_endpoint] if local else cluster.controllers,
        "controller_key": settings.public_key,
        "user": user,
    }
