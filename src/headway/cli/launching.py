"""`submit` and `run`."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from headway.cli import output
from headway.client.cluster import Cluster
from headway.client.spec import SPREADS, JobSpec
from headway.model.errors import HeadwayError, Invalid

OWN_FAILURE = 125


def _option(flag: str, metavar: str | None, text: str, **more: Any) -> Callable[[Any], Any]:
    return click.option(flag, metavar=metavar, is_flag=metavar is None, help=text, **more)


_OPTIONS = [
    _option("--name", "TEXT", "A name for listings. Default: the program's."),
    _option("--cpus", "N|all", "CPUs for each process. Default: 1."),
    _option("--memory", "SIZE", "Memory for each process, such as 512M or 8G; also its limit."),
    _option("--gpus", "[MODEL:]N", "GPUs for each process; 0.5 shares a card."),
    _option("--time", "TIME", "Time limit, such as 90s, 2h30m or 1:30:00. Default: none."),
    _option("--nodes", "N", "Number of nodes. Alone, one process on each."),
    _option("--procs", "N[-M]", "Number of processes; of a range, as many as fit."),
    _option("--procs-per-node", "N", "Exactly this many processes on each node."),
    _option("--spread", "|".join(SPREADS), "How processes are laid over nodes. Default: pack."),
    _option("--keep-going", None, "Let the other ranks run on when one fails."),
    _option("--after", "[ok:|any:|failed:]ID", "Wait for another job.", multiple=True),
    _option("--begin", "WHEN", "Start no sooner than +2h, 18:00 or 2030-01-31T18:00."),
    _option("--hold", None, "Wait for `headway release`."),
    _option("--queue", "NAME", "The queue whose share it uses. Default: your own."),
    _option("--partition", "NAME", "The set of nodes to run in."),
    _option("--priority", "N", "A higher one goes first within its queue. Default: 0.", type=int),
    _option("--require", "TEST", "Only nodes that pass, as in 'mem_free>=4G'.", multiple=True),
    _option("--use", "NAME=N", "Book a consumable, as in licence=2.", multiple=True),
    _option("--on", "HOSTS", "Only these nodes, as in gpu[01-04]."),
    _option("--prefer", "HOSTS", "Wait a little for these nodes."),
    _option("--exclude", "HOSTS", "Not these nodes."),
    _option("--exclusive", None, "Share no node with another job."),
    _option("--reservation", "ID", "Run on this reservation's nodes."),
    _option("--output", "PATH", "File for output; may use {id} {index} {name} {rank}."),
    _option("--error", "PATH", "File for errors. Default: where the output goes."),
    _option("--chdir", "DIR", "Run in this directory. Default: the current one."),
    _option("--env", "NAME=VALUE", "Set a variable; all others are inherited.", multiple=True),
    _option("--warn", "SIGNAL@TIME", "Signal the job ahead of its limit, as in USR1@5m."),
    _option("--no-rerun", None, "Never run it again after a lost node."),
    _option("--no-preempt", None, "Never stop it to make way for another job."),
    _option("--notify", "COMMAND", "A shell command to run as you when the job has ended."),
    _option("--dry-run", None, "Say when and where it would start, and submit nothing."),
]


def _job_options(command: Any) -> Any:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class _Launcher(click.Command):
    """Notes whether `--` stood before the words, which Click would otherwise swallow."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        ctx.allow_interspersed_args = False
        rest = super().parse_args(ctx, args)
        options = given[: len(given) - len(ctx.params.get("words") or ())]
        ctx.meta["is_command"] = options[-1:] == ["--"]
        return rest


@click.command(cls=_Launcher)
@_job_options
@_option("--array", "INDICES", "A task for each index, as in 1-100, 1,5,9 or 0-99:2%10.")
@_option("--retries", "N", "Run it again up to this often if it fails.")
@_option("--requeue-on-timeout", None, "Run it again each time it reaches its limit.")
@output.json_option
@click.argument("words", nargs=-1, required=True, metavar="SCRIPT [ARG...] | -- COMMAND...")
@click.pass_context
def submit(
    ctx: click.Context, /, words: tuple[str, ...], dry_run: bool, as_json: bool, **given: Any
) -> None:
    """Queue a job, and print its id.

    A script is copied now, and runs once on the job's main node. A command runs once for each
    process. Output goes to headway-ID.out.
    """
    if not ctx.meta["is_command"]:
        given["script"], words = words[0], words[1:]
    cluster = Cluster(output.connection())
    if dry_run:
        _dry_run(cluster, words, given, as_json)
    elif as_json:
        output.print_json({"id": cluster.submit(words, **given).id})
    else:
        print(cluster.submit(words, **given).id)


def _dry_run(
    cluster: Cluster, words: tuple[str, ...], given: dict[str, Any], as_json: bool
) -> None:
    from headway.cli.watching import print_explanation

    explanation = cluster.dry_run(words, **given)
    output.print_json(explanation) if as_json else print_explanation("The job", explanation)


@click.command(cls=_Launcher)
@_job_options
@_option("--label", None, "Put each line's rank before it.")
@_option("--pty", None, "Give it a terminal; without a command, a shell.")
@_option("--overlap", None, "Let a step share its CPUs with the job's other steps.")
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
def run(
    words: tuple[str, ...], dry_run: bool, label: bool, pty: bool, overlap: bool, **given: Any
) -> None:
    """Run a command as a job, attached to this terminal.

    Ctrl-C is passed on, and a second one cancels the job. The exit code is the job's, or 125 if
    Headway itself failed. Inside a job, this starts a step on that job's nodes.
    """
    from headway.client import running

    if not words and not pty:
        raise click.UsageError("Give a command, as in: headway run -- echo hello")
    words = words or (os.environ.get("SHELL", "/bin/sh"),)
    connection = output.connection()
    if dry_run:
        _dry_run(Cluster(connection), words, given, as_json=False)
        return

    def on_started(view: dict[str, Any]) -> None:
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
        output.tell(f"The last of the output is missing, as {node} does not answer.")
    sys.exit(_exit_code(view, attachment.stopped_by))


def _say_waiting(view: dict[str, Any]) -> None:
    if "state" in view:
        output.tell(f"Job {view['label']} is waiting; `headway why {view['label']}` says why.")
    else:
        output.tell(f"Waiting for other steps of job {view['label']} to end.")


def _exit_code(view: dict[str, Any], stopped_by: int | None) -> int:
    if view["state"] == "completed":
        return 0
    if stopped_by:
        return 128 + stopped_by
    told_by_job = view["cause"] == "launch" and view["exit_code"] in (126, 127)
    if not told_by_job and (view["cause"] not in ("exit", "signal") or view["procs"] > 1):
        what = f"Step {view['step']}" if "step" in view else f"Job {view['label']}"
        output.tell(f"{what} ended as {view['state']}. {view['message']}")
    return int(view["exit_code"] or OWN_FAILURE)
