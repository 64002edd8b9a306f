"""The dictionaries in which clients write requests, for the type checker alone.

Each has the fields of the record of its name in `headway.protocol.requests` or
`headway.model.jobs`, which a test checks. A field that is left out has its default. Clients import
this module only under TYPE_CHECKING, so it costs a command nothing.
"""

from collections.abc import Sequence
from typing import Required, TypedDict


class Need(TypedDict, total=False):
    name: Required[str]
    amount: Required[int]
    per: str


class Shape(TypedDict, total=False):
    partition: str
    time: float | None
    cpus: int
    needs: list[Need]
    gpu_model: str
    procs: int
    max_procs: int | None
    nodes: int | None
    max_nodes: int | None
    procs_per_node: int | None
    spread: str
    exclusive: bool
    require: list[str]
    on: list[str]
    include: list[str]
    prefer: list[str]
    exclude: list[str]
    reservation: int | None
    min_time: float | None
    contiguous: bool
    alike: list[str]
    parts: list["Shape"]
    project: str
    service_class: str


class Warn(TypedDict, total=False):
    signal: Required[int]
    before: Required[float]
    target: str


class Pinning(TypedDict, total=False):
    unit: str
    across_sockets: bool
    cpus: list[list[int]]
    gpus: list[list[int]]
    near_gpus: bool
    ranks_per_gpu: int
    memory: str
    domains: list[list[int]]


class Program(TypedDict, total=False):
    directory: str
    runs: str
    script: str
    environment: str
    templates: str
    input: str
    output: str
    error: str
    streams: bool
    input_rank: int | None
    terminal: tuple[int, int] | None
    append: bool
    umask: int
    stop_signal: int
    grace: float
    warn: Warn | None
    fail_together: bool
    cyclic: bool
    limits: list[tuple[str, int, int | None]]
    notify: str
    binding: str
    core_size: int
    shared_cpus: bool
    interpreter: list[str]
    image: str
    mounts: list[tuple[str, str, bool]]
    notify_to: list[str]
    notify_on: list[str]
    pinning: Pinning | None
    rank_nodes: list[str]
    pmix: bool
    reports_exits: bool
    unbuffered: bool
    pack: str
    items: str


class Rules(TypedDict, total=False):
    retries: int
    rerun: bool
    requeue_on_timeout: bool
    preemptible: bool
    attached: bool
    outwait_dependencies: bool
    outlives_nodes: bool
    forgiving: bool
    requeue_on_exit: int | None
    hold_on_exit: int | None
    grow_memory: float
    grow_time: float
    auto: list[str]


class Dependency(TypedDict, total=False):
    kind: Required[str]
    job: int
    index: int | None
    delay: float


class Submission(TypedDict, total=False):
    name: Required[str]
    command: list[str]
    shape: Required[Shape]
    program: Required[Program]
    rules: Rules
    queue: str
    priority: int
    array: str
    after: list[Dependency]
    after_any: bool
    held: bool
    begin: float | None
    deadline: float | None
    comment: str
    labels: list[tuple[str, str]]


class Selector(TypedDict, total=False):
    ids: Sequence[str]
    users: Sequence[str]
    mine: bool
    names: Sequence[str]
    states: Sequence[str]
    partitions: Sequence[str]
    queues: Sequence[str]
    nodes: Sequence[str]
    patterns: Sequence[str]
    containing: str


class Changes(TypedDict, total=False):
    name: str
    comment: str
    priority: int
    queue: str
    partition: str
    time: float
    cpus: int
    procs: int
    nodes: int
    needs: list[Need]
    gpu_model: str
    require: list[str]
    on: list[str]
    include: list[str]
    exclude: list[str]
    begin: float
    min_time: float
    deadline: float
    after: list[Dependency]
    after_any: bool
    cap: int
    shape: Shape
    program: Program
    program_fields: list[str]
    reservation: int
    contiguous: bool
    project: str
    service_class: str
    rerun: bool
    labels: list[tuple[str, str]]
