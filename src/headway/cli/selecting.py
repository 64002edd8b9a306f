"""The filters with which commands select jobs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from headway.client import options

STATES = (
    *("pending", "running", "completed", "failed"),
    *("cancelled", "timeout", "out_of_memory", "node_failed"),
)


def filters(prefix: str = "") -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add job ids and filters to a command, which gets them as one `select`.

    `prefix` goes before the filters whose plain names the command needs for something else.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("ids", nargs=-1, metavar="[ID...]")
        @click.option("--user", "users", metavar="NAME", multiple=True, help="Only this user's.")
        @click.option(
            f"--{prefix}name", "names", metavar="TEXT", multiple=True, help="Only with this name."
        )
        @click.option(
            "--state",
            "states",
            type=click.Choice(STATES),
            metavar="STATE",
            multiple=True,
            help="Only in this state.",
        )
        @click.option(
            f"--{prefix}queue", "queues", metavar="NAME", multiple=True, help="Only in this queue."
        )
        @click.option(
            f"--{prefix}partition",
            "partitions",
            metavar="NAME",
            multiple=True,
            help="Only in this partition.",
        )
        @click.option("--node", "on_nodes", metavar="HOSTS", help="Only on these nodes.")
        @wraps(command)
        def selecting(**given: Any) -> None:
            keys = ("ids", "users", "names", "states", "queues", "partitions")
            select = {key: given.pop(key) for key in keys}
            select["nodes"] = options.hosts(given.pop("on_nodes"))
            command(select={key: value for key, value in select.items() if value}, **given)

        return selecting

    return decorate
