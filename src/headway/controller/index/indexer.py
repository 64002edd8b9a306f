"""Keeps the index up with the jobs, between turns, so that no commit waits for it.

It reads new jobs by rising id, and takes those that have changed since from the store's journal.
It works when the controller is idle, when it is far behind, and when a question needs it.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence

import msgspec
import sqlalchemy as sa

from headway.cluster.state import Cluster
from headway.controller.index import fields, sums
from headway.controller.index.bitmaps import BLOCK, Bitmaps, Ids
from headway.controller.store.schema import index_journal, jobs, records
from headway.controller.store.store import Store
from headway.model.errors import Refused
from headway.model.jobs import Job

_STRETCH = 200  # jobs that are read at a go
_STRETCHES = 20  # of new jobs, for each write
_MOST_AWAITED = 300  # stretches, by one question
_IDLE_SECONDS = 1.0
_FAR_BEHIND = 20_000  # jobs
_PAUSE_SECONDS = 0.05  # between stretches, while the controller is busy
_REST_SECONDS = 60.0  # after a failure

_decode = msgspec.json.Decoder(Job).decode
_MARK = ("index", "up-to")
_NEW = (
    sa.select(jobs.c.record)
    .where(jobs.c.id > sa.bindparam("after"), jobs.c.id <= sa.bindparam("last"))
    .order_by(jobs.c.id)
    .limit(_STRETCH)
)
_CHANGED = (
    sa.select(index_journal.c.id, index_journal.c.record, jobs.c.record)
    .outerjoin(jobs, jobs.c.id == index_journal.c.id)
    .where(index_journal.c.id > sa.bindparam("after"))
    .order_by(index_journal.c.id)
    .limit(_STRETCH)
)


class _Changes:
    """A job's terms are toggled, so those that it had before and has still cancel out."""

    def __init__(self) -> None:
        self._bits: defaultdict[fields.Term, dict[int, int]] = defaultdict(dict)
        self.gone, self.fresh = sums.Tally(), sums.Tally()

    def take(self, some: Sequence[Job], tally: sums.Tally) -> None:
        by_block: defaultdict[int, list[Job]] = defaultdict(list)
        for job in some:
            tally.add(job)
            if job.array_id is None:  # tasks are found through their array
                by_block[job.id // BLOCK].append(job)
        for block, members in by_block.items():
            first = min(job.id for job in members)  # counting from it keeps the numbers small
            for term, bits in _terms(members, first).items():
                blocks = self._bits[term]
                blocks[block] = blocks.get(block, 0) ^ bits << first % BLOCK

    def toggled(self) -> dict[fields.Term, Ids]:
        return {term: ids for term, blocks in self._bits.items() if (ids := Ids(blocks))}


def _terms(some: Sequence[Job], first: int) -> dict[fields.Term, int]:
    """Each with a bit for each job that has it."""
    found: defaultdict[fields.Term, int] = defaultdict(int)
    bits = [1 << job.id - first for job in some]
    for field, value_of in fields.FIELDS.items():
        alike: defaultdict[tuple[str, ...], int] = defaultdict(int)
        for job, bit in zip(some, bits, strict=True):
            alike[tuple(value_of(job))] |= bit
        for value, members in alike.items():
            for position, symbol in enumerate(value):
                found[field, position, symbol] |= members
    for job, bit in zip(some, bits, strict=True):
        for term in fields.marks(job):
            found[term] |= bit
    return found


class Indexer:
    def __init__(self, store: Store, cluster: Cluster) -> None:
        self._store, self._cluster, self._journal = store, cluster, store.journal
        self.bitmaps = Bitmaps(store.database)
        self._journal.up_to = self._stored_mark()
        self._journal.noted.clear()
        self._is_unchecked = True  # the journal may have rows of which memory knows nothing
        self._round: Iterator[None] | None = None
        self._rounds = 0
        self.busy_at = self._worked_at = cluster.steady  # the engine keeps up the first

    def _stored_mark(self) -> int:
        return self._store.records(_MARK[0], int).get(_MARK[1], 0)

    @property
    def behind(self) -> int:
        """About how many jobs it has yet to take in."""
        return max(0, self._cluster.last_job - self._journal.up_to) + len(self._journal.noted)

    @property
    def _has_work(self) -> bool:
        return bool(self._round or self.behind or self._is_unchecked)

    @property
    def is_due(self) -> bool:
        steady = self._cluster.steady
        if not self._has_work or steady < self._worked_at:
            return False
        if steady - self.busy_at >= _IDLE_SECONDS:
            return True
        return self.behind >= _FAR_BEHIND and steady - self._worked_at >= _PAUSE_SECONDS

    def catch_up(self) -> Generator[None, None, bool]:
        """Take in all that has been committed. False if that would keep a client too long."""
        wanted = self._rounds + (2 if self._round else 1)
        for _ in range(_MOST_AWAITED):
            if not self._has_work or self._rounds >= wanted:
                return True
            self.work()
            yield
        return False

    def require(self) -> Generator[None, None, None]:
        if not (yield from self.catch_up()):
            message = f"The controller is indexing its history, and has {self.behind:,} jobs left."
            raise Refused(message, "Try again in a minute.", "indexing")

    def work(self) -> None:
        """One stretch. Call it between turns, when memory and store agree."""
        self._round, self._worked_at = self._round or self._one_round(), self._cluster.steady
        try:
            next(self._round)
        except StopIteration:
            self._round, self._rounds = None, self._rounds + 1
        except Exception:  # the write may or may not be there
            self._round, self._is_unchecked = None, True
            self._worked_at += _REST_SECONDS
            self.bitmaps = Bitmaps(self._store.database)
            self._journal.noted.clear()
            raise

    def _one_round(self) -> Iterator[None]:
        database, journal, last = self._store.database, self._journal, self._cluster.last_job
        if self._is_unchecked:  # what was read and never written is read again
            journal.up_to = self._stored_mark()
            journal.noted.clear()
            unread = index_journal.c.id > journal.up_to
            if database.rows(sa.select(index_journal.c.id).where(unread).limit(1)):
                database.execute(index_journal.delete().where(unread))
            self._is_unchecked = False
        after = 0
        while rows := database.rows(_CHANGED, after=after):
            changes, ids = _Changes(), [row[0] for row in rows]
            changes.take([_decode(old) for _, old, _ in rows], changes.gone)
            changes.take([_decode(new) for _, _, new in rows if new], changes.fresh)
            self._write(changes, ids)
            after = ids[-1]
            yield
        while journal.up_to < last:
            changes = _Changes()
            for _ in range(_STRETCHES):
                new = [_decode(r[0]) for r in database.rows(_NEW, after=journal.up_to, last=last)]
                changes.take(new, changes.fresh)
                journal.up_to = new[-1].id if len(new) == _STRETCH else last
                if journal.up_to == last:
                    break
                yield
            self._write(changes, [])
            yield

    def _write(self, changes: _Changes, journaled: list[int]) -> None:
        database = self._store.database
        with database.transaction():
            self.bitmaps.toggle(changes.toggled())
            sums.write(database, changes.gone, changes.fresh)
            if journaled:
                database.execute(index_journal.delete().where(index_journal.c.id.in_(journaled)))
            database.upsert(records, [(*_MARK, str(self._journal.up_to))])
        self._journal.noted.difference_update(journaled)
