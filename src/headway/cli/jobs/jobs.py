"""`jobs`."""

import time
from collections.abc import Iterator
from typing import Any

import click

from headway.cli import output
from headway.cli.jobs.selection import filters
from headway.client import options
from headway.model import hostlist, indices
from headway.model.units import format_duration

View = dict[str, Any]
LIVE = ("pending", "running")


@click.command()
@click.option("--all", "everything", is_flag=True, help="Also the jobs that have ended.")
@click.option("--since", metavar="TIME", help="Also those that ended within this time, as in 2h.")
@click.option("--tasks", is_flag=True, help="List each task of an array.")
@output.json_option
@filters()
def jobs(select: View, everything: bool, since: str | None, tasks: bool, as_json: bool) -> None:
    """List the jobs that are waiting or running."""
    connection = output.connection()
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


def _unfolded(views: Iterator[View], states: tuple[str, ...]) -> Iterator[View]:
    """In place of each array, those of its tasks that have no record of their own."""
    for view in views:
        if "array" not in view:
            yield view
            continue
        shared = {key: value for key, value in view.items() if key not in ("array", "tasks")}
        shared |= {"array_id": view["id"], "started_at": None, "exit_code": None}
        for key, state in (("waiting", "pending"), ("dropped", "cancelled")):
            if view["array"][key] and (state in states or not states):
                reason = view["reason"] if state == "pending" else None
                for index in indices.members(indices.parse(view["array"][key])[0]):
                    label = f"{view['id']}_{index}"
                    yield shared | {
                        "label": label,
                        "index": index,
                        "state": state,
                        "reason": reason,
                    }


def job_row(view: View) -> tuple[object, ...]:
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


def elapsed(view: View) -> str:
    if view["started_at"] is None:
        return ""
    return format_duration(max(0, (view["ended_at"] or time.time()) - view["started_at"]))


def note(view: View) -> str:
    notes = [tally(view["tasks"])] if "tasks" in view else []
    notes.append(view["reason"] or ("" if view["state"] == "completed" else view["message"]))
    notes += [view["comment"], *list(dict.fromkeys(view["comments"].values()))[:4]]
    return "; ".join(filter(None, notes))


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())
