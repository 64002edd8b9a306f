"""Nodes as clients see them. These keys are public."""

from headway.cluster.nodes import leases
from headway.cluster.state import Cluster
from headway.controller.views.jobs import View, cards
from headway.model.jobs import STARTED, WHOLE_GPU
from headway.model.nodes import Node

UPGRADE = "upgrade this node: its Headway is older than the controller's"
_REBOOTS = {"": "", "due": "it reboots when it is idle", "ordered": "it is rebooting"}


def node_view(cluster: Cluster, node: Node, reservation: int | None) -> View:
    scheduler, hardware = cluster.scheduler, node.hardware
    jobs = [job.id for job in cluster.on_node[node.name].values() if job.state in STARTED]
    free, alarm = scheduler.free(node.name), scheduler.alarm(node.name, cluster.now)
    if node.service != "open":
        state: str = "draining" if node.service == "drained" and jobs else node.service
    elif not node.reachable:
        state = "unreachable"
    elif node.outdated:
        state = "draining" if jobs else "drained"
    else:
        state = "overloaded" if alarm else "up"
    reasons = (UPGRADE if node.outdated else "", node.reason or alarm, _REBOOTS[node.reboot])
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
                "failed": bool(use and use.failed),
                "note": use.note if use else "",
            }
        )
    return {
        "name": node.name,
        "address": node.address,
        "state": state,
        "reachable": node.reachable,
        "silent_since": None if node.reachable else node.silent_since,
        "given_up_at": leases.given_up_at(cluster, node) if jobs else None,
        "reason": "; ".join(filter(None, reasons)),
        "changed_at": node.changed_at,
        "changed_by": node.changed_by,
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
        "weight": scheduler.weight(node.name),
        "attributes": scheduler.attributes(node.name, cluster.now),
    }
