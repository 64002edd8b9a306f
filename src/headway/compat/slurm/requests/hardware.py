"""Options whose meaning depends on the nodes: their sockets and cores, and preferred features."""

from __future__ import annotations

from headway.compat.options import Given
from headway.compat.slurm import values
from headway.compat.slurm.command import listed
from headway.compat.slurm.requests.gpus import Gpus
from headway.model.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.client.wire import Connection

_KEYS = ("extra-node-info", "sockets-per-node", "cores-per-socket", "threads-per-core")
SUITABLE = "suitable nodes"  # a key that no option has


def settled(connection: Connection, given: Given) -> Given:
    """With what they come to in other options. Most jobs have none, and ask the cluster nothing."""
    if not given.last_of(*_KEYS, "ntasks-per-socket", "gpus-per-socket"):
        return given
    from headway.compat.slurm.listings.nodes import Node

    least = _least(given)
    partitions = set(listed(given, "partition"))
    nodes = [Node(each) for each in connection.ask("nodes")["nodes"]]
    nodes = [n for n in nodes if not partitions or partitions.intersection(n.view["partitions"])]
    suitable = [n for n in nodes if all(a >= b for a, b in zip(n.topology, least, strict=True))]
    if nodes and not suitable:
        message = "No node has {} sockets of {} cores with {} threads.".format(*least)
        raise Refused(message, "See `sinfo -N -o '%N %z'`.", "never-fits")
    implied = []
    if len(suitable) < len(nodes):
        implied.append((SUITABLE, ",".join(node.name for node in suitable)))
    if given.get("extra-node-info").split(":")[2:3] == ["1"]:
        implied.append(("threads-per-core", "1"))
    sockets = min((node.topology[0] for node in suitable), default=1)
    if "sockets-per-node" in given:
        sockets = least[0]
    if "ntasks-per-socket" in given:
        each = sockets * values.number(given, "ntasks-per-socket")
        implied.append(("ntasks-per-node", str(each)))
    if "gpus-per-socket" in given and least[0] > 1:
        count = given["gpus-per-socket"].rpartition(":")[2]
        each = least[0] * values.count(count, "--gpus-per-socket")
        if each > (gpus := Gpus(given)).per_node:
            on_node = "gpus-per-node", f"{gpus.model}:{each}".lstrip(":")
            given = Given([*given.pairs, on_node], given.operands)
    return given.over(Given(implied))


def _least(given: Given) -> list[int]:
    """Sockets, cores on each, and threads on each."""
    parts = [each.partition("-")[0] for each in given.get("extra-node-info").split(":")]
    if len(parts) > 3:
        raise values.invalid("-B", given["extra-node-info"], "Write SOCKETS[:CORES[:THREADS]].")
    texts = [given.get(key, part) for key, part in zip(_KEYS[1:], [*parts, "", ""], strict=False)]
    return [1 if text in ("", "*") else values.count(text, "sockets and cores") for text in texts]
