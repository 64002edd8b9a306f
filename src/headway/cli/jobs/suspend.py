"""`suspend` and `resume`."""

from __future__ import annotations

import click

from headway.cli.jobs.selection import act, all_option, filters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector


@click.command()
@all_option
@filters()
def suspend(select: Selector, everything: bool) -> None:
    """Stop running jobs where they are, and lend their CPUs to others."""
    act("suspend", "Suspended", select, everything)


@click.command()
@all_option
@filters()
def resume(select: Selector, everything: bool) -> None:
    """Let suspended jobs go on, as soon as their CPUs are free."""
    act("resume", "Resumed", select, everything)
