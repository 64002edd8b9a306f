"""The store's interface over dictionaries of the same JSON, with commits that can go wrong."""

from types import SimpleNamespace

import msgspec

from headway.controller.store.database import StoreFailed
from headway.controller.store.store import is_urgent
from headway.model.jobs import Job, Step

encode = msgspec.json.Encoder().encode
_job = msgspec.json.Decoder(Job).decode
_step = msgspec.json.Decoder(Step).decode


class Crash(BaseException):
    """The controller dies on the spot."""


class FakeStore:
    database = None  # real in a world with an executor, and holds only its calls and results

    def __init__(self, world):
        self._world = world
        self.job_rows, self.step_rows, self.record_rows = {}, {}, {}
        self.blobs, self.replies = {}, {}
        # No job is indexed here; tests/store/test_index.py has the faults of that.
        self.journal = SimpleNamespace(up_to=0, noted=set())
        self.record_rows["index"] = {"up-to": encode(2**62)}
        self.commits = 0
        self.full_until = 0.0

    def commit(self, batch, now):
        world = self._world
        if world.time.now < self.full_until:
            raise StoreFailed("The disk is full.", code="store-failed")
        self._mishap("before")
        self.write(batch)
        self._mishap("after")

    def _mishap(self, when):
        world = self._world
        if world.happens(f"failure {when} a commit", world.weather.failing):
            raise StoreFailed(f"It failed {when} the commit.", code="store-failed")
        if world.happens(f"crash {when} a commit", world.weather.crashing):
            raise Crash

    def write(self, batch):
        self.commits += 1
        for job in batch.jobs:
            self.job_rows[job.id] = encode(job)
        for step in batch.steps:
            self.step_rows[step.job, step.attempt, step.number] = encode(step)
        for (kind, key), value in batch.records.items():
            rows = self.record_rows.setdefault(kind, {})
            if value is None:
                rows.pop(key, None)
            else:
                rows[key] = encode(value)
        self.blobs |= {digest: data for digest, (_, data) in batch.blobs.items()}
        self.replies |= batch.replies
        if self.database:
            batch.calls.write(self.database)
        self._world.judge.stored([self.job(job.id) for job in batch.jobs])

    def records(self, kind, shape):
        rows = sorted(self.record_rows.get(kind, {}).items())
        return {key: msgspec.json.decode(row, type=shape) for key, row in rows}

    def live_jobs(self, only_urgent=False):
        jobs = (_job(row) for _, row in sorted(self.job_rows.items()))
        return [job for job in jobs if (is_urgent(job) if only_urgent else job.ended_at is None)]

    def count_live_jobs(self):
        return len(self.live_jobs())

    def live_steps(self):
        steps = (_step(row) for _, row in sorted(self.step_rows.items()))
        return [step for step in steps if step.ended_at is None]

    def job(self, job_id):
        return _job(self.job_rows[job_id]) if job_id in self.job_rows else None

    def tasks(self, array_id, low, high, most):
        known = self._world.judge.task_ids
        indices = sorted(i for array, i in known if array == array_id and low <= i <= high)
        return [self.job(known[array_id, index]) for index in indices[:most]]

    def blob(self, digest):
        return self.blobs.get(digest)

    def reply(self, request):
        return self.replies.get(request)
