"""`nodes`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from headway.cli import output
from headway.client import options
from headway.client.handles import clock_text
from headway.model.units import format_size

if TYPE_CHECKING:
    from headway.protocol.typed.views import CardView, NodeView


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME...]")
@output.json_option
def nodes(names: tuple[str, ...], as_json: bool) -> None:
    """List the nodes and what is in use. Named ones show their attributes too."""
    views = output.connection().ask("nodes", names=options.hosts(names))["nodes"]
    if as_json:
        output.print_json_list(views)
        return
    heads = ("NAME", "STATE", "CPUS", "MEMORY", "GPUS", "JOBS", "PARTITIONS", "LIMITS BY", "NOTE")
    output.print_table(heads, map(node_row, views), "No nodes. `headway up` starts one here.")
    if cards := [_card_row(view, card) for view in views for card in view["cards"]]:
        print()
        output.print_table(("NODE", "GPU", "MODEL", "BOOKED", "BUSY", "MEMORY", "NOTE"), cards)
    for view in views if names else ():
        print(f"\nAttributes of {view['name']}")
        output.print_table(("NAME", "VALUE"), sorted(view["attributes"].items()), indent="  ")


def node_row(view: NodeView) -> tuple[object, ...]:
    notes = [view["reason"]]
    if not view["reachable"] and view["state"] != "unreachable":
        notes.append("unreachable")
    if view["silent_since"]:
        notes.append(f"silent since {clock_text(view['silent_since'])}")
    if view["given_up_at"]:
        notes.append(f"its jobs are given up at {clock_text(view['given_up_at'])}")
    window = view.get("maintenance")
    if window:
        until = f" until {clock_text(window['ends_at'])}" if window["ends_at"] else ""
        notes.append(f"maintenance from {clock_text(window['starts_at'])}{until}")
    if view["reservation"]:
        notes.append(f"in reservation {view['reservation']}")
    return (
        view["name"],
        view["state"],
        f"{view['cpus'] - view['free_cpus']}/{view['cpus']}",
        f"{format_size(view['memory'] - view['free_memory'])}/{format_size(view['memory'])}",
        f"{view['gpus'] - view['free_gpus']:g}/{view['gpus']}" if view["gpus"] else "",
        len(view["jobs"]),
        ",".join(view["partitions"]),
        view["containment"],
        "; ".join(filter(None, notes)),
    )


def _card_row(node: NodeView, card: CardView) -> tuple[object, ...]:
    measured = card["utilization"] is not None
    return (
        node["name"],
        card["id"],
        card["model"],
        f"{card['booked']:.0%}",
        f"{card['utilization']:.0%}" if measured else "",
        f"{format_size(card['memory_used'] or 0)}/{format_size(card['memory'])}"
        if measured
        else "",
        ("takes no jobs: " if card["foreign"] or card["failed"] else "") + card["note"],
    )
