"""`submit` of a script that was written for sbatch or qsub: their lines, under its own options."""

from __future__ import annotations

from typing import Any

from headway.cli import output
from headway.client import directives, payloads
from headway.client.spec import Caller, JobSpec
from headway.client.wire import Connection
from headway.model.errors import Invalid


def _laid_over(spec: JobSpec, base: Any, sent: dict[str, bytes]) -> tuple[Any, dict[str, bytes]]:
    blobs, program = payloads.Blobs(), base["program"]
    if spec._variables:
        added = payloads.pack_environment(spec._variables)
        sent[program["environment"]] += b"\0" + added
    for key in ("script", "environment", "templates"):
        program[key] = (program.get(key) and blobs.key(sent[program[key]])) or ""
    # The command line may have secrets in it.
    base["labels"] = [each for each in base["labels"] if each[0] not in (".line", "script")]
    base["labels"] += spec._job["labels"]
    return spec._laid_over(base, Caller(), blobs), blobs.by_key()


def submit(
    connection: Connection, spec: JobSpec, marks: set[bytes], words: list[str], dry: bool
) -> Any:
    """The job's id, or for a dry run its explanation."""
    if marks >= {b"#SBATCH", b"#$"}:
        output.tell("The script has #SBATCH lines, so its #$ lines have no effect.")
    connection.start_if_personal()
    if min(marks, key=directives.FOREIGN_MARKS.index) == b"#$":
        from headway.compat.gridengine import qsub
        from headway.compat.gridengine.requests.request import Request
        from headway.compat.gridengine.requests.submission import Submission
        from headway.compat.gridengine.site import Site

        made = Submission(request := Request(qsub.TABLE, words), Site(connection))
        _refuse("qsub", [f"-{key}" for key in ("sync", "now") if request.says(key)])
        job, blobs = _laid_over(spec, made.job, made.blobs)
        if dry or made.is_only_a_question():
            return connection.ask("dry-run", job=job, blobs=blobs)
        return connection.ask("submit", jobs=[job], blobs=blobs)["ids"][0]

    from headway.compat.slurm import sbatch
    from headway.compat.slurm.requests.submitting import Submitter

    given, _, base, sent = sbatch.prepared([*_for_sbatch(spec), *words], spec._script)
    _refuse("sbatch", ["--wait"] if "wait" in given else [])
    submitter = Submitter(sbatch.TABLE, given, connection, *_laid_over(spec, base, sent))
    return submitter.plan() if dry or "test-only" in given else submitter.submit()


def _refuse(command: str, flags: list[str]) -> None:
    for flag in flags:
        message = f"The script asks for {flag}, but `headway submit` does not wait."
        raise Invalid(message, f"Use {command}, or remove that option.", "bad-directive")


def _for_sbatch(spec: JobSpec) -> list[str]:
    """Those of its own options that the job's SLURM_ variables must tell of."""
    job: Any = spec._job
    shape = job["shape"]
    values = {
        "array": job.get("array"),
        "cpus-per-task": shape.get("cpus", 0) > 0 and shape["cpus"],
        "ntasks": shape.get("procs"),
        "nodes": shape.get("nodes"),
        "partition": shape.get("partition"),
        "reservation": shape.get("reservation"),
    }
    return [f"--{flag}={value}" for flag, value in values.items() if value]
