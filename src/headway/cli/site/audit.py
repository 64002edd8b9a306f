"""`audit`."""

import time
from itertools import islice

import click

from headway.cli import output
from headway.client import accounting


@click.command()
@click.option("--since", metavar="TIME|DATE", help="As in 7d or 2030-01-31.")
@click.option("--until", metavar="TIME|DATE", help="Default: now.")
@click.option("--user", metavar="NAME", help="Only what this user did.")
@click.option("--about", metavar="TEXT", help="Only entries with this text, such as a node's name.")
@click.option("--last", metavar="N", type=click.IntRange(1, 2**31), help="Only the latest N.")
@output.json_option
def audit(
    since: str | None,
    until: str | None,
    user: str | None,
    about: str | None,
    last: int | None,
    as_json: bool,
) -> None:
    """List who changed what and when, newest first. For operators."""
    found = accounting.audit(output.connection(), since, until, user=user, about=about)
    entries = islice(found, last)
    if as_json:
        output.print_json_list(entries)
        return
    rows = (
        (
            time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each["at"])),
            each["user"],
            each["action"],
            each["subject"],
            _brief(each["action"], each["detail"]),
        )
        for each in entries
    )
    output.print_table(("WHEN", "WHO", "DID", "TO", "DETAIL"), rows, "No entries.")


def _brief(action: str, detail: str) -> str:
    """Of a file's diff, the lines that differ. `--json` has all of it."""
    if action == "apply":
        detail = " ".join(line for line in detail.splitlines() if line.startswith(("+", "-")))
    return detail if len(detail) <= 300 else f"{detail[:297]}..."
