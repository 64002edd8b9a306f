"""The entry point. A command's module is imported only when that command runs."""

import os
import sys
from importlib import import_module

import click

import headway
from headway.client.news import open_closed_streams, tell
from headway.model.errors import HeadwayError, Invalid, did_you_mean

# By heading, each command and the module that defines it under the command's name.
_COMMANDS = {
    "Run jobs": {"run": "jobs.run", "submit": "jobs.submit"},
    "Follow jobs": {
        "jobs": "jobs.jobs",
        "show": "jobs.show",
        "why": "jobs.why",
        "wait": "jobs.wait",
        "logs": "jobs.logs",
    },
    "Change jobs": {
        "cancel": "jobs.cancel",
        "hold": "jobs.hold",
        "release": "jobs.hold",
        "suspend": "jobs.suspend",
        "resume": "jobs.suspend",
        "requeue": "jobs.requeue",
        "signal": "jobs.signal",
        "update": "jobs.update",
        "comment": "jobs.update",
    },
    "See the cluster": {
        "nodes": "cluster.nodes",
        "queues": "cluster.queues",
        "usage": "cluster.usage",
        "host": "cluster.host",
        "top": "cluster.top",
        "web": "cluster.web",
        "reserve": "cluster.reserve",
        "reservations": "cluster.reserve",
    },
    "Try policies": {"simulate": "cluster.simulate"},
    "Operate the cluster": {
        "up": "admin.up",
        "down": "admin.up",
        "status": "admin.status",
        "doctor": "cluster.doctor",
        "service": "admin.service",
        "invite": "admin.join",
        "join": "admin.join",
        "migrate": "admin.migrate",
        "controller": "admin.foreground",
        "agent": "admin.foreground",
        "backup": "admin.backup",
        "restore": "admin.backup",
        "env": "admin.env",
        "completion": "admin.completion",
        "node": "admin.node",
        "config": "admin.config",
        "token": "admin.token",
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
            from headway.cli.admin.completion import equip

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
    open_closed_streams()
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
