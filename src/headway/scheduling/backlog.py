"""The waiting jobs, in their lanes and in order."""

from bisect import bisect_left, insort
from collections.abc import Callable

from msgspec.structs import replace

from headway.model.jobs import Job, Shape
from headway.model.policy import Policy
from headway.scheduling import prediction
from headway.scheduling.amounts import GPUS
from headway.scheduling.forms import Form
from headway.scheduling.hosts import INFINITY, Run
from headway.scheduling.lanes import Due, Kind, Lane, Ranked, age
from headway.scheduling.machines import Machines
from headway.scheduling.queues import Queue, Tree

Order = Callable[[Job, float], float]  # a job's rank at a moment; the lowest goes first

_MOST_KINDS = 100_000
_REFRESHED_LANES = 16  # of one user, each time that something is learnt about them
_NOTICED = 0.1  # a prediction that changes by less than this part moves no lane
_BACKLOG_PART = 0.5  # of the work ahead of a job, added to its patience
_MOST_PATIENCE = 8  # times the configured one
_OVERDUE = 1e12  # seconds taken off a rank: more than any handicap
_PER_CPU = 2.0**32  # added to a rank in a fair leaf: more than any time of submission


class Backlog:
    def __init__(
        self,
        policy: Policy,
        machines: Machines,
        tree: Tree,
        predictor: prediction.Predictor,
        order: Order | None,
    ) -> None:
        self.config = policy.scheduler
        self.machines = machines
        self.tree = tree
        self.predictor = predictor
        self.order = order
        self.due: dict[int, float] = {}  # by id: when each waiting job is overdue
        self.counts: dict[int, int] = {}  # by id, where more than one task may start
        self.lanes: dict[tuple[str, str, Shape, int, int], Lane] = {}
        self.forms: list[tuple[int, int, Form]] = []  # those that wait, by their CPUs
        self.dues: list[Due] = []  # of the lanes that are not yet overdue
        self.overdue: dict[Queue, None] = {}  # leaves with lanes that are
        self.by_user: dict[str, dict[Lane, None]] = {}  # the lanes that are ranked by prediction
        self.informed: dict[str, None] = {}  # users of whom something has been learnt since
        self.array_cpus: dict[int, int] = {}  # what each array holds, in leaves that share fairly
        self._kinds: dict[tuple[str, Shape], Kind] = {}
        self._forms: dict[tuple[str, Shape], Form] = {}
        self._serial = 0
        # Jobs with limits: the CPU-seconds that wait, and over those that run the sums of CPUs
        # and of CPUs x end. Together they give the work ahead at any moment.
        self._work = self._running_cpus = self._running_ends = 0.0

    def kind(self, user: str, shape: Shape) -> Kind:
        kind = self._kinds.get((user, shape))
        if kind is None:
            if len(self._kinds) >= _MOST_KINDS:
                self._kinds.clear()
                self._forms = {(form.user, form.shape): form for *_, form in self.forms}
            key = user if user in self.machines.owners else "", replace(shape, time=None)
            if not (form := self._forms.get(key)):
                places = self.machines.catalog.places
                form = self._forms[key] = Form(key[1], key[0], places, self.config.whole_nodes)
            limit = shape.time + self.config.padding if shape.time else INFINITY
            gpus = dict(form.least).get(GPUS, 0) if form.needs else 0
            keys = prediction.keys_of(user, shape.time, form.total_cpus, gpus)
            kind = self._kinds[user, shape] = Kind(user, shape, form, limit, keys)
        return kind

    def lane_of(self, job: Job) -> Lane | None:
        """The lane in which this job stands, or would."""
        key = job.queue, job.user, job.shape, job.priority
        return self.lanes.get((*key, job.id)) or self.lanes.get((*key, 0))

    def lane_of_waiting(self, job: Job) -> Lane:
        lane = self.lane_of(job)
        assert lane is not None, "a job must be withdrawn before it is changed"
        return lane

    def count(self, job: Job) -> int:
        return self.counts.get(job.id, 1) if job.id in self.due else 0

    def add(self, job: Job, count: int, now: float, due: float | None = None) -> None:
        leaf = self.tree.leaf(job.queue)
        alone = self.order or (job.array is not None and leaf.order in ("fair", "drf"))
        key = job.queue, job.user, job.shape, job.priority, job.id if alone else 0
        self.due[job.id] = self._patience(job.submitted_at, now) if due is None else due
        if count != 1:
            self.counts[job.id] = count
        lane = self.lanes.get(key)
        if lane is None:
            kind = self.kind(job.user, job.shape)
            lane = self.lanes[key] = Lane(job, kind, leaf, self.tree.accounts(leaf, job.user), now)
            lane.key = key
            self._open(lane)
        else:
            lane.add(job)
            if age(job) < age(lane.head):
                self._rerank(lane)
        self._demand(lane, count)

    def set_count(self, lane: Lane, job: Job, count: int) -> None:
        """At zero the job leaves."""
        self._demand(lane, count - self.counts.pop(job.id, 1))
        if count > 1:
            self.counts[job.id] = count
        elif count <= 0:
            del self.due[job.id]
            lane.remove(job)
            if not lane.blocks:
                self._close(lane)
            elif job.id == lane.head.id:
                self._rerank(lane)

    def take(self, lane: Lane, job: Job, now: float) -> None:
        """The job, or one of its tasks, is starting."""
        left = self.counts.get(job.id, 1) - 1
        self.set_count(lane, job, left)
        if left:
            lane.hold = None
            # An array that is getting its turns is not overdue, however long ago it was submitted.
            if self.due[job.id] <= now + self.config.patience / 2:
                self.due[job.id] = now + self.config.patience
                self._rerank(lane)

    def _patience(self, submitted_at: float, now: float) -> float:
        work = self._work + self._running_ends - now * self._running_cpus
        ahead = max(work, 0) / (self.machines.capacity[0] or 1)
        patience: float = self.config.patience
        return submitted_at + min(patience + _BACKLOG_PART * ahead, _MOST_PATIENCE * patience)

    def _demand(self, lane: Lane, change: int) -> None:
        form = lane.form
        for queue in lane.leaf.chain:
            queue.pending_jobs += change
            for place, amount in form.least:
                queue.pending[place] += change * amount
        if lane.kind.limit < INFINITY:
            self._work += change * form.total_cpus * lane.kind.limit
        self.tree.stale[lane.leaf] = None

    def note_run(self, run: Run, sign: int) -> None:
        cpus = sign * run.amounts[0][1]
        if run.end < INFINITY:
            self._running_cpus += cpus
            self._running_ends += cpus * run.end
        array = run.job.array_id
        if array is not None and run.leaf.order in ("fair", "drf"):
            if held := self.array_cpus.pop(array, 0) + cpus:
                self.array_cpus[array] = held
            key = run.leaf.name, run.kind.user, run.kind.shape, run.job.priority, array
            if lane := self.lanes.get(key):
                self._rerank(lane)

    def _open(self, lane: Lane) -> None:
        form, kind = lane.form, lane.kind
        if lane.leaf.order == "predictive":
            lane.prediction = self.predictor.predict(kind.keys, kind.limit)
            self.by_user.setdefault(kind.user, {})[lane] = None
        if not form.limits:
            self._serial += 1
            form.entry = form.total_cpus, self._serial, form
            insort(self.forms, form.entry)
        insort(form.limits, kind.limit)
        insort(form.predictions, lane.prediction)
        self._rank(lane)

    def _close(self, lane: Lane) -> None:
        form, kind = lane.form, lane.kind
        self._unrank(lane)
        del self.lanes[lane.key]
        del form.limits[bisect_left(form.limits, kind.limit)]
        del form.predictions[bisect_left(form.predictions, lane.prediction)]
        if not form.limits and form.entry:
            del self.forms[bisect_left(self.forms, form.entry)]
        if lane.leaf.order == "predictive":
            del self.by_user[kind.user][lane]
        del lane.ranked, lane.due  # they refer to the lane, and would keep it until a collection
        lane.hold = None

    def rank(self, lane: Lane, job: Job) -> tuple[int, float, int]:
        """Where a job of this lane stands in its leaf."""
        order, now, rank = lane.leaf.order, self.machines.now, job.submitted_at
        if self.order:
            rank = self.order(job, now)
        elif order == "predictive":
            due = self.due.get(job.id, INFINITY)
            rank = (
                due - _OVERDUE if due <= now else rank + self.handicap(lane.kind, lane.prediction)
            )
        elif order != "fifo":
            rank += _PER_CPU * self.array_cpus.get(job.id, 0)
        return -job.priority, rank, job.id

    def handicap(self, kind: Kind, predicted: float) -> float:
        return min(prediction.handicap(kind.form.total_cpus, predicted, kind.limit), _OVERDUE / 2)

    def _rank(self, lane: Lane) -> None:
        job, leaf = lane.head, lane.leaf
        ranked: Ranked = (*self.rank(lane, job), lane)
        place = bisect_left(leaf.ranked, ranked)
        leaf.ranked.insert(place, ranked)
        leaf.cursor = min(leaf.cursor, place)
        lane.ranked, lane.due = ranked, (self.due[job.id], job.id, lane)
        if lane.due[0] <= self.machines.now:
            insort(leaf.overdue, lane.due)
            self.overdue[leaf] = None
        else:
            insort(self.dues, lane.due)

    def _unrank(self, lane: Lane) -> None:
        leaf = lane.leaf
        place = bisect_left(leaf.ranked, lane.ranked)
        del leaf.ranked[place]
        leaf.cursor -= place < leaf.cursor
        place = bisect_left(self.dues, lane.due)
        if place < len(self.dues) and self.dues[place] is lane.due:
            del self.dues[place]
        else:
            del leaf.overdue[bisect_left(leaf.overdue, lane.due)]
            if not leaf.overdue:
                del self.overdue[leaf]

    def _rerank(self, lane: Lane) -> None:
        self._unrank(lane)
        if lane.head is not lane.blocks[0][0]:
            lane.head, lane.hold = lane.blocks[0][0], None
        self._rank(lane)
        self.tree.stale[lane.leaf] = None

    def refresh(self, now: float) -> None:
        """Bring the order up to date with the time, and with what has been learnt."""
        while self.dues and self.dues[0][0] <= now:
            self._rerank(self.dues[0][-1])
        if self.informed:
            for user in self.informed:
                self._predict_again(self.by_user.get(user, {}))
            self.informed.clear()
        if self.order:
            for lane in self.lanes.values():
                self._rerank(lane)
        self.tree.settle(now)

    def _predict_again(self, lanes: dict[Lane, None]) -> None:
        turn = [lane for lane, _ in zip(lanes, range(_REFRESHED_LANES), strict=False)]
        for lane in turn:
            del lanes[lane]
            lanes[lane] = None  # to the back, so that the next turn reaches others
            predicted = self.predictor.predict(lane.kind.keys, lane.kind.limit)
            if abs(predicted - lane.prediction) > _NOTICED * lane.prediction:
                predictions = lane.form.predictions
                del predictions[bisect_left(predictions, lane.prediction)]
                insort(predictions, predicted)
                lane.prediction = predicted
                self._rerank(lane)
