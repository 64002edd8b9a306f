"""Jobs and steps in Slurm's terms, made from the controller's views."""

from __future__ import annotations

import os
import re
import time

from headway.compat.slurm import CANNOT_RUN, USUAL_PRIORITY, values
from headway.compat.slurm.listings.reasons import REASONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from typing import Any, Literal

    from headway.client.wire import Connection
    from headway.protocol.typed.drafts import Selector
    from headway.protocol.typed.views import (
        Explanation,
        JobView,
        PartitionView,
        ReservationView,
        RunView,
        StepView,
    )


_CODES = (
    "PENDING:PD RUNNING:R SUSPENDED:S COMPLETED:CD CANCELLED:CA FAILED:F TIMEOUT:TO "
    "NODE_FAIL:NF PREEMPTED:PR BOOT_FAIL:BF DEADLINE:DL OUT_OF_MEMORY:OOM COMPLETING:CG "
    "CONFIGURING:CF RESIZING:RS RESV_DEL_HOLD:RD REQUEUED:RQ REQUEUE_FED:RF REQUEUE_HOLD:RH "
    "REVOKED:RV SIGNALING:SI SPECIAL_EXIT:SE STAGE_OUT:SO STOPPED:ST"
)
CODES = dict(pair.split(":") for pair in _CODES.split())
ACTIVE = ("PENDING", "RUNNING", "SUSPENDED", "COMPLETING")
_DEPENDENCY_WORDS = {
    "ok": "afterok",
    "any": "afterany",
    "failed": "afternotok",
    "started": "after",
    "same-index": "aftercorr",
}
PARTITION_STATES = {"open": "UP", "paused": "DOWN", "draining": "DRAIN", "closed": "INACTIVE"}
REPEATS = {"HOURLY": 3600, "DAILY": 86400, "WEEKLY": 604800}
_MOST_FORESEEN = 200  # since each forecast has the controller walk the queue
_MOST_NAMED = 1000  # in one request


def state_named(word: str) -> str | None:
    word = word.upper()
    return next((name for name, code in CODES.items() if word in (name, code)), None)


def is_reference(text: str) -> bool:
    """Whether it has the form of 12, 12_3, 12_[1-5] or 12+1."""
    job, has_task, task = text.replace("+", "_").partition("_")
    listed = task.startswith("[") and task.endswith("]") and not task.strip("[]0123456789,-:%")
    is_task = values.is_number(task) or (listed and "+" not in text)
    return values.is_number(job) and (not has_task or is_task)


def references(words: Iterable[str], components: bool = False) -> list[str]:
    """Commas and blanks part jobs, except within an array's brackets.

    Without `components`, `12+0` is job 12.
    """
    found = []
    for word in words:
        if "[" in word:
            found += re.findall(r"(?:\[[^]]*\]|[^,\s])+", word)
        else:
            found += word.replace(",", " ").split()
    if components:
        return found
    return [re.sub(r"\+0(?=\.|$)", "", each) if "+" in each else each for each in found]


def fold(names: Sequence[str]) -> str:
    if len(names) < 2:
        return "".join(names)
    from headway.model import hostlist

    return hostlist.fold(names)


class Run:
    """What jobs and steps have in common."""

    label: str
    name: str
    highest_code = 0

    def __init__(self, view: RunView) -> None:
        self.view = view
        self.state: str = "NODE_FAIL" if view["state"] == "node_failed" else view["state"].upper()
        self.started_at: float | None = view["started_at"]
        self.ended_at: float | None = view["ended_at"]
        self.node_list = fold(view["nodes"])

    @property
    def elapsed(self) -> int:
        if self.started_at is None:
            return 0
        seconds = int(self.ended_at or time.time()) - int(self.started_at)
        return max(0, seconds - round(self.view["suspended_seconds"]))

    @property
    def exit(self) -> tuple[int, int]:
        """The code and the signal."""
        view = self.view
        if self.state == "OUT_OF_MEMORY":
            return 0, 125
        if view["cause"] == "launch" and view["exit_code"] not in CANNOT_RUN:
            return 0, 53
        if view["signal"]:
            return 0, view["signal"]
        return max(view["exit_code"] or 0, self.highest_code), 0


class Job(Run):
    """A job, a task, or with `tasks` those tasks of an array that have no record of their own."""

    view: JobView

    def __init__(self, connection: Connection, view: JobView, tasks: str = "") -> None:
        super().__init__(view)
        self.connection = connection  # for the few fields that take another request
        self.record = view["record"]
        self.shape = self.record["shape"]
        self.labels: dict[str, str] = dict(self.record["labels"])
        self.tasks = tasks
        self.foreseeable = True
        self.component: int | None = None  # its place, if it is one of a heterogeneous job's
        self._why: Explanation | None = None
        self.id: int = view["id"]
        self.array_id: int = view["array_id"] or view["id"]
        self.index = "" if view["index"] is None else str(view["index"])
        self.label, self.name = view["label"], view["name"]
        if tasks:
            cap = view["array"]["cap"]
            self.index = _cut_short(_spelt_indices(tasks)) + (f"%{cap}" if cap else "")
            self.label = f"{self.id}_[{self.index}]"
        if self.state == "RUNNING" and view["cause"]:
            self.state = "COMPLETING"
        elif view["cause"] == "deadline":
            self.state = "DEADLINE"

    @property
    def shown_state(self) -> str:
        """In the queue's listings, which know two more than the history does."""
        if self.state == "RUNNING" and self.record["attempts"][-1]["stopped"]:
            return "STOPPED"
        is_marked = self.labels.get("held.special-exit") == str(self.view["attempt"])
        return "SPECIAL_EXIT" if is_marked and not self.priority else self.state

    @property
    def nice(self) -> str:
        return self.labels.get("nice") or str(-self.view["priority"])

    @property
    def reason(self) -> str:
        if self.state == "PENDING" and self.record["locked"]:
            return "JobHeldAdmin"
        if self.state == "PENDING":
            return REASONS.get(self.view["reason"] or "", "Resources")
        if self.state in ("RUNNING", "SUSPENDED", "COMPLETING", "COMPLETED", "CANCELLED"):
            return "None"
        return REASONS.get(self.view["cause"] or "", "JobLaunchFailure")

    @property
    def account(self) -> str:
        """Where accounts are not configured, the job is in its user's queue whatever it named."""
        queue: str = self.view["queue"]
        named = self.labels.get("account", queue) if queue == self.view["user"] else queue
        return self.view["project"] or named

    @property
    def least_hardware(self) -> list[str]:
        keys = ("sockets-per-node", "cores-per-socket", "threads-per-core")
        together = [*self.labels.get("extra-node-info", "*").split(":"), "*", "*"]
        return [self.labels.get(key, each) for key, each in zip(keys, together, strict=False)]

    @property
    def sharing(self) -> str:
        return "NO" if self.shape["exclusive"] else self.labels.get("oversubscribe", "OK")

    @property
    def qos(self) -> str:
        """Likewise where no classes are."""
        return self.shape["service_class"] or self.labels.get("qos", "normal")

    @property
    def priority(self) -> int:
        held = self.state == "PENDING" and self.record["held"]
        return 0 if held else max(1, USUAL_PRIORITY + int(self.view["priority"]))

    @property
    def node_count(self) -> int:
        shape = self.shape
        packed = -(-shape["procs"] // (shape["procs_per_node"] or shape["procs"]))
        in_parts = sum(each["nodes"] or 1 for each in shape["parts"])
        asked = shape["nodes"] or max(packed, len(shape["include"]), in_parts)
        return len(self.view["nodes"]) or int(asked)

    @property
    def cpus_per_task(self) -> int:
        return max(1, self.shape["cpus"])

    @property
    def least_cpus(self) -> int:
        """On each node."""
        return self.cpus_per_task * (self.shape["procs_per_node"] or 1)

    @property
    def memory(self) -> tuple[int, str]:
        """The bytes that it asks for, and whether that is per `cpu` or per `node`."""
        for need in self.shape["needs"]:
            if need["name"] == "memory" and need["per"] in ("cpu", "node"):
                return need["amount"], need["per"]
        return self.view["memory"] // self.node_count, "node"

    @property
    def expected_end(self) -> float | None:
        limit = self.view["time_limit"]
        start = self.forecast()[0] if limit else None
        return self.ended_at or (start + limit if start and limit else None)

    def forecast(self) -> tuple[float | None, str]:
        """When it started or is expected to, and where it is expected to if it is in line."""
        if self.state != "PENDING":
            return self.started_at or self.ended_at, ""
        if self.eligible_at is None or not self.foreseeable:
            return None, ""
        if self._why is None:
            self._why = self.connection.ask("why", job=str(self.id))
        return self._why["expected_start"], "" if self.reason == "BeginTime" else fold(
            self._why["nodes"]
        )

    @property
    def eligible_at(self) -> float | None:
        if self.state == "PENDING" and (self.record["held"] or self.record["after"]):
            return None
        return max(float(self.view["submitted_at"]), float(self.view["begin"] or 0))

    @property
    def restarts(self) -> int:
        return max(0, int(self.view["attempt"]) - (self.started_at is not None))

    @property
    def is_batch(self) -> bool:
        return self.record["program"]["runs"] != "nothing"

    @property
    def requeues(self) -> bool:
        return self.record["rules"]["rerun"]

    @property
    def directory(self) -> str:
        """Another user's is not told."""
        program = self.record["program"]
        return "" if program["directory"] == "/" and not program["output"] else program["directory"]

    @property
    def command(self) -> str:
        script = [self.labels["script"]] if "script" in self.labels else []
        return " ".join([*script, *self.record["command"]]) or self.labels.get(".command", "")

    @property
    def features(self) -> str:
        if written := self.labels.get("constraint"):  # with counts or brackets
            return written
        required = self.shape["require"]
        return "&".join(each[9:] for each in required if each.startswith("features="))

    @property
    def dependency(self) -> str:
        if self.state != "PENDING" or not (after := self.record["after"]):
            return ""
        awaited = self.connection.pages(select={"ids": [str(each["job"]) for each in after]})
        arrays, items = {view["id"] for view in awaited if "array" in view}, []
        for each in after:
            task = (
                f"_{each['index']}" if each["index"] is not None else "_*" * (each["job"] in arrays)
            )
            delay = f"+{int(each['delay']) // 60}" if each["delay"] else ""
            word = _DEPENDENCY_WORDS.get(each["kind"])
            items.append(f"{word}:{each['job']}{task}{delay}" if word else "singleton")
        ending = "(failed)" if self.record["stranded"] else "(unfulfilled)"
        return ("?" if self.record["after_any"] else ",").join(i + ending for i in items)

    @property
    def disk(self) -> int:
        return sum(need["amount"] for need in self.shape["needs"] if need["name"] == "tmp")

    @property
    def mail(self) -> tuple[str, list[str]]:
        """To whom, and when."""
        from headway.compat.slurm.requests.mail import EVENTS

        program = self.record["program"]
        mailed = [each[7:] for each in program["notify_to"] if each.startswith("mailto:")]
        events = [word for word, event in EVENTS.items() if event in program["notify_on"]]
        return ",".join(each or self.view["user"] for each in mailed), events if mailed else []

    def gres(self, per: str) -> str:
        """Its GPUs, and other consumables of nodes, if they are counted per `per`."""
        model = f":{self.shape['gpu_model']}" if self.shape["gpu_model"] else ""
        return ",".join(
            f"gres:gpu{model}:{need['amount'] / 1000:g}"
            if need["name"] == "gpus"
            else f"gres:{need['name']}:{need['amount']}"
            for need in self.shape["needs"]
            if need["per"] == per and need["name"] not in ("memory", "tmp")
            if need["name"] == "gpus" or per != "job"
        )

    def tres(self, convert: bool = True) -> dict[str, str]:
        return tres(self.view, self.node_count, convert) | {"billing": str(self.view["cpus"])}

    def path(self, stream: Literal["input", "output", "error"]) -> str:
        """Of its input, output or error, as far as that is known."""
        from headway.client.fields import of_view
        from headway.model import templates

        program, view = self.record["program"], self.view
        template = program[stream] or (program["output"] if stream == "error" else "")
        if not template:
            return os.devnull if stream == "input" else ""
        opened = "output" if stream == "error" and not program["error"] else stream
        for log in view["logs"] if view["nodes"] else ():
            if log["stream"] == opened:
                return log["path"]
        fields = {"node": "%N", "rank": 0, "node_index": 0} | of_view(view)
        if self.tasks:
            fields["index"] = 4294967294
        return os.path.join(self.directory, templates.fill(template, fields))

    def steps(self) -> list[Step]:
        """Those of its present attempt; the view must be a detailed one."""
        if self.started_at is None or self.component:
            return []
        attempt = self.record["attempts"][self.view["attempt"] - 1]
        views = [each for each in self.view["steps"] if each["launch"] == attempt["number"]]
        steps = [Step(self, str(each["step"] - 1), each) for each in views]
        if not self.is_batch:
            return steps
        first = attempt["slices"][0]
        used = self.view["cpu_seconds"] - sum(
            each["cpu_seconds"] for each in views if each["ended_at"]
        )
        own: Any = {**self.view, "name": "batch", "cpu_seconds": max(0.0, used), "highest_code": 0}
        own["system_seconds"] = max(
            0.0, own["system_seconds"] - sum(v["system_seconds"] for v in views if v["ended_at"])
        )
        if self.record["program"]["runs"] == "once":
            own |= {"nodes": [first["node"]], "procs": 1, "cpus": first["cpus"]}
            own |= {"memory": first["memory"], "gpus": len(first["gpus"])}
        return [Step(self, "batch", own), *steps]


class Step(Run):
    """A step of a job, or its batch script, which Slurm lists as one."""

    view: StepView

    def __init__(self, job: Job, number: str, view: StepView) -> None:
        super().__init__(view)
        self.highest_code = view["highest_code"]
        self.job, self.number = job, number
        self.label, self.name = f"{job.label}.{number}", view["name"]
        # To Slurm a step that a signal ends is cancelled, whatever the cause.
        if self.state in ("TIMEOUT", "NODE_FAIL") or (self.state == "FAILED" and view["signal"]):
            self.state = "CANCELLED"

    @property
    def layout(self) -> str:
        if self.number == "batch":
            return "Unknown"
        ranks = [rank for own in self.view["ranks_by_node"] for rank in own]
        in_blocks = ranks == sorted(ranks) and self.view["procs"] > len(self.view["nodes"])
        return "Block" if in_blocks else "Cyclic"


def tres(view: Mapping[str, Any], nodes: int, convert: bool = True) -> dict[str, str]:
    amounts = {
        "cpu": view["cpus"],
        "mem": view["memory"] and values.size_text(view["memory"], convert),
        "node": nodes,
        "gres/gpu": view["gpus"],
    }
    return {name: str(amount) for name, amount in amounts.items() if amount}


def tier(partition: PartitionView) -> int:
    """Slurm's usual one is 1."""
    return partition["priority"] + 1


def reservation_flags(view: ReservationView) -> list[str]:
    repeats = [word for word, seconds in REPEATS.items() if seconds == view["repeats"]]
    return ["MAINT"] * (not (view["users"] or view["accounts"])) + [*repeats, "SPEC_NODES"]


def with_components(found: Iterable[Job], named: Iterable[str] = ()) -> Iterator[Job]:
    """A heterogeneous job is one job here, which Slurm's listings show as several."""
    wanted = {each.partition(".")[0] for each in named}
    for job in found:
        if "components" not in job.labels:
            yield job
            continue
        from headway.compat.slurm.requests.components import view_of

        for place in range(len(job.shape["parts"])):
            part = Job(job.connection, view_of(job.view, place))
            part.component, part.label = place, f"{job.id}+{place}"
            if not wanted or not wanted.isdisjoint((str(job.id), part.label)):
                yield part


def joined(amounts: Iterable[tuple[str, object]]) -> str:
    return ",".join(f"{name}={amount}" for name, amount in amounts)


def _spelt_indices(text: str) -> str:
    """Slurm writes a step only for a long range, and few clients can read one."""
    if ":" not in text:
        return text
    from headway.model import indices

    ranges = indices.parse(text)[0]
    if (count := indices.count(ranges)) > 1000 or (
        len(ranges) == 1 and count > 5 and ranges[0][1] - ranges[0][0] > 10
    ):
        return text
    return ",".join(map(str, indices.members(ranges)))


def _cut_short(indices: str) -> str:
    """Only on request, since a list that is cut short cannot be handed to another command."""
    text = os.environ.get("SLURM_BITSTR_LEN", "")
    most = int(text) if values.is_number(text) else 0
    return indices[: most - 4] + "..." if 4 < most <= len(indices) else indices


def _rows(connection: Connection, view: JobView, unfold: bool = False) -> Iterator[Job]:
    """The tasks of an array that have records come in views of their own."""
    if "array" not in view:
        yield Job(connection, view)
        return
    array = view["array"]
    for tasks, state in ((array["waiting"], "pending"), (array["dropped"], "cancelled")):
        if not tasks:
            continue
        part = view | {"state": state, "started_at": None, "exit_code": None}
        is_last = tasks.isdigit() and tasks != view["array"]["indices"]
        if not (unfold or is_last):
            yield Job(connection, part, tasks)
            continue
        from headway.model import indices

        for index in indices.members(indices.parse(tasks)[0]):
            yield Job(connection, part | {"index": index, "label": f"{view['id']}_{index}"})


def fetch(
    connection: Connection, select: Selector, unfold: bool = False, **fields: Any
) -> Iterator[Job]:
    """Each job once, however often the ids name it."""
    ids = list(dict.fromkeys(each.partition("+")[0] for each in select.get("ids", ())))
    seen, in_line = set(), 0
    for start in range(0, len(ids) or 1, _MOST_NAMED):
        some = select | {"ids": ids[start : start + _MOST_NAMED]}
        for view in connection.pages(select=some, tasks=True, raw=True, **fields):
            if view["label"] not in seen:
                seen.add(view["label"])
                for job in _rows(connection, view, unfold):
                    in_line += job.state == "PENDING" and job.eligible_at is not None
                    job.foreseeable = in_line <= _MOST_FORESEEN
                    yield job


def in_order(job: Job) -> tuple[int, bool, int]:
    """By id, with an array's tasks together and its waiting ones last."""
    return job.array_id, bool(job.tasks), job.view["index"] or 0
