"""What the REST API takes and gives, for its OpenAPI document. Answers may gain keys."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct, defstruct

from headway.client.job_options import OF_JOBS, Option
from headway.model.jobs import State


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


class Reason(Struct, forbid_unknown_fields=True):
    reason: str = ""


class Job(TypedDict):
    id: int
    label: str
    name: str
    user: str
    queue: str
    partition: str
    state: State
    reason: str | None
    exit_code: int | None
    attempt: int
    nodes: list[str]
    cpus: int
    memory: int
    gpus: float
    time_limit: float | None
    submitted_at: float
    started_at: float | None
    ended_at: float | None
    tasks: NotRequired[dict[str, int]]


class JobPage(TypedDict):
    jobs: list[Job]
    next: int | None


class Cause(TypedDict):
    code: str
    message: str
    at: float | None


class Explanation(TypedDict):
    causes: list[Cause]
    expected_start: float | None
    nodes: list[str]


class Node(TypedDict):
    name: str
    address: str
    state: str
    reason: str
    cpus: int
    free_cpus: int
    memory: int
    free_memory: int
    gpus: int
    free_gpus: float
    jobs: list[int]
    attributes: dict[str, str | float | bool]


class Nodes(TypedDict):
    nodes: list[Node]


class Queue(TypedDict):
    name: str
    parent: str | None
    weight: float
    demand: dict[str, float]
    usage: dict[str, float]
    fair_share: dict[str, float]
    running: int
    pending: int


class Queues(TypedDict):
    queues: list[Queue]


class Problem(TypedDict):
    code: str
    message: str
    hint: str


class Failure(TypedDict):
    error: Problem
