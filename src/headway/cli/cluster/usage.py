"""`usage`."""

import click

from headway.cli import output
from headway.client.triage.filters import past


@click.command()
@click.option(
    "--since", metavar="TIME|DATE", default="30d", help="As in 7d or 2030-01-31. Default: 30d."
)
@click.option("--until", metavar="TIME|DATE", help="Default: now.")
@click.option("--by", type=click.Choice(["user", "queue"]), help="Default: both.")
@output.json_option
def usage(since: str, until: str | None, by: str | None, as_json: bool) -> None:
    """Report the hours booked and used, by user and queue."""
    period = {"since": past(since), "until": past(until) if until else None}
    rows = output.connection().ask("usage", by=by, **period)["usage"]
    if as_json:
        output.print_json_list(rows)
        return
    keys = [by] if by else ["user", "queue"]
    heads = (
        *map(str.upper, keys),
        "JOBS",
        "CPU HOURS",
        "GPU HOURS",
        "MEMORY G-HOURS",
        "CPU USED",
        "MEMORY USED",
    )
    cells = (
        (
            *(row[key] for key in keys),
            f"{row['jobs']:,}",
            *(f"{row[key]:,.2f}" for key in ("cpu_hours", "gpu_hours", "memory_gb_hours")),
            *(
                "" if row[key] is None else f"{row[key]:.0%}"
                for key in ("cpu_efficiency", "memory_efficiency")
            ),
        )
        for row in rows
    )
    output.print_table(heads, cells, "Nothing ran in that period.")
