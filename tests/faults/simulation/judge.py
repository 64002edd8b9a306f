"""What is stored against what really runs, by the promises of docs/operators/reliability.md."""

from collections import Counter, defaultdict

import msgspec

from headway.cluster import invariants
from headway.model.jobs import STARTED, State
from headway.protocol import requests as r
from tests.faults.simulation.auditor import Auditor
from tests.faults.simulation.calls import WORKER
from tests.faults.simulation.clock import Violation
from tests.faults.simulation.store import encode
from tests.faults.simulation.users import LICENCES

_OWN_FAULTS = ("exit", "signal", "timeout")


def demand(holds, promise, *words):
    if not holds:
        raise Violation(f"Promise {promise}: " + " ".join(map(str, words)))


def _current(job):
    return job.assigned or (job.attempts[-1] if job.state in STARTED else None)


def _is_stored(record, row):
    """The bytes alone may differ, in whether a value that equals its default is left out."""
    if row is None or row == encode(record):
        return row is not None
    return repr(msgspec.json.decode(row, type=type(record))) == repr(record)


class Judge:
    def __init__(self, world):
        self._world = world
        self._auditor = Auditor(world)
        self.jobs = {}  # as last stored
        self.task_ids = {}  # by array and index
        self._ids = {}  # by name, which is unique to a submission
        self._replies = {}
        self._alive = defaultdict(list)  # processes, by job
        self._begun = defaultdict(list)  # and all that there have been, by part
        self._launched_at = {}  # by job and attempt
        self.notified = set()  # jobs
        self._judged = set()  # ended attempts
        self._cancelled = set()  # jobs and whole arrays of which a user has been told so

    # What users are told

    def answered(self, key, request, reply):
        if "error" in reply:
            demand(key not in self._replies, 1, key, "was granted, and then refused")
            demand(reply["error"]["code"] != "internal", 1, key, "met a fault")
            return
        result, stored = reply["result"], self._world.store.replies.get(key)
        demand(stored and msgspec.json.decode(stored) == result, 1, key, "is not on disk")
        is_first = key not in self._replies
        demand(self._replies.setdefault(key, result) == result, 1, key, "had two answers")
        if isinstance(request, r.Submit):
            (asked,) = request.jobs
            demand(result["ids"] == [self._ids.get(asked.name)], 1, asked.name, "is not on disk")
            demand(asked.shape.cpus <= 4, 5, asked.name, "can never run, but was accepted")
        if isinstance(request, r.Cancel) and result["count"] and request.select.ids[0].isdigit():
            self._cancelled.add(int(request.select.ids[0]))
        self._world.seen["requests granted"] += is_first

    # What is stored

    def stored(self, jobs):
        for job in jobs:
            earlier = self.jobs.get(job.id)
            self.jobs[job.id] = job
            if earlier:
                same = (earlier.name, earlier.index) == (job.name, job.index)
                demand(same, 1, "id", job.id, "was used again")
            elif job.name == WORKER:
                self._world.seen["workers"] += 1
            elif job.array_id is None:
                demand(
                    self._ids.setdefault(job.name, job.id) == job.id, 1, job.name, "is there twice"
                )
            else:
                known = self.task_ids.setdefault((job.array_id, job.index), job.id)
                demand(known == job.id, 3, "task", job.label, "is there twice")
            if job.array is None:
                self._review(job, earlier)
        self._auditor.stored(jobs)

    def _review(self, job, earlier):
        if earlier and earlier.state is State.SUSPENDED and job.state is State.RUNNING:
            self._world.seen["resumed"] += 1
        for process in self._alive[job.id]:
            self._check_booked(process)
        if job.launches > (earlier.launches if earlier else 0):
            self._judge_launch(job)
        if attempt := _current(job):
            self._launched_at.setdefault((job.id, attempt.number), self._world.time.now)
        recorded = {each.number for each in (*job.attempts, job.assigned) if each}
        for number in range(1, job.launches + 1):
            if number not in recorded:
                ran = any(each.has_run for each in self._begun.get((job.id, number, 0), ()))
                demand(not ran, 3, "launch", number, "of job", job.id, "ran, and left no record")
        rules = (earlier or job).rules  # an update may follow an attempt's end in the same turn
        for attempt in job.attempts:
            if not attempt.live and (job.id, attempt.number) not in self._judged:
                self._judged.add((job.id, attempt.number))
                self._judge_end(job, attempt, rules)
                if job.ended_at is None:
                    self._judge_rerun(job, attempt, rules)

    def _judge_launch(self, job):
        self._world.seen["sent ahead"] += job.assigned is not None
        whole = job.array_id or job.id
        is_wanted = whole not in self._cancelled or whole in self._world.users.requeued
        demand(is_wanted, 1, "job", job.label, "is launched although it was cancelled")

    def _judge_end(self, job, attempt, rules):
        outcome, name = attempt.outcome, f"launch {attempt.number} of job {job.id}"
        self._world.seen[f"attempt ended by {outcome.cause}"] += 1
        processes = self._begun.get((job.id, attempt.number, 0), ())
        if outcome.cause == "exit":
            codes = {each.code for each in processes if each.how == "exit"}
            demand(codes == {attempt.exit_code}, 2, name, "exited with", codes, "not as", attempt)
            demand((outcome.state is State.COMPLETED) == (codes == {0}), 2, name, "is", outcome)
        if outcome.state is State.COMPLETED:
            ended = [each for each in processes if each.has_ranks and each.how == "exit"]
            wanted = len(attempt.slices) if job.program.runs == "per-process" else 1
            demand(len(ended) == wanted, 2, name, "did not complete on every node")
        if outcome.cause == "node-lost" and not outcome.by:
            launched_at = self._launched_at[job.id, attempt.number]
            machines = [self._world.machines[each.node] for each in attempt.slices]
            excused = any(machine.was_troubled(launched_at) for machine in machines)
            demand(excused, 2, name, "was lost although its nodes were sound:", outcome)
            demand(rules.rerun or "lease" not in outcome.message, 2, name, "needed no lease")

    def _judge_rerun(self, job, attempt, rules):
        cause = attempt.outcome.cause
        failures = sum(each.outcome.cause in _OWN_FAULTS for each in job.attempts if not each.live)
        if cause == "node-fault":
            ran = self._begun.get((job.id, attempt.number, 0), ())
            allowed = not any(each.has_run for each in ran)
        elif cause in ("node-lost", "preempted"):
            allowed = rules.rerun
        elif cause in _OWN_FAULTS:
            allowed = attempt.outcome.state is not State.COMPLETED and failures <= rules.retries
        else:
            allowed = cause == "requeued"
        asked = self._world.users.is_requeueing(job)
        demand(allowed or asked, 3, "job", job.id, "is to run again after", attempt.outcome)

    def turned(self, cluster):
        """After a commit, memory must hold nothing that a restart would lose."""
        try:
            invariants.check(cluster)
        except AssertionError as error:
            raise Violation(f"Promise 4: the books do not add up: {error}") from error
        self._auditor.turned(cluster)
        store = self._world.store
        for job in cluster.jobs.values():
            demand(_is_stored(job, store.job_rows.get(job.id)), 1, "not on disk:", job)
        for steps in cluster.steps.values():
            for step in steps.values():
                row = store.step_rows.get((step.job, step.attempt, step.number))
                demand(_is_stored(step, row), 1, "not on disk:", step)

    # What really runs

    def _check_booked(self, process):
        job_id, number, _ = process.part
        for other in self._alive[job_id]:
            same = other.part[1] == number
            demand(same, 3, other.part, "on", other.node, "and", process.part, "run at once")
        attempt = job_id in self.jobs and _current(self.jobs[job_id])
        booked = attempt and attempt.number == number and process.node in attempt.live
        demand(booked, 4, process.part, "runs on", process.node, "where nothing is booked for it")

    def began(self, process, machine):
        world, part = self._world, process.part
        world.time.note(machine.name, "begins", part)
        world.seen["launches"] += 1
        self._check_booked(process)
        twice = any(each.node == process.node for each in self._begun[part])
        demand(not twice, 3, part, "began twice on", process.node)
        self._begun[part].append(process)
        self._alive[part[0]].append(process)
        here = machine.supervisors.running.values()
        here = [each for each in here if self.jobs[each.part[0]].state is not State.SUSPENDED]
        cpus = sum(each.held.cpus for each in here if not each.part[2])
        demand(cpus <= machine.hardware.cpus, 4, machine.name, "runs", cpus, "CPUs' worth")
        used = Counter()
        for each in world.machines.values():
            for other in each.supervisors.running.values():
                used.update(dict(other.held.consumed) if not other.part[2] else ())
        demand(used["licence"] <= LICENCES, 4, used["licence"], "licences are in use")

    def stopping(self, process):
        if not process.part[2]:
            attempt = _current(self.jobs[process.part[0]])
            is_given_back = process.node in attempt.leaving
            self._world.seen["node given back"] += is_given_back
            has_cause = attempt.outcome or is_given_back
            demand(has_cause, 2, process.part, "is stopped for no recorded cause")

    def gone(self, process):
        self._world.time.note(process.node, "is rid of", process.part, process.how)
        self._alive[process.part[0]].remove(process)

    # The end

    def unfinished(self):
        return [job for job in self.jobs.values() if job.ended_at is None]

    def check_at_rest(self, cluster):
        demand(not self.unfinished(), 5, "these never end:", *self.unfinished())
        demand(not self._world.users.unanswered, 5, "no answer to", self._world.users.unanswered)
        for name, machine in self._world.machines.items():
            demand(not machine.supervisors.running, 4, name, "still runs something")
            demand(not machine.session.parts.all(), 4, name, "waits for acknowledgements")
            demand(cluster.nodes[name].takes_jobs, 5, name, "is not back in service")
            free = cluster.scheduler.free(name)["cpus"]
            demand(free == machine.hardware.cpus, 4, name, "has only", free, "CPUs free")
        owed = {job.id for job in self.jobs.values() if job.program.notify and not job.array_id}
        demand(owed <= self.notified, 1, "no notice ran for", owed - self.notified)
        left = (
            cluster.suspended,
            cluster.jobs,
            cluster.steps,
            cluster.tasks,
            cluster.slots,
            cluster.barriers,
        )
        demand(not any(left), 4, "memory still holds", left)
