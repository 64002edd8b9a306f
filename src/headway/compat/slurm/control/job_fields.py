"""The keys of `scontrol update JobId=…`, each as changes to a native job."""

from __future__ import annotations

import os
import time

from headway.compat.options import Given
from headway.compat.slurm import USUAL_PRIORITY, values
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.control.settings import is_yes
from headway.compat.slurm.requests import environment, shapes, submitting
from headway.compat.slurm.requests.gpus import Gpus

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Literal

    from headway.compat.slurm.listings.jobs import Job, Step
    from headway.protocol.typed import drafts


def mail(settings: dict[str, str], job: Job) -> drafts.Program:
    from headway.compat.slurm.requests.mail import of

    user, types = job.mail
    pairs = [("mail-user", settings.get("mailuser", user))]
    pairs.append(("mail-type", settings.get("mailtype", ",".join(types))))
    return {"notify_to": [], "notify_on": []} | of(Given(pairs))


def _stream(name: Literal["input", "output", "error"]) -> Callable[[str, Job], drafts.Changes]:
    def change(text: str, job: Job) -> drafts.Changes:
        program: drafts.Program = {}
        program[name] = environment.path_template(text, bool(job.index), in_step=False)
        return {"program": program, "program_fields": [name]}

    return change


def _reservation(text: str, job: Job) -> drafts.Changes:
    from headway.compat.slurm.control.reservations import find

    number = find(job.connection, text)["id"] if text else 0
    return {"reservation": number, "labels": [("reservation", text)]}


def _licenses(text: str, job: Job) -> drafts.Changes:
    before = shapes.consumables(Given([("licenses", job.labels.get("licenses", ""))]))
    dropped: list[drafts.Need] = [{"name": each["name"], "amount": 0} for each in before]
    needs = dropped + shapes.consumables(Given([("licenses", text)]))
    return {"needs": needs, "labels": [("licenses", text)]}


def time_limit(text: str, run: Job | Step) -> drafts.Changes:
    if text[:1] not in ("+", "-"):
        return {"time": values.time_limit(text, "TimeLimit") or 0}
    if not (limit := run.view["time_limit"]):
        raise Failure(f"{run.label} has no time limit to add to or take from.")
    change = (values.time_limit(text[1:], "TimeLimit") or 0) * (1 if text[0] == "+" else -1)
    if limit + change <= 0:
        raise Failure("TimeLimit decrement is too large")
    return {"time": limit + change}


def _begin(text: str, job: Job) -> drafts.Changes:
    from headway.compat.slurm.moments import moment

    return {"begin": moment(text, "StartTime", time.time())}


def _end(text: str, job: Job) -> drafts.Changes:
    from headway.compat.slurm.moments import moment

    if job.state != "RUNNING":
        raise Failure(f"Job {job.label} is not running. Give it a TimeLimit or a Deadline.")
    now = time.time()
    if (left := moment(text, "EndTime", now) - now) <= 0:
        raise Failure("EndTime lies in the past.")
    return {"time": job.elapsed + left}


def _deadline(text: str, job: Job) -> drafts.Changes:
    from headway.compat.slurm.moments import moment

    return {"deadline": moment(text, "Deadline", time.time())}


def _priority(text: str, job: Job) -> drafts.Changes:
    number = values.count(text, "Priority", 0)
    return {
        "priority": min(2**31, number - USUAL_PRIORITY),
        "labels": [("nice", "0")] * bool(number),
    }


def _nice(text: str, job: Job) -> drafts.Changes:
    return {"priority": -values.integer(text or "100", "Nice"), "labels": [("nice", "")]}


def _nodes(text: str, job: Job) -> drafts.Changes:
    least, most = values.node_range(text)
    if job.state != "PENDING" or (least == most and not job.shape["max_nodes"]):
        return {"nodes": least}
    return {"nodes": least, "shape": {"max_nodes": most if most > least else None}}


def _prefer(text: str, job: Job) -> drafts.Changes:
    names = job.connection.ask("suits", require=shapes.requirements(text))["nodes"] if text else []
    return {"shape": {"prefer": names}, "labels": [("prefer", text)]}


def _admin_comment(text: str, job: Job) -> drafts.Changes:
    if not job.connection.ask("status")["operator"]:
        raise Failure(f"Access/permission denied for job {job.label}", bare=True)
    before = job.labels.get("admin-comment") if text[:1] == "+" else None
    return {"labels": [("admin-comment", f"{before},{text[1:]}" if before else text.lstrip("+"))]}


def _without_effect(name: str, why: str) -> Callable[[str, Job], drafts.Changes]:
    def change(text: str, job: Job) -> drafts.Changes:
        say(f"scontrol: warning: {name} has no effect. {why}")
        return {}

    return change


def _cpus(text: str, job: Job) -> drafts.Changes:
    return {"cpus": -(-values.node_range(text)[0] // job.view["procs"])}


def _memory(per: str) -> Callable[[str, Job], drafts.Changes]:
    return lambda text, job: {
        "needs": [{"name": "memory", "amount": values.memory(text, "MinMemory"), "per": per}]
    }


def _gres(text: str, job: Job) -> drafts.Changes:
    """As in Slurm, the list replaces what the job has for each node, and nothing else."""
    given = Given([("gres", text)])
    gpus = Gpus(given)
    before = (each for each in job.shape["needs"] if each["per"] == "node")
    dropped: list[drafts.Need] = [
        {"name": each["name"], "amount": 0} for each in before if each["name"] != "memory"
    ]
    needs = dropped + shapes.needs(given, gpus.per_node, "node") + shapes.consumables(given)
    changes: drafts.Changes = {"needs": needs, "labels": [("gres", text)]}
    if gpus.per_node or any(each["name"] == "gpus" for each in dropped):
        changes["gpu_model"] = gpus.model
    return changes


def _cpus_on_node(text: str, job: Job) -> drafts.Changes:
    shape, labels = job.shape, job.labels
    nodes = shape["max_nodes"] or shape["nodes"] or shape["procs"]
    fewest = shape["procs_per_node"] or max(1, shape["procs"] // nodes)
    named = int(labels.get("cpus-per-task", 1)) if "mincpus" in labels else job.cpus_per_task
    wanted = values.count(text, "MinCPUsNode")
    changes: drafts.Changes = {"labels": [("mincpus", text), ("cpus-per-task", str(named))]}
    if not (shape["nodes"] or shape["procs_per_node"]) and named < wanted:
        # Left to be packed, a node might have one task.
        changes["nodes"] = max(1, len(shape["include"]))
        changes["procs"], fewest = shape["procs"], max(1, shape["procs"] // changes["nodes"])
    if shape["spread"] == "fill-first":  # which may leave a node one task
        changes["shape"] = {"spread": "pack"}
    changes["cpus"] = max(named, -(-wanted // fewest))
    return changes


def _cpus_of_task(text: str, job: Job) -> drafts.Changes:
    return {"cpus": values.count(text, "CPUsPerTask"), "labels": [("cpus-per-task", text)]}


def _sharing(text: str, job: Job) -> drafts.Changes:
    word = "OK" if text.lower() == "ok" else "YES" if is_yes("OverSubscribe", text) else "NO"
    return {"shape": {"exclusive": word == "NO"}, "labels": [("oversubscribe", word)]}


def _tasks_on_node(text: str, job: Job) -> drafts.Changes:
    count, nodes = values.count(text, "TasksPerNode"), job.node_count
    return {"shape": {"procs_per_node": count, "procs": count * nodes, "nodes": nodes}}


def _disk(text: str, job: Job) -> drafts.Changes:
    amount = values.memory(text, "MinTmpDiskNode")
    return {"needs": [{"name": "tmp", "amount": amount, "per": "node"}]}


def _dependency(text: str, job: Job) -> drafts.Changes:
    after, after_any = submitting.dependencies(text)
    return {"after": after, "after_any": after_any}


def _features(text: str, job: Job) -> drafts.Changes:
    others = [each for each in job.shape["require"] if not each.startswith("features=")]
    return {"require": others + shapes.requirements(text), "labels": [("constraint", "")]}


CHANGES: dict[str, Callable[[str, Job], drafts.Changes]] = {
    "account": lambda text, job: {"queue": text, "labels": [("account", text)]},
    "admincomment": _admin_comment,
    "arraytaskthrottle": lambda text, job: {"cap": values.count(text, "ArrayTaskThrottle", 0)},
    "comment": lambda text, job: {"comment": text},
    "contiguous": lambda text, job: {"contiguous": text.lower() in ("yes", "y", "1")},
    "cpuspertask": _cpus_of_task,
    "deadline": _deadline,
    "delayboot": _without_effect("DelayBoot", "Nodes are not rebooted for a job."),
    "dependency": _dependency,
    "eligibletime": _begin,
    "endtime": _end,
    "excnodelist": lambda text, job: {"exclude": shapes.hosts(text)},
    "extra": lambda text, job: {"labels": [("extra", text)]},
    "features": _features,
    "gres": _gres,
    "jobname": lambda text, job: {"name": text},
    "licenses": _licenses,
    "mailtype": lambda text, job: {},  # these two go together, in `mail`
    "mailuser": lambda text, job: {},
    "mincpusnode": _cpus_on_node,
    "minmemorycpu": _memory("cpu"),
    "minmemorynode": _memory("node"),
    "mintmpdisknode": _disk,
    "name": lambda text, job: {"name": text},
    "nice": _nice,
    "nodelist": lambda text, job: {"include": shapes.hosts(text)},
    "numcpus": _cpus,
    "numnodes": _nodes,
    "numtasks": lambda text, job: {"procs": values.count(text, "NumTasks")},
    "oversubscribe": _sharing,
    "partition": lambda text, job: {} if text == job.view["partition"] else {"partition": text},
    "priority": _priority,
    "prefer": _prefer,
    "qos": lambda text, job: {"labels": [("qos", text)]},
    "reqnodelist": lambda text, job: {"include": shapes.hosts(text)},
    "requeue": lambda text, job: {"rerun": bool(values.count(text, "Requeue", 0))},
    "reservationname": _reservation,
    "shared": _sharing,
    "starttime": _begin,
    "stderr": _stream("error"),
    "stdin": _stream("input"),
    "stdout": _stream("output"),
    "switches": _without_effect("Switches", "The network's layout is not known."),
    "taskspernode": _tasks_on_node,
    "timelimit": time_limit,
    "timemin": lambda text, job: {"min_time": values.time_limit(text, "TimeMin") or 0},
    "wait-for-switch": _without_effect("wait-for-switch", "The network's layout is not known."),
    "wckey": lambda text, job: {"labels": [("wckey", text)]},
    "workdir": lambda text, job: {
        "program": {"directory": os.path.abspath(text)},
        "program_fields": ["directory"],
    },
}
