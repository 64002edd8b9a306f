"""The dashboard's pages. Each is whole HTML, which the browser fetches again to stay live."""

import time
from typing import Annotated, Any, Literal

from litestar import get
from litestar.params import FromPath, FromQuery, PathParameter, QueryParameter
from markupsafe import Markup

from headway.client import logs
from headway.model.errors import HeadwayError, Invalid, NotFound
from headway.model.jobs import LIVE, State
from headway.protocol.typed.views import JobView, LogFile
from headway.web import gantt, jobs
from headway.web.access import Visitor
from headway.web.calls import Call, Cursor
from headway.web.rendering import render

Offset = Annotated[int, QueryParameter(ge=0, le=2**31)]
Part = Annotated[str, QueryParameter(max_length=256)]  # of a name

_LISTED = 8  # jobs in each of the overview's lists
_MAPPED = 24  # nodes in the overview and in the plan
_NODES = 96
_ROWS = 50
_QUEUES = 100
_LOG_BYTES = 64 * 1024
_STATES = {
    "active": [State.PENDING, State.RUNNING, State.SUSPENDED],
    "running": [State.RUNNING, State.SUSPENDED],
    "pending": [State.PENDING],
    "completed": [State.COMPLETED],
    "failed": [State.FAILED, State.TIMEOUT, State.OUT_OF_MEMORY, State.NODE_FAILED],
    "cancelled": [State.CANCELLED],
    "all": [],
}
_PAGE: dict[str, Any] = {"sync_to_thread": True, "media_type": "text/html"}


@get("/", **_PAGE)
def overview(request: Call, span: FromQuery[Literal["hour", "day", "week"]] = "hour") -> str:
    summary = request.user.ask("summary", span=span, listed=_LISTED)
    mapped = request.user.ask("occupancy", limit=_MAPPED)
    return render(request, "overview", summary=summary, mapped=mapped, span=span)


@get("/jobs", **_PAGE)
def job_list(
    request: Call,
    shown: Annotated[str, QueryParameter(name="state")] = "",
    user: FromQuery[str] = "",
    name: FromQuery[str] = "",
    queue: FromQuery[str] = "",
    partition: FromQuery[str] = "",
    array: Annotated[str, QueryParameter(pattern="^[0-9]{0,18}$")] = "",
    cursor: Cursor = None,
) -> str:
    shown = shown or ("all" if array else "active")
    if shown not in _STATES:
        raise Invalid(f"Jobs cannot be listed as {shown[:40]!r}.", code="bad-request")
    filters = {"user": user, "name": name, "queue": queue, "partition": partition}
    select: Any = {f"{key}s": [value] for key, value in filters.items() if value}
    select |= {"states": _STATES[shown], "ids": [array] if array else []}
    since = None if _STATES[shown] and LIVE.issuperset(_STATES[shown]) else 0
    how = {"ended_since": since, "tasks": bool(array), "newest_first": True}
    page = jobs.page(request.user, select, cursor, _ROWS, **how)
    values = {"states": _STATES, "shown": shown, "filters": filters, "array": array}
    return render(request, "jobs", page=page, cursor=cursor, **values)


@get("/jobs/{job:str}", **_PAGE)
def job_page(request: Call, job: FromPath[str], log: Offset = 0, offset: Offset = 0) -> str:
    visitor = request.user
    view = visitor.ask("show", job=job, raw=True)
    why = visitor.ask("why", job=job) if view["reason"] else None
    is_own = view["user"] == visitor.user
    log = log if log < len(view["logs"]) else 0
    text = _tail(visitor, view["id"], view["logs"][log]) if is_own and view["logs"] else None
    tasks = _latest_tasks(visitor, view) if "tasks" in view else []
    values = {"log": log, "tail": text, "tasks": tasks, "offset": offset, "size": _ROWS}
    return render(request, "job", job=view, why=why, is_own=is_own, **values)


def _tail(visitor: Visitor, job_id: int, log: LogFile) -> dict[str, Any]:
    try:
        with visitor.connection() as connection:
            size = len(text := logs.tail(connection, job_id, log, _LOG_BYTES))
    except HeadwayError as error:
        problem = "The file is not there." if isinstance(error, NotFound) else str(error)
        return {"problem": problem, "size": 0}
    return {"problem": "", "size": size, "is_cut": size > _LOG_BYTES, "html": Markup.escape(text)}


def _latest_tasks(visitor: Visitor, array: JobView) -> list[JobView]:
    select = {"ids": [str(array["id"])]}
    found = visitor.ask("jobs", select=select, tasks=True, newest_first=True, limit=_LISTED)
    return [each for each in found["jobs"] if each["id"] != array["id"]]


@get("/nodes", **_PAGE)
def node_list(
    request: Call, name: Part = "", closed: FromQuery[bool] = False, offset: Offset = 0
) -> str:
    page = request.user.ask(
        "occupancy", containing=name, closed=closed, offset=offset, limit=_NODES
    )
    return render(request, "nodes", page=page, name=name, closed=closed, offset=offset, size=_NODES)


@get("/nodes/{node:str}", **_PAGE)
def node_page(request: Call, node: Annotated[str, PathParameter(max_length=256)]) -> str:
    (view,) = request.user.ask("occupancy", names=[node])["nodes"]
    types = {each["name"]: each["type"] for each in request.user.ask("attributes")["attributes"]}
    return render(request, "node", node=view, types=types)


@get("/plan", **_PAGE)
def plan(request: Call, span: FromQuery[str] = "", name: Part = "", offset: Offset = 0) -> str:
    if span and span not in gantt.SPANS:
        raise Invalid(f"The plan has no span {span[:40]!r}.", code="bad-request")
    visitor = request.user
    page = visitor.ask("occupancy", containing=name, offset=offset, limit=_MAPPED)
    bookings = _bookings(visitor, {node["name"] for node in page["nodes"]})
    reservations = visitor.ask("reservations")["reservations"]
    chart = gantt.Gantt(page["nodes"], bookings, reservations, time.time(), span or None)
    values = {"total": page["total"], "name": name, "offset": offset, "size": _MAPPED}
    values |= {"bookings": bookings, "reservations": reservations, "spans": gantt.SPANS}
    return render(request, "plan", chart=chart, **values)


def _bookings(visitor: Visitor, nodes: set[str]) -> list[dict[str, Any]]:
    """Those on these nodes, soonest first, each with its job's label, name and user."""
    found = [each for each in visitor.ask("plan")["bookings"] if nodes.intersection(each["nodes"])]
    found.sort(key=lambda each: each["start"])
    ids = list(dict.fromkeys(str(each["job"]) for each in found))[:200]
    listed = visitor.ask("jobs", select={"ids": ids})["jobs"] if ids else []
    known = {job["id"]: {key: job[key] for key in ("label", "name", "user")} for job in listed}
    # An array's task answers to its own id too, so a job that is not named here still has a link.
    return [
        each | known.get(each["job"], {"label": str(each["job"]), "name": "", "user": ""})
        for each in found
    ]


@get("/queues", **_PAGE)
def queue_tree(
    request: Call, resource: FromQuery[str] = "cpus", name: Part = "", offset: Offset = 0
) -> str:
    queues = request.user.ask("queues")["queues"]
    resources = dict.fromkeys(["cpus", *(key for each in queues for key in each["demand"])])
    amounts = (q[key].get(resource, 0) for q in queues for key in ("usage", "fair_share"))
    values: dict[str, object] = {
        "resources": resources,
        "resource": resource,
        "most": max(amounts, default=0),
    }
    values |= {"parents": {each["parent"] for each in queues}, "name": name}
    queues = [each for each in queues if name in each["name"]]
    values |= {"total": len(queues), "offset": offset, "size": _QUEUES}
    return render(request, "queues", queues=queues[offset : offset + _QUEUES], **values)


ROUTES = [overview, job_list, job_page, node_list, node_page, plan, queue_tree]
