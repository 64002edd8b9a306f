"""From options to a shape: tasks, nodes, CPUs, memory, GPUs and consumables."""

from __future__ import annotations

import re

from headway.compat.options import Given, Table
from headway.compat.slurm import values
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.requests import distribution, hardware
from headway.compat.slurm.requests.gpus import (
    Gpus,
    conflict,
    gres_items,
    tasks_on_each_node,
    typed_count,
    with_implied,
)
from headway.compat.slurm.values import number
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import NodeView


MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
ALL_CPUS = -1
_WHOLE_GPU = 1000


def check_memory_options(given: Given) -> None:
    """For each source of options alone, since a stronger source may choose another of them."""
    if sum(key in given for key in MEMORY_OPTIONS) > 1:
        raise Failure("--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")


def hosts(text: str, is_path: bool = False) -> list[str]:
    """Text with a slash in it names a file of hosts."""
    if not text:
        return []
    from headway.model import hostlist

    if is_path or "/" in text:
        with open(text, encoding="utf-8-sig", errors="replace") as file:
            text = re.sub(r"#.*", "", file.read(1 << 23))
    return list(dict.fromkeys(hostlist.expand(text)))


def named_hosts(given: Given) -> list[str]:
    key = given.last_of("nodelist", "nodefile")
    return hosts(given[key], key == "nodefile") if key else []


def of_job(table: Table, given: Given) -> drafts.Shape:
    """It has at least every amount that the options name. What contradicts itself is refused."""
    is_in_order = bool(distribution.listed_hosts(given))
    given = distribution.with_listed_hosts(given)
    gpus, named = Gpus(given), named_hosts(given)
    if not is_in_order:  # so that n2 comes before n10, however they were written
        named.sort(key=lambda name: re.sub(r"[0-9]+", lambda found: found[0].zfill(20), name))
    given = with_implied(given, gpus)
    shape = _layout(table, given, len(named))
    shape["include" if len(named) <= (shape.get("nodes") or shape["procs"]) else "on"] = named
    equip(given, gpus, shape)
    shape["needs"] += consumables(given)
    shape["gpu_model"] = gpus.model
    shape["exclude"] = hosts(given.get("exclude"))
    shape["exclusive"] = given.last_of("exclusive", "oversubscribe") == "exclusive"
    shape["time"] = values.time_limit(given.get("time", "0"))
    shape["min_time"] = values.time_limit(given.get("time-min", "0"))
    shape["require"] = []
    if "contiguous" in given:
        shape["contiguous"] = True
    if disk := "tmp" in given and values.memory(given["tmp"], "--tmp"):
        shape["needs"].append(_need("tmp", disk, "node"))
    if hardware.SUITABLE in given and "on" not in shape:
        shape["on"] = given[hardware.SUITABLE].split(",")
    if (
        "spread-job" in given
        and not given.last_of("nodes", "ntasks-per-node")
        and "nodes" not in shape
    ):
        shape["spread"] = "round-robin"
    elif _fills_first(given, gpus, shape):
        shape["spread"] = "fill-first"
    if shape["exclusive"] and not shape["cpus"] and given.last_of(*MEMORY_OPTIONS) == "mem-per-cpu":
        shape["cpus"] = ALL_CPUS  # the memory is for every CPU that it holds
    if {"[", "*"} & set(constraint := given.get("constraint")):
        from headway.compat.slurm.requests import constraints

        return constraints.applied(constraint, shape)
    return shape | {"require": requirements(constraint)}


def _layout(table: Table, given: Given, named: int) -> drafts.Shape:
    tasks, each = number(given, "ntasks"), number(given, "ntasks-per-node")
    least, most = values.node_range(given["nodes"]) if "nodes" in given else (0, 0)
    if 0 < most < named:
        raise Failure(f"invalid number of nodes (-N {named}-{most})")
    if least or not tasks:
        least = max(least, named)
    if 0 < tasks < least:
        warn_of_spare_nodes(table, given, tasks, least)
        least = tasks
    if "overcommit" in given:
        least = overcommitted_nodes(given)
        return {"procs": least, "nodes": least}
    if each and tasks:  # then it is only the most on a node
        needed = -(-tasks // each)
        if 0 < most < needed:
            message = f"{tasks} tasks do not fit on {most} nodes with at most {each} on each."
            raise Invalid(message, code="bad-shape")
        least = most = max(least, needed, named)
        each = each if least * each == tasks else 0
    shape: drafts.Shape = {"procs": tasks or (least or 1) * (each or 1)}
    if least or each:
        shape["nodes"] = least or 1
    if each:
        shape["procs_per_node"] = each
    if (most := min(most, tasks or most)) > least and "use-min-nodes" not in given:
        shape["max_nodes"] = most
    return shape


def overcommitted_nodes(given: Given) -> int:
    tasks, each, named = (
        number(given, "ntasks"),
        number(given, "ntasks-per-node"),
        named_hosts(given),
    )
    if "nodes" in given or not tasks:
        least = max(values.node_range(given.get("nodes", "1"))[0], len(named))
        return min(least, tasks or least)
    return -(-tasks // each) if each else max(1, len(named))


def _fills_first(given: Given, gpus: Gpus, shape: drafts.Shape) -> bool:
    """As Slurm does with `-N2 -n4`, unless some option is about each node's tasks."""
    keys = "ntasks-per-node", "ntasks-per-gpu", "mincpus", "spread-job", "exclusive"
    is_free = not (given.last_of(*keys) or gpus.need[0] or "max_nodes" in shape)
    return is_free and 1 < (shape.get("nodes") or 0) < shape["procs"]


def warn_of_spare_nodes(table: Table, given: Given, tasks: int, nodes: int) -> None:
    if "quiet" not in given:
        fact = f"can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"
        say(f"{table.command}: Warning: {fact}")


def equip(given: Given, gpus: Gpus, shape: drafts.Shape) -> None:
    """Give a layout of tasks its CPUs, memory and GPUs. 0 CPUs leaves them to the partition."""
    count, per = gpus.need
    if not count and (per_gpu := number(given, "ntasks-per-gpu")):
        count = -(-shape["procs"] // per_gpu)
        if (shape.get("max_nodes") or 0) > shape["procs"]:  # more tasks would need more GPUs
            del shape["max_nodes"]
    cpus, on_node = _cpus(given, gpus, count if per == "job" else 0, shape["procs"])
    fewest = _narrow(shape, _tasks_wanted_on_node(given, gpus, cpus, on_node))
    if "overcommit" not in given and fewest < (wanted := tasks_on_each_node(given, gpus)):
        raise conflict(f"The GPUs of a node are for {wanted} tasks, but it may have only {fewest}.")
    shape["cpus"] = max(cpus, -(-on_node // fewest))
    shape["needs"] = needs(given, count, per)


def _cpus(given: Given, gpus: Gpus, shared_gpus: int, tasks: int) -> tuple[int, int]:
    """The least for each task, and the least on each node."""
    cpus, per_gpu = number(given, "cpus-per-task"), number(given, "cpus-per-gpu")
    if cpus and per_gpu:
        raise Failure("--cpus-per-gpu is mutually exclusive with --cpus-per-task")
    cpus = cpus or gpus.per_task * per_gpu or -(-shared_gpus * per_gpu // tasks)
    return cpus, max(number(given, "mincpus"), gpus.per_node * per_gpu)


def _tasks_wanted_on_node(given: Given, gpus: Gpus, cpus: int, on_node: int) -> int:
    return max(1, tasks_on_each_node(given, gpus), -(-on_node // (cpus or 1)))


def _narrow(shape: drafts.Shape, wanted: int) -> int:
    """Allow no more nodes than leave so many tasks on each. Gives the fewest that one may have."""
    tasks, least, most = shape["procs"], shape.get("nodes"), shape.get("max_nodes")
    if each := shape.get("procs_per_node"):
        return each
    if (most or 0) > tasks or (wanted == 1 and not least):
        return 1
    least = shape["nodes"] = least or max(1, len(shape.get("include", ())))
    if most:
        most = shape["max_nodes"] = max(least, min(most, tasks // wanted))
    return max(1, tasks // (most or least))


def widen(given: Given, shape: drafts.Shape) -> bool:
    """Take one more node, where the options leave their number to the amounts that they name."""
    given = distribution.with_listed_hosts(given)
    gpus, nodes = Gpus(given), shape.get("nodes")
    given = with_implied(given, gpus)
    if given.last_of("nodes", "ntasks-per-node", "overcommit"):
        return False
    if "ntasks" in given:
        wanted = _tasks_wanted_on_node(given, gpus, shape["cpus"], _cpus(given, gpus, 0, 1)[1])
        if not nodes or nodes >= shape["procs"] // wanted:
            return False
        shape["nodes"] = nodes + 1
        return True
    if (tasks := shape["procs"]) >= gpus.total:
        return False
    before, after = (max(_cpus(given, gpus, gpus.total, count)) for count in (tasks, tasks + 1))
    shape["cpus"] = shape["cpus"] // before * after if before else shape["cpus"]
    shape["nodes"] = shape["procs"] = tasks + 1
    return True


def needs(given: Given, gpus: int, gpus_per: str) -> list[drafts.Need]:
    found = [_need("gpus", gpus * _WHOLE_GPU, gpus_per)] if gpus else []
    if key := given.last_of(*MEMORY_OPTIONS):
        size = values.memory(given[key], f"--{key}")
        if key == "mem-per-gpu" and not gpus:
            raise Invalid("--mem-per-gpu needs a request for GPUs.", code="bad-gres")
        if key == "mem-per-gpu":
            found.append(_need("memory", size * gpus, gpus_per))
        else:
            found.append(_need("memory", size, "node" if key == "mem" else "cpu"))
    return found


def book_memory_of_whole_nodes(shape: drafts.Shape, nodes: Callable[[], list[NodeView]]) -> None:
    """--mem-per-cpu is for every CPU that it holds, also for those that its tasks leave over.

    One amount must do for all its nodes, so it is that of the largest one that has enough.
    """
    for need in shape["needs"] if shape.get("exclusive") and shape["cpus"] != ALL_CPUS else ():
        if (need["name"], need["per"]) == ("memory", "cpu"):
            wanted = [(node["cpus"] * need["amount"], node) for node in nodes()]
            enough = [size for size, node in wanted if size <= node["memory"]]
            most = max(enough, default=0) or max((size for size, _ in wanted), default=0)
            if most:
                need["amount"], need["per"] = most, "node"
                larger = (node["name"] for size, node in wanted if size > most)
                shape["exclude"] = [*shape.get("exclude", ()), *larger]


def _need(name: str, amount: int, per: str) -> drafts.Need:
    return {"name": name, "amount": amount, "per": per}


def consumables(given: Given) -> list[drafts.Need]:
    found = []
    for name, rest in gres_items(given):
        if name != "gpu":
            kind, amount = typed_count(rest, "gres")
            found.append(_need(f"{name}.{kind}" if kind else name, amount, "node"))
    for item in filter(None, given.get("licenses").split(",")):
        name, _, rest = item.replace("*", ":").partition(":")
        kind, amount = typed_count(rest, "licenses")
        if kind:
            raise Invalid(f"{item[:40]!r} is not NAME[:COUNT].", code="bad-license")
        found.append(_need(name.partition("@")[0], amount, "job"))
    return found


def requirements(constraint: str) -> list[str]:
    if not constraint:
        return []
    if re.search(r"[][*?!]", constraint):
        raise Invalid(
            f"{constraint[:60]!r} is not supported here.",
            "Join features with & and |.",
            "bad-feature",
        )
    return ["features=" + constraint.replace(",", "&")]
