"""From options to a shape: tasks, nodes, CPUs, memory, GPUs and consumables."""

from __future__ import annotations

import re

from headway.compat.options import Given, Table
from headway.compat.slurm import values
from headway.compat.slurm.command import Failure, say
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol import drafts


MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_WHOLE_GPU = 1000
_GPU_OPTIONS = {
    "gpus": "job",
    "gres": "node",
    "gpus-per-node": "node",
    "gpus-per-socket": "node",
    "gpus-per-task": "process",
}


def number(given: Given, key: str) -> int:
    """0 if it is not given."""
    return values.count(given[key], f"--{key}") if key in given else 0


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
    gpus, gpus_per, model = gpus_asked(given)
    named = named_hosts(given)
    shape = _layout(table, given, len(named), gpus, gpus_per)
    if not gpus_per and "ntasks-per-gpu" in given:
        gpus, gpus_per = -(-shape["procs"] // number(given, "ntasks-per-gpu")), "job"
    shape["cpus"] = cpus_per_task(given, shape, gpus, gpus_per)
    shape["needs"] = needs(given, gpus, gpus_per) + _consumables(given)
    shape["gpu_model"] = model
    shape["include" if len(named) <= (shape.get("nodes") or shape["procs"]) else "on"] = named
    shape["exclude"] = hosts(given.get("exclude"))
    shape["exclusive"] = given.last_of("exclusive", "oversubscribe") == "exclusive"
    shape["time"] = values.time_limit(given.get("time", "0"))
    shape["require"] = requirements(given.get("constraint"))
    return shape


def _layout(table: Table, given: Given, named: int, gpus: int, gpus_per: str) -> drafts.Shape:
    tasks, each = number(given, "ntasks"), number(given, "ntasks-per-node")
    least, most = values.node_range(given["nodes"]) if "nodes" in given else (0, 0)
    if 0 < most < named:
        raise Failure(f"invalid number of nodes (-N {named}-{most})")
    if least or not tasks:
        least = max(least, named)
    if not tasks and not each:
        tasks = _implied_tasks(given, least or 1, gpus, gpus_per)
    if 0 < tasks < least:
        warn_of_spare_nodes(table, given, tasks, least)
        least = tasks
    if "overcommit" in given:
        least = least or (-(-tasks // each) if tasks and each else max(1, named))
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
    if (most := min(most, tasks or most)) > least:
        shape["max_nodes"] = most
    return shape


def _implied_tasks(given: Given, nodes: int, gpus: int, gpus_per: str) -> int:
    if gpus_per == "process" and "gpus" in given:
        return max(1, _typed_count(given["gpus"], "gpus")[1] // gpus)
    if gpus_per in ("job", "node") and "ntasks-per-gpu" in given:
        return number(given, "ntasks-per-gpu") * gpus * (nodes if gpus_per == "node" else 1)
    return 0


def warn_of_spare_nodes(table: Table, given: Given, tasks: int, nodes: int) -> None:
    if "quiet" not in given:
        fact = f"can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"
        say(f"{table.command}: Warning: {fact}")


def cpus_per_task(given: Given, shape: drafts.Shape, gpus: int, gpus_per: str) -> int:
    """0 leaves it to the partition."""
    cpus, on_node = number(given, "cpus-per-task"), shape["procs"] // (shape.get("nodes") or 1) or 1
    if "cpus-per-gpu" in given:
        if cpus:
            raise Failure("--cpus-per-gpu is mutually exclusive with --cpus-per-task")
        sharing = {"job": shape["procs"], "node": on_node}.get(gpus_per, 1)
        cpus = -(-gpus * number(given, "cpus-per-gpu") // sharing)
    return max(cpus, -(-number(given, "mincpus") // on_node))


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


def _need(name: str, amount: int, per: str) -> drafts.Need:
    return {"name": name, "amount": amount, "per": per}


def gpus_asked(given: Given) -> tuple[int, str, str]:
    """How many, per what, and of which model. The most specific option counts."""
    found = 0, "", ""
    for key, per in _GPU_OPTIONS.items():
        items = [each for each in given.get(key).split(",") if each]
        if key == "gres":
            items = [rest for name, rest in _gres(given) if name == "gpu"]
        if len(items) > 1:
            raise Invalid("A job can ask for one type of GPU only.", code="bad-gres")
        if items and (typed := _typed_count(items[0], key))[1]:
            found = typed[1], per, typed[0] or found[2]
    return found


def _gres(given: Given) -> list[tuple[str, str]]:
    items = [
        each.removeprefix("gres:").removeprefix("gres/") for each in given.get("gres").split(",")
    ]
    return [each.partition(":")[::2] for each in items if each and each.lower() != "none"]


def _typed_count(text: str, key: str) -> tuple[str, int]:
    """For `a100:2`, `a100`, `2` or nothing."""
    found = re.fullmatch(r"(?:([^:]+):)?([0-9]{1,15})([kKmMgGtT]?)|([\w.-]*)", text)
    if not found:
        code = "bad-license" if key == "licenses" else "bad-gres"
        raise Invalid(f"--{key} cannot end in {text[:40]!r}.", "Write [TYPE:]COUNT.", code)
    if found[2] is None:
        return found[4], 1
    return found[1] or "", int(found[2]) * 1024 ** " kmgt".index(found[3].lower() or " ")


def _consumables(given: Given) -> list[drafts.Need]:
    found = []
    for name, rest in _gres(given):
        if name != "gpu":
            kind, amount = _typed_count(rest, "gres")
            found.append(_need(f"{name}.{kind}" if kind else name, amount, "node"))
    for item in filter(None, given.get("licenses").split(",")):
        name, _, rest = item.replace("*", ":").partition(":")
        kind, amount = _typed_count(rest, "licenses")
        if kind:
            raise Invalid(f"{item[:40]!r} is not NAME[:COUNT].", code="bad-license")
        found.append(_need(name.partition("@")[0], amount, "job"))
    return found


def requirements(constraint: str) -> list[str]:
    if not constraint:
        return []
    if re.search(r"[][*?!]", constraint):
        hint = "Join features with & and |, without counts or brackets."
        raise Invalid(f"{constraint[:60]!r} is not supported.", hint, "bad-feature")
    return ["features=" + constraint.replace(",", "&")]
