"""`scontrol update`, for jobs and for nodes."""

from __future__ import annotations

import time

from headway.compat.options import Given
from headway.compat.slurm import USUAL_PRIORITY, values
from headway.compat.slurm.command import NO_SUCH_JOB, Failure, say, words_for
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.requests import shapes, submitting
from headway.compat.slurm.requests.gpus import Gpus

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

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
}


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
    hint = "Name a JobId or a NodeName. Partitions are in headway.toml."
    raise Failure(f"No valid entity in update command. {hint}", bare=True)


def _unsupported(key: str, value: str) -> Failure:
    return Failure(f"Update of this parameter is not supported: {key}={value}", bare=True)


def _update_nodes(connection: Connection, names: list[str], settings: dict[str, str]) -> int:
    state, reason = settings.pop("state", ""), settings.pop("reason", "").strip("\"'")
    for key, value in settings.items():
        raise _unsupported(key, value)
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
    changes: Any = {"needs": [], "labels": []}
    for key, value in settings.items():
        near = [name for name in _CHANGES if len(key) > 2 and name.startswith(key)]
        if not near:
            raise _unsupported(key, value)
        if job is None:
            raise Failure(f"{NO_SUCH_JOB} for job {reference}", bare=True)
        for field, change in _CHANGES[key if key in near else near[0]](value, job).items():
            changes[field] = changes[field] + change if field in ("needs", "labels") else change
    holds = changes.get("priority") == -USUAL_PRIORITY and "nice" not in settings  # Priority=0
    if holds:
        del changes["priority"]
    if holds and report(connection.ask("hold", select=select)):
        return 1
    return report(connection.ask("update", select=select, changes=changes))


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


def _dependency(text: str, job: Job) -> drafts.Changes:
    after, after_any = submitting.dependencies(text)
    return {"after": after, "after_any": after_any}


def _features(text: str, job: Job) -> drafts.Changes:
    others = [each for each in job.shape["require"] if not each.startswith("features=")]
    return {"require": others + shapes.requirements(text)}


_CHANGES: dict[str, Callable[[str, Job], drafts.Changes]] = {
    "account": lambda text, job: {"queue": text, "labels": [("account", text)]},
    "arraytaskthrottle": lambda text, job: {"cap": values.count(text, "ArrayTaskThrottle", 0)},
    "comment": lambda text, job: {"comment": text},
    "cpuspertask": _cpus_of_task,
    "deadline": _deadline,
    "dependency": _dependency,
    "eligibletime": _begin,
    "excnodelist": lambda text, job: {"exclude": shapes.hosts(text)},
    "features": _features,
    "gres": _gres,
    "jobname": lambda text, job: {"name": text},
    "mincpusnode": _cpus_on_node,
    "minmemorycpu": _memory("cpu"),
    "minmemorynode": _memory("node"),
    "name": lambda text, job: {"name": text},
    "nice": lambda text, job: {"priority": -values.integer(text or "100", "Nice")},
    "nodelist": lambda text, job: {"include": shapes.hosts(text)},
    "numcpus": _cpus,
    "numnodes": lambda text, job: {"nodes": values.node_range(text)[0]},
    "numtasks": lambda text, job: {"procs": values.count(text, "NumTasks")},
    "partition": lambda text, job: {"partition": text},
    "priority": _priority,
    "qos": lambda text, job: {"labels": [("qos", text)]},
    "reqnodelist": lambda text, job: {"include": shapes.hosts(text)},
    "requeue": lambda text, job: {"rerun": bool(values.count(text, "Requeue", 0))},
    "starttime": _begin,
    "timelimit": _time,
    "timemin": lambda text, job: {"min_time": values.time_limit(text, "TimeMin") or 0},
    "wckey": lambda text, job: {"labels": [("wckey", text)]},
}
