"""`completion`, and what the shell is offered for job ids, nodes, queues, partitions and paths."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing

import click
from click.shell_completion import CompletionItem, get_completion_class

from headway.client.wire import Connection
from headway.model.errors import HeadwayError
from headway.model.text import printable

Offers = Iterable[tuple[str, str]]  # each with a description
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

_SHELLS = ("bash", "zsh", "fish")
_TAKE_ENDED_JOBS = ("jobs", "show", "logs", "requeue", "resubmit")


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS), required=False)
@click.pass_context
def completion(context: click.Context, shell: str | None) -> None:
    """Print a script that makes Tab complete commands, job ids and nodes.

    \b
    In ~/.bashrc or ~/.zshrc:  eval "$(headway completion)"
    In fish's config.fish:     headway completion fish | source
    """
    shell = shell or os.path.basename(os.environ.get("SHELL", ""))
    if shell not in _SHELLS or not (kind := get_completion_class(shell)):
        raise click.UsageError("Name the shell: bash, zsh or fish.")
    print(kind(context.find_root().command, {}, "headway", "_HEADWAY_COMPLETE").source())


def equip(command: click.Command) -> None:
    """Give each parameter the completer that its name or placeholder calls for."""
    for parameter in command.params:
        if completer := _completer(command, parameter):
            parameter._custom_shell_complete = completer  # what `shell_complete=` would set
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        equip(inner)


def _completer(command: click.Command, parameter: click.Parameter) -> Completer | None:
    name, placeholder = parameter.name, parameter.metavar or ""
    if name in ("job", "ids", "after"):
        return _from_cluster(lambda cluster: _jobs(cluster, command.name in _TAKE_ENDED_JOBS))
    if placeholder in ("HOSTS", "NAME...", "[NAME...]") or name == "node":
        return _from_cluster(lambda cluster: _names(cluster, "nodes"))
    if name in ("queue", "queues", "partition", "partitions"):
        return _from_cluster(lambda cluster: _names(cluster, name.removesuffix("s") + "s"))
    if placeholder.startswith(("PATH", "FILE", "DIR", "SCRIPT", "TRACE", "-- COMMAND")):
        return lambda _, __, typed: [
            CompletionItem(typed, "dir" if placeholder == "DIR" else "file")
        ]
    return None


def _from_cluster(offers: Callable[[Connection], Offers]) -> Completer:
    def complete(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
        try:
            with closing(Connection(patience=0)) as cluster:
                found = offers(cluster)
        except HeadwayError:  # Tab is no place for a message
            return []
        return [
            CompletionItem(word, help=printable(text)[:60] or None)
            for word, text in found
            if word.startswith(typed)
        ]

    return complete


def _jobs(cluster: Connection, ended: bool) -> Offers:
    how = {"select": {"mine": True}, "ended_since": 0 if ended else None, "newest_first": True}
    views = cluster.ask("jobs", **how)["jobs"]
    return [(view["label"], f"{view['state']} {view['name']}") for view in views]


def _names(cluster: Connection, listing: str) -> Offers:
    return [(view["name"], view.get("state", "")) for view in cluster.ask(listing)[listing]]
