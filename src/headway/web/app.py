"""The application: its routes behind one guard, and what each kind of error becomes."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from litestar import Litestar, Request, Response, Router
from litestar.datastructures import State
from litestar.exceptions import HTTPException
from litestar.static_files import create_static_files_router

from headway.model import limits
from headway.model.errors import Forbidden, HeadwayError, Invalid, NotFound, Refused, Unreachable
from headway.protocol.home import Home
from headway.web import access, api, metrics, rendering
from headway.web.pages import cluster, job, listing, site, submitting

log = logging.getLogger(__name__)

_STATUSES = {Invalid: 400, Forbidden: 403, NotFound: 404, Refused: 409, Unreachable: 503}
_BODY_BYTES = 2 * limits.SCRIPT_BYTES  # room for the largest script, with its escapes


def make_app(home: Home, is_closing: Callable[[], bool]) -> Litestar:
    routes: list[Any] = [
        api.router(),
        *(route for pages in (cluster, job, listing, site, submitting) for route in pages.ROUTES),
        metrics.metrics,
    ]
    return Litestar(
        [
            Router("/", route_handlers=routes, guards=[access.identify]),
            create_static_files_router("/static", [Path(__file__).with_name("static")]),
        ],
        state=State({"home": home, "is_closing": is_closing}),
        exception_handlers={Exception: _on_error},
        request_max_body_size=_BODY_BYTES,
        logging_config=None,
        openapi_config=None,  # or Litestar adds pages that need no token and load from outside
    )


def _on_error(request: Request[Any, Any, Any], raised: Exception) -> Response[Any]:
    status, error = _classify(raised)
    headers = dict(getattr(raised, "headers", None) or {})
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    if request.method == "POST" or request.scope["path"].startswith(("/api/", "/metrics")):
        body = access.error_body(error)
        return Response(body, status_code=status, headers=headers, media_type="application/json")
    page = rendering.render(request, "error", status=status, error=error)
    return Response(page, status_code=status, headers=headers, media_type="text/html")


def _classify(raised: Exception) -> tuple[int, HeadwayError]:
    if isinstance(raised, HeadwayError):
        if raised.code in ("no-token", "bad-token"):
            return 401, raised
        if raised.code in ("indexing", "loading"):  # which pass by themselves
            return 503, raised
        return next((s for kind, s in _STATUSES.items() if isinstance(raised, kind)), 500), raised
    if isinstance(raised, HTTPException) and raised.status_code < 500:
        return raised.status_code, _refused_by_framework(raised)
    if isinstance(raised, RecursionError):  # which Litestar lets out of its JSON decoder
        return 400, Invalid(
            "The request is malformed: it is nested too deeply.", code="bad-request"
        )
    log.error("A fault in the web server.", exc_info=raised)
    message = f"The web server met a fault of its own ({type(raised).__name__})."
    return 500, HeadwayError(message, "Its log has the details; please report them.", "internal")


def _refused_by_framework(raised: HTTPException) -> HeadwayError:
    if raised.status_code == 404:
        return NotFound("There is nothing at this address.", code="unknown-route")
    if raised.status_code == 413:
        message = f"The request is over the limit of {_BODY_BYTES // limits.MIB}M."
        return Invalid(message, "Keep data in files of its own.", "message-too-large")
    problems = raised.extra if isinstance(raised.extra, list) else []
    detail = "; ".join(f"{each.get('key', 'body')}: {each['message']}" for each in problems)
    return Invalid(
        f"The request is malformed: {(detail or raised.detail)[:300]}.", code="bad-request"
    )
