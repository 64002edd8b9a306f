"""Heterogeneous jobs. Each is one native job, whose shape has a part for every component."""

from __future__ import annotations

from headway.compat.options import Given, Table
from headway.compat.slurm import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.protocol.typed.views import JobView

MARK = "component"  # a key that no option has. The options after it are those of the next one.
_BY_NODES = {
    "JOB_NODELIST NODELIST": "part_node_list",
    "JOB_NUM_NODES NNODES": "part_node_count",
    "JOB_CPUS_PER_NODE": "part_cpus_by_node",
    "TASKS_PER_NODE": "part_procs_by_node",
}


def parsed(table: Table, given: Given, with_commands: bool = False) -> list[Given]:
    """A colon by itself parts the components on a command line. `given` is what stood before it."""
    found = [given]
    while ":" in (words := found[-1].operands)[: -1 if with_commands else 1]:
        at = words.index(":")
        found[-1] = Given(found[-1].pairs, words[:at])
        found.append(table.parse(words[at + 1 :], mixed=False))
    for place in reversed(range(len(found) - 1)):  # one without a command has that of the next
        found[place].operands = found[place].operands or found[place + 1].operands
    return found


def split(given: Given) -> list[Given]:
    """At each MARK."""
    found: list[list[tuple[str, str]]] = [[]]
    for pair in given.pairs:
        if pair[0] == MARK:
            found.append([])
        else:
            found[-1].append(pair)
    return [Given(pairs, given.operands) for pairs in found]


def variables(own: list[dict[str, str]]) -> dict[str, str]:
    """From those that each component would have by itself. The plain ones are the first's."""
    found = {"SLURM_HET_SIZE": str(len(own))}
    for place, plain in reversed(list(enumerate(own))):
        placed = plain | {
            f"SLURM_{name}": f"{{{field}:{place}}}"
            for names, field in _BY_NODES.items()
            for name in names.split()
        }
        found |= {f"{name}_HET_GROUP_{place}": text for name, text in placed.items()}
    return found | placed


def chosen(text: str, job: JobView) -> list[int]:
    """By --het-group."""
    from headway.model import indices

    count = len(job["record"]["shape"]["parts"]) if is_heterogeneous(job) else 1
    ranges = indices.parse(text)[0]
    if ranges[-1][1] >= count:
        raise values.invalid(
            "--het-group", text, f"Job {job['id']} has the groups 0 to {count - 1}."
        )
    return list(indices.members(ranges))


def is_heterogeneous(job: JobView) -> bool:
    return any(name == "components" for name, _ in job["record"]["labels"])


def view_of(job: JobView, place: int) -> JobView:
    """A raw view, as if that component were the job. What was used counts for the first."""
    from headway.model.fields import in_parts

    record, parts = job["record"], job["record"]["shape"]["parts"]
    if not is_heterogeneous(job):
        return job
    part = parts[place]
    view: Any = {**job, "procs": part["procs"], "partition": part["partition"]}
    view |= {"cpus": part["procs"] * max(1, part["cpus"]), "memory": 0, "gpus": 0}
    view |= {"record": {**record, "shape": part}}
    if place:
        view |= {"cpu_seconds": 0.0, "system_seconds": 0.0}
    if job["nodes"]:
        slices = record["attempts"][-1]["slices"]
        sizes = record["attempts"][-1]["part_sizes"] or [each["procs"] for each in parts]
        own = in_parts([each["procs"] for each in slices], sizes)[place]
        if not (slices := slices[own.start : own.stop]):
            view |= {"state": "cancelled", "cause": "cancelled", "ended_at": job["started_at"]}
        view["record"]["attempts"] = [
            *record["attempts"][:-1],
            record["attempts"][-1] | {"slices": slices},
        ]
        view |= {
            "nodes": [each["node"] for each in slices],
            "cpus": sum(each["cpus"] for each in slices),
        }
        view |= {
            "memory": sum(each["memory"] for each in slices),
            "gpus": sum(len(each["gpus"]) for each in slices),
        }
    result: JobView = view
    return result
