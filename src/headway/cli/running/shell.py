"""`shell`."""

import os
import sys

import click

from headway.cli import output
from headway.cli.jobs.run import exit_code
from headway.client.attach import running
from headway.client.spec import JobSpec
from headway.model.errors import Refused


@click.command()
@click.option("--node", metavar="NAME", help="Which of its nodes. Default: the first.")
@click.argument("job", metavar="ID")
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
def shell(job: str, node: str | None, words: tuple[str, ...]) -> None:
    """Open a shell inside a running job, or run a command there.

    It is a step in the job's directory, and shares the job's CPUs, memory and GPUs.
    """
    connection = output.connection()
    view = connection.ask("show", job=job)
    if "tasks" in view:
        raise Refused(f"Job {job} is an array.", f"Name one task, as in {job}_1.", "array")
    if view["state"] != "running":
        raise Refused(f"Job {job} is {view['state']}, not running.", code="not-running")
    spec = JobSpec(
        words or [os.environ.get("SHELL", "/bin/sh")],
        procs=1,
        on=node or view["nodes"][0],
        chdir=view.get("directory"),
        image=view.get("image"),
    )
    terminal = not words and sys.stdin.isatty()
    ended, attachment = running.run(connection, spec, terminal, True, inside=str(view["id"]))
    sys.exit(exit_code(ended, attachment.stopped_by))
