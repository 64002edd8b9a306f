"""`logs`."""

import sys

import click

from headway.cli import output
from headway.client import logs as log_reader


@click.command()
@click.argument("job", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the job ends.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only each one's last N lines.")
@click.option("--failed", is_flag=True, help="Only the tasks that failed, each under a heading.")
@click.option("--label", is_flag=True, help="Put its task's item or id before each line.")
def logs(job: str, follow: bool, tail: int | None, failed: bool, label: bool) -> None:
    """Print a job's output, from whichever nodes have it. 12_[3-7] names some tasks."""
    how = log_reader.Manner(tail, failed, label, marks=output.tell)
    for chunk in log_reader.read(output.connection(), job, follow, how):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
