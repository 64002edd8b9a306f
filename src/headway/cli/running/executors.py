"""`executors`."""

import click

from headway.cli import output
from headway.client.handles import clock_text
from headway.model.units import format_size


@click.command()
@click.option(
    "--discard", metavar="ID", type=click.IntRange(1, 2**60), help="Stop and forget this one."
)
@output.json_option
def executors(discard: int | None, as_json: bool) -> None:
    """List your Python executors, whose calls and results the cluster keeps."""
    if discard:
        output.connection().ask("discard", executor=discard)
        return
    views = output.connection().ask("executors")["executors"]
    if as_json:
        output.print_json_list(views)
        return
    rows = (
        (
            *(view[key] for key in ("id", "user", "name", "waiting", "running", "ended")),
            len(view["workers"]),
            format_size(view["size"]),
            clock_text(view["used_at"]),
        )
        for view in views
    )
    heads = ("ID", "USER", "NAME", "WAITING", "RUNNING", "ENDED", "WORKERS", "SIZE", "LAST USED")
    output.print_table(heads, rows, "No executors.")
