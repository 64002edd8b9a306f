"""A job's attempts: each is started, ends on every node, and is followed by another or by none."""

from msgspec.structs import replace

from headway.cluster import growth, notices
from headway.cluster.jobs import arrays, queueing, runs, steps
from headway.cluster.nodes import shrinking, vacancies
from headway.cluster.site import charging
from headway.cluster.state import Cluster, part_of
from headway.model import limits
from headway.model.jobs import STARTED, Allocation, Attempt, Job, Outcome, State
from headway.protocol.link import Ended, Opened

# A job that takes down node after node must stop somewhere.
MOST_NODE_FAILURES = 10
_PREFETCH_SECONDS = 0.25  # enough work in a slot to outlast a few batches and commits
_MOST_PREFETCHED = 128

_OWN_FAULTS = ("exit", "signal", "launch", "out-of-memory", "timeout")
_NODE_FAULTS = ("node-lost", "node-fault")


def start(cluster: Cluster, job: Job, slices: Allocation) -> Job:
    """Launch a job, or an array's next task, on slices that the scheduler has booked."""
    shape = job.shape
    if job.choices:  # then it is a copy
        job = cluster.jobs[job.real_id]
    if job.array is not None:
        job = arrays.take_next(cluster, job)
    job.shape, slot = shape, 0
    is_single = not job.choices and len(slices) == 1 and slices[0].procs == 1
    if cluster.prefetches and is_single and slices[0].node not in cluster.streaks:
        slot = cluster.last_slot = cluster.last_slot + 1
    assign(cluster, job, slices, slot)
    _begin(cluster, job, cluster.now)
    return job


def assign(cluster: Cluster, job: Job, slices: Allocation, slot: int, turn: int = 0) -> None:
    job.launches += 1
    nodes = tuple([each.node for each in slices])
    job.assigned = Attempt(job.launches, slices, cluster.now, nodes, slot=slot, turn=turn)
    cluster.out.jobs[job.id] = job
    for node in nodes:
        cluster.on_node[node][job.id] = job
    if job.shape.project:
        charging.keep(cluster, job, job.assigned)
    if cluster.sends_launches:
        launch = runs.launch_of(cluster, job, job.assigned)
        for node in nodes:
            cluster.out.orders[node].append(launch)


def _begin(cluster: Cluster, job: Job, at: float) -> None:
    assert job.assigned is not None
    job.assigned.started_at = max(job.assigned.started_at, at)
    job.attempts, job.assigned = (*job.attempts, job.assigned), None
    queueing.set_state(cluster, job, State.RUNNING)
    cluster.running += 1
    if cluster.watchers:
        cluster.announce(job)
    if job.program.notify_to:
        whole = cluster.jobs[job.array_id or job.id].array
        notices.on_start(cluster, job, first_of_array=bool(whole and whole.started_at is None))
    if job.array_id is not None:
        array = cluster.jobs[job.array_id]
        if array.array is not None and array.array.started_at is None:
            array.array.started_at = at
            cluster.announce(array)


def current(job: Job) -> Attempt | None:
    """The attempt that some node may be running."""
    if job.state in STARTED and job.array is None:
        return job.attempts[-1]
    return job.assigned


def on_ended(cluster: Cluster, node: str, end: Ended) -> bool:
    """Take in a node's report. False if it is of nothing that we know to be running there."""
    job_id, number, step = end.part
    job = cluster.jobs.get(job_id)
    attempt = current(job) if job else None
    # Agents repeat a report until we answer, and a node that we gave up on may return with news of
    # an attempt that has since been replaced.
    if job is None or attempt is None or attempt.number != number or node not in attempt.live:
        return False
    if step:
        return steps.on_ended(cluster, job, node, end)
    if job_id in cluster.steps:
        steps.lose_on(cluster, job, node)
    if end.logs:
        _note_logs(attempt, node, end)
    del cluster.on_node[node][job_id]
    cluster.out.jobs[job_id] = job
    if len(attempt.slices) > 1 and shrinking.goes_on_without(job, attempt, node, end):
        shrinking.on_left(cluster, job, node, end)
        return True
    if end.how == "unused" and len(attempt.slices) == 1:
        _take_back(cluster, job, attempt)
        return True
    holds = attempt is not job.assigned
    if not holds:  # lost before its turn was known to have come
        cluster.slots[attempt.slot].prefetched.remove(job)
        _begin(cluster, job, cluster.now)
    if runs.record_end(cluster, job, attempt, job.program, node, end):
        if attempt.suspension:
            runs.end_suspension(cluster, job, attempt.ended_at or cluster.now)
        if holds:
            _vacate(cluster, job, attempt)
        _conclude(cluster, job, attempt)
    return True


def on_opened(cluster: Cluster, node: str, opened: Opened) -> None:
    job, run = cluster.live_run(opened.part) or (None, None)
    if job and isinstance(run, Attempt) and node in run.live and node not in (run.logs or ()):
        _note_logs(run, node, opened)
        cluster.out.jobs[job.id] = job


def _note_logs(attempt: Attempt, node: str, report: Opened | Ended) -> None:
    attempt.logs, attempt.unique = attempt.logs or {}, report.unique
    attempt.logs[node] = report.logs
    if report.span:
        attempt.spans = (attempt.spans or {}) | {node: report.span}
    if report.starts:
        attempt.starts = (attempt.starts or {}) | {node: report.starts}


def _take_back(cluster: Cluster, job: Job, attempt: Attempt) -> None:
    """An attempt that never began leaves no trace in the job's history."""
    cluster.barriers.pop(part_of(job, attempt), None)  # reached by a node that it gave back
    if job.shape.project:
        charging.give_back(cluster, job)
    if attempt is job.assigned:
        cluster.slots[attempt.slot].prefetched.remove(job)
        job.assigned = None
    else:
        cluster.suspended.pop(job.id, None)
        cluster.gpu_samples.pop(job.id, None)
        _vacate(cluster, job, attempt)
        cluster.running -= 1
        job.attempts = job.attempts[:-1]
    if attempt.outcome and not runs_again(job, attempt.outcome):
        queueing.close(cluster, job, attempt.outcome, cluster.now)
        return
    if job.state in STARTED:
        queueing.set_state(cluster, job, State.PENDING)
    _wait_again(cluster, job)


def _wait_again(cluster: Cluster, job: Job) -> None:
    if job.stranded and not job.rules.outwait_dependencies:
        message = "A job that it depends on was run again, and did not end as it required."
        queueing.close(cluster, job, Outcome(State.CANCELLED, "dependency", message), cluster.now)
    else:
        queueing.refresh(cluster, job)


def _vacate(cluster: Cluster, job: Job, attempt: Attempt) -> None:
    """Pass the allocation on to the next job in its slot, or give it back."""
    slot = cluster.slots.pop(attempt.slot, None) if attempt.slot else None
    ended_at = attempt.ended_at
    if slot is None or not slot.prefetched:
        # A run that somebody else cut short says nothing of how long such jobs take.
        telling = attempt.outcome is not None and attempt.outcome.cause in _OWN_FAULTS
        cluster.scheduler.release(job, cluster.now, learn=telling and ended_at is not None)
        return
    slot.running = slot.prefetched.popleft()
    cluster.slots[attempt.slot] = slot
    _begin(cluster, slot.running, ended_at or cluster.now)
    if ended_at is None:
        cluster.scheduler.hand_over(job, slot.running, cluster.now, learn=False)
    else:
        length = max(ended_at - attempt.started_at, _PREFETCH_SECONDS / _MOST_PREFETCHED)
        slot.depth = min(2 * slot.depth, max(1, int(_PREFETCH_SECONDS / length)))
        cluster.scheduler.hand_over(job, slot.running, cluster.now)


def _conclude(cluster: Cluster, job: Job, attempt: Attempt) -> None:
    cluster.running -= 1
    outcome = attempt.outcome
    assert outcome is not None and attempt.ended_at is not None
    if job.shape.project:
        charging.charge(cluster, job, attempt)
    if cluster.gpu_samples and (samples := cluster.gpu_samples.pop(job.id, None)):
        attempt.gpu_use = samples[0] / samples[1]
    again = outcome is not runs.COMPLETED and runs_again(job, outcome)
    if outcome is not runs.COMPLETED and (job.rules.grow_time > 1 or job.rules.auto):
        attempt.time_limit = job.shape.time
    if again and not _has_grown(cluster, job, attempt, outcome):
        message = f"{outcome.message} It cannot be given more, so it is not run again."
        again, outcome = False, replace(outcome, message=message.strip())
    lost = again and outcome.cause == "node-lost"
    if lost and (last := vacancies.after_loss(cluster, job, attempt)):
        again, outcome, attempt.outcome = False, last, last
    if again:
        job.held |= _exited_with(job, outcome, job.rules.hold_on_exit)
        queueing.set_state(cluster, job, State.PENDING)
        if job.program.notify_to:
            notices.on_requeue(cluster, job)
        _wait_again(cluster, job)
    else:
        queueing.close(cluster, job, outcome, attempt.ended_at)


def _has_grown(cluster: Cluster, job: Job, attempt: Attempt, outcome: Outcome) -> bool:
    """Or has no need to."""
    resource = growth.OF_CAUSE.get(outcome.cause)
    if resource is None or growth.factor(job.rules, resource) == 1:
        return True
    goes_on = resource == "time" and job.rules.requeue_on_timeout
    return growth.grow(cluster, job, attempt, resource) or goes_on


def _exited_with(job: Job, outcome: Outcome, code: int | None) -> bool:
    return code is not None and outcome.cause == "exit" and job.attempts[-1].exit_code == code


def runs_again(job: Job, outcome: Outcome) -> bool:
    """Whether an attempt that ends so is followed by another."""
    rules, cause = job.rules, outcome.cause
    earlier = [each.outcome.cause for each in job.attempts[:-1] if each.outcome]
    if cause == "requeued":
        return True
    if cause in _NODE_FAULTS and sum(c in _NODE_FAULTS for c in earlier) >= MOST_NODE_FAILURES:
        return False
    if cause == "node-fault":
        return True  # nothing of it ran
    if rules.attached or outcome.state is State.COMPLETED:
        return False
    if cause in ("node-lost", "preempted"):
        return rules.rerun
    if any(
        _exited_with(job, outcome, each) for each in (rules.requeue_on_exit, rules.hold_on_exit)
    ):
        return len(earlier) < limits.RETRIES
    if cause == "timeout" and rules.requeue_on_timeout:
        return True
    if growth.OF_CAUSE.get(cause) in rules.auto:
        return earlier.count(cause) < growth.MOST_AUTOMATIC
    counted = [c for c in earlier if c != "timeout" or not rules.requeue_on_timeout]
    counted = [c for c in counted if growth.OF_CAUSE.get(c) not in rules.auto]
    return cause in _OWN_FAULTS and sum(c in _OWN_FAULTS for c in counted) < rules.retries


def stop(cluster: Cluster, job: Job, outcome: Outcome, grace: float | None = None) -> None:
    """End the job's current attempt. A cancellation outranks a cause that would run it again."""
    attempt = current(job)
    assert attempt is not None
    if attempt.outcome and runs_again(job, attempt.outcome) and not runs_again(job, outcome):
        attempt.outcome = None
    runs.stop(cluster, job, attempt, outcome, grace)
    steps.expect_end(cluster, job)
