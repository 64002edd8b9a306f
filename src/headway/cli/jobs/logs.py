"""`logs`."""

import sys
from typing import Any

import click

from headway.cli import output
from headway.client import logs as log_reader
from headway.client.logview.choice import STREAMS


@click.command()
@click.argument("job", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the job ends.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only each one's last N lines.")
@click.option("--failed", is_flag=True, help="Only the tasks that failed, each under a heading.")
@click.option("--label", is_flag=True, help="Put its task's item or id before each line.")
@click.option(
    "--attempt", type=click.IntRange(1), metavar="N", help="Only what this attempt wrote."
)
@click.option("--rank", type=click.IntRange(0), metavar="N", help="Only this rank's files.")
@click.option("--stream", type=click.Choice(STREAMS), help="Only this stream's files.")
def logs(job: str, follow: bool, **given: Any) -> None:
    """Print a job's output, from whichever nodes have it. 12_[3-7] names some tasks."""
    how = log_reader.Manner(marks=output.tell, **given)
    for chunk in log_reader.read(output.connection(), job, follow, how):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
