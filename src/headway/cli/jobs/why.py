"""`why`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import click

from headway.cli import output
from headway.client.handles import clock_text, explanation
from headway.model import hostlist
from headway.model.text import printable
from headway.model.units import format_duration

if TYPE_CHECKING:
    from headway.protocol.typed.views import Cause, Explanation


@click.command()
@click.argument("job", metavar="ID")
@output.json_option
def why(job: str, as_json: bool) -> None:
    """Say why a job waits, until when, and what would start it now."""
    connection = output.connection()
    view = explanation(connection.ask("why", job=job, latest=True))
    item = connection.ask("show", job=job)["item"] if "_" in view["label"] else None
    subject = f"Job {view['label']}" + (f" ({printable(item)})" if item else "")
    if as_json:
        output.print_json(view)
    elif view["state"] == "suspended":
        print(f"{subject} is suspended. {_worded(view['causes'][0], view)}")
    elif view["causes"] or view["state"] == "pending":
        print_explanation(subject, view)
    else:
        print(f"{subject} is not waiting: its state is {view['state']}.")


def _worded(cause: Cause, view: Explanation) -> str:
    remedy = cause["facts"].get("remedy") if "label" in view else None
    command = f" `headway {remedy} {view['label']}` does that." if remedy else ""
    return printable(cause["message"]) + command


def print_explanation(subject: str, view: Explanation) -> None:
    where = f" on {hostlist.fold(view['nodes'])}" if view["nodes"] else ""
    if not view["causes"]:
        print(f"{subject} would start now{where}.")
        return
    print(f"{subject} {'waits' if 'id' in view else 'would wait'}:")
    for cause in view["causes"]:
        print(f"  - {_worded(cause, view)}")
    if view["expected_start"] is None:
        print("When it will start cannot be told yet.")
    else:
        wait = format_duration(max(0, view["expected_start"] - time.time()))
        print(f"Expected start: {clock_text(view['expected_start'])} (in {wait}){where}.")
        if (latest := view["latest_start"]) is None:
            print("It may be later, as a job before it has no time limit.")
        elif latest > view["expected_start"] + 1:
            wait = format_duration(max(0, latest - time.time()))
            print(f"At the latest: {clock_text(latest)} (in {wait}), by the jobs' time limits.")
    for change in view["changes"]:
        print(printable(change["message"]))
