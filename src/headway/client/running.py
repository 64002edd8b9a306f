"""`run`: a job attached to the caller or, inside a job, a step of it."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from headway.client import payloads
from headway.client.attached import Attachment, terminal_size
from headway.client.spec import Caller, JobSpec
from headway.client.wire import Connection
from headway.model.errors import Invalid
from headway.protocol.home import Home

_FOR_STEPS = {
    *(
        "name",
        "nodes",
        "procs",
        "procs_per_node",
        "cpus",
        "memory",
        "gpus",
        "time",
        "on",
        "exclude",
    ),
    *("output", "error", "chdir", "env", "keep_going"),
}
_NOT_ATTACHED = ("array", "retries", "requeue_on_timeout")


class Result(NamedTuple):
    view: dict[str, Any]
    attachment: Attachment


def enclosing_job(connection: Connection) -> str | None:
    """The job that this process is part of, if that is in the same cluster."""
    job = os.environ.get("HEADWAY_JOB_ID")
    return job if job and Home().path == connection.home.path else None


def run(
    connection: Connection,
    spec: JobSpec,
    terminal: bool = False,
    overlap: bool = False,
    **how: Any,
) -> Result:
    """`how` goes to the Attachment."""
    job = enclosing_job(connection)
    for option in (key for key, value in spec._given.items() if value is not False):
        flag = "--" + option.replace("_", "-")
        if option in _NOT_ATTACHED:
            raise Invalid(f"{flag} cannot go with run.", "Use submit for that.", "unknown-option")
        if job and option not in _FOR_STEPS:
            hint = "Use submit to make a job of its own."
            raise Invalid(f"Inside a job, run starts a step, which takes no {flag}.", hint)
    blobs = payloads.Blobs()
    submission = spec._submission(Caller(), blobs, attached=True)
    if terminal:
        submission["program"]["terminal"] = terminal_size()
    attachment = Attachment(connection, **how)
    if not job:
        connection.start_if_personal()
        return Result(attachment.run_job(submission, blobs.by_key()), attachment)
    step = {key: submission[key] for key in ("name", "command", "shape", "program")}
    if not {"nodes", "procs", "procs_per_node"} & spec._given.keys():
        step["shape"] = _as_the_job(connection, job, step["shape"], terminal)
    view = attachment.run_step(job, overlap=overlap, blobs=blobs.by_key(), **step)
    return Result(view, attachment)


def _as_the_job(
    connection: Connection, job: str, shape: dict[str, Any], terminal: bool
) -> dict[str, Any]:
    """A step that names no size has the job's processes, or one on each node that it names."""
    if "on" in shape:
        return {"nodes": len(shape["on"]), "procs": len(shape["on"]), **shape}
    if terminal or shape.keys() & {"cpus", "needs", "exclude"}:
        return shape
    view = connection.ask("show", job=job, raw=True)
    return {"procs": view["procs"], "cpus": view["record"]["shape"].get("cpus", 0), **shape}
