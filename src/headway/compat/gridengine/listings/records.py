"""An accounting record: one attempt that has ended."""

from __future__ import annotations

import signal
import time

from headway.compat.gridengine import jobs, labels, values
from headway.compat.gridengine.jobs import Job
from headway.compat.gridengine.listings.rows import DEPARTMENT
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from headway.protocol.typed.records import AttemptRecord

_OVER_LIMIT = "37  : qmaster enforced h_rt, h_cpu, or h_vmem limit"
_KILLED = "100 : assumedly after job"
_AGAIN = "25  : rescheduling"
_FAILURES = {
    **{"timeout": _OVER_LIMIT, "out-of-memory": _OVER_LIMIT},
    **{"requeued": _AGAIN, "preempted": _AGAIN},
    **{"node-lost": "21  : in recognizing job", "node-fault": "1   : assumedly before job"},
}
_STAGES = {
    "directory": "28  : changing into working directory",
    "stream": "26  : opening input/output file",
}
_NOT_MEASURED = (
    *("ru_minflt", "ru_majflt", "ru_nswap", "ru_inblock", "ru_oublock"),
    *("ru_msgsnd", "ru_msgrcv", "ru_nsignals", "ru_nvcsw", "ru_nivcsw"),
)


class Record:
    """`keys` has what qacct selects and groups by, under the letters of its options."""

    def __init__(self, job: Job, attempt: AttemptRecord) -> None:
        self.job, self._attempt = job, attempt
        self.started_at: float = attempt["started_at"]
        self.ended_at: float = attempt["ended_at"] or self.started_at
        self.seconds = self.ended_at - self.started_at
        self.cpu_seconds: float = attempt["cpu_seconds"]
        self.keys = {
            "h": attempt["slices"][0]["node"],
            "q": job.view["partition"],
            "g": jobs.account_of(job.user)[1],
            "o": job.user,
            "P": job.facts.get("P", "NONE"),
            "D": DEPARTMENT,
            "pe": job.facts.get("pe", "").rpartition(" ")[0] or "NONE",
            "slots": str(job.slots_of(attempt["slices"])),
            "ar": str(job.record["shape"]["reservation"] or "undefined"),
            "A": job.facts.get("A", "sge"),
        }

    def _failure(self) -> str:
        outcome, rules = self._attempt["outcome"], self.job.record["rules"]
        cause, stage = (outcome["cause"], outcome["stage"]) if outcome else ("exit", "")
        if cause == "launch":
            return _STAGES.get(stage, "27  : searching requested shell")
        if cause != "exit":
            return _FAILURES.get(cause, _KILLED)
        asked = {labels.EXIT_AGAIN: _AGAIN, labels.EXIT_ERROR: "30  : application error returned"}
        return (
            asked.get(self._attempt["exit_code"] or 0, "0    ")
            if rules["hold_on_exit"]
            else "0    "
        )

    def _exit_status(self) -> str:
        code, number = self._attempt["exit_code"], self._attempt["signal"]
        # An attempt that was lost with its node has no code, and must not pass for a success.
        status = f"{int(self._failure() != '0    ') if code is None else code:<20}"
        return f"{status} ({signal.strsignal(number)})" if number else status

    def _category(self) -> str:
        facts = self.job.facts
        options = [f"-{key} {facts[key]}" for key in ("q", "l", "pe", "P") if key in facts]
        return " ".join(options) or "NONE"

    def lines(self) -> Iterator[str]:
        job, keys = self.job, self.keys
        peak = values.size_text(self._attempt["peak_memory"]) + "B"
        padded = {
            **{"qname": keys["q"], "hostname": keys["h"], "group": keys["g"], "owner": job.user},
            **{"project": keys["P"], "department": DEPARTMENT, "jobname": job.name},
            **{"jobnumber": job.id, "taskid": job.index, "account": keys["A"]},
            "priority": job.view["priority"],
        }
        fields = {name: "undefined" if v is None else f"{v:<20}" for name, v in padded.items()}
        fields |= {
            "qsub_time": time.ctime(job.view["submitted_at"]),
            "start_time": time.ctime(self.started_at),
            "end_time": time.ctime(self.ended_at),
            **{"granted_pe": f"{keys['pe']:20}", "slots": f"{keys['slots']:20}"},
            **{"failed": self._failure(), "exit_status": self._exit_status()},
            "ru_wallclock": f"{self.seconds:.0f}s",
            **{"ru_utime": f"{self.cpu_seconds:.3f}s", "ru_stime": "0.000s", "ru_maxrss": peak},
            **dict.fromkeys(("ru_ixrss", "ru_ismrss", "ru_idrss", "ru_isrss"), "0.000B"),
            **dict.fromkeys(_NOT_MEASURED, f"{0:<20}"),
            **{
                "cpu": f"{self.cpu_seconds:.3f}s",
                "mem": "0.000Bs",
                "io": "0.000B",
                "iow": "0.000s",
            },
            **{"maxvmem": peak, "arid": keys["ar"], "ar_sub_time": "undefined"},
            "category": self._category(),
        }
        yield "=" * 62
        yield from (f"{name:12} {printable(value)}" for name, value in fields.items())
