"""An executor, its pools and its workers: what is stored, and the indexes over its open calls."""

from collections import OrderedDict

from headway.model.jobs import Job, Record


class Pool(Record):
    """Workers of one kind."""

    job: Job  # each is a copy of this
    most: int
    idle: float  # seconds for which one waits for another call


class Executor(Record):
    id: int
    user: str
    groups: tuple[str, ...]
    used_at: float
    pools: list[Pool] = []
    calls: int = 0
    results: int = 0
    size: int = 0  # bytes in the store
    largest: int = 1  # of any one pickle


class Worker(Record):
    job: int
    executor: int
    pool: int
    attempt: int = 0  # of its job, once that has asked for work
    serial: int = 0
    held: tuple[int, ...] = ()


class Line:
    """One pool's calls that could run now, and its workers."""

    def __init__(self) -> None:
        self.ready: OrderedDict[int, None] = OrderedDict()
        self.workers: dict[int, Worker] = {}  # by job
        self.false_starts = 0  # workers in a row that ended before they asked for work


class Open:
    """An executor's calls that have no result yet."""

    def __init__(self, record: Executor) -> None:
        self.record = record
        self.lines = [Line() for _ in record.pools]
        self.pool_of: dict[int, int] = {}  # of every one of them
        self.missing: dict[int, set[int]] = {}  # the calls that each still needs
        self.needed_by: dict[int, list[int]] = {}
        self.strikes: dict[int, int] = {}  # of those that were with a worker when it died

    def add(self, number: int, pool: int, after: tuple[int, ...]) -> None:
        self.pool_of[number] = pool
        if after and (missing := {each for each in after if each in self.pool_of}):
            self.missing[number] = missing
            for each in missing:
                self.needed_by.setdefault(each, []).append(number)
        else:
            self.lines[pool].ready[number] = None

    def give_back(self, worker: Worker) -> None:
        ready = self.lines[worker.pool].ready
        for number in reversed(worker.held):
            if number in self.pool_of:
                ready[number] = None
                ready.move_to_end(number, last=False)
        worker.held = ()

    def is_waiting(self, number: int) -> bool:
        if (pool := self.pool_of.get(number)) is None:
            return False
        return number in self.missing or number in self.lines[pool].ready
