"""Projects, service classes, reports and the audit trail: their REST routes."""

from typing import Annotated

from litestar import get
from litestar.params import FromQuery, QueryParameter

from headway.client import accounting
from headway.protocol.accounting import Dimension, Interval
from headway.protocol.typed import accounting as views
from headway.web.calls import HOW, Call, Cursor

Moment = Annotated[float | None, QueryParameter(ge=0, le=2**35, description="Unix seconds.")]
Name = Annotated[str | None, QueryParameter(max_length=256)]


@get("/projects", summary="List the projects, with budgets", operation_id="list_projects", **HOW)
def list_projects(request: Call, mine: FromQuery[bool] = False) -> views.Projects:
    return request.user.ask("projects", user="" if mine else None)


@get("/classes", summary="List the service classes", operation_id="list_classes", **HOW)
def list_classes(request: Call) -> views.Classes:
    return request.user.ask("classes")


@get("/report", summary="Report use, waits and efficiency", operation_id="report", **HOW)
def report(
    request: Call,
    since: Moment = None,
    until: Moment = None,
    by: FromQuery[list[Dimension] | None] = None,
    period: FromQuery[Interval | None] = None,
    user: FromQuery[list[str] | None] = None,
    project: FromQuery[list[str] | None] = None,
    queue: FromQuery[list[str] | None] = None,
    wasteful: Annotated[int, QueryParameter(ge=0, le=1000)] = 0,
) -> views.Report:
    how = {"users": user, "projects": project, "queues": queue, "period": period}
    start = "30d" if since is None else since
    return accounting.report(request.user, start, until, by or "user", wasteful=wasteful, **how)


@get("/audit", summary="List who changed what, newest first", operation_id="audit", **HOW)
def audit(
    request: Call,
    since: Moment = None,
    until: Moment = None,
    user: Name = None,
    about: Name = None,
    cursor: Cursor = None,
) -> views.AuditPage:
    filters = {"since": since or 0, "until": until, "user": user, "about": about}
    return request.user.ask("audit", cursor=cursor, **filters)


ROUTES = [list_projects, list_classes, report, audit]
