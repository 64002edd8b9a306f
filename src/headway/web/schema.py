"""What the REST API takes and gives, for its OpenAPI document. Answers may gain keys."""

from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta, Struct, defstruct

from headway.client.job_options import OF_JOBS, OF_REQUEUES, Option
from headway.model.jobs import State
from headway.protocol.typed.views import PublicJobView


def _field(option: Option) -> tuple[str, Any, Any]:
    kind = Literal[option.json] if isinstance(option.json, tuple) else option.json
    return option.name, Annotated[kind | None, Meta(description=option.help)], None


# Values are only typed here. Their limits are the controller's to check, as for any client.
NewJob: Any = defstruct(
    "NewJob",
    [("command", list[str], []), ("script", str | None, None), *map(_field, OF_JOBS.values())],
    forbid_unknown_fields=True,
    namespace={"__doc__": "The options of `headway submit`. A `script` takes the `command`."},
)

# A change is typed as the option of `submit` that has its name.
Requeue: Any = defstruct(
    "Requeue",
    [
        *((name, bool, False) for name in ("failed", "hold", "downstream")),
        ("state", list[State], []),
        *(_field(OF_JOBS[name]) for name in OF_REQUEUES),
    ],
    forbid_unknown_fields=True,
    namespace={"__doc__": "The options of `headway requeue`."},
)


class Reason(Struct, forbid_unknown_fields=True):
    reason: str = ""


class JobPage(TypedDict):
    jobs: list[PublicJobView]
    next: int | None


class Problem(TypedDict):
    code: str
    message: str
    hint: str


class Failure(TypedDict):
    error: Problem
