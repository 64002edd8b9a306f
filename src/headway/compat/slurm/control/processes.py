"""`scontrol listpids` and `pidinfo`."""

from __future__ import annotations

import os
import time

from headway.client.attach import onlooker
from headway.compat.slurm import values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import jobs
from headway.protocol.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from headway.client.wire import Connection
    from headway.protocol.typed.processes import ProcessView


def _here(
    connection: Connection, ids: list[str], node: str
) -> Iterator[tuple[jobs.Job, ProcessView]]:
    """On that node, or else on the one that this runs in, or on those of this host."""
    own = node or os.environ.get("HEADWAY_NODE")
    nodes = [own] if own else Home().node_names()
    is_operator = connection.ask("status")["operator"]
    for job in jobs.fetch(
        connection, {"ids": ids, "mine": not is_operator, "states": ["running"]}, detail=True
    ):
        if not job.tasks and set(nodes).intersection(job.view["nodes"]):
            found = onlooker.processes(connection, str(job.id))
            yield from ((job, each) for each in found if each["node"] in nodes)


def list_pids(connection: Connection, words: list[str]) -> None:
    reference, node = [*words, "", ""][:2]
    owner, _, wanted = reference.strip("*").partition(".")
    lines = []
    for job, process in _here(connection, [owner] * bool(owner), node):
        step = str(process["step"] - 1) if process["step"] else "batch"
        views = (each for each in job.view["steps"] if each["step"] == process["step"])
        rank = process["rank"]
        ranks = next(
            (own for each in views for own in each["ranks_by_node"] if rank in own), [rank]
        )
        ids = (ranks.index(rank), rank) if process["parent"] is None else ("-", "-")
        if wanted in ("", step):
            lines.append((process["pid"], job.id, step, *ids))
    if not lines:
        raise Failure(
            f"Job {owner} does not exist on this node."
            if owner
            else "No job steps exist on this node.",
            bare=True,
        )
    for line in (("PID", "JOBID", "STEPID", "LOCALID", "GLOBALID"), *lines):
        print("{:<8} {:<8} {:<8} {:<7} {:<8}".format(*line))


def pid_info(connection: Connection, words: list[str]) -> None:
    pid = values.count(words[0], "pidinfo")
    for job, process in _here(connection, [], ""):
        if process["pid"] == pid:
            end = job.expected_end
            print(f"Slurm JobId={job.id} ends at {time.ctime(end) if end else 'an unknown time'}")
            print(f"Job remaining time is {int(end - time.time()) if end else 'unlimited'}")
            return
    raise Failure("Failed to locate job for requested pid", bare=True)
