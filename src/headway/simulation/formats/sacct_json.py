"""The output of Slurm's `sacct --json`. Each job is read as the row that `sacct -P` would give."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from headway.simulation.formats import sacct
from headway.simulation.trace import Trace, skip_malformed, unusable


class _Optional(Struct):
    """How Slurm has written some numbers since 23.02."""

    set: bool = True
    infinite: bool = False
    number: int = 0


_Number = int | _Optional | None


class _Time(Struct):
    submission: _Number
    eligible: _Number = None
    start: _Number = None
    end: _Number = None
    elapsed: _Number = None
    limit: _Number = None


class _Array(Struct):
    job_id: int = 0
    task_id: _Number = None


class _Resource(Struct):
    type: str
    name: str | None = None
    count: int | None = None


class _Resources(Struct):
    allocated: list[_Resource] = []


class _State(Struct):
    current: str | list[str] = ""


class _Job(Struct):
    job_id: int
    time: _Time
    tres: _Resources
    state: _State | None = None
    array: _Array | None = None
    user: str | None = None
    group: str | None = None
    account: str | None = None
    qos: str | None = None
    partition: str | None = None
    cluster: str | None = None


class _Dump(Struct):
    jobs: list[msgspec.Raw]


def read(text: str) -> Trace:
    try:
        dump = msgspec.json.decode(text, type=_Dump)
    except (msgspec.DecodeError, RecursionError) as error:
        raise unusable(f"This is not the whole of what `sacct --json` prints: {error}.") from None
    trace = Trace()

    def rows() -> Iterator[tuple[str, sacct.Row]]:
        for number, raw in enumerate(dump.jobs, 1):
            try:
                yield f"job {number}", _row(msgspec.json.decode(raw, type=_Job))
            except msgspec.DecodeError as error:
                skip_malformed(trace, f"job {number}", error)

    return sacct.take_rows(trace, rows())


def _value(number: Any) -> int | None:
    if isinstance(number, _Optional):
        return number.number if number.set and not number.infinite else None
    return None if number is None else int(number)


def _row(job: _Job) -> sacct.Row:
    time, index = job.time, _value(job.array.task_id) if job.array and job.array.job_id else None
    limit, state = _value(time.limit) or 0, job.state.current if job.state else ""
    amounts = (
        f"{each.type}{'/' + each.name if each.name else ''}={each.count or 0}"
        for each in job.tres.allocated
    )
    fields = {
        "jobid": f"{job.array.job_id}_{index}" if job.array and index is not None else job.job_id,
        "submit": _value(time.submission),
        "eligible": _value(time.eligible),
        "start": _value(time.start),
        "end": _value(time.end),
        "elapsedraw": _value(time.elapsed),
        "timelimitraw": limit,
        "alloctres": ",".join(amounts),
        "state": state if isinstance(state, str) else "".join(state[:1]),
        **{"user": job.user, "group": job.group, "account": job.account, "qos": job.qos},
        **{"partition": job.partition, "cluster": job.cluster},
    }
    return {name: str(value or "") for name, value in fields.items()}
