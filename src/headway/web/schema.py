"""What the REST API takes and gives, for its OpenAPI document. Answers may gain keys."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

from headway.model import limits
from headway.model.jobs import State

Text = Annotated[str, Meta(max_length=limits.TEXT_LENGTH)]
Number = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]
Seconds = Annotated[float, Meta(ge=0, le=limits.SECONDS)]


class NewJob(Struct, forbid_unknown_fields=True):
    """The options of `headway submit`. With a `script`, the `command` is its arguments."""

    command: list[str] = []
    script: str | None = None
    chdir: Text | None = None
    env: dict[str, str] = {}
    name: Text | None = None
    cpus: Number | Literal["all"] | None = None
    memory: Number | Text | None = None
    gpus: float | Text | None = None
    time: Seconds | Text | None = None
    nodes: Number | None = None
    procs: Number | Text | None = None
    procs_per_node: Number | None = None
    spread: Literal["pack", "one-host", "fill", "round-robin"] | None = None
    array: Text | None = None
    after: list[Number | Text] | None = None
    begin: Annotated[float, Meta(ge=0, le=2**35)] | Text | None = None
    queue: Text | None = None
    partition: Text | None = None
    priority: Annotated[int, Meta(ge=-(2**31), le=2**31)] | None = None
    require: list[Text] | None = None
    use: dict[str, Number | Text] | None = None
    reservation: Number | None = None
    on: Text | None = None
    prefer: Text | None = None
    exclude: Text | None = None
    output: Text | None = None
    error: Text | None = None
    warn: Text | None = None
    notify: Text | None = None
    retries: Number | None = None
    exclusive: bool = False
    hold: bool = False
    keep_going: bool = False
    no_preempt: bool = False
    no_rerun: bool = False
    requeue_on_timeout: bool = False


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
