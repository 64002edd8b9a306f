"""Budgets and class limits, worked out from the stored jobs alone, after every commit."""

from collections import Counter

from headway.model.jobs import STARTED, State
from headway.model.site.spending import Spending
from tests.faults.simulation.clock import Violation
from tests.faults.simulation.users import CHARGES, GRANT, HIGH_CPUS, HIGH_JOBS_EACH


def _demand(holds, *words):
    if not holds:
        raise Violation("Accounts: " + " ".join(map(str, words)))


def _cpus(attempt):
    return sum(each.cpus for each in attempt.slices)


def _rate(job, attempt):
    """In thousandths of a CPU-second, for each second."""
    return 1000 * _cpus(attempt) * CHARGES[job.shape.service_class]


class Auditor:
    def __init__(self, world):
        self._world = world
        self._charges = {}  # by job and attempt
        self._sums = Counter()  # by project
        self._limits = {}  # the longest that each attempt has had
        self._live = {}  # jobs

    def stored(self, jobs):
        for job in (each for each in jobs if each.array is None):
            self._live[job.id] = job
            if job.ended_at is not None:
                del self._live[job.id]
            for attempt in filter(None, (*job.attempts, job.assigned)):
                self._review(job, attempt)
        spending = self._world.store.records("spending", Spending)
        spent = Counter({name: each.total[0] for name, each in spending.items()})
        owed = self._sums + Counter(lab=self._sums["grant"])
        _demand(spent == owed, "projects have been charged", spent, "for jobs of", owed)
        self._check_grant(spent["grant"])
        self._check_class()

    def _review(self, job, attempt):
        key, charge = (job.id, attempt.number), attempt.charged[0] if attempt.charged else 0
        if key in self._charges:
            _demand(self._charges[key] == charge, key, "has been charged anew")
            return
        limits = (self._limits.get(key, 0), job.shape.time or float("inf"), attempt.longest_limit)
        self._limits[key] = max(limits)
        if attempt.live:
            return
        self._charges[key] = charge
        self._sums[job.shape.project] += charge
        seconds = max(0, attempt.ended_at - attempt.started_at - attempt.paused)
        used = _rate(job, attempt) * seconds
        for held, at in attempt.shed:
            until_then = min(seconds, max(0, at - attempt.started_at))
            used += _rate(job, attempt) / _cpus(attempt) * held.cpus * until_then
        rounding = max(1, (1 + len(attempt.shed)) / 2)  # by half a unit for each part
        _demand(charge <= used + rounding, key, "was charged", charge, "and used", used)
        is_brief = seconds <= min(2, job.shape.time or 2)  # a deadline may have cut its limit short
        if attempt.outcome.cause not in ("node-lost", "node-fault") and is_brief:
            _demand(charge >= used - rounding, key, "was charged only", charge, "of", used)
        elif attempt.outcome.cause == "exit" and not (job.choices or attempt.longest_limit):
            least = min(used, _rate(job, attempt) * (job.shape.time or seconds))
            _demand(charge >= least - rounding, key, "was charged only", charge, "of", least)
        self._world.seen["attempts charged"] += charge > 0

    def _check_grant(self, spent):
        if "amendment" in self._world.store.record_rows:
            return
        jobs = [job for job in self._live.values() if job.shape.project == "grant"]
        most = sum(
            _rate(job, attempt) * self._limits[job.id, attempt.number]
            for job in jobs
            for attempt in (job.assigned, *job.attempts[-1:])
            if attempt and attempt.live
        )
        _demand(
            spent + most <= 1000 * GRANT + len(jobs), "the grant could be overdrawn:", spent, most
        )

    def _check_class(self):
        high = [job for job in self._live.values() if job.shape.service_class == "high"]
        cpus = sum(_cpus(job.attempts[-1]) for job in high if job.state is State.RUNNING)
        _demand(cpus <= HIGH_CPUS, "class high runs on", cpus, "CPUs")
        counts = Counter(job.user for job in high if job.state in STARTED)
        _demand(max(counts.values(), default=0) <= HIGH_JOBS_EACH, "class high runs", counts)

    def turned(self, cluster):
        """Count the turns in which the limits mattered."""
        gates = cluster.scheduler._state.tree.gates.all.values()
        for code in {gate.code for gate in gates if gate.parked}:
            self._world.seen[f"turns with a job that waits for: {code}"] += 1
