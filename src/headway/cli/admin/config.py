"""`config`."""

import os

import click

from headway.cli import output
from headway.cli.admin import config_import
from headway.daemons import provider_daemons
from headway.daemons.configuration import read_config, toml_text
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
    output.print_json(settings) if as_json else print(toml_text(settings), end="")
