"""`config`."""

import os

import click

from headway.cli import output
from headway.cli.admin import config_import
from headway.client.handles import clock_text
from headway.daemons import provider_daemons
from headway.daemons.configuration import read_config, toml_text
from headway.model.config import parse
from headway.model.errors import Unreachable
from headway.protocol.home import Home
from headway.protocol.local import user_name


@click.group()
def config() -> None:
    """Check, apply, show or import headway.toml."""


config.add_command(config_import.import_command)

_file = click.argument("file", required=False, type=click.Path())


@config.command()
@_file
@click.option(
    "--user", metavar="NAME", help="Whose job the submit rule is tried on. Default: yours."
)
def check(file: str | None, user: str | None) -> None:
    """Look for mistakes in FILE, by default the home's headway.toml, and try its submit rule."""
    path = file or Home().config
    if said := _try_rule(read_config(path), user):
        output.tell(said)
    output.tell(f"{path} is sound.")


def _try_rule(text: str, user: str | None = None) -> str:
    if not (parsed := parse(text)).rules.file:
        return ""
    from headway.controller.rules.trial import try_rule

    return try_rule(parsed, user or user_name(os.geteuid()))


@config.command()
@_file
@click.option("--overrule", is_flag=True, help="Undo what commands have set against the file.")
def apply(file: str | None, overrule: bool) -> None:
    """Put the home's headway.toml into force; or FILE, which then replaces it."""
    home = Home()
    text = read_config(file or home.config)
    provider_daemons.check_installed(text)
    _try_rule(text)
    try:
        output.connection().ask("apply-config", text=text, overrule=overrule)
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


@config.command()
@output.json_option
def changes(as_json: bool) -> None:
    """List what commands have set, which stands whatever headway.toml says."""
    found = output.connection().ask("config")["changes"]
    rows = ((clock_text(each["at"]), each["by"], each["change"]) for each in found)
    heads, empty = ("WHEN", "WHO", "CHANGE"), "None: headway.toml says it all."
    output.print_json_list(found) if as_json else output.print_table(heads, rows, empty)
