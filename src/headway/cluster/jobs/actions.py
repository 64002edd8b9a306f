"""What users do to their jobs. An action on an array reaches those of its tasks that it suits."""

from signal import SIGCONT, SIGSTOP

from msgspec.structs import replace

from headway.cluster.jobs import arrays, attempts, queueing, runs, signals
from headway.cluster.state import Cluster, part_of
from headway.model import indices
from headway.model.errors import NotFound, Refused, Unreachable
from headway.model.indices import Indices
from headway.model.jobs import LIVE, STARTED, Attempt, Job, Outcome, State, Step, Target
from headway.protocol.link import Tell

_MOST_TOLD = 100


def tasks_of(cluster: Cluster, job: Job, chosen: Indices | None = None) -> list[Job]:
    """An array's tasks that have a record and have not ended."""
    tasks = cluster.tasks[job.id].by_index
    return [task for i, task in tasks.items() if chosen is None or indices.contains(chosen, i)]


def single_out(cluster: Cluster, job: Job, chosen: Indices) -> list[Job]:
    """The chosen tasks that have not ended, each with a record."""
    for task in arrays.single_out(cluster, job, chosen):
        queueing.refresh(cluster, task)
    return tasks_of(cluster, job, chosen)


def check_live(job: Job) -> None:
    if job.state not in LIVE:
        raise Refused(f"Job {job.label} has already ended as {job.state}.", code="already-ended")


def cancel(cluster: Cluster, job: Job, outcome: Outcome, grace: float | None = None) -> None:
    if job.array is not None:
        cancel_tasks(cluster, job, None, outcome, grace)
    elif attempts.current(job):
        attempts.stop(cluster, job, outcome, grace)
    else:
        cluster.scheduler.withdraw(job, cluster.now)
        queueing.close(cluster, job, outcome, cluster.now)


def cancel_tasks(
    cluster: Cluster, job: Job, chosen: Indices | None, outcome: Outcome, grace: float | None
) -> int:
    tasks = tasks_of(cluster, job, chosen)
    count = len(tasks) + arrays.drop(cluster, job, chosen, outcome)
    if tasks:
        job.outcome = outcome
        cluster.out.jobs[job.id] = job
    for task in tasks:
        cancel(cluster, task, outcome, grace)
    return count


def is_locked(cluster: Cluster, job: Job) -> bool:
    return job.locked or bool(job.array and any(task.locked for task in tasks_of(cluster, job)))


def goes_on(job: Job) -> bool:
    """It has started, and has not been told to stop."""
    return job.array is None and job.state in STARTED and not job.attempts[-1].outcome


def labels_once_released(job: Job) -> tuple[tuple[str, str], ...]:
    kept = tuple(each for each in job.labels if not each[0].startswith("held."))
    return kept if len(kept) < len(job.labels) else job.labels  # which many jobs may share


def set_held(
    cluster: Cluster, job: Job, held: bool, lock: bool | None = None, running: bool = False
) -> None:
    if held and not running and goes_on(job):
        hint = "To stop it and run it again later, use `headway requeue --hold`."
        raise Refused(f"Job {job.label} is already running.", hint, "already-running")
    for each in (job, *tasks_of(cluster, job)) if job.array else (job,):
        if each is job or running or not held or each.state is State.PENDING:
            each.held, each.fault = held, each.fault if held else ""
            each.locked = held and (each.locked if lock is None else lock)
            if not held:
                each.labels = labels_once_released(each)
            queueing.refresh(cluster, each)


def set_aside(cluster: Cluster, job: Job, fault: str) -> None:
    """Hold a waiting job for a cause that the controller has found, such as a fault of its own."""
    job.held, job.fault = True, fault
    queueing.refresh(cluster, job)


def _running(cluster: Cluster, job: Job) -> list[Job]:
    if job.state not in STARTED:
        raise Refused(f"Job {job.label} is not running.", code="not-running")
    if job.array is None:
        return [job]
    return [task for task in tasks_of(cluster, job) if task.state in STARTED]


def find_step(cluster: Cluster, job: Job, number: int) -> Step:
    if step := cluster.steps.get(job.id, {}).get(number):
        return step
    raise NotFound(f"Job {job.label} has no such step running.", code="unknown-step")


def signal(cluster: Cluster, job: Job, number: int, target: Target, step: int | None) -> None:
    reached = [
        (each, find_step(cluster, each, step) if step else each.attempts[-1])
        for each in _running(cluster, job)
    ]
    for each, run in reached:
        if each.state is State.SUSPENDED:
            hint = "Resume it first, or cancel it."
            raise Refused(f"Job {each.label} is suspended.", hint, "suspended")
        if silent := next((name for name in run.live if not cluster.nodes[name].reachable), None):
            raise Unreachable(
                f"Job {each.label} runs on {silent}, which is unreachable.", code="node-unreachable"
            )
    for each, run in reached:
        if isinstance(run, Attempt) and target == "all" and number in (SIGSTOP, SIGCONT):
            run.stopped = number == SIGSTOP
        signals.send(cluster, each, run, number, target)


def retime_step(cluster: Cluster, job: Job, number: int, time: float | None) -> None:
    """It still ends with its job, so this needs no operator."""
    step = find_step(cluster, job, number)
    step.shape = replace(step.shape, time=time)
    cluster.run_changed(job, step)
    runs.retime(cluster, job)


def comment(cluster: Cluster, job: Job, rank: int, text: str) -> None:
    attempt = _running(cluster, job)[0].attempts[-1]
    size = sum(each.procs for each in attempt.slices)
    if job.array is not None or rank >= size:
        raise Refused(f"Job {job.label} has no rank {rank}.", code="unknown-rank")
    attempt.comments = {**(attempt.comments or {}), rank: text}
    cluster.out.jobs[job.id] = job


def finish(cluster: Cluster, job: Job, exit_code: int) -> None:
    """End a job that only holds nodes for its client."""
    if job.program.runs != "nothing":
        raise Refused(f"Job {job.label} ends when its own processes do.", code="not-an-allocation")
    attempt = _running(cluster, job)[0].attempts[-1]
    attempt.exit_code = exit_code
    message = f"Its client exited with code {exit_code}." if exit_code else ""
    attempts.stop(
        cluster, job, Outcome(State.FAILED if exit_code else State.COMPLETED, "exit", message)
    )


def tell(cluster: Cluster, job: Job, text: str) -> None:
    if job.state not in STARTED or job.array is not None:
        raise Refused(f"Job {job.label} is not running.", code="not-running")
    attempt = job.attempts[-1]
    if job.program.runs != "nothing":
        cluster.out.orders[attempt.slices[0].node].append(Tell(part_of(job, attempt), text))
    elif len(attempt.told) >= _MOST_TOLD:
        raise Refused(f"Job {job.label} has had {_MOST_TOLD} messages.", code="too-many-messages")
    else:
        attempt.told, cluster.out.jobs[job.id] = (*attempt.told, text), job
