"""What has been booked and used over a period."""

from collections import defaultdict
from collections.abc import Generator

from msgspec import Struct

from headway.controller.context import Context
from headway.controller.views.jobs import suspended_seconds
from headway.model.jobs import WHOLE_GPU, Attempt
from headway.protocol.requests import Selector, Usage


class _Totals(Struct):
    """In seconds, times the amount. Use is compared with what was booked by ended attempts only."""

    jobs: int = 0
    cpus: float = 0
    gpus: float = 0
    memory: float = 0
    cpus_ended: float = 0
    cpus_used: float = 0
    memory_ended: float = 0
    memory_used: float = 0

    def add(self, attempt: Attempt, seconds: float, now: float) -> None:
        cpus: float = sum(each.cpus for each in attempt.slices)
        if attempt.paused or attempt.suspension:  # its CPUs were lent for a part of its time
            whole = (attempt.ended_at or now) - attempt.started_at
            cpus *= 1 - min(1.0, suspended_seconds(attempt, now) / whole) if whole > 0 else 1
        self.cpus += seconds * cpus
        self.gpus += seconds * sum(share for each in attempt.slices for _, share in each.gpus)
        self.memory += seconds * sum(each.memory for each in attempt.slices)
        if attempt.ended_at is not None and seconds:
            self.cpus_ended += seconds * cpus
            self.cpus_used += (
                attempt.cpu_seconds * seconds / (attempt.ended_at - attempt.started_at)
            )
            if booked := max(each.memory for each in attempt.slices):
                self.memory_ended += seconds * booked
                self.memory_used += seconds * attempt.peak_memory

    def view(self) -> dict[str, float | None]:
        return {
            "jobs": self.jobs,
            "cpu_hours": self.cpus / 3600,
            "gpu_hours": self.gpus / WHOLE_GPU / 3600,
            "memory_gb_hours": self.memory / 2**30 / 3600,
            "cpu_efficiency": self.cpus_used / self.cpus_ended if self.cpus_ended else None,
            "memory_efficiency": self.memory_used / self.memory_ended
            if self.memory_ended
            else None,
        }


def usage(context: Context, request: Usage) -> Generator[None, None, object]:
    """Only the part of each attempt that falls within the period is counted."""
    since, until = request.since, min(request.until or context.cluster.now, context.cluster.now)
    keys = (request.by,) if request.by else ("user", "queue")
    totals: defaultdict[tuple[str, ...], _Totals] = defaultdict(_Totals)
    cursor = None
    while page := context.state.store.page(Selector(), None, since, True, cursor, False, 200):
        cursor = page[-1].id
        for job in page:
            spans = [
                (each, min(each.ended_at or until, until) - max(each.started_at, since))
                for each in job.attempts
            ]
            if inside := [span for span in spans if span[1] >= 0]:
                row = totals[tuple(getattr(job, key) for key in keys)]
                row.jobs += 1
                for attempt, seconds in inside:
                    row.add(attempt, seconds, context.cluster.now)
        yield
    rows = [dict(zip(keys, names, strict=True)) | totals[names].view() for names in sorted(totals)]
    return {"usage": rows}
