"""The options of a job, each declared once.

`headway submit`, `run` and `update`, `JobSpec`, `Job.update` and the REST API are all made from the
two tables here. An option's value goes to the field of the request that `into` names; one that
needs more than that has a function in its place.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from headway.client import options
from headway.model import indices, templates
from headway.model.errors import Invalid, did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

    from headway.protocol.typed.drafts import Changes, Submission

SPREADS = ("pack", "one-host", "fill", "round-robin", "fill-first")
_OF_PARTS = [
    "cpus",
    "memory",
    "gpus",
    "procs_per_node",
    "nodes",
    "procs",
    "partition",
    "require",
    "on",
    "exclude",
]
OF_SWEEPS = ("each", "each_line", "each_row", "grid")
BINDINGS = ("thread", "core", "socket", "numa")
EVENTS = ("start", "end", "fail", "requeue", "time-50", "time-80", "time-90", "time", "tasks")


class Option:
    """One option, as every front end needs to know it.

    `name` is the keyword in Python and the key in REST; with dashes, it is the flag. An option
    without a `metavar` is a switch, and has an effect only when it is on. `json` is the type that
    REST takes, or the words to choose from; where that is a list or a dictionary, the flag may be
    repeated. `reach` says how far it goes: to `submit` alone, to `run` too, or also to a step.
    """

    __slots__ = ("help", "into", "json", "metavar", "name", "reach", "read")

    def __init__(
        self,
        name: str,
        metavar: str,
        help: str,
        into: str | Callable[[Any, Any], None],
        read: Callable[[Any], object] = lambda value: value,
        json: Any = str,
        reach: str = "run",
    ) -> None:
        self.name, self.metavar, self.help, self.reach = name, metavar, help, reach
        self.into, self.read, self.json = into, read, json if metavar else bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def repeats(self) -> bool:
        return getattr(self.json, "__origin__", None) in (list, dict)

    def apply(self, request: Any, value: object) -> None:
        if not isinstance(self.into, str):
            self.into(request, self.read(value))
            return
        *outer, field = self.into.split(".")
        for key in outer:
            request = request.setdefault(key, {})
        request[field] = self.read(value)


def fill(request: Any, table: Mapping[str, Option], given: Mapping[str, Any]) -> None:
    """Put the options into a request, in the order of the table."""
    for name in given.keys() - table.keys():
        hint = did_you_mean(name, list(table))
        raise Invalid(f"There is no option {name!r}.", hint, "unknown-option")
    for option in in_effect(table, given):
        try:
            option.apply(request, given[option.name])
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            message = f"The option {option.name} has a value of the wrong kind: {error}."
            raise Invalid(message, code="bad-option") from error


def in_effect(table: Mapping[str, Option], given: Mapping[str, Any]) -> Iterable[Option]:
    for name, option in table.items() if given else ():
        if name in given and given[name] not in (None, ()) and (option.metavar or given[name]):
            yield option


def _count(name: str, least: int = 1) -> Callable[[Any], int]:
    return lambda value: options.count(value, name, least)


def _on(value: object) -> bool:
    return True


def _off(value: object) -> bool:
    return False


def _path(value: str | os.PathLike[str]) -> str:
    templates.fields_of(path := os.fspath(value))
    return path


def _array(value: Any) -> str:
    if isinstance(value, range) and value:
        value = f"{value[0]}-{value[-1]}:{value.step}"
    indices.parse(text := ",".join(map(str, options.several(value))))
    return text


def _partitions(value: Any) -> str:
    return ",".join(options.several(value))


def _reservation(value: Any) -> int:
    return options.count(getattr(value, "id", value), "reservation")


def _memory(job: Submission, value: int | str) -> None:
    if value == "auto":
        job.setdefault("rules", {}).setdefault("auto", []).append("memory")
    elif size := options.size(value):
        job["shape"].setdefault("needs", []).append({"name": "memory", "amount": size})


def _time(job: Submission, value: Any) -> None:
    if value == "auto":
        job.setdefault("rules", {}).setdefault("auto", []).append("time")
    else:
        job["shape"]["time"] = options.seconds(value) or None


def _gpus(job: Submission, gpus: tuple[str, int]) -> None:
    job["shape"]["gpu_model"], amount = gpus
    if amount:
        job["shape"].setdefault("needs", []).append({"name": "gpus", "amount": amount})


def _use(job: Submission, value: Any) -> None:
    job["shape"].setdefault("needs", []).extend(options.uses(value))


def _procs_per_node(job: Submission, count: int) -> None:
    job["shape"]["procs"] = job["shape"]["procs_per_node"] = count


def _nodes(job: Submission, count: int) -> None:
    job["shape"]["nodes"] = count
    job["shape"]["procs"] = count * job["shape"].get("procs", 1)


def _procs(job: Submission, value: int | str) -> None:
    job["shape"]["procs"], job["shape"]["max_procs"] = options.count_range(value, "procs")


def _spread(job: Submission, spread: Any) -> None:
    shape = job["shape"]
    if spread not in SPREADS:
        hint = did_you_mean(spread, SPREADS)
        raise Invalid(f"There is no spread {spread!r}.", hint, "bad-spread")
    if spread == "fill-first":
        if "nodes" not in shape or "procs_per_node" in shape:
            raise Invalid("fill-first goes with nodes and procs.", code="bad-spread")
    elif spread != "pack" and ("nodes" in shape or "procs_per_node" in shape):
        message = "spread chooses the nodes, so it cannot go with nodes or procs_per_node."
        raise Invalid(message, code="bad-spread")
    if spread == "one-host":
        shape["nodes"] = 1
    else:
        shape["spread"] = spread


def _notify(job: Submission, text: str) -> None:
    if text.startswith(("mailto:", "http://", "https://")):
        job["program"]["notify_to"] = text.split()
    else:
        job["program"]["notify"] = text


def _events(value: Any) -> list[str]:
    events = ",".join(options.several(value)).split(",")
    for event in set(events).difference(EVENTS):
        raise Invalid(f"There is no event {event!r}.", did_you_mean(event, EVENTS), "bad-option")
    return events


def _bind(job: Submission, unit: str) -> None:
    if unit not in BINDINGS:
        raise Invalid(f"There is no unit {unit!r}.", did_you_mean(unit, BINDINGS), "bad-option")
    job["program"]["pinning"] = {"unit": unit}


def _parts(job: Submission, texts: list[str]) -> None:
    whole = job["shape"]
    parts = [whole.copy()]
    for text in texts:
        part: Any = {"shape": {}}
        given = options.pairs(text.split(), "procs=2")
        fill(part, {name: OF_JOBS[name] for name in _OF_PARTS}, given)
        parts.append(part["shape"])
    whole["parts"] = parts


def _by_the_sweep(job: Submission, value: object) -> None:
    """`headway.client.sweeps` reads these options together, before the others."""


def _table(*rows: Option) -> dict[str, Option]:
    return {option.name: option for option in rows}


# fmt: off
OF_JOBS = _table(
    Option("name", "TEXT", "A name for listings. Default: the program's.",
           "name", str, reach="step"),
    Option("cpus", "N|all", "CPUs for each process. Default: 1.",
           "shape.cpus", options.cpus, int | str, "step"),
    Option("memory", "SIZE|auto", "Memory for each process, such as 512M or 8G; also its limit.",
           _memory, json=int | str, reach="step"),
    Option("mem", "SIZE|auto", "The same as --memory.",
           _memory, json=int | str, reach="step"),
    Option("gpus", "[MODEL:]N", "GPUs for each process; 0.5 shares a card.",
           _gpus, options.gpus, float | str, "step"),
    Option("time", "TIME|auto", "Time limit, such as 90s, 2h30m or 1:30:00. Default: none.",
           _time, json=float | str, reach="step"),
    Option("time_min", "TIME", "Accept a limit as short as this, if the job can then start sooner.",
           "shape.min_time", lambda value: options.seconds(value) or None, float | str),
    # Each of these four builds on those before it.
    Option("procs_per_node", "N", "Exactly this many processes on each node.",
           _procs_per_node, _count("procs_per_node"), int, "step"),
    Option("nodes", "N", "Number of nodes. Alone, one process on each.",
           _nodes, _count("nodes"), int, "step"),
    Option("procs", "N[-M]", "Number of processes; of a range, as many as fit.",
           _procs, json=int | str, reach="step"),
    Option("spread", "|".join(SPREADS), "How processes are laid over nodes. Default: pack.",
           _spread, json=SPREADS),
    Option("keep_going", "", "Let the other ranks run on when one fails.",
           "program.fail_together", _off, reach="step"),
    Option("array", "INDICES", "A task for each index, as in 1-100, 1,5,9 or 0-99:2%10.",
           "array", _array, reach="submit"),
    # REST takes only the items themselves, since the server must open no user's files.
    Option("each", "GLOB", "A task for each file that matches, as {item} and {stem}.",
           _by_the_sweep, json=Sequence[str], reach="submit"),
    Option("each_line", "FILE", "A task for each line, as {item}; - is standard input.",
           _by_the_sweep, json=Sequence[str], reach="submit"),
    Option("each_row", "TABLE", "A task for each row, with each column as {NAME}.",
           _by_the_sweep, json=Sequence[dict[str, str | int | float]], reach="submit"),
    Option("grid", "NAME=A,B,...", "A task for each combination of values, as {NAME}.",
           _by_the_sweep, json=dict[str, list[str | int | float]], reach="submit"),
    Option("after", "[KIND:]ID", "Wait for another job. KIND: ok, any, failed or same-index.",
           "after", options.dependencies, list[int | str]),
    Option("begin", "WHEN", "Start no sooner than +2h, 18:00 or 2030-01-31T18:00.",
           "begin", options.moment, float | str),
    Option("deadline", "WHEN", "Cancel it once it can no longer end by then.",
           "deadline", options.moment, float | str),
    Option("hold", "", "Wait for `headway release`.",
           "held", _on),
    Option("queue", "NAME", "The queue whose share it uses. Default: your own.",
           "queue"),
    Option("project", "NAME", "The project that is charged. Default: your usual one.",
           "shape.project"),
    Option("service_class", "NAME", "Its service class, as `headway classes` lists them.",
           "shape.service_class"),
    Option("partition", "NAMES", "The set of nodes to run in; of several, the first with room.",
           "shape.partition", _partitions),
    Option("priority", "N", "A higher one goes first within its queue. Default: 0.",
           "priority", options.priority, int),
    Option("require", "TEST", "Only nodes that pass, as in 'mem_free>=4G'.",
           "shape.require", options.several, list[str]),
    Option("use", "NAME=N", "Book a consumable, as in licence=2.",
           _use, json=dict[str, int | str]),
    Option("on", "HOSTS", "Only these nodes, as in gpu[01-04].",
           "shape.on", options.hosts, reach="step"),
    Option("prefer", "HOSTS", "Wait a little for these nodes.",
           "shape.prefer", options.hosts),
    Option("exclude", "HOSTS", "Not these nodes.",
           "shape.exclude", options.hosts, reach="step"),
    Option("exclusive", "", "Share no node with another job.",
           "shape.exclusive", _on),
    Option("contiguous", "", "Take nodes that follow each other.",
           "shape.contiguous", _on),
    Option("reservation", "ID", "Run on this reservation's nodes.",
           "shape.reservation", _reservation, int),
    Option("output", "PATH", "File for output; may use {id} {index} {name} {rank}.",
           "program.output", _path, reach="step"),
    Option("error", "PATH", "File for errors. Default: where the output goes.",
           "program.error", _path, reach="step"),
    Option("output_pack", "DIR", "Keep all tasks' output in a few files there, for `headway logs`.",
           "program.pack", os.fspath, reach="submit"),
    # JobSpec completes these two from its caller's directory and environment.
    Option("chdir", "DIR", "Run in this directory. Default: the current one.",
           "program.directory", os.fspath, reach="step"),
    Option("env", "NAME=VALUE", "Set a variable; all others are inherited.",
           "variables", lambda value: options.pairs(value, "NAME=VALUE"), dict[str, str], "step"),
    Option("image", "IMAGE", "Run in a container of this image: a file, or a registry's name.",
           "program.image", os.fspath, reach="step"),
    Option("mount", "PATH[:PATH][:ro]", "Show a further directory in the container.",
           "program.mounts", options.mounts, list[str], "step"),
    Option("warn", "SIGNAL@TIME", "Signal the job ahead of its limit, as in USR1@5m.",
           "program.warn", options.warning),
    Option("retries", "N", "Run it again up to this often if it fails.",
           "rules.retries", _count("retries", 0), int, "submit"),
    Option("grow_mem", "FACTOR", "After it ran out of memory, retry with so many times as much.",
           "rules.grow_memory", options.factor, float, "submit"),
    Option("grow_time", "FACTOR", "Likewise after it ran out of time.",
           "rules.grow_time", options.factor, float, "submit"),
    Option("requeue_on_timeout", "", "Run it again each time it reaches its limit.",
           "rules.requeue_on_timeout", _on, reach="submit"),
    Option("no_rerun", "", "Never run it again after a lost node.",
           "rules.rerun", _off),
    Option("outlive_nodes", "", "Let a script go on when a node other than its own is lost.",
           "rules.outlives_nodes", _on, reach="submit"),
    Option("no_preempt", "", "Never stop it to make way for another job.",
           "rules.preemptible", _off),
    Option("notify", "COMMAND|URL", "At its end, run this, call a webhook or mailto:ADDRESS.",
           _notify),
    Option("notify_on", "EVENTS", "When to mail or call, as in start,fail. Default: end.",
           "program.notify_on", _events),
    Option("bind", "|".join(BINDINGS), "Pin each process to a unit of its own.",
           _bind, json=BINDINGS, reach="step"),
    Option("pmix", "", "Serve PMIx to the processes, as Open MPI needs.",
           "program.pmix", _on, reach="step"),
    # This one builds on all that the others have made of the shape.
    Option("part", "'KEY=VALUE ...'", "Further processes, of another size, on nodes of their own.",
           _parts, options.several, list[str]),
)
# fmt: on


def _change_memory(changes: Changes, size: int) -> None:
    changes.setdefault("needs", []).append({"name": "memory", "amount": size})


def _change_gpus(changes: Changes, gpus: tuple[str, int]) -> None:
    """A number alone keeps the model that the job has asked for."""
    model, amount = gpus
    changes.setdefault("needs", []).append({"name": "gpus", "amount": amount})
    if model:
        changes["gpu_model"] = model


def _deadline(value: Any) -> float:
    return options.moment(value) if value else 0


def _change_after(changes: Changes, value: Any) -> None:
    changes["after"] = [] if value in ("", ("",)) else options.dependencies(value)


OF_UPDATES = _table(
    Option("name", "TEXT", "A new name.", "name"),
    Option("comment", "TEXT", "A note that listings show.", "comment"),
    Option(
        "time",
        "TIME",
        "A new time limit; 0 for none; +5m or -5m to move it.",
        "time",
        options.seconds,
    ),
    Option("priority", "N", "A new priority.", "priority", options.priority),
    Option("queue", "NAME", "Move it to this queue.", "queue"),
    Option("project", "NAME", "Charge it to this project.", "project"),
    Option("service_class", "NAME", "Move it to this service class.", "service_class"),
    Option("partition", "NAMES", "Move it to these partitions.", "partition", _partitions),
    Option(
        "time_min", "TIME", "The shortest limit that will do; 0: none.", "min_time", options.seconds
    ),
    Option("deadline", "WHEN", "A new deadline; '' for none.", "deadline", _deadline),
    Option("cpus", "N|all", "CPUs for each process.", "cpus", options.cpus),
    Option("memory", "SIZE", "Memory for each process.", _change_memory, options.size),
    Option("gpus", "[MODEL:]N", "GPUs for each process.", _change_gpus, options.gpus),
    Option(
        "nodes",
        "N",
        "Number of nodes; a running job gives the rest back.",
        "nodes",
        _count("nodes"),
    ),
    Option("procs", "N", "Number of processes.", "procs", _count("procs")),
    Option("on", "HOSTS", "Only these nodes; '' for any.", "on", options.hosts),
    Option("exclude", "HOSTS", "Not these nodes.", "exclude", options.hosts),
    Option("begin", "WHEN", "Start no sooner than this.", "begin", options.moment),
    Option("after", "[KIND:]ID,...", "Replace its dependencies; '' for none.", _change_after),
    Option(
        "cap", "N", "How many of an array's tasks run at once; 0: all.", "cap", _count("cap", 0)
    ),
)

# The other names of `update` are filters here.
_OF_MENDING = ("time_min", "priority", "cpus", "memory", "gpus", "nodes", "procs", "on", "exclude")
OF_REQUEUES = _table(
    Option("time", "TIME", "A new time limit; 0 for none.", "time", options.seconds),
    *(OF_UPDATES[name] for name in (*_OF_MENDING, "begin", "deadline")),
    Option("mem", "SIZE", "The same as --memory.", _change_memory, options.size),
    Option(
        "env", "NAME=VALUE", "Set a variable.", "variables", OF_JOBS["env"].read, dict[str, str]
    ),
)


def is_relative(time: object) -> bool:
    return isinstance(time, str) and time.startswith(("+", "-"))


def changes(given: Mapping[str, Any]) -> Changes:
    """For an update. In Python an empty tuple is a value here, and clears a list."""
    found: Changes = {}
    fill(found, OF_UPDATES, {name: [] if each == () else each for name, each in given.items()})
    return found
