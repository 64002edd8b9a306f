"""Figures and events for dashboards, kept up from what each commit changed."""

import secrets
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from headway.cluster.state import Cluster, Outbox
from headway.controller.history.overall import STEP_SECONDS, History, Row
from headway.model.jobs import STARTED, WHOLE_GPU, Allocation, Job, State

KEPT_EVENTS = 50_000

_WAIT_BOUNDS = (0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 12 * 3600, 86400, 7 * 86400)
_TURN_BOUNDS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)

# The time, id, array's id, index, name, user, state, attempt and exit code. A plain tuple is the
# cheapest thing to make for every task, and keeps no ended job in memory.
Event = tuple[float, int, int | None, int | None, str, str, State, int, int | None]


class Amounts(NamedTuple):
    cpus: int
    gpus: int  # thousandths
    memory: int


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)  # the last is of all that lie above the bounds
        self.sum = 0.0

    def add(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value


def _held(job: Job) -> Allocation:
    slices = job.attempts[-1].slices
    if job.state is State.SUSPENDED:
        return tuple(replace(each, cpus=0) for each in slices)
    return slices


class Monitor:
    """Running totals and the feed of events since the state was loaded, and the history of use."""

    def __init__(self, cluster: Cluster, history: Mapping[str, Row]) -> None:
        self._cluster = cluster
        self.since = cluster.now
        self.feed = secrets.token_hex(4)  # tells our cursors from an earlier controller's
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.event_count = 0
        self.ended: deque[int] = deque(maxlen=200)  # the ids of the last jobs, tasks aside
        self.waits = Histogram(_WAIT_BOUNDS)
        self.passes = Histogram(_TURN_BOUNDS)
        self.commits = Histogram(_TURN_BOUNDS)
        self.history = History(history)
        self._sampled_at = cluster.steady - STEP_SECONDS
        self._census: tuple[Counter[str], Amounts] | None = None

        # The attempt of each running job, in the order of their starts.
        self.running: dict[int, tuple[int, Allocation]] = {}
        self._begun_arrays: set[int] = set()
        self._cpus = self._gpus = self._memory = 0
        held = {job.id: job for jobs in cluster.on_node.values() for job in jobs.values()}
        running = [job for job in held.values() if job.state in STARTED]
        for job in sorted(running, key=lambda job: job.attempts[-1].started_at):
            self._start(job)

    def observe(self, out: Outbox, pass_seconds: float, commit_seconds: float) -> None:
        """Take in a turn that has been committed."""
        if out.nodes:
            self._census = None
        if out.jobs:  # or idle turns would drown the others
            self.passes.add(pass_seconds)
            self.commits.add(commit_seconds)
            self._follow(out.jobs.values())
        if self._cluster.steady - self._sampled_at >= STEP_SECONDS:
            self._sampled_at = self._cluster.steady
            self.history.add(self.sample())

    def _follow(self, jobs: Iterable[Job]) -> None:
        now, running, found = self._cluster.now, self.running, []
        for job in jobs:
            state, attempts = job.state, job.attempts
            code: int | None = None
            if job.array is not None:
                if (shown := self._array_state(job)) is None:
                    continue
                state, code = shown, 0 if shown is State.COMPLETED else None
            elif known := running.get(job.id):
                if state in STARTED and known == (attempts[-1].number, _held(job)):
                    continue
                self._book(running.pop(job.id)[1], -1)
            elif state is State.PENDING:
                if job.assigned is not None:  # sent ahead, which users do not see
                    continue
            elif len(attempts) == 1 and attempts[0].ended_at == job.ended_at:
                # Its first attempt has begun in this turn, and perhaps ended too.
                since = max(job.submitted_at, job.begin or 0)
                self.waits.add(max(0.0, attempts[0].started_at - since))
            if attempts and state in STARTED:
                self._start(job)
            elif attempts and state is not State.PENDING:
                code = attempts[-1].exit_code
            if job.array_id is None and job.ended_at is not None:
                self.ended.append(job.id)
            found.append(
                (
                    now,
                    job.id,
                    job.array_id,
                    job.index,
                    job.name,
                    job.user,
                    state,
                    len(attempts),
                    code,
                )
            )
        self.events.extend(found)
        self.event_count += len(found)

    def _array_state(self, job: Job) -> State | None:
        """What to announce, if anything. An array changes with each task, but starts only once."""
        assert job.array is not None
        if job.ended_at is not None:
            self._begun_arrays.discard(job.id)
            return job.state
        if job.array.started_at is None:
            return State.PENDING
        if job.id in self._begun_arrays:
            return None
        self._begun_arrays.add(job.id)
        return State.RUNNING

    def _start(self, job: Job) -> None:
        self.running[job.id] = (job.attempts[-1].number, held := _held(job))
        self._book(held, 1)

    def _book(self, slices: Allocation, sign: int) -> None:
        for each in slices:
            self._cpus += sign * each.cpus
            self._memory += sign * each.memory
            for _, share in each.gpus:
                self._gpus += sign * share

    @property
    def booked(self) -> Amounts:
        return Amounts(self._cpus, self._gpus, self._memory)

    def census(self) -> tuple[Counter[str], Amounts]:
        """The nodes by state, and what those that are not down have between them."""
        if self._census is None:
            states = Counter(dict.fromkeys(("up", "drained", "unreachable", "down"), 0))
            cpus = gpus = memory = 0
            for node in self._cluster.nodes.values():
                if node.service == "down":
                    states["down"] += 1
                else:  # draining a dead node must not clear the alert for it
                    answering = "up" if node.takes_jobs else "drained"
                    states[answering if node.reachable else "unreachable"] += 1
                    cpus += node.hardware.cpus
                    gpus += len(node.hardware.gpus) * WHOLE_GPU
                    memory += node.hardware.memory
            self._census = states, Amounts(cpus, gpus, memory)
        return self._census

    def pending(self) -> int:
        """Jobs and tasks. An array itself is not counted."""
        cluster = self._cluster
        without_record = sum(tasks.waiting for tasks in cluster.tasks.values())
        return len(cluster.jobs) - len(cluster.tasks) - cluster.running + without_record

    def rows(self, span: str) -> list[Row]:
        """Of the history, up to now."""
        return [*self.history.rows(span, self._cluster.now), self.sample()]

    def sample(self) -> Row:
        pairs = zip(self.booked, self.census()[1], strict=True)
        shares = [min(1.0, booked / capacity) if capacity else 0.0 for booked, capacity in pairs]
        return (self._cluster.now, *shares, self._cluster.running, self.pending())
