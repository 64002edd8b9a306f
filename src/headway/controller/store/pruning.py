"""Forget what is past its time, a little at a go so that dispatch carries on."""

import math
from collections.abc import Collection, Iterator

import sqlalchemy as sa

from headway.controller.store import totals
from headway.controller.store.schema import audit, blobs, jobs, replies, samples, steps
from headway.controller.store.store import Store

INTERVAL = 3600.0
ENVIRONMENT_SECONDS = 7 * 86400  # they may hold secrets
REPLY_SECONDS = 86400
_AT_A_GO = 1000


def prune(
    store: Store,
    in_use: Collection[str],
    keep: float,
    now: float,
    keep_audit: float = math.inf,
) -> Iterator[None]:
    """`in_use` names the blobs of the jobs that have not ended."""
    database, journal, digests = store.database, store.journal, sorted(in_use)
    for start in range(0, len(digests), _AT_A_GO):
        some = blobs.c.digest.in_(digests[start : start + _AT_A_GO])
        database.execute(blobs.update().where(some).values(used_at=now))
        yield

    # A task stays for as long as its array has not ended.
    array = jobs.alias()
    is_live = sa.exists().where(array.c.id == jobs.c.array_id, array.c.ended_at.is_(None))
    old = sa.select(jobs.c.id).where(jobs.c.ended_at < now - keep, ~is_live).limit(_AT_A_GO)
    while ids := [row[0] for row in database.rows(old)]:
        with database.transaction():
            totals.fold_in(database, ids, now)
            noted = journal.keep(ids)
            database.execute(samples.delete().where(samples.c.job.in_(ids)))
            database.execute(steps.delete().where(steps.c.job.in_(ids)))
            database.execute(jobs.delete().where(jobs.c.id.in_(ids)))
        journal.noted.update(noted)
        yield

    # A blob's last job may have ended up to two intervals after it was last marked as used.
    age = now - 2 * INTERVAL - blobs.c.used_at
    expired = (age > keep) | ((blobs.c.is_environment == 1) & (age > ENVIRONMENT_SECONDS))
    for key, condition in (
        (blobs.c.digest, expired),
        (replies.c.request, replies.c.made_at < now - REPLY_SECONDS),
        (audit.c.id, audit.c.made_at < max(0, now - keep_audit)),
    ):
        some = key.in_(sa.select(key).where(condition).limit(_AT_A_GO))
        while database.execute(key.table.delete().where(some)):
            yield
