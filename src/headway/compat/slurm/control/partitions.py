"""`scontrol create`, `update` and `delete` of a partition."""

from __future__ import annotations

from headway.client import partitions
from headway.compat.slurm import values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.control import settings
from headway.compat.slurm.listings import jobs
from headway.compat.slurm.listings.jobs import PARTITION_STATES
from headway.model import hostlist
from headway.model.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from headway.client.wire import Connection

_ENDLESS = ("infinite", "unlimited", "none", "-1")


def _time(text: str) -> str | None:
    seconds = None if text.lower() in _ENDLESS else values.time_limit(text, "time")
    return f"{seconds}s" if seconds else None


def _count(text: str) -> int | None:
    return None if text.lower() in _ENDLESS else values.count(text, "a count", 0) or None


def _names(text: str, mark: str = "") -> list[str] | None:
    return (
        None if text.upper() in ("ALL", "") else [mark + each for each in text.split(",") if each]
    )


def _state(text: str) -> str:
    for own, word in PARTITION_STATES.items():
        if len(text) > 1 and word.startswith(text.upper()):
            return own
    known = ", ".join(PARTITION_STATES.values())
    raise Failure(f"Invalid input: State={text}. Acceptable State values are {known}", bare=True)


def _tier(text: str) -> int:
    return values.count(text, "PriorityTier", 0) - 1


# What is so in every partition. These keys are taken with that value, and refused with another.
_FIXED = {
    **dict.fromkeys(("disablerootjobs", "exclusiveuser", "lln", "oversubscribe"), "no"),
    **dict.fromkeys(("reqresv", "shared"), "no"),
    **dict.fromkeys(("maxcpuspernode", "maxmempercpu", "maxmempernode"), "unlimited"),
    **{"allocnodes": "all", "gracetime": "0", "preemptmode": "off", "priorityjobfactor": "1"},
}
# Each key of Slurm's, with that of headway.toml and its value there.
KEYS: dict[str, tuple[str, Callable[[str], object]]] = {
    "allowaccounts": ("accounts", _names),
    "allowgroups": ("submit", lambda text: _names(text, "@")),
    "allowqos": ("classes", _names),
    "default": ("default", lambda text: settings.is_yes("Default", text)),
    "defaulttime": ("default_time", _time),
    "defcpupergpu": ("default_cpus_per_gpu", _count),
    "defmempercpu": ("default_memory", lambda text: (size := _count(text)) and f"{size}M"),
    "denyaccounts": ("deny_accounts", _names),
    "hidden": ("hidden", lambda text: settings.is_yes("Hidden", text)),
    "maxnodes": ("max_nodes", _count),
    "maxtime": ("max_time", _time),
    "minnodes": ("min_nodes", _count),
    "priority": ("priority", _tier),
    "prioritytier": ("priority", _tier),
    "rootonly": ("submit", lambda text: ["root"] if settings.is_yes("RootOnly", text) else None),
    "state": ("state", _state),
}


def change(connection: Connection, words: list[str], create: bool) -> None:
    given = settings.read(words, ["nodes", *KEYS, *_FIXED], "partition")
    for key in given.keys() & _FIXED.keys():
        if (text := given.pop(key)).lower() != _FIXED[key]:
            raise values.unsupported(f"{key}={text[:40]}", f"It is always {_FIXED[key].upper()}.")
    if not (name := given.pop("name", "")):
        raise Failure("PartitionName must be given.", bare=True)
    nodes = given.pop("nodes", "" if create else None)
    table = {KEYS[key][0]: KEYS[key][1](text) for key, text in given.items()}
    if nodes is not None:
        table["nodes"] = None if nodes.upper() == "ALL" else _nodes(connection, name, nodes)
    try:
        partitions.change(connection, name, table, create)
    except Refused as error:
        if error.code == "already-exists":
            error.code = "unknown-partition"  # for which Slurm has the same words
        raise


def _nodes(connection: Connection, name: str, text: str) -> str:
    views = connection.ask("partitions")["partitions"]
    before = next((each["nodes"] for each in views if each["name"] == name), [])
    sign, named = text[:1] * (text[:1] in ("+", "-")), hostlist.expand(text.lstrip("+-"))
    known = {each["name"] for each in connection.ask("nodes")["nodes"]}
    for each in (each for each in named if each not in known):
        raise Refused(f"There is no node {each}.", code="unknown-node")
    return jobs.fold(settings.changed_list(before, sign + ",".join(named)))


def delete(connection: Connection, words: list[str]) -> None:
    try:
        partitions.delete(connection, settings.read(words, (), "partition").get("name", ""))
    except Refused as error:
        if error.code != "in-use":
            raise
        raise Failure(f"{error} Partition is in use") from None
