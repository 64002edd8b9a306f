"""What the scheduler tells the state machine, and what it tells users."""

from typing import Any

from headway.model.jobs import Allocation, Job, Record, Value


class Preemption(Record):
    """Suspend `victim`, or stop it after the grace and requeue it. Its space is `claimant`'s."""

    victim: Job
    claimant: Job
    grace: float
    firm: bool = False  # even a victim that may not be run again is stopped


class Cause(Value, frozen=True):
    """One reason why a job waits."""

    code: str  # stable, such as resources, priority, would-delay, reservation or queue-limit
    message: str  # one sentence for people; `{at}` stands for the time in `at`
    at: float | None = None
    facts: dict[str, Any] = {}  # the numbers and names in the message, for programs


class Change(Value, frozen=True):
    """A smaller request with which the job would start now."""

    option: str  # as in `headway update`, such as time or cpus
    value: float
    message: str


class Forecast(Value, frozen=True):
    causes: tuple[Cause, ...] = ()  # none if it would start now
    start: float | None = None  # None if it cannot be told
    slices: Allocation = ()  # where it is expected to run
    changes: tuple[Change, ...] = ()


class PlannedStart(Value, frozen=True):
    """When and where a booking will let a waiting job start."""

    job: int
    start: float
    end: float | None
    slices: Allocation
