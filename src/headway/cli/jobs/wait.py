"""`wait`."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Iterator

import click

from headway.cli import output
from headway.cli.jobs.jobs import LIVE, note
from headway.client.wire import Connection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.views import JobView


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
                output.tell(f"Job {view['label']} ended as {view['state']}. {note(view)}")
        labels = []


def _await(connection: Connection, labels: list[str]) -> Iterator[JobView]:
    bar = _Bar(len(labels)) if sys.stderr.isatty() else None
    for start in range(0, len(labels), 200):
        while True:
            patience = 0.3 if bar else 20
            views = connection.ask("wait", jobs=labels[start : start + 200], patience=patience)[
                "jobs"
            ]
            done = not any(view["state"] in LIVE for view in views)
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

    def show(self, views: list[JobView], done: bool) -> None:
        counts: Counter[str] = Counter()
        for view in views:
            counts.update(view.get("tasks") or {view["state"]: 1})
        total = self._ended + counts.total() + self._unseen - len(views)
        ended = self._ended + counts.total() - sum(counts[state] for state in LIVE)
        running = f"{counts['running']:,} running"
        self._progress.update(self._task, completed=ended, total=total, description=running)
        if done:
            self._ended, self._unseen = ended, self._unseen - len(views)
