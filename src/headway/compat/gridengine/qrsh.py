"""`qrsh`: a job attached to the caller or, with `-inherit`, a task in a running job."""

from __future__ import annotations

import os

from headway.client import payloads
from headway.client.attach.attachment import Attachment, terminal_size
from headway.client.wire import Connection
from headway.compat.entry import connect
from headway.compat.gridengine import jobs, values
from headway.compat.gridengine.command import BadOption, Failure, GridEngineTable, tell
from headway.compat.gridengine.requests import program
from headway.compat.gridengine.requests.request import Request
from headway.compat.gridengine.requests.submission import Submission
from headway.compat.gridengine.requests.submit_options import BATCH, COMMON
from headway.compat.gridengine.site import Site
from headway.compat.options import harmless, honoured, refused
from headway.model.errors import HeadwayError, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import JobView, StepView

TABLE = GridEngineTable(
    "qrsh",
    "[OPTION...] [COMMAND...] | -inherit [OPTION...] HOST COMMAND...",
    [
        *COMMON,
        honoured("-inherit", "", "Start a task on one of the hosts of the job that JOB_ID names."),
        honoured("-noshell", "", "Run the command without a shell."),
        honoured("-nostdin", "", "Give the command no input."),
        honoured("-pty", "y|n", "Whether it gets a terminal. By default only a login shell does."),
        honoured("-verbose", "", "Tell of the job's progress on standard error."),
        *(harmless(each.names[0], each.takes, "It is for batch jobs.") for each in BATCH),
        *(refused(name, "VALUE", "Arrays need qsub.") for name in ("-t", "-tc", "-hold_jid_ad")),
    ],
)
_FOR_TASKS = ("inherit", "noshell", "nostdin", "pty", "verbose", "v", "V", "cwd", "display", "now")
_ALL_CPUS = -1


def main(argv: list[str]) -> int:
    request, connection = Request(TABLE, argv, interactive=True), connect("qrsh")
    view = (_task if "inherit" in request.given else _job)(request, connection)
    if view is None:
        return 0
    if view["cause"] not in ("exit", "signal", "cancelled"):
        tell(f"qrsh: {view['message']}")
    code: int | None = view["exit_code"]
    return 1 if code is None else code


def _terminal(request: Request) -> drafts.Program:
    wanted = request.says("pty", not request.words and os.isatty(0))
    return {"terminal": terminal_size()} if wanted else {}


def _job(request: Request, connection: Connection) -> JobView | None:
    connection.start_if_personal()
    submission = Submission(request, Site(connection))
    submission.job["program"] |= _terminal(request)

    def on_waiting(view: JobView | None) -> None:
        assert view
        if "verbose" in request.given:
            tell("waiting for interactive job to be scheduled ...")
        if request.says("now", True) and not submission.starts_at_once(view["id"]):
            raise Failure('Your "qrsh" request could not be scheduled, try again later.')

    def on_started(view: JobView) -> None:
        if "verbose" in request.given:
            tell(
                f'Your job {view["id"]} ("{view["name"]}") has been submitted',
                f"Your interactive job {view['id']} has been successfully scheduled.",
                f"Establishing builtin session to host {view['nodes'][0]} ...",
            )

    source = None if "nostdin" in request.given else 0
    attachment = Attachment(connection, source=source, on_waiting=on_waiting, on_started=on_started)
    try:
        if submission.is_only_a_question():
            submission.answer()
            return None
        return attachment.run_job(submission.job, submission.blobs)
    except HeadwayError as error:
        raise submission.reworded(error) from None


def _task(request: Request, connection: Connection) -> StepView:
    if "JOB_ID" not in os.environ:
        raise Failure(
            'error: "qrsh" called with option "-inherit", but "JOB_ID" not set in environment'
        )
    if len(request.words) < 2:
        raise BadOption("-inherit needs a host and a command")
    for key in dict.fromkeys(key for key, _ in request.given.pairs if key not in _FOR_TASKS):
        TABLE.warn(f"-{key.split()[-1]} has no effect with -inherit.")
    connection.outwait()
    index = os.environ.get("SGE_TASK_ID", "")
    label = os.environ["JOB_ID"] + (f"_{index}" if jobs.is_id(index) else "")
    try:
        job = jobs.Job(connection.ask("show", job=label, raw=True))
        host = _host(job, request.words[0])
        if "verbose" in request.given:
            tell(f'Starting server daemon at host "{host}"')
        attachment = Attachment(connection, source=None if "nostdin" in request.given else 0)
        return attachment.run_step(label, **_step(request, job, host))
    except HeadwayError as error:
        raise Failure(
            f"error: executing task of job {os.environ['JOB_ID']} failed: {error}"
        ) from None


def _host(job: jobs.Job, name: str) -> str:
    if not job.runs:
        raise Refused("the job is not running")
    nodes: list[str] = job.view["nodes"]
    short = name.lower().partition(".")[0]
    found = [node for node in nodes if node == name]
    found += [node for node in nodes if node.lower().partition(".")[0] == short]
    if name in ("localhost", os.uname().nodename) and os.environ.get("HEADWAY_NODE") in nodes:
        found.append(os.environ["HEADWAY_NODE"])
    if not found:
        raise Refused(f'host "{name[:60]}" is not one of its hosts')
    return found[0]


def _step(request: Request, job: jobs.Job, host: str) -> dict[str, Any]:
    """The task shares all that the job holds on the host, as it may start many processes."""
    own = ("PE", "JOB_SCRIPT", *(name for name, _ in values.assignments(job.facts.get("v", ""))))
    variables = {
        name: each for name, each in os.environ.items() if name in own or name[:4] == "SGE_"
    }
    passed = program.passed_on(request, dict(os.environ))
    directory = request.here if "cwd" in request.given else passed.get("PWD", "")
    variables |= passed
    filled = program.OF_THE_HOST | ({} if "PATH" in variables else {"PATH": program.DEFAULT_PATH})
    blobs = payloads.Blobs()
    fields: drafts.Program = {
        "directory": directory if os.path.isabs(directory) else job.view["directory"],
        "environment": blobs.key(payloads.pack_environment(variables)),
        "templates": blobs.key(payloads.pack_templates({"variables": filled})),
        "streams": True,
        "umask": payloads.current_umask(),
        "stop_signal": job.record["program"]["stop_signal"],
        "grace": job.record["program"]["grace"],
        "limits": job.record["program"]["limits"],
    }
    shell = request.account.pw_shell or "/bin/sh"
    return {
        "name": "petask",
        "command": program.command_line(request, shell, request.words[1:]),
        "shape": {"on": [host], "nodes": 1, "cpus": _ALL_CPUS},
        "program": fields | _terminal(request),
        "overlap": True,
        "blobs": blobs.by_key(),
    }


def complain(error: HeadwayError) -> int:
    if isinstance(error, BadOption):
        tell(f"qrsh: {error}")
    else:
        tell(*error.lines if isinstance(error, Failure) else [str(error)])
    return 1
