"""Steps: further processes that a running job starts on its own nodes."""

from collections import Counter

from msgspec.structs import replace

from headway.cluster.jobs import runs
from headway.cluster.state import Cluster, part_of
from headway.model import hostlist
from headway.model.errors import Refused
from headway.model.jobs import STARTED, Allocation, Job, Outcome, Program, Shape, State, Step
from headway.model.text import counted
from headway.protocol.link import Ended
from headway.scheduling.placement.steps import place_step

MOST_AT_ONCE = 4096  # of one job


def place(
    cluster: Cluster, job: Job, shape: Shape, overlap: bool, overcommit: bool = False
) -> Allocation | None:
    """Where a step would run. None while other steps are in its way, or its job is suspended."""
    if job.state not in STARTED or job.array is not None or job.attempts[-1].outcome:
        message = f"Job {job.label} is not running, so it cannot start a step."
        raise Refused(message, code="not-running")
    if job.state is State.SUSPENDED:
        return None
    attempt = job.attempts[-1]
    live = set(attempt.live)
    slices = tuple(each for each in attempt.slices if each.node in live)
    wanted = shape.procs * max(1, shape.cpus)
    offered = tuple(replace(each, cpus=wanted) for each in slices) if overcommit else slices
    if (alone := place_step(shape, offered, ())) is None:
        raise Refused(
            f"This step does not fit in job {job.label}, which holds "
            f"{counted(sum(each.cpus for each in slices), 'CPU')} "
            f"on {hostlist.fold(each.node for each in slices)}.",
            "Ask for no more CPUs, memory, GPUs or nodes than the job has.",
            "step-never-fits",
        )
    others = cluster.steps.get(job.id, {}).values()
    if len(others) >= MOST_AT_ONCE:
        return None
    if overcommit:
        cpus = {each.node: each.cpus for each in slices}
        return tuple(replace(each, cpus=cpus[each.node]) for each in alone)
    busy = [step.slices for step in others if not step.overlap]
    return alone if overlap or not busy else place_step(shape, slices, busy)


def place_ranks(
    cluster: Cluster, job: Job, shape: Shape, rank_nodes: tuple[str, ...], *how: bool
) -> Allocation | None:
    """As `place`, for a step that names the node of each rank."""
    slices: Allocation = ()
    for node, procs in Counter(rank_nodes).items():
        part = replace(shape, procs=procs, nodes=1, procs_per_node=None, on=(node,), include=())
        if (found := place(cluster, job, part, *how)) is None:
            return None
        slices += found
    return slices


def start(
    cluster: Cluster,
    job: Job,
    slices: Allocation,
    name: str,
    command: tuple[str, ...],
    program: Program,
    shape: Shape,
    overlap: bool,
) -> Step:
    attempt = job.attempts[-1]
    attempt.steps += 1
    step = Step(
        attempt.steps,
        slices,
        cluster.now,
        tuple(each.node for each in slices),
        job=job.id,
        attempt=attempt.number,
        name=name,
        command=command,
        program=replace(program, runs="per-process"),
        shape=shape,
        overlap=overlap,
    )
    register(cluster, step)
    cluster.out.jobs[job.id] = job
    cluster.out.steps[part_of(job, step)] = step
    launch = runs.launch_of_step(cluster, job, step)
    for node in step.live:
        cluster.out.orders[node].append(launch)
    return step


def register(cluster: Cluster, step: Step) -> None:
    cluster.steps.setdefault(step.job, {})[step.number] = step
    cluster.attach(("step", step.job, step.number))


def on_ended(cluster: Cluster, job: Job, node: str, end: Ended) -> bool:
    step = cluster.steps.get(job.id, {}).get(end.part[2])
    if step is None or node not in step.live:
        return False
    if end.how in ("stopped", "unused") and step.outcome is None:
        runs.stop(cluster, job, step, Outcome(State.CANCELLED, "cancelled", "Its job ended."))
    cluster.out.steps[end.part] = step
    if runs.record_end(cluster, job, step, step.program, node, end):
        attempt = job.attempts[-1]
        attempt.cpu_seconds += step.cpu_seconds
        attempt.system_seconds += step.system_seconds
        cluster.out.jobs[job.id] = job
        cluster.clients.pop(("step", job.id, step.number), None)
        del cluster.steps[job.id][step.number]
        if not cluster.steps[job.id]:
            del cluster.steps[job.id]
    return True


def lose_on(cluster: Cluster, job: Job, node: str) -> None:
    """The job is gone from the node, and so are any steps that the node has not reported."""
    for step in list(cluster.steps.get(job.id, {}).values()):
        on_ended(cluster, job, node, Ended(part_of(job, step), "lost"))


def expect_end(cluster: Cluster, job: Job) -> None:
    """The nodes stop a job's steps along with it; they end for the job's own cause."""
    for step in cluster.steps.get(job.id, {}).values():
        step.outcome = step.outcome or job.attempts[-1].outcome
        cluster.out.steps[part_of(job, step)] = step
