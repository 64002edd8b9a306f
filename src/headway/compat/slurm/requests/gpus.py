"""The options that ask for GPUs, and the nodes and tasks that they imply together."""

from __future__ import annotations

import re

from headway.compat.options import Given
from headway.compat.slurm import values
from headway.model.errors import Invalid

_PER_NODE = ("gres", "gpus-per-node", "gpus-per-socket")


class Gpus:
    """How many are asked for in all, on each node and for each task; 0 where nothing is said."""

    def __init__(self, given: Given) -> None:
        asked = {key: _asked(given, key) for key in ("gpus", *_PER_NODE, "gpus-per-task")}
        if len(models := {model for model, count in asked.values() if model and count}) > 1:
            raise _several_types()
        self.model = "".join(models)
        self.total = asked["gpus"][1]
        self.per_node = max(asked[key][1] for key in _PER_NODE)
        self.per_task = asked["gpus-per-task"][1]

    @property
    def need(self) -> tuple[int, str]:
        """The amount to book, and per what. With the layout that is implied, it meets the rest."""
        if self.per_task:
            return self.per_task, "process"
        return (self.per_node, "node") if self.per_node else (self.total, "job")


def _several_types() -> Invalid:
    return Invalid("A job can ask for one type of GPU only.", code="bad-gres")


def _asked(given: Given, key: str) -> tuple[str, int]:
    if key not in given:
        return "", 0
    items = [each for each in given[key].split(",") if each]
    if key == "gres":
        items = [rest for name, rest in gres_items(given) if name == "gpu"]
    if len(items) > 1:
        raise _several_types()
    return typed_count(items[0], key) if items else ("", 0)


def gres_items(given: Given) -> list[tuple[str, str]]:
    items = [
        each.removeprefix("gres:").removeprefix("gres/") for each in given.get("gres").split(",")
    ]
    return [each.partition(":")[::2] for each in items if each and each.lower() != "none"]


def typed_count(text: str, key: str) -> tuple[str, int]:
    """For `a100:2`, `a100`, `2` or nothing."""
    found = re.fullmatch(r"(?:([^:]+):)?([0-9]{1,15})([kKmMgGtT]?)|([\w.-]*)", text)
    if not found:
        code = "bad-license" if key == "licenses" else "bad-gres"
        raise Invalid(f"--{key} cannot end in {text[:40]!r}.", "Write [TYPE:]COUNT.", code)
    if found[2] is None:
        return found[4], 1
    return found[1] or "", int(found[2]) * 1024 ** " kmgt".index(found[3].lower() or " ")


def with_implied(given: Given, gpus: Gpus) -> Given:
    """The options, with the numbers of nodes and tasks that follow from those of GPUs."""
    tasks, each = values.number(given, "ntasks"), values.number(given, "ntasks-per-node")
    per_gpu = values.number(given, "ntasks-per-gpu")
    least, most = values.node_range(given["nodes"]) if "nodes" in given else (0, 0)
    implied = {}
    if per_gpu and (gpus.per_task or each):
        raise conflict("--ntasks-per-gpu cannot go with --gpus-per-task or --ntasks-per-node.")
    if gpus.per_task and "overcommit" in given:
        raise conflict("Tasks that overcommit cannot have GPUs of their own.")
    if gpus.total and gpus.per_node:
        nodes = _quotient(gpus.total, gpus.per_node, "on each node")
        if not least <= nodes <= (most or nodes) or 0 < tasks < nodes:
            raise conflict(
                f"{gpus.total} GPUs with {gpus.per_node} on each node take {nodes} nodes, which "
                "the numbers of nodes and tasks do not allow."
            )
        least = most = implied["nodes"] = nodes
    if gpus.total and (gpus.per_task or per_gpu):
        wanted = gpus.total * per_gpu or _quotient(gpus.total, gpus.per_task, "for each task")
        uneven = each and (wanted % each or not least <= wanted // each <= (most or wanted))
        if tasks not in (0, wanted) or wanted < least or uneven:
            raise conflict(
                f"The {gpus.total} GPUs are for {wanted} tasks, which the numbers of nodes and "
                "tasks do not allow."
            )
        tasks = implied["ntasks"] = wanted
    if (on_node := tasks_on_each_node(given, gpus)) and not each and (per_gpu or not tasks):
        implied["ntasks-per-node"] = on_node
    return (
        Given((key, str(count)) for key, count in implied.items()).over(given) if implied else given
    )


def tasks_on_each_node(given: Given, gpus: Gpus) -> int:
    """The fewest that a node's GPUs call for, or 0."""
    if gpus.per_node and gpus.per_task:
        return _quotient(gpus.per_node, gpus.per_task, "for each task")
    return gpus.per_node * values.number(given, "ntasks-per-gpu")


def _quotient(gpus: int, each: int, for_what: str) -> int:
    if gpus % each:
        raise conflict(f"{gpus} GPUs cannot be divided into {each} {for_what}.")
    return gpus // each


def conflict(message: str) -> Invalid:
    return Invalid(message, code="bad-gres")
