"""sbatch: submit a script."""

from __future__ import annotations

import os
from itertools import zip_longest

from headway.client import payloads
from headway.compat import inheritance, login
from headway.compat.entry import connect
from headway.compat.options import Given, Table
from headway.compat.slurm import CLUSTER, command, values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.requests import (
    binding,
    components,
    directives,
    environment,
    hardware,
    job_options,
    shapes,
    spellings,
    submitting,
)
from headway.model import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.client.wire import Connection
    from headway.protocol.typed import drafts

TABLE = Table(
    "sbatch",
    "[OPTIONS...] [ : [OPTIONS...]] script [args...]",
    job_options.for_sbatch(),
    sections=job_options.SECTIONS,
)
complain = command.with_exit_codes(
    command.complainer("sbatch", "sbatch: error: Batch job submission failed: ", 255)
)

_VARIABLES = {"SLURM_CLUSTERS": "--clusters", "SLURM_HINT": "--hint"} | job_options.variables(
    "SBATCH_",
    f"{job_options.OF_ANY_JOB} array=ARRAY_INX batch distribution error export ignore-pbs input "
    "job-name no-requeue open-mode output requeue wait",
)


def prepared(
    argv: list[str], read: bytes | None = None
) -> tuple[Given, Connection, drafts.Submission, dict[str, bytes]]:
    """The options from all sources, and the job with its blobs. The script may have been `read`."""
    given = command.parse(TABLE, argv, mixed=False)
    typed = components.parsed(TABLE, given)
    whole = Given((pair for each in typed for pair in each.pairs), typed[0].operands)
    script, name = (read, os.path.basename(whole.operands[0])) if read else _script(whole)
    inherited = command.from_environment(TABLE, _VARIABLES)
    written = [Given()]
    if not any("wrap" in each for each in typed):
        ignores = "ignore-pbs" in given.over(inherited)
        written = components.split(directives.read(TABLE, script, name, ignores))
    for source in (*typed, inherited, *written):
        shapes.check_memory_options(source)
    sources = zip_longest(typed, written, fillvalue=Given())
    merged = [own.over(inherited).over(lines) for own, lines in sources]
    command.check_cluster(merged[0])
    submitting.tell_options(TABLE, merged[0])
    connection = connect("sbatch")
    given, *others = (hardware.settled(connection, spellings.plain(each)) for each in merged)
    return given, connection, *_submission(given, others, script, name)


def main(argv: list[str]) -> int:
    given, connection, job_draft, blobs = prepared(argv)
    submitter = submitting.Submitter(TABLE, given, connection, job_draft, blobs)
    if "test-only" in given:
        submitter.rehearse()
        return 0
    job = submitter.submit()
    if "quiet" not in given:
        lead, link = ("", ";") if "parsable" in given else ("Submitted batch job ", " on cluster ")
        print(f"{lead}{job}{link + CLUSTER if 'clusters' in given else ''}", flush=True)
    return _wait(connection, job) if "wait" in given else 0


def _script(given: Given) -> tuple[bytes, str]:
    """Its text, and the job's default name."""
    if "wrap" in given:
        if given.operands:
            raise Failure("Script arguments not permitted with --wrap option")
        return b"#!/bin/sh\n" + os.fsencode(given["wrap"]) + b"\n", "wrap"
    path = given.operands[0] if given.operands else ""
    try:
        with open(path or 0, "rb") as file:
            script = file.read(limits.SCRIPT_BYTES + 1)
    except OSError as error:
        raise Failure(f"Unable to open file {path}: {error.strerror}") from None
    if not script.strip():
        raise Failure("Batch script is empty!")
    script = payloads.tidy_script(script, path or "on standard input")
    if not script.startswith(b"#!"):
        raise Failure(
            "This does not look like a batch script.  The first line must start with #! "
            "followed by the path to an interpreter. For instance: #!/bin/sh"
        )
    return script, os.path.basename(path) or "sbatch"


def _submission(
    given: Given, others: list[Given], script: bytes, name: str
) -> tuple[drafts.Submission, dict[str, bytes]]:
    array = given.get("array").removesuffix("%0").replace("[", "").replace("]", "")
    if array and others:
        raise Failure("A heterogeneous job cannot be an array.")
    here, in_array = payloads.working_directory(), bool(array)
    default_output = "slurm-{id}_{index}{unique}.out" if in_array else "slurm-{own_id}{unique}.out"
    exported, interpreter = _exported(given), login.interpreter_for(script)
    if "get-user-env" in given:
        has_path = exported.get("PATH") not in (None, environment.SYSTEM_PATH)
        interpreter = login.with_login_variables(interpreter, has_path)
    program: drafts.Program = {
        "directory": payloads.working_directory(given.get("chdir") or None),
        "runs": "once",
        "interpreter": interpreter,
        "limits": binding.passed_limits(given),
        "script": "script",
        "environment": "environment",
        "templates": "templates",
        "append": environment.appends(given),
        "umask": payloads.current_umask(),
    }
    for stream in environment.STREAMS:
        pattern = given.get(stream)
        pattern = os.devnull if pattern.lower() == "none" else pattern
        program[stream] = environment.path_template(pattern, in_array, in_step=False)
    program["output"] = program["output"] or default_output
    job = submitting.describe(TABLE, given, name, program, others)
    job["command"], job["array"] = given.operands[1:], array
    job["rules"] = {
        "rerun": given.last_of("requeue", "no-requeue") != "no-requeue",
        "outlives_nodes": submitting.outlives_nodes(given),
        "outwait_dependencies": not _kills_on_invalid_dependency(given),
    }
    if given.operands:
        job["labels"].append(("script", os.path.join(here, given.operands[0])))
    variables = environment.of_job(given, here, others) | environment.of_batch(given, array)
    # Knowing its own id costs a process a fork, which an array of short tasks would feel.
    with_pid = not in_array or b"SLURM_TASK_PID" in script
    templates = environment.templates(variables, "JOB {own_id}", with_pid)
    return job, {
        "script": script,
        "environment": payloads.pack_environment(exported),
        "templates": payloads.pack_templates(templates),
    }


def _kills_on_invalid_dependency(given: Given) -> bool:
    answer = given.get("kill-on-invalid-dep", "no")
    if answer.lower() not in ("yes", "no"):
        raise values.invalid("--kill-on-invalid-dep", answer, "Write yes or no.")
    return answer.lower() == "yes"


def _exported(given: Given) -> dict[str, str]:
    if not (path := given.get("export-file")):
        return environment.exported(given.get("export"), inheritance.inherited())
    with open(int(path) if values.is_number(path) else path, "rb") as file:
        entries = os.fsdecode(file.read(limits.ENVIRONMENT_BYTES + 1)).split("\0")
    saved = {name: value for name, _, value in (each.partition("=") for each in entries) if name}
    return environment.exported(given.get("export", "NONE"), inheritance.inherited()) | saved


def _wait(connection: Connection, job: int) -> int:
    """The highest exit code of the job or its tasks; 1 for any other way to fail."""
    connection.patience = float("inf")
    state = "pending"
    while state in ("pending", "running", "suspended"):
        state = connection.ask("wait", jobs=[str(job)])["jobs"][0]["state"]
    if state == "completed":
        return 0
    views = connection.pages(select={"ids": [str(job)]}, tasks=True)
    return max([1, *(view["exit_code"] or 0 for view in views if not view["signal"])])
