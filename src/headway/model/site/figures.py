"""What jobs booked, used and waited, in sums that can be added to each other."""

from collections.abc import Iterator

from headway.model.jobs import WHOLE_GPU, Attempt, Job, Record
from headway.model.policy import MEASURES, NORMAL
from headway.model.site import periods
from headway.model.site.spending import HOUR

Key = tuple[str, str, str, str]  # user, project, queue, service class


class Figures(Record):
    """Amounts times seconds. Each `…_judged` is what was booked where the use is known."""

    jobs: int = 0
    waited: float = 0
    longest_wait: float = 0
    cpus: float = 0
    gpus: float = 0
    memory: float = 0
    cpus_judged: float = 0
    cpus_used: float = 0
    gpus_judged: float = 0
    gpus_used: float = 0
    memory_judged: float = 0
    memory_used: float = 0
    charged_cpu_hours: float = 0
    charged_gpu_hours: float = 0
    charged_units: float = 0

    def add(self, other: "Figures") -> None:
        longest = max(self.longest_wait, other.longest_wait)
        for name in self.__struct_fields__:
            if amount := getattr(other, name):
                setattr(self, name, getattr(self, name) + amount)
        self.longest_wait = longest

    def add_start(self, job: Job) -> None:
        wait = max(0.0, job.attempts[0].started_at - max(job.submitted_at, job.begin or 0))
        self.jobs += 1
        self.waited += wait
        self.longest_wait = max(self.longest_wait, wait)

    def add_run(self, attempt: Attempt, seconds: float, now: float) -> None:
        """So many of the attempt's seconds."""
        whole = (attempt.ended_at or now) - attempt.started_at
        if seconds <= 0 or whole <= 0:
            return
        paused = attempt.paused + (now - attempt.suspension.since if attempt.suspension else 0)
        cpus = seconds * max(0.0, 1 - paused / whole) * sum(each.cpus for each in attempt.slices)
        gpus = seconds * sum(share for each in attempt.slices for _, share in each.gpus) / WHOLE_GPU
        for held, at in attempt.shed:  # each counts for the part of the run that it was there
            own = seconds * min(1.0, max(0.0, at - attempt.started_at) / whole)
            cpus, gpus = (
                cpus + own * held.cpus,
                gpus + own * sum(dict(held.gpus).values()) / WHOLE_GPU,
            )
            self.memory += own * held.memory
        self.cpus += cpus
        self.gpus += gpus
        self.memory += seconds * sum(each.memory for each in attempt.slices)
        if attempt.ended_at is None:
            return
        self.cpus_judged += cpus
        self.cpus_used += attempt.cpu_seconds * seconds / whole
        if booked := max(each.memory for each in attempt.slices):
            self.memory_judged += seconds * booked
            self.memory_used += seconds * attempt.peak_memory
        if attempt.gpu_use is not None:
            self.gpus_judged += gpus
            self.gpus_used += gpus * attempt.gpu_use
        if attempt.charged:
            part = seconds / whole
            self.charged_cpu_hours += attempt.charged[0] / HOUR * part
            self.charged_gpu_hours += attempt.charged[1] / HOUR * part
            self.charged_units += attempt.charged[2] / HOUR * part

    def view(self) -> dict[str, float | None]:
        return {
            "jobs": self.jobs,
            "cpu_hours": self.cpus / 3600,
            "gpu_hours": self.gpus / 3600,
            "memory_gb_hours": self.memory / 2**30 / 3600,
            **{f"charged_{each}": getattr(self, f"charged_{each}") for each in MEASURES},
            "mean_wait": _part(self.waited, self.jobs),
            "longest_wait": self.longest_wait if self.jobs else None,
            "cpu_efficiency": _part(self.cpus_used, self.cpus_judged),
            "memory_efficiency": _part(self.memory_used, self.memory_judged),
            "gpu_efficiency": _part(self.gpus_used, self.gpus_judged),
        }


def _part(some: float, whole: float) -> float | None:
    return some / whole if whole else None


def key_of(job: Job) -> Key:
    return job.user, job.shape.project, job.queue, job.shape.service_class or NORMAL


def spans(
    attempt: Attempt, period: str | None, since: float, until: float
) -> Iterator[tuple[int, float]]:
    """Its seconds between those moments in each period, which is named by its first day."""
    start, end = max(attempt.started_at, since), min(attempt.ended_at or until, until)
    if period is None and start <= end:
        yield 0, end - start
    while period is not None and start <= end:
        first, following = periods.bounds(period, periods.day_of(start))
        yield first, min(end, following * periods.DAY) - start
        if end <= (start := max(start, following * periods.DAY)):
            return


def idle(job: Job, own: Figures) -> dict[str, float]:
    """What a job with these figures booked and did not use, times seconds."""
    is_judged = own.memory_judged and any(need.name == "memory" for need in job.shape.needs)
    return {
        "cpus": own.cpus_judged - own.cpus_used,
        "gpus": own.gpus_judged - own.gpus_used,
        "memory": own.memory * (1 - own.memory_used / own.memory_judged) if is_judged else 0.0,
    }
