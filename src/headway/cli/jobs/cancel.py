"""`cancel`."""

import click

from headway.cli.jobs.selection import Select, act, all_option, filters


@click.command()
@click.option("--reason", metavar="TEXT", default="", help="Kept with the job.")
@all_option
@filters()
def cancel(select: Select, everything: bool, reason: str) -> None:
    """End jobs. A running one gets SIGTERM, and SIGKILL ten seconds later."""
    act("cancel", "Cancelled", select, everything, reason=reason)
