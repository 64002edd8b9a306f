"""The pages about the whole cluster: the overview, its nodes, its plan and its queues."""

import time
from typing import Annotated, Literal

from litestar import get
from litestar.params import FromQuery, PathParameter, QueryParameter

from headway.model.errors import Invalid
from headway.model.text import folded
from headway.web import gantt
from headway.web.calls import PAGE, Call, Offset
from headway.web.rendering import render

Part = Annotated[str, QueryParameter(max_length=256)]  # of a name

_LISTED = 8  # jobs in each of the overview's lists
_MAPPED = 24  # nodes in the overview and in the plan
_NODES = 96
_QUEUES = 100


@get("/", **PAGE)
def overview(request: Call, span: FromQuery[Literal["hour", "day", "week"]] = "hour") -> str:
    summary = request.user.ask("summary", span=span, listed=_LISTED)
    mapped = request.user.ask("occupancy", limit=_MAPPED)
    return render(request, "overview", summary=summary, mapped=mapped, span=span)


@get("/session", sync_to_thread=False, status_code=204)
def session() -> None:
    """By this a page that seldom updates learns that its token has been revoked."""


@get("/nodes", **PAGE)
def node_list(
    request: Call, name: Part = "", closed: FromQuery[bool] = False, offset: Offset = 0
) -> str:
    page = request.user.ask(
        "occupancy", containing=name, closed=closed, offset=offset, limit=_NODES
    )
    return render(request, "nodes", page=page, name=name, closed=closed, offset=offset, size=_NODES)


@get("/nodes/{node:str}", **PAGE)
def node_page(request: Call, node: Annotated[str, PathParameter(max_length=256)]) -> str:
    (view,) = request.user.ask("occupancy", names=[node])["nodes"]
    types = {each["name"]: each["type"] for each in request.user.ask("attributes")["attributes"]}
    return render(request, "node", node=view, types=types)


@get("/plan", **PAGE)
def plan(request: Call, span: FromQuery[str] = "", name: Part = "", offset: Offset = 0) -> str:
    if span and span not in gantt.SPANS:
        raise Invalid(f"The plan has no span {span[:40]!r}.", code="bad-request")
    visitor = request.user
    page = visitor.ask("occupancy", containing=name, offset=offset, limit=_MAPPED)
    names = [node["name"] for node in page["nodes"]]
    found = visitor.ask("plan", nodes=names)
    bookings = [each for each in found["bookings"] if not set(names).isdisjoint(each["nodes"])]
    reservations = visitor.ask("reservations")["reservations"]
    chart = gantt.Gantt(
        page["nodes"], bookings, reservations, time.time(), span or None, found["ends"]
    )
    values = {"total": page["total"], "name": name, "offset": offset, "size": _MAPPED}
    values |= {"bookings": bookings, "reservations": reservations, "spans": list(gantt.SPANS)}
    return render(request, "plan", chart=chart, **values)


@get("/queues", **PAGE)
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
    queues = [each for each in queues if folded(name) in folded(each["name"])]
    values |= {"total": len(queues), "offset": offset, "size": _QUEUES}
    return render(request, "queues", queues=queues[offset : offset + _QUEUES], **values)


ROUTES = [overview, session, node_list, node_page, plan, queue_tree]
