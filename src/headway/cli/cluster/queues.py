"""`queues`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from headway.cli import output
from headway.cli.output import amounts_text

if TYPE_CHECKING:
    from headway.protocol.typed.views import QueueView


@click.command()
@output.json_option
def queues(as_json: bool) -> None:
    """Draw the tree of queues, with demand, usage and fair share."""
    views = output.connection().ask("queues")["queues"]
    if as_json:
        output.print_json_list(views)
        return
    heads = ("QUEUE", "WEIGHT", "RUNNING", "PENDING", "DEMAND", "USAGE", "FAIR SHARE", "MIN", "MAX")
    rows = (
        (
            name,
            f"{view['weight']:g}",
            view["running"],
            view["pending"],
            *(amounts_text(view[key] or {}) for key in ("demand", "usage", "fair_share", "min")),
            _most(view),
        )
        for name, view in as_tree(views)
    )
    output.print_table(heads, rows, "No queues yet; each user gets one with their first job.")


def _most(view: QueueView) -> str:
    running = "" if view["max_running"] is None else f"{view['max_running']:,} running"
    return ", ".join(filter(None, (amounts_text(view["max"]), running)))


def as_tree(views: list[QueueView]) -> Iterator[tuple[str, QueueView]]:
    """Each queue, in the tree order that they come in, with its name behind the lines to it."""
    last_child = {view["parent"]: view["name"] for view in views}
    stems: dict[str, str] = {}
    for view in views:
        name, parent = view["name"], view["parent"]
        if parent not in stems:
            stems[name] = ""
            yield name, view
            continue
        is_last = last_child[parent] == name
        stems[name] = stems[parent] + ("   " if is_last else "|  ")
        yield f"{stems[parent]}{'`- ' if is_last else '|- '}{name.rpartition('.')[2]}", view
