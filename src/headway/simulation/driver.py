"""Drive the cluster's state machine through a trace, in place of the clock, users and nodes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from heapq import heappop, heappush
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from headway.cluster import drive
from headway.cluster.jobs import attempts, runs, submission
from headway.cluster.nodes import membership
from headway.cluster.state import Cluster
from headway.model import limits
from headway.model.errors import HeadwayError
from headway.model.jobs import Job, State
from headway.model.nodes import Node
from headway.protocol.link import Ended, Part, Signal, Stop
from headway.scheduling.order.base import Candidate
from headway.scheduling.order.function import FunctionOrder
from headway.scheduling.scheduler import Scheduler
from headway.simulation.estimates import Estimates
from headway.simulation.results import Replay
from headway.simulation.scenario import Fitter, Scenario, groups_of
from headway.simulation.trace import Trace, TraceJob, by_cause, unusable

_BATCH = 512  # instants between two reports of progress
_MOST_IDLE_PASSES = 10_000  # with nothing running and nothing to come, before we give up
_LATEST = 100 * limits.SECONDS


class WaitingJob(Struct, frozen=True, gc=False):
    """What a user's own order may know of a job: not its runtime."""

    id: str
    user: str
    submitted_at: float
    cpus: int
    time_limit: float | None


Order = Callable[[WaitingJob, float], float]


def replay(
    trace: Trace,
    scenario: Scenario,
    order: Order | None = None,
    progress: Callable[[int], None] | None = None,
    own: Sequence[TraceJob] = (),
    estimates: bool = False,
) -> Replay:
    """`progress` is told now and then how many jobs have ended.

    A job of the trace that could never run is skipped; one of `own` raises the cluster's refusal.
    """
    driver = Driver(replace(trace, jobs=[*trace.jobs, *own]), scenario, order)
    if estimates:
        driver.estimates = Estimates(len(trace.jobs) + len(own))
    driver.cluster.scheduler.is_asked = estimates
    for job in own:
        driver.prepare(job)
    while driver.run(_BATCH):
        if progress:
            progress(driver.cluster.last_job - len(driver.cluster.jobs))
    return driver.result()


def in_range(job: TraceJob) -> bool:
    return 0 <= job.submitted_at < _LATEST and 0 < job.runtime < _LATEST


class Driver:
    def __init__(self, trace: Trace, scenario: Scenario, order: Order | None = None) -> None:
        self._trace, self._scenario, self._fitter = trace, scenario, Fitter(scenario)
        self._skipped = Counter(trace.skipped)
        self._remarks: list[str] = []
        sound = list(filter(in_range, trace.jobs))
        self._skipped["out-of-range"] += len(trace.jobs) - len(sound)
        self._future = sorted(sound, key=attrgetter("submitted_at"))[::-1]
        self._accepted: list[TraceJob] = []  # the job with id N is at N - 1, here and in the next
        self._records: list[Job] = []
        self._prepared: dict[tuple[object, ...], Job | str] = {}  # or why it is refused
        self._queues: dict[str, str] = {}  # by user, for a plain scenario
        self._ends: list[tuple[float, int, Ended, Job]] = []  # a heap, then by order of launch
        self._void: dict[Part, int] = {}  # ends up to this one were put off by a suspension
        self._launches = self._idle_passes = 0
        self._order = order
        self.estimates: Estimates | None = None
        now = self._future[-1].submitted_at if self._future else 0
        scheduler = Scheduler(scenario.config, now, FunctionOrder(self._rank) if order else None)
        self.cluster = Cluster(scenario.config, now, scheduler)
        self.cluster.sends_launches = False
        for name, hardware in scenario.nodes.items():
            membership.add(self.cluster, Node(name, hardware, local=True, reachable=True))

    def _rank(self, job: Candidate, now: float) -> float:
        assert self._order is not None
        asked = self._accepted[job.id - 1]
        view = WaitingJob(asked.id, asked.user, asked.submitted_at, asked.cpus, asked.time_limit)
        if math.isnan(rank := float(self._order(view, now))):
            raise unusable(f"The order ranks job {asked.id} as NaN.", "Return a number.")
        return rank

    def run(self, instants: int) -> bool:
        """At each instant every end, then every arrival, then one pass. False once all is over."""
        cluster, future, ends = self.cluster, self._future, self._ends
        preempts = cluster.config.preempts
        for _ in range(instants):
            now = future[-1].submitted_at if future else math.inf
            if ends and ends[0][0] < now:
                now = ends[0][0]
            wakeup = drive.next_wakeup(cluster)
            if now == math.inf:
                self._idle_passes += 1
                if wakeup is None or not cluster.jobs or self._idle_passes > _MOST_IDLE_PASSES:
                    return False
            if wakeup is not None and wakeup < now:
                now = max(wakeup, cluster.now)
            cluster.now = now
            while ends and ends[0][0] <= now:
                _, serial, end, job = heappop(ends)
                if self._void and serial <= self._void.get(end.part, 0):
                    continue
                for node in job.attempts[-1].live:  # ignored if it is of an earlier attempt
                    attempts.on_ended(cluster, node, end)
            earlier = len(self._records)
            while future and future[-1].submitted_at <= now:
                self._submit(future.pop())
            for job in drive.advance(cluster):
                self._launch(job)
            if self.estimates:
                self.estimates.consider(cluster, self._records[earlier:])
            if preempts:
                self._obey_stops()
        cluster.take()
        return True

    def _submit(self, asked: TraceJob) -> None:
        # Most jobs repeat an earlier request, to which the cluster would give the same answer.
        if self._fitter.is_plain and type(asked) is TraceJob:
            key: tuple[object, ...] = asked.cpus, asked.time_limit, asked.priority
        else:
            key = asked.user, asked.group, self._fitter.submission(asked)
        prepared = self._prepared.get(key)
        if prepared is None or asked.user not in self._queues:
            prepared = self._prepared[key] = self._prepare_or_skip(asked)
            if not isinstance(prepared, str):
                self._queues[asked.user] = prepared.queue
        if isinstance(prepared, str):
            self._skipped[prepared] += 1
            return
        job = copy(prepared)
        if job.user != asked.user:
            job.user, job.queue = asked.user, self._queues[asked.user]
        job.submitted_at = asked.submitted_at
        if self.cluster.headcount:
            try:
                self.cluster.headcount.check([job])
            except HeadwayError as error:
                self._skipped[error.code] += 1
                return
        self._accepted.append(asked)
        self._records.append(job)
        submission.accept(self.cluster, job, {})

    def prepare(self, asked: TraceJob) -> Job:
        request = self._fitter.submission(asked)
        return submission.prepare(self.cluster, asked.user, groups_of(asked), request, {})

    def _prepare_or_skip(self, asked: TraceJob) -> Job | str:
        try:
            return self.prepare(asked)
        except HeadwayError as error:
            if not self._skipped[error.code]:
                self._remarks.append(f"Job {asked.id} is refused ({error.code}). {error.message}")
            return error.code

    def _launch(self, job: Job) -> None:
        runtime, limit = self._accepted[job.id - 1].runtime, runs.time_limit(self.cluster, job)
        part, attempt = (job.id, job.launches, 0), job.attempts[-1]
        passed, runtime = self.cluster.now - attempt.started_at, runtime + attempt.paused
        if limit and runtime > limit:
            self._expect(max(0.0, limit - passed), Ended(part, "timeout"), job)
        else:
            self._expect(max(0.0, runtime - passed), Ended(part, "exit", 0), job)
        self._idle_passes = 0

    def _expect(self, seconds: float, end: Ended, job: Job) -> None:
        self._launches += 1
        heappush(self._ends, (self.cluster.now + seconds, self._launches, end, job))

    def _obey_stops(self) -> None:
        """A job that is told to make way takes all of its grace, unless it ends by itself first."""
        orders = self.cluster.take().orders.values()
        for part in {o.part: None for each in orders for o in each if isinstance(o, Signal)}:
            self._void[part] = self._launches
            if (job := self._records[part[0] - 1]).state is State.RUNNING:
                self._launch(job)
        stops = {order: None for each in orders for order in each if isinstance(order, Stop)}
        for stop in stops:
            if stop.grace is not None:
                self._expect(
                    stop.grace, Ended(stop.part, "stopped"), self._records[stop.part[0] - 1]
                )

    def result(self) -> Replay:
        pairs = zip(self._accepted, self._records, strict=True)
        ran = [(asked, job) for asked, job in pairs if job.ended_at is not None]
        self._skipped["waits-for-ever"] += len(self._records) - len(ran)
        skipped = dict(sorted((+self._skipped).items()))
        if not ran:
            message = f"No job could run. Skipped: {by_cause(skipped) or 'none'}."
            raise unusable(message, " ".join(self._remarks[:1]))
        errors = self.estimates.summary() if self.estimates else {}
        return Replay(self._trace.name, self._scenario, ran, skipped, self._remarks, errors)
