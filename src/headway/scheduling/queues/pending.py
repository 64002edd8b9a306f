"""The waiting jobs, in their classes and in order."""

import math
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator

from headway.model.jobs import STAND_INS, Job, Shape
from headway.model.policy import Policy
from headway.scheduling.blame import blame
from headway.scheduling.order.base import Candidate
from headway.scheduling.order.predictor import Predictor
from headway.scheduling.queues import overflow as bounds
from headway.scheduling.queues.overflow import Overflow, family_of
from headway.scheduling.queues.queue import Due, JobClass, Queue, Ranked, age
from headway.scheduling.queues.requests import RequestCache
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.queues.tree import QueueTree
from headway.scheduling.resources.amounts import CPUS, UNBOUNDED
from headway.scheduling.resources.hosts import INFINITY
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.request import CompiledRequest, UserRequest
from headway.scheduling.site.terms import class_of

_REFRESHED_CLASSES = 16  # of one user, each time that something is learnt about them
_NOTICED = 0.25  # a prediction that changes by less than this part moves no class
_WIDE_PART = 0.125  # of the cluster's CPUs
_MOST_PATIENCE = 12  # times the configured one
_OVERDUE = 1e12  # seconds taken off a rank: more than any handicap


def _head_age(job_class: JobClass) -> tuple[float, int]:
    return job_class.head.submitted_at, job_class.head.id


class PendingJobs:
    """Every job that may start. It keeps each leaf's classes ranked as jobs come, go and age."""

    def __init__(
        self, policy: Policy, inventory: Inventory, tree: QueueTree, predictor: Predictor
    ) -> None:
        self.config = policy.scheduler
        self.inventory = inventory
        self.tree = tree
        self.predictor = predictor
        self.due: dict[int, float] = {}  # by id: when each job that is in a class is overdue
        self.deferred = 0  # how many others wait, in overflows
        self._last_deferred = 0  # the highest id that has been in one
        self.counts: dict[int, int] = {}  # by id, where more than one task may start
        self.bendable: dict[JobClass, None] = {}  # with a min_time; some may have emptied
        # Those whose service class preempts others, if there is such a one. Some may have emptied.
        self.preempting: dict[JobClass, None] | None = {} if policy.preempts else None
        self.classes: dict[tuple[str, str, Shape, int, int], JobClass] = {}
        self.requests: list[tuple[int, int, CompiledRequest]] = []  # their floors, by CPUs
        self.dues: list[Due] = []  # of the classes that are not yet overdue
        self.overdue: dict[Queue, None] = {}  # leaves with classes that are
        self.wide: list[JobClass] = []  # oldest first; kept only if the tree is merged
        self._wide_cpus = UNBOUNDED
        self.by_user: dict[str, dict[JobClass, None]] = {}  # the classes with predictions
        self.informed: dict[str, None] = {}  # users of whom something has been learnt since
        self.array_cpus: dict[int, int] = {}  # what each array holds, in leaves that share fairly
        self._volatile: dict[JobClass, None] = {}  # ranked anew for every pass
        self.cache = RequestCache(
            self.config, inventory, tree, lambda: (request for *_, request in self.requests)
        )
        self.user_request = self.cache.user_request
        self.serial = 0  # rises when `requests` gains one
        self.may_defer = True
        self._overflows: dict[tuple[str, str, int], dict[Hashable, Overflow]] = {}  # by owner
        self._families = 0  # that have an overflow
        self._fewest_families = 0  # since all of them were last levelled
        self._overflow_of: dict[JobClass, Overflow] = {}
        self._uneven: dict[Overflow, None] = {}  # that may have a job which should have a class
        # Of jobs with limits: the predicted CPU-seconds that wait, and over those that run the sums
        # of CPUs and of CPUs x end. Together they give the work ahead at any moment.
        self._work = self._running_cpus = self._running_ends = 0.0

    def __iter__(self) -> Iterator[tuple[float, Job]]:
        """Each job, after the time at which it is overdue."""
        for job_class in self.classes.values():
            yield from ((self.due[job.id], job) for job in job_class)
        for overflows in self._overflows.values():
            for overflow in overflows.values():
                yield from overflow.by_age

    def class_of(self, job: Job) -> JobClass | None:
        """The class in which this job stands, or would."""
        key = job.queue, job.user, job.shape, job.priority
        return self.classes.get((*key, job.id)) or self.classes.get((*key, 0))

    def class_of_waiting(self, job: Job) -> JobClass:
        job_class = self.class_of(job)
        assert job_class is not None, "a job must be withdrawn before it is changed"
        return job_class

    def count(self, job: Job) -> int:
        if job.id in self.due:
            return self.counts.get(job.id, 1)
        return 1 if self.deferred and self.overflow_with(job) else 0

    def add(self, job: Job, count: int, now: float, due: float | None = None) -> None:
        leaf = self.tree.leaf(job.queue)
        alone = leaf.order.volatile or (job.array is not None and leaf.order.follows_usage)
        key = job.queue, job.user, job.shape, job.priority, job.id if alone else 0
        job_class = self.classes.get(key)
        user_request = (
            job_class.user_request if job_class else self.user_request(job.user, job.shape)
        )
        if due is None:
            due = job.submitted_at + self._patience(leaf, user_request.compiled, now)
        self.due[job.id] = due
        if count != 1:
            self.counts[job.id] = count
        if (
            job_class is None
            and (self._families or len(self.classes) >= bounds.MOST_CLASSES)
            and (self.may_defer and not (alone or job.array or job.choices))
            and (overflow := self._overflow_for(job, leaf, user_request.compiled))
        ):
            self._defer(overflow, job, leaf, user_request)
        else:
            self._join(job_class, key, job, count, leaf, user_request, now)

    def _join(
        self,
        job_class: JobClass | None,
        key: tuple[str, str, Shape, int, int],
        job: Job,
        count: int,
        leaf: Queue,
        user_request: UserRequest,
        now: float,
    ) -> JobClass:
        if job_class is None:
            job_class = self.classes[key] = JobClass(
                job, user_request, leaf, self.tree.accounts(leaf, job.user, job.shape), now
            )
            job_class.key = key
            self._open(job_class)
        else:
            job_class.add(job)
            if age(job) < age(job_class.head):
                self._rerank(job_class)
        if job.shape.min_time:
            self.bendable[job_class] = None
        self._demand(job_class, count * (job.id < STAND_INS))
        return job_class

    def set_count(self, job_class: JobClass, job: Job, count: int) -> None:
        """At zero the job leaves."""
        self._demand(job_class, (count - self.counts.pop(job.id, 1)) * (job.id < STAND_INS))
        if count > 1:
            self.counts[job.id] = count
        elif count <= 0:
            del self.due[job.id]
            job_class.remove(job)
            if not job_class.blocks:
                self._close(job_class)
            elif job.id == job_class.head.id:
                self._rerank(job_class)

    def take(self, job_class: JobClass, job: Job, now: float) -> None:
        """The job, or one of its tasks, is starting."""
        left = self.counts.get(job.id, 1) - 1
        self.set_count(job_class, job, left)
        if self._uneven:
            self._level_all(now, demotes=False)
        if left:
            job_class.booking = job_class.safeguard = None
            # An array that is getting its turns is not overdue, however long ago it was submitted.
            if self.due[job.id] <= now + self.config.patience / 2:
                self.due[job.id] = now + self.config.patience
                self._rerank(job_class)

    # Overflow

    def overflow_with(self, job: Job) -> Overflow | None:
        """Where a waiting job is, unless it is in a class."""
        if job.id > self._last_deferred:  # as is every new one
            return None
        if overflows := self._overflows.get((job.queue, job.user, job.priority)):
            for overflow in overflows.values():
                if job in overflow:
                    return overflow
        return None

    def drop_deferred(self, overflow: Overflow, job: Job) -> None:
        self._undefer(overflow, job)
        del self.due[job.id]

    def _overflow_for(self, job: Job, leaf: Queue, request: CompiledRequest) -> Overflow | None:
        owner, is_full = (
            (job.queue, job.user, job.priority),
            len(self.classes) >= bounds.MOST_CLASSES,
        )
        if not is_full and owner not in self._overflows:
            return None
        family = family_of(request, self.inventory), job.shape.project, job.shape.service_class
        overflow = self._overflows.get(owner, {}).get(family)
        if overflow is None and is_full:
            overflow = self._overflows.setdefault(owner, {})[family] = Overflow(owner, family)
            self._families += 1
            if self._families > 2 * self._fewest_families:  # each may now keep half the classes
                self._fewest_families = self._families
                self._uneven |= dict.fromkeys(self._overflow_of.values())
            for *_, each in leaf.ranked:
                same_owner = (each.key[0], each.key[1], each.key[3]) == owner
                terms = each.key[2].project, each.key[2].service_class
                if same_owner and (family_of(each.request, self.inventory), *terms) == family:
                    self._adopt(overflow, each)
        return overflow

    def _adopt(self, overflow: Overflow, job_class: JobClass) -> None:
        if self._overflow_of.setdefault(job_class, overflow) is overflow:
            overflow.adopt(job_class)

    def _defer(self, overflow: Overflow, job: Job, leaf: Queue, user_request: UserRequest) -> None:
        predicted = limit = user_request.limit
        if leaf.order.predicts:
            predicted = self.predictor.predict(user_request.keys, limit)
        work = user_request.compiled.total_cpus * predicted if limit < INFINITY else 0.0
        rank = self._rank_of(job, leaf, user_request, predicted)[1]
        overflow.put(job, rank, self.due.pop(job.id), work)
        self.deferred += 1
        self._last_deferred = max(self._last_deferred, job.id)
        self._work += work
        self._count(leaf, user_request.compiled, 1)
        self._uneven[overflow] = None

    def _undefer(self, overflow: Overflow, job: Job) -> tuple[Queue, UserRequest]:
        leaf, user_request = self.tree.leaf(job.queue), self.user_request(job.user, job.shape)
        self.due[job.id], work = overflow.take(job)
        self.deferred -= 1
        self._work -= work
        self._count(leaf, user_request.compiled, -1)
        self._uneven[overflow] = None
        return leaf, user_request

    def _promote(self, overflow: Overflow, job: Job, now: float) -> None:
        leaf, user_request = self._undefer(overflow, job)
        key = job.queue, job.user, job.shape, job.priority, 0
        self._adopt(
            overflow, self._join(self.classes.get(key), key, job, 1, leaf, user_request, now)
        )

    def _level_all(self, now: float, demotes: bool) -> None:
        while self._uneven:
            overflow = next(reversed(self._uneven))
            depth = bounds.depth(self._families)
            for job in overflow.due_for_classes(depth):
                self._promote(overflow, job, now)
            for job_class in overflow.surplus(depth) if demotes else ():
                job, due = job_class.head, job_class.due[0]
                self.set_count(job_class, job, 0)
                self.due[job.id] = due
                self._defer(overflow, job, job_class.leaf, job_class.user_request)
            del self._uneven[overflow]
            if not overflow.size and (
                not overflow.classes or len(self.classes) < bounds.MOST_CLASSES
            ):
                self._dissolve(overflow)

    def _dissolve(self, overflow: Overflow) -> None:
        for job_class in overflow.classes:
            del self._overflow_of[job_class]
        del self._overflows[overflow.owner][overflow.family]
        if not self._overflows[overflow.owner]:
            del self._overflows[overflow.owner]
        self._families -= 1
        self._fewest_families = min(self._fewest_families, self._families)

    # Demand

    def _patience(self, leaf: Queue, request: CompiledRequest, now: float) -> float:
        cpus, configured = self.inventory.capacity[CPUS] or 1, self.config.patience
        work, width = self._work + self._running_ends - now * self._running_cpus, request.total_cpus
        patience = leaf.order.patience(
            configured, width / cpus if width < cpus else 1, work / cpus if work > 0 else 0
        )
        return min(patience, _MOST_PATIENCE * configured)

    def _demand(self, job_class: JobClass, change: int) -> None:
        request = job_class.request
        self._count(job_class.leaf, request, change)
        job_class.size += change
        if job_class.limit < INFINITY:
            self._work += change * request.total_cpus * job_class.prediction

    def _count(self, leaf: Queue, request: CompiledRequest, change: int) -> None:
        for queue in leaf.chain:
            queue.pending_jobs += change
            for index, amount in request.least:
                queue.pending[index] += change * amount
        self.tree.stale[leaf] = None

    def note_run(self, run: RunningJob, sign: int) -> None:
        cpus = sign * run.amounts[0][1]
        if run.end < INFINITY:
            self._running_cpus += cpus
            self._running_ends += cpus * run.end
        array = run.job.array_id
        if array is not None and run.leaf.order.follows_usage:
            if held := self.array_cpus.pop(array, 0) + cpus:
                self.array_cpus[array] = held
            key = (
                run.leaf.name,
                run.user_request.user,
                run.user_request.shape,
                run.job.priority,
                array,
            )
            if job_class := self.classes.get(key):
                self._rerank(job_class)

    def _open(self, job_class: JobClass) -> None:
        user_request = job_class.user_request
        if job_class.leaf.order.predicts:
            job_class.prediction = self.predictor.predict(user_request.keys, user_request.limit)
            self.by_user.setdefault(user_request.user, {})[job_class] = None
        if job_class.leaf.order.volatile:
            self._volatile[job_class] = None
        self._offer(job_class)
        if self.preempting is not None and class_of(self.tree.policy, user_request.shape).preempts:
            self.preempting[job_class] = None
        self._rank(job_class)

    def _close(self, job_class: JobClass) -> None:
        self._unrank(job_class)
        if self._families and (overflow := self._overflow_of.pop(job_class, None)):
            overflow.disown(job_class)
            self._uneven[overflow] = None
        del self.classes[job_class.key]
        if job_class.parked is None:
            self._retract(job_class)
        if job_class.leaf.order.predicts:
            del self.by_user[job_class.user_request.user][job_class]
        self._volatile.pop(job_class, None)
        del job_class.ranked, job_class.due  # they refer back, and would keep it until a collection
        job_class.booking = job_class.safeguard = None

    def _offer(self, job_class: JobClass) -> None:
        if not (request := job_class.floor).limits:
            self.serial += 1
            request.entry = request.total_cpus, self.serial, request
            insort(self.requests, request.entry)
        insort(request.limits, job_class.limit)
        insort(request.predictions, job_class.prediction)

    def _retract(self, job_class: JobClass) -> None:
        request = job_class.floor
        del request.limits[bisect_left(request.limits, job_class.limit)]
        del request.predictions[bisect_left(request.predictions, job_class.prediction)]
        if not request.limits and request.entry:
            del self.requests[bisect_left(self.requests, request.entry)]

    def rank(self, job_class: JobClass, job: Job) -> tuple[int, float, int]:
        """Where a job of this class stands in its leaf."""
        return self._rank_of(job, job_class.leaf, job_class.user_request, job_class.prediction)

    def _rank_of(
        self, job: Job, leaf: Queue, user_request: UserRequest, predicted: float
    ) -> tuple[int, float, int]:
        order, now, first = leaf.order, self.inventory.now, -job.priority - user_request.lift
        if order.by_arrival:
            return first, job.submitted_at, job.id
        if order.promotes_overdue and self.due.get(job.id, INFINITY) <= now:
            return first, job.submitted_at - _OVERDUE, job.id
        try:
            rank = order.rank(self.candidate(job, user_request, predicted), now)
        except Exception as error:
            blame(error, job)
            raise
        return first, rank, job.id

    def candidate(self, job: Job, user_request: UserRequest, predicted: float) -> Candidate:
        cpus, limit = user_request.compiled.total_cpus, user_request.limit
        held = self.array_cpus.get(job.id, 0)
        return Candidate(job.id, job.user, job.submitted_at, cpus, limit, predicted, held)

    def is_wide(self, job_class: JobClass) -> bool:
        return job_class.request.total_cpus >= self._wide_cpus

    def resize(self) -> None:
        """After the cluster has gained or lost CPUs."""
        cpus = max(2, math.ceil(_WIDE_PART * self.inventory.capacity[CPUS]))
        if self.tree.merged and cpus != self._wide_cpus:
            self._wide_cpus = cpus
            ranked = (each for each in self.classes.values() if each.parked is None)
            self.wide = sorted(filter(self.is_wide, ranked), key=_head_age)

    def park(self, job_class: JobClass, where: dict[JobClass, None] | None) -> None:
        """Keep the class there, out of the serving order; or with None, put it back."""
        self._unrank(job_class)
        if (where is None) != (job_class.parked is None):
            (self._offer if where is None else self._retract)(job_class)
        job_class.parked, job_class.booking, job_class.safeguard = where, None, None
        self._rank(job_class)
        self.tree.stale[job_class.leaf] = None
        if self._families and (overflow := self._overflow_of.get(job_class)):
            overflow.adopt(job_class)

    def _rank(self, job_class: JobClass) -> None:
        job, leaf = job_class.head, job_class.leaf
        first, rank, number = self._rank_of(job, leaf, job_class.user_request, job_class.prediction)
        ranked: Ranked = first, rank, number, job_class
        job_class.ranked, job_class.due = ranked, (self.due[job.id], job.id, job_class)
        if job_class.parked is not None:
            job_class.parked[job_class] = None
            return
        index = bisect_left(leaf.ranked, ranked)
        leaf.ranked.insert(index, ranked)
        if self.tree.cursors and index < self.tree.cursors.get(leaf, 0):
            self.tree.cursors[leaf] = index
        if job_class.request.total_cpus >= self._wide_cpus:
            insort(self.wide, job_class, key=_head_age)
        if job_class.due[0] <= self.inventory.now:
            insort(leaf.overdue, job_class.due)
            self.overdue[leaf] = None
        else:
            insort(self.dues, job_class.due)

    def _unrank(self, job_class: JobClass) -> None:
        if job_class.parked is not None:
            del job_class.parked[job_class]
            return
        leaf = job_class.leaf
        index = bisect_left(leaf.ranked, job_class.ranked)
        del leaf.ranked[index]
        if self.tree.cursors and index < self.tree.cursors.get(leaf, 0):
            self.tree.cursors[leaf] -= 1
        if job_class.request.total_cpus >= self._wide_cpus:
            del self.wide[bisect_left(self.wide, age(job_class.head), key=_head_age)]
        index = bisect_left(self.dues, job_class.due)
        if index < len(self.dues) and self.dues[index] is job_class.due:
            del self.dues[index]
        else:
            del leaf.overdue[bisect_left(leaf.overdue, job_class.due)]
            if not leaf.overdue:
                del self.overdue[leaf]

    def _rerank(self, job_class: JobClass) -> None:
        self._unrank(job_class)
        if job_class.head is not job_class.blocks[0][0]:
            job_class.head = job_class.blocks[0][0]
            job_class.booking = job_class.safeguard = None
        self._rank(job_class)
        self.tree.stale[job_class.leaf] = None
        if self._families and (overflow := self._overflow_of.get(job_class)):
            overflow.adopt(job_class)
            self._uneven[overflow] = None

    def refresh(self, now: float) -> None:
        """Bring the order up to date with the time, and with what has been learnt."""
        while self.dues and self.dues[0][0] <= now:
            self._rerank(self.dues[0][-1])
        if self.informed:
            for user in self.informed:
                self._predict_again(self.by_user.get(user, {}))
            self.informed.clear()
        for job_class in self._volatile:
            self._rerank(job_class)
        if self._uneven:
            self._level_all(now, demotes=True)
        self.tree.settle(now)

    def _predict_again(self, classes: dict[JobClass, None]) -> None:
        turn = [job_class for job_class, _ in zip(classes, range(_REFRESHED_CLASSES), strict=False)]
        for job_class in turn:
            del classes[job_class]
            classes[job_class] = None  # to the back, so that the next turn reaches others
            predicted = self.predictor.predict(job_class.user_request.keys, job_class.limit)
            change = abs(predicted - job_class.prediction)
            if change > _NOTICED * job_class.prediction and job_class.parked is None:
                predictions = job_class.floor.predictions
                del predictions[bisect_left(predictions, job_class.prediction)]
                insort(predictions, predicted)
                if job_class.limit < INFINITY:
                    cpus = job_class.size * job_class.request.total_cpus
                    self._work += cpus * (predicted - job_class.prediction)
                job_class.prediction = predicted
                self._move(job_class)

    def _move(self, job_class: JobClass) -> None:
        """Its rank has changed, but neither its head nor whether that is overdue."""
        leaf, old = job_class.leaf, job_class.ranked
        rank = self._rank_of(job_class.head, leaf, job_class.user_request, job_class.prediction)
        job_class.ranked = (*rank, job_class)
        del leaf.ranked[bisect_left(leaf.ranked, old)]
        insort(leaf.ranked, job_class.ranked)
        self.tree.stale[leaf] = None
        if self._families and (overflow := self._overflow_of.get(job_class)):
            overflow.adopt(job_class)
