"""`scontrol create`, `update` and `delete` of a reservation."""

from __future__ import annotations

import time

from headway.compat.slurm import values
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.control import settings
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.moments import moment
from headway.compat.slurm.requests import shapes
from headway.model import hostlist
from headway.model.errors import NotFound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed.views import ReservationView

_KEYS = [
    "starttime",
    "endtime",
    "duration",
    "nodes",
    "nodecnt",
    "nodecount",
    "users",
    "groups",
    "accounts",
    "flags",
    "features",
    "partitionname",
]
_YEAR = 365 * 86400  # what Slurm makes of a duration without end
_WITHOUT_EFFECT = ("SPEC_NODES", "STATIC_ALLOC", "PART_NODES", "NO_HOLD_JOBS_AFTER")


def create(connection: Connection, words: list[str]) -> None:
    given, known = settings.read(words, _KEYS, "reservation"), _all(connection)
    for keys, what in (
        (("starttime",), "A start time must be given."),
        (("endtime", "duration"), "An end time or duration must be given."),
        (("users", "groups", "accounts"), "Either Users/Groups and/or Accounts must be specified."),
        (("nodes", "nodecnt", "nodecount", "partitionname"), "Nodes or NodeCnt must be specified."),
    ):
        if given.keys().isdisjoint(keys):
            raise Failure(f"{what}  No reservation created.")
    asked: dict[str, Any] = {"users": [], "accounts": []} | _asked(connection, given, None)
    taken, stem = (
        {each["name"] for each in known},
        [*asked["accounts"], *asked["users"], ""][0].lstrip("@"),
    )
    free = (
        name for number in range(1, len(taken) + 2) if (name := f"{stem}_{number}") not in taken
    )
    if (name := given.get("name") or next(free)) in taken:
        raise Failure("Error creating the reservation: Duplicate reservation name", bare=True)
    connection.ask("reserve", name=name, **asked)
    print(f"Reservation created: {name}")


def update(connection: Connection, words: list[str]) -> None:
    given = settings.read(words, _KEYS, "reservation")
    view = find(connection, given.get("name", ""))
    asked = _asked(connection, given, view)
    asked.pop("force", None)
    connection.ask("change-reservation", reservation=view["id"], **asked)
    print("Reservation updated.")


def delete(connection: Connection, words: list[str]) -> None:
    view = find(connection, settings.read(words, (), "reservation").get("name", ""))
    for job in jobs.fetch(connection, {}):  # which to free it would cancel
        if job.shape["reservation"] == view["id"]:
            raise Failure(f"Requested reservation is in use, by job {job.label}")
    connection.ask("free", reservation=view["id"])


def _all(connection: Connection) -> list[ReservationView]:
    return connection.ask("reservations")["reservations"]


def find(connection: Connection, name: str) -> ReservationView:
    for each in _all(connection):
        if name and name in (each["name"], str(each["id"])):
            return each
    raise NotFound(f"There is no reservation {name[:60]!r}.", code="unknown-reservation")


def _asked(
    connection: Connection, given: dict[str, str], view: ReservationView | None
) -> dict[str, Any]:
    asked = _window(given, view) | _flags(given.get("flags", ""))
    users = view["users"] if view else []
    if given.keys() & {"users", "groups"}:
        own, groups = [u for u in users if u[:1] != "@"], [u[1:] for u in users if u[:1] == "@"]
        if not view and "-" in (given.get("users", "")[:1], given.get("groups", "")[:1]):
            raise Failure("A reservation cannot be for all but some. Name those who may use it.")
        own = settings.changed_list(own, given.get("users", "+"))
        groups = settings.changed_list(groups, given.get("groups", "+"))
        asked["users"] = [*map(values.user_name, own), *(f"@{each}" for each in groups)]
    if "accounts" in given:
        asked["accounts"] = settings.changed_list(
            view["accounts"] if view else [], given["accounts"]
        )
    if count := given.get("nodecnt") or given.get("nodecount"):
        asked["count"] = values.count(count, "NodeCnt")
    if (nodes := _nodes(connection, given, view)) is not None:
        asked["on"] = nodes
    return asked


def _window(given: dict[str, str], view: ReservationView | None) -> dict[str, Any]:
    now = time.time()
    asked: dict[str, Any] = {}
    start = view["starts_at"] if view else now
    if "starttime" in given:
        start = asked["starts_at"] = max(now, moment(given["starttime"], "StartTime", now))
    if "endtime" in given:
        asked["seconds"] = moment(given["endtime"], "EndTime", now) - start
    elif text := given.get("duration"):
        before = (view["ends_at"] or 0) - view["starts_at"] if view and text[0] in "+-" else 0
        sign = -1 if text[0] == "-" and text != "-1" else 1
        asked["seconds"] = before + sign * (
            values.time_limit(text.lstrip("+-"), "Duration") or _YEAR
        )
    if asked.get("seconds", 1) <= 0:
        raise Failure("Invalid time specified: the reservation would end before its start.")
    return asked


def _flags(text: str) -> dict[str, Any]:
    asked: dict[str, Any] = {}
    for flag in text.upper().lstrip("+-").split(",") if text else ():
        if flag in jobs.REPEATS:
            asked["repeats"] = 0 if text[0] == "-" else jobs.REPEATS[flag]
        elif flag in ("MAINT", "MAINTENANCE", "OVERLAP", "IGNORE_JOBS"):
            asked |= {"force" if flag == "IGNORE_JOBS" else "overlap": text[0] != "-"}
        elif flag in _WITHOUT_EFFECT:
            say(f"scontrol: warning: {flag} has no effect. A reservation keeps its nodes.")
        else:
            raise values.unsupported(
                f"The flag {flag[:40]}",
                "Known: MAINT, IGNORE_JOBS, OVERLAP, HOURLY, DAILY, WEEKLY.",
            )
    return asked


def _nodes(
    connection: Connection, given: dict[str, str], view: ReservationView | None
) -> list[str] | None:
    """Those among which it chooses, or None if nothing is said."""
    text = given.get("nodes", "")
    if text and text.upper() != "ALL":
        sign, named = text[0] * (text[0] in "+-"), hostlist.expand(text.lstrip("+-"))
        return settings.changed_list(view["nodes"] if view else [], sign + ",".join(named))
    if not (text or given.keys() & {"features", "partitionname"}):
        return None
    names = connection.ask("suits", require=shapes.requirements(given.get("features", "")))["nodes"]
    for each in connection.ask("partitions")["partitions"] if "partitionname" in given else ():
        if each["name"] == given["partitionname"]:
            return [name for name in names if name in each["nodes"]]
    if "partitionname" in given:
        raise NotFound(f"There is no partition {given['partitionname']}.", code="unknown-partition")
    return list(names)
