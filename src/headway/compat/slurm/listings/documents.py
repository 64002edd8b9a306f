"""What --json prints: Slurm's documents, with those of their keys that mean something here."""

from __future__ import annotations

import json
import os
import sys
import time

from headway.compat.slurm import CLUSTER, RELEASE, values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import jobs, showing
from headway.compat.slurm.values import MEBIBYTE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from headway.compat.options import Given
    from headway.compat.slurm.listings.jobs import Job, Run, Step
    from headway.compat.slurm.listings.nodes import Node
    from headway.protocol.typed.views import NodeView, PartitionView, ReservationView

    Document = dict[str, Any]

_PARSERS = ("v0.0.40", "v0.0.41", "v0.0.42", "v0.0.43", "v0.0.44")  # all get the last
_MAIL_TYPES = {"TIME_LIMIT": "TIME=100%"} | {f"TIME_LIMIT_{n}": f"TIME={n}%" for n in (50, 80, 90)}
_TRES_IDS = {"cpu": 1, "mem": 2, "node": 4, "billing": 5, "fs/disk": 6, "gres/gpu": 1001}


def show(given: Given, command: str, key: str, items: Iterable[Document]) -> None:
    parser = (given.get("json") or given.get("yaml")).partition("+")[0].removeprefix("data_parser/")
    if parser == "list":
        print("Possible data_parser plugins:", *_PARSERS, sep="\n")
        return
    if parser not in ("", "latest", *_PARSERS):
        raise Failure(f"There is no data parser {parser[:40]!r}. Known: {', '.join(_PARSERS)}.")
    version = dict(zip(("major", "minor", "micro"), RELEASE.split("."), strict=True))
    user = values.own_name()
    meta = {
        "plugin": {"type": "", "name": "", "accounting_storage": "accounting_storage/slurmdbd"}
        | {"data_parser": f"data_parser/{parser if parser in _PARSERS else _PARSERS[-1]}"},
        "client": {"source": os.ttyname(0) if os.isatty(0) else "", "user": user}
        | {"group": values.group_name(user)},
        "command": [command, *(each for each in sys.argv[1:] if each.isprintable())],
        "slurm": {"version": version, "release": RELEASE, "cluster": CLUSTER},
    }
    whole: Document = {key: list(items)}
    if command != "sacct" and key != "pings":
        whole["last_update"] = number(time.time())
        whole |= {"last_backfill": number(0)} if key == "jobs" else {}
    whole["meta"] = meta
    print(json.dumps(whole | {"errors": [], "warnings": []}, indent=2))


def number(value: float | None, infinite: bool = False) -> Document:
    """`infinite` says what None stands for."""
    is_set = value is not None
    return {"set": is_set, "infinite": infinite and not is_set, "number": int(value or 0)}


def _minutes(seconds: float | None, infinite: bool = True) -> Document:
    return number(seconds and -(-seconds // 60), infinite)


def _exit(run: Run) -> Document:
    import signal

    code, killer = run.exit
    name = next((each.name[3:] for each in signal.Signals if each == killer), "")
    status = "SIGNALED" if killer else "ERROR" if code else "SUCCESS"
    return {
        "status": [status],
        "return_code": number(None if killer else code),
        "signal": {"id": number(killer or None), "name": name},
    }


def _tres(amounts: Mapping[str, float]) -> list[Document]:
    return [
        {"type": name.partition("/")[0], "name": name.partition("/")[2], "id": _TRES_IDS[name]}
        | {"count": int(count)}
        for name, count in amounts.items()
        if count
    ]


def _held(run: Run, nodes: int) -> dict[str, float]:
    view = run.view
    amounts = {"cpu": view["cpus"], "mem": view["memory"] // MEBIBYTE, "node": nodes}
    return {**amounts, "gres/gpu": -(-view["gpus"] // 1)}


def _flagged(job: Job) -> list[str]:
    """A base state, and then any flag."""
    base = "RUNNING" if job.state == "COMPLETING" else job.state
    return list(dict.fromkeys([base, job.shown_state]))


def of_job(job: Job) -> Document:
    """As squeue and scontrol have it."""
    view, labels, shape, (memory, per) = job.view, job.labels, job.shape, job.memory
    uid, gid = values.user_ids(view["user"])
    tres, is_task = jobs.joined(job.tres().items()), bool(job.index) and not job.tasks
    slices = job.record["attempts"][-1]["slices"] if view["nodes"] else []
    allocation = [
        {"index": place, "name": each["node"], "cpus": {"count": each["cpus"]}}
        | {"memory": {"allocated": each["memory"] // MEBIBYTE}, "sockets": []}
        for place, each in enumerate(slices)
    ]
    held = {"count": len(slices), "list": job.node_list, "allocation": allocation}
    resources = {"cpus": view["cpus"], "nodes": held, "select_type": ["CPU", "MEMORY"]}
    return {
        "account": job.account,
        "admin_comment": labels.get("admin-comment", ""),
        "accrue_time": number(job.eligible_at or 0),
        "allocating_node": labels.get("host", ""),
        "array_job_id": number(job.array_id if job.index else 0),
        "array_max_tasks": number(view["array"]["cap"] or 0 if job.tasks else 0),
        "array_task_id": number(view["index"] if is_task else None),
        "array_task_string": job.index if job.tasks else "",
        "batch_flag": job.is_batch,
        "batch_host": "".join(view["nodes"][:1]),
        "cluster": CLUSTER,
        "command": job.command,
        "comment": view["comment"],
        "cpus": number(view["cpus"]),
        "cpus_per_task": number(job.cpus_per_task),
        "current_working_directory": job.directory,
        "deadline": number(view["deadline"] or 0),
        "dependency": job.dependency,
        "eligible_time": number(job.eligible_at or 0),
        "end_time": number(job.expected_end or 0),
        "excluded_nodes": jobs.fold(shape["exclude"]),
        "exit_code": _exit(job),
        "extra": labels.get("extra", ""),
        "features": job.features,
        "flags": [],
        "gres_detail": [f"gpu:{len(each['gpus'])}" for each in slices if each["gpus"]],
        "group_id": gid,
        "group_name": values.group_name(view["user"]),
        "het_job_id": number(0 if job.component is None else job.id),
        "het_job_offset": number(job.component or 0),
        "hold": job.record["held"],
        "job_id": job.id,
        "job_resources": resources | {"threads_per_core": number(None)} if slices else {},
        "job_state": _flagged(job),
        "licenses": labels.get("licenses", ""),
        "mail_type": [_MAIL_TYPES.get(each, each) for each in job.mail[1]],
        "mail_user": job.mail[0],
        "memory_per_cpu": number(memory // MEBIBYTE if per == "cpu" else None),
        "memory_per_node": number(memory // MEBIBYTE if per == "node" else None),
        "minimum_cpus_per_node": number(job.least_cpus),
        "name": view["name"],
        "nice": int(job.nice),
        "node_count": number(job.node_count),
        "nodes": job.node_list,
        "partition": view["partition"],
        "prefer": labels.get("prefer", ""),
        "priority": number(job.priority),
        "qos": view["service_class"],
        "requeue": job.requeues,
        "required_nodes": jobs.fold(shape["include"]),
        "restart_cnt": job.restarts,
        "resv_name": labels.get("reservation", ""),
        "shared": ["none"] if shape["exclusive"] else [],
        "standard_error": job.path("error"),
        "standard_input": job.path("input"),
        "standard_output": job.path("output"),
        "start_time": number(job.forecast()[0] or 0),
        "state_description": "",
        "state_reason": job.reason,
        "submit_line": labels.get(".line", ""),
        "submit_time": number(view["submitted_at"]),
        "tasks": number(view["procs"]),
        "tasks_per_node": number(shape["procs_per_node"] or 0),
        "time_limit": _minutes(view["time_limit"]),
        "time_minimum": _minutes(view["min_time"] or 0),
        "tres_alloc_str": tres if slices else "",
        "tres_per_job": job.gres("job").replace("gres:", "gres/"),
        "tres_per_node": job.gres("node").replace("gres:", "gres/"),
        "tres_per_task": job.gres("process").replace("gres:", "gres/"),
        "tres_req_str": tres,
        "user_id": uid,
        "user_name": view["user"],
        "wckey": labels.get("wckey", ""),
    }


def of_running_step(step: Step) -> Document:
    return {
        "id": step.label,
        "cluster": CLUSTER,
        "name": step.name,
        "nodes": step.node_list,
        "number_cpus": step.view["cpus"],
        "number_tasks": step.view["procs"],
        "partition": step.job.view["partition"],
        "start_time": number(step.started_at),
        "state": [step.state],
        "user": step.job.view["user"],
    }


def _times(run: Run) -> Document:
    view = run.view
    system = min(view["system_seconds"], view["cpu_seconds"])
    spent = {"total": view["cpu_seconds"], "system": system, "user": view["cpu_seconds"] - system}
    return {
        "elapsed": run.elapsed,
        "suspended": round(view["suspended_seconds"]),
        **{k: {"seconds": int(v), "microseconds": int(v % 1 * 1e6)} for k, v in spent.items()},
    }


def of_history(job: Job, with_steps: bool) -> Document:
    """As sacct has it."""
    view, labels, (memory, per) = job.view, job.labels, job.memory
    held = _tres(_held(job, job.node_count) | {"billing": view["cpus"]})
    runs: list[Run] = [job, *job.steps()]
    moments = {"submission": view["submitted_at"], "eligible": job.eligible_at}
    moments |= {"start": job.started_at, "end": job.ended_at}
    return {
        "account": job.account,
        "allocation_nodes": len(view["nodes"]),
        "array": {
            "job_id": job.array_id if job.index else 0,
            "task_id": number(None if job.tasks else view["index"]),
            "task": job.index if job.tasks else "",
        },
        "association": {"account": job.account, "cluster": CLUSTER, "user": view["user"]},
        "cluster": CLUSTER,
        "comment": {
            "administrator": labels.get("admin-comment", ""),
            "job": view["comment"],
            "system": "",
        },
        "constraints": job.features,
        "derived_exit_code": _exit(max(runs, key=lambda run: run.exit)),
        "exit_code": _exit(job),
        "extra": labels.get("extra", ""),
        "flags": [],
        "group": values.group_name(view["user"]),
        "hold": job.record["held"],
        "job_id": job.id,
        "kill_request_user": view["by"],
        "licenses": labels.get("licenses", ""),
        "name": view["name"],
        "nodes": job.node_list or "None assigned",
        "partition": view["partition"],
        "priority": number(job.priority),
        "qos": view["service_class"],
        "required": {
            "CPUs": view["procs"] * job.cpus_per_task,
            "memory_per_cpu": number(memory // MEBIBYTE if per == "cpu" else None),
            "memory_per_node": number(memory // MEBIBYTE if per == "node" else None),
        },
        "reservation": {"id": job.shape["reservation"] or 0, "name": labels.get("reservation", "")},
        "restart_cnt": job.restarts,
        "state": {
            "current": [job.state],
            "reason": job.reason if job.state == "PENDING" else "None",
        },
        "stderr": job.path("error"),
        "stdin": job.path("input"),
        "stdout": job.path("output"),
        "steps": list(map(_of_past_step, job.steps())) if with_steps else [],
        "submit_line": labels.get(".line", ""),
        "time": _times(job)
        | {k: int(v or 0) for k, v in moments.items()}
        | {"limit": _minutes(view["time_limit"])},
        "tres": {"allocated": held if view["nodes"] else [], "requested": held},
        "user": view["user"],
        "wckey": {"wckey": labels.get("wckey", ""), "flags": []},
        "working_directory": job.directory,
    }


def _of_past_step(step: Step) -> Document:
    view, nodes = step.view, step.view["nodes"]
    cpu = {"cpu": 1000 * view["cpu_seconds"]}
    most = {"mem": view["peak_memory"], "fs/disk": view["most_read_bytes"]}
    return {
        "exit_code": _exit(step),
        "nodes": {"count": len(nodes), "range": step.node_list, "list": nodes},
        "state": [step.state],
        "step": {"id": f"{step.job.id}.{step.number}", "name": step.name},
        "tasks": {"count": view["procs"]},
        "time": _times(step)
        | {"start": number(step.started_at), "end": number(step.ended_at or 0)},
        "tres": {
            "allocated": _tres(_held(step, len(nodes))),
            "requested": {
                "max": _tres(most),
                "total": _tres(cpu | {"fs/disk": view["read_bytes"]}),
            },
            "consumed": {
                "max": _tres({"fs/disk": view["most_written_bytes"]}),
                "total": _tres({"fs/disk": view["written_bytes"]}),
            },
        },
    }


def of_node(node: Node) -> Document:
    view, features = node.view, node.features.split(",") if node.features else []
    load = view["attributes"].get("load_avg", 0)
    return {
        "name": node.name,
        "address": view["address"] or node.name,
        "hostname": node.name,
        "architecture": view["attributes"].get("arch", ""),
        "active_features": features,
        "features": features,
        "alloc_cpus": node.used_cpus,
        "alloc_idle_cpus": node.cpus - node.used_cpus,
        "alloc_memory": node.used_memory,
        "boards": 1,
        **dict(zip(("sockets", "cores", "threads"), node.topology, strict=True)),
        "cpus": node.cpus,
        "effective_cpus": node.cpus,
        "cpu_load": round(100 * load),
        "free_mem": number(node.free_memory),
        "gres": node.gres(),
        "gres_used": node.gres(used=True),
        "partitions": view["partitions"],
        "real_memory": node.memory,
        "reason": node.reason,
        "state": [each.upper() for each in node.flags],
        "temporary_disk": node.disk,
        "tres": node.tres(),
        "tres_used": node.tres(used=True),
        "version": RELEASE,
        "weight": view["weight"],
    }


def of_partition(view: PartitionView, nodes: list[NodeView]) -> Document:
    members = [each for each in nodes if view["name"] in each["partitions"]]
    per_cpu = view["default_memory"] and view["default_memory"] // MEBIBYTE
    return {
        "name": view["name"],
        "cluster": CLUSTER,
        "nodes": {"configured": jobs.fold(view["nodes"]), "total": len(members)},
        "cpus": {"total": sum(each["cpus"] for each in members)},
        "accounts": {
            "allowed": ",".join(view["accounts"] or ()),
            "deny": ",".join(view["deny_accounts"]),
        },
        "groups": {"allowed": ",".join(showing.groups_of(view) or ())},
        "defaults": {
            "time": _minutes(view["default_time"], False),
            "partition_memory_per_cpu": number(per_cpu),
        },
        "maximums": {"time": _minutes(view["max_time"]), "nodes": number(view["max_nodes"], True)},
        "minimums": {"nodes": view["min_nodes"]},
        "priority": {"job_factor": 1, "tier": jobs.tier(view)},
        "partition": {"state": [jobs.PARTITION_STATES[view["state"]]]},
    }


def of_nodes_alike(view: PartitionView, nodes: list[Node]) -> Document:
    """A line of sinfo."""

    def span(found: list[int]) -> Document:
        return {"minimum": min(found, default=0), "maximum": max(found, default=0)}

    busy = sum(bool(each.used_cpus) for each in nodes)
    idle = sum(each.in_service and not each.used_cpus for each in nodes)
    used, total = sum(each.used_cpus for each in nodes), sum(each.cpus for each in nodes)
    free = sum(each.cpus - each.used_cpus for each in nodes if each.in_service)
    names, first = [each.name for each in nodes], nodes[0]
    return {
        "node": {"state": [each.upper() for each in first.flags]},
        "nodes": {"allocated": busy, "idle": idle, "other": len(nodes) - busy - idle}
        | {"total": len(nodes), "hostnames": names, "nodes": names},
        "cpus": {"allocated": used, "idle": free, "other": total - used - free, "total": total}
        | span([each.cpus for each in nodes]),
        **{
            k: span([n.topology[at] for n in nodes])
            for at, k in enumerate(("sockets", "cores", "threads"))
        },
        "disk": span([each.disk for each in nodes]),
        "memory": span([each.memory for each in nodes])
        | {"allocated": sum(each.used_memory for each in nodes)},
        "features": {"total": first.features, "active": first.features},
        "gres": {"total": first.gres(), "used": first.gres(used=True)},
        "cluster": CLUSTER,
        "reason": {"description": first.reason},
        "partition": of_partition(view, [each.view for each in nodes])
        | {"nodes": {"configured": jobs.fold(view["nodes"]), "total": len(view["nodes"])}},
    }


def of_reservation(view: ReservationView) -> Document:
    return {
        "name": view["name"] or str(view["id"]),
        "start_time": number(view["starts_at"]),
        "end_time": number(view["ends_at"], True),
        "flags": jobs.reservation_flags(view),
        "node_count": len(view["nodes"]),
        "node_list": jobs.fold(view["nodes"]),
        "users": ",".join(each for each in view["users"] if each[:1] != "@"),
        "groups": ",".join(each[1:] for each in view["users"] if each[:1] == "@"),
        "accounts": ",".join(view["accounts"]),
    }
