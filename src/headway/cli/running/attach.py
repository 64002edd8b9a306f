"""`attach`."""

import os
import sys

import click

from headway.cli import output
from headway.client.attach import onlooker
from headway.client.attach.streams import Printer


@click.command()
@click.argument("job", metavar="ID")
@click.option("--step", type=click.IntRange(0), help="Default: its latest that runs, or itself.")
@click.option("--label", is_flag=True, help="Put each line's rank before it.")
def attach(job: str, step: int | None, label: bool) -> None:
    """Join the streams of a job or step that `run` has started. Ctrl-C leaves it running."""
    connection = output.connection()
    view = connection.ask("show", job=job, raw=True)
    step = max(onlooker.running_steps(view), default=0) if step is None else step
    running = onlooker.Running(connection, view, step)
    try:
        running.watch(Printer(running.view["procs"], label, lambda: None), sys.stdin.fileno())
    except KeyboardInterrupt:
        os._exit(130)  # or we would wait for the threads that follow it
