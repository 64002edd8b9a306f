"""Batsim's JSON workloads."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from headway.simulation.trace import Trace, TraceJob, skip_malformed, sort_by_id, unusable

_DEEPEST = 32  # sequences within sequences


class _Job(Struct):
    id: int | str
    subtime: float
    res: int
    walltime: float | None = None
    profile: int | str = ""
    user: int | str = "unknown"


class _Profile(Struct):
    delay: float | None = None
    seq: list[int | str] = []
    repeat: int = 1


class _Workload(Struct):
    jobs: list[Any]
    nb_res: int | None = None
    profiles: dict[str, _Profile] = {}


def read(text: str) -> Trace:
    try:
        workload = msgspec.convert(json.loads(text), _Workload, strict=False)
    except json.JSONDecodeError as error:
        raise unusable(f"line {error.lineno}: this is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise unusable(f"This is not a Batsim workload: {error}.") from None
    trace = Trace(processors=workload.nb_res)
    lengths: dict[str, float | None] = {}
    guessed = 0
    for place, written in enumerate(workload.jobs, 1):
        try:
            job = msgspec.convert(written, _Job, strict=False)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            skip_malformed(trace, f"entry {place} of jobs", error)
            continue
        limit = job.walltime if job.walltime and job.walltime > 0 else None
        length = _length(workload.profiles, str(job.profile), lengths, 0)
        runtime = limit if length is None else length
        if not (runtime and runtime > 0):
            trace.skipped["no-runtime"] += 1
        elif not job.subtime >= 0:
            trace.skipped["no-submit-time"] += 1
        elif job.res <= 0:
            trace.skipped["no-processors"] += 1
        else:
            guessed += length is None
            trace.jobs.append(
                TraceJob(job.subtime, runtime, job.res, limit, str(job.user), str(job.id))
            )
    sort_by_id(trace)
    if guessed:
        trace.remarks.append(f"Jobs whose profile is no delay run for their walltime: {guessed:,}.")
    return trace


def _length(
    profiles: dict[str, _Profile], name: str, known: dict[str, float | None], depth: int
) -> float | None:
    """Seconds; None for a profile whose length depends on a platform's speed."""
    if name not in known:
        known[name] = None  # in case it contains itself
        profile = profiles.get(name, _Profile())
        if profile.seq and depth < _DEEPEST:
            parts = [_length(profiles, str(each), known, depth + 1) for each in profile.seq]
            if None not in parts:
                known[name] = min(profile.repeat, 2**53) * sum(filter(None, parts))
        else:
            known[name] = profile.delay
    return known[name]
