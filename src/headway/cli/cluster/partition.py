"""`partition`."""

import click

from headway.cli import output
from headway.client import partitions
from headway.model import hostlist
from headway.model.units import format_duration

_STATES = ("open", "paused", "draining", "closed")


@click.command()
@click.argument("name", required=False)
@click.option("--create", is_flag=True, help="Make it.")
@click.option("--delete", is_flag=True, help="Remove it, if it has no jobs.")
@click.option("--nodes", metavar="HOSTS", help="Its nodes. Default: all.")
@click.option("--max-time", metavar="TIME", help="The longest time limit; '' for any.")
@click.option(
    "--state", type=click.Choice(_STATES), help="Paused starts no jobs; draining takes none."
)
@click.option("--priority", type=int, help="Jobs of a higher one go first. Default: 0.")
@click.option("--default", is_flag=True, help="Send it the jobs that name no partition.")
@output.json_option
def partition(
    name: str | None, create: bool, delete: bool, default: bool, as_json: bool, **given: object
) -> None:
    """List the partitions, or change one. A change lasts over restarts."""
    connection = output.connection()
    settings: dict[str, object] = {
        key: text or None for key, text in given.items() if text is not None
    }
    settings |= {"default": True} if default else {}
    if (create or delete or settings) and not name:
        raise click.UsageError("Name a partition.")
    if name and delete:
        partitions.delete(connection, name)
    elif name and (create or settings):
        partitions.change(connection, name, settings, create)
    else:
        found = [v for v in connection.ask("partitions")["partitions"] if name in (None, v["name"])]
        rows = (
            (
                view["name"] + " (default)" * view["default"],
                view["state"],
                format_duration(view["max_time"]) if view["max_time"] else "none",
                hostlist.fold(view["nodes"]),
            )
            for view in found
        )
        if as_json:
            output.print_json_list(found)
        else:
            output.print_table(("NAME", "STATE", "MAX TIME", "NODES"), rows, "No such partition.")
