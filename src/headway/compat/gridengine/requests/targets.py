"""The jobs and tasks that qdel, qhold and qrls are given, as in `12`, `12.3-9:2` or `name*`."""

from __future__ import annotations

import re

from headway.client.wire import Connection
from headway.compat.gridengine import jobs, values
from headway.compat.gridengine.command import BadOption
from headway.compat.gridengine.jobs import Job
from headway.compat.options import Given, honoured
from headway.model import indices
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from headway.model.indices import Range

OPTIONS = [
    honoured("-t", "n-m:s", "Only these tasks of the job before it."),
    honoured("-u", "USER,...", "These users' jobs; all of them if none is named."),
]
_AT_A_GO = 1000  # as many as a reply lists


class Target:
    """What is left of a job, or of the `chosen` tasks of an array."""

    def __init__(self, job: Job, chosen: Range | None) -> None:
        self.job, self.chosen = job, chosen
        self.parts, self.waiting = job.parts, list(job.waiting)
        self.reference = str(job.id)
        if chosen:
            wanted = range(chosen[0], chosen[1] + 1, chosen[2])
            self.parts = [part for part in job.parts if (part.index or 1) in wanted]
            self.waiting = [found for each in job.waiting if (found := _common(each, wanted))]
            self.reference += f"_[{values.range_text(*chosen)}]" * job.is_array

    @property
    def pending(self) -> list[Range]:
        """The tasks that have not started."""
        indexed = [part.index or 1 for part in self.parts if not part.runs]
        return sorted([*self.waiting, *((index, index, 1) for index in indexed)])


def _common(one: Range, other: range) -> Range | None:
    from math import lcm

    inside = indices.split((one,), other.start, other.stop - 1)[0]
    if not inside:
        return None
    own = range(inside[0][0], inside[0][1] + 1, one[2])
    sparse, dense = (own, other) if own.step >= other.step else (other, own)
    step, start = lcm(own.step, other.step), len(range(sparse.start, dense.start, sparse.step))
    first = next((each for each in sparse[start : start + dense.step] if each in dense), None)
    return None if first is None else (first, own[-1] - (own[-1] - first) % step, step)


def written(given: Given, argv: list[str]) -> list[tuple[str, Range | None]]:
    """`-t` belongs to the job before it, so the order of the words matters."""
    found: list[tuple[str, Range | None]] = []
    words = iter(argv)
    for each in words:
        if each == "-t":
            if not found:
                raise BadOption('found lonely "-t" option: put it after a job')
            found[-1] = found[-1][0], values.task_range(next(words))
        elif each in ("-u", "-h"):
            next(words)
        elif each in given.operands:
            for text in filter(None, each.split(",")):
                task = re.fullmatch(r"([0-9]+)\.([0-9][-0-9:]*)", text)
                found.append((task[1], values.task_range(task[2])) if task else (text, None))
    if not found and "u" not in given:
        raise BadOption("no option argument: name a job, or give -u USER")
    return found


def resolve(
    connection: Connection, given: Given, named: list[tuple[str, Range | None]]
) -> Iterator[Target | str]:
    """In the order given, with a complaint in place of whatever does not exist."""
    users = given.listed("u") or [jobs.caller()]
    finder = jobs.Finder(connection, [text for text, _ in named], users)
    seen = set()
    for text, chosen in named or [("*", None)]:
        found = finder.named("*" if text == "all" else text)
        found = jobs.owned(found, users) if "u" in given else found
        if not found and jobs.is_id(text):
            yield f'denied: job "{text}" does not exist'
        elif not found and not named:
            yield f"There is no job registered for the following users: {','.join(users)}"
        elif not found:
            yield f"The job {text} of user(s) {','.join(users)} does not exist"
        for job in found:
            if (job.id, chosen) not in seen:
                seen.add((job.id, chosen))
                yield _checked(Target(job, chosen))


def _checked(target: Target) -> Target | str:
    if not target.chosen or target.parts or target.waiting:
        return target
    first, last, _ = target.chosen
    if first == last:
        return f'job "{target.job.id}" task "{first}" does not exist'
    span = values.range_text(*target.chosen)
    return f'job "{target.job.id}" task id range "{span}" comprises no tasks'


def act(
    connection: Connection, op: str, references: list[str], **fields: Any
) -> tuple[dict[str, Any], ...]:
    """By reference: the errors, and the states that the others were in."""
    errors: dict[str, Any] = {}
    states: dict[str, Any] = {}
    for start in range(0, len(references), _AT_A_GO):
        reply = connection.ask(op, select={"ids": references[start : start + _AT_A_GO]}, **fields)
        errors |= {each["id"]: each for each in reply["errors"]}
        states |= {each["id"]: each["state"] for each in reply["jobs"]}
    return errors, states


def refusal(target: Target, error: dict[str, Any]) -> str:
    if error["code"] == "already-ended":
        return f'denied: job "{target.job.id}" does not exist'
    return printable(f"denied: {error['message']}")
