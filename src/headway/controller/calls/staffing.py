"""Submit workers for the calls that wait, and take back the calls of workers that have gone."""

import copy

from headway.cluster.jobs import actions, submission
from headway.cluster.nodes import vacancies
from headway.cluster.state import Cluster
from headway.controller.calls.executors import Executors
from headway.controller.calls.records import Line, Open, Worker
from headway.model.errors import HeadwayError
from headway.model.jobs import STARTED, Job, Outcome, State

KEPT_SECONDS = 7 * 86400  # after an executor was last used

_STRIKES = 3  # workers that die with one call, or before their first, until that is given up
_OWN_FAULTS = ("exit", "signal", "launch", "out-of-memory", "timeout")
_NOT_NEEDED = Outcome(State.CANCELLED, "cancelled", "Its executor had no more calls for it.")


def note_jobs(executors: Executors, jobs: dict[int, Job]) -> None:
    """Of those that have changed, keep the workers' for `review`."""
    for job_id in executors.workers.keys() & jobs.keys():
        executors.changed_jobs[job_id] = jobs[job_id]


def review(executors: Executors, cluster: Cluster) -> None:
    """Before a pass."""
    note_jobs(executors, cluster.out.jobs)
    while executors.changed_jobs:
        job_id, job = executors.changed_jobs.popitem()
        if worker := executors.workers.get(job_id):
            _follow(executors, cluster, worker, cluster.jobs.get(job_id, job))
    for number in list(executors.changed):
        if executor := executors.open.get(number):
            for pool, line in enumerate(executor.lines):
                _staff(executors, cluster, executor, pool, line)
    executors.changed, executors.put_off = executors.put_off, set()


def _follow(executors: Executors, cluster: Cluster, worker: Worker, job: Job | None) -> None:
    executor = executors.open[worker.executor]
    if job is not None and job.ended_at is None:
        if worker.attempt and (job.state not in STARTED or len(job.attempts) != worker.attempt):
            executor.give_back(worker)  # it is being run again
            worker.attempt = worker.serial = 0
            executors.save_worker(worker)
            executors.changed.add(worker.executor)
        return
    executors.drop_worker(worker)
    line, outcome = executor.lines[worker.pool], job and job.outcome
    if job and outcome and outcome.cause == "cancelled":  # to replace it would undo that
        for number in (*worker.held, *line.ready):
            executors.finish(executor, number, "cancelled", b"")
    elif job and outcome and (outcome.cause in _OWN_FAULTS or not job.attempts):
        _blame(executors, executor, worker, job, outcome)
    executor.give_back(worker)
    executors.save(executor, cluster.now)


def _blame(executors: Executors, executor: Open, worker: Worker, job: Job, end: Outcome) -> None:
    """Calls that died together are each tried alone, since only one of them is to blame."""
    line, how = executor.lines[worker.pool], end.message or "It exited."
    if not worker.attempt:
        line.false_starts += 1
        if line.false_starts >= _STRIKES:
            line.false_starts, code = 0, job.attempts[-1].exit_code if job.attempts else None
            message = f"No worker could start. The last was job {job.label}: {how}"
            executors.lose(executor, line.ready, code="no-worker", message=message, exit_code=code)
    for number in worker.held:
        strikes = 0 if worker.held[1:] else _STRIKES if end.cause == "timeout" else 1
        executor.strikes[number] = executor.strikes.get(number, 0) + strikes
        if executor.strikes[number] >= _STRIKES:
            message = f"The worker that ran this call has ended, as job {job.label}. {how}"
            executors.lose(executor, [number], code="worker-lost", message=message)


def _staff(executors: Executors, cluster: Cluster, executor: Open, pool: int, line: Line) -> None:
    """No more wait to start than are at work, so a full cluster is not flooded with them."""
    working = sum(bool(each.attempt) for each in line.workers.values())
    starting, terms = len(line.workers) - working, executor.record.pools[pool]
    if not (line.ready or working):
        dismiss_waiting(executors, cluster, line)
    wanted = min(len(line.ready), terms.most - working, max(2, working))
    for _ in range(wanted - starting):
        job = copy.copy(terms.job)
        job.submitted_at = cluster.now
        try:
            vacancies.admit(cluster, job.user, executor.record.groups, job.queue, job.shape)
            submission.check_deadline(cluster, job)
        except HeadwayError as error:
            if not line.workers:
                message = f"No worker can be started. {error}"
                executors.lose(executor, line.ready, code=error.code, message=message)
                executors.save(executor, cluster.now)
            return
        try:
            if cluster.headcount:
                cluster.headcount.check([job])
        except HeadwayError:
            executors.put_off.add(executor.record.id)
            return
        submission.accept(cluster, job, {})
        executors.save_worker(Worker(job.id, executor.record.id, pool))


def dismiss_waiting(executors: Executors, cluster: Cluster, line: Line) -> None:
    for worker in list(line.workers.values()):
        if (job := cluster.jobs.get(worker.job)) and job.state is State.PENDING:
            executors.drop_worker(worker)
            actions.cancel(cluster, job, _NOT_NEEDED)


def discard(executors: Executors, cluster: Cluster, executor: Open, by: str) -> None:
    """An idle worker exits by itself, and so completes."""
    outcome = Outcome(State.CANCELLED, "cancelled", f"{by} discarded its executor.", by)
    for line in executor.lines:
        dismiss_waiting(executors, cluster, line)
        for worker in line.workers.values():
            if worker.held and (job := cluster.jobs.get(worker.job)):
                actions.cancel(cluster, job, outcome)
    executors.discard(executor)


def expire(executors: Executors, now: float) -> None:
    for executor in list(executors.open.values()):
        if not executor.pool_of and executor.record.used_at < now - KEPT_SECONDS:
            executors.discard(executor)
