"""`config`."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

import click

from headway.cli import output
from headway.cli.admin import config_import
from headway.daemons import provider_daemons
from headway.daemons.configuration import read_config
from headway.model.errors import Unreachable
from headway.protocol.home import Home


@click.group()
def config() -> None:
    """Check, apply, show or import headway.toml."""


config.add_command(config_import.import_command)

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
    provider_daemons.check_installed(text)
    try:
        output.connection().ask("apply-config", text=text)
        if os.path.exists(home.controller):
            provider_daemons.start(home)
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
