"""`requeue` and `resubmit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from headway.cli import output
from headway.cli.jobs.job_options import flags
from headway.cli.jobs.selection import act, all_option, filters
from headway.client.job_options import OF_JOBS, OF_REQUEUES
from headway.client.triage import mending
from headway.client.wire import Connection
from headway.model.errors import HeadwayError
from headway.model.text import printable

if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector
    from headway.protocol.typed.views import JobView

_refresh = click.option("--refresh", is_flag=True, help="Take the script as it is on disk now.")


@click.command()
@click.option("--hold", "held", is_flag=True, help="And hold them.")
@_refresh
@click.option("--downstream", is_flag=True, help="Also all that was cancelled because of them.")
@flags(OF_REQUEUES)
@all_option
@filters()
def requeue(
    select: Selector, everything: bool, held: bool, refresh: bool, downstream: bool, **given: Any
) -> None:
    """Run jobs again from the start, under the same ids.

    A job may be running or have ended. Of an array, this takes the tasks that are running or did
    not complete.
    """
    connection, fields = output.connection(), mending.requeue_fields(given)
    views = _with_scripts(connection, select, refresh) if select or everything else []
    if refresh:
        fields = mending.refreshed_fields(connection, views, given)
    act("requeue", "Requeued", select, everything, hold=held, downstream=downstream, **fields)
    for view in {view.get("script"): view for view in views}.values():
        _say_if_changed(view, refresh)


def _with_scripts(connection: Connection, select: Selector, strictly: bool) -> list[JobView]:
    """The selected jobs; unless it is to be `strictly` all, some of those that have a script."""
    whole: Any = {**select, "mine": "users" not in select}
    if "ids" in select:
        whole = {"ids": [each.partition("_[")[0] for each in select["ids"]]}
    how = {"select": whole, "detail": True, "raw": True}
    since = 0 if "states" in select else None
    try:
        if strictly:
            return list(connection.pages(ended_since=since, **how))
        by_task = "ids" in select and "states" in select  # those may have been refreshed
        whole |= {"states": select["states"]} if by_task else {}
        found = connection.ask("jobs", ended_since=since, tasks=by_task, limit=20, **how)["jobs"]
    except HeadwayError:
        if strictly:
            raise
        return []  # the requeue will say what is wrong
    found = [view for view in found if view.get("script")]
    user = connection.ask("status")["user"] if found else ""  # nobody opens another's path
    return [view for view in found if view["user"] == user]


def _say_if_changed(view: JobView, refresh: bool) -> None:
    path, job = printable(view.get("script") or ""), view["label"]
    if not mending.has_changed(view):
        if refresh:
            output.tell(f"{path} has not changed since job {job} took it.")
    elif refresh:
        output.tell(f"{path} has changed, and is taken as it is now.")
    else:
        output.tell(
            f"{path} has changed, but job {job} runs its old copy; --refresh takes the new."
        )


@click.command()
@click.argument("job", metavar="ID")
@_refresh
@flags(OF_JOBS)
@output.json_option
def resubmit(job: str, refresh: bool, as_json: bool, **given: Any) -> None:
    """Submit a new job like an earlier one, and print its id.

    It has the same command, script, items, environment and options, apart from those given here.
    It waits for no other job, unless you give --after.
    """
    connection = output.connection()
    made = mending.resubmit(connection, job, refresh, given)
    output.print_json({"id": made}) if as_json else print(made)
    _say_if_changed(connection.ask("show", job=job, raw=True), refresh)
