"""What the jobs that are kept have used, by day, and which of them left most idle."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from heapq import nlargest
from operator import attrgetter

import sqlalchemy as sa

from headway.controller.store.database import Database
from headway.controller.store.schema import SUMMED, index_sums, index_waste
from headway.model.jobs import Job
from headway.model.site import figures, periods
from headway.model.site.figures import Figures, Key

_WasteRow = tuple[str, int, float, int, str, str, str]

_NOTHING = 1e-4  # what rounding may leave of sums that were added and taken away again
_BRIEF_SECONDS = 1.0  # a job that ran for less wasted nothing worth a row
_PAGE = 500
_summed = attrgetter(*SUMMED)
_WASTE_KEY = [each.name for each in index_waste.primary_key]
_GROUP = [index_sums.c[name] for name in ("owner", "project", "queue", "service_class")]
_SUMS = (
    sa.select(*_GROUP, *(sa.func.sum(index_sums.c[name]) for name in SUMMED))
    .where(index_sums.c.day.between(sa.bindparam("first"), sa.bindparam("last")))
    .group_by(*_GROUP)
)
_MOST_IDLE = (
    sa.select(*(index_waste.c[name] for name in ("amount", "job", "owner", "project", "queue")))
    .where(*(index_waste.c[name] == sa.bindparam(name) for name in ("resource", "day")))
    .where(
        sa.tuple_(index_waste.c.amount, index_waste.c.job)
        < sa.tuple_(
            sa.bindparam("amount", type_=sa.Double), sa.bindparam("job", type_=sa.BigInteger)
        )
    )
    .order_by(index_waste.c.amount.desc(), index_waste.c.job.desc())
    .limit(sa.bindparam("most"))
)
_NEXT_DAY = sa.select(sa.func.min(index_waste.c.day)).where(
    index_waste.c.resource == sa.bindparam("resource"), index_waste.c.day > sa.bindparam("day")
)


class Tally:
    """Of some jobs' starts and ended attempts. An attempt that still runs is left to the report."""

    def __init__(self) -> None:
        self.sums: defaultdict[tuple[int, Key], Figures] = defaultdict(Figures)
        self.waste: set[_WasteRow] = set()

    def add(self, job: Job) -> None:
        if not job.attempts:
            return
        key, own, ran, day = figures.key_of(job), Figures(), 0.0, 0
        self.sums[periods.day_of(job.attempts[0].started_at), key].add_start(job)
        for attempt in job.attempts:
            if (ended_at := attempt.ended_at) is not None:
                for day, seconds in figures.spans(attempt, "day", 0, ended_at):
                    self.sums[day, key].add_run(attempt, seconds, ended_at)
                    ran += seconds
        if ran >= _BRIEF_SECONDS:
            for attempt in job.attempts:
                if attempt.ended_at is not None:
                    own.add_run(attempt, attempt.ended_at - attempt.started_at, attempt.ended_at)
            for resource, amount in figures.idle(job, own).items():
                if amount > 0:
                    self.waste.add((resource, day, amount, job.id, *key[:3]))


def write(database: Database, gone: Tally, fresh: Tally) -> None:
    rows = []
    for day, key in gone.sums.keys() | fresh.sums.keys():
        pairs = zip(_summed(fresh.sums[day, key]), _summed(gone.sums[day, key]), strict=True)
        if any(changes := [float(new - old) for new, old in pairs]):
            rows.append((day, *key, *changes))
    database.upsert(index_sums, rows, add=True)
    stale = [dict(zip(_WASTE_KEY, row, strict=False)) for row in gone.waste - fresh.waste]
    database.delete(index_waste, stale)
    database.upsert(index_waste, sorted(fresh.waste - gone.waste))
    if gone.sums:
        empty = (sa.func.abs(index_sums.c[name]) < _NOTHING for name in ("jobs", "cpus", "gpus"))
        days = index_sums.c.day.in_({day for day, _ in gone.sums})
        database.execute(index_sums.delete().where(days, *empty))


def between(database: Database, first: int, last: int) -> dict[Key, Figures]:
    """Over these days and those between them."""
    found = {}
    for row in database.rows(_SUMS, first=first, last=last):
        sums = found[row[:4]] = Figures(row[4], row[5], 0, *row[6:])
        sums.jobs = round(sums.jobs)
    return found


def most_idle(
    database: Database, first: int, count: int, is_wanted: Callable[[Key], bool]
) -> Generator[None, None, Sequence[int]]:
    """For each resource, the ids of so many jobs that have run since that day."""
    ids: set[int] = set()
    for resource in ("cpus", "gpus", "memory"):
        best: list[tuple[float, int]] = []
        day = first - 1
        while (day := database.rows(_NEXT_DAY, resource=resource, day=day)[0][0]) is not None:
            below, most = (1e300, 0), count
            while len(best) < count or below > best[-1]:
                where = {"resource": resource, "day": day, "amount": below[0], "job": below[1]}
                rows = database.rows(_MOST_IDLE, most=most, **where)
                best = nlargest(
                    count, [*best, *(r[:2] for r in rows if is_wanted((r[2], r[3], r[4], "")))]
                )
                yield
                if len(rows) < most:
                    break
                below, most = rows[-1][:2], _PAGE
        ids.update(job for _, job in best)
    return sorted(ids)
