"""`reserve` and `reservations`."""

import os
import subprocess
import sys

import click

from headway.cli import output
from headway.client import options
from headway.client.cluster import Cluster
from headway.client.handles import clock_text
from headway.model import hostlist


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--nodes", "count", metavar="N", type=click.IntRange(1), help="How many nodes.")
@click.option("--on", metavar="HOSTS", help="Among these; without --nodes, all of them.")
@click.option("--begin", metavar="WHEN", help="When the window opens. Default: now.")
@click.option("--time", "length", metavar="TIME", help="How long it stays open.")
@click.option(
    "--user", "users", metavar="NAME", multiple=True, help="Who may use it. Default: you."
)
@click.option("--maintenance", is_flag=True, help="Nobody may; by default this takes every node.")
@click.option("--name", metavar="TEXT", default="", help="A name for listings.")
@click.option(
    "--account", "accounts", metavar="NAME", multiple=True, help="A project or queue that may too."
)
@click.option("--repeat", metavar="TIME", help="Open the window again after so long, as in 1d.")
@click.option("--force", is_flag=True, help="Take nodes that are busy; their jobs run on.")
@click.option(
    "--change", metavar="ID", type=click.IntRange(1), help="Change this reservation instead."
)
@click.option("--free", metavar="ID", type=click.IntRange(1), help="End this reservation instead.")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def reserve(
    count: int | None,
    on: str | None,
    begin: str | None,
    length: str | None,
    users: tuple[str, ...],
    maintenance: bool,
    name: str,
    accounts: tuple[str, ...],
    repeat: str | None,
    force: bool,
    change: int | None,
    free: int | None,
    command: tuple[str, ...],
) -> None:
    """Set whole nodes aside, all or none.

    With --time, this prints the id of a reservation for that window; jobs use it with
    --reservation. With a command instead, the nodes are held for as long as that runs here, and it
    finds them in HEADWAY_RESERVATION and HEADWAY_RESERVED_NODES.
    """
    connection = output.connection()
    cluster = Cluster(connection)
    if free:
        connection.ask("free", reservation=free)
    elif command:
        if begin or length or users or maintenance or accounts or repeat or force or change:
            raise click.UsageError("With a command, only --nodes and --on can be given.")
        with cluster.reserve(count, on=on or ()) as held:
            found = {
                "HEADWAY_RESERVATION": str(held.id),
                "HEADWAY_RESERVED_NODES": ",".join(held.nodes),
            }
            code = subprocess.call(command, env=os.environ | found)
        sys.exit(code if code >= 0 else 128 - code)
    else:
        hosts = options.hosts(on)
        if maintenance and not hosts and not count:
            hosts = [node.name for node in cluster.nodes() if node.cpus]
        asked = {
            "count": count,
            "on": hosts or None,
            "starts_at": options.moment(begin) if begin else None,
            "seconds": options.seconds(length) if length else None,
            "users": [] if maintenance else users or None,
            "accounts": accounts or None,
            "repeats": options.seconds(repeat) if repeat else None,
        }
        given = {key: value for key, value in asked.items() if value is not None}
        if change:
            view = connection.ask("change-reservation", reservation=change, **given)
        else:
            view = connection.ask("reserve", name=name, force=force, **given)
        print(view["id"])


@click.command()
@output.json_option
def reservations(as_json: bool) -> None:
    """List the reservations."""
    views = Cluster(output.connection()).reservations()
    if as_json:
        output.print_json_list(views)
        return
    rows = (
        (
            view.id,
            view.name,
            hostlist.fold(view.nodes),
            ",".join(view.users) or "(maintenance)",
            clock_text(view.starts_at),
            clock_text(view.ends_at) if view.ends_at else "it is freed",
        )
        for view in views
    )
    output.print_table(("ID", "NAME", "NODES", "FOR", "FROM", "UNTIL"), rows, "No reservations.")
