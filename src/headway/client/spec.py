"""A job as a user describes it, and the submission that this makes."""

from __future__ import annotations

import os

from headway.client import directives, job_options, payloads
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from headway.client.sweeps.sweep import Sweep
    from headway.protocol.typed.drafts import Program, Submission

    Word = str | os.PathLike[str] | int | float

_OF_ARRAYS = "headway-{id}_{index}{unique}.out"
_LAYOUT = {"procs", "max_procs", "nodes", "max_nodes", "procs_per_node", "spread"}


class JobSpec:
    """A command, or a `script` and its arguments, with the options of `headway submit`.

    The values are read at once, so a mistake is raised here. The caller's directory and environment
    are taken when the job is submitted.
    """

    def __init__(
        self,
        command: Sequence[Word] = (),
        *,
        script: str | os.PathLike[str] | None = None,
        **given: Any,
    ) -> None:
        if isinstance(command, str | bytes):
            hint = 'Give a list of words, such as ["sh", "-c", "a | b"].'
            raise Invalid("A command is not one string.", hint, "bad-command")
        if not command and script is None:
            raise Invalid("A job needs a command or a script.", code="no-command")
        self._script = None if script is None else payloads.read_script(os.fspath(script))
        words = [str(word) for word in command]
        if script is None and not words[0].strip():
            raise Invalid(
                "The command's first word is empty, so it names no program.", code="no-command"
            )
        if self._script and directives.MARK in self._script:
            given = directives.under(given, directives.read(self._script, str(script)))
        self._sweep = _sweep(words, given)
        self._given = given = self._sweep.given if self._sweep else given
        job: Any = {"command": words, "shape": {}}
        job["program"] = {} if script is None else {"runs": "once"}
        if script is not None:
            job["labels"] = [("script", payloads.working_directory(script))]
        job_options.fill(job, job_options.OF_JOBS, given)
        if not job.get("name", "").strip():
            job["name"] = os.path.basename(script or words[0]) or words[0]
        self._variables: dict[str, str] = job.pop("variables", {})
        self._job: Submission = job

    def _submission(self, caller: Caller, blobs: payloads.Blobs, attached: bool) -> Submission:
        job = self._job
        program: Program = {"umask": caller.umask, **job["program"]}
        program["directory"] = caller.directory(program.get("directory"))
        program["environment"] = blobs.key(caller.environment(self._variables))
        if self._script is not None:
            directives.check_native(self._script)
            program["script"] = blobs.key(self._script)
        if self._sweep:
            self._add_items(program, job["array"], blobs)
        if attached:
            program["streams"] = True
            return {**job, "rules": {**job.get("rules", {}), "attached": True}, "program": program}
        if "pack" in program:
            return {**job, "program": program}
        default = _OF_ARRAYS if "array" in job else "headway-{id}{unique}.out"
        return {**job, "program": {"output": default, **program}}

    def _add_items(self, program: Program, array: str, blobs: payloads.Blobs) -> None:
        assert self._sweep
        self._sweep.check_paths(program, array, program["directory"])
        blobs.add({piece: digest for digest, piece in self._sweep.blobs.items()})
        program["items"] = blobs.key(self._sweep.manifest)

    def _laid_over(self, base: Any, caller: Caller, blobs: payloads.Blobs) -> Submission:
        """Another submission, with the options that were given here in place of its own."""
        own: Any = self._job
        taken = ("command", "labels", *(() if self._given.get("name") else ("name",)))
        job = base | {key: value for key, value in own.items() if key not in taken}
        job["after"] = [*base.get("after", ()), *own.get("after", ())]
        job["rules"] = rules = base.get("rules", {}) | own.get("rules", {})
        shape = base["shape"]
        if shape.get("parts") and own["shape"].keys() & {"cpus", "needs", *_LAYOUT}:
            raise Invalid("A job of several parts keeps what they ask for.", code="bad-shape")
        if own["shape"].keys() & _LAYOUT:
            shape = {key: value for key, value in shape.items() if key not in _LAYOUT}
        needs = {each["name"]: each for each in own["shape"].get("needs", ())}
        fixed = {*needs, *own["shape"]}
        rules["auto"] = [each for each in rules.get("auto", ()) if each not in fixed]
        dropped = {*needs, *rules["auto"], *(["gpus"] if "gpu_model" in own["shape"] else [])}
        kept = [each for each in shape.get("needs", ()) if each["name"] not in dropped]
        job["shape"] = shape | own["shape"] | {"needs": [*kept, *needs.values()]}
        job["program"] = program = base["program"] | own["program"]
        program["runs"] = base["program"]["runs"]
        if "directory" in own["program"]:
            program["directory"] = caller.directory(program["directory"])
        if "output" in own["program"]:
            program["pack"] = own["program"].get("pack", "")
        elif "pack" in own["program"]:
            program["output"] = program["error"] = ""
        elif own.get("array") and not base.get("array") and not program.get("pack"):
            for stream in ("output", "error"):  # each task needs files of its own
                path = program.get(stream, "")
                is_kept = stream in own["program"] or path.startswith("/dev/") or "{index" in path
                if path and not is_kept:
                    start, unique, rest = path.partition("{unique}")
                    program[stream] = f"{start}_{{index}}{unique}{rest}"
        if self._sweep:
            self._add_items(program, job["array"], blobs)
        submission: Submission = job
        return submission


def _sweep(command: list[str], given: dict[str, Any]) -> Sweep | None:
    # The command line gives an empty tuple for a grid that it does not have.
    if not given.get("grid") and all(given.get(key) is None for key in job_options.OF_SWEEPS[:3]):
        return None
    from headway.client.sweeps.sweep import Sweep

    try:
        return Sweep(command, given)
    except (TypeError, ValueError, AttributeError) as error:
        raise Invalid(f"The items are of the wrong kind: {error}.", code="bad-items") from error


class Caller:
    """What jobs inherit from the process that submits them, looked up once for a whole call."""

    def __init__(self) -> None:
        self._here = payloads.working_directory()
        self.umask = payloads.current_umask()
        self._plain = b"\0".join([b"%b=%b" % pair for pair in os.environb.items()])

    def directory(self, chosen: str | None) -> str:
        return self._here if chosen is None else os.path.join(self._here, chosen)

    def environment(self, extra: dict[str, str]) -> bytes:
        return payloads.pack_environment(os.environ | extra) if extra else self._plain
