"""`nodes`, `queues`, `usage` and `host`."""

import time
from collections.abc import Iterator
from typing import Any

import click

from headway.cli import output
from headway.client import options
from headway.client.cluster import Cluster
from headway.client.handles import Host
from headway.client.inside import here
from headway.model.text import counted, printable
from headway.model.units import format_size

View = dict[str, Any]


def amounts_text(amounts: dict[str, float]) -> str:
    def one(name: str, amount: float) -> str:
        if name == "memory":
            return format_size(amount)
        return (
            counted(amount, name[:3].upper()) if name in ("cpus", "gpus") else f"{amount:g} {name}"
        )

    return " + ".join(one(name, amount) for name, amount in amounts.items() if amount)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME...]")
@output.json_option
def nodes(names: tuple[str, ...], as_json: bool) -> None:
    """List the nodes and what is in use. Named ones show their attributes too."""
    views = Cluster(output.connection()).nodes(names)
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


def node_row(view: View) -> tuple[object, ...]:
    notes = [view["reason"]]
    if not view["reachable"] and view["state"] != "unreachable":
        notes.append("unreachable")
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


def _card_row(node: View, card: View) -> tuple[object, ...]:
    measured = card["utilization"] is not None
    return (
        node["name"],
        card["id"],
        card["model"],
        f"{card['booked']:.0%}",
        f"{card['utilization']:.0%}" if measured else "",
        f"{format_size(card['memory_used'])}/{format_size(card['memory'])}" if measured else "",
        "busy with a process that is not a job" if card["foreign"] else "",
    )


@click.command()
@output.json_option
def queues(as_json: bool) -> None:
    """Draw the tree of queues, with demand, usage and fair share."""
    views = Cluster(output.connection()).queues()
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
            *(
                amounts_text(view[key] or {})
                for key in ("demand", "usage", "fair_share", "min", "max")
            ),
        )
        for name, view in as_tree(views)
    )
    output.print_table(heads, rows, "No queues yet; each user gets one with their first job.")


def as_tree(views: list[Any]) -> Iterator[tuple[str, View]]:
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


@click.command()
@click.option(
    "--since", metavar="TIME|DATE", default="30d", help="As in 7d or 2030-01-31. Default: 30d."
)
@click.option("--until", metavar="TIME|DATE", help="Default: now.")
@click.option("--by", type=click.Choice(["user", "queue"]), help="Default: both.")
@output.json_option
def usage(since: str, until: str | None, by: str | None, as_json: bool) -> None:
    """Report the hours booked and used, by user and queue."""
    period = {"since": _past(since), "until": _past(until) if until else None}
    rows = output.connection().ask("usage", by=by, **period)["usage"]
    if as_json:
        output.print_json_list(rows)
        return
    keys = [by] if by else ["user", "queue"]
    heads = (
        *map(str.upper, keys),
        "JOBS",
        "CPU HOURS",
        "GPU HOURS",
        "MEMORY G-HOURS",
        "CPU USED",
        "MEMORY USED",
    )
    cells = (
        (
            *(row[key] for key in keys),
            f"{row['jobs']:,}",
            *(f"{row[key]:,.2f}" for key in ("cpu_hours", "gpu_hours", "memory_gb_hours")),
            *(
                "" if row[key] is None else f"{row[key]:.0%}"
                for key in ("cpu_efficiency", "memory_efficiency")
            ),
        )
        for row in rows
    )
    output.print_table(heads, cells, "Nothing ran in that period.")


def _past(text: str) -> float:
    return max(0, options.moment(text) if "-" in text else time.time() - options.seconds(text))


@click.group()
def host() -> None:
    """Ask about a node; inside a job, about the one you are on."""


def _answer(question: str, words: tuple[str, ...], node: str | None, as_json: bool) -> None:
    if not 1 <= len(words) <= (1 if node else 2):
        raise click.UsageError(
            "Give a node and what to ask of it; inside a job the node may be left out."
        )
    name = node or (words[0] if len(words) == 2 else here().node)
    value = getattr(Host(Cluster(output.connection()), name), question)(words[-1])
    output.print_json(value) if as_json or isinstance(value, bool) else print(printable(str(value)))


_node_option = click.option("--node", metavar="NAME", help="Another way to name the node.")


@host.command()
@click.argument("words", nargs=-1, metavar="[NODE] NAME")
@_node_option
@output.json_option
def attribute(words: tuple[str, ...], node: str | None, as_json: bool) -> None:
    """Print an attribute's value: scaled, and for a consumable what is left."""
    _answer("attribute", words, node, as_json)


@host.command()
@click.argument("words", nargs=-1, metavar="[NODE] NAME")
@_node_option
@output.json_option
def scaling(words: tuple[str, ...], node: str | None, as_json: bool) -> None:
    """Print the factor by which an attribute's reported value is multiplied."""
    _answer("scaling", words, node, as_json)


@host.command()
@click.argument("words", nargs=-1, metavar="[[NODE] ID]")
@_node_option
@output.json_option
def slots(words: tuple[str, ...], node: str | None, as_json: bool) -> None:
    """Print how many CPUs a job holds on the node."""
    _answer("slots", words or (str(here().job_id),), node, as_json)
