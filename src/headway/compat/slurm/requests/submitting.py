"""From options to a submission, and from a refusal to what Slurm would have made of it."""

from __future__ import annotations

import os
import re
import sys
import time
from functools import cached_property

from headway.compat.options import Given, Table
from headway.compat.slurm import KILL_WAIT, USUAL_PRIORITY, command, values
from headway.compat.slurm.command import Failure, listed, say
from headway.compat.slurm.launching import pyxis
from headway.compat.slurm.requests import binding, environment, shapes
from headway.model.errors import HeadwayError, Invalid, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import NodeView


_KINDS = {
    "after": "started",
    "afterany": "any",
    "afterburstbuffer": "any",
    "aftercorr": "same-index",
    "afternotok": "failed",
    "afterok": "ok",
}
_NICEST = 2**31 - 3
# Options that listings show as they were written. Each is kept as a label of its own name.
_KEPT = (
    "account qos wckey licenses gres gpus gpus-per-node gpus-per-task reservation mincpus "
    "extra prefer sockets-per-node cores-per-socket threads-per-core ntasks-per-core "
    "ntasks-per-socket network switches extra-node-info"
)


def describe(
    table: Table, given: Given, name: str, program: drafts.Program, others: Sequence[Given] = ()
) -> drafts.Submission:
    """`others` are the further components of a heterogeneous job."""
    labels = [(key, given[key]) for key in _KEPT.split() if given.get(key)]
    if "oversubscribe" in given:
        labels.append(("oversubscribe", "YES"))
    if "mincpus" in given:  # for an update of that
        labels.append(("cpus-per-task", given.get("cpus-per-task", "1")))
    if "priority" in given:  # or that would be shown as the nice value
        labels.append(("nice", given.get("nice") or "0"))
    if given.get("wait-all-nodes", "0") not in ("0", "1"):
        raise values.invalid("--wait-all-nodes", given["wait-all-nodes"], "Write 0 or 1.")
    after, after_any = dependencies(given.get("dependency"))
    job: drafts.Submission = {
        "name": given.get("job-name") or name,
        "shape": shapes.of_job(table, given),
        "program": {
            "grace": KILL_WAIT,
            "warn": _warning(given),
            **binding.of(given),
            **pyxis.container(given),
            **program,
        },
        "rules": {"outwait_dependencies": True},
        "queue": given.get("account"),
        "priority": _priority(given),
        "held": "hold" in given or given.get("priority") == "0",
        "comment": given.get("comment"),
        "labels": [*labels, ("host", values.host_name()), ("session", str(os.getsid(0)))],
        "after": after,
        "after_any": after_any,
    }
    if others:
        _add_components(table, job, others)
    if {"[", "*"} & set(given.get("constraint")):
        job["labels"].append(("constraint", given["constraint"]))
    job["labels"].append((".line", _command_line(table)))
    if "mail-type" in given:
        from headway.compat.slurm.requests import mail

        job["program"] |= mail.of(given)
    if given.get("qos"):
        job["shape"]["service_class"] = given["qos"]
    if "deadline" in given:
        from headway.compat.slurm.moments import moment

        job["deadline"] = moment(given["deadline"], "--deadline", time.time())
    if "begin" in given:
        from headway.compat.slurm.moments import moment

        job["begin"] = moment(given["begin"], "--begin", time.time())
    return job


def _add_components(table: Table, job: drafts.Submission, others: Sequence[Given]) -> None:
    parts = [job["shape"], *(shapes.of_job(table, each) for each in others)]
    for part, own in zip(parts[1:], others, strict=True):
        shapes.check_memory_options(own)
        part["partition"] = own.get("partition")
    for part in parts:
        part["max_nodes"] = None  # of a range, the fewest
    job["shape"] = {"parts": parts, "needs": [], "time": max(p["time"] or 0 for p in parts) or None}
    job["labels"].append(("components", str(len(parts))))


def outlives_nodes(given: Given) -> bool:
    return "no-kill" in given and given["no-kill"].lower() not in ("off", "no", "0")


def tell_options(table: Table, given: Given) -> None:
    if "verbose" in given:
        limits = [(key, given[key]) for key in ("time", "time-min") if key in given]
        spelt = ((key, values.clock_text(values.time_limit(text))) for key, text in limits)
        command.tell_options(table, Given(spelt).over(given))


def _command_line(table: Table) -> str:
    """Without the values of --export, which may be secrets."""
    words, exports = [table.command], False
    for word in sys.argv[1:]:
        option, equals, value = word.partition("=")
        is_export = len(option) > 4 and "--export".startswith(option)
        if exports or (is_export and equals):
            listed = ",".join(environment.names(word if exports else value))
            word = listed if exports else f"{option}={listed}"
        exports = is_export and not equals
        words.append(word)
    return " ".join(words)[:1024]


def _priority(given: Given) -> int:
    if given.get("priority").upper() == "TOP":
        return USUAL_PRIORITY
    asked = values.count(given.get("priority", "0"), "--priority", 0) or USUAL_PRIORITY
    nice = values.integer(given["nice"] or "100", "--nice") if "nice" in given else 0
    if abs(nice) > _NICEST:
        raise Failure(f"Invalid --nice value, out of range (+/- {_NICEST})", 255)
    return max(-(2**31), min(2**31, asked - USUAL_PRIORITY - nice))


def _warning(given: Given) -> drafts.Warn | None:
    if "signal" not in given:
        return None
    found = re.fullmatch(r"(?i)(?:([BR]{1,2}):)?(\w+)(?:@([0-9]{1,9}))?", given["signal"])
    if not found or not (number := values.signal_number(found[2])):
        raise values.invalid("--signal", given["signal"], "Write it like USR1@90 or B:TERM.")
    target = "main" if "B" in (found[1] or "").upper() else "steps"
    return {"signal": number, "before": int(found[3] or 60), "target": target}


def dependencies(text: str) -> tuple[list[drafts.Dependency], bool]:
    """And whether any one of them is enough."""
    if "," in text and "?" in text:
        raise _bad_dependency(text, "Join them all with commas, or all with question marks.")
    after: list[drafts.Dependency] = []
    for item in text.replace("?", ",").split(",") if text not in ("", "0") else ():
        word, *jobs = (f"afterany:{item}" if item[:1].isdigit() else item).lower().split(":")
        if word == "singleton" and not jobs:
            after.append({"kind": "alone"})
        elif word not in _KINDS or not jobs:
            raise _bad_dependency(text, f"Its types are singleton, {', '.join(_KINDS)}.")
        for job in jobs:
            found = re.fullmatch(r"([0-9]{1,18})(?:_([0-9]{1,10})|_\*)?(?:\+([0-9]{1,7}))?", job)
            if not found or (found[3] and word != "after"):
                raise _bad_dependency(text, "Write it like afterok:12:13_2 or after:12+MINUTES.")
            index, delay = int(found[2]) if found[2] else None, 60 * int(found[3] or 0)
            kind = "ok" if word == "aftercorr" and found[2] else _KINDS[word]
            after.append({"kind": kind, "job": int(found[1]), "index": index, "delay": delay})
    return after, "?" in text


def _bad_dependency(text: str, hint: str) -> Invalid:
    return Invalid(f"{text[:60]!r} is not a dependency.", hint, "bad-dependency")


class Submitter:
    """Settles what only the cluster can tell, and asks nothing more unless it must."""

    def __init__(
        self,
        table: Table,
        given: Given,
        connection: Connection,
        job: drafts.Submission,
        blobs: dict[str, bytes],
    ) -> None:
        self._table, self._given, self._connection = table, given, connection
        self._job, self._blobs = job, blobs

    def submit(self) -> int:
        self._settle()
        (job_id,) = self._ask("submit", jobs=[self._job])["ids"]
        return int(job_id)

    def plan(self) -> Any:
        self._settle()
        shape = self._job["shape"]
        if not any(
            each["name"] == "tmp" for each in self._connection.ask("attributes")["attributes"]
        ):
            shape["needs"] = [
                need for need in shape["needs"] if need["name"] != "tmp"
            ]  # as yet unused
        return self._ask("dry-run", job=self._job)

    def rehearse(self) -> None:
        from headway.model import hostlist

        try:
            plan, shape = self.plan(), self._job["shape"]
        except (Invalid, Refused) as error:
            say(f"{self._table.command}: error: {error}")
            words = command.words_for(error.code, error.message)
            raise Failure(f"allocation failure: {words}", bare=True) from None
        parts = shape.get("parts") or [shape]
        newest = self._connection.ask("jobs", ended_since=0, tasks=True, newest_first=True, limit=1)
        say(
            f"{self._table.command}: Job {1 + sum(each['id'] for each in newest['jobs'])} to "
            f"start at {values.moment_text(plan['expected_start'])} using "
            f"{sum(each['procs'] * (each['cpus'] or 1) for each in parts)} processors on nodes "
            f"{hostlist.fold(plan['nodes']) or '(null)'} in partition {plan['partition']}"
        )

    def _settle(self) -> None:
        shape = self._job["shape"]
        if name := self._given.get("reservation"):
            shape["reservation"] = self._reservation(name)
        for each in self._job["after"]:
            if each["kind"] == "same-index" and not self._both_are_arrays(each["job"]):
                each["kind"] = "ok"
        shape["partition"] = ",".join(listed(self._given, "partition"))
        for part in shape.get("parts") or [shape]:
            for need in part["needs"]:
                if need["name"] == "memory" and not need["amount"]:
                    self._take_all_memory(part, need)
        if features := self._given.get("prefer"):
            wanted = shapes.requirements(features)
            shape["prefer"] = self._connection.ask("suits", require=wanted)["nodes"]
        if self._job["program"].get("binding") == "cores":
            for part in shape.get("parts") or [shape]:
                threads = binding.book_whole_cores(part, self._nodes())
            if threads > 1 and self._given.last_of("hint", "threads-per-core"):
                self._job["program"]["core_size"] = threads
        for part in shape.get("parts") or [shape]:
            shapes.book_memory_of_whole_nodes(part, self._nodes)

    def _nodes(self) -> list[NodeView]:
        """Those that it might get."""
        shape = self._job["shape"]
        nodes = self._connection.ask("nodes", names=shape.get("include", ()))["nodes"]
        named = set(shape["partition"].split(","))
        return [each for each in nodes if not named.isdisjoint(("", *each["partitions"]))]

    def _reservation(self, name: str) -> int:
        for each in self._connection.ask("reservations")["reservations"]:
            if name in (each["name"], str(each["id"])):
                return int(each["id"])
        raise Refused(f"There is no reservation {name[:60]!r}.", code="unknown-reservation")

    def _both_are_arrays(self, other: int) -> bool:
        found = self._connection.ask("jobs", select={"ids": [str(other)]})["jobs"]
        return bool(self._job.get("array") and found and "array" in found[0])

    def _take_all_memory(self, shape: drafts.Shape, need: drafts.Need) -> None:
        sizes = {node["memory"] for node in self._nodes()}
        if len(sizes) == 1:
            need["amount"], need["per"] = sizes.pop(), "node"
        else:  # no one amount is all of each node
            shape["exclusive"] = True

    def _ask(self, op: str, **fields: Any) -> Any:
        shape, first = self._job["shape"], None
        while True:
            try:
                return self._connection.ask(op, blobs=self._blobs, **fields)
            except HeadwayError as error:
                if error.code == "never-fits":
                    first = first or error
                    if (
                        "parts" not in shape
                        and shapes.widen(self._given, shape)
                        and (shape["nodes"] or 0) <= self._size
                    ):
                        continue
                    raise self._reworded(first) from None
                if not self._amend(error):
                    raise self._reworded(error) from None

    @cached_property
    def _size(self) -> int:
        return self._connection.ask("status")["nodes"]

    def _amend(self, error: HeadwayError) -> bool:
        """Whether the job has been changed, so that it is worth another try."""
        job = self._job
        if error.code == "warning-without-limit":
            self._table.warn("--signal has no effect, as the job has no time limit.")
            job["program"]["warn"] = None
            return True
        if error.code == "unknown-class" and (asked := job["shape"].get("service_class")):
            job["shape"]["service_class"] = class_named(self._connection, asked)
            if not job["shape"]["service_class"]:
                self._table.warn("--qos is only recorded, as this cluster has no service classes.")
            return job["shape"]["service_class"] != asked
        if error.code not in ("unknown-queue", "bad-queue") or not job["queue"]:
            return False
        settings = self._connection.ask("config")["settings"]
        queues = settings["projects"] or settings["queues"]
        leaves = [name for name in queues if values.names_account([job["queue"]], name)]
        if not queues:
            self._table.warn("--account is only recorded, as this cluster has no accounts.")
        elif len(leaves) != 1 or leaves == [job["queue"]]:
            return False
        job["queue"] = leaves[0] if leaves else ""
        return True

    def _reworded(self, error: HeadwayError) -> HeadwayError:
        per = {need["name"]: need["per"] for need in self._job["shape"]["needs"]}
        if error.subject in per and error.subject != "tmp":
            error.code = "bad-license" if per[error.subject] == "job" else "bad-gres"
        elif error.subject == "features":
            error.code = "bad-feature"
        elif error.code == "never-fits" and self._lacks_gpus():
            error.code = "bad-gres"
        elif error.code == "unknown-partition":
            name = self._job["shape"]["partition"]
            say(f"{self._table.command}: error: invalid partition specified: {name}")
        return error

    def _lacks_gpus(self) -> bool:
        asks = any(need["name"] == "gpus" for need in self._job["shape"]["needs"])
        return asks and not any(each["gpus"] for each in self._connection.ask("nodes")["nodes"])


def class_named(connection: Connection, qos: str) -> str:
    """Case does not count. Empty on a cluster that has no classes, where any name will do."""
    if not (classes := connection.ask("config")["settings"]["classes"]):
        return ""
    return next((name for name in ("normal", *classes) if name.lower() == qos.lower()), qos)
