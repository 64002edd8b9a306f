"""The tasks and nodes of a step, from its options and from what its job holds."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from headway.compat.options import Given, Table
from headway.compat.slurm import values
from headway.compat.slurm.command import NEVER_FITS, Failure
from headway.compat.slurm.requests import binding, distribution, shapes
from headway.compat.slurm.requests.gpus import Gpus, with_implied

if TYPE_CHECKING:
    from headway.protocol.typed import drafts
    from headway.protocol.typed.records import SliceRecord
    from headway.protocol.typed.views import JobView


def cannot_create(job: JobView, why: str) -> Failure:
    return Failure(f"Unable to create step for job {job['id']}: {why}")


def whole_job(given: Given, job: JobView) -> drafts.Shape:
    """For the one step of a job that srun has made for it."""
    shape = job["record"]["shape"]
    shape = min(
        shape["parts"], key=lambda each: each["cpus"], default=shape
    )  # for counts of features
    tasks, nodes = job["procs"], None
    if "overcommit" in given:
        nodes = len(job["nodes"])
        each = values.number(given, "ntasks-per-node") or 1
        tasks = values.number(given, "ntasks") or nodes * each
    cpus = shapes.ALL_CPUS if shape["exclusive"] and not nodes else shape["cpus"]
    needs = [] if _sees_all_gpus(given) else _gpus_of_tasks(job)
    if not needs and (own := Gpus(_with_gpu_binding(given)).per_task) and not _sees_all_gpus(given):
        needs = shapes.needs(Given(), own, "process")
    return {"procs": tasks, "nodes": nodes, "cpus": cpus, "needs": needs}


def inside(table: Table, given: Given, job: JobView, inherits: bool) -> drafts.Shape:
    """With `inherits`, the job's variables stand in for options that are not given."""
    given = _with_gpu_binding(given)
    if hosts := distribution.listed_hosts(given):  # `rank_nodes` will place them
        kept = (p for p in given.pairs if p[0] not in ("nodes", "nodefile", "ntasks-per-node"))
        given = Given([*kept, ("nodelist", ",".join(hosts)), ("ntasks", str(len(hosts)))])
    gpus = Gpus(given)
    given = with_implied(given, gpus)
    slices = _usable(given, job)
    named = shapes.named_hosts(given)
    cpus = values.number(given, "cpus-per-task")
    room = {each["node"]: each["cpus"] // (cpus or 1) for each in slices}
    if not set(named) <= set(room):
        raise cannot_create(job, NEVER_FITS)
    named = list(filter(set(named).__contains__, room))  # in the job's order
    tasks, nodes = _size(table, given, job, room, named, inherits)
    shape: drafts.Shape = {"procs": tasks, "on": list(room), "include": named}
    if nodes < len(named):
        shape |= {"on": named, "include": []}
    rooms = sorted(room[name] for name in (named if nodes <= len(named) else ()) or room)
    if distribution.packs(given) and "nodes" not in given and "overcommit" not in given:
        shape["spread"] = "fill"
    elif _splits_evenly(tasks, rooms[-nodes:]) or "overcommit" in given:
        shape["nodes"] = nodes
    elif "nodes" in given and nodes < len(room):
        shape["on"] = list(dict.fromkeys([*named, *sorted(room, key=lambda n: -room[n])]))[:nodes]
    if "nodes" not in shape and "spread" not in shape and len(shape["on"]) == nodes and rooms[0]:
        shape["include"] = shape["on"]  # however uneven, each gets a task
    shapes.equip(given, gpus, shape)
    if _sees_all_gpus(given):
        shape["needs"] = [need for need in shape["needs"] if need["name"] != "gpus"]
    elif not any(need["name"] == "gpus" for need in shape["needs"]):
        shape["needs"] += _gpus_of_tasks(job)
    exact = given.last_of("exact", "exclusive", "whole", "overcommit") not in (None, "whole")
    shape["cpus"] = shape["cpus"] or (1 if exact else shapes.ALL_CPUS)
    shape["time"] = values.time_limit(given.get("time", "0"))
    return shape


def rank_nodes(given: Given, job: JobView, shape: drafts.Shape) -> list[str]:
    """The node of each task, if --distribution has more to say than block or cyclic."""
    if hosts := distribution.listed_hosts(given):
        shape["procs"] = len(hosts)
        return hosts
    if distribution.method(given) != "plane":
        return []
    slices = job["record"]["attempts"][-1]["slices"]
    rooms = {each["node"]: each["cpus"] // max(1, shape["cpus"]) for each in slices}
    if "overcommit" in given:
        rooms = dict.fromkeys(rooms, shape["procs"])
    names = list(dict.fromkeys([*shape.get("include", ()), *(shape.get("on") or rooms)]))
    rooms = {name: rooms[name] for name in names[: shape.get("nodes")]}
    return distribution.in_planes(distribution.plane_size(given), shape["procs"], rooms)


def _sees_all_gpus(given: Given) -> bool:
    return binding.gpus_of_each_task(given) == 0


def _with_gpu_binding(given: Given) -> Given:
    own = binding.gpus_of_each_task(given)
    return Given([("gpus-per-task", str(own))]).over(given) if own else given


def _usable(given: Given, job: JobView) -> list[SliceRecord]:
    slices = job["record"]["attempts"][-1]["slices"]
    first = values.count(given.get("relative", "0"), "--relative", 0)
    excluded = shapes.hosts(given.get("exclude"))
    if "relative" in given and given.last_of("nodelist", "nodefile", "exclude"):
        raise Failure("-r,--relative not allowed with -w,--nodelist or -x,--exclude.")
    least = values.node_range(given.get("nodes", "1"))[0]
    if "relative" in given and "nodes" in given and first + least > len(slices):
        fact = f"option incompatible with count of allocated nodes ({first}+{least}>{len(slices)})"
        raise Failure(f"--relative and --nodes {fact}")
    if first >= len(slices):
        count = f"({first}+1>{len(slices)})"
        raise Failure(f"--relative option incompatible with count of allocated nodes {count}")
    if not (usable := [each for each in slices[first:] if each["node"] not in excluded]):
        raise cannot_create(job, NEVER_FITS)
    return usable


def _size(
    table: Table, given: Given, job: JobView, room: dict[str, int], named: list[str], inherits: bool
) -> tuple[int, int]:
    """Tasks and nodes. A number that was only inherited gives way to the options."""
    tasks, each = values.number(given, "ntasks"), values.number(given, "ntasks-per-node")
    least, most = values.node_range(given["nodes"]) if "nodes" in given else (0, 0)
    if least > len(room):
        raise Failure(f"Only allocated {len(room)} nodes asked for {least}")
    nodes = min(most or len(named) or len(room), len(room))
    if tasks and not most and named and tasks > sum(room[name] for name in named):
        nodes = len(room)
    if tasks and each:
        nodes = max(least, len(named), -(-tasks // each))
    elif each:
        tasks = nodes * each
    elif not tasks:
        tasks = _inherited_tasks(job, nodes, inherits)
        if nodes < len(job["nodes"]) and "overcommit" not in given:
            rooms = sorted((room[name] for name in named or room), reverse=True)
            tasks = min(tasks, max(nodes, sum(rooms[:nodes])))
    if tasks and each and nodes > (most or nodes):
        raise cannot_create(job, f"{tasks} tasks do not fit on {most} nodes with {each} on each")
    if tasks < least and "ntasks" not in given:
        tasks = least  # one on each node that is named, whatever the job's own number
    if tasks < least:
        shapes.warn_of_spare_nodes(table, given, tasks, least)
    return tasks, min(nodes, tasks)


def _inherited_tasks(job: JobView, nodes: int, inherits: bool) -> int:
    if each := job["record"]["shape"]["procs_per_node"]:
        usual = str(job["procs"])
        if not inherits or os.environ.get("SLURM_NTASKS", usual) == usual:
            return int(each * nodes)
    if inherits and (text := os.environ.get("SLURM_NTASKS") or os.environ.get("SLURM_NPROCS")):
        return values.count(text, "SLURM_NTASKS")
    return nodes


def _splits_evenly(tasks: int, rooms: list[int]) -> bool:
    each, rest = divmod(tasks, len(rooms))
    return min(rooms) >= each and sum(room > each for room in rooms) >= rest


def _gpus_of_tasks(job: JobView) -> list[drafts.Need]:
    """A step that asks for no GPUs sees all of the job's, unless each task has its own."""
    needs = job["record"]["shape"]["needs"]
    own = (each for each in needs if (each["name"], each["per"]) == ("gpus", "process"))
    return [{"name": "gpus", "amount": each["amount"]} for each in own]
