"""Requests about nodes, partitions, queues and attributes."""

from collections.abc import Generator

from msgspec.structs import replace

from headway.cluster import stranding
from headway.cluster.nodes import health, membership, service
from headway.controller.context import Context
from headway.controller.views.nodes import node_view
from headway.model.errors import NotFound, Refused, did_you_mean
from headway.model.jobs import STARTED
from headway.model.nodes import Card, Hardware, Node
from headway.model.policy import PartitionConfig
from headway.protocol.requests import (
    Access,
    AddLocalNode,
    AskHost,
    ChangeNodes,
    CheckNodes,
    ListAttributes,
    ListNodes,
    ListPartitions,
    ListQueues,
    Suits,
)
from headway.scheduling.queues.access import part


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
    windows = {
        name: {"id": each.id, "starts_at": each.starts_at, "ends_at": each.ends_at}
        for each in sorted(cluster.reservations.values(), key=lambda each: -each.starts_at)
        if not (each.users or each.accounts)
        for name in each.nodes
    }
    listed = []
    for place, node in enumerate(chosen, 1):
        if node.name in cluster.nodes:
            view = node_view(cluster, node, reserved.get(node.name))
            view["maintenance"] = windows.get(node.name)
            if not context.sees_all:
                view["jobs"] = [n for n in view["jobs"] if context.may_list(cluster.jobs[n])]
                if node.reported_by not in ("", context.user):
                    view["reason"] = "a user's jobs have shown a fault"
            listed.append(view | {"partitions": partitions.get(node.name, [])})
        if place % 50 == 0:
            yield
    return {"nodes": listed}


_OF_PARTITIONS = [
    "state",
    "submit",
    "accounts",
    "deny_accounts",
    "classes",
    "min_nodes",
    "max_nodes",
    "hidden",
    "priority",
]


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
                **{key: getattr(settings, key) for key in _OF_PARTITIONS},
            }
        )
    return {"partitions": listed}


def list_queues(context: Context, request: ListQueues) -> object:
    cluster = context.cluster
    queues = cluster.scheduler.queues(cluster.now)
    if not context.sees_all:  # a user's own queue would show what they run
        own, shared = part(context.user), set(context.state.written.queues)
        shared |= {each["parent"] for each in queues} | set(
            map(cluster.config.queue_of, cluster.config.projects)
        )
        queues = [q for q in queues if q["name"] in shared or q["name"].rpartition(".")[2] == own]
    for each in queues:
        own_config = cluster.config.queues.get(each["name"])
        each["admins"] = own_config.admins if own_config else ()
    return {"queues": queues}


def suits(context: Context, request: Suits) -> object:
    cluster = context.cluster
    names = cluster.scheduler.meeting(request.require, cluster.now)
    return {"nodes": [name for name in names if name in cluster.nodes]}


def access(context: Context, request: Access) -> object:
    groups = {user: context.groups(user) for user in request.users}
    open_to = context.cluster.scheduler.open_to
    return {"queues": {user: open_to(user, groups[user]) for user in groups}}


def list_attributes(context: Context, request: ListAttributes) -> object:
    scheduler = context.cluster.scheduler
    values = scheduler.attributes("", context.cluster.now)
    return {"attributes": scheduler.attribute_table(), "cluster": values}


def ask_host(context: Context, request: AskHost) -> object:
    cluster, name = context.cluster, request.name
    node = membership.find(cluster, request.node)
    if request.question == "slots":
        job = context.state.find(name)
        if job.state not in STARTED or job.array is not None:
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
    for node in chosen if request.action == "reboot" else ():
        health.check_reboot(cluster, node)
    if request.action == "remove" and not request.force:
        gone = set(request.names)
        kept = (node for node in cluster.nodes.values() if node.name not in gone)
        hint = "Update or cancel the job first, or give --force if the node will join again."
        stranding.check(cluster, cluster.config, kept, hint)
    for node in chosen:
        # What a user has reported is not for everybody to read.
        reason = request.reason or ("" if node.reported_by else node.reason)
        if request.action == "drain":
            service.drain(cluster, node, reason or f"drained by {context.user}")
        elif request.action == "resume":
            service.resume(cluster, node)
        elif request.action == "reboot":
            health.reboot(cluster, node, request.reason or f"reboot asked for by {context.user}")
        elif request.action == "down":
            service.take_down(cluster, node, reason, context.user, request.force)
        else:
            membership.remove(cluster, node)
            del context.state.node_keys[node.key]
        node.changed_by = context.user
    return {}


def check_nodes(context: Context, request: CheckNodes) -> object:
    cluster, nodes = context.cluster, dict(context.cluster.nodes)
    for name, hardware in request.sizes.items():
        if hardware is None:
            nodes.pop(name, None)
        elif name in nodes:
            nodes[name] = replace(nodes[name], hardware=hardware)
        else:
            nodes[name] = Node(name, hardware, len(nodes))
    hint = "Run `headway up` without these options, and update or cancel the job first."
    stranding.check(cluster, cluster.config, nodes.values(), hint)
    return {}


def add_local_node(context: Context, request: AddLocalNode) -> object:
    """A local node that is already known gets the new key, as when its own files were lost."""
    cluster, state = context.cluster, context.state
    settings = state.settings
    user = None if settings.shared else settings.owner
    local = not state.store.database.replicated  # or it may have to follow another controller
    node = cluster.nodes.get(request.name)
    if node is not None and node.local:
        del state.node_keys[node.key]
        node.key, node.user = request.key, user
        cluster.node_changed(node)
    else:
        hardware = Hardware(request.cpus, request.memory, (Card(),) * request.gpus)
        node = Node(request.name, hardware, key=request.key, user=user, local=local)
        membership.add(cluster, node)
    state.node_keys[node.key] = node.name
    return {
        "controllers": [settings.local_endpoint] if local else cluster.controllers,
        "controller_key": settings.public_key,
        "user": user,
    }
