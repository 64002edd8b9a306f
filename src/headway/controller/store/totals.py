"""The totals of jobs that have been pruned, so that reports stay right without them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
import sqlalchemy as sa

from headway.controller.store.database import Database
from headway.controller.store.schema import jobs, totals
from headway.model.jobs import Job
from headway.model.site import figures, periods
from headway.model.site.figures import Figures, Key

_JOB = msgspec.json.Decoder(Job)
_FIGURES = msgspec.json.Decoder(Figures)
_KEY = sa.tuple_(*totals.primary_key)
_PAGE = 500


def fold_in(database: Database, ids: Sequence[int], now: float) -> None:
    """Call this in the transaction that deletes those jobs."""
    sums: defaultdict[tuple[int, str, str, str, str], Figures] = defaultdict(Figures)
    for (text,) in database.rows(sa.select(jobs.c.record).where(jobs.c.id.in_(ids))):
        job = _JOB.decode(text)
        key = figures.key_of(job)
        if job.attempts:
            sums[periods.day_of(job.attempts[0].started_at), *key].add_start(job)
        for attempt in job.attempts:
            for day, seconds in figures.spans(attempt, "day", 0, now):
                sums[day, *key].add_run(attempt, seconds, now)
    keys = iter(list(sums))
    while some := list(islice(keys, _PAGE)):
        days = totals.c.day.in_({each[0] for each in some})
        for *stored, text in database.rows(sa.select(totals).where(days, _KEY.in_(some))):
            sums[tuple(stored)].add(_FIGURES.decode(text))
    database.upsert(totals, [(*key, msgspec.json.encode(v).decode()) for key, v in sums.items()])


def pages(database: Database, first: int, last: int) -> Iterator[list[tuple[int, Key, Figures]]]:
    """Of the days from `first` to `last`."""
    whole = sa.select(totals).where(totals.c.day.between(first, last))
    query = whole = whole.order_by(*totals.primary_key).limit(_PAGE)
    while rows := database.rows(query):
        yield [(row[0], tuple(row[1:5]), _FIGURES.decode(row[5])) for row in rows]
        query = whole.where(tuple(rows[-1][:5]) < _KEY)
