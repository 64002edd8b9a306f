"""Records in and out of their rows."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from headway.controller.store.calls import Changes
from headway.controller.store.database import Database, damaged
from headway.controller.store.journal import Journal
from headway.controller.store.schema import audit, blobs, jobs, records, replies, samples, steps
from headway.model.jobs import STARTED, Job, Step, lean, lean_command
from headway.protocol.requests import Selector

T = TypeVar("T")

_PAGE = 1000
_MOST_SHARED = 20_000
_FEW_ENDED = 20_000  # so many are quicker to sort by id than the whole history is to walk
_encode = msgspec.json.Encoder().encode
_JOB = msgspec.json.Decoder(Job)
_STEP = msgspec.json.Decoder(Step)

_BY_ID = sa.select(jobs.c.record).where(jobs.c.id == sa.bindparam("id"))
_BY_IDS = sa.select(jobs.c.record).where(jobs.c.id.in_(sa.bindparam("ids")))
_TASK_STATES = (
    sa.select(jobs.c.task_index, jobs.c.state, jobs.c.id)
    .where(jobs.c.array_id == sa.bindparam("array"))
    .where(jobs.c.task_index.between(sa.bindparam("low"), sa.bindparam("high")))
)
_TASKS = (
    sa.select(jobs.c.record)
    .where(jobs.c.array_id == sa.bindparam("array"))
    .where(jobs.c.task_index.between(sa.bindparam("low"), sa.bindparam("high")))
    .order_by(jobs.c.task_index)
    .limit(sa.bindparam("most"))
)
_REPLY = sa.select(replies.c.result).where(replies.c.request == sa.bindparam("request"))

_SEVERAL = ""  # for the partition of a job that waits in more than one


class Batch(msgspec.Struct):
    """What one transaction writes."""

    jobs: Sequence[Job] = ()
    steps: Sequence[Step] = ()
    records: dict[tuple[str, str], object] = {}  # by kind and key; None deletes
    blobs: dict[str, tuple[bool, bytes]] = {}  # by digest: whether it is an environment, its bytes
    replies: dict[str, bytes] = {}
    audit: list[tuple[int, float, str, str, str, str]] = []  # its counter is among the records
    samples: dict[tuple[int, int, int, str], str] = {}  # by job, attempt, step and node
    calls: Changes = msgspec.field(default_factory=Changes)  # their executors are too

    def __bool__(self) -> bool:
        return bool(
            self.jobs or self.steps or self.records or self.blobs or self.replies or self.samples
        )


class Store:
    """Reads and writes jobs, steps, blobs, replies and records, in either kind of database."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.journal = Journal(database)

    def commit(self, batch: Batch, now: float) -> None:
        database = self.database
        with database.transaction():
            noted = self.journal.keep([job.id for job in batch.jobs])
            database.upsert(jobs, [_job_row(job) for job in batch.jobs])
            database.upsert(
                steps,
                [(s.job, s.attempt, s.number, s.ended_at, _text(s)) for s in batch.steps],
            )
            database.upsert(
                blobs, [(key, int(env), now, data) for key, (env, data) in batch.blobs.items()]
            )
            database.upsert(
                replies, [(key, now, result.decode()) for key, result in batch.replies.items()]
            )
            database.upsert(audit, batch.audit)
            database.upsert(samples, [(*key, text) for key, text in batch.samples.items()])
            batch.calls.write(database)
            kept = [(*key, _text(v)) for key, v in batch.records.items() if v is not None]
            database.upsert(records, kept)
            for kind, key in [key for key, value in batch.records.items() if value is None]:
                database.execute(records.delete().filter_by(kind=kind, key=key))
        self.journal.noted.update(noted)

    def records(self, kind: str, shape: type[T]) -> dict[str, T]:
        decoder = msgspec.json.Decoder(shape)
        rows = self.database.rows(sa.select(records.c.key, records.c.value).filter_by(kind=kind))
        return {key: self._decode(decoder, value) for key, value in sorted(rows)}

    def live_jobs(self, only_urgent: bool = False) -> Iterator[Job]:
        """By rising id, and sharing whatever is equal among them, as when they were submitted."""
        shared: dict[Any, Any] = {}
        share, cursor = shared.setdefault, 0
        wanted = jobs.c.urgent.is_not(None) if only_urgent else jobs.c.ended_at.is_(None)
        query = sa.select(jobs.c.record).where(wanted)
        query = query.where(jobs.c.id > sa.bindparam("after")).order_by(jobs.c.id).limit(_PAGE)
        while page := self._jobs(query, after=cursor):
            for job in page:
                if (shape := shared.get(job.shape)) is None:
                    shape = lean(job.shape)
                    shared[shape] = shape
                job.shape, job.command = shape, lean_command(job.command)
                job.program = share(job.program, job.program)
                job.rules = share(job.rules, job.rules)
                job.labels = share(job.labels, job.labels)
                job.user, job.queue = sys.intern(job.user), sys.intern(job.queue)
                job.name = sys.intern(job.name)
                yield job
            cursor = page[-1].id
            if len(shared) > _MOST_SHARED:
                shared.clear()

    def count_live_jobs(self) -> int:
        query = sa.select(sa.func.count()).select_from(jobs).where(jobs.c.ended_at.is_(None))
        return int(self.database.rows(query)[0][0])

    def live_steps(self) -> list[Step]:
        return self._steps(steps.c.ended_at.is_(None))

    def steps_of(self, job_id: int) -> list[Step]:
        return self._steps(steps.c.job == job_id)

    def step(self, job_id: int, attempt: int, number: int) -> Step | None:
        key = sa.and_(steps.c.job == job_id, steps.c.attempt == attempt, steps.c.number == number)
        return next(iter(self._steps(key)), None)

    def job(self, job_id: int) -> Job | None:
        record = self.database.look_up(_BY_ID, job_id)
        return None if record is None else self._decode(_JOB, record)

    def jobs(self, ids: Sequence[int]) -> list[Job]:
        return self._jobs(_BY_IDS, ids=ids)

    def task_states(self, array_id: int, low: int, high: int) -> Sequence[tuple[int, str, int]]:
        """The index, state and id of each task in that span that has a record."""
        return self.database.rows(_TASK_STATES, array=array_id, low=low, high=high)

    def tasks(self, array_id: int, low: int, high: int, most: int) -> list[Job]:
        return self._jobs(_TASKS, array=array_id, low=low, high=high, most=most)

    def page(
        self,
        select: Selector,
        ids: Sequence[int] | None,
        ended_since: float | None,
        tasks: bool,
        cursor: int | None,
        newest_first: bool,
        limit: int,
    ) -> list[Job]:
        """Jobs in the order of their ids. The caller applies ids, nodes and partitions."""
        query = sa.select(jobs.c.record).limit(limit)
        for column, wanted in (
            (jobs.c.owner, select.users),
            (jobs.c.name, select.names),
            (jobs.c.partition_name, select.partitions and (*select.partitions, _SEVERAL)),
            (jobs.c.queue, select.queues),
        ):
            query = query.where(column.in_(wanted)) if wanted else query
        if select.states:
            # An array that has tasks running may have others waiting too.
            also = ["running"] if "pending" in select.states else []
            query = query.where(jobs.c.state.in_([*map(str, select.states), *also]))

        def fetch(*conditions: sa.ColumnElement[bool], key: Any = jobs.c.id) -> list[Job]:
            part = query.where(*conditions).order_by(key.desc() if newest_first else key)
            if cursor is not None:
                part = part.where(key < cursor if newest_first else key > cursor)
            return self._jobs(part)

        # Wrapping a column in an expression keeps the planner from its index, for a better one.
        top_level = sa.true() if tasks else sa.func.coalesce(jobs.c.array_id, 0) == 0
        if ids is not None:
            found = fetch(jobs.c.id.in_(ids))
            found += fetch(jobs.c.array_id.in_(ids), jobs.c.id.not_in(ids)) if tasks else []
        elif ended_since is None:
            found = fetch(jobs.c.ended_at.is_(None), top_level)
        elif self._few_ended_since(ended_since, select.users):
            found = fetch(jobs.c.ended_at.is_(None), top_level)
            found += fetch(jobs.c.ended_at >= ended_since, top_level, key=jobs.c.id + 0)
        else:
            recent = sa.func.coalesce(jobs.c.ended_at, ended_since) >= ended_since
            no_task = () if tasks else (jobs.c.array_id.is_(None), jobs.c.task_index.is_(None))
            found = fetch(recent, *no_task)
        return sorted(found, key=lambda job: job.id, reverse=newest_first)[:limit]

    def _few_ended_since(self, moment: float, users: Sequence[str]) -> bool:
        query = sa.select(jobs.c.id).where(jobs.c.ended_at >= moment).offset(_FEW_ENDED).limit(1)
        query = query.where(jobs.c.owner.in_(users)) if users else query
        return not self.database.rows(query)

    def blob(self, digest: str) -> bytes | None:
        rows = self.database.rows(sa.select(blobs.c.data).filter_by(digest=digest))
        return bytes(rows[0][0]) if rows else None

    def reply(self, request: str) -> bytes | None:
        result: str | None = self.database.look_up(_REPLY, request)
        return None if result is None else result.encode()

    def _jobs(self, query: sa.Executable, **values: object) -> list[Job]:
        return [self._decode(_JOB, row[0]) for row in self.database.rows(query, **values)]

    def _steps(self, condition: sa.ColumnElement[bool]) -> list[Step]:
        query = sa.select(steps.c.record).where(condition).order_by(*steps.primary_key)
        return [self._decode(_STEP, row[0]) for row in self.database.rows(query)]

    def _decode(self, decoder: "msgspec.json.Decoder[T]", text: str) -> T:
        try:
            return decoder.decode(text)
        except msgspec.DecodeError as error:
            raise damaged(self.database.name, error) from error


def _text(record: object) -> str:
    return _encode(record).decode()


def _job_row(job: Job) -> tuple[Any, ...]:
    return (
        job.id,
        job.array_id,
        job.index,
        job.user,
        job.name,
        job.queue,
        _SEVERAL if job.choices and len(job.partitions) > 1 else job.shape.partition,
        job.state.value,
        job.ended_at,
        _encode(job).decode(),
        1 if is_urgent(job) else None,
    )


def is_urgent(job: Job) -> bool:
    """Whether a node or a client may speak of it right after a restart, or an array counts it."""
    return job.ended_at is None and bool(
        job.state in STARTED or job.assigned or job.array or job.array_id or job.rules.attached
    )
