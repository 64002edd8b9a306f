"""`qstat -j`."""

from __future__ import annotations

import time

from headway.client.records import completed
from headway.client.wire import Connection
from headway.compat.gridengine import jobs, values
from headway.compat.gridengine.command import show
from headway.compat.gridengine.jobs import Job
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from headway.protocol.typed import drafts

_ORIGIN = ("HOME", "LOGNAME", "PATH", "SHELL", "TZ", "WORKDIR", "HOST")
# By the native reason: what is said of one job, and what stands over a list of them.
OBSTACLES = {
    "held": ("Job is in hold state", "Jobs dropped because of hold state"),
    "error": ("Job is in error state", "Jobs dropped because of error state"),
    "begin": ("execution time not reached", "Jobs can not run because execution time not reached"),
    "dependency": (
        "job dropped because of job dependencies",
        "Job dropped because of job dependencies",
    ),
}


class Description:
    """A job with all that is told of it. `facts` are as in `labels`."""

    def __init__(self, job: Job, connection: Connection | None) -> None:
        self.job, self._connection = job, connection
        self.uid, self.group, self.gid = jobs.account_of(job.user)
        self.facts = job.facts
        self.cap: int = array["cap"] or 0 if (array := job.record["array"]) else 0
        self.running = [part for part in job.parts if part.runs]
        self.successors: list[Job] = []

    def followers(self, by_task: bool) -> list[int]:
        return [each.id for each in self.successors if self.job.id in each.awaited(by_task)]

    def obstacles(self) -> list[str]:
        job = self.job
        waiting = [job] if job.waiting else [part for part in job.parts if not part.runs]
        if not waiting or self._connection is None:
            return []
        if (reason := reason_of(waiting[0])) in OBSTACLES:
            return [OBSTACLES[reason][0]]
        causes = self._connection.ask("why", job=waiting[0].view["label"])["causes"]
        return [each["message"].replace("{at}", time.ctime(each["at"] or 0)) for each in causes]

    def lines(self) -> Iterator[str]:
        for name, value in (*self._origin(), *self._request(), *self._relations()):
            if value not in ("", None):
                gap = 23 if name == "parallel environment" else 28
                yield printable(f"{name + ':':{gap - 1}} {value}")
        for part in self.running:
            cpu, peak = part.view["cpu_seconds"], values.size_text(part.view["peak_memory"])
            use = f"mem=0.00000 GB s, io=0.00000 GB, vmem=N/A, maxvmem={peak}"
            yield f"usage      {part.index or 1:4}:            cpu={values.clock_text(cpu)}, {use}"
        for part in self.job.parts:
            if part.in_error:
                ended = time.localtime(part.attempts[-1]["ended_at"])
                reason = time.strftime("%m/%d/%Y %H:%M:%S: exit_status of job start = 100", ended)
                yield f"error reason       {part.index or 1:4}:      {reason}"
        for place, message in enumerate(self.obstacles()):
            yield f"{'' if place else 'scheduling info:':28}{printable(message)}"

    def _origin(self) -> Iterator[tuple[str, object]]:
        job = self.job
        yield "job_number", job.id or "unassigned"
        yield "exec_file", f"job_scripts/{job.id}" if job.id else None
        yield "submission_time", time.ctime(job.view["submitted_at"]) if job.id else None
        yield from {
            "owner": job.user,
            "uid": self.uid,
            "group": self.group,
            "gid": self.gid,
        }.items()
        for name in _ORIGIN:
            key = "log_name" if name == "LOGNAME" else name.lower()
            yield f"sge_o_{key}", self.facts.get(f"origin {name}")
        yield "execution_time", job.view["begin"] and time.ctime(job.view["begin"])

    def _request(self) -> Iterator[tuple[str, object]]:
        job, fact = self.job, self.facts.get
        paths = {key: fact(key) and f"NONE:NONE:{fact(key, '').lstrip(':')}" for key in "oei"}
        host = fact("origin HOST")
        yield from {
            "account": fact("A", "sge"),
            "cwd": fact("cwd"),
            "stderr_path_list": paths["e"],
            "reserve": "y" if fact("R") == "y" else None,
            "merge": "y" if fact("j") == "y" else None,
            "hard resource_list": fact("l"),
            "soft resource_list": fact("soft l"),
            "mail_options": fact("m"),
            "mail_list": fact("M") or (host and f"{job.user}@{host}"),
            "notify": "TRUE" if fact("notify") == "y" else "FALSE",
            "job_name": job.name,
            "stdout_path_list": paths["o"],
            "stdin_path_list": paths["i"],
            "priority": job.view["priority"] or None,
            "jobshare": fact("js", "0"),
            "verify": None if job.id else "-verify",
            "hard_queue_list": fact("q"),
            "soft_queue_list": fact("soft q"),
            "restart": fact("r"),
            "shell_list": fact("S") and f"NONE:{fact('S')}",
            "env_list": fact("v"),
            "job_args": fact("args"),
            "master hard queue_list": fact("masterq"),
            "script_file": fact("script"),
            "parallel environment": fact("pe", "").replace(" ", " range: "),
        }.items()

    def _relations(self) -> Iterator[tuple[str, object]]:
        fact = self.facts.get
        for prefix, key, by_task in (("jid", "hold_jid", False), ("ja_ad", "hold_jid_ad", True)):
            yield f"{prefix}_predecessor_list (req)", fact(key)
            yield f"{prefix}_predecessor_list", ",".join(map(str, self.job.awaited(by_task)))
            yield f"{prefix}_successor_list", ",".join(map(str, self.followers(by_task)))
        yield "project", fact("P")
        yield "ar_id", self.job.record["shape"]["reservation"]
        yield "job-array tasks", fact("t")
        yield "maximum concurrency", self.cap or None
        yield "context", fact("context")
        yield from {"binding": "NONE", "job_type": fact("type", "NONE")}.items()


def reason_of(job: Job) -> str:
    return "error" if job.in_error else job.view["reason"] or ""


def print_unsubmitted(submission: drafts.Submission) -> None:
    """For `qsub -verify`. A submission has most of the fields of a view and of a record."""
    view: Any = {
        "id": 0,
        "array_id": None,
        "index": None,
        "user": jobs.caller(),
        "state": "pending",
        "project": "",  # which only the controller can tell
    }
    record = completed({**submission, "array": {"cap": submission["array"].partition("%")[2]}})
    show(Description(Job(view | dict(submission, record=record)), None).lines())
