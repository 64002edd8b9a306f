"""Planned starts that outlive a pass. Under most backfill rules there are none."""

from collections.abc import Iterator

from headway.model.jobs import Job
from headway.scheduling.queues.queue import JobClass
from headway.scheduling.resources.hosts import Booking
from headway.scheduling.resources.timeline import Timeline


class PlannedBooking(Booking):
    """The room for a waiting job, or for one task of an array."""

    __slots__ = ("round",)

    round: int  # of the plan, when it was last moved as early as it could go


class Plan:
    """Whose the timeline's planned bookings are."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.jobs: dict[int, tuple[JobClass, Job, list[PlannedBooking]]] = {}  # by id
        self.round = 0  # rises whenever room is given back
        self.promised = False  # the bookings will be kept, or moved earlier
        self.version = -1  # of the hosts that they were made for

    def __iter__(self) -> Iterator[tuple[JobClass, Job, PlannedBooking]]:
        for job_class, job, bookings in self.jobs.values():
            for booking in bookings:
                yield job_class, job, booking

    def of(self, job: Job) -> list[PlannedBooking]:
        return self.jobs[job.id][2] if job.id in self.jobs else []

    def add(self, job_class: JobClass, job: Job, booking: PlannedBooking) -> None:
        self.timeline.plan(booking)
        self.jobs.setdefault(job.id, (job_class, job, []))[2].append(booking)

    def cancel(self, job: Job, booking: PlannedBooking) -> None:
        bookings = self.of(job)
        bookings.remove(booking)
        self.timeline.unplan(booking)
        if not bookings:
            del self.jobs[job.id]

    def trim(self, job: Job, count: int) -> None:
        """Only so many of this job's tasks still wait."""
        for booking in self.of(job)[count:]:
            self.cancel(job, booking)
            self.round += 1

    def clear(self) -> None:
        self.jobs = {}
        self.timeline.unplan_all()
