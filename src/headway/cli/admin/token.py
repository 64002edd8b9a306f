"""`token`."""

import click

from headway.cli import output
from headway.client import options
from headway.client.handles import clock_text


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
