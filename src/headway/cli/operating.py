"""`node`, `config` and `token`."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

import click

from headway.cli import borrowing, importing, output
from headway.client import options
from headway.client.handles import clock_text
from headway.model import limits
from headway.model.errors import Invalid, Unreachable
from headway.protocol.home import Home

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
@click.option("--force", is_flag=True, help="Your word that it is off: rerun its jobs at once.")
def down(names: tuple[str, ...], reason: str, force: bool) -> None:
    """Stop the jobs there, and run them again elsewhere.

    The jobs of a node that does not answer are rerun only once its lease has lapsed.
    """
    _change("down", names, reason=reason, force=force)


@node.command()
@_names
def remove(names: tuple[str, ...]) -> None:
    """Forget nodes that have no jobs, and revoke their keys."""
    _change("remove", names)


@click.group()
def config() -> None:
    """Check, apply, show or import headway.toml."""


config.add_command(importing.import_command)


def read_config(path: str) -> str:
    """The text of a file that has been found sound."""
    from headway.model.config import parse
    from headway.scheduling.scheduler import check

    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limits.CONFIG_BYTES + 1)
        check(parse(text))
    except UnicodeError:
        raise Invalid(f"{path} is not UTF-8.", "Save it as that.", "bad-config") from None
    except Invalid as error:
        raise Invalid(f"{path}: {error.message}", error.hint, error.code) from None
    return text


_file = click.argument("file", required=False, type=click.Path())


@config.command()
@_file
def check(file: str | None) -> None:
    """Look for mistakes in FILE, by default the home's headway.toml."""
    path = file or Home().config
    read_config(path)
    output.tell(f"{path} is sound.")


@config.command()
@_file
def apply(file: str | None) -> None:
    """Put the home's headway.toml into force; or FILE, which then replaces it."""
    home = Home()
    text = read_config(file or home.config)
    borrowing.check_installed(text)
    try:
        output.connection().ask("apply-config", text=text)
        if os.path.exists(home.controller):
            borrowing.start(home)
    except Unreachable as error:
        if not file or error.code != "not-running":
            raise
        output.tell("The cluster is not running; `headway up` will apply this.")
    if file and os.path.realpath(file) != os.path.realpath(home.config):
        os.makedirs(home.path, mode=0o700, exist_ok=True)
        with open(f"{home.config}.new", "w", encoding="utf-8") as copy:
            copy.write(text)
        os.replace(copy.name, home.config)


@config.command()
@output.json_option
def show(as_json: bool) -> None:
    """Print every setting in force, defaults included."""
    settings = output.connection().ask("config")["settings"]
    output.print_json(settings) if as_json else print("\n".join(toml_lines(settings)).strip())


def toml_lines(table: dict[str, Any], path: str = "") -> Iterator[str]:
    inner = {key: value for key, value in table.items() if isinstance(value, dict) and value}
    plain = [
        f"{_key(k)} = {_value(v)}"
        for k, v in table.items()
        if k not in inner and v not in (None, {})
    ]
    if path and (plain or not inner):
        yield f"\n[{path}]"
    yield from plain
    for key, value in inner.items():
        yield from toml_lines(value, f"{path}.{_key(key)}".lstrip("."))


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_key(key)} = {_value(each)}" for key, each in value.items() if each is not None)
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


@click.command()
@click.option("--expires", metavar="TIME", default="30d", help="How long it lasts. Default: 30d.")
@click.option("--list", "listing", is_flag=True, help="List your tokens instead.")
@click.option("--revoke", metavar="ID|TOKEN", help="Revoke this one instead.")
@output.json_option
def token(expires: str, listing: bool, revoke: str | None, as_json: bool) -> None:
    """Print a bearer token with which a program can act as you."""
    connection = output.connection()
    if revoke:
        connection.ask("revoke-token", id=revoke)
    elif listing:
        tokens = connection.ask("tokens")["tokens"]
        rows = ((each["id"], each["user"], clock_text(each["expires_at"])) for each in tokens)
        heads = ("ID", "USER", "EXPIRES")
        output.print_json_list(tokens) if as_json else output.print_table(heads, rows, "No tokens.")
    else:
        made = connection.ask("new-token", seconds=options.seconds(expires))
        output.print_json(made) if as_json else print(made["token"])
