"""`scontrol show`."""

from __future__ import annotations

import os
import time

from headway.compat.options import Given
from headway.compat.slurm import MIN_JOB_AGE
from headway.compat.slurm.command import NO_SUCH_JOB, Failure
from headway.compat.slurm.listings import columns, documents, jobs, showing
from headway.compat.slurm.listings.nodes import Node
from headway.model import hostlist
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed.views import NodeView, PartitionView, ReservationView

    License = tuple[str, int, int]  # its name, how many there are, and how many are in use


def show(connection: Connection, given: Given, entity: str, name: str) -> None:
    key = ENTITIES[entity]
    find, missing, lines_of, document_of = _KINDS[key]
    found = find(connection, name)
    if name and not found:
        raise Failure(missing.format(name), bare=True)
    if given.last_of("json", "yaml"):
        documents.show(given, "scontrol", key, map(document_of, found))
        return
    if not found:
        print(_NONE.get(key, f"No {key} in the system"))
    for each in found:
        lines = (
            showing.job_lines(each, True)
            if key == "jobs" and "details" in given
            else lines_of(each)
        )
        lines = list(map(printable, lines))
        print(" ".join(lines) if "oneliner" in given else "\n   ".join(lines) + "\n")


def show_hosts(entity: str, text: str) -> None:
    if entity == "hostnames":
        text = text or os.environ.get("SLURM_NODELIST") or os.environ.get("SLURM_JOB_NODELIST", "")
    if not text:
        raise Failure("host list is empty")
    if text.startswith("/"):
        with open(text, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(1 << 23)
    names = hostlist.expand(text)
    if entity == "hostlistsorted":
        names.sort(key=columns.natural)
    print("\n".join(names) if entity == "hostnames" else hostlist.fold(names))


def _jobs(connection: Connection, name: str) -> list[jobs.Job]:
    ids = jobs.references([name], components=True)
    if not all(map(jobs.is_reference, ids)):
        return []
    since = time.time() - MIN_JOB_AGE
    found = jobs.fetch(connection, {"ids": ids}, ended_since=since, detail=bool(ids))
    # As in Slurm, what still waits of an array comes before its other tasks.
    return list(jobs.with_components(sorted(found, key=lambda job: job.id), ids))


def _steps(connection: Connection, name: str) -> list[jobs.Step]:
    job, _, number = name.partition(".")
    if job and not jobs.is_reference(job):
        return []
    found = jobs.fetch(connection, {"ids": [job] if job else []}, detail=True)
    running = (step for each in found for step in each.steps() if step.state == "RUNNING")
    return [step for step in running if number in ("", step.number)]


def _nodes(connection: Connection, name: str) -> list[Node]:
    known = {view["name"]: view for view in connection.ask("nodes")["nodes"]}
    names = hostlist.expand(name) or sorted(known, key=columns.natural)
    if missing := [each for each in names if each not in known]:
        raise Failure(f"Node {missing[0]} not found", bare=True)
    return [Node(known[each]) for each in names]


def _partitions(connection: Connection, name: str) -> list[tuple[PartitionView, list[NodeView]]]:
    nodes, found = connection.ask("nodes")["nodes"], connection.ask("partitions")["partitions"]
    return [(each, nodes) for each in found if name in ("", each["name"])]


def _reservations(connection: Connection, name: str) -> list[ReservationView]:
    found = connection.ask("reservations")["reservations"]
    return [each for each in found if name in ("", each["name"], str(each["id"]))]


def _licenses(connection: Connection, name: str) -> list[License]:
    reply = connection.ask("attributes")
    return [
        (each["name"], total, total - reply["cluster"].get(each["name"], 0))
        for each in reply["attributes"]
        if (total := each["total"]) and name in ("", each["name"])
    ]


def _license_document(found: License) -> dict[str, Any]:
    name, total, used = found
    return {
        "LicenseName": name,
        "Total": total,
        "Used": used,
        "Free": total - used,
        "Remote": False,
    }


_NONE = {"steps": "No job steps in the system", "licenses": "No licenses configured in Slurm."}
ENTITIES = {
    **dict.fromkeys(("jobs", "jobid"), "jobs"),
    "licenses": "licenses",
    **dict.fromkeys(("nodes", "nodename"), "nodes"),
    **dict.fromkeys(("partitions", "partitionname"), "partitions"),
    **dict.fromkeys(("reservations", "reservationname"), "reservations"),
    "steps": "steps",
}
# How they are found, what is said if the named one is not, and each one's lines and document.
_KINDS: dict[
    str, tuple[Callable[..., list[Any]], str, Callable[..., list[str]], Callable[..., Any]]
] = {
    "jobs": (_jobs, f"slurm_load_jobs error: {NO_SUCH_JOB}", showing.job_lines, documents.of_job),
    "licenses": (
        _licenses,
        "License {} not found",
        lambda found: showing.license_lines(*found),
        _license_document,
    ),
    "nodes": (_nodes, "", showing.node_lines, documents.of_node),
    "partitions": (
        _partitions,
        "Partition {} not found",
        lambda found: showing.partition_lines(*found),
        lambda found: documents.of_partition(*found),
    ),
    "reservations": (
        _reservations,
        "Reservation {} not found",
        showing.reservation_lines,
        documents.of_reservation,
    ),
    "steps": (_steps, "Job step {} not found", showing.step_lines, documents.of_running_step),
}
