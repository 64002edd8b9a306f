"""A workload: jobs as they were submitted, and how long each really ran."""

import re
from collections import Counter

from msgspec import Struct, field

from headway.model.errors import Invalid
from headway.model.jobs import Shape

MOST_JOBS = 10_000_000


class TraceJob(Struct, frozen=True, gc=False):
    """A job to replay. Times are seconds; `cpus`, `memory` (bytes) and `gpus` are totals."""

    submitted_at: float
    runtime: float
    cpus: int = 1
    time_limit: float | None = None
    user: str = "unknown"
    id: str = ""
    group: str = ""
    queue: str = ""
    partition: str = ""
    priority: int = 0
    nodes: int | None = None
    memory: int = 0
    gpus: float = 0
    project: str = ""
    service_class: str = ""


class NativeJob(TraceJob, frozen=True, gc=False):
    """A job from a Headway cluster, whose request is known in full."""

    shape: Shape = Shape()
    preemptible: bool = True
    started_at: float = 0.0  # when it really did


class Trace(Struct):
    jobs: list[TraceJob] = []
    processors: int | None = None  # of the machine that it comes from
    name: str = "jobs"
    skipped: Counter[str] = field(default_factory=Counter)  # rows, by cause
    remarks: list[str] = []  # what a person should know about how it was read


def unusable(message: str, hint: str = "") -> Invalid:
    return Invalid(message, hint, "bad-trace")


def skip_malformed(trace: Trace, where: str, reason: object) -> None:
    if not trace.skipped["malformed"]:
        trace.remarks.insert(0, f"{where}: {str(reason).rstrip('.')}.")
    trace.skipped["malformed"] += 1


def by_cause(skipped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in sorted(skipped.items()))


def sort_by_id(trace: Trace) -> None:
    """So that the order of a file's rows, often that of the jobs' ends, decides no tie."""

    def key(job: TraceJob) -> tuple[float, str]:
        return job.submitted_at, re.sub("[0-9]+", lambda digits: digits[0].zfill(20), job.id)

    trace.jobs.sort(key=key)


def size_by_peak(trace: Trace, starts: list[float]) -> None:
    """For a format that does not say how large the machine was. `starts` are the recorded ones."""
    changes = [(start, job.cpus) for start, job in zip(starts, trace.jobs, strict=True)]
    changes += [(at + job.runtime, -job.cpus) for at, job in zip(starts, trace.jobs, strict=True)]
    busy = peak = 0
    for _, cpus in sorted(changes):
        busy += cpus
        peak = max(peak, busy)
    trace.processors = peak
