"""The records of `headway.model.jobs` as clients read them, in the views that `raw` asks for.

They travel without their defaults, and `headway.client.records` puts those back.
"""

from typing import TypedDict

from headway.model.indices import Range


class NeedRecord(TypedDict):
    name: str
    amount: int
    per: str


class ShapeRecord(TypedDict):
    cpus: int
    needs: list[NeedRecord]
    gpu_model: str
    service_class: str
    procs: int
    max_procs: int | None
    nodes: int | None
    max_nodes: int | None
    procs_per_node: int | None
    exclusive: bool
    require: list[str]
    on: list[str]
    include: list[str]
    exclude: list[str]
    reservation: int | None
    partition: str
    contiguous: bool
    spread: str
    alike: list[str]
    parts: list["ShapeRecord"]


class ProgramRecord(TypedDict):
    directory: str
    runs: str
    script: str
    input: str
    output: str
    error: str
    pack: str
    stop_signal: int
    grace: float
    binding: str
    core_size: int
    limits: list[tuple[str, int, int | None]]
    notify_to: list[str]
    notify_on: list[str]


class RulesRecord(TypedDict):
    rerun: bool
    hold_on_exit: int | None


class DependencyRecord(TypedDict):
    kind: str
    job: int
    index: int | None
    delay: float


class SliceRecord(TypedDict):
    node: str
    procs: int
    cpus: int
    memory: int
    gpus: list[tuple[int, int]]


class OutcomeRecord(TypedDict):
    state: str
    cause: str
    message: str
    stage: str


class AttemptRecord(TypedDict):
    number: int
    slices: list[SliceRecord]
    started_at: float
    ended_at: float | None
    outcome: OutcomeRecord | None
    exit_code: int | None
    signal: int | None
    cpu_seconds: float
    peak_memory: int
    stopped: bool
    part_sizes: list[int]


class ArrayRecord(TypedDict):
    indices: list[Range]
    waiting: list[Range]
    dropped: list[Range]
    cap: int | None


class JobRecord(TypedDict):
    shape: ShapeRecord
    command: list[str]
    program: ProgramRecord
    rules: RulesRecord
    held: bool
    locked: bool
    after: list[DependencyRecord]
    after_any: bool
    stranded: bool
    array: ArrayRecord | None
    labels: list[tuple[str, str]]
    attempts: list[AttemptRecord]
