"""`requeue`."""

from __future__ import annotations

import click

from headway.cli.jobs.selection import act, all_option, filters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector


@click.command()
@click.option("--hold", "held", is_flag=True, help="And hold them.")
@all_option
@filters()
def requeue(select: Selector, everything: bool, held: bool) -> None:
    """Run jobs again from the start, under the same ids.

    A job may be running or have ended. Of an array, this takes the tasks that are running or did
    not complete.
    """
    act("requeue", "Requeued", select, everything, hold=held)
