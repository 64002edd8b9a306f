"""`jobs`."""

from __future__ import annotations

import time

from headway.cli import output, plain
from headway.cli.jobs.selection import filter_parameters, selector
from headway.client import options
from headway.model import hostlist, indices
from headway.model.units import format_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from headway.protocol.typed.views import JobView, RunView

LIVE = ("pending", "running", "suspended")


@plain.command(
    plain.Parameter("--all", "everything", is_flag=True, help="Also the jobs that have ended."),
    plain.Parameter(
        "--since", metavar="TIME", help="Also those that ended within this time, as in 2h."
    ),
    plain.Parameter("--tasks", is_flag=True, help="List each task of an array."),
    output.json_option,
    *filter_parameters(),
)
def jobs(everything: bool, since: str | None, tasks: bool, as_json: bool, **filters: Any) -> None:
    """List the jobs that are waiting or running."""
    connection, select = output.connection(), selector(filters)
    ended_since = 0.0 if everything or set(select.get("states", ())) - set(LIVE) else None
    if since:
        ended_since = max(0, time.time() - options.seconds(since))
    for reference in select.get("ids", ())[:100]:  # so that a mistyped id is an error
        connection.ask("show", job=str(indices.parse_reference(reference)[0]))
    views = connection.pages(select=select, ended_since=ended_since, tasks=tasks)
    if tasks:
        views = _unfolded(views, select.get("states", ()))
    if as_json:
        output.print_json_list(views)
        return
    heads = ("ID", "NAME", "USER", "STATE", "TIME", "CPUS", "NODES", "NOTE")
    empty = "No jobs." if ended_since is not None else "No jobs are waiting or running."
    output.print_table(heads, map(job_row, views), empty)


def _unfolded(views: Iterator[JobView], states: Sequence[str]) -> Iterator[JobView]:
    """In place of each array, those of its tasks that have no record of their own."""
    for view in views:
        if "array" not in view:
            yield view
            continue
        shared: Any = {key: value for key, value in view.items() if key not in ("array", "tasks")}
        shared |= {"array_id": view["id"], "started_at": None, "exit_code": None}
        array = view["array"]
        for tasks, state in ((array["waiting"], "pending"), (array["dropped"], "cancelled")):
            if tasks and (state in states or not states):
                reason = view["reason"] if state == "pending" else None
                for index in indices.members(indices.parse(tasks)[0]):
                    label = f"{view['id']}_{index}"
                    yield shared | {
                        "label": label,
                        "index": index,
                        "state": state,
                        "reason": reason,
                    }


def job_row(view: JobView) -> tuple[object, ...]:
    return (
        view["label"],
        view["name"],
        view["user"],
        view["state"],
        elapsed(view),
        view["cpus"],
        hostlist.fold(view["nodes"]),
        note(view),
    )


def elapsed(view: RunView) -> str:
    if view["started_at"] is None:
        return ""
    seconds = (view["ended_at"] or time.time()) - view["started_at"] - view["suspended_seconds"]
    return format_duration(max(0, seconds))


def note(view: JobView) -> str:
    notes = [tally(view["tasks"])] if "tasks" in view else []
    notes.append(view["reason"] or ("" if view["state"] == "completed" else view["message"]))
    notes += [view["comment"], *list(dict.fromkeys(view["comments"].values()))[:4]]
    return "; ".join(filter(None, notes))


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())
