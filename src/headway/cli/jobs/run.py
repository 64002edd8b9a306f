"""`run`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from headway.cli import output
from headway.cli.group import Launcher
from headway.cli.jobs.job_options import dry_run_option, flags, print_plan
from headway.client.cluster import Cluster
from headway.client.job_options import OF_JOBS
from headway.client.spec import JobSpec
from headway.model.errors import HeadwayError, Invalid

if TYPE_CHECKING:
    from headway.protocol.typed.views import JobView, StepView

OWN_FAILURE = 125


@click.command(cls=Launcher)
@flags(OF_JOBS, without="submit")
@dry_run_option
@click.option("--label", is_flag=True, help="Put each line's rank before it.")
@click.option("--pty", is_flag=True, help="Give it a terminal; without a command, a shell.")
@click.option(
    "--overlap", is_flag=True, help="Let a step share its CPUs with the job's other steps."
)
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
def run(
    words: tuple[str, ...], dry_run: bool, label: bool, pty: bool, overlap: bool, **given: Any
) -> None:
    """Run a command as a job, attached to this terminal.

    Ctrl-C is passed on, and a second one cancels the job. The exit code is the job's, or 125 if
    Headway itself failed. Inside a job, this starts a step on that job's nodes.
    """
    from headway.client.attach import running

    del given["is_command"]  # it takes no script
    if not words and not pty:
        raise click.UsageError("Give a command, as in: headway run -- echo hello")
    words = words or (os.environ.get("SHELL", "/bin/sh"),)
    connection = output.connection()
    if dry_run:
        print_plan(Cluster(connection).dry_run(words, **given), as_json=False)
        return

    def on_started(view: JobView | StepView) -> None:
        if not view["gpus"] and "step" not in view:
            names = view["nodes"][:100]
            if any(node["gpus"] for node in connection.ask("nodes", names=names)["nodes"]):
                output.tell("This job sees no GPUs, as it asked for none; --gpus 1 gives it one.")

    try:
        view, attachment = running.run(
            connection,
            JobSpec(words, **given),
            pty,
            overlap,
            label=label,
            on_waiting=_say_waiting,
            on_started=on_started,
        )
    except Invalid:
        raise
    except HeadwayError as error:
        output.tell(str(error))
        sys.exit(OWN_FAILURE)
    for node in attachment.incomplete:
        output.tell(f"The last of its output on {node} was lost.")
    sys.exit(exit_code(view, attachment.stopped_by))


def _say_waiting(view: JobView | None) -> None:
    if view:
        output.tell(f"Job {view['label']} is waiting; `headway why {view['label']}` says why.")
    else:
        output.tell(f"Waiting for other steps of job {os.environ['HEADWAY_JOB_ID']} to end.")


def exit_code(view: JobView | StepView, stopped_by: int | None) -> int:
    if view["state"] == "completed":
        return 0
    if stopped_by:
        return 128 + stopped_by
    told_by_job = view["cause"] == "launch" and view["exit_code"] in (126, 127)
    if not told_by_job and (view["cause"] not in ("exit", "signal") or view["procs"] > 1):
        what = f"Step {view.get('step')}" if "step" in view else f"Job {view['label']}"
        output.tell(f"{what} ended as {view['state']}. {view['message']}")
    return int(view["exit_code"] or OWN_FAILURE)
