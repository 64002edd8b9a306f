"""What qhold and qrls do."""

from __future__ import annotations

from itertools import islice

from headway.compat.entry import connect
from headway.compat.gridengine.command import BadOption, show
from headway.compat.gridengine.requests import targets
from headway.compat.gridengine.requests.targets import Target
from headway.compat.options import Table, honoured
from headway.model import indices
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

USAGE = "[OPTION...] JOB[.TASKS]..."
OPTIONS = [
    honoured("-h", "u|o|s", "The kind of hold. o and s are for operators, and lock it."),
    *targets.OPTIONS,
]
_MOST_NAMED = 75_000  # tasks, each on a line; the most that Grid Engine lets an array have
_FAILED = 3


def change(table: Table, argv: list[str], hold: bool) -> int:
    given, connection = table.parse(argv), connect(table.command)
    kinds = set("".join(given.listed("h")))
    if kinds - set("uos"):
        raise BadOption(f'invalid option argument "-h {given["h"][:40]}"')
    found = list(targets.resolve(connection, given, targets.written(given, argv)))
    references = [each.reference for each in found if isinstance(each, Target)]
    how = {"lock": True if kinds - {"u"} else None, "running": True} if hold else {}
    errors, _ = targets.act(connection, "hold" if hold else "release", references, **how)
    code = 0
    for each in found:
        error = None if isinstance(each, str) else errors.get(each.reference)
        if isinstance(each, str) or error:
            print(printable(each) if isinstance(each, str) else targets.refusal(each, error or {}))
            code = _FAILED
        else:
            show(_changes(each, hold))
    return code


def _changes(target: Target, hold: bool) -> Iterator[str]:
    job = target.job
    changed = [p for p in target.parts if p.record["held"] != hold]
    if not job.is_array:
        yield from [f"modified hold of job {job.id}"] * len(changed)
        return
    waiting = target.waiting if job.record["held"] != hold else []
    tasks = [
        *islice(indices.members(tuple(waiting)), _MOST_NAMED),
        *(p.index or 0 for p in changed),
    ]
    yield from (f"modified hold of job-array task {job.id}.{index}" for index in sorted(tasks))
