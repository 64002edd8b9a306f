"""What the routes have in common."""

from typing import Annotated, Any, Literal

from litestar import Request
from litestar.openapi.datastructures import ResponseSpec
from litestar.params import HeaderParameter, PathParameter, QueryParameter

from headway.model import limits
from headway.web import schema
from headway.web.access import Visitor

Call = Request[Visitor, Any, Any]
Cursor = Annotated[
    int | None, QueryParameter(ge=0, le=limits.AMOUNT, description="The `next` of the page before.")
]

Offset = Annotated[int, QueryParameter(ge=0, le=2**31)]
JobId = Annotated[
    str,
    PathParameter(
        description="A job, or a task as in 12_3.", pattern=r"^[0-9]{1,18}(_[0-9]{1,9})?$"
    ),
]
Text = Annotated[str, QueryParameter(max_length=limits.TEXT_LENGTH)]
Key = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        max_length=256,
        description="Sent again with the same key within a day, the request has no second effect.",
    ),
]
Attempt = Annotated[int | None, QueryParameter(ge=1, le=2**31, description="Counted from 1.")]
Rank = Annotated[int | None, QueryParameter(ge=0, le=2**31)]
LogStream = Annotated[Literal["output", "error"] | None, QueryParameter()]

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
PAGE: dict[str, Any] = {"sync_to_thread": True, "media_type": "text/html"}
