"""What runs around a step's command: prologs and epilogs, and the copy that --bcast makes."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess

from headway.compat.options import Given
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.requests import binding

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.client.wire import Connection

_TASK_PROLOG = """said=$({0}) ||
{{ echo "slurmstepd: error: TaskProlog failed status=$?" >&2; exit 1; }}
while IFS= read -r line; do case $line in
"export "*) export "${{line#export }}";;
"unset "*) unset "${{line#unset }}";;
"print "*) printf '%s\\n' "${{line#print }}";;
esac; done <<END
$said
END
"""
_REPORT = (
    'echo "cpu-bind=MASK - $SLURMD_NODENAME, task $SLURM_PROCID $SLURM_LOCALID [$$]: '
    'mask $SLURM_CPU_BIND_MASK set" >&2\n'
)
_OPEN_MPI = b"\0libmpi.so.40\0"  # among the libraries that a program needs


def _named(given: Given, key: str) -> str:
    return "" if given.get(key).lower() == "none" else given.get(key)


def tells_binding(given: Given) -> bool:
    return not binding.split(given.get("cpu-bind"))[0].isdisjoint(("v", "verbose"))


def _located(given: Given, name: str) -> str:
    """A program that is not on PATH may be in the working directory."""
    if "/" in name or shutil.which(name):
        return name
    return f"./{name}" if shutil.which(os.path.join(given.get("chdir") or ".", name)) else name


def around_each_task(given: Given, words: list[str]) -> list[str]:
    words = [_located(given, words[0]), *words[1:]]
    before, after = (_named(given, key) for key in ("task-prolog", "task-epilog"))
    script = _REPORT * tells_binding(given) + (before and _TASK_PROLOG.format(shlex.quote(before)))
    if not (script or after):
        return words
    script += (
        f'"$@"; code=$?; {shlex.quote(after)} >/dev/null; exit $code' if after else 'exec "$@"'
    )
    return ["/bin/sh", "-c", script, "srun", *words]


def run_here(given: Given, key: str, variables: dict[str, str]) -> None:
    """The --prolog or --epilog, which gets the step's command as its arguments."""
    if program := _named(given, key):
        try:
            subprocess.run([program, *given.operands], env=variables, stdin=subprocess.DEVNULL)
        except OSError as error:
            say(f"srun: error: cannot run the {key} {program}: {error.strerror}")


def broadcast(connection: Connection, given: Given, job: int, directory: str) -> list[str]:
    """Copy the program to the job's nodes. Gives the command that runs the copy."""
    from headway.client.attach.onlooker import Running

    name, *arguments = given.operands
    if not (source := shutil.which(name) or shutil.which(f"./{name}")):
        raise Failure(f"Can't open `{name}`: No such file or directory")
    path = os.path.join(directory, given["bcast"])
    if path.endswith("/"):
        path += f"slurm_bcast_{job}.{os.getpid()}"
    Running(connection, connection.ask("show", job=str(job), raw=True)).copy(source, path, True)
    return [path, *arguments]


def needs_pmix(given: Given) -> bool:
    """By --mpi, or else if the program is linked with Open MPI, which knows no other way."""
    if kind := given.get("mpi").lower():
        if kind not in ("none", "pmi2", "openmpi") and not kind.startswith("pmix"):
            raise Failure(f"Invalid MPI type '{kind[:40]}', --mpi=list for acceptable types")
        return kind.startswith("pmix")
    name = _located(given, given.operands[0])
    if not (path := shutil.which(os.path.join(given.get("chdir"), name) if "/" in name else name)):
        return False
    try:
        with open(path, "rb") as file:
            start = file.read(1 << 20)
    except OSError:
        return False
    return start.startswith(b"\x7fELF") and _OPEN_MPI in start
