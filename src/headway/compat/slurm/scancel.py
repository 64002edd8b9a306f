"""scancel: end jobs and steps, or send them a signal."""

from __future__ import annotations

import signal
import sys

from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured, refused, warned
from headway.compat.slurm import command, values
from headway.compat.slurm.command import Failure, listed, say
from headway.compat.slurm.listings import jobs
from headway.model.errors import Refused
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.client.wire import Connection
    from headway.protocol.typed.drafts import Selector

TABLE = Table(
    "scancel",
    "[OPTIONS] [job_id[_array_id][.step_id]]...",
    [
        honoured("-A --account", "NAME", "Only jobs of this account."),
        honoured("-b --batch", "", "Signal the batch shell alone."),
        honoured("-f --full", "", "Signal every process of the job."),
        honoured("-i --interactive", "", "Ask about each job."),
        honoured("--me", "", "Only your jobs."),
        honoured("-n --jobname --name", "NAME", "Only jobs with this name."),
        honoured("-w --nodelist", "HOSTS", "Only jobs on these nodes."),
        honoured("-p --partition", "NAME", "Only jobs in this partition."),
        honoured("-q --qos", "NAME", "Only jobs with this value of --qos."),
        honoured("-Q --quiet", "", "Say nothing of jobs that have ended."),
        honoured("-R --reservation", "NAME", "Only jobs in this reservation."),
        honoured("-s --signal", "SIGNAL", "Send this to the steps, and leave the job."),
        honoured("-t --state", "STATE", "Only PENDING or RUNNING jobs."),
        honoured("-u --user", "NAME", "Only jobs of this user."),
        honoured("-v --verbose", "", "Name each job, and those that have ended."),
        honoured("--wckey", "KEY", "Only jobs with this key."),
        *command.common_options(),
        honoured("--ctld", "", "Through the controller, as all requests go."),
        honoured("--admin-comment", "TEXT", "The reason that is recorded."),
        warned("-H --hurry", "", "There are no burst buffers."),
        warned("-c --cron", "", "There is no scrontab."),
        refused("--sibling", "NAME", "There is one cluster, so it would cancel the job itself."),
    ],
)
complain = command.complainer("scancel")

_IN_VARIABLES = "account batch full interactive name partition qos state user verbose wckey"
_VARIABLES = {f"SCANCEL_{key.upper()}": f"--{key}" for key in _IN_VARIABLES.split()}
_BY_LABEL = ("qos", "reservation", "wckey")
_LISTS = {"user": "users", "partition": "partitions", "state": "states", "nodelist": "nodes"}
_FILTERS = ("account", *_BY_LABEL, *_LISTS, "me", "name")
_GONE = ("unknown-job", "already-ended", "unknown-step")
_KILL = 9


def main(argv: list[str]) -> int:
    given = command.parse(TABLE, argv, _VARIABLES)
    named = _references(given.operands)
    if not named and not given.last_of(*_FILTERS):
        raise Failure("No job identification provided")
    number = values.signal_number(given["signal"]) if "signal" in given else None
    if "signal" in given and not number:
        raise Failure(f"Unknown job signal: {given['signal']}", bare=True)
    connection, errors = connect("scancel"), []
    for reference in (each for each in named if "." in each or "+" in each):
        if _is_chosen(connection, given, reference):
            act = _act_on_step if "." in reference else _act_on_component
            errors += act(connection, given, reference, number)
    whole = [each for each in named if "." not in each and "+" not in each]
    if (whole or not named) and (select := _select(connection, given, whole)):
        errors += _act(connection, given, select, number)
    return _report(given, errors, number in (None, _KILL))


def _references(operands: list[str]) -> list[str]:
    found = jobs.references(operands, components=True)
    for each in found:
        job, has_step, step = each.partition(".")
        if not jobs.is_reference(job if "+" in job else job.removesuffix("_*")) or (
            has_step and not (values.is_number(step) or step == "batch")
        ):
            raise Failure(f"Invalid job id {each}")
    return [each.replace("_*", "") for each in found]


def _selector(given: Given, ids: list[str]) -> tuple[Selector, list[str | None]]:
    """The filters that the controller knows, and the states by Slurm's names."""
    states = [jobs.state_named(each) for each in listed(given, "state")]
    if not {*states} <= {"PENDING", "RUNNING", "SUSPENDED"}:
        hint = "Valid job states are PENDING, RUNNING, and SUSPENDED"
        raise Failure(f"Invalid job state specified: {given['state']}. {hint}", bare=True)
    select: Selector = {
        "ids": ids,
        "users": [] if "me" in given else list(map(values.user_name, listed(given, "user"))),
        "mine": "me" in given,
        "names": [given["name"]] if "name" in given else [],
        "partitions": listed(given, "partition"),
        "states": [each.lower() for each in states if each],
    }
    if "nodelist" in given:
        from headway.compat.slurm.requests.shapes import hosts

        select["nodes"] = hosts(given["nodelist"])
    # An empty value, as from an unset shell variable, must not choose every job.
    for key, field in _LISTS.items():
        if key in given and not select.get(field) and not (key == "user" and "me" in given):
            raise Failure(f"--{key} is empty.")
    return select, states


def _select(connection: Connection, given: Given, ids: list[str]) -> Selector | None:
    """None if nothing is chosen."""
    select, states = _selector(given, ids)
    if not given.last_of("account", *_BY_LABEL, "interactive"):
        return select
    found = [job for job in jobs.fetch(connection, select) if _suits(given, job, states)]
    chosen = [f"{job.id}_[{job.tasks}]" if job.tasks else job.label for job in found]
    return {"ids": chosen} if chosen else None


def _is_chosen(connection: Connection, given: Given, reference: str) -> bool:
    """Whether the filters, and the user if asked, choose the job of a step or a component."""
    if not given.last_of(*_FILTERS, "interactive"):
        return True
    owner = reference.partition(".")[0].partition("+")[0]
    select, states = _selector(given, [owner])
    return any(_suits(given, job, states, reference) for job in jobs.fetch(connection, select))


def _suits(given: Given, job: jobs.Job, states: list[str | None], part: str = "") -> bool:
    own = {**job.labels, "qos": job.qos}
    if job.state not in (states or jobs.ACTIVE):
        return False
    if "account" in given and not values.names_account([given["account"]], job.account):
        return False
    if any(key in given and own.get(key) != given[key] for key in _BY_LABEL):
        return False
    if "interactive" not in given:
        return True
    verb, view = "Signal" if "signal" in given else "Cancel", job.view
    named = f"{'step' if '.' in part else 'job'}_id={part or job.label}"
    about = printable(f"{named} name={view['name']} partition={view['partition']}")
    print(f"{verb} {about} [y/n]? ", end="", flush=True)
    return sys.stdin.readline().strip().lower().startswith("y")


def _act(
    connection: Connection, given: Given, select: Selector, number: int | None
) -> list[dict[str, str]]:
    target = {"batch": "main", "full": "all"}.get(given.last_of("batch", "full") or "", "steps")
    kind = {"main": "batch job", "all": "full job"}.get(target, "job")
    if number in (signal.SIGSTOP, signal.SIGCONT) and target == "steps":
        target = "all"
    if number is None or (number == _KILL and target != "main"):
        reply = connection.ask(
            "cancel", select=select, grace=0 if number else None, reason=given.get("admin-comment")
        )
    else:
        reply = connection.ask("signal", select=select, signal=number, target=target)
    for job in reply["jobs"] if "verbose" in given else ():
        what = f"Signal {number} to" if number else "Terminating"
        say(f"scancel: {what} {kind if number else 'job'} {job['id']}")
    errors: list[dict[str, str]] = reply["errors"]
    return errors


def _act_on_component(
    connection: Connection, given: Given, reference: str, number: int | None
) -> list[dict[str, str]]:
    """The first has the script, and so stands for the whole job. Another is given back."""
    owner, _, place = reference.partition("+")
    parts = list(jobs.with_components(jobs.fetch(connection, {"ids": [owner]})))
    if int(place) >= len(parts):
        return [{"id": reference, "code": "unknown-job", "message": ""}]
    if len(parts) > 1 and (parts[0].state == "PENDING" or (int(place) and number)):
        fact = "Operation not permitted on individual component of heterogeneous job"
        raise Failure(f"Kill job error on job id {reference}: {fact}", 60)
    if not int(place):
        return _act(connection, given, {"ids": [owner]}, number)
    kept = [node for each in parts if each.label != reference for node in each.view["nodes"]]
    reply = connection.ask("update", select={"ids": [owner]}, changes={"include": kept})
    return [each | {"id": reference} for each in reply["errors"]]


def _act_on_step(
    connection: Connection, given: Given, reference: str, number: int | None
) -> list[dict[str, str]]:
    job, step = reference.partition(".")[0].partition("+")[0], reference.partition(".")[2]
    if step == "batch":
        return _act(connection, given.over(Given([("batch", "")])), {"ids": [job]}, number)
    if "verbose" in given:
        say(f"scancel: {f'Signal {number} to' if number else 'Terminating'} step {reference}")
    try:
        if number is None:
            connection.ask("stop-step", job=job, step=int(step) + 1, grace=0)
            return []
        reply = connection.ask("signal", select={"ids": [job]}, signal=number, step=int(step) + 1)
    except Refused as error:
        return [{"id": reference, "code": error.code, "message": error.message}]
    return [each | {"id": reference} for each in reply["errors"]]


def _report(given: Given, errors: list[dict[str, str]], cancelling: bool) -> int:
    """To cancel what is gone is no failure."""
    status = 0
    for error in errors:
        is_step, gone = "." in error["id"], error["code"] in _GONE
        excused = gone and ((cancelling and not is_step) or "quiet" in given)
        if "verbose" in given and cancelling and not is_step:
            say(f"scancel: Terminating job {error['id']}")
        if not excused or "verbose" in given:
            words = command.words_for(error["code"], error["message"])
            if error["code"] == "already-ended":
                words = "Job/step already completing or completed"
            what = "job step id" if is_step else "job id"
            say(f"scancel: error: Kill job error on {what} {error['id']}: {words}")
        status |= not excused
    return status
