"""What others may not see of a job: its command, its directory and its files; or all of it."""

from typing import Any

from msgspec.structs import replace

from headway.controller.context import Context
from headway.controller.state import unknown
from headway.model.jobs import Attempt, Job, Outcome, Program
from headway.protocol.requests import AskHost, Wait
from headway.scheduling.decisions import Cause

# The node's own words name the directory, the program or the file that was at fault.
_LAUNCH_FAILED = "It could not be started."
_PRIVATE_LABELS = (".", "script")  # how they begin


def may_see(context: Context, job: Job) -> bool:
    return job.user == context.user or context.is_operator


def check_named(context: Context, request: object) -> None:
    """With private jobs, another user's job is answered like one that does not exist."""
    named = request.jobs if isinstance(request, Wait) else [getattr(request, "job", None)]
    if isinstance(request, AskHost) and request.question == "slots":
        named = [request.name]
    for reference in (str(each) for each in named if isinstance(each, str | int)):
        if not context.may_list(context.state.find(reference)):
            raise unknown(reference)


def public_cause(cause: Cause) -> Cause:
    """Without the jobs and the queues of others."""
    if cause.code == "would-delay":
        return Cause(cause.code, "Starting it now would delay a job that comes before it.")
    if cause.code == "fair-share":
        return Cause(cause.code, "Other queues are served first, as they hold less of their share.")
    return cause


def public_view(view: dict[str, Any]) -> dict[str, Any]:
    """Of a job or a step. It is changed in place."""
    for run in (view, *view.get("attempts", ()), *view.get("steps", ())):
        if run["cause"] == "launch":
            run["message"] = _LAUNCH_FAILED
    return view


def public_record(job: Job) -> Job:
    return replace(
        job,
        command=(),
        note="",  # a submit rule reads the command and the script, and may quote them
        program=Program(runs=job.program.runs),
        labels=tuple(each for each in job.labels if not each[0].startswith(_PRIVATE_LABELS)),
        attempts=tuple(map(_attempt, job.attempts)),
        assigned=job.assigned and _attempt(job.assigned),
        outcome=_outcome(job.outcome),
    )


def _attempt(attempt: Attempt) -> Attempt:
    return replace(attempt, logs=None, told=(), outcome=_outcome(attempt.outcome))


def _outcome(outcome: Outcome | None) -> Outcome | None:
    if outcome is None or outcome.cause != "launch":
        return outcome
    return replace(outcome, message=_LAUNCH_FAILED)
