"""The booking of a job that has started."""

from headway.model.jobs import Allocation, Job
from headway.scheduling.queues.queue import Account, JobClass, Queue
from headway.scheduling.resources.hosts import Booking
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.request import UserRequest


class RunningJob(Booking):
    """A booking that is charged to a job's queues. It copies what the job's record may change."""

    __slots__ = ("accounts", "amounts", "job", "leaf", "leaving", "user_request")

    def __init__(
        self,
        job: Job,
        user_request: UserRequest,
        leaf: Queue,
        accounts: tuple[Account, ...],
        slices: Allocation,
        inventory: Inventory,
    ) -> None:
        """Its times are set when it is put in force."""
        self.job, self.user_request, self.leaf, self.accounts = job, user_request, leaf, accounts
        self.slices = slices
        self.parts, self.amounts = inventory.parts(slices)  # on each host, and over all of them
        self.leaving = False  # it has been told to make way


class PreemptionBooking(RunningJob):
    """Room that is kept for a waiting job while its victims are still leaving."""

    __slots__ = ("job_class", "lapses_at")

    def __init__(
        self,
        job_class: JobClass,
        job: Job,
        slices: Allocation,
        inventory: Inventory,
        lapses_at: float,
    ) -> None:
        user_request, leaf = job_class.user_request, job_class.leaf
        super().__init__(job, user_request, leaf, job_class.accounts, slices, inventory)
        self.job_class, self.lapses_at = job_class, lapses_at
