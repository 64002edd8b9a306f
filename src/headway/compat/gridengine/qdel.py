"""`qdel`. Like the original, it tells of failures too on standard output."""

from __future__ import annotations

from headway.compat.entry import connect
from headway.compat.gridengine import jobs, values
from headway.compat.gridengine.command import GridEngineTable, complain, show
from headway.compat.gridengine.requests import targets
from headway.compat.gridengine.requests.targets import Target
from headway.compat.options import honoured
from headway.model import indices
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["TABLE", "complain", "main"]

TABLE = GridEngineTable(
    "qdel",
    "[OPTION...] JOB[.TASKS]...",
    [honoured("-f", "", "Kill at once, even a job with -notify."), *targets.OPTIONS],
)


def main(argv: list[str]) -> int:
    given, connection = TABLE.parse(argv), connect("qdel")
    found = list(targets.resolve(connection, given, targets.written(given, argv)))
    references = [each.reference for each in found if isinstance(each, Target)]
    fields = {"grace": 0} if "f" in given else {}
    errors, states = targets.act(connection, "cancel", references, **fields)
    for each in found:
        if isinstance(each, str):
            print(printable(each))
        elif each.reference in errors:
            print(targets.refusal(each, errors[each.reference]))
        else:
            show(
                _deletions(
                    each, states.get(each.reference) in ("running", "suspended"), "f" in given
                )
            )
    return 1 if errors or len(references) < len(found) else 0


def _deletions(target: Target, was_running: bool, forced: bool) -> Iterator[str]:
    job, user = target.job, jobs.caller()
    # A plain job may have started since it was looked up.
    running = [part for part in target.parts if (part.runs if job.is_array else was_running)]
    for part in running:
        what = f"job-array task {part.label}" if job.is_array else f"job {job.id}"
        if forced:
            yield f"{user} forced the deletion of {what}"
        elif part.state.startswith("d"):
            yield f"job {job.id} is already in deletion"
        else:
            yield f"{user} has registered the {what} for deletion"
    if not (pending := target.pending if job.is_array or not running else []):
        return
    if not target.chosen:
        yield f"{user} has deleted job {job.id}"
    elif indices.count(tuple(pending)) == 1:
        yield f"{user} has deleted job-array task {job.id}.{pending[0][0]}"
    else:
        tasks = values.ranges_text(pending, job.step)
        yield f"{user} has deleted job-array tasks {tasks} of job {job.id}"
