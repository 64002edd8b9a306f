"""`signal`."""

from __future__ import annotations

import click

from headway.cli.jobs.selection import act, all_option, filters
from headway.client import options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector


@click.command()
@all_option
@filters()
@click.option("-s", "--signal", "name", metavar="SIGNAL", help="The signal, such as USR1 or 10.")
def signal(select: Selector, everything: bool, name: str | None) -> None:
    """Send a signal to running jobs, as in: headway signal 12 USR1"""
    words = select.pop("ids", ())
    named = [word for word in words if word[:1].isalpha()] + ([name] if name else [])
    if len(named) != 1:
        raise click.UsageError("Name one signal, such as USR1; give a number with --signal.")
    if ids := [word for word in words if word not in named]:
        select["ids"] = ids
    act("signal", "Signalled", select, everything, signal=options.signal(named[0]))
