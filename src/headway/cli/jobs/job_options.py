"""The options that `submit` and `run` share."""

from collections.abc import Callable
from typing import Any

import click

from headway.cli import output
from headway.client.cluster import Cluster
from headway.client.spec import SPREADS


def option(flag: str, metavar: str | None, text: str, **more: Any) -> Callable[[Any], Any]:
    return click.option(flag, metavar=metavar, is_flag=metavar is None, help=text, **more)


_OPTIONS = [
    option("--name", "TEXT", "A name for listings. Default: the program's."),
    option("--cpus", "N|all", "CPUs for each process. Default: 1."),
    option("--memory", "SIZE", "Memory for each process, such as 512M or 8G; also its limit."),
    option("--gpus", "[MODEL:]N", "GPUs for each process; 0.5 shares a card."),
    option("--time", "TIME", "Time limit, such as 90s, 2h30m or 1:30:00. Default: none."),
    option("--nodes", "N", "Number of nodes. Alone, one process on each."),
    option("--procs", "N[-M]", "Number of processes; of a range, as many as fit."),
    option("--procs-per-node", "N", "Exactly this many processes on each node."),
    option("--spread", "|".join(SPREADS), "How processes are laid over nodes. Default: pack."),
    option("--keep-going", None, "Let the other ranks run on when one fails."),
    option("--after", "[ok:|any:|failed:]ID", "Wait for another job.", multiple=True),
    option("--begin", "WHEN", "Start no sooner than +2h, 18:00 or 2030-01-31T18:00."),
    option("--hold", None, "Wait for `headway release`."),
    option("--queue", "NAME", "The queue whose share it uses. Default: your own."),
    option("--partition", "NAME", "The set of nodes to run in."),
    option("--priority", "N", "A higher one goes first within its queue. Default: 0.", type=int),
    option("--require", "TEST", "Only nodes that pass, as in 'mem_free>=4G'.", multiple=True),
    option("--use", "NAME=N", "Book a consumable, as in licence=2.", multiple=True),
    option("--on", "HOSTS", "Only these nodes, as in gpu[01-04]."),
    option("--prefer", "HOSTS", "Wait a little for these nodes."),
    option("--exclude", "HOSTS", "Not these nodes."),
    option("--exclusive", None, "Share no node with another job."),
    option("--reservation", "ID", "Run on this reservation's nodes."),
    option("--output", "PATH", "File for output; may use {id} {index} {name} {rank}."),
    option("--error", "PATH", "File for errors. Default: where the output goes."),
    option("--chdir", "DIR", "Run in this directory. Default: the current one."),
    option("--env", "NAME=VALUE", "Set a variable; all others are inherited.", multiple=True),
    option("--warn", "SIGNAL@TIME", "Signal the job ahead of its limit, as in USR1@5m."),
    option("--no-rerun", None, "Never run it again after a lost node."),
    option("--no-preempt", None, "Never stop it to make way for another job."),
    option("--notify", "COMMAND", "A shell command to run as you when the job has ended."),
    option("--dry-run", None, "Say when and where it would start, and submit nothing."),
]


def job_options(command: Any) -> Any:
    for each in reversed(_OPTIONS):
        command = each(command)
    return command


class Launcher(click.Command):
    """Notes whether `--` stood before the words, which Click would otherwise swallow."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        ctx.allow_interspersed_args = False
        rest = super().parse_args(ctx, args)
        options = given[: len(given) - len(ctx.params.get("words") or ())]
        ctx.meta["is_command"] = options[-1:] == ["--"]
        return rest


def print_dry_run(
    cluster: Cluster, words: tuple[str, ...], given: dict[str, Any], as_json: bool
) -> None:
    from headway.cli.jobs.why import print_explanation

    explanation = cluster.dry_run(words, **given)
    output.print_json(explanation) if as_json else print_explanation("The job", explanation)
