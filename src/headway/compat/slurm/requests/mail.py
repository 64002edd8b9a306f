"""--mail-type and --mail-user, as the addresses and events of a native job."""

from __future__ import annotations

from headway.compat.options import Given
from headway.compat.slurm import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed import drafts

EVENTS = {
    "BEGIN": "start",
    "END": "end",
    "FAIL": "fail",
    "REQUEUE": "requeue",
    "TIME_LIMIT": "time",
    "TIME_LIMIT_90": "time-90",
    "TIME_LIMIT_80": "time-80",
    "TIME_LIMIT_50": "time-50",
    "ARRAY_TASKS": "tasks",
}
_OTHERS = {"ALL": "start end fail requeue", "INVALID_DEPEND": "fail", "STAGE_OUT": "", "NONE": ""}


def of(given: Given) -> drafts.Program:
    events: list[str] = []
    for word in map(str.upper, given.listed("mail-type")):
        if word not in EVENTS and word not in _OTHERS:
            known = ", ".join([*EVENTS, *_OTHERS])
            raise values.invalid("--mail-type", word, f"Write some of {known}.")
        events = [] if word == "NONE" else events + (EVENTS | _OTHERS)[word].split()
    if not set(events) - {"tasks"}:
        return {}
    addresses = given.get("mail-user").replace(",", " ").split() or [""]
    return {"notify_to": [f"mailto:{each}" for each in addresses], "notify_on": sorted(set(events))}
