"""srun: run tasks as a step of the enclosing job, or of a job that is made for them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from headway.client import payloads
from headway.client.attach.attachment import terminal_size
from headway.client.fields import of_view
from headway.client.wire import Connection
from headway.compat import inheritance
from headway.compat.entry import connect
from headway.compat.options import Given, Table
from headway.compat.slurm import CLUSTER, KILL_WAIT, command, values
from headway.compat.slurm.command import NO_SUCH_JOB, Failure, say
from headway.compat.slurm.launching import groups, pyxis, wrapping
from headway.compat.slurm.launching.output import Routes
from headway.compat.slurm.launching.tasks import Tasks
from headway.compat.slurm.requests import (
    binding,
    components,
    distribution,
    environment,
    hardware,
    job_options,
    shapes,
    spellings,
    step_shapes,
    submitting,
)
from headway.compat.slurm.requests.allocation import Allocation
from headway.model.errors import Invalid, NotFound, Refused

if TYPE_CHECKING:
    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import JobView

    Plan = tuple[drafts.Shape, list[str], list[str]]  # with the node of each task, and the command


TABLE = Table(
    "srun",
    "[OPTIONS...] executable [args...] [ : [OPTIONS...] executable [args...]]",
    job_options.for_srun(),
    sections=job_options.SECTIONS,
)
complain = command.with_exit_codes(
    command.complainer("srun", "srun: error: Unable to allocate resources: ", 255)
)

_OF_STEPS = job_options.variables(
    "SLURM_",
    "chdir=WORKING_DIR chdir=REMOTE_CWD distribution error=STDERRMODE exact export=EXPORT_ENV "
    "immediate input=STDINMODE kill-on-bad-exit=KILL_BAD_EXIT label=LABELIO mpi=MPI_TYPE open-mode "
    "output=STDOUTMODE overcommit overlap cpu-bind gpu-bind mem-bind hint threads-per-core bcast "
    "wait disable-status unbuffered=UNBUFFEREDIO prolog epilog task-prolog task-epilog "
    "verbose=DEBUG",
) | job_options.variables("SRUN_", "cpus-per-task export=EXPORT_ENV input output error")
# Inside a job most of these describe the job, and a step that took them would take all of it.
_OF_NEW_JOBS = job_options.variables(
    "SLURM_",
    f"{job_options.OF_ANY_JOB} dependency job-name nodes=NNODES nodes=JOB_NUM_NODES ntasks=NPROCS "
    "ntasks ntasks-per-gpu ntasks-per-node ntasks-per-core ntasks-per-socket cpus-per-task",
)
_ONLY_FOR_JOBS = (
    "account contiguous deadline licenses mail-type nice prefer priority reservation signal tmp"
)
_DELAYS = ("begin", "dependency", "hold")


def main(argv: list[str]) -> int:
    inheritance.forget_outer_binding()
    given = command.parse(TABLE, argv, _OF_STEPS, mixed=False)
    if given.get("mpi") == "list":
        print("MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix")
        return 0
    given, *others = components.parsed(TABLE, given, with_commands=True)
    if not given.operands:
        raise Failure("srun: fatal: No command given to execute.", bare=True)
    others = [spellings.plain(each) for each in others]
    enclosing = _enclosing_job()
    reference = given.get("jobid", enclosing)
    if not reference and "SLURM_JOB_ID" not in os.environ:
        usual = command.from_environment(TABLE, _OF_NEW_JOBS)
        given = given.over(Given(pair for pair in usual.pairs if pair not in given.pairs))
    submitting.tell_options(TABLE, given)
    connection = connect("srun")
    given = hardware.settled(connection, spellings.plain(given))
    if reference and "test-only" not in given:
        return _in_job(connection, given, others, reference, inherits=reference == enclosing)
    if "relative" in given:
        raise Failure(
            "srun: fatal: --relative option invalid for job allocation request", bare=True
        )
    allocation = Allocation(TABLE, given, connection, os.path.basename(given.operands[0]), others)
    if "test-only" in given:
        allocation.submitter.rehearse()
        return 0
    with allocation.held() as job:
        variables = inheritance.inherited() | allocation.variables(job)
        if others:
            plan = groups.plan(TABLE, [given, *others], job)
        else:
            plan = _plain(given, job, step_shapes.whole_job(given, job))
        allocation.exit_code = _run(connection, given, job, plan, variables)
    return allocation.exit_code


def _enclosing_job() -> str:
    """Not that of a real Slurm, within which this cluster may run."""
    if os.environ.get("SLURM_CLUSTER_NAME", CLUSTER) != CLUSTER:
        return ""
    return os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID", "")


def _constrained(connection: Connection, given: Given, job: JobView) -> Given:
    """Those of the job's nodes that lack the features of --constraint are excluded."""
    if not (wanted := shapes.requirements(given.get("constraint"))):
        return given
    suitable = set(connection.ask("suits", require=wanted)["nodes"])
    if not (lacking := [name for name in job["nodes"] if name not in suitable]):
        return given
    excluded = ",".join([*lacking, *shapes.hosts(given.get("exclude"))])
    return Given([*given.pairs, ("exclude", excluded)], given.operands)


def _plain(given: Given, job: JobView, shape: drafts.Shape) -> Plan:
    return shape, step_shapes.rank_nodes(given, job, shape), given.operands


def _in_job(
    connection: Connection, given: Given, others: list[Given], reference: str, inherits: bool
) -> int:
    if inherits and "immediate" not in given:
        connection.outwait()
    try:
        found = connection.ask("wait", jobs=[reference], patience=0, raw=True)["jobs"]
    except (Invalid, NotFound):
        found = []
    if found and found[0]["ended_at"]:
        raise Failure(f"Slurm job {reference} has expired. Check SLURM_JOB_ID.")
    if not found or found[0]["state"] not in ("running", "suspended") or "array" in found[0]:
        why = "Job is pending execution" if found and "array" not in found[0] else NO_SUCH_JOB
        raise Failure(f"Unable to confirm allocation for job {reference}: {why}")
    job = found[0]
    shapes.check_memory_options(given)
    if key := given.last_of(*_DELAYS):
        raise values.unsupported(f"--{key} on a step", "It would start at once. Use sbatch.")
    given, *others = (_constrained(connection, each, job) for each in (given, *others))
    for key in _ONLY_FOR_JOBS.split():
        if key in given:
            TABLE.warn(f"--{key} has no effect on a step of job {job['id']}.")
    if others or "het-group" in given or components.is_heterogeneous(job):
        plan = groups.plan(TABLE, [given, *others], job)
    else:
        plan = _plain(given, job, step_shapes.inside(TABLE, given, job, inherits))
    variables = inheritance.for_a_step() if inherits else inheritance.inherited()
    return _run(connection, given, job, plan, variables)


def _run(
    connection: Connection,
    given: Given,
    job: JobView,
    plan: Plan,
    variables: dict[str, str],
) -> int:
    shape, rank_nodes, words = plan
    if "verbose" in given:
        fields = of_view(job)
        where = f"nodes({len(job['nodes'])}):`{fields['job_node_list']}'"
        groups = str(fields["job_cpus_by_node"]).split(",")
        counts = ",".join(each if "(" in each else f"{each}(x1)" for each in groups)
        say(f"srun: jobid {job['id']}: {where}, cpu counts: {counts}")
    program = _program(given, job) | {"rank_nodes": rank_nodes}
    tasks = Tasks(connection, given, job, Routes(given, job, program))
    if program.get("terminal"):
        program["input_rank"] = 0
    words = _command(connection, Given(given.pairs, words), job, shape, program)
    (main_node,) = connection.ask("nodes", names=job["nodes"][:1])["nodes"]
    chosen = environment.exported(given.get("export"), variables)
    own = environment.of_step(given, program["umask"], main_node["address"], chosen)
    if size := program.get("terminal"):
        own |= {"SLURM_PTY_WIN_ROW": str(size[0]), "SLURM_PTY_WIN_COL": str(size[1])}
    if wrapping.tells_binding(given):
        own["SLURM_CPU_BIND_MASK"] = "{cpu_mask}"
    texts = environment.templates(own, "STEP {own_id}.{step}")
    wrapping.run_here(given, "prolog", variables)
    try:
        step = tasks.run_step(
            str(job["id"]),
            name=given.get("job-name") or os.path.basename(given.operands[0]),
            command=words,
            shape=shape,
            program=program,
            overlap="overlap" in given,
            overcommit="overcommit" in given,
            blobs={
                "environment": payloads.pack_environment(chosen),
                "templates": payloads.pack_templates(texts),
            },
        )
    except Refused as error:
        say(f"srun: error: {error}")
        raise step_shapes.cannot_create(job, _shortage(error, job, shape)) from None
    for node in tasks.incomplete:
        say(f"srun: error: {node}: some of its output was lost")
    code = tasks.report(step)
    wrapping.run_here(given, "epilog", variables)
    return code


def _command(
    connection: Connection, given: Given, job: JobView, shape: drafts.Shape, program: drafts.Program
) -> list[str]:
    words = given.operands
    if "multi-prog" in given:
        from headway.compat.slurm.launching import multi_prog

        words = multi_prog.command_for(words[0], words[1:], shape["procs"])
    elif "bcast" in given:
        words = wrapping.broadcast(connection, given, job["id"], program["directory"])
    return wrapping.around_each_task(given, words)


def _program(given: Given, job: JobView) -> drafts.Program:
    program: drafts.Program = {
        "directory": payloads.working_directory(given.get("chdir") or None),
        "environment": "environment",
        "templates": "templates",
        "streams": True,
        "reports_exits": True,
        "unbuffered": "unbuffered" in given,
        "append": environment.appends(given),
        "umask": _umask(),
        "grace": KILL_WAIT,
        "fail_together": given.get("kill-on-bad-exit", "0") != "0",
        "cyclic": distribution.method(given) == "cyclic",
        "limits": binding.passed_limits(given),
        "pmix": wrapping.needs_pmix(given),
        **binding.of(given, job["record"]["program"]["binding"]),
        **pyxis.container(given),
    }
    if "pty" in given and os.isatty(0):
        program["terminal"] = terminal_size()
    elif "pty" in given:
        TABLE.warn("--pty has no effect, as standard input is not a terminal.")
    return program


def _umask() -> int:
    """SLURM_UMASK counts unless it only describes the step in which this runs."""
    text = inheritance.inherited().get("SLURM_UMASK", "")
    if text and (len(text) > 4 or text.strip("01234567")):
        raise Failure(f"SLURM_UMASK must be an octal number, not {text[:20]!r}.")
    return int(text, 8) & 0o777 if text else payloads.current_umask()


def _shortage(error: Refused, job: JobView, shape: drafts.Shape) -> str:
    if error.code != "step-never-fits":
        return command.words_for(error.code, error.message)
    names = {need["name"] for need in shape["needs"] if need["amount"]}
    if shape["procs"] * max(1, shape["cpus"]) > job["cpus"] or not names:
        return "More processors requested than permitted"
    if "gpus" in names:
        return command.words_for("bad-gres", "")
    return "Memory required by task is not available"
