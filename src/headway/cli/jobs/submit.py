"""`submit`."""

from __future__ import annotations

from headway.cli import output, plain
from headway.cli.jobs.job_options import dry_run_option, parameters, print_dry_run
from headway.client.cluster import Cluster
from headway.client.job_options import OF_JOBS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@plain.command(
    *parameters(OF_JOBS),
    dry_run_option,
    output.json_option,
    plain.Parameter("words", nargs=-1, required=True, metavar="SCRIPT [ARG...] | -- COMMAND..."),
    launches=True,
)
def submit(
    words: tuple[str, ...], is_command: bool, dry_run: bool, as_json: bool, **given: Any
) -> None:
    """Queue a job, and print its id.

    A script is copied now, and runs once on the job's main node. A command runs once for each
    process. Output goes to headway-ID.out.
    """
    if not is_command:
        given["script"], words = words[0], words[1:]
    cluster = Cluster(output.connection())
    if dry_run:
        print_dry_run(cluster, words, given, as_json)
    elif as_json:
        output.print_json({"id": cluster.submit(words, **given).id})
    else:
        print(cluster.submit(words, **given).id)
