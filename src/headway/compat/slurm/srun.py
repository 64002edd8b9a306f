"""srun: run tasks as a step of the enclosing job, or of a job that is made for them."""

from __future__ import annotations

import errno
import os
import signal
import stat
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from headway.client import payloads
from headway.client.attach.attachment import Attachment, terminal_size
from headway.client.fields import of_view
from headway.client.wire import Connection
from headway.compat import inheritance
from headway.compat.entry import connect
from headway.compat.options import Given, Table
from headway.compat.slurm import CANNOT_RUN, CLUSTER, KILL_WAIT, command, values
from headway.compat.slurm.command import NO_SUCH_JOB, Failure, say
from headway.compat.slurm.requests import (
    binding,
    environment,
    job_options,
    shapes,
    step_shapes,
    submitting,
)
from headway.compat.slurm.requests.allocation import Allocation, patience_of
from headway.model import templates
from headway.model.errors import Invalid, NotFound, Refused
from headway.model.text import restored

if TYPE_CHECKING:
    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import JobView, StepView


TABLE = Table("srun", "[OPTION...] COMMAND [ARGUMENT...]", job_options.for_srun())
complain = command.complainer("srun", "srun: error: Unable to allocate resources: ", 255)

_OF_STEPS = job_options.variables(
    "SLURM_",
    "chdir=WORKING_DIR distribution error=STDERRMODE exact export=EXPORT_ENV immediate "
    "input=STDINMODE kill-on-bad-exit=KILL_BAD_EXIT label=LABELIO mpi=MPI_TYPE open-mode "
    "output=STDOUTMODE overcommit overlap cpu-bind gpu-bind hint threads-per-core",
) | job_options.variables("SRUN_", "cpus-per-task export=EXPORT_ENV")
# Inside a job most of these describe the job, and a step that took them would take all of it.
_OF_NEW_JOBS = job_options.variables(
    "SLURM_",
    f"{job_options.OF_ANY_JOB} dependency job-name nodes=NNODES nodes=JOB_NUM_NODES ntasks=NPROCS "
    "ntasks ntasks-per-gpu ntasks-per-node",
)
_ONLY_FOR_JOBS = (
    "account begin constraint deadline dependency hold licenses nice priority reservation signal"
)


def main(argv: list[str]) -> int:
    inheritance.forget_outer_binding()
    given = command.parse(TABLE, argv, _OF_STEPS, mixed=False)
    if given.get("mpi") == "list":
        print("MPI plugin types are...\n\tnone\n\tpmi2")
        return 0
    if not given.operands:
        raise Failure("srun: fatal: No command given to execute.", bare=True)
    submitting.refuse_components(given.operands[:-1])
    connection = connect("srun")
    enclosing = _enclosing_job()
    if reference := given.get("jobid", enclosing):
        return _in_job(connection, given, reference, inherits=reference == enclosing)
    if "SLURM_JOB_ID" not in os.environ:
        given = given.over(command.from_environment(TABLE, _OF_NEW_JOBS))
    allocation = Allocation(TABLE, given, connection, os.path.basename(given.operands[0]))
    if "test-only" in given:
        allocation.submitter.rehearse()
        return 0
    with allocation.held() as job:
        variables = inheritance.inherited() | allocation.variables(job)
        shape = step_shapes.whole_job(given, job)
        allocation.exit_code = _run(connection, given, job, shape, variables)
    return allocation.exit_code


def _enclosing_job() -> str:
    """Not that of a real Slurm, within which this cluster may run."""
    if os.environ.get("SLURM_CLUSTER_NAME", CLUSTER) != CLUSTER:
        return ""
    return os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID", "")


def _in_job(connection: Connection, given: Given, reference: str, inherits: bool) -> int:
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
    for key in _ONLY_FOR_JOBS.split():
        if key in given:
            TABLE.warn(f"--{key} has no effect on a step of job {job['id']}.")
    shape = step_shapes.inside(TABLE, given, job, inherits)
    if "test-only" in given:
        raise Failure("--test-only is for new jobs, and this would be a step.")
    variables = inheritance.for_a_step() if inherits else inheritance.inherited()
    return _run(connection, given, job, shape, variables)


def _run(
    connection: Connection,
    given: Given,
    job: JobView,
    shape: drafts.Shape,
    variables: dict[str, str],
) -> int:
    if shape["procs"] > 1:
        _check_for_several_tasks(given)
    words = given.operands
    if "multi-prog" in given:
        from headway.compat.slurm.requests import multi_prog

        words = multi_prog.command_for(words[0], words[1:], shape["procs"])
    program = _program(given, job)
    labelled = _take_labelled_files(given, program)
    (main_node,) = connection.ask("nodes", names=job["nodes"][:1])["nodes"]
    chosen = environment.exported(given.get("export"), variables)
    texts = {
        "variables": environment.of_step(given, program["umask"], main_node["address"], chosen),
        "end_notices": environment.notices("STEP {own_id}.{step}"),
    }
    attachment = _attachment(
        connection, given, job, lambda step: _write_to(labelled, program, job, step)
    )
    try:
        step = attachment.run_step(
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
    for node in attachment.incomplete:
        say(f"srun: error: {node}: some of its output was lost")
    return _report(step, words[0])


def _check_for_several_tasks(given: Given) -> None:
    if given.get("mpi").startswith("pmix"):
        raise values.unsupported("--mpi=pmix", "Only PMI-1 is served: start Open MPI with mpirun.")
    if given.get("wait", "0").strip("0"):
        raise values.unsupported("--wait", "Use --kill-on-bad-exit, or give the step a --time.")


def _program(given: Given, job: JobView) -> drafts.Program:
    program: drafts.Program = {
        "directory": payloads.working_directory(given.get("chdir") or None),
        "environment": "environment",
        "templates": "templates",
        "streams": True,
        "append": environment.appends(given),
        "umask": payloads.current_umask(),
        "grace": KILL_WAIT,
        "fail_together": given.get("kill-on-bad-exit", "0") != "0",
        "cyclic": environment.is_cyclic(given),
        "limits": binding.passed_limits(given),
        **binding.of(given, job["record"]["program"]["binding"]),
    }
    for stream in environment.STREAMS:
        pattern = given.get(stream, given.get("output") if stream == "error" else "")
        if stream == "input" and values.is_number(pattern):
            program["input_rank"] = int(pattern)
        elif values.is_number(pattern):
            raise Failure(f"--{stream} cannot choose a task. For a file, write ./{pattern}.")
        elif pattern.lower() not in ("", "all", "-"):
            pattern = os.devnull if pattern.lower() == "none" else pattern
            program[stream] = environment.path_template(pattern, job["index"] is not None, True)
    if "pty" in given and os.isatty(0):
        program |= {"terminal": terminal_size(), "input_rank": 0}
    elif "pty" in given:
        TABLE.warn("--pty has no effect, as standard input is not a terminal.")
    return program


def _take_labelled_files(given: Given, program: drafts.Program) -> dict[int, str]:
    """Labels are added here and not on the nodes, so we write those files, by descriptor."""
    taken = {}
    for stream in environment.STREAMS if "label" in given else ():
        if not (descriptor := environment.STREAMS.index(stream)) or stream not in program:
            continue
        if templates.fields_of(program[stream]) & {"rank", "node", "node_index"}:
            raise values.unsupported(f"--label with an --{stream} for each task", "Leave it out.")
        taken[descriptor], program[stream] = program[stream], ""
    return taken


def _write_to(files: dict[int, str], program: drafts.Program, job: JobView, step: StepView) -> None:
    fields = of_view(job, step["step"])
    for descriptor, template in files.items():
        path = restored(os.path.join(program["directory"], templates.fill(template, fields)))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), descriptor)
        found, when = (
            os.fstat(descriptor),
            templates.emptied(template, job["index"] is not None, True),
        )
        is_stale = when == "if-older" and found.st_mtime < (job["started_at"] or 0) - 0.02
        keeps = program["append"] or job["attempt"] > 1 or not stat.S_ISREG(found.st_mode)
        if (when == "always" or is_stale) and not keeps:
            os.ftruncate(descriptor, 0)


def _attachment(
    connection: Connection, given: Given, job: JobView, prepare: Callable[[StepView], None]
) -> Attachment:
    news: list[str] = []
    limit = time.monotonic() + patience_of(given)

    def give_up(*_: object) -> None:
        raise step_shapes.cannot_create(job, "Requested nodes are busy")

    def on_waiting(view: object) -> None:
        if "immediate" in given:
            signal.signal(signal.SIGALRM, give_up)
            signal.setitimer(signal.ITIMER_REAL, max(0.001, limit - time.monotonic()))
        elif "quiet" not in given:
            news.append(f"srun: Step created for job {job['id']}")
            busy = "step creation temporarily disabled, retrying (Requested nodes are busy)"
            say(f"srun: Job {job['id']} {busy}")

    def on_started(view: StepView) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for line in news:
            say(line)
        prepare(view)

    label = "label" in given
    return Attachment(
        connection, label=label, relay=True, on_waiting=on_waiting, on_started=on_started
    )


def _shortage(error: Refused, job: JobView, shape: drafts.Shape) -> str:
    if error.code != "step-never-fits":
        return command.words_for(error.code, error.message)
    names = {need["name"] for need in shape["needs"] if need["amount"]}
    if shape["procs"] * max(1, shape["cpus"]) > job["cpus"] or not names:
        return "More processors requested than permitted"
    if "gpus" in names:
        return command.words_for("bad-gres", "")
    return "Memory required by task is not available"


def _report(step: StepView, program: str) -> int:
    """Say how the first task to fail ended, and return the exit code."""
    code, message = step["highest_code"], step["message"]
    if step["cause"] == "launch" and code in CANNOT_RUN:
        code = errno.ENOENT if code == 127 else errno.EACCES
        say(f"slurmstepd: error: execve(): {program}: {os.strerror(code)}")
    elif step["cause"] == "launch":
        say(f"srun: error: {message}")
    if step["state"] == "completed":
        return 0
    rank = step["failed_rank"]
    task = f"{step['failed_node'] or step['nodes'][0]}: task {rank or 0}"
    if step["state"] == "out_of_memory":
        say(f"srun: error: {task}: Out Of Memory")
        return 1
    if step["cause"] not in ("exit", "signal", "launch"):
        say(f"srun: Job step aborted: {message}")
    if step["signal"]:
        say(f"srun: error: {task}: {signal.strsignal(step['signal'])}")
    elif code and step["cause"] in ("exit", "launch"):
        its_code = code if rank is None else step["exit_code"]
        say(f"srun: error: {task}: Exited with exit code {its_code}")
    return int(code or step["state"] != "cancelled")
