"""The orders in which a parent can serve its children."""

from collections.abc import Iterable, Sequence

from headway.model.jobs import WHOLE_GPU, Job
from headway.scheduling.queues import shares
from headway.scheduling.queues.queue import JobClass, Queue
from headway.scheduling.queues.shares import Key
from headway.scheduling.queues.usage import UsageMeter
from headway.scheduling.resources.amounts import CPUS, GPUS

_SHARE_SECONDS = 600.0  # by which an even share in use puts back even the smallest job
_FLOOD_JOBS = 100  # or as many as the cluster has CPUs or GPUs, if that is fewer
_OVERDUE_PART = 0.75  # of the cluster, that a flood may hold once it is overdue


class SharingOrder:
    """Ranks the queues in one parent."""

    decays = False  # keys change with time alone
    by_arrival = False  # a queue stands where its next job does, whatever it uses
    merges = False  # its children are leaves, whose jobs are served in one order by `key_of`
    tiered = False  # a key begins with the service class of the next job

    def __init__(self, meter: UsageMeter) -> None:
        self.meter = meter

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        """Its rank among its siblings, if this were its usage. The lowest is served first."""
        raise NotImplementedError

    def key_of(self, job_class: JobClass, job: Job, rank: float, usage: Sequence[int]) -> Key:
        """The rank of a job's leaf among its siblings, once that job is next in it."""
        return self.key(job_class.leaf, usage)

    def floods(self, queue: Queue) -> bool:
        """Whether the order holds this queue back for the number of its jobs."""
        return False

    def compared(self) -> list[int]:
        """The resources by which preemption judges a child's share."""
        return [self.meter.compared]


class DominantShare(SharingOrder):
    """The queue whose largest part of any resource is the smallest, by weight."""

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        return shares.dominant_key(usage, queue.min, self.meter.open_capacity, queue.config.weight)

    def compared(self) -> list[int]:
        return [index for index, total in enumerate(self.meter.open_capacity) if total]


class SoftShare(DominantShare):
    """Fairness as a delay: what a queue holds puts its jobs back, but a tiny one can still be next.

    Only a queue that floods the cluster is held to its even share. docs/sharing.md has the rules.
    """

    merges = True

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        _, rank, _, job_class = queue.ranked[0]
        return self.key_of(job_class, job_class.head, rank, usage)

    def key_of(self, job_class: JobClass, job: Job, rank: float, usage: Sequence[int]) -> Key:
        handicap, active = rank - job.submitted_at, self.meter.active  # negative once it is overdue
        part = self._part(enumerate(usage)) if usage[CPUS] else 0.0
        if self.floods(job_class.leaf):
            after = self._part((i, usage[i] + amount) for i, amount in job_class.request.least)
            if after > max(1 / active, _OVERDUE_PART if handicap < 0 else 0):
                return 1, part
        return 0, rank if handicap < 0 else rank + (handicap + _SHARE_SECONDS) * part * active

    def _part(self, amounts: Iterable[tuple[int, int]]) -> float:
        """The largest part that these are of any resource."""
        capacity, largest = self.meter.open_capacity, 0.0
        for index, amount in amounts:
            if amount > largest * capacity[index] and capacity[index]:
                largest = amount / capacity[index]
        return largest

    def floods(self, queue: Queue) -> bool:
        """Whether it has many jobs waiting, and more than the cluster could hold."""
        capacity, many = self.meter.open_capacity, _FLOOD_JOBS
        if queue.pending[GPUS]:
            many = min(many, capacity[GPUS] // WHOLE_GPU)
        return (
            queue.pending_jobs >= min(many, capacity[CPUS])
            and self._part(enumerate(queue.pending)) > 1
        )


class FairShare(SharingOrder):
    """The queue that holds least of one resource, by weight."""

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        index = self.meter.compared
        demand = max(1, queue.usage[index] + queue.pending[index])
        return shares.fair_key(usage[index], demand, queue.min[index], queue.config.weight)


class DecayedUsage(FairShare):
    """After those below their minimum, the queue that has used least lately, by weight."""

    decays = True

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        if (key := super().key(queue, usage))[0] == 0:
            return key
        meter, index = self.meter, self.meter.compared
        gained = (usage[index] - queue.usage[index]) * meter.period
        past = meter.decayed(queue, meter.horizon) + gained
        return shares.fair_key(past, 1, 0, queue.config.weight)


class Arrival(SharingOrder):
    """The queue whose next job has the highest priority, and then is the oldest."""

    by_arrival = True

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        while queue.is_parent:
            queue = queue.waiting[0][-1]
        return queue.ranked[0][0], queue.ranked[0][-1].head.submitted_at


class Tiered(SharingOrder):
    """Another order, among the queues whose next jobs are lifted alike by class and partition."""

    tiered = True

    def __init__(self, inner: SharingOrder) -> None:
        super().__init__(inner.meter)
        self._inner, self.decays, self.merges = inner, inner.decays, inner.merges

    def key(self, queue: Queue, usage: Sequence[int]) -> Key:
        leaf = queue
        while leaf.waiting:
            leaf = leaf.waiting[0][-1]
        lift = leaf.ranked[0][-1].user_request.lift if leaf.ranked else 0
        return -lift, *self._inner.key(queue, usage)

    def key_of(self, job_class: JobClass, job: Job, rank: float, usage: Sequence[int]) -> Key:
        return -job_class.user_request.lift, *self._inner.key_of(job_class, job, rank, usage)

    def floods(self, queue: Queue) -> bool:
        return self._inner.floods(queue)

    def compared(self) -> list[int]:
        return self._inner.compared()


SHARING_ORDERS: dict[str, type[SharingOrder]] = {
    "drf": DominantShare,
    "fair": FairShare,
    "usage": DecayedUsage,
    "fifo": Arrival,
}
