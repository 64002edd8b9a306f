"""`qmod`, for suspending and resuming jobs."""

from headway.compat.entry import connect
from headway.compat.gridengine import jobs
from headway.compat.gridengine.command import BadOption, GridEngineTable, complain
from headway.compat.gridengine.requests import targets
from headway.compat.gridengine.requests.targets import Target
from headway.compat.options import honoured, refused
from headway.model.text import printable

__all__ = ["TABLE", "complain", "main"]

TABLE = GridEngineTable(
    "qmod",
    "-sj|-usj JOB[.TASKS]...",
    [
        honoured("-sj", "", "Suspend these jobs. Only operators may."),
        honoured("-usj", "", "Resume them, as soon as their slots are free."),
        refused("-d", "", "Use `headway node drain`."),
        refused("-e", "", "Use `headway node resume`."),
        refused("-rj", "", "Use `headway requeue`."),
        refused("-cj", "", "Use qrls."),
    ],
)


def main(argv: list[str]) -> int:
    given, connection = TABLE.parse(argv), connect("qmod")
    if ("sj" in given) == ("usj" in given):
        raise BadOption("give either -sj or -usj")
    op, done = ("suspend", "suspended") if "sj" in given else ("resume", "unsuspended")
    found = list(targets.resolve(connection, given, targets.written(given, argv)))
    references = [each.reference for each in found if isinstance(each, Target)]
    errors, _ = targets.act(connection, op, references)
    for each in found:
        if isinstance(each, str):
            print(printable(each))
        elif each.reference in errors:
            print(targets.refusal(each, errors[each.reference]))
        elif not each.job.is_array:
            print(f"{jobs.caller()} - {done} job {each.job.id}")
        else:
            for task in (part for part in each.parts if part.runs):
                print(f"{jobs.caller()} - {done} job-array task {task.label}")
    return 1 if errors or len(references) < len(found) else 0
