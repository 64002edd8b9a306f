"""Keeps the record of an indexed job from before it changed, so that the index can be put right.

Jobs are indexed by rising id, some time after they come. Most short ones have ended by then, and
cost nothing here.
"""

from collections.abc import Iterable

import sqlalchemy as sa

from headway.controller.store.database import Database
from headway.controller.store.schema import index_journal, jobs


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.up_to = 0  # the last id that the index has read
        self.noted: set[int] = set()  # ids that are known to have a row
        rows = sa.select(jobs.c.id, jobs.c.record).where(jobs.c.id == sa.bindparam("id"))
        self._keep = database.insert_missing(index_journal, rows)

    def keep(self, ids: Iterable[int]) -> list[int]:
        """Before those jobs change, in that transaction. Once it commits, the result is `noted`."""
        up_to, noted = self.up_to, self.noted
        fresh = [each for each in ids if each <= up_to and each not in noted]
        if fresh:
            self._database.execute_for_each(self._keep, fresh)
        return fresh
