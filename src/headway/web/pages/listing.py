"""Lists of jobs and of an array's tasks, and the search in the header."""

import re
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from litestar import get
from litestar.params import FromQuery, QueryParameter
from litestar.response import Redirect

from headway.client.triage.filters import FAILED, LIVE, STATES
from headway.model.errors import Invalid, NotFound
from headway.protocol.monitoring import Order
from headway.web.calls import PAGE, Call, Cursor, Offset, Text
from headway.web.rendering import render

_ROWS = 50
_GROUPS: dict[str, tuple[str, ...]] = {
    "active": LIVE,
    **{state: (state,) for state in ("running", "pending", "suspended", "completed")},
    "failed": FAILED,
    "cancelled": ("cancelled",),
    "all": (),
}
_LATEST_FIRST = ("id", "time", "ended")


@get("/search", sync_to_thread=True)
def search(request: Call, q: Text = "") -> Redirect:
    """An id or a node's name leads to its page, which offers the search for names too."""
    text = q.strip()
    with suppress(NotFound, Invalid):
        if re.fullmatch(r"[0-9]+(_[0-9]+)?", text):
            request.user.ask("show", job=text)
            return Redirect(f"/jobs/{text}?{urlencode({'q': text})}")
        request.user.ask("nodes", names=[text])
        return Redirect(f"/nodes/{quote(text, safe='')}?{urlencode({'q': text})}")
    return Redirect(f"/jobs?{urlencode({'name': text, 'state': 'all'})}")


@get("/jobs", **PAGE)
def job_list(
    request: Call,
    shown: Annotated[str, QueryParameter(name="state")] = "",
    name: Text = "",
    user: Text = "",
    queue: Text = "",
    partition: Text = "",
    array: Annotated[str, QueryParameter(pattern="^[0-9]{0,18}$")] = "",
    sort: FromQuery[Order] = "id",
    reverse: FromQuery[bool] = False,
    offset: Offset = 0,
    up_to: Cursor = None,
) -> str:
    if array:
        return _task_list(request, array, shown or "all", offset)
    shown = shown or ("all" if name else "active")
    if shown not in _GROUPS:
        raise _no_such_state(shown)
    filters = {"user": user, "queue": queue, "partition": partition}
    select = {f"{key}s": [value] for key, value in filters.items() if value}
    falling = (sort in _LATEST_FIRST) != reverse
    how: dict[str, Any] = {"order": sort, "falling": falling, "offset": offset, "limit": _ROWS}
    how |= {"up_to": up_to if offset else None, "states": _GROUPS[shown]}
    page = request.user.ask("find", containing=name, **select, **how)
    values: dict[str, Any] = {
        "states": _GROUPS,
        "shown": shown,
        "filters": {"name": name, **filters},
    }
    values |= {"order": {"by": sort, "falling": falling, "reverse": reverse}}
    return render(request, "jobs", page=page, offset=offset, size=_ROWS, **values)


def _task_list(request: Call, array: str, shown: str, offset: int) -> str:
    """Here a state stands for itself alone, as it does in the array's counts."""
    if shown not in (*STATES, "all"):
        raise _no_such_state(shown)
    states = [] if shown == "all" else [shown]
    page = request.user.ask("tasks", job=array, states=states, offset=offset, limit=_ROWS)
    view = request.user.ask("show", job=array)
    values = {"shown": shown, "states": dict.fromkeys(["all", *view["tasks"], shown])}
    return render(request, "tasks", job=view, page=page, offset=offset, size=_ROWS, **values)


def _no_such_state(name: str) -> Invalid:
    return Invalid(f"Jobs cannot be listed as {name[:40]!r}.", code="bad-request")


ROUTES = [search, job_list]
