"""What a node tells of a running job's processes."""

from typing import TypedDict


class ProcessView(TypedDict):
    node: str
    step: int
    rank: int
    pid: int
    parent: int | None  # None for a rank's first process
    name: str
    cpu_seconds: float
    memory: int
    peak_memory: int
    peak_virtual_memory: int
    read_bytes: int
    written_bytes: int


class Processes(TypedDict):
    processes: list[ProcessView]
