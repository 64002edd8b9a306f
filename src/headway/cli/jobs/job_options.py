"""The flags of `submit`, `run` and `update`, made from `headway.client.job_options`."""

from __future__ import annotations

from headway.cli import output
from headway.cli.plain import Parameter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from headway.client.job_options import Option

dry_run_option = Parameter(
    "--dry-run", is_flag=True, help="Say when and where it would start, and submit nothing."
)


def parameters(table: Mapping[str, Option], without: str = "") -> list[Parameter]:
    """The table's options, except for those whose reach is `without`."""
    return [
        Parameter(each.flag, help=each.help, metavar=each.metavar, multiple=each.repeats)
        if each.metavar
        else Parameter(each.flag, help=each.help, is_flag=True)
        for each in table.values()
        if each.reach != without
    ]


def flags(table: Mapping[str, Option], without: str = "") -> Callable[[Any], Any]:
    """Give them to a Click command."""

    def decorate(command: Any) -> Any:
        for parameter in reversed(parameters(table, without)):
            command = parameter(command)
        return command

    return decorate


def print_plan(plan: Any, as_json: bool) -> None:
    """What a dry run has given."""
    from headway.cli.jobs.why import print_explanation
    from headway.client.handles import explanation

    output.print_json(explanation(plan)) if as_json else print_explanation(
        "The job", explanation(plan)
    )
