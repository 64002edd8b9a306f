"""`update` and `comment`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from headway.cli import output
from headway.cli.jobs.job_options import flags
from headway.cli.jobs.selection import act, all_option, filters
from headway.client import job_options
from headway.client.inside import here
from headway.client.triage import mending
from headway.model.text import counted

if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector


@click.command()
@flags(job_options.OF_UPDATES)
@click.option("--step", type=click.IntRange(1), help="Give this step the --time, and not its job.")
@all_option
@filters(prefix="with-")
def update(select: Selector, everything: bool, step: int | None, **changes: Any) -> None:
    """Change jobs that have not ended.

    Of a running job, only the time limit, queue, priority, name and comment can change;
    and a script can give nodes back.
    """
    if all(value is None for value in changes.values()):
        raise click.UsageError("Say what to change, as in: headway update 12 --time 2h")
    if step or not (job_options.is_relative(changes["time"]) and (select or everything)):
        asked = job_options.changes(changes)
        act("update", "Updated", select, everything, step=step, changes=asked)
        return
    select["mine"] = "ids" not in select and "users" not in select
    by_limit: dict[float, list[str]] = {}
    for job, limit in mending.moved_limits(output.connection(), select, changes["time"]).items():
        by_limit.setdefault(limit, []).append(job)
    for limit, jobs in by_limit.items():
        act(
            "update",
            "",
            {"ids": jobs},
            False,
            changes=job_options.changes(changes | {"time": limit}),
        )
    if "ids" not in select:
        output.tell(f"Updated {counted(sum(map(len, by_limit.values())), 'job')}.")


@click.command()
@click.argument("text")
def comment(text: str) -> None:
    """Inside a job: set this rank's comment, which listings show."""
    here().comment(text)
