"""`copy`."""

import os

import click

from headway.cli import output
from headway.client.attach import onlooker


@click.command()
@click.argument("job", metavar="ID")
@click.argument("source", type=click.Path(exists=True, dir_okay=False))
@click.argument("path")
@click.option("--force", is_flag=True, help="Replace a file that is there.")
def copy(job: str, source: str, path: str, force: bool) -> None:
    """Copy a file to PATH on each node of a running job."""
    connection = output.connection()
    running = onlooker.Running(connection, connection.ask("show", job=job, raw=True))
    running.copy(source, os.path.abspath(path), force)
