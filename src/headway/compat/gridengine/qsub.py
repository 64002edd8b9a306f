"""`qsub`."""

from __future__ import annotations

from headway.compat.entry import connect
from headway.compat.gridengine import values
from headway.compat.gridengine.command import BadOption, Failure, GridEngineTable, tell
from headway.compat.gridengine.requests.request import Request
from headway.compat.gridengine.requests.submission import Submission
from headway.compat.gridengine.requests.submit_options import BATCH, COMMON
from headway.compat.gridengine.site import Site
from headway.compat.options import honoured, refused
from headway.model.errors import HeadwayError
from headway.model.text import printable

TABLE = GridEngineTable(
    "qsub",
    "[OPTION...] [SCRIPT [ARGUMENT...]]",
    [
        *COMMON,
        *BATCH,
        honoured("-t", "n-m:s", "An array, with tasks from n to m in steps of s."),
        honoured("-tc", "COUNT", "The most tasks that may run at once."),
        honoured("-hold_jid_ad", "JOB,...", "Each task waits for the same task of these arrays."),
        refused("-pty", "y|n", "A batch job has no terminal; use qrsh -pty y."),
    ],
)


def main(argv: list[str]) -> int:
    request, connection = Request(TABLE, argv), connect("qsub")
    connection.start_if_personal()
    submission = Submission(request, Site(connection))
    try:
        if submission.is_only_a_question():
            submission.answer()
            return 0
        (job,) = connection.ask("submit", jobs=[submission.job], blobs=submission.blobs)["ids"]
    except HeadwayError as error:
        raise submission.reworded(error) from None
    if not request.says("sync"):
        _announce(request, submission, job)
        return 0
    from headway.compat.gridengine.requests import waiting

    with waiting.deleted_if_interrupted(connection, job):
        _announce(request, submission, job)
        return waiting.follow(connection, job)


def _announce(request: Request, submission: Submission, job: int) -> None:
    label = f"{job}.{values.range_text(*request.tasks)}" if request.tasks else str(job)
    kind = "job-array" if request.tasks else "job"
    announcement = f'Your {kind} {label} ("{printable(request.name)}") has been submitted'
    print(label if "terse" in request.given else announcement, flush=True)
    if request.says("now"):
        tell("Waiting for immediate job to be scheduled.", "")
        if not submission.starts_at_once(job):
            raise Failure("Your qsub request could not be scheduled; try again later.")
        tell(f"Your immediate job {job} has been successfully scheduled.")


def complain(error: HeadwayError) -> int:
    if isinstance(error, BadOption):
        tell(f"qsub: {error.lines[0]}", *error.lines[1:])
    elif isinstance(error, Failure):
        tell(*error.lines)
    else:
        tell(f"Unable to run job: {error}", "Exiting.")
    return error.status if isinstance(error, Failure) else 1
