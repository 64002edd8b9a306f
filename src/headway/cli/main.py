"""The entry point. A command's module is imported only when that command runs."""

from __future__ import annotations

import os
import sys

from headway.cli import plain
from headway.client.news import open_closed_streams, tell
from headway.model.errors import HeadwayError, Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    import click

# By heading, each command and the module that defines it under the command's name.
_COMMANDS = {
    "Run jobs": {"run": "jobs.run", "submit": "jobs.submit", "resubmit": "jobs.requeue"},
    "Follow jobs": {
        "jobs": "jobs.jobs",
        "show": "jobs.show",
        "why": "jobs.why",
        "wait": "jobs.wait",
        "logs": "jobs.logs",
        "executors": "running.executors",
        "ps": "running.ps",
        "attach": "running.attach",
        "shell": "running.shell",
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
        "copy": "running.copy",
        "tell": "running.tell",
    },
    "See the cluster": {
        "nodes": "cluster.nodes",
        "queues": "cluster.queues",
        "usage": "cluster.usage",
        "host": "cluster.host",
        "top": "cluster.top",
        "web": "cluster.web",
        "partition": "cluster.partition",
        "reserve": "cluster.reserve",
        "reservations": "cluster.reserve",
    },
    "Account for use": {
        "budget": "site.budget",
        "report": "site.report",
        "projects": "site.project",
        "project": "site.project",
        "classes": "site.classes",
        "class": "site.classes",
        "audit": "site.audit",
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
_PLAIN = ("submit", "jobs", "show")  # scripts call these in loops


def _load(name: str) -> object:
    module = __import__(f"headway.cli.{_MODULES[name]}", fromlist=[name])
    return getattr(module, "class_" if name == "class" else name)


def click_group() -> click.Group:
    from headway.cli.group import group

    return group(_COMMANDS, _load)


def _run(words: list[str]) -> None:
    command = _load(words[0]) if words and words[0] in _PLAIN else None
    if not isinstance(command, plain.Command) or (values := command.read(words[1:])) is None:
        click_group()(prog_name="headway")
        return
    try:
        command.function(**values)
    except KeyboardInterrupt:
        sys.exit("\nAborted!")  # as Click does


def main() -> None:
    open_closed_streams()
    try:
        try:
            _run(sys.argv[1:])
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
