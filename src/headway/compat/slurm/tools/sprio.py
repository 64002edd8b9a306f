"""sprio: the priorities of waiting jobs, and what they are made of."""

from __future__ import annotations

from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured
from headway.compat.slurm import CLUSTER, USUAL_PRIORITY, command, values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import columns, jobs
from headway.compat.slurm.listings.queue_fields import constants

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.client.wire import Connection
    from headway.compat.slurm.listings.columns import Field
    from headway.compat.slurm.listings.jobs import Job

TABLE = Table(
    "sprio",
    "[OPTIONS]",
    [
        honoured("-o --format", "FORMAT", "Columns, as in '%i %Y %Q'."),
        honoured("-j --jobs", "IDS", "Only these jobs."),
        honoured("-l --long", "", "More columns."),
        honoured("-h --noheader", "", "No heading."),
        honoured("-n --norm", "", "As parts of the greatest possible."),
        honoured("-p --partition", "NAMES", "Only jobs in these partitions."),
        honoured("-S --sort", "LETTERS", "The order, as in -y,i."),
        honoured("-u --user", "NAMES", "Only jobs of these users."),
        honoured("-w --weights", "", "The weight of each factor."),
        command.verbose_option(),
        *command.common_options(),
        *command.federation_options("--federation", "--local", "--sibling"),
    ],
)
complain = command.complainer("sprio")

_LAYOUTS = {
    "": "%.15i %9r %.10Y %.10S %.10Q %.11N",
    "norm": "%.15i %9r %10y %10q",
    "long": "%.15i %9r %.8u %.10Y %.10S %.10A %.10B %.10F %.10J %.10P %.10Q %.11N %.20T",
}
# Shares and age order the queues and their jobs by rule, and add nothing to a number.
_NO_PART = (
    "A  AGE 0,a  AGE 0.0000000,B  ASSOC 0,b  ASSOC 0.0000000,F  FAIRSHARE 0,"
    "f  FAIRSHARE 0.0000000,J  JOBSIZE 0,j  JOBSIZE 0.0000000,P  PARTITION 0,"
    f"p  PARTITION 0.0000000,T  TRES ,t  TRES ,c  CLUSTER {CLUSTER}"
)


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv, {"SPRIO_FORMAT": "--format", "SLURM_CLUSTERS": "--clusters"})
    command.tell_options(TABLE, given)
    connection = connect("sprio")
    lifts = {each["name"]: each["priority"] for each in connection.ask("classes")["classes"]}
    layout = given.get("format") or _LAYOUTS[given.last_of("long", "norm") or ""]
    fields = _weights() if "weights" in given else _fields(lifts)
    chosen = columns.by_letters(layout, fields, "sprio: error: Invalid job format specification")
    if "weights" in given:
        columns.show(chosen, [None], "noheader" not in given)
        return
    rows = _waiting(connection, given)
    if not rows and given.last_of("jobs", "user"):
        print("Unable to find jobs matching user/id(s) specified")
        return
    keys = columns.sort_keys(fields)
    columns.sort(rows, given.get("sort", "i"), keys | {"y": keys["Y"], "i": jobs.in_order})
    columns.show(chosen, rows, "noheader" not in given)


def _waiting(connection: Connection, given: Given) -> list[Job]:
    ids = jobs.references(given.every("jobs") + given.operands)
    for each in (each for each in ids if not jobs.is_reference(each)):
        raise Failure(f"Invalid job id: {each}")
    users = list(map(values.user_name, given.listed("user")))
    found = jobs.fetch(
        connection, {"ids": ids, "users": users, "partitions": given.listed("partition")}
    )
    return [job for job in found if job.state == "PENDING" and job.eligible_at is not None]


def _fields(lifts: dict[str, int]) -> list[Field[Job]]:
    def lift(job: Job) -> int:
        return lifts.get(job.view["service_class"], 0)

    greatest = max([1, *lifts.values()])
    return [
        ("i", "", "JOBID", lambda job: job.id),
        ("r", "", "PARTITION", lambda job: job.view["partition"]),
        ("u", "", "USER", lambda job: job.view["user"]),
        ("o", "", "ACCOUNT", lambda job: job.account),
        ("n", "", "QOSNAME", lambda job: job.view["service_class"]),
        ("Y", "", "PRIORITY", lambda job: job.priority + lift(job)),
        ("y", "", "PRIORITY", lambda job: f"{(job.priority + lift(job)) / (2**32 - 1):.14f}"),
        ("S", "", "SITE", lambda job: USUAL_PRIORITY),
        ("Q", "", "QOS", lift),
        ("q", "", "QOS", lambda job: f"{lift(job) / greatest:.7f}"),
        ("N", "", "NICE", lambda job: -job.view["priority"]),
        *constants(_NO_PART),
    ]


def _weights() -> list[Field[Any]]:
    blank = "r  PARTITION ,u  USER ,o  ACCOUNT ,n  QOSNAME ,Y  PRIORITY ,y  PRIORITY ,N  NICE "
    return constants(f"i  JOBID Weights,S  SITE 1,Q  QOS 1,q  QOS 1,{blank},{_NO_PART}")
