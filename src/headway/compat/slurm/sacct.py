"""sacct: the history of jobs and their steps."""

from __future__ import annotations

import os
import sys
import time
from binascii import a2b_base64

from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured, refused, warned
from headway.compat.slurm import command, values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import account_fields, jobs, report
from headway.compat.slurm.listings.jobs import Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed.drafts import Selector

_NOT_KEPT = "That is not recorded."

TABLE = Table(
    "sacct",
    "[<OPTION>]",
    [
        honoured("-A --accounts", "NAMES", "Only jobs of these accounts."),
        honoured("-X --allocations", "", "No steps."),
        honoured("-a --allusers", "", "Everybody's jobs; the default for root."),
        honoured("-B --batch-script", "", "Print the scripts of the jobs that -j names."),
        honoured("-b --brief", "", "Id, state and exit code."),
        honoured("-C --constraints", "LIST", "Only jobs with these constraints."),
        honoured("--delimiter", "TEXT", "In place of the bar."),
        honoured("-D --duplicates", "", "Earlier attempts too."),
        honoured("-E --endtime", "TIME", "Only jobs that were submitted by then."),
        honoured("-o --fields --format", "FIELDS", "Columns, as in JobID,State%20."),
        honoured("-g --gid --group", "GROUPS", "Only jobs of users with these primary groups."),
        honoured("-e --helpformat", "", "List the fields."),
        honoured("-j --jobs", "IDS", "Only these jobs or steps, however old."),
        honoured("-l --long", "", "Many columns."),
        honoured("--name", "NAMES", "Only jobs with these names."),
        honoured("-I --ncpus", "MIN[-MAX]", "Only jobs with so many CPUs."),
        honoured("-i --nnodes", "MIN[-MAX]", "Only jobs with so many nodes."),
        honoured("--noconvert", "", "Sizes in their usual unit."),
        honoured("-N --nodelist", "HOSTS", "Only jobs that ran on these nodes."),
        honoured("-r --partition", "NAMES", "Only jobs in these partitions."),
        honoured("-q --qos", "NAMES", "Only jobs with these values of --qos."),
        honoured("-R --reason", "REASONS", "Only jobs that wait for these reasons."),
        honoured("-S --starttime", "TIME", "Only jobs that had not ended by then; else midnight."),
        honoured("-s --state", "STATES", "Only jobs in these states."),
        honoured("-K --timelimit-max", "LIMIT", "With -k, the longest time limit."),
        honoured("-k --timelimit-min", "LIMIT", "Only jobs with this time limit."),
        honoured("-T --truncate", "", "Cut times to the period."),
        honoured("--units", "K|M|G|T|P", "The unit of sizes."),
        honoured("-u --uid --user", "NAMES", "Only jobs of these users."),
        honoured("-W --wckeys", "KEYS", "Only jobs with these keys."),
        *report.options(),
        *command.common_options("-h --usage --help"),
        *command.federation_options("-L --allclusters", "--federation", "--local"),
        *command.json_options(),
        command.verbose_option(),
        honoured("--array", "", "One line for each task of an array, even if it waits."),
        honoured("--expand-patterns", "", "File names are shown filled in, as they always are."),
        honoured("--use-local-uid", "", "Ids are those of this host, as they always are."),
        honoured("--whole-hetjob", "[yes|no]", "All components are shown, as they always are."),
        warned("-c --completion", "", "There is one history."),
        refused("-x --associations", "IDS", _NOT_KEPT),
        refused("-F --flags", "FLAGS", _NOT_KEPT),
        refused("-f --file", "FILE", "History is in the controller's store."),
        refused("--env-vars", "", "Environments may hold secrets, and are not shown."),
    ],
)
complain = command.complainer("sacct")

_EARLIER = {"requeued": "REQUEUED", "preempted": "PREEMPTED"}


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv)
    command.tell_options(TABLE, given)
    if given.operands:
        raise Failure(f"Unknown arguments: {' '.join(given.operands)}")
    if "helpformat" in given:
        report.list_fields(account_fields.WIDTHS)
        return
    named = jobs.references(given.every("jobs"), components=True)
    for each in named:
        if not jobs.is_reference(each.partition(".")[0]):
            raise Failure(f"sacct: fatal: Bad job/step specified: {each}", bare=True)
    connection = connect("sacct")
    if "batch-script" in given:
        _print_scripts(connection, named)
        return
    if (unit := given.get("units").upper()) not in ("", *"KMGTP"):
        raise Failure(f"Invalid --units: {unit}. Write K, M, G, T or P.")
    chosen = report.choose(_layout(given), account_fields.WIDTHS)
    of_jobs, of_steps = account_fields.tables(unit, "noconvert" not in given)
    wants_steps = "allocations" not in given
    detail = wants_steps or "duplicates" in given or "DerivedExitCode" in dict(chosen)
    as_json = given.last_of("json", "yaml")
    history = _history(connection, given, named, detail or bool(as_json))
    for user in (
        () if history else values.unknown_users(map(values.user_name, given.listed("user")))
    ):
        raise Failure(f"Invalid user id: {user}")
    found = list(jobs.with_components(history, named))
    if as_json:
        from headway.compat.slurm.listings import documents

        documents.show(
            given, "sacct", "jobs", (documents.of_history(j, wants_steps) for j in found)
        )
        return

    def rows() -> Iterator[list[object]]:
        for job in found:
            numbers = _named_steps(job, named) if wants_steps else []
            if not numbers:
                yield [of_jobs[name](job) if name in of_jobs else "" for name, _ in chosen]
            for step in job.steps() if wants_steps else ():
                if not numbers or step.number in numbers:
                    yield [of_steps[name](step) if name in of_steps else "" for name, _ in chosen]

    report.show(given, chosen, rows())


def _layout(given: Given) -> str:
    presets = {"brief": account_fields.BRIEF, "long": account_fields.LONG}
    layout = ",".join(presets.get(k, text) for k, text in given.pairs if k in (*presets, "format"))
    return layout or os.environ.get("SACCT_FORMAT") or account_fields.USUAL


def _named_steps(job: Job, named: list[str]) -> list[str]:
    """None of them if the job is wanted whole."""
    owners = (job.label, str(job.id), str(job.array_id))
    numbers = [n for owner, _, n in (each.partition(".") for each in named) if owner in owners]
    return numbers if all(numbers) else []


def _print_scripts(connection: Connection, named: list[str]) -> None:
    if not named:
        raise Failure("Options --batch-script and --env-vars require -j")
    for job in named:
        script = connection.ask("script", job=job)["script"]
        print(f"Batch Script for {job}\n{'-' * 80}", flush=True)
        sys.stdout.buffer.write((a2b_base64(script) if script else b"NONE\n") + b"\n")


def _period(given: Given, named: list[str]) -> tuple[float, float]:
    now = time.time()
    since = 0.0 if named else time.mktime((*time.localtime(now)[:3], 0, 0, 0, 0, 0, -1))
    until = float("inf")
    if given.last_of("starttime", "endtime"):
        from headway.compat.slurm.moments import moment

        if "starttime" in given:
            since = moment(given["starttime"], "--starttime", now, past=True)
        if "endtime" in given:  # to the end of that second, as times are shown in whole ones
            until = int(moment(given["endtime"], "--endtime", now, past=True)) + 1
    if since > until:
        times = values.moment_text(since), values.moment_text(until - 1)
        raise Failure("Start time ({}) is after end time ({}).".format(*times))
    return since, until


def _history(connection: Connection, given: Given, named: list[str], detail: bool) -> list[Job]:
    since, until = _period(given, named)
    users = [] if "allusers" in given else list(map(values.user_name, given.listed("user")))
    everybody = named or given.last_of("allusers", "user", "group") or os.getuid() == 0
    select: Selector = {
        "ids": [each.partition(".")[0] for each in named],
        "users": users,
        "mine": not everybody,
        "names": given.listed("name"),
        "partitions": given.listed("partition"),
    }
    if "nodelist" in given:
        from headway.model import hostlist

        select["nodes"] = hostlist.expand(given["nodelist"])
    tests = _tests(given, since, until)
    found = []
    for job in sorted(
        jobs.fetch(connection, select, "array" in given, ended_since=since, detail=detail),
        key=jobs.in_order,
    ):
        for each in [*(_earlier(job) if "duplicates" in given else ()), job]:
            each.state = "RUNNING" if each.state == "COMPLETING" else each.state
            inside = each.view["submitted_at"] < until and (each.ended_at or since) >= since
            if inside and all(test(each) for test in tests):
                found.append(each)
    for job in found if "truncate" in given else ():
        if job.started_at:
            job.started_at = min(max(job.started_at, since), until - 1)
            job.ended_at = min(job.ended_at or time.time(), until - 1)
    return found


def _earlier(job: Job) -> Iterator[Job]:
    for attempt in job.view["attempts"][: job.restarts]:
        view: Any = {**job.view, **attempt}
        earlier = Job(job.connection, view)
        earlier.state = _EARLIER.get(attempt["cause"] or "", earlier.state)
        yield earlier


def _tests(given: Given, since: float, until: float) -> list[Callable[[Job], bool]]:
    def among(key: str, own: Callable[[Job], list[object]]) -> Callable[[Job], bool]:
        wanted = {each.lower() for each in given.listed(key)}
        return lambda job: not wanted or any(str(each).lower() in wanted for each in own(job))

    def within(bounds: tuple[int, int], own: Callable[[Job], float]) -> Callable[[Job], bool]:
        return lambda job: bounds[0] <= own(job) <= bounds[1]

    def groups(job: Job) -> list[object]:
        return [values.group_name(job.view["user"]), values.user_ids(job.view["user"])[1]]

    accounts = given.listed("accounts")
    tests: list[Callable[[Job], bool]] = [
        lambda job: not accounts or values.names_account(accounts, job.account),
        among("constraints", lambda job: [job.features]),
        among("group", groups),
        among("qos", lambda job: [job.qos]),
        among("reason", lambda job: [job.reason if job.state == "PENDING" else "None"]),
        among("wckeys", lambda job: [job.labels.get("wckey", "")]),
    ]
    if "ncpus" in given:
        tests.append(within(values.node_range(given["ncpus"]), lambda job: job.view["cpus"]))
    if "nnodes" in given:
        tests.append(within(values.node_range(given["nnodes"]), lambda job: job.node_count))
    if given.last_of("timelimit-min", "timelimit-max"):
        least = values.time_limit(given.get("timelimit-min", "0"), "--timelimit-min") or 0
        most = values.time_limit(given.get("timelimit-max", "0"), "--timelimit-max") or least
        tests.append(within((least, most), lambda job: job.view["time_limit"] or 0))
    if "state" in given:
        states = set(map(_state, given.listed("state")))
        period = (since, until) if "starttime" in given else None
        tests.append(lambda job: _was_in(job, states, period))
    return tests


def _state(word: str) -> str:
    if not (state := jobs.state_named(word)):
        raise Failure(f"sacct: fatal: unrecognized job state value '{word}'", bare=True)
    return state


def _was_in(job: Job, states: set[str], period: tuple[float, float] | None) -> bool:
    """At some time in the period, or without one now."""
    if period is None:
        return job.state in states
    since, until = period
    return (
        ("PENDING" in states and (job.started_at or job.ended_at or since) >= since)
        or ("RUNNING" in states and (job.started_at or until) < until)
        or (job.state in states - {*jobs.ACTIVE} and (job.ended_at or 0) < until)
    )
