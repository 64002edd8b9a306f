"""`wait`."""

from __future__ import annotations

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator

import click

from headway.cli import output
from headway.cli.jobs.jobs import note
from headway.client import options
from headway.client.triage import failures as triage
from headway.client.triage.filters import FAILED, LIVE
from headway.client.wire import Connection
from headway.model.errors import Unreachable
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.views import JobView

TIMED_OUT = 124  # as `timeout` exits


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID...]")
@click.option("--all", "everything", is_flag=True, help="Every job of yours that has not ended.")
@click.option("--timeout", metavar="TIME", help="Give up after so long, with exit code 124.")
def wait(ids: tuple[str, ...], everything: bool, timeout: str | None) -> None:
    """Wait until jobs have ended. Exits 0 only if all completed."""
    if not ids and not everything:
        raise click.UsageError("Give the ids of jobs, or --all.")
    deadline = math.inf if timeout is None else time.monotonic() + options.seconds(timeout)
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
        for view in list(_await(connection, labels, deadline)):
            if view["state"] != "completed" and (failures := failures + 1) <= 20:
                item = f" ({printable(view['item'])})" if view["item"] else ""
                output.tell(f"Job {view['label']}{item} ended as {view['state']}. {note(view)}")
                for line in (
                    triage.lines(view, triage.grouped(connection, view)) if "tasks" in view else ()
                ):
                    print(f"  {printable(line)}", file=sys.stderr)
        labels = []


def _await(connection: Connection, labels: list[str], deadline: float) -> Iterator[JobView]:
    bar = _Bar(len(labels)) if sys.stderr.isatty() else None
    for start in range(0, len(labels), 200):
        while True:
            left = max(0, deadline - time.monotonic())
            patience, connection.patience = min(left, 0.3 if bar else 20), max(left, 5)
            try:
                reply = connection.ask("wait", jobs=labels[start : start + 200], patience=patience)
            except Unreachable as error:
                output.tell(str(error))
                sys.exit(TIMED_OUT if time.monotonic() >= deadline else 1)
            views = reply["jobs"]
            done = not any(view["state"] in LIVE for view in views)
            if bar:
                bar.show(views, done)
            if done:
                yield from views
                break
            if time.monotonic() >= deadline:
                live = next(view for view in views if view["state"] in LIVE)
                output.tell(f"The time is up, and job {live['label']} is still {live['state']}.")
                sys.exit(TIMED_OUT)
    if bar:
        bar.close()


class _Bar:
    """Counts tasks. The size of an array is known only once its turn to be watched has come."""

    def __init__(self, jobs: int) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._progress = Progress(*columns, console=Console(stderr=True), transient=True)
        self._task = self._progress.add_task("Waiting", total=jobs)
        self._unseen, self._ended, self._failed = jobs, 0, 0
        click.get_current_context().with_resource(self._progress)

    def show(self, views: list[JobView], done: bool) -> None:
        counts: Counter[str] = Counter()
        for view in views:
            counts.update(view.get("tasks") or {view["state"]: 1})
        total = self._ended + counts.total() + self._unseen - len(views)
        ended = self._ended + counts.total() - sum(counts[state] for state in LIVE)
        failed = self._failed + sum(counts[state] for state in FAILED)
        running = f"{counts['running']:,} running" + (f", [red]{failed:,} failed" if failed else "")
        self._progress.update(self._task, completed=ended, total=total, description=running)
        if done:
            self._ended, self._unseen, self._failed = ended, self._unseen - len(views), failed

    def close(self) -> None:
        self._progress.stop()
