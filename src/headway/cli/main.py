"""The entry point. A command's module is imported only when that command runs."""

import os
import sys
from importlib import import_module

import click

import headway
from headway.cli.output import tell
from headway.model.errors import HeadwayError, Invalid, did_you_mean

# By heading, each command and the module that defines it under its own name.
_COMMANDS = {
    "Run jobs": {"run": "launching", "submit": "launching"},
    "Follow jobs": dict.fromkeys(("jobs", "show", "why", "wait", "logs"), "watching"),
    "Change jobs": dict.fromkeys(
        ("cancel", "hold", "release", "requeue", "signal", "update", "comment"), "changing"
    ),
    "See the cluster": {
        **dict.fromkeys(("nodes", "queues", "usage", "host"), "overview"),
        **dict.fromkeys(("top", "web"), "serving"),
        **dict.fromkeys(("reserve", "reservations"), "reserving"),
    },
    "Try policies": {"simulate": "simulating"},
    "Operate the cluster": {
        **dict.fromkeys(("up", "down", "status", "invite", "join", "migrate"), "lifecycle"),
        **dict.fromkeys(("controller", "agent"), "foreground"),
        **dict.fromkeys(("backup", "restore"), "backups"),
        "env": "environment",
        "completion": "completing",
        "node": "operating",
        "config": "operating",
        "token": "operating",
    },
}
_MODULES = {name: module for group in _COMMANDS.values() for name, module in group.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command {cmd_name!r}. {did_you_mean(cmd_name, list(_MODULES))}")
        command: click.Command = getattr(
            import_module(f"headway.cli.{_MODULES[cmd_name]}"), cmd_name
        )
        if ctx.resilient_parsing:  # the shell is asking for completions
            from headway.cli.completing import equip

            equip(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in _COMMANDS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(heading):
                formatter.write_dl([(f"{c.name:12}", c.get_short_help_str(70)) for c in commands])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(headway.__version__, message="headway %(version)s")
def headway_command() -> None:
    """Run batch jobs on this machine or on many. Try: headway run -- echo hello

    HEADWAY_HOME names the cluster's directory.
    """


def main() -> None:
    try:
        try:
            headway_command(prog_name="headway")
        finally:
            sys.stdout.flush()
    except HeadwayError as error:
        tell(str(error))
        sys.exit(2 if isinstance(error, Invalid) else 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)
    except OSError as error:
        tell(
            f"{error.filename}: {error.strerror}."
            if error.filename
            else f"{error.strerror or error}."
        )
        sys.exit(1)
