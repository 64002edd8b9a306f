"""What sacct can show of a job and of a step."""

from __future__ import annotations

import time

from headway.compat.slurm import CLUSTER
from headway.compat.slurm.listings import jobs, report
from headway.compat.slurm.values import (
    clock_text,
    group_name,
    measured_text,
    moment_text,
    size_text,
    user_ids,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from headway.compat.slurm.listings.jobs import Job, Run, Step

    Row = TypeVar("Row")
    Values = dict[str, Callable[[Row], object]]

# Those that are in none of the tables below are not measured, and stay empty.
WIDTHS = report.widths(
    "Account:10 AdminComment:15 AllocCPUS:10 AllocNodes:10 AllocTRES:10 AssocID:7 AveCPU:10 "
    "AveCPUFreq:10 AveDiskRead:14 AveDiskWrite:14 AvePages:10 AveRSS:10 AveVMSize:10 BlockID:16 "
    "Cluster:10 Comment:14 Constraints:19 ConsumedEnergy:14 ConsumedEnergyRaw:17 Container:19 "
    "CPUTime:10 CPUTimeRAW:10 DBIndex:-10 DerivedExitCode:15 Elapsed:10 ElapsedRaw:10 Eligible:19 "
    "End:19 ExitCode:8 Flags:19 GID:6 Group:9 JobID:-12 JobIDRaw:-12 JobName:10 Layout:9 "
    "MaxDiskRead:12 MaxDiskReadNode:15 MaxDiskReadTask:15 MaxDiskWrite:12 MaxDiskWriteNode:16 "
    "MaxDiskWriteTask:16 MaxPages:8 MaxPagesNode:12 MaxPagesTask:14 MaxRSS:10 MaxRSSNode:10 "
    "MaxRSSTask:10 MaxVMSize:10 MaxVMSizeNode:14 MaxVMSizeTask:14 McsLabel:12 MinCPU:10 "
    "MinCPUNode:10 MinCPUTask:10 NCPUS:10 NNodes:8 NodeList:15 NTasks:8 Partition:10 Priority:10 "
    "QOS:10 QOSRAW:6 Reason:22 ReqCPUFreq:10 ReqCPUFreqGov:13 ReqCPUFreqMax:13 ReqCPUFreqMin:13 "
    "ReqCPUS:8 ReqMem:10 ReqNodes:8 ReqTRES:10 Reservation:20 ReservationId:8 Reserved:10 "
    "ResvCPU:10 ResvCPURAW:10 Start:19 State:10 Submit:19 SubmitLine:20 Suspended:10 "
    "SystemComment:15 SystemCPU:10 Timelimit:10 TimelimitRaw:10 TotalCPU:10 TRESUsageInAve:14 "
    "TRESUsageInMax:14 TRESUsageInMaxNode:18 TRESUsageInMaxTask:18 TRESUsageInMin:14 "
    "TRESUsageInMinNode:18 TRESUsageInMinTask:18 TRESUsageInTot:14 TRESUsageOutAve:15 "
    "TRESUsageOutMax:15 TRESUsageOutMaxNode:19 TRESUsageOutMaxTask:19 TRESUsageOutMin:15 "
    "TRESUsageOutMinNode:19 TRESUsageOutMinTask:19 TRESUsageOutTot:15 UID:6 User:9 UserCPU:10 "
    "WCKey:10 WCKeyID:10 WorkDir:20 "
    # Those of later releases come last, so that a name that is cut short means what it did.
    "Extra:14 FailedNode:10 Licenses:10 Planned:10 PlannedCPU:10 PlannedCPURAW:10 Restarts:8 "
    "StdErr:20 StdIn:20 StdOut:20"
)
USUAL = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
BRIEF = "JobID,State,ExitCode"
LONG = (
    "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,"
    "MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,"
    "MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,"
    "ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,"
    "MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,"
    "ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,"
    "TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,"
    "TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot"
)


def _cpu_text(seconds: float) -> str:
    if not 0.001 <= seconds < 3600:
        return clock_text(seconds)
    return f"{clock_text(seconds)[3:]}.{int(seconds % 1 * 1000):03}"


def _state(run: Run) -> str:
    by_user = run.state == "CANCELLED" and run.view["by"] and isinstance(run, jobs.Job)
    return f"CANCELLED by {user_ids(run.view['by'])[0]}" if by_user else run.state


def _exit_of_job(job: Job) -> str:
    """A job that was stopped has no code of its own: its batch step has."""
    stopped = job.state in ("CANCELLED", "TIMEOUT", "NODE_FAIL", "REQUEUED", "PREEMPTED")
    return "0:0" if stopped else "{}:{}".format(*job.exit)


def _waited(job: Job) -> int:
    until = job.started_at or job.ended_at or time.time()
    return max(0, int(until) - int(job.eligible_at or until))


def _asked_cpus(job: Job) -> int:
    return int(job.view["procs"]) * job.cpus_per_task


def _memory(step: Step) -> int:
    """At most: only the peak of the node that used most is kept."""
    return step.view["peak_memory"] * len(step.view["nodes"])


def _only_node(step: Step) -> str:
    return step.node_list if len(step.view["nodes"]) == 1 else ""


def _only_task(step: Step) -> str:
    return "0" if step.view["procs"] == 1 else ""


def _limit(job: Job) -> float | None:
    limit: float | None = job.view["time_limit"]
    return limit


_OF_BOTH: Values[Run] = {
    "AllocCPUS": lambda r: r.view["cpus"],
    "AllocNodes": lambda r: len(r.view["nodes"]),
    "Cluster": lambda r: CLUSTER,
    "CPUTime": lambda r: clock_text(r.elapsed * r.view["cpus"]),
    "CPUTimeRAW": lambda r: r.elapsed * r.view["cpus"],
    "Elapsed": lambda r: clock_text(r.elapsed),
    "ElapsedRaw": lambda r: r.elapsed,
    "End": lambda r: moment_text(r.ended_at),
    "JobID": lambda r: r.label,
    "JobName": lambda r: r.name,
    "NCPUS": lambda r: r.view["cpus"],
    "NodeList": lambda r: r.node_list or "None assigned",
    "Start": lambda r: moment_text(r.started_at, "Unknown" if r.state == "PENDING" else "None"),
    "State": _state,
    "Suspended": lambda r: clock_text(round(r.view["suspended_seconds"])),
    "SystemCPU": lambda r: _cpu_text(r.view["system_seconds"]),
    "TotalCPU": lambda r: _cpu_text(r.view["cpu_seconds"]),
    "UserCPU": lambda r: _cpu_text(max(0, r.view["cpu_seconds"] - r.view["system_seconds"])),
}
_OF_JOBS: Values[Job] = {
    "Account": lambda j: j.account,
    "Comment": lambda j: j.view["comment"],
    "Constraints": lambda j: j.features,
    "DerivedExitCode": lambda j: "{}:{}".format(
        *max([(0, 0), *(step.exit for step in j.steps() if step.number != "batch")])
    ),
    "Eligible": lambda j: moment_text(j.eligible_at),
    "ExitCode": _exit_of_job,
    "GID": lambda j: user_ids(j.view["user"])[1],
    "Group": lambda j: group_name(j.view["user"]),
    "JobIDRaw": lambda j: j.id,
    "NNodes": lambda j: j.node_count,
    "Partition": lambda j: j.view["partition"],
    "Priority": lambda j: j.priority,
    "QOS": lambda j: j.qos,
    "Reason": lambda j: j.reason if j.state == "PENDING" else "None",
    "ReqCPUS": _asked_cpus,
    "ReqNodes": lambda j: j.node_count,
    "Reservation": lambda j: j.labels.get("reservation", ""),
    "ReservationId": lambda j: j.shape["reservation"] or "",
    "Reserved": lambda j: clock_text(_waited(j)),
    "ResvCPU": lambda j: clock_text(_waited(j) * _asked_cpus(j)),
    "ResvCPURAW": lambda j: _waited(j) * _asked_cpus(j),
    "Submit": lambda j: moment_text(j.view["submitted_at"]),
    "SubmitLine": lambda j: j.labels.get(".line", j.command),
    "Extra": lambda j: j.labels.get("extra", ""),
    "FailedNode": lambda j: j.node_list if j.state == "NODE_FAIL" and j.node_count == 1 else "",
    "Licenses": lambda j: j.labels.get("licenses", ""),
    "Planned": lambda j: clock_text(_waited(j)),
    "PlannedCPU": lambda j: clock_text(_waited(j) * _asked_cpus(j)),
    "PlannedCPURAW": lambda j: _waited(j) * _asked_cpus(j),
    "Restarts": lambda j: j.restarts,
    "StdErr": lambda j: j.path("error"),
    "StdIn": lambda j: j.path("input"),
    "StdOut": lambda j: j.path("output"),
    "Timelimit": lambda j: clock_text(_limit(j)),
    "TimelimitRaw": lambda j: int(-(-limit // 60)) if (limit := _limit(j)) else "UNLIMITED",
    "UID": lambda j: user_ids(j.view["user"])[0],
    "User": lambda j: j.view["user"],
    "WCKey": lambda j: j.labels.get("wckey", ""),
    "WorkDir": lambda j: j.directory,
}
_OF_STEPS: Values[Step] = {
    "Account": lambda s: s.job.account,
    "AveCPU": lambda s: clock_text(s.view["cpu_seconds"] / s.view["procs"]),
    "Eligible": lambda s: moment_text(s.started_at),
    "ExitCode": lambda s: "{}:{}".format(*s.exit),
    "JobIDRaw": lambda s: f"{s.job.id}.{s.number}",
    "Layout": lambda s: s.layout,
    "NNodes": lambda s: len(s.view["nodes"]),
    "NTasks": lambda s: s.view["procs"],
    "ReqCPUS": lambda s: s.view["cpus"],
    "ReqNodes": lambda s: len(s.view["nodes"]),
    "Submit": lambda s: moment_text(s.started_at),
}


def tables(unit: str, convert: bool) -> tuple[Values[Job], Values[Step]]:
    """For jobs and for steps, with sizes in `unit` if there is one."""

    def size(amount: float, usual: str) -> str:
        if not unit:
            return size_text(amount, convert, usual)
        number = amount / 1024 ** " KMGTP".index(unit)
        return f"{number:.{0 if number.is_integer() else 2}f}{unit}" if amount else "0"

    def tres(run: Run, nodes: int, **more: object) -> str:
        memory = {"mem": size(run.view["memory"], "M")} if run.view["memory"] else {}
        return jobs.joined(sorted({**jobs.tres(run.view, nodes), **memory, **more}.items()))

    of_jobs: Values[Job] = {
        "AllocTRES": lambda j: tres(j, j.node_count, billing=j.view["cpus"]) if j.node_list else "",
        "ReqTRES": lambda j: tres(j, j.node_count, billing=_asked_cpus(j), cpu=_asked_cpus(j)),
        "ReqMem": lambda j: size(j.view["memory"], "M"),
    }

    def moved(amount: float) -> str:
        return size(amount, "K") if unit else measured_text(amount, convert)

    def usage(step: Step, side: str, parts: int = 1) -> str:
        view = step.view
        if side == "Out":
            return f"fs/disk={int(view['written_bytes'] / parts)}"
        cpu, memory = clock_text(view["cpu_seconds"] / parts), size(_memory(step) / parts, "K")
        return f"cpu={cpu},fs/disk={int(view['read_bytes'] / parts)},mem={memory}"

    of_steps: Values[Step] = {
        "AveDiskRead": lambda s: moved(s.view["read_bytes"] / s.view["procs"]),
        "AveDiskWrite": lambda s: moved(s.view["written_bytes"] / s.view["procs"]),
        "AveRSS": lambda s: size(_memory(s) / s.view["procs"], "K"),
        "MaxDiskRead": lambda s: moved(s.view["most_read_bytes"]),
        "MaxDiskWrite": lambda s: moved(s.view["most_written_bytes"]),
        "TRESUsageInAve": lambda s: usage(s, "In", s.view["procs"]),
        "TRESUsageInTot": lambda s: usage(s, "In"),
        "TRESUsageOutAve": lambda s: usage(s, "Out", s.view["procs"]),
        "TRESUsageOutTot": lambda s: usage(s, "Out"),
        **dict.fromkeys(("MaxDiskReadNode", "MaxDiskWriteNode", "MaxRSSNode"), _only_node),
        **dict.fromkeys(("MaxDiskReadTask", "MaxDiskWriteTask", "MaxRSSTask"), _only_task),
        "AllocTRES": lambda s: tres(s, len(s.view["nodes"])),
        "MaxRSS": lambda s: size(s.view["peak_memory"], "K"),
    }
    return {**_OF_BOTH, **_OF_JOBS, **of_jobs}, {**_OF_BOTH, **_OF_STEPS, **of_steps}
