"""scontrol: show and change jobs, nodes and the rest."""

from __future__ import annotations

import os
import sys
import time
from binascii import a2b_base64

from headway.compat.entry import connect
from headway.compat.options import Given, Table, harmless, honoured
from headway.compat.slurm import MIN_JOB_AGE, RELEASE, command
from headway.compat.slurm.command import NO_SUCH_JOB, Failure
from headway.compat.slurm.listings import columns, jobs, showing
from headway.compat.slurm.listings.nodes import Node
from headway.compat.slurm.requests import updating
from headway.compat.slurm.values import host_name
from headway.model import hostlist
from headway.model.errors import Unreachable
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from headway.client.wire import Connection
    from headway.protocol.typed.drafts import Selector

    Records = Iterable[list[str]]

TABLE = Table(
    "scontrol",
    "[OPTION...] show|update|hold|uhold|release|requeue|requeuehold|suspend|resume|write|ping|"
    "version ...",
    [
        honoured("-o --oneliner", "", "One line for each record."),
        *command.common_options("-h --usage --help"),
        harmless("-a --all", "", "No partition is hidden."),
        harmless("--hide", "", "No partition is hidden."),
        harmless("-d --details", "", "There is no more to tell."),
        harmless("-v --verbose", "", "There is no more to tell."),
        harmless("-Q --quiet", "", "Only errors are printed."),
        harmless("-F --future", "", "There are no future nodes."),
        *command.federation_options("--federation", "--local", "--sibling"),
    ],
)
complain = command.complainer("scontrol", "slurm_load_jobs error: ")

REQUEUE_DELAY = 10  # seconds
_UNSUPPORTED = {
    "create delete": "Use `headway reserve`, or edit headway.toml.",
    "reconfigure": "Use `headway config apply`.",
    "shutdown abort takeover": "Use `headway down` and `headway up`.",
    "top": "Use `scontrol update JobId=ID Priority=N`.",
    "notify listpids pidinfo reboot setdebug setdebugflags schedloglevel token": "",
}


def main(argv: list[str]) -> int:
    given = command.parse(TABLE, argv)
    if not given.operands:
        raise Failure("Give a command, as in `scontrol show job`. There is no interactive mode.")
    verb, *words = given.operands
    keyword = _keyword(verb, _VERBS)
    if keyword is None:
        for verbs, hint in _UNSUPPORTED.items():
            if known := _keyword(verb, verbs.split()):
                raise Failure(f"'{known}' is not supported. {hint}".strip())
        raise Failure(f"invalid keyword: {verb}", bare=True)
    if not words and keyword not in ("ping", "version", "completing"):
        raise Failure(f"too few arguments for keyword:{verb}", bare=True)
    return _VERBS[keyword](connect("scontrol"), given, words) or 0


def _keyword(word: str, known: Iterable[str]) -> str | None:
    """The first that begins with the word, in any case."""
    return next((each for each in known if word and each.startswith(word.lower())), None)


def _select(words: list[str]) -> Selector:
    key, equals, value = words[0].partition("=")
    if equals and key.lower() in ("name", "jobname"):
        return {"names": [value]}
    named = jobs.references(word.rpartition("=")[2] for word in words if word.lower() != "job")
    if not named:
        raise Failure(NO_SUCH_JOB, bare=True)
    return {"ids": named}


def _hold(connection: Connection, given: Given, words: list[str]) -> int:
    reply = connection.ask("hold", select=_select(words))
    for error in [each for each in reply["errors"] if each["code"] == "already-running"]:
        TABLE.warn(f"job {error['id']} is already running, so a hold has no effect.")
        reply["errors"].remove(error)
    return updating.report(reply)


def _release(connection: Connection, given: Given, words: list[str]) -> int:
    return updating.report(connection.ask("release", select=_select(words)))


def _suspend(connection: Connection, given: Given, words: list[str]) -> int:
    return updating.report(connection.ask("suspend", select=_select(words)))


def _resume(connection: Connection, given: Given, words: list[str]) -> int:
    return updating.report(connection.ask("resume", select=_select(words)))


def _requeue(connection: Connection, given: Given, words: list[str]) -> int:
    hold = len(given.operands[0]) > len("requeue")
    named = [each for each in words if each.lower() not in ("incomplete", "state=specialexit")]
    select = _select(named or [""])
    if "ids" in select:
        for job in jobs.fetch(connection, select):
            if job.is_batch and not job.requeues:
                message = f"Requested operation is presently disabled for job {job.label}"
                raise Failure(message, bare=True)
    return updating.report(connection.ask("requeue", select=select, delay=REQUEUE_DELAY, hold=hold))


def _write(connection: Connection, given: Given, words: list[str]) -> None:
    if not _keyword(words[0], ["batch_script"]) or len(words) not in (2, 3):
        raise Failure("Write `scontrol write batch_script ID [FILE|-]`.")
    if not (script := connection.ask("script", job=words[1])["script"]):
        raise Failure(f"job script retrieval failed: job {words[1]} has no script", bare=True)
    path = words[2] if len(words) == 3 else f"slurm-{words[1]}.sh"
    if path == "-":
        sys.stdout.buffer.write(a2b_base64(script))
        return
    with open(path, "wb") as file:
        file.write(a2b_base64(script))
    print(f"batch script for job {words[1]} written to {path}")


def _ping(connection: Connection, given: Given, words: list[str]) -> int:
    connection.patience, state = 0, "UP"
    try:
        connection.ask("status")
    except Unreachable:
        state = "DOWN"
    print(f"Slurmctld(primary) at {host_name()} is {state}")
    return int(state != "UP")


def _wait_job(connection: Connection, given: Given, words: list[str]) -> None:
    state = "pending"
    while state == "pending":
        state = connection.ask("wait", jobs=words[:1], until="started")["jobs"][0]["state"]
    if state != "running":
        raise Failure(f"Job {words[0]} no longer running", bare=True)


def _completing(connection: Connection, given: Given, words: list[str]) -> None:
    for job in jobs.fetch(connection, {"states": ["running"]}):
        if job.state == "COMPLETING":
            print(f"JobId={job.id} Nodes(COMPLETING)={job.node_list}")


def _show(connection: Connection, given: Given, words: list[str]) -> None:
    word, _, joined = words[0].partition("=")
    name = joined or ",".join(words[1:])
    entity = _keyword(word, [*_RECORDS, "config", "hostlist", "hostlistsorted", "hostnames"])
    if entity is None:
        raise Failure(f"invalid entity:{word} for keyword:show", bare=True)
    if entity == "config":
        lines = showing.configuration(connection.ask("config")["settings"])
        print("\n".join(map(printable, lines)), end="\n\n")
        _ping(connection, given, [])
    elif entity.startswith("host"):
        _show_hosts(entity, name)
    else:
        list_records, noun = _RECORDS[entity]
        records = [list(map(printable, each)) for each in list_records(connection, name)]
        if name and not records:
            raise Failure(noun.format(name), bare=True)
        if not records:
            print(f"No {entity.replace('name', 's').replace('jobid', 'jobs')} in the system")
        for lines in records:
            print(" ".join(lines) if "oneliner" in given else "\n   ".join(lines) + "\n")


def _show_hosts(entity: str, text: str) -> None:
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


def _jobs(connection: Connection, name: str) -> Records:
    ids = jobs.references([name])
    if not all(map(jobs.is_reference, ids)):
        return []
    found = jobs.fetch(connection, {"ids": ids}, ended_since=time.time() - MIN_JOB_AGE)
    # As in Slurm, what still waits of an array comes before its other tasks.
    return map(showing.job_lines, sorted(found, key=lambda job: job.id))


def _steps(connection: Connection, name: str) -> Records:
    job, _, number = name.partition(".")
    if job and not jobs.is_reference(job):
        return []
    found = jobs.fetch(connection, {"ids": [job] if job else []}, detail=True)
    running = (step for each in found for step in each.steps() if step.state == "RUNNING")
    return [showing.step_lines(step) for step in running if number in ("", step.number)]


def _nodes(connection: Connection, name: str) -> Records:
    known = {view["name"]: view for view in connection.ask("nodes")["nodes"]}
    names = hostlist.expand(name) or sorted(known, key=columns.natural)
    if missing := [each for each in names if each not in known]:
        raise Failure(f"Node {missing[0]} not found", bare=True)
    return [showing.node_lines(Node(known[each])) for each in names]


def _partitions(connection: Connection, name: str) -> Records:
    nodes, found = connection.ask("nodes")["nodes"], connection.ask("partitions")["partitions"]
    return [showing.partition_lines(each, nodes) for each in found if name in ("", each["name"])]


def _reservations(connection: Connection, name: str) -> Records:
    found = connection.ask("reservations")["reservations"]
    return [showing.reservation_lines(r) for r in found if name in ("", r["name"], str(r["id"]))]


def _licenses(connection: Connection, name: str) -> Records:
    reply = connection.ask("attributes")
    return [
        showing.license_lines(each["name"], total, total - reply["cluster"].get(each["name"], 0))
        for each in reply["attributes"]
        if (total := each["total"]) and name in ("", each["name"])
    ]


_NO_JOB = f"slurm_load_jobs error: {NO_SUCH_JOB}"
_RECORDS: dict[str, tuple[Callable[[Connection, str], Records], str]] = {
    "jobs": (_jobs, _NO_JOB),
    "jobid": (_jobs, _NO_JOB),
    "licenses": (_licenses, "License {} not found"),
    "nodes": (_nodes, ""),
    "nodename": (_nodes, ""),
    "partitions": (_partitions, "Partition {} not found"),
    "partitionname": (_partitions, "Partition {} not found"),
    "reservations": (_reservations, "Reservation {} not found"),
    "reservationname": (_reservations, "Reservation {} not found"),
    "steps": (_steps, "Job step {} not found"),
}
_VERBS: dict[str, Callable[[Connection, Given, list[str]], int | None]] = {
    "show": _show,
    "update": lambda connection, given, words: updating.update(connection, words),
    "hold": _hold,
    "holdu": _hold,
    "uhold": _hold,
    "release": _release,
    "requeue": _requeue,
    "requeuehold": _requeue,
    "suspend": _suspend,
    "resume": _resume,
    "write": _write,
    "wait_job": _wait_job,
    "ping": _ping,
    "completing": _completing,
    "version": lambda connection, given, words: print(f"slurm {RELEASE}"),
}
