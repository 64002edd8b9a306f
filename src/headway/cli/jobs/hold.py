"""`hold` and `release`."""

import click

from headway.cli.jobs.selection import Select, act, all_option, filters


@click.command()
@all_option
@filters()
def hold(select: Select, everything: bool) -> None:
    """Keep waiting jobs from starting."""
    act("hold", "Held", select, everything)


@click.command()
@all_option
@filters()
def release(select: Select, everything: bool) -> None:
    """Let held jobs start."""
    act("release", "Released", select, everything)
