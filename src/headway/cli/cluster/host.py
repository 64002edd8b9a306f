"""`host`."""

import click

from headway.cli import output
from headway.client.cluster import Cluster
from headway.client.handles import Host
from headway.client.inside import here
from headway.model.text import printable


@click.group()
def host() -> None:
    """Ask about a node; inside a job, about the one you are on."""


def _answer(question: str, words: tuple[str, ...], as_json: bool) -> None:
    if not 1 <= len(words) <= 2:
        raise click.UsageError(
            "Give a node and what to ask of it; inside a job the node may be left out."
        )
    name = words[0] if len(words) == 2 else here().node
    value = getattr(Host(Cluster(output.connection()), name), question)(words[-1])
    output.print_json(value) if as_json or isinstance(value, bool) else print(printable(str(value)))


@host.command()
@click.argument("words", nargs=-1, metavar="[NODE] NAME")
@output.json_option
def attribute(words: tuple[str, ...], as_json: bool) -> None:
    """Print an attribute's value: scaled, and for a consumable what is left."""
    _answer("attribute", words, as_json)


@host.command()
@click.argument("words", nargs=-1, metavar="[NODE] NAME")
@output.json_option
def scaling(words: tuple[str, ...], as_json: bool) -> None:
    """Print the factor by which an attribute's reported value is multiplied."""
    _answer("scaling", words, as_json)


@host.command()
@click.argument("words", nargs=-1, metavar="[[NODE] ID]")
@output.json_option
def slots(words: tuple[str, ...], as_json: bool) -> None:
    """Print how many CPUs a job holds on the node."""
    _answer("slots", words or (str(here().job_id),), as_json)
