"""`hold` and `release`."""

from __future__ import annotations

import click

from headway.cli.jobs.selection import act, all_option, filters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector


@click.command()
@all_option
@filters()
def hold(select: Selector, everything: bool) -> None:
    """Keep waiting jobs from starting."""
    act("hold", "Held", select, everything)


@click.command()
@all_option
@filters()
def release(select: Selector, everything: bool) -> None:
    """Let held jobs start."""
    act("release", "Released", select, everything)
