"""What attempts and steps have in common: they are launched, stopped, and end node by node."""

from msgspec.structs import replace

from headway.cluster.jobs import barriers
from headway.cluster.state import Cluster, part_of
from headway.model import limits, units
from headway.model.jobs import (
    ALL_CPUS,
    Attempt,
    Job,
    Outcome,
    Program,
    Run,
    Shape,
    State,
    Step,
    Warn,
)
from headway.protocol.link import Ended, Launch, Retime, Runtime, Stop

COMPLETED = Outcome(State.COMPLETED)

_FATAL = {
    "timeout": (State.TIMEOUT, "timeout"),
    "out-of-memory": (State.OUT_OF_MEMORY, "out-of-memory"),
    "launch": (State.FAILED, "launch"),
    "node-fault": (State.NODE_FAILED, "node-fault"),
    "lease": (State.NODE_FAILED, "node-lost"),
    "lost": (State.NODE_FAILED, "node-lost"),
    "unused": (State.NODE_FAILED, "node-lost"),
    "stopped": (State.NODE_FAILED, "node-lost"),  # by an order that we no longer know of
}


def time_limit(cluster: Cluster, job: Job) -> float | None:
    """Seconds from its attempt's start. The clock stands while it is suspended."""
    if job.shape.time is None or job.state is State.SUSPENDED:
        return None
    paused = job.attempts[-1].paused if job.state is State.RUNNING and job.attempts else 0.0
    return job.shape.time + cluster.config.scheduler.padding + paused


def retime(cluster: Cluster, job: Job) -> None:
    """Tell the nodes the time limits of a job that has started, and of its steps."""
    for run in (job.attempts[-1], *cluster.steps.get(job.id, {}).values()):
        for node in run.live:
            cluster.out.orders[node].append(retime_of(cluster, job, run))


def retime_of(cluster: Cluster, job: Job, run: Run) -> Retime:
    if not isinstance(run, Step):
        return Retime(part_of(job, run), time_limit(cluster, job), run.paused)
    order = Retime(part_of(job, run), step_time(cluster, job, run), run.paused)
    if _warning_due(cluster, job, run) <= 0:
        return order
    return replace(order, replaces_warn=True, warn=_warning_of(cluster, job, run))


def end_suspension(cluster: Cluster, job: Job, at: float) -> None:
    attempt = job.attempts[-1]
    assert attempt.suspension is not None
    seconds, attempt.suspension = max(0.0, at - attempt.suspension.since), None
    attempt.stopped = False
    del cluster.suspended[job.id]
    for run in (attempt, *cluster.steps.get(job.id, {}).values()):
        run.paused += seconds
        cluster.run_changed(job, run)


def launch_of(cluster: Cluster, job: Job, attempt: Attempt) -> Launch:
    ordinal = len(job.attempts) + (attempt is job.assigned)
    limit = time_limit(cluster, job)
    return Launch(
        (job.id, attempt.number, 0),
        job.user,
        job.name,
        job.command,
        job.program,
        attempt.slices,
        ALL_CPUS if job.shape.parts else job.shape.cpus,
        job.shape.partition,
        job.queue,
        job.array_id,
        job.index,
        main_address=_main_address(cluster, attempt),
        time=limit and limit - attempt.paused,
        leased=job.rules.rerun,
        gpus=_gpus_per_process(job.shape),
        ordinal=0 if ordinal == attempt.number else ordinal,
        slot=attempt.slot,
        project=job.shape.project,
        service_class=job.shape.service_class,
        runtime=_runtime(cluster) if job.program.image else None,
        comment=job.comment,
        part_sizes=part_sizes(job, attempt) if job.shape.parts else (),
        unique=next((each.unique for each in job.attempts if each.logs), None)
        if ordinal > 1
        else None,
    )


def part_sizes(job: Job, attempt: Attempt) -> tuple[int, ...]:
    return attempt.part_sizes or tuple(each.procs for each in job.shape.parts)


def _runtime(cluster: Cluster) -> Runtime | None:
    config = cluster.config.containers
    return config.runtime and Runtime(config.runtime, config.command, config.options)


def _main_address(cluster: Cluster, run: Run) -> str:
    """Empty if that node has done its part, and has left the cluster."""
    node = cluster.nodes.get(run.slices[0].node)
    return node.address if node else ""


def _gpus_per_process(shape: Shape) -> int:
    for need in shape.needs:
        if need.name == "gpus" and need.per == "process":
            return need.amount
    return 0


def step_time(cluster: Cluster, job: Job, step: Step) -> float | None:
    """Seconds from a step's start to its own time limit or its job's, whichever comes first."""
    if job.state is State.SUSPENDED:
        return None
    own = step.shape.time and step.shape.time + step.paused
    if (limit := time_limit(cluster, job)) is None:
        return own
    left = max(0.001, job.attempts[-1].started_at + limit - step.started_at)
    return min(left, own or left)


def _warning_due(cluster: Cluster, job: Job, step: Step) -> float:
    """Seconds from a step's start to its job's warning. 0 if there is none for steps."""
    warn = job.program.warn
    if warn and warn.target != "main" and (limit := time_limit(cluster, job)):
        return job.attempts[-1].started_at + limit - warn.before - step.started_at
    return 0.0


def _warning_of(cluster: Cluster, job: Job, step: Step) -> Warn | None:
    """Its job's, if that falls within the step's time, and else its own."""
    due, time = _warning_due(cluster, job, step), step_time(cluster, job, step)
    if job.program.warn and time and 0 < due <= time:
        return Warn(job.program.warn.signal, time - due)
    return step.program.warn


def launch_of_step(cluster: Cluster, job: Job, step: Step) -> Launch:
    attempt, program, time = job.attempts[-1], step.program, step_time(cluster, job, step)
    if (warn := _warning_of(cluster, job, step)) != program.warn:
        program = replace(program, warn=warn)
    return replace(
        launch_of(cluster, job, attempt),
        part=part_of(job, step),
        command=step.command,
        program=program,
        slices=step.slices,
        cpus=step.shape.cpus or 1,
        gpus=_gpus_per_process(step.shape),
        job_slices=attempt.slices,
        main_address=_main_address(cluster, step),
        time=time,
        slot=0,
        runtime=_runtime(cluster) if program.image else None,
        unique=None,
    )


def stop_of(job: Job, run: Run, grace: float | None = None) -> Stop:
    assert run.outcome is not None
    if run.outcome.cause in ("requeued", "preempted"):
        notice = "requeued"
    else:
        notice = "" if run.outcome.state in (State.COMPLETED, State.FAILED) else run.outcome.state
    return Stop(part_of(job, run), str(notice), grace)


def stop(
    cluster: Cluster, job: Job, run: Run, outcome: Outcome, grace: float | None = None
) -> None:
    """Have every node end the run. Its resources stay booked until all have reported."""
    run.outcome = run.outcome or outcome
    if isinstance(run, Step):
        cluster.out.steps[part_of(job, run)] = run
    else:
        cluster.out.jobs[job.id] = job
    order = stop_of(job, run, grace)
    for node in run.live:
        cluster.out.orders[node].append(order)


def record_end(
    cluster: Cluster, job: Job, run: Run, program: Program, node: str, end: Ended
) -> bool:
    """Take in one node's report, and stop the others if it is fatal. True if none is left."""
    run.live = () if len(run.live) == 1 else tuple(name for name in run.live if name != node)
    if 0 < end.cpu_seconds < limits.AMOUNT:  # the store could not read back a NaN or an infinity
        run.cpu_seconds += end.cpu_seconds
        if 0 < end.system_seconds < limits.AMOUNT:
            run.system_seconds += end.system_seconds
    if end.traffic:
        run.traffic = end.traffic.plus(run.traffic)
    if end.peak_memory > run.peak_memory:
        run.peak_memory = end.peak_memory
    if end.highest_code or end.exit_code:
        run.highest_code = max(run.highest_code, end.highest_code, end.exit_code or 0)
    is_main = node == run.slices[0].node
    ran_here = program.runs == "per-process" or (program.runs == "once" and is_main)
    if ran_here and not run.exit_code and end.exit_code is not None:
        run.exit_code, run.signal = end.exit_code, end.signal

    if run.outcome is None:
        ends_all = program.runs == "once" or (end.exit_code and program.fail_together)
        if end.how != "exit":
            stop(cluster, job, run, _fatal(job, run, node, end))
        elif run.live and ran_here and ends_all:
            stop(cluster, job, run, _by_itself(run, node, end))
    elif run.outcome.cause == "preempted" and end.how == "exit" and len(run.slices) == 1:
        run.outcome = None  # it had finished before the order came
    if run.live:
        barriers.on_node_done(cluster, end.part, run, node)
        return False

    run.outcome = run.outcome or _by_itself(run, node, end)
    # The node knows best when it ran, unless its clock is off.
    if end.started_at is not None and end.ended_at is not None and len(run.slices) == 1:
        length = max(0.0, end.ended_at - end.started_at)
        run.started_at = max(run.started_at, min(end.started_at, cluster.now - length))
        run.ended_at = min(run.started_at + length, max(cluster.now, run.started_at))
    else:
        run.ended_at = max(run.started_at, min(end.ended_at or cluster.now, cluster.now))
    if cluster.barriers:
        cluster.barriers.pop(end.part, None)
    return True


def _by_itself(run: Run, node: str, end: Ended) -> Outcome:
    if not run.exit_code:
        return COMPLETED
    several = len(run.slices) > 1 or run.slices[0].procs > 1
    rank = end.rank if several and end.exit_code == run.exit_code else None
    who, where = ("It", "") if rank is None else (f"Rank {rank} on {node}", node)
    cause, how = "exit", f"exited with code {run.exit_code}"
    if run.signal:
        cause, how = "signal", f"was killed by signal {run.signal}"
    return Outcome(State.FAILED, cause, f"{who} {how}.", rank=rank, node=where)


def _fatal(job: Job, run: Run, node: str, end: Ended) -> Outcome:
    state, cause = _FATAL[end.how]
    if end.how == "timeout":
        limit = (run.shape.time if isinstance(run, Step) else None) or job.shape.time or 0
        message = f"It reached its time limit of {units.format_duration(limit)}."
    elif end.how == "lease":
        message = f"{node} was cut off from the controller for longer than its lease."
    else:
        message = end.message or f"Its processes on {node} were lost."
    return Outcome(state, cause, message, stage=end.stage)
