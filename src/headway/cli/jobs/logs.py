"""`logs`."""

import sys

import click

from headway.cli import output
from headway.client import logs as log_reader


@click.command()
@click.argument("job", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the job ends.")
def logs(job: str, follow: bool) -> None:
    """Print a job's output, from whichever nodes have it."""
    for chunk in log_reader.read(output.connection(), job, follow):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
