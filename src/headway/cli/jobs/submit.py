"""`submit`."""

from __future__ import annotations

import os

from headway.cli import output, plain
from headway.cli.jobs.job_options import dry_run_option, parameters, print_plan
from headway.client import directives
from headway.client.cluster import Cluster
from headway.client.job_options import OF_JOBS
from headway.client.spec import JobSpec
from headway.model.errors import Invalid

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
    process. Output goes to headway-ID.out. A script's #HEADWAY, #SBATCH or #$ lines are obeyed,
    and the options given here go before them.
    """
    if not is_command and given["each"]:
        _check_quoted(given["each"], words[0])
    spec = JobSpec(words, **given) if is_command else JobSpec(words[1:], script=words[0], **given)
    cluster = Cluster(output.connection())
    if marks := {mark for _, mark, _ in directives.foreign(spec._script or b"")}:
        from headway.cli.jobs import foreign

        made = foreign.submit(cluster._connection, spec, marks, list(words), dry_run)
    else:
        made = cluster._plan(spec) if dry_run else cluster.submit_many([spec])[0].id
    if not isinstance(made, int):
        print_plan(made, as_json)
    elif as_json:
        output.print_json({"id": made})
    else:
        print(made)


def _check_quoted(pattern: str, script: str) -> None:
    """The shell may have made several words of a pattern, the second of which is no script."""
    if (
        os.path.exists(pattern)
        and os.path.splitext(pattern)[1] == os.path.splitext(script)[1] != ""
    ):
        message = f"--each got the one file {pattern}, and {script} would be run as a script."
        raise Invalid(message, "Put the pattern in quotes, as in --each '*.txt'.", "bad-items")
