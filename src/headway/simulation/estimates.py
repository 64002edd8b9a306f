"""How far the starts that jobs were told to expect at submission were from the real ones."""

import math
from collections.abc import Generator
from typing import Any

from headway.cluster.state import Cluster
from headway.model.jobs import Job, State
from headway.scheduling.decisions import Forecast

_SAMPLE = 500  # jobs, at most: each estimate plays a copy of the scheduler forward


class Estimates:
    """Samples, evenly over a trace, the jobs that do not start at once."""

    def __init__(self, jobs: int) -> None:
        self._stride, self._next_id = -(-jobs // _SAMPLE), 0
        self._made: list[tuple[Job, float, float]] = []  # as shown, and by time limits alone

    def consider(self, cluster: Cluster, arrived: list[Job]) -> None:
        """After the pass that followed their submission."""
        for job in arrived:
            if job.id >= self._next_id and job.state is State.PENDING:
                self._next_id = job.id + self._stride
                forecast = cluster.scheduler.forecast
                shown, by_limits = (
                    _start(forecast(job, cluster.now, way)) for way in (False, True)
                )
                self._made.append((job, shown, by_limits))

    def summary(self) -> dict[str, Any]:
        """Seconds. An estimate that could not be made counts as the worst, and then gives None."""
        made = [
            (job.attempts[0].started_at, *starts) for job, *starts in self._made if job.attempts
        ]
        found: dict[str, Any] = {"estimated_jobs": len(made)}
        for place, name in enumerate(("estimate_error", "limit_estimate_error"), 1):
            errors = sorted(abs(each[place] - each[0]) for each in made)
            for prefix, percent in ("median", 50), ("p90", 90):
                error = errors[-(-percent * len(errors) // 100) - 1] if errors else math.inf
                found[f"{prefix}_{name}"] = error if error < math.inf else None
        return found


def _start(steps: Generator[None, None, Forecast]) -> float:
    while True:
        try:
            next(steps)
        except StopIteration as finished:
            start: float | None = finished.value.start
            return math.inf if start is None else start
