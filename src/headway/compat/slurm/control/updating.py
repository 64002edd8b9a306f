"""`scontrol update`, for jobs and for nodes."""

from __future__ import annotations

import os
import time

from headway.compat.options import Given
from headway.compat.slurm import USUAL_PRIORITY, values
from headway.compat.slurm.command import NO_SUCH_JOB, Failure, say, words_for
from headway.compat.slurm.control.settings import is_yes
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.requests import environment, shapes, submitting
from headway.compat.slurm.requests.gpus import Gpus

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Literal

    from headway.client.wire import Connection
    from headway.compat.slurm.listings.jobs import Job
    from headway.protocol.typed import drafts
    from headway.protocol.typed.drafts import Selector
    from headway.protocol.typed.views import Acted


_NODE_ACTIONS = {
    "drain": "drain",
    "down": "down",
    "resume": "resume",
    "undrain": "resume",
    "idle": "resume",
    "fail": "drain",
}
_ATTRIBUTES = dict.fromkeys(("availablefeatures", "features", "activefeatures"), "features")
_ATTRIBUTES |= {"comment": "comment", "extra": "extra"}
_LISTS = ("needs", "labels", "program_fields")


def report(reply: Acted) -> int:
    """Print an action's errors, and return the exit code."""
    for error in reply["errors"]:
        if words := words_for(error["code"], ""):
            say(f"{words} for job {error['id']}")
        if error["code"] not in ("unknown-job", "already-ended"):
            say(f"scontrol: {error['message']}")
    return int(bool(reply["errors"]))


def update(connection: Connection, words: list[str]) -> int:
    pairs = [word.partition("=") for word in words if word.lower() not in ("job", "node")]
    if words[0].lower() in ("job", "node") and pairs and not pairs[0][1]:
        pairs[0] = (words[0], "=", pairs[0][0])
    for key, equals, _ in pairs:
        if not equals:
            raise Failure(f"Invalid input: {key}. Request aborted", bare=True)
    # TimeLimit+=10 is another spelling of TimeLimit=+10.
    settings = {
        key.lower().rstrip("+-"): key[len(key.rstrip("+-")) :] + value for key, _, value in pairs
    }
    if ids := settings.pop("jobid", "") or settings.pop("job", ""):
        return max(_update_job(connection, each, settings) for each in jobs.references([ids]))
    if names := settings.pop("nodename", "") or settings.pop("node", ""):
        return _update_nodes(connection, shapes.hosts(names), settings)
    if name := settings.pop("jobname", ""):
        select: Selector = {
            "names": [name],
            "users": [values.user_name(settings.pop("userid", "")) or values.own_name()],
        }
        found = [str(job.id) for job in jobs.fetch(connection, select)] or [name]
        return max(_update_job(connection, each, settings) for each in found)
    hint = "Name a JobId, a NodeName, a PartitionName or a ReservationName."
    raise Failure(f"No valid entity in update command. {hint}", bare=True)


def _unsupported(key: str, value: str) -> Failure:
    return Failure(f"Update of this parameter is not supported: {key}={value}", bare=True)


def _update_nodes(connection: Connection, names: list[str], settings: dict[str, str]) -> int:
    state, reason = settings.pop("state", ""), settings.pop("reason", "").strip("\"'")
    for key in settings.keys() - _ATTRIBUTES.keys():
        raise _unsupported(key, settings[key])
    if attributes := {_ATTRIBUTES[key]: value for key, value in settings.items()}:
        connection.ask("nodes", names=names)  # which refuses one that is not there
        edits: list[dict[str, object]] = [
            {"op": "set", "path": ["nodes", name, "attributes", key], "value": value}
            for name in names
            for key, value in attributes.items()
        ]
        connection.ask("amend", edits=edits)
        if not state:
            return 0
    if not (action := _NODE_ACTIONS.get(state.lower())):
        known = ", ".join(_NODE_ACTIONS).upper()
        raise Failure(f"Invalid input: State={state}. Valid states are: {known}", bare=True)
    if action != "resume" and not reason:
        message = "You must specify a reason when DOWNING or DRAINING a node. Request denied"
        raise Failure(message, bare=True)
    connection.ask("node", names=names, action=action, reason=reason)
    return 0


def _update_job(connection: Connection, reference: str, settings: dict[str, str]) -> int:
    select: Selector = {"ids": [reference]}
    job = next(jobs.fetch(connection, select), None)
    changes: Any = {"needs": [], "labels": [], "program_fields": [], "program": {}}
    for key, value in settings.items():
        near = [name for name in _CHANGES if len(key) > 2 and name.startswith(key)]
        if not near:
            raise _unsupported(key, value)
        if job is None:
            raise Failure(f"{NO_SUCH_JOB} for job {reference}", bare=True)
        for field, change in _CHANGES[key if key in near else near[0]](value, job).items():
            if field == "program":
                changes[field] |= change
            elif field == "shape":
                changes[field] = changes.get(field, job.shape) | change
            else:
                changes[field] = changes[field] + change if field in _LISTS else change
    if job and settings.keys() & {"mailtype", "mailuser"}:
        changes["program"] |= _mail(settings, job)
        changes["program_fields"] += ["notify_to", "notify_on"]
    qos = dict(changes["labels"]).get("qos")
    if qos and (name := submitting.class_named(connection, qos)):
        changes["service_class"] = name
    holds = changes.get("priority") == -USUAL_PRIORITY and "nice" not in settings  # Priority=0
    if holds:
        del changes["priority"]
    if holds and report(connection.ask("hold", select=select)):
        return 1
    status = report(connection.ask("update", select=select, changes=changes))
    if job and not status and job.state == "RUNNING" and changes.keys() & {"nodes", "include"}:
        _tell_of_new_size(connection, job, changes.get("nodes") or len(changes["include"]))
    return status


def _tell_of_new_size(connection: Connection, job: Job, nodes: int) -> None:
    """Once the nodes are free, write the scripts that bring a shell's variables up to date."""
    from headway.client.fields import of_view

    view = job.view
    while view["state"] == "running" and len(view["nodes"]) > nodes:
        view = connection.ask("wait", jobs=[str(job.id)], patience=0.1, raw=True)["jobs"][0]
    fields = of_view(view)
    variables = {
        **dict.fromkeys(("SLURM_NODELIST", "SLURM_JOB_NODELIST"), fields["job_node_list"]),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), fields["job_node_count"]),
        "SLURM_JOB_CPUS_PER_NODE": fields["job_cpus_by_node"],
    }
    gone = ("SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE")
    for ending, assign, unset in (
        ("sh", 'export {}="{}"', "unset"),
        ("csh", 'setenv {} "{}"', "unsetenv"),
    ):
        lines = [
            *(assign.format(*pair) for pair in variables.items()),
            *(f"{unset} {n}" for n in gone),
        ]
        with open(f"slurm_job_{job.id}_resize.{ending}", "w") as file:
            file.write("\n".join(lines) + "\n")
            os.fchmod(file.fileno(), 0o700)
    print("To reset Slurm environment variables, execute")
    print(f"  For bash or sh shells:  . ./slurm_job_{job.id}_resize.sh")
    print(f"  For csh shells:         source ./slurm_job_{job.id}_resize.csh")


def _mail(settings: dict[str, str], job: Job) -> drafts.Program:
    from headway.compat.slurm.requests import mail

    user, types = job.mail
    pairs = [("mail-user", settings.get("mailuser", user))]
    pairs.append(("mail-type", settings.get("mailtype", ",".join(types))))
    return {"notify_to": [], "notify_on": []} | mail.of(Given(pairs))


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


def _time(text: str, job: Job) -> drafts.Changes:
    if text == "-1" or text[:1] not in ("+", "-"):
        return {"time": values.time_limit(text, "TimeLimit") or 0}
    if not (limit := job.view["time_limit"]):
        raise Failure(f"Job {job.label} has no time limit to add to or take from.")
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
    return {"priority": min(2**31, number - USUAL_PRIORITY)}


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


_CHANGES: dict[str, Callable[[str, Job], drafts.Changes]] = {
    "account": lambda text, job: {"queue": text, "labels": [("account", text)]},
    "arraytaskthrottle": lambda text, job: {"cap": values.count(text, "ArrayTaskThrottle", 0)},
    "comment": lambda text, job: {"comment": text},
    "contiguous": lambda text, job: {"contiguous": text.lower() in ("yes", "y", "1")},
    "cpuspertask": _cpus_of_task,
    "deadline": _deadline,
    "dependency": _dependency,
    "eligibletime": _begin,
    "endtime": _end,
    "excnodelist": lambda text, job: {"exclude": shapes.hosts(text)},
    "extra": lambda text, job: {"labels": [("extra", text)]},
    "features": _features,
    "gres": _gres,
    "jobname": lambda text, job: {"name": text},
    "licenses": _licenses,
    "mailtype": lambda text, job: {},  # these two go together, in `_mail`
    "mailuser": lambda text, job: {},
    "mincpusnode": _cpus_on_node,
    "minmemorycpu": _memory("cpu"),
    "minmemorynode": _memory("node"),
    "mintmpdisknode": _disk,
    "name": lambda text, job: {"name": text},
    "nice": lambda text, job: {"priority": -values.integer(text or "100", "Nice")},
    "nodelist": lambda text, job: {"include": shapes.hosts(text)},
    "numcpus": _cpus,
    "numnodes": lambda text, job: {"nodes": values.node_range(text)[0]},
    "numtasks": lambda text, job: {"procs": values.count(text, "NumTasks")},
    "oversubscribe": _sharing,
    "partition": lambda text, job: {"partition": text},
    "priority": _priority,
    "qos": lambda text, job: {"labels": [("qos", text)]},
    "reqnodelist": lambda text, job: {"include": shapes.hosts(text)},
    "requeue": lambda text, job: {"rerun": bool(values.count(text, "Requeue", 0))},
    "reservationname": _reservation,
    "shared": _sharing,
    "starttime": _begin,
    "stderr": _stream("error"),
    "stdin": _stream("input"),
    "stdout": _stream("output"),
    "taskspernode": _tasks_on_node,
    "timelimit": _time,
    "timemin": lambda text, job: {"min_time": values.time_limit(text, "TimeMin") or 0},
    "wckey": lambda text, job: {"labels": [("wckey", text)]},
    "workdir": lambda text, job: {
        "program": {"directory": os.path.abspath(text)},
        "program_fields": ["directory"],
    },
}
