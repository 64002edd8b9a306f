"""scontrol: show and change jobs, nodes and the rest."""

from __future__ import annotations

import os
import sys
from binascii import a2b_base64

from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured, refused
from headway.compat.slurm import RELEASE, command
from headway.compat.slurm.command import NO_SUCH_JOB, Failure, say
from headway.compat.slurm.control import records, updating
from headway.compat.slurm.listings import documents, jobs
from headway.compat.slurm.requests import directives, shapes
from headway.compat.slurm.values import host_name
from headway.model.errors import HeadwayError, Unreachable
from headway.model.text import printable
from headway.protocol.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from headway.client.wire import Connection
    from headway.protocol.typed.drafts import Selector

TABLE = Table(
    "scontrol",
    "[<OPTION>] [<COMMAND>]",
    [
        honoured("-o --oneliner", "", "One line for each record."),
        honoured("-d --details", "", "With a job, what it holds on each node."),
        honoured("-a --all", "", "Hidden partitions too, as always."),
        honoured("--hide", "", "Undoes --all."),
        honoured("-Q --quiet", "", "Print no warnings."),
        honoured("-F --future", "", "Future nodes too, of which there are none."),
        refused("-u --uid", "USER", "Nobody acts as another user."),
        honoured("-v --verbose", "", "With `version`, that of the interface too."),
        *command.json_options(),
        *command.common_options("-h --usage --help"),
        *command.federation_options("--federation", "--local", "--sibling"),
    ],
    more="""Commands, which are read from the input if none is given:
  show <ENTITY> [<ID>]              job, step, node, partition, reservation, licenses, config,
                                    hostnames, hostlist, hostlistsorted, aliases or daemons
  update <SPECIFICATIONS>           JobId=, StepId=, NodeName=, PartitionName= or ReservationName=
  create, delete <SPECIFICATIONS>   PartitionName= or ReservationName=
  hold, uhold, release <JOBS>       Keep jobs from starting, or let them
  requeue, requeuehold <JOBS>       Run them again
  suspend, resume <JOBS>            Stop them for now, or let them go on
  top <JOBS>                        Before their user's other jobs
  notify <JOB> <TEXT>               Show it to whoever follows the job
  listpids [<JOB>], pidinfo <PID>   Processes on this node
  write batch_script <JOB> [FILE]   Save its script
  wait_job <JOB>                    Return once it has started
  reboot <NODES>, completing, reconfigure, ping, version, help, exit""",
)
complain = command.complainer("scontrol", "slurm_load_jobs error: ")
_complain_of_change = command.complainer("scontrol", "slurm_update error: ")

REQUEUE_DELAY = 10  # seconds
_UNSUPPORTED = {
    "shutdown abort takeover": "Use `headway down` and `headway up`.",
    "token": "Use `headway token`.",
    "setdebug setdebugflags schedloglevel fsdampeningfactor errnumstr power": "",
}
_SWITCHES = ("all", "details", "hide", "oneliner", "quiet", "verbose")  # commands that set options
_NOT_HERE = ("bbstat", "burstbuffer", "federation", "frontendname")  # so there is nothing to show
_ALONE = ("ping", "version", "completing", "listpids", "reconfigure", "reboot", "help")


def main(argv: list[str]) -> int:
    given = command.parse(TABLE, argv)
    connection = connect("scontrol")
    return _obey(connection, given) if given.operands else _converse(connection, given)


def _obey(connection: Connection, given: Given) -> int:
    verb, *words = given.operands
    keyword = _keyword(verb, _VERBS)
    if keyword is None:
        for verbs, hint in _UNSUPPORTED.items():
            if known := _keyword(verb, verbs.split()):
                raise Failure(f"'{known}' is not supported. {hint}".strip())
        raise Failure(f"invalid keyword: {verb}", bare=True)
    if not words and keyword not in _ALONE:
        raise Failure(f"too few arguments for keyword:{verb}", bare=True)
    return _VERBS[keyword](connection, given, words) or 0


def _converse(connection: Connection, given: Given) -> int:
    """Commands from standard input, until its end. The exit code is 1 if any has failed."""
    status, words = 0, list[str]()
    while True:
        print("scontrol: ", end="", flush=True)
        line = sys.stdin.buffer.readline(1 << 20).decode(errors="surrogateescape")
        if not (line and os.isatty(0)):
            print(printable(line.strip()), flush=True)
        try:
            words = words if line.strip() == "!!" else directives.split(line)
            if not line or (words and words[0].lower() in ("exit", "quit")):
                return status
            if words and words[0].lower() in _SWITCHES:
                given = Given([(words[0].lower(), "")]).over(given)
            elif words:
                status |= _obey(connection, Given(given.pairs, words))
        except HeadwayError as error:
            sys.stdout.flush()
            status |= bool(complain(error))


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
    is_for_user = given.operands[0].lower() not in "hold"
    return updating.report(updating.hold(connection, _select(words), lock=not is_for_user))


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
    reply = connection.ask("requeue", select=select, delay=REQUEUE_DELAY, hold=hold)
    if hold and "state=specialexit" in map(str.lower, words) and reply["jobs"]:
        for job in jobs.fetch(connection, {"ids": [each["id"] for each in reply["jobs"]]}):
            changes = {"labels": [("held.special-exit", str(job.view["attempt"]))]}
            connection.ask("update", select={"ids": [str(job.id)]}, changes=changes)
    return updating.report(reply)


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
    if given.last_of("json", "yaml"):
        ping = {"hostname": host_name(), "pinged": state, "responding": state == "UP"}
        documents.show(given, "scontrol", "pings", [ping | {"mode": "primary", "primary": True}])
    else:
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
    others = ("config", "hostlist", "hostlistsorted", "hostnames", "daemons", "aliases", "topology")
    entity = _keyword(word, [*records.ENTITIES, *others, *_NOT_HERE])
    if entity is None:
        raise Failure(f"invalid entity:{word} for keyword:show", bare=True)
    if entity not in records.ENTITIES and (form := given.last_of("json", "yaml")):
        raise Failure(f"`show {entity}` has no --{form}.")
    if entity == "config":
        from headway.compat.slurm.listings import configuration

        lines = configuration.lines(connection.ask("config")["settings"])
        print("\n".join(map(printable, lines)), end="\n\n")
        _ping(connection, Given(), [])
    elif entity == "daemons":
        home = Home()
        print(
            *["slurmctld"] * os.path.isdir(home.controller), *["slurmd"] * bool(home.node_names())
        )
    elif entity == "aliases":
        print(*(Home().node_names() if name in ("", host_name()) else shapes.hosts(name)))
    elif entity == "topology":
        say("scontrol: error: No topology information available")
    elif entity.startswith("host"):
        records.show_hosts(entity, name)
    elif entity not in _NOT_HERE:
        records.show(connection, given, entity, name)


def _entity(words: list[str]) -> str | None:
    """Whether these words are about a reservation or a partition. A job may name either."""
    keys = [word.partition("=")[0].lower() for word in words]
    if {"job", "jobid", "jobname", "nodename", "stepid"}.intersection(keys):
        return None
    named = (
        e
        for e in ("reservation", "partition")
        for k in keys
        if len(k) > 2 and f"{e}name".startswith(k)
    )
    return next(named, None)


def _change(connection: Connection, given: Given, words: list[str]) -> int:
    try:
        return _change_entity(connection, given, words)
    except HeadwayError as error:
        return _complain_of_change(error)


def _change_entity(connection: Connection, given: Given, words: list[str]) -> int:
    from headway.compat.slurm.control import partitions, reservations

    verb, entity = _keyword(given.operands[0], ("update", "create", "delete")), _entity(words)
    if entity is None and verb == "update":
        return updating.update(connection, words)
    if entity is None:
        raise Failure(
            f"Invalid {verb} entity: {words[0]}. Name a partition or a reservation.", bare=True
        )
    if entity == "reservation":
        acts = {"update": reservations.update, "create": reservations.create}
        acts.get(verb or "", reservations.delete)(connection, words)
    elif verb == "delete":
        partitions.delete(connection, words)
    else:
        partitions.change(connection, words, verb == "create")
    return 0


def _top(connection: Connection, given: Given, words: list[str]) -> int:
    """Each gets a priority above those of its user's other waiting jobs, the first the highest."""
    status = 0
    for reference in reversed(_select(words).get("ids", ())):
        if not (job := next(jobs.fetch(connection, {"ids": [reference]}), None)):
            raise Failure(f"{NO_SUCH_JOB} for job {reference}", bare=True)
        if job.state != "PENDING":
            raise Failure(f"Job is no longer pending execution for job {reference}", bare=True)
        updating.check_not_held(job)
        waiting = jobs.fetch(connection, {"users": [job.view["user"]], "states": ["pending"]})
        highest = max(
            (each.view["priority"] for each in waiting if each.id != job.id), default=None
        )
        if highest is not None and highest >= job.view["priority"]:
            changes = {"priority": min(2**31, highest + 1)}
            status |= updating.report(
                connection.ask("update", select={"ids": [reference]}, changes=changes)
            )
    return status


def _notify(connection: Connection, given: Given, words: list[str]) -> None:
    if not words[1:]:
        raise Failure("too few arguments for keyword:notify", bare=True)
    connection.ask("tell", job=words[0], text=" ".join(words[1:]))


def _processes(connection: Connection, given: Given, words: list[str]) -> None:
    from headway.compat.slurm.control import processes

    is_listing = given.operands[0].lower().startswith("l")
    (processes.list_pids if is_listing else processes.pid_info)(connection, words)


def _reconfigure(connection: Connection, given: Given, words: list[str]) -> None:
    if os.path.exists(path := Home().config):
        with open(path, encoding="utf-8-sig") as file:
            connection.ask("apply-config", text=file.read())


def _reboot(connection: Connection, given: Given, words: list[str]) -> None:
    pairs = {
        key.lower(): value for key, equals, value in (w.partition("=") for w in words) if equals
    }
    named = [word for word in words if "=" not in word and word.upper() != "ASAP"]
    if pairs.get("nextstate", "resume").lower() != "resume":
        raise Failure("A node resumes after its reboot. Drain it afterwards.")
    if not named:
        raise Failure("Missing node list. Specify ALL or the nodes.")
    everyone = named[0].upper() == "ALL"
    names = (
        [v["name"] for v in connection.ask("nodes")["nodes"]]
        if everyone
        else shapes.hosts(",".join(named))
    )
    connection.ask("node", names=names, action="reboot", reason=pairs.get("reason", ""))


def _version(connection: Connection, given: Given, words: list[str]) -> None:
    print(f"slurm {RELEASE}")
    if "verbose" in given:
        print("slurm_api_version: 2490368, 38.0.0")


_VERBS: dict[str, Callable[[Connection, Given, list[str]], int | None]] = {
    "show": _show,
    "update": _change,
    "create": _change,
    "delete": _change,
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
    "top": _top,
    "notify": _notify,
    "listpids": _processes,
    "pidinfo": _processes,
    "reconfigure": _reconfigure,
    "reboot": _reboot,
    "help": lambda connection, given, words: print(TABLE.help_text()),
    "version": _version,
}
