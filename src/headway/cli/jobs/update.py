"""`update` and `comment`."""

from typing import Any

import click

from headway.cli.jobs.selection import Select, act, all_option, filters
from headway.client import options
from headway.client.inside import here


@click.command()
@click.option("--name", metavar="TEXT", help="A new name.")
@click.option("--comment", metavar="TEXT", help="A note that listings show.")
@click.option("--time", metavar="TIME", help="A new time limit; 0 for none.")
@click.option("--priority", metavar="N", type=int, help="A new priority.")
@click.option("--queue", metavar="NAME", help="Move it to this queue.")
@click.option("--partition", metavar="NAME", help="Move it to this partition.")
@click.option("--cpus", metavar="N|all", help="CPUs for each process.")
@click.option("--memory", metavar="SIZE", help="Memory for each process.")
@click.option("--gpus", metavar="N", help="GPUs for each process.")
@click.option("--nodes", metavar="N", help="Number of nodes.")
@click.option("--procs", metavar="N", help="Number of processes.")
@click.option("--on", metavar="HOSTS", help="Only these nodes; '' for any.")
@click.option("--exclude", metavar="HOSTS", help="Not these nodes.")
@click.option("--begin", metavar="WHEN", help="Start no sooner than this.")
@click.option("--after", metavar="[KIND:]ID,...", help="Replace its dependencies; '' for none.")
@click.option("--cap", metavar="N", help="How many tasks of an array run at once; 0 for all.")
@all_option
@filters(prefix="with-")
def update(select: Select, everything: bool, **changes: Any) -> None:
    """Change jobs that have not ended.

    Of a running job, only the time limit, queue, priority, name and comment can change.
    """
    if all(value is None for value in changes.values()):
        raise click.UsageError("Say what to change, as in: headway update 12 --time 2h")
    act("update", "Updated", select, everything, changes=options.changes(**changes))


@click.command()
@click.argument("text")
def comment(text: str) -> None:
    """Inside a job: set this rank's comment, which listings show."""
    here().comment(text)
