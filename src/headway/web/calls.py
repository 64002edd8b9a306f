"""What the routes have in common."""

from typing import Annotated, Any

from litestar import Request
from litestar.openapi.datastructures import ResponseSpec
from litestar.params import QueryParameter

from headway.model import limits
from headway.web import schema
from headway.web.access import Visitor

Call = Request[Visitor, Any, Any]
Cursor = Annotated[
    int | None, QueryParameter(ge=0, le=limits.AMOUNT, description="The `next` of the page before.")
]

_FAILURES = {
    status: ResponseSpec(schema.Failure, generate_examples=False, description=text)
    for status, text in {
        400: "The request is malformed.",
        401: "The token is missing, wrong, revoked or expired.",
        403: "The token's user may not do this.",
        404: "There is no such job, node or file.",
        409: "The cluster cannot grant the request. Nothing has changed.",
        503: "The controller, or the node that has the answer, does not respond.",
    }.items()
}
HOW: dict[str, Any] = {"sync_to_thread": True, "responses": _FAILURES}
