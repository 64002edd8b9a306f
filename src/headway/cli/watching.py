"""`jobs`, `show`, `why`, `wait` and `logs`."""

import math
import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from headway.cli import output
from headway.cli.selecting import filters
from headway.client import logs as log_reader
from headway.client import options
from headway.client.handles import clock_text, explanation
from headway.client.wire import Connection
from headway.model import hostlist, indices
from headway.model.text import printable
from headway.model.units import format_duration, format_size

View = dict[str, Any]
_LIVE = ("pending", "running")


@click.command()
@click.option("--all", "everything", is_flag=True, help="Also the jobs that have ended.")
@click.option("--since", metavar="TIME", help="Also those that ended within this time, as in 2h.")
@click.option("--tasks", is_flag=True, help="List each task of an array.")
@output.json_option
@filters()
def jobs(select: View, everything: bool, since: str | None, tasks: bool, as_json: bool) -> None:
    """List the jobs that are waiting or running."""
    connection = output.connection()
    ended_since = 0.0 if everything or set(select.get("states", ())) - set(_LIVE) else None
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
        _elapsed(view),
        view["cpus"],
        hostlist.fold(view["nodes"]),
        _note(view),
    )


def _elapsed(view: View) -> str:
    if view["started_at"] is None:
        return ""
    return format_duration(max(0, (view["ended_at"] or time.time()) - view["started_at"]))


def _note(view: View) -> str:
    notes = [_tally(view["tasks"])] if "tasks" in view else []
    notes.append(view["reason"] or ("" if view["state"] == "completed" else view["message"]))
    notes += [view["comment"], *list(dict.fromkeys(view["comments"].values()))[:4]]
    return "; ".join(filter(None, notes))


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())


@click.command()
@click.argument("job", metavar="ID")
@output.json_option
def show(job: str, as_json: bool) -> None:
    """Show one job: its request, attempts, steps and ranks."""
    connection = output.connection()
    view = connection.ask("show", job=job)
    queue: View = next(
        (q for q in connection.ask("queues")["queues"] if q["name"] == view["queue"]), {}
    )
    view["share"] = {key: queue.get(key) for key in ("demand", "usage", "fair_share")}
    if as_json:
        output.print_json(view)
        return
    output.print_fields(job_fields(view))
    for title, heads, rows in _tables(view):
        if rows:
            print(f"\n{title}")
            output.print_table(heads, rows, indent="  ")


def job_fields(view: View) -> list[tuple[str, object]]:
    from headway.cli.overview import amounts_text

    asked = {key: view[key] for key in ("cpus", "memory", "gpus")}
    share = ", ".join(
        f"{key.replace('_', ' ')} {amounts_text(value) or 'none'}"
        for key, value in view["share"].items()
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
            ("tasks" in view and f"{view['array']['indices']}: {_tally(view['tasks'])}") or None,
        ),
        ("Queue", view["queue"] + (f" ({share})" if share and view["state"] in _LIVE else "")),
        ("Partition", view["partition"]),
        ("Priority", view["priority"] or None),
        (
            "Resources",
            amounts_text(asked) + (f" in {view['procs']} processes" if view["procs"] > 1 else ""),
        ),
        ("Nodes", hostlist.fold(view["nodes"])),
        ("Time limit", view["time_limit"] and format_duration(view["time_limit"])),
        ("After", ", ".join(view["after"])),
        *((name, _stamp(view[key])) for name, key in _MOMENTS),
        ("Run time", _elapsed(view)),
        ("CPU time", format_duration(view["cpu_seconds"]) if ran else None),
        ("Peak memory", format_size(view["peak_memory"]) if view["peak_memory"] else None),
        ("Command", shlex.join(view.get("command", ()))),
        ("Directory", view.get("directory")),
        ("Output", view.get("output")),
        ("Errors", view.get("error") if view.get("error") != view.get("output") else None),
        ("Comment", view["comment"]),
    ]


_MOMENTS = (
    ("Submitted", "submitted_at"),
    ("Not before", "begin"),
    ("Started", "started_at"),
    ("Ended", "ended_at"),
)


def _stamp(moment: float | None) -> str:
    return "" if moment is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _tables(view: View) -> list[tuple[str, tuple[str, ...], list[tuple[object, ...]]]]:
    def run_cells(run: View) -> tuple[object, ...]:
        nodes = hostlist.fold(run["nodes"])
        return run["state"], _stamp(run["started_at"]), _elapsed(run), nodes, run["message"]

    heads = ("STATE", "STARTED", "TIME", "NODES", "CAUSE")
    attempts = view["attempts"] if len(view["attempts"]) > 1 or view["state"] == "pending" else []
    ranks = view["ranks"] if len(view["ranks"]) > 1 or view["comments"] else []
    return [
        ("Attempts", ("N", *heads), [(each["attempt"], *run_cells(each)) for each in attempts]),
        (
            "Steps",
            ("N", "NAME", *heads),
            [(s["step"], s["name"], *run_cells(s)) for s in view["steps"]],
        ),
        ("Ranks", ("RANK", "NODE", "CPUS", "COMMENT"), [tuple(each.values()) for each in ranks]),
    ]


@click.command()
@click.argument("job", metavar="ID")
@output.json_option
def why(job: str, as_json: bool) -> None:
    """Say why a job waits, until when, and what would start it now."""
    view = explanation(output.connection().ask("why", job=job))
    if as_json:
        output.print_json(view)
    elif view["causes"] or view["state"] == "pending":
        print_explanation(f"Job {view['label']}", view)
    else:
        print(f"Job {view['label']} is not waiting: its state is {view['state']}.")


def print_explanation(subject: str, view: View) -> None:
    where = f" on {hostlist.fold(view['nodes'])}" if view["nodes"] else ""
    if not view["causes"]:
        print(f"{subject} would start now{where}.")
        return
    print(f"{subject} {'waits' if 'id' in view else 'would wait'}:")
    for cause in view["causes"]:
        print(f"  - {printable(cause['message'])}")
    if view["expected_start"] is None:
        print("When it will start cannot be told yet.")
    else:
        wait = format_duration(max(0, view["expected_start"] - time.time()))
        print(f"Expected start: {clock_text(view['expected_start'])} (in {wait}){where}.")
    for change in view["changes"]:
        print(printable(change["message"]))


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID...]")
@click.option("--all", "everything", is_flag=True, help="Every job of yours that has not ended.")
def wait(ids: tuple[str, ...], everything: bool) -> None:
    """Wait until jobs have ended. Exits 0 only if all completed."""
    if not ids and not everything:
        raise click.UsageError("Give the ids of jobs, or --all.")
    connection = output.connection()
    connection.ask("status")
    connection.patience = math.inf
    labels, failures = list(ids), 0
    while True:  # for --all, again for whatever those jobs have submitted meanwhile
        if everything:
            live = [view["label"] for view in connection.pages(select={"mine": True})]
            labels = list(dict.fromkeys(labels + live))
        if not labels:
            sys.exit(1 if failures else 0)
        for view in _await(connection, labels):
            if view["state"] != "completed" and (failures := failures + 1) <= 20:
                output.tell(f"Job {view['label']} ended as {view['state']}. {_note(view)}")
        labels = []


def _await(connection: Connection, labels: list[str]) -> Iterator[View]:
    bar = _Bar(len(labels)) if sys.stderr.isatty() else None
    for start in range(0, len(labels), 200):
        while True:
            patience = 0.3 if bar else 20
            views = connection.ask("wait", jobs=labels[start : start + 200], patience=patience)[
                "jobs"
            ]
            done = not any(view["state"] in _LIVE for view in views)
            if bar:
                bar.show(views, done)
            if done:
                yield from views
                break


class _Bar:
    """Counts tasks. The size of an array is known only once its turn to be watched has come."""

    def __init__(self, jobs: int) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._progress = Progress(*columns, console=Console(stderr=True), transient=True)
        self._task = self._progress.add_task("Waiting", total=jobs)
        self._unseen, self._ended = jobs, 0
        click.get_current_context().with_resource(self._progress)

    def show(self, views: list[View], done: bool) -> None:
        counts: Counter[str] = Counter()
        for view in views:
            counts.update(view.get("tasks") or {view["state"]: 1})
        total = self._ended + counts.total() + self._unseen - len(views)
        ended = self._ended + counts.total() - counts["pending"] - counts["running"]
        running = f"{counts['running']:,} running"
        self._progress.update(self._task, completed=ended, total=total, description=running)
        if done:
            self._ended, self._unseen = ended, self._unseen - len(views)


@click.command()
@click.argument("job", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the job ends.")
def logs(job: str, follow: bool) -> None:
    """Print a job's output, from whichever nodes have it."""
    for chunk in log_reader.read(output.connection(), job, follow):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
