"""`show`."""

from __future__ import annotations

import shlex
import time

from headway.cli import output, plain
from headway.cli.jobs.jobs import LIVE, elapsed, tally
from headway.model import hostlist
from headway.model.units import format_duration, format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from headway.protocol.typed.views import AttemptView, JobView, RunView


@plain.command(plain.Parameter("job", metavar="ID"), output.json_option)
def show(job: str, as_json: bool) -> None:
    """Show one job: its request, attempts, steps and ranks."""
    connection = output.connection()
    view = connection.ask("show", job=job)
    queue = next(
        (q for q in connection.ask("queues")["queues"] if q["name"] == view["queue"]), None
    )
    shares = {
        "demand": queue and queue["demand"],
        "usage": queue and queue["usage"],
        "fair_share": queue and queue["fair_share"],
    }
    if as_json:
        output.print_json({**view, "share": shares})
        return
    output.print_fields(job_fields(view, shares))
    for title, heads, rows in _tables(view):
        if rows:
            print(f"\n{title}")
            output.print_table(heads, rows, indent="  ")


def job_fields(view: JobView, shares: Mapping[str, Any] = {}) -> list[tuple[str, object]]:
    asked = {"cpus": view["cpus"], "memory": view["memory"], "gpus": view["gpus"]}
    share = ", ".join(
        f"{key.replace('_', ' ')} {output.amounts_text(value) or 'none'}"
        for key, value in shares.items()
        if value is not None
    )
    ran = view["started_at"] is not None and "tasks" not in view
    return [
        ("Job", view["label"]),
        ("Name", view["name"]),
        ("User", view["user"]),
        ("State", view["state"] + (f" ({view['reason']})" if view["reason"] else "")),
        ("Cause", view["message"]),
        ("Exit code", view["exit_code"]),
        (
            "Tasks",
            ("tasks" in view and f"{view['array']['indices']}: {tally(view['tasks'])}") or None,
        ),
        ("Queue", view["queue"] + (f" ({share})" if share and view["state"] in LIVE else "")),
        ("Project", view["project"]),
        ("Class", None if view["service_class"] == "normal" else view["service_class"]),
        ("Partition", view["partition"]),
        ("Priority", view["priority"] or None),
        (
            "Resources",
            output.amounts_text(asked)
            + (f" in {view['procs']} processes" if view["procs"] > 1 else ""),
        ),
        ("Nodes", hostlist.fold(view["nodes"])),
        ("Time limit", view["time_limit"] and format_duration(view["time_limit"])),
        ("Shortest limit", view["min_time"] and format_duration(view["min_time"])),
        ("After", ", ".join(view["after"])),
        ("Submitted", _stamp(view["submitted_at"])),
        ("Not before", _stamp(view["begin"])),
        ("Deadline", _stamp(view["deadline"])),
        ("Started", _stamp(view["started_at"])),
        ("Ended", _stamp(view["ended_at"])),
        ("Run time", elapsed(view)),
        ("CPU time", format_duration(view["cpu_seconds"]) if ran else None),
        ("Peak memory", format_size(view["peak_memory"]) if view["peak_memory"] else None),
        ("Command", shlex.join(view.get("command", ()))),
        ("Image", view.get("image")),
        ("Directory", view.get("directory")),
        ("Output", view.get("output")),
        ("Errors", view.get("error") if view.get("error") != view.get("output") else None),
        ("Comment", view["comment"]),
        ("Site's note", view["note"]),
    ]


def _stamp(moment: float | None) -> str:
    return "" if moment is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _given(attempt: AttemptView) -> tuple[str, str]:
    memory, limit = attempt["memory"], attempt["time_limit"]
    return format_size(memory) if memory else "", format_duration(limit) if limit else ""


def _tables(view: JobView) -> list[tuple[str, tuple[str, ...], list[tuple[object, ...]]]]:
    def run_cells(run: RunView) -> tuple[object, ...]:
        nodes = hostlist.fold(run["nodes"])
        return run["state"], _stamp(run["started_at"]), elapsed(run), nodes, run["message"]

    heads = ("STATE", "STARTED", "TIME", "NODES", "CAUSE")
    attempts = view["attempts"] if len(view["attempts"]) > 1 or view["state"] == "pending" else []
    ranks = view["ranks"] if len(view["ranks"]) > 1 or view["comments"] else []
    return [
        (
            "Attempts",
            ("N", "MEMORY", "LIMIT", *heads),
            [(each["attempt"], *_given(each), *run_cells(each)) for each in attempts],
        ),
        (
            "Steps",
            ("N", "NAME", *heads),
            [(s["step"], s["name"], *run_cells(s)) for s in view["steps"]],
        ),
        ("Ranks", ("RANK", "NODE", "CPUS", "COMMENT"), [tuple(each.values()) for each in ranks]),
    ]
