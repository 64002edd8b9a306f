"""The rows of executors' calls and results. Each is written once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from headway.controller.store.database import Database
from headway.controller.store.schema import calls, results


class CallRow(NamedTuple):
    executor: int
    number: int
    pool: int
    function_of: int  # the call whose row has the function
    after: str  # numbers, with spaces
    function: bytes | None
    arguments: bytes


class ResultRow(NamedTuple):
    executor: int
    serial: int
    number: int
    outcome: str
    data: bytes


class Changes(msgspec.Struct):
    """Of one transaction. Rows are by executor and number."""

    calls: dict[tuple[int, int], CallRow] = {}
    results: dict[tuple[int, int], ResultRow] = {}
    discarded: list[int] = []

    def write(self, database: Database) -> None:
        database.upsert(calls, list(map(tuple, self.calls.values())))
        database.upsert(results, list(map(tuple, self.results.values())))
        for table in (calls, results) if self.discarded else ():
            database.execute(table.delete().where(table.c.executor.in_(self.discarded)))


_OWN: sa.BindParameter[int] = sa.bindparam("executor")
_NUMBERS: sa.BindParameter[int] = sa.bindparam("numbers", expanding=True)
_CALLS = sa.select(calls).where(calls.c.executor == _OWN, calls.c.number.in_(_NUMBERS))
_RESULTS = sa.select(results).where(results.c.executor == _OWN, results.c.number.in_(_NUMBERS))
_FAILURES = _RESULTS.where(results.c.outcome != "value").limit(1)
_SIZES = _RESULTS.with_only_columns(sa.func.sum(sa.func.length(results.c.data)))
_PAGE = (
    sa.select(results.c.number, results.c.outcome, results.c.data)
    .where(results.c.executor == _OWN, results.c.serial >= sa.bindparam("seen"))
    .order_by(results.c.serial)
    .limit(sa.bindparam("most"))
)


class Rows:
    """One executor's, whether they have been committed or are about to be."""

    def __init__(self, database: Database, changes: Changes, executor: int) -> None:
        self._database, self._changes, self._executor = database, changes, executor

    def _query(self, query: sa.Executable, numbers: Sequence[int]) -> Sequence[tuple[object, ...]]:
        return (
            self._database.rows(query, executor=self._executor, numbers=numbers) if numbers else ()
        )

    def calls(self, numbers: Sequence[int]) -> dict[int, CallRow]:
        fresh = self._changes.calls
        found = {n: row for n in numbers if (row := fresh.get((self._executor, n)))}
        stored = map(CallRow._make, self._query(_CALLS, [n for n in numbers if n not in found]))
        return found | {row.number: row for row in stored}

    def _fresh(self, numbers: Sequence[int]) -> dict[int, ResultRow]:
        return {n: row for n in numbers if (row := self._changes.results.get((self._executor, n)))}

    def results(self, numbers: Sequence[int]) -> dict[int, ResultRow]:
        stored = map(ResultRow._make, self._query(_RESULTS, numbers))
        return self._fresh(numbers) | {row.number: row for row in stored}

    def size_of_results(self, numbers: Sequence[int]) -> int:
        stored = sum(int(str(row[0] or 0)) for row in self._query(_SIZES, numbers))
        return stored + sum(len(row.data) for row in self._fresh(numbers).values())

    def a_failure(self, numbers: Sequence[int]) -> ResultRow | None:
        rows = (
            *self._fresh(numbers).values(),
            *map(ResultRow._make, self._query(_FAILURES, numbers)),
        )
        return next((row for row in rows if row.outcome != "value"), None)

    def page(self, seen: int, most: int) -> list[tuple[int, str, bytes]]:
        """Of the committed results."""
        rows = self._database.rows(_PAGE, executor=self._executor, seen=seen, most=most)
        return [(number, outcome, bytes(data)) for number, outcome, data in rows]

    def unfinished(self) -> Iterator[tuple[int, int, tuple[int, ...]]]:
        """The number, the pool and the needs of each committed call without a result."""
        same = (results.c.executor == calls.c.executor) & (results.c.number == calls.c.number)
        query = sa.select(calls.c.number, calls.c.pool, calls.c.after).order_by(calls.c.number)
        query = query.where(calls.c.executor == self._executor, ~sa.exists().where(same))
        for number, pool, after in self._database.rows(query):
            yield number, pool, tuple(map(int, after.split()))
