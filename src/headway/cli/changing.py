"""`cancel`, `hold`, `release`, `requeue`, `signal`, `update` and `comment`."""

import sys
from typing import Any

import click

from headway.cli import output
from headway.cli.selecting import filters
from headway.client import options
from headway.client.inside import here
from headway.model.text import counted
from headway.protocol import frames

Select = dict[str, Any]

_all_option = click.option("--all", "everything", is_flag=True, help="All of your jobs.")


def _act(op: str, done: str, select: Select, everything: bool, **fields: Any) -> None:
    """Filters select among the caller's own jobs, unless one of them names a user."""
    if not select and not everything:
        raise click.UsageError("Give the ids of jobs, a filter, or --all.")
    select["mine"] = "ids" not in select and "users" not in select
    result = output.connection().ask(op, select=select, **fields)
    errors = [frames.error_from(error) for error in result["errors"]]
    for error in errors:
        output.tell(str(error))
    if "ids" not in select:
        output.tell(f"{done} {counted(result['count'], 'job')}.")
    if errors:
        sys.exit(2 if all(error.code == "bad-job-id" for error in errors) else 1)


@click.command()
@click.option("--reason", metavar="TEXT", default="", help="Kept with the job.")
@_all_option
@filters()
def cancel(select: Select, everything: bool, reason: str) -> None:
    """End jobs. A running one gets SIGTERM, and SIGKILL ten seconds later."""
    _act("cancel", "Cancelled", select, everything, reason=reason)


@click.command()
@_all_option
@filters()
def hold(select: Select, everything: bool) -> None:
    """Keep waiting jobs from starting."""
    _act("hold", "Held", select, everything)


@click.command()
@_all_option
@filters()
def release(select: Select, everything: bool) -> None:
    """Let held jobs start."""
    _act("release", "Released", select, everything)


@click.command()
@click.option("--hold", "held", is_flag=True, help="And hold them.")
@_all_option
@filters()
def requeue(select: Select, everything: bool, held: bool) -> None:
    """Run jobs again from the start, under the same ids.

    A job may be running or have ended. Of an array, this takes the tasks that are running or did
    not complete.
    """
    _act("requeue", "Requeued", select, everything, hold=held)


@click.command()
@_all_option
@filters()
@click.option("-s", "--signal", "name", metavar="SIGNAL", help="The signal, such as USR1 or 10.")
def signal(select: Select, everything: bool, name: str | None) -> None:
    """Send a signal to running jobs, as in: headway signal 12 USR1"""
    words = select.pop("ids", ())
    named = [word for word in words if word[:1].isalpha()] + ([name] if name else [])
    if len(named) != 1:
        raise click.UsageError("Name one signal, such as USR1; give a number with --signal.")
    if ids := [word for word in words if word not in named]:
        select["ids"] = ids
    _act("signal", "Signalled", select, everything, signal=options.signal(named[0]))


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
@_all_option
@filters(prefix="with-")
def update(select: Select, everything: bool, **changes: Any) -> None:
    """Change jobs that have not ended.

    Of a running job, only the time limit, queue, priority, name and comment can change.
    """
    if all(value is None for value in changes.values()):
        raise click.UsageError("Say what to change, as in: headway update 12 --time 2h")
    _act("update", "Updated", select, everything, changes=options.changes(**changes))


@click.command()
@click.argument("text")
def comment(text: str) -> None:
    """Inside a job: set this rank's comment, which listings show."""
    here().comment(text)
