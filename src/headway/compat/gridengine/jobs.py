"""The controller's views of jobs, read in Grid Engine's terms; and jobs by id, name or pattern."""

from __future__ import annotations

import os
import pwd
from functools import cache, cached_property

from headway.client.wire import Connection
from headway.compat.gridengine import labels, values
from headway.compat.gridengine.command import account
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any

    from headway.model.indices import Indices
    from headway.protocol.typed.records import AttemptRecord, SliceRecord
    from headway.protocol.typed.views import JobView

LIVE = ("pending", "running", "suspended")


def caller() -> str:
    return account(os.getuid()).pw_name


@cache
def account_of(user: str) -> tuple[int | None, str, int | None]:
    """The user's id, group and group id, as far as this host knows them."""
    import grp

    try:
        entry = pwd.getpwnam(user)
        return entry.pw_uid, grp.getgrgid(entry.pw_gid).gr_name, entry.pw_gid
    except KeyError:
        return None, "NONE", None


def is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19


def word(text: str) -> str:
    """For a table that is read by splitting at blanks. Other commands allow any name."""
    return printable(text).replace(" ", "_") or "_"


class Job:
    """A job, an array, or a task that has a record. An array's `tasks` are those."""

    def __init__(self, view: JobView) -> None:
        self.view = view
        self.record = view["record"]
        self.id: int = view["array_id"] or view["id"]
        self.index: int | None = view["index"]
        self.name: str = view["name"]
        self.user: str = view["user"]
        self.is_array = "tasks" in view
        self.is_live = view["state"] in LIVE
        self.runs = view["state"] in ("running", "suspended") and not self.is_array
        self.tasks: list[Job] = []

    @cached_property
    def facts(self) -> dict[str, str]:
        facts = labels.unpacked(self.record["labels"])
        if project := self.view["project"]:
            facts["P"] = project
        if "notify" in facts:  # which qsub and qrsh always give
            return facts
        limit, command = self.view["time_limit"], self.record["command"]
        facts = {
            "l": f"h_rt={limit:.0f}" if limit else "",
            "cwd": self.record["program"]["directory"]
            if command or self.record["program"]["script"]
            else "",
            "script": "" if self.record["program"]["script"] else "".join(command[:1]),
            "t": ",".join(values.range_text(*each) for each in self.indices),
            "P": project or "",
        }
        return {key: value for key, value in facts.items() if value}

    @property
    def label(self) -> str:
        return str(self.id) if self.index is None else f"{self.id}.{self.index}"

    @property
    def waiting(self) -> Indices:
        """An array's tasks that have no record."""
        array = self.record["array"] if self.is_array else None
        return tuple((first, last, step) for first, last, step in array["waiting"]) if array else ()

    @property
    def indices(self) -> Indices:
        array = self.record["array"] if self.is_array else None
        return tuple(array["indices"]) if array else ()

    @property
    def step(self) -> int:
        return self.indices[0][2]

    @property
    def parts(self) -> list[Job]:
        """Whatever of it can run by itself and has not ended."""
        return [each for each in (self.tasks if self.is_array else [self]) if each.is_live]

    @property
    def attempts(self) -> list[AttemptRecord]:
        return self.record["attempts"]

    @property
    def slices(self) -> list[SliceRecord]:
        return self.attempts[-1]["slices"] if self.runs else []

    @property
    def slots(self) -> int:
        return self.slots_of(self.slices) if self.runs else int(self.view["cpus"])

    def slots_of(self, slices: Iterable[SliceRecord]) -> int:
        """An exclusive job holds more CPUs than it has slots."""
        each = self.record["shape"]["cpus"]
        return sum(held["procs"] * each if each > 0 else held["cpus"] for held in slices)

    @property
    def queue(self) -> str:
        return f"{self.view['partition']}@{self.view['nodes'][0]}" if self.runs else ""

    @property
    def in_error(self) -> bool:
        code = self.record["rules"]["hold_on_exit"]
        ended_so = code and self.attempts and self.attempts[-1]["exit_code"] == code
        return bool(ended_so and self.record["held"] and not self.runs)

    @property
    def state(self) -> str:
        """For an array, that of its tasks without a record."""
        if not self.is_live:
            return "z"
        if self.runs:
            doomed = self.view["cause"] in ("cancelled", "client-lost", "timeout")
            marks = "d" * doomed + "h" * self.record["held"] + "R" * (len(self.attempts) > 1)
            return marks + self.view["state"][0]
        if self.in_error:
            return "Eqw"
        held = self.record["held"] or self.record["after"]
        return ("h" if held else "") + ("Rq" if self.attempts else "qw")

    @property
    def priority(self) -> float:
        return min(1.0, max(0.0, 0.5 + int(self.view["priority"]) / 2048))

    def awaited(self, by_task: bool) -> list[int]:
        after = self.record["after"]
        paired = (each for each in after if (each["kind"] == "same-index") == by_task)
        return list(dict.fromkeys(each["job"] for each in paired))


def listed(connection: Connection, **fields: Any) -> Iterator[Job]:
    return map(Job, connection.pages(raw=True, **fields))


def with_tasks(connection: Connection, **fields: Any) -> dict[int, Job]:
    """By id. The integer ids that tasks have of their own mean nothing to these commands."""
    found = list(listed(connection, tasks=True, **fields))
    jobs = {job.id: job for job in found if job.index is None}
    for task in sorted(found, key=lambda job: job.index or 0):
        if task.index is not None and task.id in jobs:
            jobs[task.id].tasks.append(task)
    return jobs


def owners(patterns: Sequence[str]) -> list[str]:
    """The users for a selector; none if only `owned` can tell."""
    names = [caller() if each == "$user" else each for each in patterns]
    return [] if set("".join(names)) & set("*?[") else names


def owned(jobs: Iterable[Job], patterns: Sequence[str]) -> list[Job]:
    tests = [values.wildcard(caller() if each == "$user" else each) for each in patterns]
    return [job for job in jobs if any(test(job.user) for test in tests)]


class Finder:
    """Jobs that have not ended. An id may be anybody's; a name is looked for among `users`."""

    def __init__(
        self, connection: Connection, texts: Iterable[str], users: Sequence[str] = ("$user",)
    ) -> None:
        self._connection, self._users = connection, users
        self._ids = list(filter(is_id, texts))

    @cached_property
    def _by_id(self) -> dict[int, Job]:
        ids, found = self._ids, dict[int, Job]()
        for start in range(0, len(ids), 1000):
            select = {"ids": ids[start : start + 1000]}
            found |= {
                job.id: job for job in listed(self._connection, select=select) if job.index is None
            }
        # Apart, so that the ended tasks of a large array are not fetched.
        if arrays := [str(job.id) for job in found.values() if job.is_array and job.is_live]:
            found |= with_tasks(self._connection, select={"ids": arrays, "states": LIVE})
        return found

    @cached_property
    def of_the_users(self) -> list[Job]:
        found = with_tasks(self._connection, select={"users": owners(self._users)})
        return owned(found.values(), self._users)

    def is_known(self, text: str) -> bool:
        return is_id(text) and int(text) in self._by_id

    def named(self, text: str) -> list[Job]:
        if is_id(text):
            job = self._by_id.get(int(text))
            return [job] if job and job.is_live else []
        matches = values.wildcard(text)
        return [job for job in self.of_the_users if matches(job.name)]
