"""What became of the jobs of a replay, and the figures that sum it up."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from msgspec import Struct

from headway.model.jobs import Job
from headway.model.units import format_duration
from headway.simulation.scenario import Scenario
from headway.simulation.trace import TraceJob, by_cause

SLOWDOWN_BOUND = 10  # seconds: a shorter job counts as this long

Key = TypeVar("Key", int, str)

# The figures that people are shown: a key of the summary, its title, and how it is written.
HEADLINES: tuple[tuple[str, str, Callable[[Any], str]], ...] = (
    ("jobs", "Jobs", "{:,}".format),
    ("mean_wait", "Mean wait", format_duration),
    ("p99_wait", "99% waited at most", format_duration),
    ("max_wait", "Longest wait", format_duration),
    ("mean_bounded_slowdown", "Mean bounded slowdown", "{:,.2f}".format),
    ("utilization", "Utilization", "{:.1%}".format),
    ("preemptions", "Preemptions", "{:,}".format),
    ("nodes", "Nodes", "{:,}".format),
    ("processors", "Processors", "{:,}".format),
    ("skipped", "Skipped", lambda skipped: by_cause(skipped) or "0"),
)


def _error(seconds: float | None) -> str:
    return "unknown" if seconds is None else format_duration(seconds)


ESTIMATES: tuple[tuple[str, str, Callable[[Any], str]], ...] = (
    ("estimated_jobs", "Expected starts checked", "{:,}".format),
    ("median_estimate_error", "Median error", _error),
    ("median_limit_estimate_error", "  by time limits alone", _error),
    ("p90_estimate_error", "90% were off by at most", _error),
    ("p90_limit_estimate_error", "  by time limits alone", _error),
)


class ReplayedJob(Struct, frozen=True, gc=False):
    """The times are those of its last attempt, so work lost to preemption counts as waiting."""

    job: TraceJob
    started_at: float
    ended_at: float
    wait: float
    state: str
    queue: str
    nodes: tuple[str, ...]


class Replay:
    """Only `summary` and `jobs` are public."""

    def __init__(
        self,
        name: str,
        scenario: Scenario,
        ran: list[tuple[TraceJob, Job]],
        skipped: dict[str, int],
        remarks: list[str],
        estimates: dict[str, Any],
    ) -> None:
        self.name = name
        self.scenario = scenario
        self.ran = ran  # in order of submission
        self.skipped = skipped
        self.remarks = remarks
        self._estimates = estimates

    @cached_property
    def jobs(self) -> list[ReplayedJob]:
        """In order of submission."""
        found = []
        for asked, job in self.ran:
            last = job.attempts[-1]
            start, end = last.started_at, last.ended_at or 0
            nodes = tuple(each.node for each in last.slices)
            wait = start - asked.submitted_at + last.paused
            found.append(ReplayedJob(asked, start, end, wait, str(job.state), job.queue, nodes))
        return found

    @cached_property
    def summary(self) -> dict[str, Any]:
        """As `headway simulate --json` prints it."""
        records = [job for _, job in self.ran]
        attempts = [attempt for job in records for attempt in job.attempts]
        held = math.fsum(
            each.cpus * ((attempt.ended_at or 0) - attempt.started_at - attempt.paused)
            for attempt in attempts
            for each in attempt.slices
        )
        makespan = max(job.ended_at or 0 for job in records) - records[0].submitted_at
        return {
            "policy": self.scenario.label,
            **_waiting(records),
            "sum_of_starts": plain(math.fsum(job.attempts[-1].started_at for job in records)),
            "utilization": held / (self.scenario.processors * makespan) if makespan else 0.0,
            "makespan": plain(makespan),
            "preemptions": len(attempts)
            - len(records)
            + sum(a.signals_sent // 2 for a in attempts),
            "nodes": len(self.scenario.nodes),
            "processors": self.scenario.processors,
            "skipped": self.skipped,
            **self._estimates,
        }

    def waiting_by(self, key: Callable[[ReplayedJob], Key]) -> dict[Key, dict[str, float]]:
        groups: dict[Key, list[Job]] = {}
        for replayed, (_, job) in zip(self.jobs, self.ran, strict=True):
            groups.setdefault(key(replayed), []).append(job)
        return {name: _waiting(groups[name]) for name in sorted(groups)}


def _waiting(records: Sequence[Job]) -> dict[str, float]:
    """Time spent suspended counts as waiting."""
    return waiting(
        (job.submitted_at, job.attempts[-1].started_at + job.attempts[-1].paused, job.ended_at or 0)
        for job in records
    )


def waiting(times: Iterable[tuple[float, float, float]]) -> dict[str, float]:
    """The figures for jobs that arrived, started and ended at these times."""
    waits, slowdowns = [], []
    for arrival, start, end in times:
        waits.append(start - arrival)
        slowdown = (end - arrival) / max(end - start, SLOWDOWN_BOUND)
        slowdowns.append(slowdown if slowdown > 1 else 1)
    waits.sort()
    return {
        "jobs": len(waits),
        "mean_wait": math.fsum(waits) / len(waits),
        "mean_bounded_slowdown": math.fsum(slowdowns) / len(waits),
        "p99_wait": plain(waits[-(-99 * len(waits) // 100) - 1]),
        "max_wait": plain(waits[-1]),
    }


def plain(seconds: float) -> float:
    """Whole seconds are written without a fraction."""
    return int(seconds) if seconds == int(seconds) else seconds
