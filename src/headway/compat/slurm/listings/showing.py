"""What `scontrol show` prints: records of Key=Value pairs, each a list of lines."""

from __future__ import annotations

import time

from headway.compat.slurm import RELEASE, values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.values import clock_text, moment_text, size_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from headway.compat.slurm.listings.jobs import Job, Step
    from headway.compat.slurm.listings.nodes import Node
    from headway.protocol.typed.views import NodeView, PartitionView, ReservationView


_STREAMS: tuple[tuple[str, Literal["input", "output", "error"]], ...] = (
    ("Err", "error"),
    ("In", "input"),
    ("Out", "output"),
)
_NULL = "(null)"


def job_lines(job: Job, details: bool = False) -> list[str]:
    view, labels = job.view, job.labels
    user, (uid, gid) = view["user"], values.user_ids(view["user"])
    array = f"ArrayJobId={job.array_id} ArrayTaskId={job.index} " if job.index else ""
    if job.tasks and view["array"]["cap"]:
        array += f"ArrayTaskThrottle={view['array']['cap']} "
    if job.component is not None:
        array = f"HetJobId={job.id} HetJobOffset={job.component} "
    start, (mail_user, mail_types) = job.forecast()[0], job.mail
    evaluated = moment_text(view["started_at"] or view["submitted_at"])
    derived = (
        max([(0, 0), *(step.exit for step in job.steps() if step.number != "batch")])
        if details and "steps" in view
        else None
    )
    return [
        f"JobId={job.id} {array}JobName={view['name']}",
        *([f"HetJobIdSet={job.id}"] if job.component is not None else []),
        f"UserId={user}({uid}) GroupId={values.group_name(user)}({gid}) MCS_label=N/A",
        f"Priority={job.priority} Nice={job.nice} Account={job.account} "
        f"QOS={job.qos}" + (f" WCKey={labels['wckey']}" if "wckey" in labels else ""),
        f"JobState={job.shown_state} Reason={job.reason} Dependency={job.dependency or _NULL}",
        f"Requeue={int(job.requeues)} Restarts={job.restarts} BatchFlag={int(job.is_batch)} "
        f"Reboot=0 ExitCode={job.exit[0]}:{job.exit[1]}",
        *([f"DerivedExitCode={derived[0]}:{derived[1]}"] if derived else []),
        f"RunTime={clock_text(job.elapsed)} TimeLimit={clock_text(view['time_limit'])} "
        f"TimeMin={clock_text(view['min_time']) if view['min_time'] else 'N/A'}",
        f"SubmitTime={moment_text(view['submitted_at'])} "
        f"EligibleTime={moment_text(job.eligible_at)}",
        f"AccrueTime={moment_text(job.eligible_at)}",
        f"StartTime={moment_text(start)} EndTime={moment_text(job.expected_end)} "
        f"Deadline={moment_text(view['deadline'], 'N/A')}",
        f"SuspendTime=None SecsPreSuspend=0 LastSchedEval={evaluated} Scheduler=Main",
        f"Partition={view['partition']} "
        f"AllocNode:Sid={labels.get('host', _NULL)}:{labels.get('session', 0)}",
        *_resource_lines(job, details),
        f"Command={job.command or _NULL}",
        f"WorkDir={job.directory or _NULL}",
        *([f"AdminComment={labels['admin-comment']} "] if labels.get("admin-comment") else []),
        *([f"Comment={view['comment']} "] if view["comment"] else []),
        *(f"Std{short}={job.path(stream)}" for short, stream in _STREAMS if job.is_batch),
        *([f"Extra={labels['extra']}"] if "extra" in labels else []),
        *([f"Switches={_switches(labels['switches'])}"] if "switches" in labels else []),
        "Power=",
        *([f"MailUser={mail_user} MailType={','.join(mail_types)}"] if mail_types else []),
        *(
            f"TresPer{name}={amounts}"
            for name, per in (("Job", "job"), ("Node", "node"), ("Task", "process"))
            if (amounts := job.gres(per))
        ),
        "",
    ]


def _switches(text: str) -> str:
    count, _, wait = text.partition("@")
    try:
        return f"{count}@{clock_text(values.time_limit(wait or '0') or 0)}"
    except Failure:  # the option has no effect, so nothing has checked it
        return text


def _held_lines(job: Job) -> list[str]:
    """Which of its CPUs a job has, only the node knows: the ids here just count them."""
    slices = job.record["attempts"][-1]["slices"] if job.view["nodes"] else []
    lines = [f"JOB_GRES={'gpu:' + str(job.view['gpus']) if job.view['gpus'] else _NULL}"]
    for each in slices:
        cards = ",".join(str(card) for card, _ in each["gpus"])
        gres = cards and f"gpu:{len(each['gpus'])}(IDX:{cards})"
        ids, memory = f"0-{each['cpus'] - 1}".removesuffix("-0"), each["memory"] // values.MEBIBYTE
        lines.append(f"  Nodes={each['node']} CPU_IDs={ids} Mem={memory} GRES={gres}")
    return lines


def _resource_lines(job: Job, details: bool) -> list[str]:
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
        f"CPUs/Task={job.cpus_per_task} ReqB:S:C:T=0:0:{':'.join(job.least_hardware[1:])}",
        f"TRES={jobs.joined(job.tres().items())}",
        f"Socks/Node={job.least_hardware[0]} "
        f"NtasksPerN:B:S:C={shape['procs_per_node'] or 0}:0:"
        f"{job.labels.get('ntasks-per-socket', '*')}:{job.labels.get('ntasks-per-core', '*')} "
        "CoreSpec=*",
        *(_held_lines(job) if details else []),
        f"MinCPUsNode={job.least_cpus} MinMemory{'CPU' if per == 'cpu' else 'Node'}="
        f"{size_text(memory)} MinTmpDiskNode={size_text(job.disk)}",
        f"Features={job.features or _NULL} DelayBoot=00:00:00",
        *([f"Prefer={job.labels['prefer']}"] if "prefer" in job.labels else []),
        *([f"Reservation={reservation}"] if reservation else []),
        f"OverSubscribe={job.sharing} "
        f"Contiguous={int(shape['contiguous'])} "
        f"Licenses={job.labels.get('licenses', _NULL)} Network={job.labels.get('network', _NULL)}",
    ]


def step_lines(step: Step) -> list[str]:
    view, owner = step.view, step.job.view
    return [
        f"StepId={step.label} UserId={values.user_ids(owner['user'])[0]} "
        f"StartTime={moment_text(step.started_at)} TimeLimit={clock_text(view['time_limit'])}",
        f"State={step.state} Partition={owner['partition']} NodeList={step.node_list}",
        f"Nodes={len(view['nodes'])} CPUs={view['cpus']} Tasks={view['procs']} "
        f"Name={view['name']} Network={_NULL}",
        f"TRES={jobs.joined(jobs.tres(view, len(view['nodes'])).items())}",
        f"ResvPorts={_NULL}",
        f"CPUFreqReq=Default Dist={step.layout}",
    ]


def node_lines(node: Node) -> list[str]:
    view = node.view
    sockets, cores, threads = node.topology
    return [
        f"NodeName={node.name} Arch={view['attributes'].get('arch', 'unknown')} "
        f"CoresPerSocket={cores} ",
        f"CPUAlloc={node.used_cpus} CPUEfctv={node.cpus} CPUTot={node.cpus} CPULoad={node.load}",
        f"AvailableFeatures={node.features or _NULL}",
        f"ActiveFeatures={node.features or _NULL}",
        f"Gres={node.gres() or _NULL}",
        f"NodeAddr={view['address'] or node.name} NodeHostName={node.name} Version={RELEASE}",
        f"RealMemory={node.memory} AllocMem={node.used_memory} "
        f"FreeMem={node.free_memory or 'N/A'} Sockets={sockets} Boards=1",
        f"State={'+'.join(node.flags).upper()} ThreadsPerCore={threads} TmpDisk={node.disk} "
        f"Weight={view['weight']} Owner=N/A MCS_label=N/A",
        f"Partitions={','.join(view['partitions'])} ",
        f"CfgTRES={node.tres()}",
        f"AllocTRES={node.tres(used=True)}",
        *([f"Reason={node.reason} [{node.closer}@{node.closed_at}]"] if node.reason else []),
        *(f"{key.title()}={text}" for key in ("comment", "extra") if (text := node.text(key))),
    ]


def groups_of(partition: PartitionView) -> list[str] | None:
    return [each[1:] for each in partition["submit"] or () if each[:1] == "@"] or None


def _or_all(names: list[str] | None) -> str:
    return "ALL" if names is None else ",".join(names)


def partition_lines(partition: PartitionView, nodes: list[NodeView]) -> list[str]:
    members = [node for node in nodes if partition["name"] in node["partitions"]]
    total = {key: sum(node[key] for node in members) for key in ("cpus", "memory", "gpus")}
    amounts = jobs.tres(total, len(members)) | {"billing": str(total["cpus"])}
    per_cpu = (partition["default_memory"] or 0) // values.MEBIBYTE
    groups, denied = groups_of(partition), ",".join(partition["deny_accounts"])
    accounts = (
        f"DenyAccounts={denied}" if denied else f"AllowAccounts={_or_all(partition['accounts'])}"
    )
    return [
        f"PartitionName={partition['name']}",
        f"AllowGroups={_or_all(groups)} {accounts} AllowQos={_or_all(partition['classes'])}",
        f"AllocNodes=ALL Default={'YES' if partition['default'] else 'NO'} QoS=N/A",
        f"DefaultTime={clock_text(partition['default_time'], 'NONE')} DisableRootJobs=NO "
        f"ExclusiveUser=NO GraceTime=0 Hidden={'YES' if partition['hidden'] else 'NO'}",
        f"MaxNodes={partition['max_nodes'] or 'UNLIMITED'} "
        f"MaxTime={clock_text(partition['max_time'])} MinNodes={partition['min_nodes']} LLN=NO "
        "MaxCPUsPerNode=UNLIMITED",
        f"Nodes={jobs.fold(partition['nodes']) or _NULL}",
        f"PriorityJobFactor=1 PriorityTier={jobs.tier(partition)} "
        f"RootOnly={'YES' if partition['submit'] == ['root'] else 'NO'} "
        "ReqResv=NO OverSubscribe=NO",
        "OverTimeLimit=NONE PreemptMode=OFF",
        f"State={jobs.PARTITION_STATES[partition['state']]} "
        f"TotalCPUs={total['cpus']} TotalNodes={len(members)} SelectTypeParameters=NONE",
        f"JobDefaults={_NULL}",
        (f"DefMemPerCPU={per_cpu}" if per_cpu else "DefMemPerNode=UNLIMITED")
        + " MaxMemPerNode=UNLIMITED",
        f"TRES={jobs.joined(amounts.items())}",
    ]


def reservation_lines(view: ReservationView) -> list[str]:
    start, end = view["starts_at"], view["ends_at"]
    users = ",".join(each for each in view["users"] if each[:1] != "@")
    groups = ",".join(each[1:] for each in view["users"] if each[:1] == "@")
    return [
        f"ReservationName={view['name'] or view['id']} StartTime={moment_text(start)} "
        f"EndTime={moment_text(end)} Duration={clock_text(end and end - start)}",
        f"Nodes={jobs.fold(view['nodes'])} NodeCnt={len(view['nodes'])} Features={_NULL} "
        f"PartitionName={_NULL} Flags={','.join(jobs.reservation_flags(view))}",
        f"Users={users or _NULL} Groups={groups or _NULL} "
        f"Accounts={','.join(view['accounts']) or _NULL} "
        f"Licenses={_NULL} State={'ACTIVE' if start <= time.time() else 'INACTIVE'}",
    ]


def license_lines(name: str, total: int, used: int) -> list[str]:
    counts = f"Total={total} Used={used} Free={total - used} Reserved=0 Remote=no"
    return [f"LicenseName={name}", f" {counts}"]
