"""sinfo: partitions and their nodes."""

from __future__ import annotations

import time

from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured
from headway.compat.slurm import CLUSTER, RELEASE, command, values
from headway.compat.slurm.command import Failure, listed
from headway.compat.slurm.listings import columns, jobs, showing
from headway.compat.slurm.listings.nodes import STATES, Node
from headway.compat.slurm.listings.queue_fields import NULL, constants
from headway.model import hostlist

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Literal

    from headway.client.wire import Connection
    from headway.compat.slurm.listings.columns import Column, Field
    from headway.protocol.typed.views import PartitionView, ReservationView

TABLE = Table(
    "sinfo",
    "[OPTIONS]",
    [
        honoured("-d --dead", "", "Only nodes that do not respond."),
        honoured("-e --exact", "", "Nodes share a line only if their sizes are equal."),
        honoured("-o --format", "FORMAT", "Columns, as in '%P %.6D %t'."),
        honoured("-O --Format", "FORMAT", "Columns, as in Partition,Nodes:.6,StateLong."),
        honoured("-i --iterate", "SECONDS", "List again and again."),
        honoured("-R --list-reasons", "", "Why nodes are down or drained."),
        honoured("-l --long", "", "More columns."),
        honoured("-N --Node", "", "One line for each node in each partition."),
        honoured("-n --nodes", "HOSTS", "Only these nodes."),
        honoured("-h --noheader", "", "No heading."),
        honoured("-p --partition", "NAMES", "Only these partitions."),
        honoured("-T --reservation", "", "Reservations in place of nodes."),
        honoured("-r --responding", "", "Only nodes that respond."),
        honoured("-S --sort", "LETTERS", "The order, as in #P,-t."),
        honoured("-t --states", "STATES", "Only nodes in these states."),
        honoured("-s --summarize", "", "One line for each partition."),
        *command.common_options(),
        honoured("-a --all", "", "Hidden partitions too."),
        honoured("--hide", "", "Not those, as is usual."),
        honoured("-F --future", "", "Future nodes too, of which there are none."),
        honoured("--noconvert", "", "Sizes in megabytes, as they always are."),
        command.verbose_option(),
        *command.json_options(),
        *command.federation_options("--federation", "--local"),
    ],
)
complain = command.complainer("sinfo", "slurm_load_partitions: ")

_VARIABLES = {
    "SINFO_ALL": "--all",
    "SINFO_FORMAT": "--format",
    "SINFO_PARTITION": "--partition",
    "SINFO_SORT": "--sort",
}
_LAYOUTS = {  # the short one and the long one
    "summarize": ("%#P %.5a %.10l %.16F %N",) * 2,
    "Node": ("%#N %.6D %.#P %6t", "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"),
    "list-reasons": ("%20E %9u %19H %N", "%20E %12U %19H %6t %N"),
    "": ("%#P %.5a %.10l %.6D %.6t %N", "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"),
}
_NEVER = (
    "unknown future perfctrs cloud completing comp powering_down powered_down power_down "
    "powering_up fail maint reboot planned npc unk"
)


class Line:
    """Nodes of one partition that share a line."""

    def __init__(self, partition: PartitionView, nodes: list[Node]) -> None:
        self.partition, self.nodes = partition, nodes

    def first(self, value: Callable[[Node], object]) -> object:
        return value(self.nodes[0]) if self.nodes else "n/a"

    def least(self, value: Callable[[Node], int]) -> str:
        found = {value(node) for node in self.nodes}
        return f"{min(found, default=0)}{'+' * (len(found) > 1)}"

    def span(self, value: Callable[[Node], object]) -> str:
        found = sorted({str(value(node)) for node in self.nodes}, key=columns.natural) or ["N/A"]
        return found[0] if len(found) == 1 else f"{found[0]}-{found[-1]}"

    def node_counts(self, parts: int) -> str:
        busy = sum(bool(node.used_cpus) and node.state != "down" for node in self.nodes)
        idle = sum(node.in_service and not node.used_cpus for node in self.nodes)
        counts = busy, idle, len(self.nodes) - busy - idle, len(self.nodes)
        return "/".join(map(str, counts[:parts]))

    def cpu_counts(self) -> str:
        used, total = sum(n.used_cpus for n in self.nodes), sum(n.cpus for n in self.nodes)
        idle = sum(node.cpus - node.used_cpus for node in self.nodes if node.in_service)
        return f"{used}/{idle}/{total - used - idle}/{total}"


def _state(node: Node, short: bool) -> str:
    return (STATES[node.state] if short else node.state) + "*" * (not node.responds)


def _closer_with_id(node: Node) -> str:
    name = node.closer
    return name if name == "Unknown" else f"{name}({values.user_ids(name)[0]})"


def _partition(line: Line) -> str:
    return str(line.partition["name"] + "*" * line.partition["default"])


def _availability(line: Line) -> str:
    return jobs.PARTITION_STATES[line.partition["state"]].lower()[:5]


def _job_size(line: Line) -> str:
    least, most = max(1, line.partition["min_nodes"]), line.partition["max_nodes"]
    return str(least) if least == most else f"{least}-{most or 'infinite'}"


def _topology(line: Line) -> str:
    found = zip(*(node.topology for node in line.nodes), strict=True) if line.nodes else [[0]] * 3
    return ":".join(f"{min(each)}{'+' * (len(set(each)) > 1)}" for each in found)


def _limit(line: Line, key: Literal["max_time", "default_time"], endless: str) -> str:
    return values.short_clock_text(line.partition[key], endless)


# Nodes share a line if they agree in all of these that are shown.
_DIVIDING: list[Field[Line]] = [
    ("a", "Available", "AVAIL", _availability),
    ("g", "Groups", "GROUPS", lambda x: ",".join(showing.groups_of(x.partition) or ["all"])),
    ("p", "PriorityTier", "PRIO_TIER", lambda x: jobs.tier(x.partition)),
    ("r", "Root", "ROOT", lambda x: "yes" if x.partition["submit"] == ["root"] else "no"),
    ("s", "Size", "JOB_SIZE", _job_size),
    ("b", "features_act", "ACTIVE_FEATURES", lambda x: x.first(lambda n: n.features or NULL)),
    ("E", "Reason", "REASON", lambda x: x.first(lambda n: n.reason or "none")),
    ("f", "Features", "AVAIL_FEATURES", lambda x: x.first(lambda n: n.features or NULL)),
    ("G", "Gres", "GRES", lambda x: x.first(lambda n: n.gres() or NULL)),
    ("l", "Time", "TIMELIMIT", lambda x: _limit(x, "max_time", "infinite")),
    ("L", "DefaultTime", "DEFAULTTIME", lambda x: _limit(x, "default_time", "n/a")),
    ("n", "NodeHost", "HOSTNAMES", lambda x: x.first(lambda n: n.name)),
    ("o", "NodeAddr", "NODE_ADDR", lambda x: x.first(lambda n: n.view["address"] or n.name)),
    ("P", "Partition", "PARTITION", _partition),
    ("R", "PartitionName", "PARTITION", lambda x: x.partition["name"]),
    ("t", "StateCompact", "STATE", lambda x: x.first(lambda n: _state(n, True))),
    ("T", "StateLong", "STATE", lambda x: x.first(lambda n: _state(n, False))),
    ("H", "TimeStamp", "TIMESTAMP", lambda x: x.first(lambda n: n.closed_at)),
    ("u", "User", "USER", lambda x: x.first(lambda n: n.closer)),
    ("U", "UserLong", "USER", lambda x: x.first(_closer_with_id)),
    ("", "Comment", "COMMENT", lambda x: x.first(lambda n: n.text("comment") or NULL)),
    ("", "Extra", "EXTRA", lambda x: x.first(lambda n: n.text("extra") or NULL)),
    ("", "AllocMem", "ALLOCMEM", lambda x: x.first(lambda n: n.used_memory)),
    ("", "GresUsed", "GRES_USED", lambda x: x.first(lambda n: n.gres(used=True) or NULL)),
    ("", "StateComplete", "STATECOMPLETE", lambda x: x.first(lambda n: "+".join(n.flags))),
]
_DIVIDING_IF_EXACT: list[Field[Line]] = [
    ("c", "CPUs", "CPUS", lambda x: x.least(lambda n: n.cpus)),
    ("e", "FreeMem", "FREE_MEM", lambda x: x.span(lambda n: n.free_memory or "N/A")),
    ("m", "Memory", "MEMORY", lambda x: x.least(lambda n: n.memory)),
    ("O", "CPUsLoad", "CPU_LOAD", lambda x: x.span(lambda n: n.load)),
    ("d", "Disk", "TMP_DISK", lambda x: x.least(lambda n: n.disk)),
    ("w", "Weight", "WEIGHT", lambda x: x.least(lambda n: n.view["weight"])),
    ("X", "Sockets", "SOCKETS", lambda x: x.least(lambda n: n.topology[0])),
    ("Y", "Cores", "CORES", lambda x: x.least(lambda n: n.topology[1])),
    ("Z", "Threads", "THREADS", lambda x: x.least(lambda n: n.topology[2])),
    ("z", "SocketCoreThread", "S:C:T", _topology),
]
_FIELDS: list[Field[Line]] = [
    *_DIVIDING,
    *_DIVIDING_IF_EXACT,
    ("A", "NodeAI", "NODES(A/I)", lambda x: x.node_counts(2)),
    ("C", "CPUsState", "CPUS(A/I/O/T)", Line.cpu_counts),
    ("D", "Nodes", "NODES", lambda x: len(x.nodes)),
    ("F", "NodeAIOT", "NODES(A/I/O/T)", lambda x: x.node_counts(4)),
    ("N", "NodeList", "NODELIST", lambda x: jobs.fold([node.name for node in x.nodes])),
    *constants(
        "B MaxCPUsPerNode MAX_CPUS_PER_NODE UNLIMITED,"
        "h OverSubscribe OVERSUBSCRIBE NO,"
        "I PriorityJobFactor PRIO_JOB_FACTOR 1,M PreemptMode PREEMPT_MODE OFF,"
        "S AllocNodes ALLOCNODES all,"
        f"v Version VERSION {RELEASE},V Cluster CLUSTER N/A,"
        " Port PORT 0"
    ),
]


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv, _VARIABLES)
    if given.operands:
        raise Failure(f"Unrecognized option: {given.operands[0]}")
    flags = "dead exact long no_header=noheader node_format=Node responding summarize"
    command.tell_settings(given, flags, "format nodes partition sort states")
    connection = connect("sinfo")
    show = _show_reservations if "reservation" in given else _show
    columns.repeat(given, lambda: show(connection, given))


def _show(connection: Connection, given: Given) -> None:
    complaint = "sinfo: error: Invalid node format specification"
    if given.last_of("format", "Format") == "Format":
        chosen = columns.by_names(given["Format"], _FIELDS, complaint)
    else:
        usual = _LAYOUTS[next((key for key in _LAYOUTS if key in given), "")]["long" in given]
        chosen = columns.by_letters(given.get("format", usual), _FIELDS, complaint)
    lines = _lines(connection, given, chosen)
    keys = columns.sort_keys(_FIELDS)
    keys["t"] = keys["T"] = lambda line: (
        -list(STATES).index(line.first(lambda n: n.state)) if line.nodes else 0
    )
    order = given.get("sort", "N" if "Node" in given else "#P,-t")
    if "#P" in order:
        places = list(dict.fromkeys(map(_partition, lines)))
        keys["P"] = lambda line: places.index(_partition(line))
    columns.sort(lines, order, keys)
    if given.last_of("json", "yaml"):
        from headway.compat.slurm.listings import documents

        found = (
            documents.of_nodes_alike(each.partition, each.nodes) for each in lines if each.nodes
        )
        documents.show(given, "sinfo", "sinfo", found)
        return
    heading = "noheader" not in given
    if heading and given.last_of("long", "iterate"):
        print(time.ctime())
    if heading and "clusters" in given:
        print(f"CLUSTER: {CLUSTER}")
    columns.show(chosen, lines, heading)


def _lines(connection: Connection, given: Given, chosen: list[Column]) -> list[Line]:
    nodes = list(filter(_node_filter(given), map(Node, connection.ask("nodes")["nodes"])))
    nodes.sort(key=lambda node: columns.natural(node.name))
    dividing = [field[3] for field in _DIVIDING + _DIVIDING_IF_EXACT * ("exact" in given)]
    shown = [column.value for column in chosen if column.value in dividing]
    keeps_empty = "Node" not in given and any(column.letter in ("P", "R") for column in chosen)
    lines: dict[tuple[object, ...], Line] = {}
    for partition in connection.ask("partitions")["partitions"]:
        if "partition" in given and partition["name"] not in listed(given, "partition"):
            continue
        if (
            partition["hidden"]
            and "partition" not in given
            and given.last_of("all", "hide") != "all"
        ):
            continue
        members = [node for node in nodes if partition["name"] in node.view["partitions"]]
        if not members and keeps_empty and "list-reasons" not in given:
            lines[partition["name"],] = Line(partition, [])
        for node in members:
            key = tuple(value(Line(partition, [node])) for value in shown)
            key += (partition["name"], node.name) if "Node" in given else ()
            lines.setdefault(key, Line(partition, [])).nodes.append(node)
    for line in lines.values():  # partitions that share a line may share nodes too
        line.nodes = sorted(set(line.nodes), key=lambda node: columns.natural(node.name))
    return list(lines.values())


def _node_filter(given: Given) -> Callable[[Node], bool]:
    names = set(hostlist.expand(given.get("nodes")))
    states = [each.lower().split("&") for each in listed(given, "states") if each.lower() != "all"]
    known = {*STATES, *STATES.values(), "no_respond", *_NEVER.split()}
    for word in (word for words in states for word in words if word not in known):
        raise Failure(f'Bad state string: "{word}". Valid states: {",".join(STATES)},no_respond')

    def suits(node: Node) -> bool:
        own = {*node.flags, node.state} | ({"allocated"} if node.used_cpus else set())
        own |= {STATES[each] for each in own if each in STATES and each != "drained"}
        own |= set() if node.responds else {"no_respond"}
        return (
            ("nodes" not in given or node.name in names)
            and (not states or any(own.issuperset(words) for words in states))
            and not ("dead" in given and node.responds)
            and not ("responding" in given and not node.responds)
            and not ("list-reasons" in given and node.in_service)
        )

    return suits


def _show_reservations(connection: Connection, given: Given) -> None:
    found = connection.ask("reservations")["reservations"]
    if given.last_of("json", "yaml"):
        from headway.compat.slurm.listings import documents

        documents.show(given, "sinfo", "reservations", map(documents.of_reservation, found))
        return
    if not found:
        print("No reservations in the system")
        return
    fields: list[Field[ReservationView]] = [
        ("n", "", "RESV_NAME", lambda r: r["name"] or r["id"]),
        ("t", "", "STATE", lambda r: "ACTIVE" if r["starts_at"] <= time.time() else "INACTIVE"),
        ("S", "", "START_TIME", lambda r: values.moment_text(r["starts_at"])),
        ("e", "", "END_TIME", lambda r: values.moment_text(r["ends_at"])),
        (
            "l",
            "",
            "DURATION",
            lambda r: values.clock_text(r["ends_at"] and r["ends_at"] - r["starts_at"]),
        ),
        ("N", "", "NODELIST", lambda r: jobs.fold(r["nodes"])),
    ]
    chosen = columns.by_letters("%#n  %.8t  %.19S  %.19e  %.11l  %N", fields, "")
    columns.show(chosen, found, "noheader" not in given)
