"""The flags of `submit`, `run` and `update`, made from `headway.client.job_options`."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from headway.cli import output
from headway.client.cluster import Cluster
from headway.client.job_options import Option

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say when and where it would start, and submit nothing."
)


def flags(table: Mapping[str, Option], without: str = "") -> Callable[[Any], Any]:
    """Give a command the table's options, except for those whose reach is `without`."""

    def decorate(command: Any) -> Any:
        for option in reversed([each for each in table.values() if each.reach != without]):
            how: dict[str, Any] = {"metavar": option.metavar, "multiple": option.repeats}
            how = how if option.metavar else {"is_flag": True}
            command = click.option(option.flag, help=option.help, **how)(command)
        return command

    return decorate


class Launcher(click.Command):
    """Notes whether `--` stood before the words, which Click would otherwise swallow."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        ctx.allow_interspersed_args = False
        rest = super().parse_args(ctx, args)
        options = given[: len(given) - len(ctx.params.get("words") or ())]
        ctx.meta["is_command"] = options[-1:] == ["--"]
        return rest


def print_dry_run(
    cluster: Cluster, words: tuple[str, ...], given: dict[str, Any], as_json: bool
) -> None:
    from headway.cli.jobs.why import print_explanation

    explanation: Any = cluster.dry_run(words, **given)
    output.print_json(explanation) if as_json else print_explanation("The job", explanation)
