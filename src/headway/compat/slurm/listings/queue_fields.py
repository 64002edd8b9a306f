"""What squeue can show of a job and of a step."""

from __future__ import annotations

import time

from headway.compat.slurm import CLUSTER
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.values import (
    group_name,
    moment_text,
    short_clock_text,
    size_text,
    user_ids,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.compat.slurm.listings.columns import Field
    from headway.compat.slurm.listings.jobs import Job, Step

NULL = "(null)"

# What no job here has: the letter, name, heading and value, with blanks between them.
_CONSTANTS = (
    "X CoreSpec CORE_SPEC N/A,s SelectJobInfo  ,"
    " system_comment SYSTEM_COMMENT (null), AssocID ASSOC_ID 0,"
    " BoardsPerNode BOARDS_PER_NODE 0, BurstBuffer BURST_BUFFER (null),"
    " BurstBufferState BURST_BUFFER_STATE (null), ClusterFeature CLUSTER_FEATURES (null),"
    " Container CONTAINER (null), cpus-per-tres CPUS_PER_TRES N/A,"
    " DelayBoot DELAY_BOOT 0:00, DerivedEC DERIVED_EC 0,"
    " LastSchedEval LAST_SCHED_EVAL N/A, MCSLabel MCSLABEL (null), mem-per-tres MEM_PER_TRES N/A,"
    " NTPerBoard NTASKS_PER_BOARD 0,"
    " Origin ORIGIN NA,"
    " OriginRaw ORIGIN_RAW NA, PreemptTime PREEMPT_TIME N/A,"
    " Profile PROFILE NotSet, Reboot REBOOT 0, ReqSwitch REQ_SWITCH 0, ResizeTime RESIZE_TIME N/A,"
    " SiblingsActive ACTIVE_SIBLINGS NA, SiblingsActiveRaw ACTIVE_SIBLINGS_RAW NA,"
    " SiblingsViable VIABLE_SIBLINGS NA, SiblingsViableRaw VIABLE_SIBLINGS_RAW NA,"
    " SPerBoard SOCKETS_PER_BOARD 0, tres-bind TRES_BIND N/A, tres-freq TRES_FREQ N/A,"
    " tres-per-socket TRES_PER_SOCKET N/A, Wait4Switch WAIT4SWITCH 0:00,"
    f" Cluster CLUSTER {CLUSTER}"
)


def constants(text: str) -> list[Field[Any]]:
    def field(letter: str, name: str, heading: str, value: str) -> Field[Any]:
        return letter, name, heading, lambda row: value

    return [field(*each.split(" ")) for each in text.split(",")]


def _when(moment: float | None) -> str:
    return moment_text(moment, "N/A")


def _nodes_or_reason(job: Job) -> str:
    on_nodes = job.state in ("RUNNING", "SUSPENDED", "COMPLETING", "COMPLETED", "CANCELLED")
    return job.node_list if on_nodes else f"({job.reason})"


def _time_left(job: Job) -> str:
    limit = job.view["time_limit"]
    return short_clock_text(limit and limit - job.elapsed)


def _pending_seconds(job: Job) -> int:
    return int(job.started_at or job.ended_at or time.time()) - int(job.view["submitted_at"])


def of_jobs(convert: bool) -> list[Field[Job]]:
    return [
        ("m", "MinMemory", "MIN_MEMORY", lambda j: size_text(j.memory[0], convert)),
        ("", "tres-alloc tres", "TRES_ALLOC", lambda j: jobs.joined(j.tres(convert).items())),
        *_OF_JOBS,
        *constants(_CONSTANTS),
    ]


_OF_JOBS: list[Field[Job]] = [
    ("a", "Account", "ACCOUNT", lambda j: j.account),
    ("A", "JobID", "JOBID", lambda j: j.id),
    ("b", "tres-per-node gres", "TRES_PER_NODE", lambda j: j.gres("node") or "N/A"),
    ("B", "BatchHost", "EXEC_HOST", lambda j: [*j.view["nodes"], "n/a"][0]),
    ("c", "MinCPUs", "MIN_CPUS", lambda j: j.least_cpus),
    ("C", "NumCPUs", "CPUS", lambda j: j.view["cpus"]),
    ("d", "MinTmpDisk", "MIN_TMP_DISK", lambda j: size_text(j.disk)),
    ("O", "Contiguous", "CONTIGUOUS", lambda j: int(j.shape["contiguous"])),
    ("", "Prefer", "PREFER", lambda j: j.labels.get("prefer", NULL)),
    ("", "HetJobID", "HET_JOB_ID", lambda j: "N/A" if j.component is None else j.id),
    ("", "HetJobOffset", "HET_JOB_OFFSET", lambda j: "N/A" if j.component is None else j.component),
    ("D", "NumNodes", "NODES", lambda j: j.node_count),
    ("e", "EndTime", "END_TIME", lambda j: _when(j.expected_end)),
    ("E", "Dependency", "DEPENDENCY", lambda j: j.dependency or NULL),
    ("f", "Feature", "FEATURES", lambda j: j.features or NULL),
    ("F", "ArrayJobID", "ARRAY_JOB_ID", lambda j: j.array_id),
    ("g", "GroupName", "GROUP", lambda j: group_name(j.view["user"])),
    ("G", "GroupID", "GROUP", lambda j: user_ids(j.view["user"])[1]),
    ("h", "OverSubscribe", "OVER_SUBSCRIBE", lambda j: j.sharing),
    ("H", "Sockets", "SOCKETS_PER_NODE", lambda j: j.least_hardware[0]),
    ("I", "Cores", "CORES_PER_SOCKET", lambda j: j.least_hardware[1]),
    ("J", "Threads", "THREADS_PER_CORE", lambda j: j.least_hardware[2]),
    ("z", "SCT", "S:C:T", lambda j: ":".join(j.least_hardware)),
    ("i", "JobArrayID", "JOBID", lambda j: j.label),
    ("j", "Name", "NAME", lambda j: j.view["name"]),
    ("k", "Comment", "COMMENT", lambda j: j.view["comment"] or NULL),
    ("K", "ArrayTaskID", "ARRAY_TASK_ID", lambda j: j.index or "N/A"),
    ("l", "TimeLimit", "TIME_LIMIT", lambda j: short_clock_text(j.view["time_limit"])),
    ("L", "TimeLeft", "TIME_LEFT", _time_left),
    ("M", "TimeUsed", "TIME", lambda j: short_clock_text(j.elapsed)),
    ("n", "ReqNodes", "REQ_NODES", lambda j: jobs.fold(j.shape["include"])),
    ("N", "NodeList", "NODELIST", lambda j: j.node_list),
    ("o", "Command", "COMMAND", lambda j: j.command or NULL),
    ("p", "Priority", "PRIORITY", lambda j: f"{j.priority / (2**32 - 1):.14f}"),
    ("P", "Partition", "PARTITION", lambda j: j.view["partition"]),
    ("q", "QOS", "QOS", lambda j: j.qos),
    ("Q", "PriorityLong", "PRIORITY", lambda j: j.priority),
    ("r", "Reason", "REASON", lambda j: j.reason),
    ("R", "ReasonList", "NODELIST(REASON)", _nodes_or_reason),
    ("S", "StartTime", "START_TIME", lambda j: _when(j.forecast()[0])),
    ("t", "StateCompact", "ST", lambda j: jobs.CODES[j.shown_state]),
    ("T", "State", "STATE", lambda j: j.shown_state),
    ("u", "UserName", "USER", lambda j: j.view["user"]),
    ("U", "UserID", "UID", lambda j: user_ids(j.view["user"])[0]),
    ("v", "Reservation", "RESERVATION", lambda j: j.labels.get("reservation", NULL)),
    ("V", "SubmitTime", "SUBMIT_TIME", lambda j: _when(j.view["submitted_at"])),
    ("w", "WCKey", "WCKEY", lambda j: j.labels.get("wckey", NULL)),
    ("W", "Licenses", "LICENSES", lambda j: j.labels.get("licenses", NULL)),
    ("x", "ExcNodes", "EXC_NODES", lambda j: jobs.fold(j.shape["exclude"])),
    ("y", "Nice", "NICE", lambda j: j.nice),
    ("Y", "SchedNodes", "SCHEDNODES", lambda j: j.forecast()[1] or NULL),
    ("Z", "WorkDir", "WORK_DIR", lambda j: j.directory or NULL),
    ("", "AccrueTime", "ACCRUE_TIME", lambda j: _when(j.eligible_at)),
    ("", "AllocNodes", "ALLOC_NODES", lambda j: j.labels.get("host", NULL)),
    ("", "AllocSID", "ALLOC_SID", lambda j: j.labels.get("session", 0)),
    ("", "admin_comment", "ADMIN_COMMENT", lambda j: j.labels.get("admin-comment") or NULL),
    ("", "HetJobIDSet", "HET_JOB_ID_SET", lambda j: "N/A" if j.component is None else j.id),
    ("", "Network", "NETWORK", lambda j: j.labels.get("network", NULL)),
    ("", "NTPerCore", "NTASKS_PER_CORE", lambda j: j.labels.get("ntasks-per-core", "N/A")),
    ("", "NTPerSocket", "NTASKS_PER_SOCKET", lambda j: j.labels.get("ntasks-per-socket", "N/A")),
    ("", "BatchFlag", "BATCH_FLAG", lambda j: int(j.is_batch)),
    ("", "cpus-per-task CPUsPerTask", "CPUS_PER_TASK", lambda j: j.cpus_per_task),
    ("", "EligibleTime", "ELIGIBLE_TIME", lambda j: _when(j.eligible_at)),
    ("", "exit_code", "EXIT_CODE", lambda j: j.exit[0] << 8 | j.exit[1]),
    ("", "MaxCPUs", "MAX_CPUS", lambda j: j.view["cpus"]),
    ("", "Deadline", "DEADLINE", lambda j: _when(j.view["deadline"])),
    ("", "MinTime", "TIME_MIN", lambda j: short_clock_text(j.view["min_time"], "0:00")),
    ("", "MaxNodes", "MAX_NODES", lambda j: j.shape["max_nodes"] or j.node_count),
    ("", "NTPerNode", "NTASKS_PER_NODE", lambda j: j.shape["procs_per_node"] or 0),
    ("", "NumTasks", "TASKS", lambda j: j.view["procs"]),
    ("", "PendingTime", "PENDING_TIME", _pending_seconds),
    ("", "Requeue", "REQUEUE", lambda j: int(j.requeues)),
    ("", "RestartCnt", "RESTART_COUNT", lambda j: j.restarts),
    ("", "StdErr", "STDERR", lambda j: j.path("error")),
    ("", "StdIn", "STDIN", lambda j: j.path("input")),
    ("", "StdOut", "STDOUT", lambda j: j.path("output")),
    ("", "tres-per-job", "TRES_PER_JOB", lambda j: j.gres("job") or "N/A"),
    ("", "tres-per-task", "TRES_PER_TASK", lambda j: j.gres("process") or "N/A"),
]

OF_STEPS: list[Field[Step]] = [
    ("A", "NumTasks", "TASKS", lambda s: s.view["procs"]),
    ("b", "tres-per-step tres-per-job", "TRES_PER_STEP", lambda s: s.job.gres("job") or NULL),
    ("i", "StepID", "STEPID", lambda s: s.label),
    ("j", "StepName Name", "NAME", lambda s: s.view["name"]),
    ("l", "TimeLimit", "TIME_LIMIT", lambda s: short_clock_text(s.view.get("time_limit"))),
    ("M", "TimeUsed", "TIME", lambda s: short_clock_text(s.elapsed)),
    ("N", "Nodes NodeList", "NODELIST", lambda s: s.node_list),
    ("P", "Partition", "PARTITION", lambda s: s.job.view["partition"]),
    ("S", "StartTime", "START_TIME", lambda s: _when(s.started_at)),
    ("u", "UserName", "USER", lambda s: s.job.view["user"]),
    ("U", "UserID", "UID", lambda s: user_ids(s.job.view["user"])[0]),
    ("", "ArrayJobID", "ARRAY_JOB_ID", lambda s: s.job.array_id),
    ("", "ArrayTaskID", "ARRAY_TASK_ID", lambda s: s.job.index or "N/A"),
    ("", "JobID", "JOB_ID", lambda s: s.job.id),
    ("", "NumCPUs", "NUM_CPUS", lambda s: s.view["cpus"]),
    ("", "StepState", "STATE", lambda s: s.state),
    ("", "tres-per-node", "TRES_PER_NODE", lambda s: s.job.gres("node") or NULL),
    ("", "tres-per-task", "TRES_PER_TASK", lambda s: s.job.gres("process") or NULL),
    *constants(
        f" Cluster CLUSTER {CLUSTER}, Container CONTAINER (null), CPUFreq CPU_FREQ N/A,"
        " cpus-per-tres CPUS_PER_TRES (null), mem-per-tres MEM_PER_TRES (null),"
        " Network NETWORK (null), ResvPorts RESERVED_PORTS (null), tres-bind TRES_BIND (null),"
        " tres-freq TRES_FREQ (null), tres-per-socket TRES_PER_SOCKET (null)"
    ),
]
