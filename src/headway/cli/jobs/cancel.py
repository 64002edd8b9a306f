"""`cancel`."""

from __future__ import annotations

import click

from headway.cli.jobs.selection import act, all_option, filters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector


@click.command()
@click.option("--reason", metavar="TEXT", default="", help="Kept with the job.")
@all_option
@filters()
def cancel(select: Selector, everything: bool, reason: str) -> None:
    """End jobs. A running one gets SIGTERM, and SIGKILL ten seconds later."""
    act("cancel", "Cancelled", select, everything, reason=reason)
