"""Check a request for a job, and take it in. Checking is apart, so that many go in as one."""

import sys
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from headway.cluster import letters
from headway.cluster.jobs import dependencies, queueing
from headway.cluster.nodes import vacancies
from headway.cluster.state import Cluster
from headway.model import indices, limits, templates
from headway.model.errors import Invalid, Refused
from headway.model.jobs import ALL_CPUS, Array, Job, Program, Rules, Shape, lean_command
from headway.protocol.requests import Submission


def prepare(
    cluster: Cluster,
    user: str,
    groups: Sequence[str],
    asked: Submission,
    known: dependencies.Referents,
) -> Job:
    """The job that `asked` would become, as yet without an id. Raises if it could never run."""
    check_command(asked.command, asked.program)
    check_image(cluster, asked.program)
    if asked.program.rank_nodes:
        raise Invalid("Only a step can name the nodes of its ranks.", code="bad-shape")
    if asked.program.notify_to:
        letters.check(cluster.config.notify, asked.program.notify_to)
    asked = with_project(cluster, asked)
    if (own := cluster.config.cluster.node_limits) and asked.program.limits:
        asked = replace(asked, program=without_limits(asked.program, own))
    shape, choices = checked_shape(asked.shape), tuple[Shape, ...]()
    if can_bend(shape, asked.deadline):
        queue, choices = vacancies.admit_each(cluster, user, groups, asked.queue, [shape])
        shape = choices[0]
    else:
        queue, shape = vacancies.admit(cluster, user, groups, asked.queue, shape)
    if cluster.config.partitions:
        check_open(cluster, choices or (shape,))
    job = Job(
        0,
        user,
        shape,
        cluster.now,
        sys.intern(asked.name),
        queue,
        asked.priority,
        command=lean_command(asked.command),
        program=checked_program(asked.program),
        rules=_checked_rules(asked.rules),
        held=asked.held,
        begin=asked.begin,
        after=tuple(dict.fromkeys(asked.after)),
        after_any=asked.after_any,
        comment=asked.comment,
        labels=_shared(asked.labels),
    )
    if choices:
        job.choices, job.deadline = choices, asked.deadline
        check_deadline(cluster, job)
    if asked.array:
        members, cap = indices.parse(asked.array)
        job.array = Array(members, members, cap)
    if job.after:
        dependencies.check(cluster, job, job.after, known)
    if job.program.warn and shape.time is None and job.deadline is None:
        hint = "Give the job a time limit too."
        raise Invalid("A warning is sent ahead of the time limit.", hint, "warning-without-limit")
    return job


def with_project(cluster: Cluster, asked: Submission) -> Submission:
    """A project's name as the queue stands for that project."""
    if asked.queue in cluster.config.projects and not asked.shape.project:
        return replace(asked, queue="", shape=replace(asked.shape, project=asked.queue))
    return asked


def without_limits(program: Program, names: Sequence[str]) -> Program:
    return replace(program, limits=tuple(each for each in program.limits if each[0] not in names))


def check_open(cluster: Cluster, shapes: Sequence[Shape]) -> None:
    for name in (each.partition for shape in shapes for each in shape.parts or (shape,)):
        if (found := cluster.config.partitions.get(name)) and found.state in ("draining", "closed"):
            hint = "Choose another with --partition."
            raise Refused(
                f"Partition {name} is {found.state}, and takes no jobs.", hint, "partition-closed"
            )


def can_bend(shape: Shape, deadline: float | None) -> bool:
    return deadline is not None or bool(shape.min_time) or "," in shape.partition


def check_deadline(cluster: Cluster, job: Job) -> None:
    if job.latest_start <= max(cluster.now, job.begin or 0):
        hint = "Give it a later deadline, or a shorter time limit."
        raise Refused("This job could not end by its deadline.", hint, "past-deadline")


def accept(cluster: Cluster, job: Job, known: dependencies.Referents) -> None:
    cluster.last_job += 1
    job.id = cluster.last_job
    queueing.register(cluster, job)
    if job.after:
        dependencies.begin(cluster, job, known)
    else:
        queueing.refresh(cluster, job)


def check_image(cluster: Cluster, program: Program) -> None:
    if program.mounts and not program.image:
        raise Invalid("A mount is for a container.", "Give --image too.", "bad-mount")
    if not program.image:
        return
    if not cluster.config.containers.runtime:
        hint = "An operator can set runtime under [containers] in headway.toml."
        raise Refused("This cluster has no container runtime.", hint, "no-container-runtime")
    _within("The number of mounts", len(program.mounts), 0, limits.MOUNTS)
    for text in (program.image, *(path for each in program.mounts for path in each[:2])):
        _check_text(text)
    if program.image.startswith("-"):
        raise Invalid(f"{program.image[:60]!r} is not an image.", code="bad-image")


def check_command(command: Sequence[str], program: Program) -> None:
    if not command and not program.script and program.runs != "nothing":
        raise Invalid("The job has neither a command nor a script.", code="no-command")
    joined = "".join(command)
    _within("The command's length", len(joined) + len(command), 0, limits.COMMAND_BYTES)
    if "\0" in joined:
        raise Invalid("A command cannot contain a NUL character.", code="bad-command")


# These caches also make equal values one object, which a million pending jobs rely on.


@lru_cache(maxsize=1 << 12)
def checked_shape(shape: Shape) -> Shape:
    _within("The number of CPUs", shape.cpus, ALL_CPUS, limits.PROCESSES * 1000)
    for count in (shape.procs, shape.max_procs, shape.procs_per_node):
        _within("The number of processes", count, 1, limits.PROCESSES)
    for count in (shape.nodes, shape.max_nodes):
        _within("The number of nodes", count, 1, limits.HOSTS)
    _within("The time limit, in seconds,", shape.time, 0.001, limits.SECONDS)
    _within("The shortest time limit, in seconds,", shape.min_time, 0.001, limits.SECONDS)
    for need in shape.needs:
        _within(f"The amount of {need.name[:40]}", need.amount, 0, limits.AMOUNT)
    _within("The number of requirements", len(shape.require), 0, limits.REQUIREMENTS)
    _within("The number of amounts", len(shape.needs), 0, limits.REQUIREMENTS)
    _within("The number of parts", len(shape.parts), 0, limits.PARTS)
    _within("The number of kinds of node", len(shape.alike), 0, limits.PARTS)
    for part in shape.parts:
        if part.parts or "," in part.partition + shape.partition:
            raise Invalid("A part of a job has one partition, and no parts.", code="bad-shape")
        checked_shape(part)
    _within("The time that a node must have left", shape.least_stay, 0, limits.SECONDS)
    for text in (
        shape.partition,
        shape.gpu_model,
        shape.project,
        shape.service_class,
        *shape.require,
        *shape.alike,
    ):
        _check_text(text)
    return shape


@lru_cache(maxsize=1 << 12)
def checked_program(program: Program) -> Program:
    for text in (program.directory, program.input, program.output, program.error, program.notify):
        _check_text(text)
    _check_text(program.pack)
    if program.pack and (program.output or program.error or program.streams):
        message = "A pack takes all of a job's output and errors, so they cannot also go elsewhere."
        raise Invalid(message, "Leave out --output and --error.", "bad-output")
    for text in program.interpreter:
        _check_text(text)
    for path in (program.input, program.output, program.error):
        templates.fields_of(path)
    if not program.directory.startswith("/"):
        raise Invalid("The job's directory must be an absolute path.", code="bad-directory")
    _within("The umask", program.umask, 0, 0o777)
    _within("The stop signal", program.stop_signal, 1, 64)
    _within("The grace, in seconds,", program.grace, 0, 600)
    _within("The rank that reads input", program.input_rank, 0, limits.PROCESSES)
    for length in program.terminal or ():
        _within("The terminal's size", length, 0, 65535)
    _within("The number of limits", len(program.limits), 0, 10)
    _within("The number of the interpreter's words", len(program.interpreter), 0, 200)
    for name, *sides in program.limits:
        for side in sides:
            _within(f"The limit on {name}", side, 0, limits.AMOUNT)
    _within("The number of ranks that are placed", len(program.rank_nodes), 0, limits.HOSTS)
    if pinning := program.pinning:
        _within(
            "The length of a list of bindings",
            len(pinning.cpus + pinning.gpus + pinning.domains),
            0,
            4096,
        )
        for numbers in (*pinning.cpus, *pinning.gpus, *pinning.domains):
            _within("The number of things that a rank is bound to", len(numbers), 1, 8192)
            for number in (min(numbers), max(numbers)):
                _within("The number of a CPU, a GPU or a NUMA domain", number, 0, 8191)
    if program.warn:
        _within("The warning signal", program.warn.signal, 1, 64)
        _within("The warning's lead, in seconds,", program.warn.before, 0, limits.SECONDS)
    return program


@lru_cache(maxsize=256)
def _checked_rules(rules: Rules) -> Rules:
    _within("The number of retries", rules.retries, 0, limits.RETRIES)
    for resource, factor in (("memory", rules.grow_memory), ("time", rules.grow_time)):
        _within("The factor of growth", factor, 1, 100)
        retried = rules.retries or (resource == "time" and rules.requeue_on_timeout)
        if factor > 1 and not (retried or resource in rules.auto):
            message = f"A job's {resource} grows only for a retry, and this one has none."
            raise Invalid(message, "Give --retries too.", "bad-option")
    return replace(rules, unjudged=False) if rules.unjudged else rules


@lru_cache(maxsize=256)
def _shared(labels: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    return labels


def _check_text(text: str) -> None:
    if len(text) > limits.TEXT_LENGTH:
        _within(f"The length of {text[:20]!r}...", len(text), 0, limits.TEXT_LENGTH)
    if "\0" in text:
        raise Invalid(f"{text[:40]!r} contains a NUL character.", code="bad-text")


def _within(what: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise Invalid(
            f"{what} is {value:,}, but must be from {low:,} to {high:,}.", code="out-of-range"
        )
