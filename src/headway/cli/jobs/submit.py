"""`submit`."""

from typing import Any

import click

from headway.cli import output
from headway.cli.jobs.job_options import Launcher, dry_run_option, flags, print_dry_run
from headway.client.cluster import Cluster
from headway.client.job_options import OF_JOBS


@click.command(cls=Launcher)
@flags(OF_JOBS)
@dry_run_option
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
        print_dry_run(cluster, words, given, as_json)
    elif as_json:
        output.print_json({"id": cluster.submit(words, **given).id})
    else:
        print(cluster.submit(words, **given).id)
