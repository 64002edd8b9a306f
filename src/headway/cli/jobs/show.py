"""`show`."""

from __future__ import annotations

import shlex
import sys
import time

from headway.cli import output, plain
from headway.cli.jobs.jobs import elapsed, tally
from headway.client.triage.filters import FAILED, LIVE
from headway.model import hostlist
from headway.model.text import printable
from headway.model.units import format_duration, format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from headway.protocol.typed.views import (
        AttemptView,
        JobView,
        RunView,
        SilentNode,
        Use,
        UseSample,
    )


@plain.command(
    plain.Parameter("job", metavar="ID"),
    plain.Parameter("--script", is_flag=True, help="Print its copy of its script."),
    plain.Parameter("--use", is_flag=True, help="Print what it has used over its run."),
    output.json_option,
)
def show(job: str, script: bool, use: bool, as_json: bool) -> None:
    """Show one job: its request, attempts, steps and ranks, or an array's failures."""
    connection = output.connection()
    view = connection.ask("show", job=job)
    if script:
        from headway.client.triage.mending import stored_script

        sys.stdout.buffer.write(stored_script(connection, view))
        return
    if use:
        _print_use(connection.ask("use", job=job), as_json)
        return
    groups, told = [], []
    if any(view.get("tasks", {}).get(state) for state in FAILED):
        from headway.client.triage import failures

        groups = failures.grouped(connection, view)
        told = list(failures.lines(view, groups))
    queue = next(
        (q for q in connection.ask("queues")["queues"] if q["name"] == view["queue"]), None
    )
    shares = {
        "demand": queue and queue["demand"],
        "usage": queue and queue["usage"],
        "fair_share": queue and queue["fair_share"],
    }
    if as_json:
        output.print_json(
            {**view, "share": shares, **({"failures": groups} if "tasks" in view else {})}
        )
        return
    output.print_fields(job_fields(view, shares))
    for title, heads, rows in _tables(view):
        if rows:
            print(f"\n{title}")
            output.print_table(heads, rows, indent="  ")
    if told:
        print("\nFailures", *(f"  {printable(line)}" for line in told), sep="\n")


def job_fields(view: JobView, shares: Mapping[str, Any] = {}) -> list[tuple[str, object]]:
    asked = {"cpus": view["cpus"], "memory": view["memory"], "gpus": view["gpus"]}
    share = ", ".join(
        f"{key.replace('_', ' ')} {output.amounts_text(value) or 'none'}"
        for key, value in shares.items()
        if value is not None
    )
    ran = view["started_at"] is not None and "tasks" not in view
    detail = "stopping" if view["stopping"] else view["reason"]
    script = [] if view.get("script") is None else [view["script"] or "SCRIPT"]
    return [
        ("Job", view["label"]),
        ("Name", view["name"]),
        ("Item", view["item"]),
        ("User", view["user"]),
        ("State", view["state"] + (f" ({detail})" if detail else "")),
        ("Silent nodes", ", ".join(map(_silence, view["silent_nodes"]))),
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
        ("Cards", ", ".join(map(_card, view["cards"]))),
        *((f"Part {place}", _part(part)) for place, part in enumerate(view["parts"], 1)),
        ("Options", _as_options(view["request"])),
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
        ("Command", shlex.join([*script, *view.get("command", ())])),
        ("Values", _values(view.get("values", {}))),
        ("Image", view.get("image")),
        ("Directory", view.get("directory")),
        ("Output", view.get("output")),
        ("Errors", view.get("error") if view.get("error") != view.get("output") else None),
        ("Comment", view["comment"]),
        ("Site's note", view["note"]),
    ]


def _print_use(use: Use, as_json: bool) -> None:
    if as_json:
        output.print_json(use)
    else:
        heads = ("TIME", "CPUS", "MEMORY", "GPUS", "GPU MEMORY")
        output.print_table(heads, map(_use_row, use["samples"]), "Nothing has been measured.")


def _use_row(sample: UseSample) -> tuple[str, ...]:
    own = (
        format_duration(round(sample["seconds"])),
        f"{sample['cpus']:.2f}",
        format_size(sample["memory"]),
    )
    if sample["gpus"] is None:
        return *own, "", ""
    return *own, f"{sample['gpus']:.2f}", format_size(sample["gpu_memory"] or 0)


def _silence(each: SilentNode) -> str:
    then = f"; given up at {_stamp(each['given_up_at'])}" if each["given_up_at"] else ""
    return f"{each['node']} since {_stamp(each['since'])}{then}"


def _card(card: Mapping[str, Any]) -> str:
    return f"{card['node']}:{card['id']}" + (f" ({card['share']:g})" if card["share"] < 1 else "")


def _part(part: Mapping[str, Any]) -> str:
    amounts = output.amounts_text({key: part[key] for key in ("cpus", "memory", "gpus")})
    asked = _as_options({"procs": part["procs"], "partition": part["partition"]} | part["request"])
    return f"{amounts}: {asked}"


def _as_options(request: Mapping[str, Any]) -> str:
    words = []
    for name, value in request.items():
        for each in filter(None, value if isinstance(value, list) else [value]):
            words += ["--" + name.replace("_", "-"), *([] if each is True else [str(each)])]
    return shlex.join(words)


def _values(values: Mapping[str, str]) -> str:
    return shlex.join(
        f"{key}={each}" for key, each in values.items() if key not in ("item", "stem")
    )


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
    attempts = view["attempts"] if len(view["attempts"]) > 1 or view["started_at"] is None else []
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
