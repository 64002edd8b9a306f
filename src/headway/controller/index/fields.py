"""What the index knows of a job: a few fields, each a sequence of symbols that sorts as it does."""

from collections.abc import Callable, Iterator, Sequence

from headway.model.jobs import Job, State
from headway.model.text import folded

Term = tuple[str, int, str]  # a field, a position in it, and the symbol there

END = ""  # follows the last letter of a text, and sorts before any letter
LETTERS = 256  # of a text are indexed. A search reads the jobs whose names are longer
LONG_NAME: Term = ("long-name", 0, "")
HAS_WAITING_TASKS: Term = ("waiting-tasks", 0, "")

_LATEST = 8**12 - 1


def spelt(text: str) -> Sequence[str]:
    return [*text[:LETTERS], END]


def _digits(number: float) -> str:
    """Few kinds of digit make few bitmaps to look through."""
    return f"{min(_LATEST, max(0, int(number))):012o}"


def _run_time(job: Job) -> str:
    """Jobs that never started, those that have ended, and then those whose time still grows."""
    if job.array is not None:
        started_at = job.array.started_at
    else:
        has_run = job.attempts and job.state is not State.PENDING
        started_at = job.attempts[-1].started_at if has_run else None
    if started_at is None:
        return "0" + _digits(0)
    if job.ended_at is None:
        return "2" + _digits(_LATEST - 10 * started_at)
    return "1" + _digits(10 * (job.ended_at - started_at))


FIELDS: dict[str, Callable[[Job], Sequence[str]]] = {
    "name": lambda job: spelt(folded(job.name)),
    "user": lambda job: spelt(job.user),
    "queue": lambda job: spelt(job.queue),
    "project": lambda job: spelt(job.shape.project),
    "state": lambda job: [job.state.value],
    "time": _run_time,
    "ended": lambda job: _digits(10 * (job.ended_at or 0)),
}


def marks(job: Job) -> Iterator[Term]:
    """The terms that no job is sorted by."""
    for partition in set(job.partitions):
        yield "partition", 0, partition[:LETTERS]
    if len(folded(job.name)) > LETTERS:
        yield LONG_NAME
    if job.array is not None and job.array.waiting:
        yield HAS_WAITING_TASKS
