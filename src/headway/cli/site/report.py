"""`report`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import click

from headway.cli import output
from headway.cli.extras import need_extra
from headway.client import accounting
from headway.model.units import format_duration

_HOURS = {
    "cpu_hours": "CPU HOURS",
    "gpu_hours": "GPU HOURS",
    "memory_gb_hours": "MEMORY G-HOURS",
    "charged_units": "UNITS",
}
_WAITS = {"mean_wait": "MEAN WAIT", "longest_wait": "LONGEST WAIT"}
_PARTS = {"cpu_efficiency": "CPU USED", "memory_efficiency": "MEMORY USED"}
_PARTS |= {"gpu_efficiency": "GPU USED"}
_OF_JOBS = ["label", "name", "user", "project", "wasted_hours"]


@click.command()
@click.option("--since", metavar="TIME|DATE", default="30d", help="As in 7d. Default: 30d.")
@click.option("--until", metavar="TIME|DATE", help="Default: now.")
@click.option(
    "--by", metavar="KEYS", default="user", help="Of user, project, queue, class. Default: user."
)
@click.option(
    "--period",
    type=click.Choice(["day", "week", "month", "quarter", "year"]),
    help="A row for each.",
)
@click.option("--user", "users", metavar="NAME", multiple=True, help="Only this user's jobs.")
@click.option("--project", "projects", metavar="NAME", multiple=True, help="Only this project's.")
@click.option("--queue", "queues", metavar="NAME", multiple=True, help="Only this queue's.")
@click.option(
    "--wasteful",
    metavar="N",
    type=click.IntRange(0, 1000),
    default=0,
    help="List the jobs that left most idle, instead of the sums.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--plot", metavar="FILE", help="Draw it, as PNG, SVG or PDF.")
@output.json_option
def report(
    since: str,
    until: str | None,
    by: str,
    as_csv: bool,
    plot: str | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Report use, waits and efficiency, by user, project, queue and period."""
    if as_csv and as_json:
        raise click.UsageError("Give either --csv or --json.")
    if plot:
        need_extra("plot", "matplotlib")
    found = accounting.report(output.connection(), since, until, by, **how)
    if plot:
        from headway.cli.site.plot import draw

        draw(found, plot)
    if as_json:
        output.print_json(found)
    elif as_csv:
        keys, rows = (_OF_JOBS, "wasteful") if how["wasteful"] else (found["keys"], "rows")
        sys.stdout.write(accounting.as_csv([*keys, *found["total"]], dict[str, Any](found)[rows]))
    elif how["wasteful"]:
        heads = ("JOB", "NAME", "USER", "PROJECT", "WASTED HOURS", "CPU HOURS", *_PARTS.values())
        cells = map(_job_cells, found["wasteful"])
        output.print_table(heads, cells, "No job that ended then left anything idle.")
    elif not plot:
        _print_sums(found["keys"], found["rows"], found["total"])


def _print_sums(keys: list[str], rows: list[Any], total: Any) -> None:
    hours = [key for key in _HOURS if total[key] or key == "cpu_hours"]
    parts = [key for key in _PARTS if total[key] is not None]
    if len(rows) > 1:
        rows = [*rows, dict.fromkeys(keys, "") | {keys[0]: "(total)"} | total]
    heads = [key.removeprefix("service_").upper() for key in keys]
    heads += ["JOBS", *map(_HOURS.__getitem__, hours), *_WAITS.values()]
    cells = (
        (
            *(row[key] for key in keys),
            f"{row['jobs']:,}",
            *(f"{row[key]:,.2f}" for key in hours),
            *("" if row[key] is None else format_duration(row[key]) for key in _WAITS),
            *(_percent(row[key]) for key in parts),
        )
        for row in rows
    )
    output.print_table([*heads, *map(_PARTS.__getitem__, parts)], cells, "Nothing ran then.")


def _job_cells(job: Mapping[str, Any]) -> list[str]:
    hours = (f"{job[key]:,.2f}" for key in ("wasted_hours", "cpu_hours"))
    return [*(job[key] for key in _OF_JOBS[:4]), *hours, *(_percent(job[key]) for key in _PARTS)]


def _percent(part: float | None) -> str:
    return "" if part is None else f"{part:.0%}"
