"""How many bytes of the store are each user's. An estimate, by day, so that it ages with them."""

from collections import Counter
from collections.abc import Iterable

from headway.controller.store.pruning import ENVIRONMENT_SECONDS
from headway.controller.store.store import Batch
from headway.model import indices
from headway.model.jobs import Job

_DAY = 86400
ROW_BYTES = 700  # what a job or a step takes, apart from its texts
_ORDINARY_TEXT_BYTES = 4096
_UNSAVED_BYTES = 64 << 10  # of one user, at most, are forgotten in a restart


def text_bytes(job: Job) -> int:
    program = job.program
    size = sum(map(len, job.command)) + 3 * len(job.command) + len(job.name)
    size += len(program.directory) + len(program.output) + len(program.error) + len(program.notify)
    return size + len(job.comment) + sum(len(name) + len(text) for name, text in job.labels)


def row_bytes(job: Job) -> int:
    return ROW_BYTES + text_bytes(job)


def bulk_of_tasks(job: Job) -> int:
    """Each task of an array repeats its texts. Ordinary ones are counted only as the tasks end."""
    if job.array is None:
        return 0
    return max(0, text_bytes(job) - _ORDINARY_TEXT_BYTES) * indices.count(job.array.indices)


class StoredBytes:
    """Stored as records `DAY/USER`: the bytes of that day's environments, and of all else."""

    def __init__(self, days: dict[str, list[int]]) -> None:
        self._days = days
        self._unsaved: Counter[str] = Counter()
        self.by_user: Counter[str] = Counter()
        for key, sizes in days.items():
            self.by_user[key.partition("/")[2]] += sum(sizes)

    def add(self, batch: Batch, user: str, now: float, size: int, environments: int = 0) -> None:
        key = f"{int(now // _DAY)}/{user}"
        sizes = self._days.setdefault(key, [0, 0])
        sizes[0] += environments
        sizes[1] += size
        self.by_user[user] += size + environments
        self._unsaved[key] += size + environments
        if self._unsaved[key] > _UNSAVED_BYTES:
            batch.records["stored", key] = sizes
            del self._unsaved[key]

    def add_ended(self, batch: Batch, jobs: Iterable[Job], now: float) -> Iterable[int]:
        """Tasks get their rows as they run, so each is counted when it ends. Gives their arrays."""
        tasks: Counter[int] = Counter()
        sample: dict[int, Job] = {}
        for job in jobs:
            if job.array_id is not None and job.ended_at is not None:
                tasks[job.array_id] += 1
                sample[job.array_id] = job
        for array_id, task in sample.items():
            self.add(batch, task.user, now, tasks[array_id] * row_bytes(task))
        return sample

    def expire(self, batch: Batch, keep: float, now: float) -> None:
        for key, sizes in list(self._days.items()):
            day, _, user = key.partition("/")
            age = now - (int(day) + 1) * _DAY
            if age > keep:
                self.by_user[user] -= sum(self._days.pop(key))
                self._unsaved.pop(key, None)
                batch.records["stored", key] = None
            elif age > ENVIRONMENT_SECONDS and sizes[0]:
                self.by_user[user] -= sizes[0]
                sizes[0] = 0
                batch.records["stored", key] = sizes
