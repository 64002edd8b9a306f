"""No route of the API ignores what it was sent: what its OpenAPI document lacks is refused."""

from typing import Any

from litestar import Request

from headway.model.errors import Invalid, did_you_mean
from headway.web import schema

Call = Request[Any, Any, Any]

_NEED_A_JOB = ("submit", "dry_run")


async def check(request: Call, document: dict[str, Any]) -> None:
    name = request.route_handler.operation_id
    operations = (each for path in document["paths"].values() for each in path.values())
    operation: Any = next((each for each in operations if each["operationId"] == name), {})
    known = {
        each["name"]: each for each in operation.get("parameters", ()) if each["in"] == "query"
    }
    for key in request.query_params:
        if key not in known:
            hint = did_you_mean(key, list(known))
            raise Invalid(f"This route takes no parameter {key[:60]!r}.", hint, "bad-request")
        kinds = known[key]["schema"].get("oneOf", [known[key]["schema"]])
        is_list = any(kind.get("type") == "array" for kind in kinds)
        if not is_list and len(request.query_params.getall(key)) > 1:
            raise Invalid(f"The parameter {key} is given twice.", code="bad-request")
    body = (await request.body()).strip()
    if "requestBody" not in operation and body not in (b"", b"{}"):
        raise Invalid("This route takes no body.", code="bad-request")
    if name in _NEED_A_JOB and body in (b"", b"null"):
        hint = 'Send a job as JSON, such as {"command": ["echo", "hello"]}.'
        raise Invalid("The request has no body.", hint, "bad-request")


def reason(in_query: str, body: schema.Reason | None) -> str:
    in_body = body.reason if body else ""
    if in_query and in_body and in_query != in_body:
        raise Invalid("The address and the body give different reasons.", code="bad-request")
    return in_body or in_query
