"""seff: how much of what a job has booked it has used."""

from __future__ import annotations

from headway.compat.entry import connect
from headway.compat.options import Table, honoured
from headway.compat.slurm import CLUSTER, command
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.values import clock_text, group_name
from headway.model.text import printable

TABLE = Table(
    "seff",
    "[OPTIONS] ID",
    [
        honoured("-d --debug", "", "Also the figures as they are recorded."),
        honoured("-v --version", "", "Print the release."),
        honoured("-h --help", "", "Print these options."),
    ],
)
complain = command.complainer("seff")


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv)
    if len(given.operands) != 1 or not jobs.is_reference(given.operands[0]):
        raise Failure("Usage: seff [Options] <Jobid>", bare=True)
    found = list(jobs.fetch(connect("seff"), {"ids": given.operands}, detail=True))
    if not found:
        raise Failure("Job not found.", 2, bare=True)
    for place, job in enumerate(sorted(found, key=jobs.in_order)):
        if "debug" in given:
            used = job.view["cpu_seconds"], job.elapsed, job.view["peak_memory"]
            print("Slurm data: TotalCPU={} Walltime={} Mem={}".format(*used))
        print("\n" * bool(place) + "\n".join(map(printable, _lines(job))))


def _lines(job: jobs.Job) -> list[str]:
    view, nodes = job.view, job.node_count
    has_ended = job.state not in jobs.ACTIVE
    lines = [
        f"Job ID: {job.id}",
        *([f"Array Job ID: {job.label}"] if job.index else []),
        f"Cluster: {CLUSTER}",
        f"User/Group: {view['user']}/{group_name(view['user'])}",
        f"State: {job.state}" + (f" (exit code {job.exit[0]})" if has_ended else ""),
    ]
    if view["cpus"] == 1:
        lines.append("Cores: 1")
    else:
        lines += [f"Nodes: {nodes}", f"Cores per node: {view['cpus'] // nodes}"]
    if view["started_at"] is None:
        return [*lines, f"Efficiency not available for jobs in the {job.state} state."]
    # Whole seconds would make a short job seem to have used more than it had.
    seconds: float = job.elapsed
    if view["ended_at"]:
        seconds = view["ended_at"] - view["started_at"] - view["suspended_seconds"]
    used, booked = view["cpu_seconds"], seconds * view["cpus"]
    peak = max([view["peak_memory"], *(step.view["peak_memory"] for step in job.steps())]) * nodes
    amount, per = job.memory
    of_booked = f"{_size(view['memory'])} ({_size(amount)}/{'core' if per == 'cpu' else 'node'})"
    lines += [
        f"CPU Utilized: {clock_text(used)}",
        f"CPU Efficiency: {_percent(used, booked)} of {clock_text(booked)} core-walltime",
        f"Job Wall-clock time: {clock_text(seconds)}",
        f"Memory Utilized: {_size(peak)}" + " (estimated maximum)" * (nodes > 1),
        f"Memory Efficiency: {_percent(peak, view['memory'])} of {of_booked}",
    ]
    caution = "WARNING: Efficiency statistics may be misleading for RUNNING jobs."
    return lines if has_ended else [*lines, caution]


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole if whole else 0:.2f}%"


def _size(size: float) -> str:
    place = next((place for place in (4, 3, 2, 1) if size >= 1024**place), 2)
    return f"{size / 1024**place:.2f} {' KMGT'[place]}B"
