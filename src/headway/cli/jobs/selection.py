"""The filters with which commands select jobs, and acting on the selection."""

from __future__ import annotations

import sys
from functools import wraps

from headway.cli import output
from headway.cli.plain import Parameter
from headway.client.triage import filters as job_filters
from headway.model.text import counted
from headway.protocol import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from headway.protocol.typed.drafts import Selector


def filter_parameters(prefix: str = "") -> list[Parameter]:
    """`prefix` goes before the filters whose plain names a command needs for something else."""

    def only(flag: str, name: str, metavar: str, text: str, **how: Any) -> Parameter:
        return Parameter(flag, name, metavar=metavar, multiple=True, help=f"Only {text}.", **how)

    return [
        Parameter("ids", nargs=-1, metavar="[ID...]"),
        only("--user", "users", "NAME", "this user's"),
        only(f"--{prefix}name", "names", "TEXT", "with this name, in which * and ? match anything"),
        Parameter("--search", metavar="TEXT", help="Only with this in their name, in any case."),
        only("--state", "states", "STATE,...", f"in these: {', '.join(job_filters.STATES)}"),
        Parameter(
            "--failed", is_flag=True, help="Only those that ended badly, and not by a cancel."
        ),
        only(f"--{prefix}queue", "queues", "NAME", "in this queue"),
        only(f"--{prefix}partition", "partitions", "NAME", "in this partition"),
        Parameter("--node", "on_nodes", metavar="HOSTS", help="Only on these nodes."),
    ]


def selector(given: dict[str, Any]) -> Selector:
    """Takes the filters' values out of `given`."""
    keys = ("ids", "users", "names", "states", "queues", "partitions", "failed", "search")
    return job_filters.selector(
        nodes=given.pop("on_nodes"), **{key: given.pop(key) for key in keys}
    )


def filters(prefix: str = "") -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add job ids and filters to a Click command, which gets them as one `select`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def selecting(**given: Any) -> None:
            select = selector(given)
            command(select=select, **given)

        for parameter in reversed(filter_parameters(prefix)):
            parameter(selecting)
        return selecting

    return decorate


all_option = Parameter("--all", "everything", is_flag=True, help="All of your jobs.")


def act(op: str, done: str, select: Selector, everything: bool, **fields: Any) -> None:
    """Filters select among the caller's own jobs, unless one of them names a user."""
    if not select and not everything:
        from click import UsageError

        raise UsageError("Give the ids of jobs, a filter, or --all.")
    select["mine"] = "ids" not in select and "users" not in select
    result = output.connection().ask(op, select=select, **fields)
    errors = [frames.error_from(error) for error in result["errors"]]
    for error in errors:
        output.tell(str(error))
    if "ids" not in select or (op == "requeue" and "states" in select):
        output.tell(f"{done} {counted(result['count'], 'job')}.")
    if errors:
        sys.exit(2 if all(error.code == "bad-job-id" for error in errors) else 1)
