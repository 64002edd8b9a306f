"""`hold` and `release`."""

from __future__ import annotations

import click

from headway.cli.jobs.selection import act, all_option, filters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector


@click.command()
@click.option("--lock", is_flag=True, help="So that only an operator can release them.")
@all_option
@filters()
def hold(select: Selector, everything: bool, lock: bool) -> None:
    """Keep waiting jobs from starting."""
    act("hold", "Held", select, everything, lock=lock or None)


@click.command()
@all_option
@filters()
def release(select: Selector, everything: bool) -> None:
    """Let held jobs start."""
    act("release", "Released", select, everything)
