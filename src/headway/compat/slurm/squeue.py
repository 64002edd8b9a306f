"""squeue: jobs that wait or run, and those that have just ended."""

from __future__ import annotations

import time

from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured
from headway.compat.slurm import CLUSTER, MIN_JOB_AGE, command, values
from headway.compat.slurm.command import NO_SUCH_JOB, Failure, listed
from headway.compat.slurm.listings import columns, jobs, queue_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.client.wire import Connection
    from headway.compat.slurm.listings.jobs import Job
    from headway.protocol.typed.drafts import Selector

TABLE = Table(
    "squeue",
    "[OPTIONS]",
    [
        honoured("-A --accounts --account", "NAMES", "Only jobs of these accounts."),
        honoured("-r --array", "", "One line for each task of an array."),
        honoured("-o --format", "FORMAT", "Columns, as in '%.8i %j %T'."),
        honoured("-O --Format", "FORMAT", "Columns, as in JobID:.8,Name,State."),
        honoured("-i --iterate", "SECONDS", "List again and again."),
        honoured("-j --jobs", "[IDS]", "Only these jobs."),
        honoured("-L --licenses", "NAMES", "Only jobs that ask for one of these."),
        honoured("-l --long", "", "More columns."),
        honoured("--me", "", "Only your jobs."),
        honoured("-n --name", "NAMES", "Only jobs with these names."),
        honoured("--noconvert", "", "Sizes in megabytes."),
        honoured("-w --nodes --nodelist", "HOSTS", "Only jobs on these nodes."),
        honoured("-h --noheader", "", "No heading."),
        honoured("-p --partitions --partition", "NAMES", "Only jobs in these partitions."),
        honoured("-q --qos", "NAMES", "Only jobs with these values of --qos."),
        honoured("-R --reservation", "NAME", "Only jobs in this reservation."),
        honoured("-S --sort", "LETTERS", "The order, as in P,t,-p."),
        honoured("--start", "", "Pending jobs, with their expected start."),
        honoured("-t --states", "STATES", "Only jobs in these states, or `all`."),
        honoured("-s --steps", "[IDS]", "Running steps in place of jobs."),
        honoured("-u --users --user", "NAMES", "Only jobs of these users."),
        *command.common_options(),
        honoured("-a --all", "", "Jobs in hidden partitions too, as is usual."),
        honoured("--hide", "", "Not those."),
        honoured("--array-unique", "", "Waiting tasks share a line, as is usual."),
        honoured("--expand-patterns", "", "File names are shown filled in, as they always are."),
        honoured("--notme", "", "Only the jobs of others."),
        honoured("--only-job-state", "", "Only ids and states."),
        honoured("-P --priority", "", "A line for each partition that a job waits in."),
        honoured("--running-over", "TIME", "Only jobs that have run for longer."),
        honoured("--running-under", "TIME", "Only jobs that have run for less."),
        command.verbose_option(),
        *command.json_options(),
        *command.federation_options("--federation", "--local", "--sibling"),
    ],
)
complain = command.complainer("squeue", "slurm_load_jobs error: ")

_VARIABLES = {
    "SLURM_CLUSTERS": "--clusters",
    "SQUEUE_ACCOUNT": "--account",
    "SQUEUE_ARRAY": "--array",
    "SQUEUE_ALL": "--all",
    "SQUEUE_PRIORITY": "--priority",
    "SQUEUE_LICENSES": "--licenses",
    "SQUEUE_NAMES": "--name",
    "SQUEUE_PARTITION": "--partition",
    "SQUEUE_QOS": "--qos",
    "SQUEUE_SORT": "--sort",
    "SQUEUE_STATES": "--states",
    "SQUEUE_USERS": "--user",
    "SQUEUE_FORMAT2": "--Format",
    "SQUEUE_FORMAT": "--format",
}
_LAYOUTS = {
    "": "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
    "long": "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
    "start": "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R",
    "only-job-state": "%.18i %.2t",
    "steps": "%.15i %.8j %.9P %.8u %.9M %N",
}
_ACTIVE = (*jobs.ACTIVE, "STOPPED", "SPECIAL_EXIT")
_RARE = ("notme", "running-over", "running-under", "priority", "hide")


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv, _VARIABLES)
    if given.operands and not given.last_of("jobs", "steps"):
        raise Failure(f"Unrecognized option: {given.operands[0]}")
    others = "format jobs licenses names=name nodes=nodelist partitions=partition reservation "
    command.tell_settings(given, "all array priority", others + "sort states steps users=user")
    values.number(given, "iterate")  # a mistake should show before the first listing
    connection = connect("squeue")
    columns.repeat(given, lambda: _show(connection, given))


def _show(connection: Connection, given: Given) -> None:
    of_steps = "steps" in given
    named = jobs.references(given.operands + given.every("jobs") + given.every("steps"), True)
    rows: list[Any] = _jobs(connection, given, named)
    fields: list[Any] = queue_fields.of_jobs("noconvert" not in given)
    if of_steps:
        fields = queue_fields.OF_STEPS
        rows = [step for job in rows for step in _steps(job, named)]
    if len(rows) > 1:
        order = "P,i" if of_steps else "S" if "start" in given else "P,t,-p"
        keys = columns.sort_keys(fields)
        if not of_steps:
            rows.sort(key=jobs.in_order)
            keys |= {"i": jobs.in_order, "m": lambda job: job.memory[0], "p": keys["Q"]}
        columns.sort(rows, given.get("sort", order), keys)
    if given.last_of("json", "yaml"):
        from headway.compat.slurm.listings import documents

        found = (documents.of_running_step(r) if of_steps else documents.of_job(r) for r in rows)
        documents.show(given, "squeue", "steps" if of_steps else "jobs", found)
        return
    heading = "noheader" not in given
    if heading and given.last_of("long", "iterate"):
        print(time.ctime())
    if heading and "clusters" in given:
        print(f"CLUSTER: {CLUSTER}")
    complaint = f"squeue: error: Invalid job{' step' * of_steps} format specification"
    if (choice := given.last_of("format", "Format", "long")) == "Format":
        chosen = columns.by_names(given["Format"], fields, complaint)
    else:
        usual = next(
            (key for key in ("steps", "only-job-state", "start", "long") if key in given), ""
        )
        layout = given["format"] if choice == "format" else _LAYOUTS[usual]
        chosen = columns.by_letters(layout, fields, complaint)
    columns.show(chosen, rows, heading)


def _jobs(connection: Connection, given: Given, named: list[str]) -> list[Job]:
    ids = [each.partition(".")[0] for each in named]
    if bad := next((each for each in ids if not jobs.is_reference(each)), None):
        raise Failure(f"Invalid job id: {bad}")
    states = _states(given)
    select: Selector = {
        "ids": ids,
        "users": [] if "me" in given else list(map(values.user_name, listed(given, "user"))),
        "mine": "me" in given,
        "names": listed(given, "name"),
        "partitions": listed(given, "partition"),
    }
    if states <= {
        "RUNNING",
        "COMPLETING",
        "STOPPED",
    }:  # so that a long backlog is not fetched in vain
        select["states"] = ["running"]
    if "nodelist" in given:
        from headway.model import hostlist

        select["nodes"] = hostlist.expand(given["nodelist"])
    since = time.time() - MIN_JOB_AGE
    how = {"detail": "steps" in given, "ended_since": None if states <= {*_ACTIVE} else since}
    found = jobs.fetch(connection, select, "array" in given, **how)
    recent = [job for job in found if (job.ended_at or since) >= since]
    # Scripts wait for this error, so a job that ended long ago gets it although history has it.
    is_one = len(ids) == 1 and "steps" not in given
    if is_one and not recent and not _is_recent(connection, ids[0].partition("+")[0], since):
        raise Failure(f"slurm_load_jobs error: {NO_SUCH_JOB}", bare=True)
    if not recent:
        _check_names(connection, select)
    parts = jobs.with_components(recent, ids)
    shown = (job for job in parts if job.state in states or job.shown_state in states)
    rows = [job for job in shown if not _is_gap(job) and _suits(given, job)]
    return _narrowed(connection, given, rows) if given.last_of(*_RARE) else rows


def _check_names(connection: Connection, select: Selector) -> None:
    """Only once nothing was found, as this host need not know every user."""
    for user in values.unknown_users(select["users"]):
        command.say(f"squeue: error: Invalid user: {user}")
    if named := select.get("nodes"):
        known = {each["name"] for each in connection.ask("nodes")["nodes"]}
        for name in (name for name in named if name not in known):
            raise Failure(f"Invalid node name {name}")


def _narrowed(connection: Connection, given: Given, rows: list[Job]) -> list[Job]:
    if "notme" in given:
        rows = [job for job in rows if job.view["user"] != values.own_name()]
    for key, sign in (("running-over", 1), ("running-under", -1)):
        if key in given:
            bound = values.time_limit(given[key], f"--{key}") or 0
            rows = [j for j in rows if j.state == "RUNNING" and sign * (j.elapsed - bound) >= 0]
    if "priority" in given:
        rows = [
            jobs.Job(connection, job.view | {"partition": name}, job.tasks)
            if "," in job.view["partition"]
            else job
            for job in rows
            for name in job.view["partition"].split(",")
        ]
    if given.last_of("all", "hide") == "hide":
        hidden = [
            each["name"] for each in connection.ask("partitions")["partitions"] if each["hidden"]
        ]
        rows = [job for job in rows if job.view["partition"] not in hidden]
    return rows


def _is_gap(job: Job) -> bool:
    """Tasks that are cancelled out of the middle of an array leave no line; its remainder does."""
    if job.state != "CANCELLED" or not (array := job.view.get("array")):
        return False
    from headway.model.indices import parse

    return (
        bool(array["waiting"])
        or parse(array["dropped"])[0][-1][1] < parse(array["indices"])[0][-1][1]
    )


def _is_recent(connection: Connection, reference: str, since: float) -> bool:
    views = connection.ask("jobs", select={"ids": [reference.partition("_")[0]]})["jobs"]
    return any((view["ended_at"] or since) >= since for view in views)


def _states(given: Given) -> set[str]:
    words = listed(given, "states") or (["PD"] if "start" in given else _ACTIVE)
    if "all" in map(str.lower, words):
        return set(jobs.CODES)
    states = set()
    for word in words:
        if not (state := jobs.state_named(word)):
            known = ",".join(jobs.CODES)
            raise Failure(f"Invalid job state specified: {word}. Valid job states include: {known}")
        states.add(state)
    return states


def _suits(given: Given, job: Job) -> bool:
    if "account" in given and not values.names_account(listed(given, "account"), job.account):
        return False
    licenses = [each.partition(":")[0] for each in job.labels.get("licenses", "").split(",")]
    return all(
        key not in given or not {*listed(given, key)}.isdisjoint(own)
        for key, own in (
            ("qos", (job.qos,)),
            ("reservation", (job.labels.get("reservation"),)),
            ("licenses", licenses),
        )
    )


def _steps(job: Job, named: list[str]) -> list[jobs.Step]:
    owners = (job.label, str(job.id))
    numbers = [n for owner, _, n in (each.partition(".") for each in named) if owner in owners]
    running = (step for step in job.steps() if step.state == "RUNNING")
    return [step for step in running if not all(numbers) or not numbers or step.number in numbers]
