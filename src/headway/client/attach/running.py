"""`run`: a job attached to the caller or, inside a job, a step of it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from headway.client import job_options, payloads
from headway.client.attach.attachment import Attachment, terminal_size
from headway.client.spec import Caller, JobSpec
from headway.client.wire import Connection
from headway.model.errors import Invalid
from headway.protocol.home import Home

if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Shape
    from headway.protocol.typed.views import JobView, StepView


class Result(NamedTuple):
    view: JobView | StepView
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
    inside: str | None = None,
    **how: Any,
) -> Result:
    """`how` goes to the Attachment. `inside` names a job to make it a step of."""
    job = inside or enclosing_job(connection)
    given = list(job_options.in_effect(job_options.OF_JOBS, spec._given))
    for option in given:
        if option.reach == "submit":
            message = f"{option.flag} cannot go with run."
            raise Invalid(message, "Use submit for that.", "unknown-option")
        if job and option.reach != "step":
            hint = "Use submit to make a job of its own."
            raise Invalid(f"Inside a job, run starts a step, which takes no {option.flag}.", hint)
    blobs = payloads.Blobs()
    submission = spec._submission(Caller(), blobs, attached=True)
    if terminal:
        submission["program"]["terminal"] = terminal_size()
    if job and not inside:
        connection.outwait()
    attachment = Attachment(connection, **how)
    if not job:
        connection.start_if_personal()
        return Result(attachment.run_job(submission, blobs.by_key()), attachment)
    shape = submission["shape"]
    if "procs" not in shape:
        shape = _as_the_job(connection, job, shape, terminal)
    view = attachment.run_step(
        job,
        name=submission["name"],
        command=submission["command"],
        shape=shape,
        program=submission["program"],
        overlap=overlap,
        blobs=blobs.by_key(),
    )
    return Result(view, attachment)


def _as_the_job(connection: Connection, job: str, shape: Shape, terminal: bool) -> Shape:
    """A step that names no size has the job's processes, or one on each node that it names."""
    if "on" in shape:
        return {"nodes": len(shape["on"]), "procs": len(shape["on"]), **shape}
    if terminal or shape.keys() & {"cpus", "needs", "exclude"}:
        return shape
    view = connection.ask("show", job=job, raw=True)
    return {"procs": view["procs"], "cpus": view["record"]["shape"]["cpus"], **shape}
