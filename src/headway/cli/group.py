"""The commands as Click sees them."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps

import click

import headway
from headway.cli import plain
from headway.model.errors import did_you_mean


class Launcher(click.Command):
    """Says whether `--` stood before the words, which Click would otherwise swallow."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        ctx.allow_interspersed_args = False
        rest = super().parse_args(ctx, args)
        options = given[: len(given) - len(ctx.params.get("words") or ())]
        ctx.params["is_command"] = options[-1:] == ["--"]
        return rest


def for_click(command: object) -> click.Command:
    if isinstance(command, click.Command):
        return command
    assert isinstance(command, plain.Command)
    function = wraps(command.function)(lambda **values: command.function(**values))
    for parameter in reversed(command.parameters):
        function = parameter(function)
    return click.command(cls=Launcher if command.launches else click.Command)(function)


def group(headings: Mapping[str, Iterable[str]], load: Callable[[str], object]) -> click.Group:
    """`load` is called only for the commands that are needed."""
    names = [name for under in headings.values() for name in under]

    class Commands(click.Group):
        def list_commands(self, ctx: click.Context) -> list[str]:
            return names

        def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
            if cmd_name not in names:
                if ctx.resilient_parsing:
                    return None
                ctx.fail(f"No such command {cmd_name!r}. {did_you_mean(cmd_name, names)}")
            command = for_click(load(cmd_name))
            if ctx.resilient_parsing:  # the shell is asking for completions
                from headway.cli.admin.completion import equip

                equip(command)
            return command

        def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            for heading, under in headings.items():
                commands = filter(None, (self.get_command(ctx, name) for name in under))
                rows = [(f"{each.name:12}", each.get_short_help_str(70)) for each in commands]
                with formatter.section(heading):
                    formatter.write_dl(rows)

    @click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
    @click.version_option(headway.__version__, message="headway %(version)s")
    def headway_command() -> None:
        """Run batch jobs on this machine or on many. Try: headway run -- echo hello

        HEADWAY_HOME names the cluster's directory.
        """

    return headway_command
