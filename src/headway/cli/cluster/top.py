"""`top`."""

import sys

import click

from headway.cli import output
from headway.cli.extras import need_extra
from headway.cli.jobs.selection import filters
from headway.model.errors import Refused
from headway.protocol.typed.drafts import Selector


@click.command()
@filters()
def top(select: Selector) -> None:
    """Watch the cluster live in the terminal.

    Enter shows a job or a node; 1, 2 and 3 choose jobs, nodes and queues; q quits.
    """
    need_extra("top", "textual")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        hint = "For a listing, use `headway jobs` or `headway nodes`."
        raise Refused("`headway top` needs a terminal.", hint, "no-terminal")
    connection = output.connection()
    connection.ask("status")
    from headway.cli.cluster.top_screens import Top

    Top(connection, select).run()
