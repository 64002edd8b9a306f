"""The filters with which commands select jobs, and acting on the selection."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from headway.cli import output
from headway.client import options
from headway.model.text import counted
from headway.protocol import frames

if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector

STATES = (
    *("pending", "running", "suspended", "completed", "failed"),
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


all_option = click.option("--all", "everything", is_flag=True, help="All of your jobs.")


def act(op: str, done: str, select: Selector, everything: bool, **fields: Any) -> None:
    """Filters select among the caller's own jobs, unless one of them names a user."""
    if not select and not everything:
        raise click.UsageError("Give the ids of jobs, a filter, or --all.")
    select["mine"] = "ids" not in select and "users" not in select
    result = output.connection().ask(op, select=select, **fields)
    errors = [frames.error_from(error) for error in result["errors"]]
    for error in errors:
        output.tell(str(error))
    if "ids" not in select:
        output.tell(f"{done} {counted(result['count'], 'job')}.")
    if errors:
        sys.exit(2 if all(error.code == "bad-job-id" for error in errors) else 1)
