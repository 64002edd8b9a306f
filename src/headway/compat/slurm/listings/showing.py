"""What `scontrol show` prints: records of Key=Value pairs, each a list of lines."""

from __future__ import annotations

import os
import time

from headway.compat.slurm import CLUSTER, KILL_WAIT, MIN_JOB_AGE, RELEASE, values
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.values import clock_text, moment_text, size_text
from headway.model import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from headway.compat.slurm.listings.jobs import Job, Step
    from headway.compat.slurm.listings.nodes import Node
    from headway.protocol.typed.views import NodeView, PartitionView, ReservationView


_STREAMS: tuple[tuple[str, Literal["input", "output", "error"]], ...] = (
    ("Err", "error"),
    ("In", "input"),
    ("Out", "output"),
)
_NULL = "(null)"


def job_lines(job: Job) -> list[str]:
    view, labels = job.view, job.labels
    user, (uid, gid) = view["user"], values.user_ids(view["user"])
    array = f"ArrayJobId={job.array_id} ArrayTaskId={job.index} " if job.index else ""
    if job.tasks and view["array"]["cap"]:
        array += f"ArrayTaskThrottle={view['array']['cap']} "
    start = job.forecast()[0]
    return [
        f"JobId={job.id} {array}JobName={view['name']}",
        f"UserId={user}({uid}) GroupId={values.group_name(user)}({gid}) MCS_label=N/A",
        f"Priority={job.priority} Nice={-view['priority']} Account={job.account} "
        f"QOS={labels.get('qos', 'normal')}"
        + (f" WCKey={labels['wckey']}" if "wckey" in labels else ""),
        f"JobState={job.state} Reason={job.reason} Dependency={job.dependency or _NULL}",
        f"Requeue={int(job.requeues)} Restarts={job.restarts} BatchFlag={int(job.is_batch)} "
        f"Reboot=0 ExitCode={job.exit[0]}:{job.exit[1]}",
        f"RunTime={clock_text(job.elapsed)} TimeLimit={clock_text(view['time_limit'])} "
        f"TimeMin={clock_text(view['min_time']) if view['min_time'] else 'N/A'}",
        f"SubmitTime={moment_text(view['submitted_at'])} "
        f"EligibleTime={moment_text(job.eligible_at)}",
        f"AccrueTime={moment_text(job.eligible_at)}",
        f"StartTime={moment_text(start)} EndTime={moment_text(job.expected_end)} "
        f"Deadline={moment_text(view['deadline'], 'N/A')}",
        "SuspendTime=None SecsPreSuspend=0 Scheduler=Main",
        f"Partition={view['partition']} AllocNode:Sid={labels.get('host', _NULL)}:0",
        *_resource_lines(job),
        f"Command={job.command or _NULL}",
        f"WorkDir={job.directory or _NULL}",
        *([f"Comment={view['comment']} "] if view["comment"] else []),
        *(f"Std{short}={job.path(stream)}" for short, stream in _STREAMS if job.is_batch),
        "Power=",
        *(
            f"TresPer{name}={amounts}"
            for name, per in (("Job", "job"), ("Node", "node"), ("Task", "process"))
            if (amounts := job.gres(per))
        ),
        "",
    ]


def _resource_lines(job: Job) -> list[str]:
    view, shape, (memory, per) = job.view, job.shape, job.memory
    nodes = str(job.node_count)
    if job.state == "PENDING" and shape["nodes"]:
        nodes += f"-{shape['max_nodes'] or nodes}"
    reservation = job.labels.get("reservation")
    return [
        f"ReqNodeList={jobs.fold(shape['include']) or _NULL} "
        f"ExcNodeList={jobs.fold(shape['exclude']) or _NULL}",
        f"NodeList={job.node_list}",
        *(f"BatchHost={name}" for name in view["nodes"][:1]),
        f"NumNodes={nodes} NumCPUs={view['cpus']} NumTasks={view['procs']} "
        f"CPUs/Task={job.cpus_per_task} ReqB:S:C:T=0:0:*:*",
        f"TRES={jobs.joined(job.tres().items())}",
        f"Socks/Node=* NtasksPerN:B:S:C={shape['procs_per_node'] or 0}:0:*:* CoreSpec=*",
        f"MinCPUsNode={job.least_cpus} MinMemory{'CPU' if per == 'cpu' else 'Node'}="
        f"{size_text(memory)} MinTmpDiskNode=0",
        f"Features={job.features or _NULL} DelayBoot=00:00:00",
        *([f"Reservation={reservation}"] if reservation else []),
        f"OverSubscribe={'NO' if shape['exclusive'] else 'OK'} Contiguous=0 "
        f"Licenses={job.labels.get('licenses', _NULL)} Network={_NULL}",
    ]


def step_lines(step: Step) -> list[str]:
    view, owner = step.view, step.job.view
    return [
        f"StepId={step.label} UserId={values.user_ids(owner['user'])[0]} "
        f"StartTime={moment_text(step.started_at)} TimeLimit=UNLIMITED",
        f"State={step.state} Partition={owner['partition']} NodeList={step.node_list}",
        f"Nodes={len(view['nodes'])} CPUs={view['cpus']} Tasks={view['procs']} "
        f"Name={view['name']} Network={_NULL}",
        f"TRES={jobs.joined(jobs.tres(view, len(view['nodes'])).items())}",
    ]


def node_lines(node: Node) -> list[str]:
    view = node.view
    used: dict[str, float] = {"cpus": node.used_cpus, "memory": node.used_memory * values.MEBIBYTE}
    used["gpus"] = view["gpus"] - view["free_gpus"] if view["jobs"] else 0
    whole = jobs.tres(view, 0) | {"billing": str(node.cpus)}
    return [
        f"NodeName={node.name} Arch={view['attributes'].get('arch', 'unknown')} "
        f"CoresPerSocket={node.cpus} ",
        f"CPUAlloc={node.used_cpus} CPUEfctv={node.cpus} CPUTot={node.cpus} CPULoad={node.load}",
        f"AvailableFeatures={node.features or _NULL}",
        f"ActiveFeatures={node.features or _NULL}",
        f"Gres={node.gres() or _NULL}",
        f"NodeAddr={view['address'] or node.name} NodeHostName={node.name} Version={RELEASE}",
        f"RealMemory={node.memory} AllocMem={node.used_memory} "
        f"FreeMem={node.free_memory or 'N/A'} Sockets=1 Boards=1",
        f"State={'+'.join(node.flags).upper()} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A "
        "MCS_label=N/A",
        f"Partitions={','.join(view['partitions'])} ",
        f"CfgTRES={jobs.joined(whole.items())}",
        f"AllocTRES={jobs.joined(jobs.tres(used, 0).items())}",
        *([f"Reason={node.reason}"] if node.reason else []),
    ]


def partition_lines(partition: PartitionView, nodes: list[NodeView]) -> list[str]:
    members = [node for node in nodes if partition["name"] in node["partitions"]]
    total = {key: sum(node[key] for node in members) for key in ("cpus", "memory", "gpus")}
    amounts = jobs.tres(total, len(members)) | {"billing": str(total["cpus"])}
    per_cpu = (partition["default_memory"] or 0) // values.MEBIBYTE
    return [
        f"PartitionName={partition['name']}",
        "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
        f"AllocNodes=ALL Default={'YES' if partition['default'] else 'NO'} QoS=N/A",
        f"DefaultTime={clock_text(partition['default_time'], 'NONE')} DisableRootJobs=NO "
        "ExclusiveUser=NO GraceTime=0 Hidden=NO",
        f"MaxNodes=UNLIMITED MaxTime={clock_text(partition['max_time'])} MinNodes=0 LLN=NO "
        "MaxCPUsPerNode=UNLIMITED",
        f"Nodes={jobs.fold(partition['nodes']) or _NULL}",
        "PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO",
        "OverTimeLimit=NONE PreemptMode=OFF",
        f"State=UP TotalCPUs={total['cpus']} TotalNodes={len(members)} SelectTypeParameters=NONE",
        f"JobDefaults={_NULL}",
        (f"DefMemPerCPU={per_cpu}" if per_cpu else "DefMemPerNode=UNLIMITED")
        + " MaxMemPerNode=UNLIMITED",
        f"TRES={jobs.joined(amounts.items())}",
    ]


def reservation_lines(view: ReservationView) -> list[str]:
    start, end = view["starts_at"], view["ends_at"]
    return [
        f"ReservationName={view['name'] or view['id']} StartTime={moment_text(start)} "
        f"EndTime={moment_text(end)} Duration={clock_text(end and end - start)}",
        f"Nodes={jobs.fold(view['nodes'])} NodeCnt={len(view['nodes'])} Features={_NULL} "
        f"PartitionName={_NULL} Flags={'SPEC_NODES' if view['users'] else 'MAINT,SPEC_NODES'}",
        f"Users={','.join(view['users']) or _NULL} Groups={_NULL} Accounts={_NULL} "
        f"Licenses={_NULL} State={'ACTIVE' if start <= time.time() else 'INACTIVE'}",
    ]


def license_lines(name: str, total: int, used: int) -> list[str]:
    counts = f"Total={total} Used={used} Free={total - used} Reserved=0 Remote=no"
    return [f"LicenseName={name}", f" {counts}"]


def configuration(settings: dict[str, Any]) -> list[str]:
    """The keys that clients read, as far as they have a meaning here."""
    backfills = settings["scheduler"]["backfill"] != "none"
    keys = {
        "AccountingStorageEnforce": "associations" if settings["queues"] else "none",
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStoreFlags": "job_comment,job_script",
        "ClusterName": CLUSTER,
        "Epilog": settings["hooks"]["epilog"] or _NULL,
        "FirstJobId": 1,
        "GresTypes": "gpu",
        "JobFileAppend": 0,
        "JobRequeue": 1,
        "KillOnBadExit": 0,
        "KillWait": f"{KILL_WAIT} sec",
        "MaxArraySize": limits.ARRAY_TASKS + 1,
        "MaxJobCount": limits.ARRAY_TASKS,
        "MaxMemPerNode": "UNLIMITED",
        "MinJobAge": f"{MIN_JOB_AGE} sec",
        "MpiDefault": "none",
        "OverTimeLimit": "0 min",
        "PreemptMode": "REQUEUE" if settings["preemption"]["enabled"] else "OFF",
        "Prolog": settings["hooks"]["prolog"] or _NULL,
        "SchedulerType": "sched/backfill" if backfills else "sched/builtin",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_MEMORY",
        "SLURM_VERSION": RELEASE,
        "StateSaveLocation": os.environ["HEADWAY_HOME"],
    }
    lines = [f"{key:23} = {value}" for key, value in keys.items()]
    return [f"Configuration data as of {moment_text(time.time())}", *lines]
