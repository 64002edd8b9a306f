"""`budget`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from headway.cli import output
from headway.client.handles import clock_text

if TYPE_CHECKING:
    from headway.protocol.typed.accounting import ProjectView

_MEASURES = {"cpu_hours": "CPU-hours", "gpu_hours": "GPU-hours", "units": "units"}


@click.command()
@click.argument("names", nargs=-1, metavar="[PROJECT]...")
@click.option("--all", "every", is_flag=True, help="Of every project.")
@click.option("--user", metavar="NAME", default="", help="Of this user's projects.")
@output.json_option
def budget(names: tuple[str, ...], every: bool, user: str, as_json: bool) -> None:
    """Show what your projects have spent, and what is left.

    KEPT is the most that running jobs can still be charged. A star marks the default project.
    """
    whose = None if every or (names and not user) else user
    views = output.connection().ask("projects", names=names, user=whose)["projects"]
    if as_json:
        output.print_json_list(views)
        return
    heads = ("PROJECT", "IN", "BUDGET", "SPENT", "KEPT", "LEFT", "RENEWED")
    empty = "No projects." if every else f"{user or 'You'} {'is' if user else 'are'} in no project."
    output.print_table(heads, (row for view in views for row in _rows(view)), empty)


def _rows(view: ProjectView) -> Iterator[tuple[str, ...]]:
    name = view["name"] + "*" * view["default"]
    renewed = "never" if view["period_end"] is None else clock_text(view["period_end"])
    for each in view["budgets"]:
        amounts = (each["amount"], each["spent"], each["kept"], each["left"])
        yield name, _MEASURES[each["measure"]], *(f"{n:,.2f}" for n in amounts), renewed
    if not view["budgets"]:
        yield name, "CPU-hours", "none", f"{view['spent']['cpu_hours']:,.2f}", "", "", ""
