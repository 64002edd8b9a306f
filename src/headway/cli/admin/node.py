"""`node`."""

from typing import Any

import click

from headway.cli import output
from headway.client import options

_names = click.argument("names", nargs=-1, required=True, metavar="NAME...")
_reason = click.option("--reason", metavar="TEXT", default="", help="Shown by `headway nodes`.")


@click.group()
def node() -> None:
    """Take nodes out of service, or put them back."""


def _change(action: str, names: tuple[str, ...], **fields: Any) -> None:
    output.connection().ask("node", action=action, names=options.hosts(names), **fields)


@node.command()
@_names
@_reason
def drain(names: tuple[str, ...], reason: str) -> None:
    """Start no more jobs there; running ones go on."""
    _change("drain", names, reason=reason)


@node.command()
@_names
def resume(names: tuple[str, ...]) -> None:
    """Put drained or down nodes back in service."""
    _change("resume", names)


@node.command()
@_names
@_reason
def reboot(names: tuple[str, ...], reason: str) -> None:
    """Drain nodes, reboot each when it is idle, and resume it when its health check passes.

    To call that off, drain or resume them.
    """
    _change("reboot", names, reason=reason)


@node.command()
@_names
@_reason
@click.option("--force", is_flag=True, help="Your word that it is off: rerun its jobs at once.")
def down(names: tuple[str, ...], reason: str, force: bool) -> None:
    """Stop the jobs there, and run them again elsewhere.

    The jobs of a node that does not answer are rerun only once its lease has lapsed.
    """
    _change("down", names, reason=reason, force=force)


@node.command()
@_names
@click.option("--force", is_flag=True, help="Even if a waiting job can run nowhere else.")
def remove(names: tuple[str, ...], force: bool) -> None:
    """Forget nodes that have no jobs, and revoke their keys."""
    _change("remove", names, force=force)
