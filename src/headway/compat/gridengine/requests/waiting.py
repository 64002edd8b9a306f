"""`qsub -sync y`: wait for a job, and tell how it or each of its tasks has ended."""

from __future__ import annotations

import contextlib
import math
import signal
from collections.abc import Iterator

from headway.client.wire import Connection
from headway.compat.gridengine import jobs
from headway.compat.gridengine.command import Failure, tell
from headway.model import indices

_LOOK_SECONDS = 2  # at which a job in Eqw, which never ends, is noticed
_MOST_NAMED = 1000  # of the tasks that never ran


@contextlib.contextmanager
def deleted_if_interrupted(connection: Connection, job_id: int) -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        connection.ask("cancel", select={"ids": [str(job_id)]}, reason="qsub was interrupted.")
        raise Failure("", "Interrupted!", "Please wait while qsub shuts down.") from None


def follow(connection: Connection, job_id: int) -> int:
    patient = Connection(connection.home, connection.token, math.inf, connection.tell)
    while not _is_over(patient, job_id):
        pass
    job = jobs.with_tasks(patient, select={"ids": [str(job_id)]})[job_id]
    parts = job.tasks if job.is_array else [job]
    codes = [_report(each) for each in sorted(parts, key=lambda each: each.view["ended_at"] or 0)]
    ranges = array["dropped"] if (array := job.record["array"]) else []
    dropped = indices.members(tuple(ranges))
    for _, index in zip(range(_MOST_NAMED), dropped, strict=False):
        tell(f"Unable to run job {job_id}.{index}")
        codes.append(None)
    return 1 if None in codes else next(filter(None, codes), 0)


def _is_over(connection: Connection, job_id: int) -> bool:
    reply = connection.ask("wait", jobs=[str(job_id)], patience=_LOOK_SECONDS, raw=True)
    job = jobs.Job(reply["jobs"][0])
    if job.is_array and job.is_live and not job.waiting and job.view["state"] != "running":
        found = jobs.Finder(connection, [str(job_id)]).named(str(job_id))
        return all(task.in_error for each in found for task in each.parts)
    return not job.is_live or job.in_error


def _report(job: jobs.Job) -> int | None:
    """Its exit code, or None if it did not get as far as to give one."""
    view = job.view
    if job.in_error:
        tell(f"Unable to run job {job.label}: it exited with code 100, and is in error state")
    elif view["cause"] == "launch":
        tell(f"Unable to run job {job.label}: {view['message']}")
    elif view["exit_code"] is None or view["cause"] == "cancelled":
        tell(f"Unable to run job {job.label}")
    elif view["signal"]:
        names = {each.value: each.name for each in signal.Signals}
        tell(f"Job {job.label} exited because of signal {names.get(view['signal'], 'unknown')}")
    else:
        code: int = view["exit_code"]
        (tell if code else print)(f"Job {job.label} exited with exit code {code}.")
        return code
    return None
