"""sstat: what the tasks of running steps have used so far, as their nodes see it now."""

from __future__ import annotations

from functools import partial

from headway.client.attach.onlooker import Running
from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured
from headway.compat.slurm import command
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.listings import account_fields, jobs, report
from headway.compat.slurm.values import clock_text, measured_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed.processes import ProcessView

    Task = tuple[str, int]  # its node and its rank

TABLE = Table(
    "sstat",
    "[<OPTION>] -j <job(.stepid)>,...",
    [
        honoured("-a --allsteps", "", "Every running step, and not just the first."),
        honoured("-o --fields --format", "FIELDS", "Columns, as in JobID,MaxRSS,AveCPU."),
        honoured("-e --helpformat", "", "List the fields."),
        honoured("-j --jobs", "IDS", "Jobs or steps, as in 12,13.0,14.batch."),
        honoured("--noconvert", "", "Sizes in bytes."),
        honoured("-i --pidformat", "", "The processes on each node."),
        *report.options(),
        command.verbose_option(),
        *command.common_options("-h --usage --help"),
    ],
)
complain = command.complainer("sstat")

_USUAL = (
    "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,"
    "MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,"
    "AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,"
    "MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,"
    "AveDiskWrite,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,"
    "TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutAve,"
    "TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,"
    "TRESUsageOutMinTask,TRESUsageOutTot"
)
_WIDTHS = {
    name: account_fields.WIDTHS.get(name, 20)
    for name in sorted([*_USUAL.split(","), "ConsumedEnergyRaw", "Nodelist", "Pids", "ReqCPUFreq"])
}
# Each measure's key in a process, its name in the fields, and that among the TRES.
_MEASURES = (
    ("cpu_seconds", "CPU", "In", "cpu"),
    ("read_bytes", "DiskRead", "In", "fs/disk"),
    ("peak_memory", "RSS", "In", "mem"),
    ("peak_virtual_memory", "VMSize", "In", "vmem"),
    ("written_bytes", "DiskWrite", "Out", "fs/disk"),
)


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv)
    command.tell_options(TABLE, given)
    if "helpformat" in given:
        report.list_fields(_WIDTHS)
        return
    if not (named := jobs.references(given.every("jobs") + given.operands)):
        raise Failure("You didn't give me any jobs to stat.")
    for each in named:
        if not jobs.is_reference(each.partition(".")[0]):
            raise Failure(f"sstat: fatal: Bad job/step specified: {each}", bare=True)
    usual = "JobID,Nodelist,Pids" if "pidformat" in given else _USUAL
    chosen = report.choose(",".join(given.every("format")) or usual, _WIDTHS)
    connection = connect("sstat")
    rows = [row for each in named for row in _rows(connection, given, each)]
    report.show(given, chosen, ([row.get(name, "") for name, _ in chosen] for row in rows))


def _rows(connection: Connection, given: Given, reference: str) -> Iterator[dict[str, object]]:
    owner, _, number = reference.partition(".")
    found = list(jobs.fetch(connection, {"ids": [owner]}, detail=True))
    if not found:
        say(f"sstat: error: couldn't get steps for job {owner}")
    for job in found:
        steps = [each for each in job.steps() if each.state in ("RUNNING", "SUSPENDED")]
        if number:
            steps = [each for each in steps if each.number == number]
        elif "allsteps" not in given:  # the script counts only while it has started no other
            steps = ([each for each in steps if each.number != "batch"] or steps)[:1]
        if not steps and number:
            say(f"sstat: error: StepId={job.label}.{number} not found running.")
        elif not steps:
            say(f"sstat: error: no steps running for job {job.label}")
        for step in steps:
            own = 0 if step.number == "batch" else int(step.number) + 1
            processes = Running(connection, job.view, own).processes()
            for nodes in [[n] for n in step.view["nodes"]] if "pidformat" in given else [None]:
                some = [each for each in processes if not nodes or each["node"] in nodes]
                head = {"JobID": step.label, "Nodelist": nodes[0] if nodes else step.node_list}
                yield head | _figures(some, "noconvert" not in given)


def _figures(processes: list[ProcessView], convert: bool) -> dict[str, object]:
    tasks: dict[Task, list[Any]] = {}
    for each in processes:
        tasks.setdefault((each["node"], each["rank"]), []).append(each)
    row: dict[str, object] = {"NTasks": len(tasks)}
    row["Pids"] = ",".join(str(each["pid"]) for each in processes)
    for key, name, side, tres in _MEASURES if tasks else ():
        amounts = {task: sum(each[key] for each in own) for task, own in tasks.items()}
        total = sum(amounts.values())
        text = clock_text if name == "CPU" else partial(measured_text, convert=convert)
        figures: dict[str, object] = {"Tot": text(total), "Ave": text(total / len(tasks))}
        for kind, pick in (("Max", max), ("Min", min)):
            task = pick(amounts, key=amounts.__getitem__)
            figures |= {kind: text(amounts[task]), f"{kind}Node": task[0], f"{kind}Task": task[1]}
        for kind, figure in figures.items():
            row[kind[:3] + name + kind[3:]] = figure
            field = f"TRESUsage{side}{kind}"
            row[field] = f"{row.get(field, '')},{tres}={figure}".lstrip(",")
    return row
