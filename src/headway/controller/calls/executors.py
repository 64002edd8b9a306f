"""Every executor's calls, from being taken in to having a result."""

from collections import Counter
from collections.abc import Callable, Iterable

import msgspec

from headway.controller.calls.records import Executor, Open, Worker
from headway.controller.store.calls import ResultRow, Rows
from headway.controller.store.store import Batch, Store
from headway.model.jobs import Job

ROW_BYTES = 60  # what a call or a result takes in the store, apart from its pickles


class Executors:
    """`batch` gives the changes that have yet to be committed."""

    def __init__(self, store: Store, batch: Callable[[], Batch], last_id: int) -> None:
        self._store, self._batch, self._last_id = store, batch, last_id
        self.open: dict[int, Open] = {}
        self.sizes: Counter[str] = Counter()  # by user
        self.workers = {each.job: each for each in store.records("worker", Worker).values()}
        for record in store.records("executor", Executor).values():
            found = self.open[record.id] = Open(record)
            self.sizes[record.user] += record.size
            for call in self.rows(found).unfinished() if record.calls > record.results else ():
                found.add(*call)
        for worker in self.workers.values():
            line = self.open[worker.executor].lines[worker.pool]
            line.workers[worker.job] = worker
            for number in worker.held:
                line.ready.pop(number, None)
        # To be looked at before the next pass.
        self.changed_jobs: dict[int, Job | None] = {n: store.job(n) for n in self.workers}
        self.changed = set(self.open)
        self.put_off: set[int] = set()  # until their users may have another job

    def rows(self, executor: Open) -> Rows:
        return Rows(self._store.database, self._batch().calls, executor.record.id)

    def create(self, user: str, groups: Iterable[str], now: float) -> Open:
        self._last_id = self._batch().records["counter", "executor"] = self._last_id + 1
        made = self.open[self._last_id] = Open(Executor(self._last_id, user, tuple(groups), now))
        return made

    def save(self, executor: Open, now: float) -> None:
        record = executor.record
        record.used_at = now
        self._batch().records["executor", str(record.id)] = record
        self.changed.add(record.id)

    def save_worker(self, worker: Worker) -> None:
        self.workers[worker.job] = worker
        self.open[worker.executor].lines[worker.pool].workers[worker.job] = worker
        self._batch().records["worker", str(worker.job)] = worker

    def drop_worker(self, worker: Worker) -> None:
        del self.workers[worker.job]
        del self.open[worker.executor].lines[worker.pool].workers[worker.job]
        self._batch().records["worker", str(worker.job)] = None
        self.changed.add(worker.executor)

    def count_bytes(self, executor: Open, size: int, largest: int) -> None:
        record = executor.record
        record.size, record.largest = record.size + size, max(record.largest, largest)
        self.sizes[record.user] += size

    def finish(self, executor: Open, number: int, outcome: str, data: bytes) -> None:
        """A call that needs one which has failed ends in the same way. The caller saves."""
        record, results, ending = executor.record, self._batch().calls.results, [number]
        while ending:
            if (pool := executor.pool_of.pop(number := ending.pop(), None)) is None:
                continue
            executor.lines[pool].ready.pop(number, None)
            executor.missing.pop(number, None)
            executor.strikes.pop(number, None)
            results[record.id, number] = ResultRow(record.id, record.results, number, outcome, data)
            record.results += 1
            self.count_bytes(executor, ROW_BYTES + len(data), len(data))
            for other in executor.needed_by.pop(number, ()):
                if outcome != "value":
                    ending.append(other)
                elif missing := executor.missing.get(other):
                    missing.discard(number)
                    if not missing:
                        del executor.missing[other]
                        executor.lines[executor.pool_of[other]].ready[other] = None

    def lose(self, executor: Open, numbers: Iterable[int], **cause: object) -> None:
        data = msgspec.json.encode(cause)
        for number in list(numbers):
            self.finish(executor, number, "lost", data)

    def discard(self, executor: Open) -> None:
        """Its workers are told to exit when they next ask."""
        for worker in [each for line in executor.lines for each in line.workers.values()]:
            self.drop_worker(worker)
        record, batch = executor.record, self._batch()
        del self.open[record.id]
        self.sizes[record.user] -= record.size
        batch.records["executor", str(record.id)] = None
        batch.calls.discarded.append(record.id)
