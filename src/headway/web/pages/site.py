"""The pages of the report, of projects and service classes, and of the audit trail."""

from typing import Annotated, Any, Literal

from litestar import get
from litestar.params import FromQuery, QueryParameter

from headway.client import accounting
from headway.protocol.accounting import Dimension
from headway.web.calls import PAGE, Call, Cursor, Offset
from headway.web.rendering import render

Part = Annotated[str, QueryParameter(max_length=256)]
Span = Literal["week", "month", "quarter", "year"]

_DAYS = {"week": 7, "month": 30, "quarter": 91, "year": 365}
_ROWS = 100
_ENTRIES = 50


@get("/report", **PAGE)
def report(
    request: Call,
    span: FromQuery[Span] = "month",
    by: FromQuery[Dimension] = "user",
    offset: Offset = 0,
) -> str:
    visitor = request.user
    found = accounting.report(visitor, f"{_DAYS[span]}d", None, by, wasteful=10, by_days=True)
    rows = sorted(found["rows"], key=lambda row: -row["cpu_hours"])
    projects = visitor.ask("projects", user=None if visitor.is_operator else "")["projects"]
    values: dict[str, Any] = {
        "span": span,
        "spans": _DAYS,
        "by": by,
        "offset": offset,
        "size": _ROWS,
    }
    values |= {"rows": rows[offset : offset + _ROWS], "projects": projects}
    return render(request, "report", report=found, **values)


@get("/projects", **PAGE)
def projects(request: Call, mine: FromQuery[bool] = False, offset: Offset = 0) -> str:
    found = request.user.ask("projects", user="" if mine else None)["projects"]
    values = {"total": len(found), "offset": offset, "size": _ROWS, "mine": mine}
    classes = request.user.ask("classes")["classes"]
    return render(
        request, "projects", projects=found[offset : offset + _ROWS], classes=classes, **values
    )


@get("/audit", **PAGE)
def audit(request: Call, user: Part = "", about: Part = "", cursor: Cursor = None) -> str:
    page = request.user.ask("audit", user=user or None, about=about, cursor=cursor, limit=_ENTRIES)
    return render(request, "audit", page=page, user=user, about=about, cursor=cursor)


ROUTES = [report, projects, audit]
