"""A job as a user describes it, and the submission that this makes."""

from __future__ import annotations

import os

from headway.client import options, payloads
from headway.model import indices, templates
from headway.model.errors import Invalid, did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Word = str | os.PathLike[str] | int | float

OPTIONS = (
    *("name", "nodes", "procs", "procs_per_node", "spread", "cpus", "memory", "gpus", "time"),
    *("array", "after", "queue", "partition", "priority", "require", "use", "reservation"),
    *("on", "prefer", "exclude", "exclusive", "output", "error", "chdir", "env", "hold", "begin"),
    *("warn", "requeue_on_timeout", "retries", "no_rerun", "no_preempt", "keep_going", "notify"),
)
SPREADS = ("pack", "one-host", "fill", "round-robin")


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
        for option in given:
            if option not in OPTIONS:
                hint = did_you_mean(option, OPTIONS)
                raise Invalid(f"There is no option {option!r}.", hint, "unknown-option")
        self._given = {key: value for key, value in given.items() if value not in (None, ())}
        self._script = None if script is None else payloads.read_script(os.fspath(script))
        self._variables = options.pairs(given.get("env"), "NAME=VALUE")
        words = [str(word) for word in command]
        try:
            self._fields = _job(self._given, os.path.basename(script or words[0]))
            self._fields |= {"command": words, "shape": _shape(self._given)}
            self._program = _program(self._given, has_script=script is not None)
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise Invalid(f"An option has a value of the wrong kind: {error}.") from error

    def _submission(self, caller: Caller, blobs: payloads.Blobs, attached: bool) -> dict[str, Any]:
        program = {"umask": caller.umask, "directory": caller.directory, **self._program}
        if "chdir" in self._given:
            program["directory"] = payloads.working_directory(self._given["chdir"])
        program["environment"] = blobs.key(caller.environment(self._variables))
        if self._script is not None:
            program["script"] = blobs.key(self._script)
        if attached:
            rules = {**self._fields.get("rules", {}), "attached": True}
            return {**self._fields, "rules": rules, "program": program | {"streams": True}}
        default = "headway-{id}_{index}.out" if "array" in self._fields else "headway-{id}.out"
        return {**self._fields, "program": {"output": default, **program}}


class Caller:
    """What jobs inherit, looked up once for all the jobs of a call."""

    def __init__(self) -> None:
        self.directory = payloads.working_directory()
        self.umask = payloads.current_umask()
        self._plain = b"\0".join([b"%b=%b" % pair for pair in os.environb.items()])

    def environment(self, extra: dict[str, str]) -> bytes:
        return payloads.pack_environment(os.environ | extra) if extra else self._plain


def _job(given: dict[str, Any], default_name: str) -> dict[str, Any]:
    job: dict[str, Any] = {"name": str(given.get("name", default_name))}
    job |= {key: given[key] for key in ("queue", "priority") if key in given}
    if "array" in given:
        array = given["array"]
        if isinstance(array, range) and array:
            array = f"{array[0]}-{array[-1]}:{array.step}"
        job["array"] = ",".join(map(str, options.several(array)))
        indices.parse(job["array"])
    if "after" in given:
        job["after"] = options.dependencies(given["after"])
    if "begin" in given:
        job["begin"] = options.moment(given["begin"])
    if given.get("hold"):
        job["held"] = True
    rules: dict[str, Any] = {}
    if "retries" in given:
        rules["retries"] = options.count(given["retries"], "retries", 0)
    for option, rule, value in (
        ("no_rerun", "rerun", False),
        ("no_preempt", "preemptible", False),
        ("requeue_on_timeout", "requeue_on_timeout", True),
    ):
        if given.get(option):
            rules[rule] = value
    return job | {"rules": rules} if rules else job


def _shape(given: dict[str, Any]) -> dict[str, Any]:
    if not given:
        return {}
    shape = _layout(given)
    needs = options.uses(given.get("use"))
    if "cpus" in given:
        shape["cpus"] = options.cpus(given["cpus"])
    if "memory" in given and (size := options.size(given["memory"])):
        needs.append({"name": "memory", "amount": size})
    if "gpus" in given:
        shape["gpu_model"], amount = options.gpus(given["gpus"])
        needs += [{"name": "gpus", "amount": amount}] if amount else []
    if needs:
        shape["needs"] = needs
    if "time" in given:
        shape["time"] = options.seconds(given["time"]) or None
    if "partition" in given:
        shape["partition"] = given["partition"]
    if "require" in given:
        shape["require"] = options.several(given["require"])
    if "reservation" in given:
        number = getattr(given["reservation"], "id", given["reservation"])
        shape["reservation"] = options.count(number, "reservation")
    if given.get("exclusive"):
        shape["exclusive"] = True
    for option in ("on", "prefer", "exclude"):
        if option in given:
            shape[option] = options.hosts(given[option])
    return shape


def _layout(given: dict[str, Any]) -> dict[str, Any]:
    layout: dict[str, Any] = {}
    if "procs_per_node" in given:
        layout["procs"] = options.count(given["procs_per_node"], "procs_per_node")
        layout["procs_per_node"] = layout["procs"]
    if "nodes" in given:
        layout["nodes"] = options.count(given["nodes"], "nodes")
        layout["procs"] = layout["nodes"] * layout.get("procs", 1)
    if "procs" in given:
        layout["procs"], layout["max_procs"] = options.count_range(given["procs"], "procs")
    spread = given.get("spread", "pack")
    if spread not in SPREADS:
        raise Invalid(
            f"There is no spread {spread!r}.", did_you_mean(spread, SPREADS), "bad-spread"
        )
    if spread != "pack":
        if "nodes" in layout or "procs_per_node" in layout:
            message = "spread chooses the nodes, so it cannot go with nodes or procs_per_node."
            raise Invalid(message, code="bad-spread")
        layout |= {"nodes": 1} if spread == "one-host" else {"spread": spread}
    return layout


def _program(given: dict[str, Any], has_script: bool) -> dict[str, Any]:
    program: dict[str, Any] = {"runs": "once"} if has_script else {}
    for stream in ("output", "error"):
        if stream in given:
            program[stream] = os.fspath(given[stream])
            templates.fields_of(program[stream])
    if "warn" in given:
        program["warn"] = options.warning(given["warn"])
    if given.get("keep_going"):
        program["fail_together"] = False
    if "notify" in given:
        program["notify"] = given["notify"]
    return program
