"""`scontrol update`, for jobs and for nodes."""

from __future__ import annotations

import os

from headway.compat.slurm import USUAL_PRIORITY, values
from headway.compat.slurm.command import NO_SUCH_JOB, Failure, say, words_for
from headway.compat.slurm.control import job_fields
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.requests import shapes, submitting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.client.wire import Connection
    from headway.compat.slurm.listings.jobs import Job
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
_OUT_OF_SERVICE = {"down": "down", "drained": "drain", "draining": "drain"}
_LISTS = ("needs", "labels", "program_fields")


def report(reply: Acted) -> int:
    """Print an action's errors, and return the exit code."""
    for error in reply["errors"]:
        if words := words_for(error["code"], ""):
            name = error["id"]
            say(f"{name}: {words}" if "_" in name else f"{words} for job {name}")
        if error["code"] not in ("unknown-job", "already-ended", "not-suspended"):
            say(f"scontrol: {error['message']}")
    return int(bool(reply["errors"]))


def report_missing(reference: str) -> int:
    missing: Any = {"errors": [{"id": reference, "code": "unknown-job"}]}
    return report(missing)


def hold(connection: Connection, select: Selector, lock: bool) -> Acted:
    """Whether a user may release it is for an operator to say."""
    is_operator = connection.ask("status")["operator"]
    return connection.ask("hold", select=select, lock=lock if is_operator else None, running=True)


def check_not_held(job: Job) -> None:
    if not job.priority:
        fact = "Job is in held state, pending scheduler release"
        raise Failure(f"{fact} for job {job.label}", bare=True)


def update(connection: Connection, words: list[str]) -> int:
    pairs = [word.partition("=") for word in words if word.lower() not in ("job", "node")]
    if words[0].lower() in ("job", "node") and pairs and not pairs[0][1]:
        pairs[0] = (words[0], "=", pairs[0][0])
    for key, equals, _ in pairs:
        if not equals:
            raise Failure(f"Invalid input: {key}. Request aborted", bare=True)
    # TimeLimit-=10 is another spelling of TimeLimit=-10, though TimeLimit=-1 means no limit.
    pairs = [
        (k, sign, "UNLIMITED" if (k.lower(), v) == ("timelimit", "-1") else v)
        for k, sign, v in pairs
    ]
    settings = {
        key.lower().rstrip("+-"): key[len(key.rstrip("+-")) :] + value for key, _, value in pairs
    }
    if ids := settings.pop("jobid", "") or settings.pop("job", ""):
        return max(_update_job(connection, each, settings) for each in jobs.references([ids]))
    if reference := settings.pop("stepid", "") or settings.pop("step", ""):
        return _update_steps(connection, reference, settings)
    if names := settings.pop("nodename", "") or settings.pop("node", ""):
        return _update_nodes(connection, shapes.hosts(names), settings)
    if name := settings.pop("jobname", ""):
        select: Selector = {
            "names": [name],
            "users": [values.user_name(settings.pop("userid", "")) or values.own_name()],
        }
        found = [str(job.id) for job in jobs.fetch(connection, select)] or [name]
        return max(_update_job(connection, each, settings) for each in found)
    hint = "Name a JobId, a StepId, a NodeName, a PartitionName or a ReservationName."
    raise Failure(f"No valid entity in update command. {hint}", bare=True)


def _unsupported(key: str, value: str) -> Failure:
    return Failure(f"Update of this parameter is not supported: {key}={value}", bare=True)


def _update_steps(connection: Connection, reference: str, settings: dict[str, str]) -> int:
    """Without a step's number, all of the job's."""
    for key in (key for key in settings if not "timelimit".startswith(key)):
        raise _unsupported(key, settings[key])
    if not settings:
        raise Failure("No changes specified", bare=True)
    owner, _, number = reference.partition(".")
    found = (
        jobs.fetch(connection, {"ids": [owner]}, detail=True) if jobs.is_reference(owner) else ()
    )
    steps = [
        step
        for job in found
        for step in job.steps()
        if step.state == "RUNNING" and step.number != "batch" and number in ("", step.number)
    ]
    if not steps:
        raise Failure(f"slurm_update error: {NO_SUCH_JOB}", bare=True)
    status = 0
    for step in steps:
        changes = job_fields.time_limit([*settings.values()][-1], step)
        select = {"ids": [str(step.job.id)]}
        status |= report(
            connection.ask("update", select=select, step=step.view["step"], changes=changes)
        )
    return status


def _update_nodes(connection: Connection, names: list[str], settings: dict[str, str]) -> int:
    state, reason = settings.pop("state", ""), settings.pop("reason", "").strip("\"'")
    changed: dict[tuple[str, ...], object] = {}
    for key, text in settings.items():
        if key == "weight":
            changed["weight",] = values.count(text, "Weight", 0)
        elif key in _ATTRIBUTES:
            changed["attributes", _ATTRIBUTES[key]] = text
        else:
            raise _unsupported(key, text)
    views = connection.ask("nodes", names=names)["nodes"]  # which refuses one that is not there
    if changed:
        edits: list[dict[str, object]] = [
            {"op": "set", "path": ["nodes", name, *path], "value": value}
            for name in names
            for path, value in changed.items()
        ]
        connection.ask("amend", edits=edits)
    if not state and (changed or reason):
        for view in views if reason else ():  # only one that is out of service has a reason
            if action := _OUT_OF_SERVICE.get(view["state"]):
                connection.ask("node", names=[view["name"]], action=action, reason=reason)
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
        near = [name for name in job_fields.CHANGES if len(key) > 2 and name.startswith(key)]
        if not near:
            raise _unsupported(key, value)
        if job is None:
            return report_missing(reference)
        for field, change in job_fields.CHANGES[key if key in near else near[0]](
            value, job
        ).items():
            if field == "program":
                changes[field] |= change
            elif field == "shape":
                changes[field] = changes.get(field, job.shape) | change
            else:
                changes[field] = changes[field] + change if field in _LISTS else change
    if job and settings.keys() & {"mailtype", "mailuser"}:
        changes["program"] |= job_fields.mail(settings, job)
        changes["program_fields"] += ["notify_to", "notify_on"]
    qos = dict(changes["labels"]).get("qos")
    if qos and (name := submitting.class_named(connection, qos)):
        changes["service_class"] = name
    holds = changes.get("priority") == -USUAL_PRIORITY and "nice" not in settings  # Priority=0
    if holds:
        del changes["priority"]
    elif job and "priority" in settings:
        check_not_held(job)
    if holds and report(hold(connection, select, lock=True)):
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
