"""A job as a user describes it, and the submission that this makes."""

from __future__ import annotations

import os

from headway.client import job_options, payloads
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from headway.protocol.typed.drafts import Program, Submission

    Word = str | os.PathLike[str] | int | float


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
        self._given = given
        self._script = None if script is None else payloads.read_script(os.fspath(script))
        words = [str(word) for word in command]
        job: Any = {"name": os.path.basename(script or words[0]), "command": words, "shape": {}}
        job["program"] = {} if script is None else {"runs": "once"}
        job_options.fill(job, job_options.OF_JOBS, given)
        self._variables: dict[str, str] = job.pop("variables", {})
        self._job: Submission = job

    def _submission(self, caller: Caller, blobs: payloads.Blobs, attached: bool) -> Submission:
        job = self._job
        program: Program = {"umask": caller.umask, **job["program"]}
        program["directory"] = caller.directory(program.get("directory"))
        program["environment"] = blobs.key(caller.environment(self._variables))
        if self._script is not None:
            program["script"] = blobs.key(self._script)
        if attached:
            program["streams"] = True
            return {**job, "rules": {**job.get("rules", {}), "attached": True}, "program": program}
        if "pack" in program:
            return {**job, "program": program}
        default = (
            "headway-{id}_{index}{unique}.out" if "array" in job else "headway-{id}{unique}.out"
        )
        return {**job, "program": {"output": default, **program}}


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
