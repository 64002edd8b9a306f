"""The page of a job, a task or an array."""

import time
from functools import lru_cache
from typing import Annotated, Any

from litestar import get
from litestar.params import FromPath, HeaderParameter

from headway.client.triage import failures
from headway.client.triage.filters import FAILED, LIVE
from headway.protocol.typed.failures import Failures
from headway.protocol.typed.views import JobView
from headway.web.access import Visitor
from headway.web.calls import PAGE, Attempt, Call, LogStream, Offset, Rank
from headway.web.pages import log_card
from headway.web.rendering import render

_ROWS = 50
_CELLS = 1000
_REGROUPING_SECONDS = 30


@get("/jobs/{job:str}", **PAGE)
def job_page(
    request: Call,
    job: FromPath[str],
    attempt: Attempt = None,
    rank: Rank = None,
    stream: LogStream = None,
    offset: Offset = 0,
    shown_log: Annotated[str, HeaderParameter(name="Headway-Log", max_length=256)] = "",
) -> str:
    visitor = request.user
    view = visitor.ask("show", job=job, raw=True)
    waits = view["reason"] or view["state"] == "suspended"
    values: dict[str, Any] = {
        "why": visitor.ask("why", job=job, latest=True) if waits else None,
        "is_own": view["user"] == visitor.user,
        "is_live": view["state"] in LIVE,
        "offset": offset,
    }
    if "tasks" in view:
        grid = visitor.ask("task-states", job=job, offset=offset, limit=_CELLS)
        failed = sum(view["tasks"].get(state, 0) for state in FAILED)
        values |= {"grid": grid, "failed": failed, "groups": _failures(visitor, view, failed)}
        return render(request, "array", job=view, size=_CELLS, **values)
    use = visitor.ask("use", job=job, attempt=attempt)
    latest = use if use["attempt"] == view["attempt"] else visitor.ask("use", job=job)
    values |= {"use": use, "average_cpus": latest["average_cpus"], "log": None}
    if values["is_own"] and view["attempt"]:
        values["log"] = log_card.of(visitor, job, attempt, rank, stream, shown_log)
    return render(request, "job", job=view, size=_ROWS, **values)


def _failures(visitor: Visitor, array: JobView, failed: int) -> list[Failures]:
    """Reading the tasks' logs at every update would cost their nodes too much."""
    if not failed:
        return []
    counts = tuple(array["tasks"].get(state, 0) for state in FAILED)
    age = array["ended_at"] or 0, time.monotonic() // _REGROUPING_SECONDS
    kept = _kept(visitor.user, array["id"], counts, age)
    if not kept:
        with visitor.connection() as connection:
            kept[:] = failures.grouped(connection, array)
    return kept


@lru_cache(maxsize=32)
def _kept(*key: object) -> list[Failures]:
    return []


ROUTES = [job_page]
