"""The values of template fields that follow from a job and its allocation. Standard library only.

A node adds those that only it knows. `headway.model.templates` says what each field means.
"""

from __future__ import annotations

from itertools import groupby

from headway.model import hostlist

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

Fields = dict[str, object]
Held = tuple[str, int, int]  # a node, with the processes and the CPUs there


def of_job(
    number: int,
    array_id: int | None,
    index: int | None,
    name: str,
    user: str,
    partition: str,
    queue: str,
    attempt: int,
    step: int = 0,
) -> Fields:
    """`attempt` counts from 1, and so does `step`, where 0 is the job's own."""
    return {
        "id": number if array_id is None else array_id,
        "own_id": number,
        "label": number if array_id is None else f"{array_id}_{index}",
        "index": index,
        "name": name,
        "user": user,
        "partition": partition,
        "queue": queue,
        "attempt": attempt,
        "restarts": attempt - 1 or None,
        "reruns": attempt - 1,
        "last_digit": None if index is None else index % 10,
        "restarted": int(attempt > 1),
        "step": step - 1 if step else None,
    }


def of_terms(project: str | None, queue: str, service_class: str) -> Fields:
    return {"charged_to": project or queue, "service_class": service_class or "normal"}


def of_allocation(own: Sequence[Held], of_the_job: Sequence[Held]) -> Fields:
    """For a job or for a step of it, as its rank 0 sees them."""
    fields: Fields = {"node": own[0][0], "node_index": 0, "rank": 0, "local_rank": 0}
    for prefix, allocation in (("", own), ("job_", of_the_job)):
        nodes, procs, _ = zip(*allocation, strict=True)
        fields[f"{prefix}size"] = sum(procs)
        fields[f"{prefix}node_count"] = len(nodes)
        fields[f"{prefix}node_list"] = hostlist.fold(nodes)
        fields[f"{prefix}procs_by_node"] = _repeats(procs)
    fields["job_cpus_by_node"] = _repeats([cpus for _, _, cpus in of_the_job])
    return fields


def of_cores(of_the_job: Sequence[Held], size: int) -> Fields:
    """For a job that uses one CPU of each `size` that it holds, as its first node sees them."""
    used = [max(1, cpus // size) for _, _, cpus in of_the_job]
    return {"job_cpus_by_node": _repeats(used), "step_cpus": used[0]}


def in_parts(procs: Sequence[int], sizes: Sequence[int]) -> list[range]:
    """The places among a job's nodes of each part's. `procs` is by node, and `sizes` by part."""
    found, end = [], 0
    for size in sizes:
        start = end
        while size > 0 and end < len(procs):
            size, end = size - procs[end], end + 1
        found.append(range(start, end))
    return found


def of_parts(held: Sequence[Held], sizes: Sequence[int]) -> Fields:
    parts = ([held[at] for at in each] for each in in_parts([each[1] for each in held], sizes))
    found = [of_allocation(part, part) for part in parts if part]
    names = ("node_list", "node_count", "procs_by_node", "cpus_by_node")
    return {f"part_{name}": [each[f"job_{name}"] for each in found] for name in names}


def ranks_on(
    index: int, nodes: Sequence[str], procs: Sequence[int], cyclic: bool, rank_nodes: Sequence[str]
) -> list[int]:
    """The ranks that run on the node at `index`. The last two are as in a `Program`."""
    if rank_nodes:
        return [rank for rank, node in enumerate(rank_nodes) if node == nodes[index]]
    if not cyclic:
        first = sum(procs[:index])
        return list(range(first, first + procs[index]))
    return [
        sum(min(count, lap + (place < index)) for place, count in enumerate(procs))
        for lap in range(procs[index])
    ]


def _repeats(counts: Sequence[int]) -> str:
    runs = [(count, len(list(same))) for count, same in groupby(counts)]
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)
