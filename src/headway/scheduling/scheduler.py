"""The scheduler: FIFO over CPUs and memory, without backfill."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from headway.model.errors import Refused
from headway.model.jobs import ALL_CPUS, Allocation, Job, Shape, Slice
from headway.model.nodes import Node
from headway.model.policy import DEFAULT_PARTITION, Policy
from headway.scheduling.decisions import Preemption


class Scheduler:
    def __init__(self, policy: Policy, now: float) -> None:
        self.policy = policy
        self.wake_at: float | None = None
        self._nodes: dict[str, Node] = {}
        self._queued: dict[int, tuple[Job, int]] = {}
        self._running: dict[int, Allocation] = {}

    def configure(self, policy: Policy, now: float) -> None:
        self.policy = policy

    def set_node(self, node: Node, now: float) -> None:
        self._nodes[node.name] = node

    def remove_node(self, name: str, now: float) -> None:
        self._nodes.pop(name, None)

    def admit(
        self, user: str, groups: Sequence[str], queue: str, shape: Shape, now: float
    ) -> tuple[str, Shape]:
        shape = replace(shape, partition=shape.partition or DEFAULT_PARTITION, cpus=shape.cpus or 1)
        if not self._place(shape, empty=True):
            raise Refused("No set of nodes is large enough for this job.", code="never-fits")
        return queue or user, shape

    def enqueue(self, job: Job, now: float, count: int = 1) -> None:
        self._queued[job.id] = job, count

    def withdraw(self, job: Job, now: float) -> None:
        self._queued.pop(job.id, None)

    def schedule(self, now: float, start: Callable[[Job, Allocation], Job]) -> list[Preemption]:
        for job, count in sorted(self._queued.values(), key=lambda e: (-e[0].priority, e[0].id)):
            for left in range(count - 1, -1, -1):
                if not (slices := self._place(job.shape, empty=False)):
                    return []
                self._queued[job.id] = job, left
                self._running[start(job, slices).id] = slices
            del self._queued[job.id]
        return []

    def adopt(self, job: Job, now: float) -> None:
        self._running[job.id] = job.attempts[-1].slices

    def release(self, job: Job, now: float, learn: bool = True) -> None:
        self._running.pop(job.id, None)

    def free(self, name: str) -> dict[str, int]:
        held = [part for parts in self._running.values() for part in parts if part.node == name]
        hardware = self._nodes[name].hardware
        return {
            "cpus": hardware.cpus - sum(part.cpus for part in held),
            "memory": hardware.memory - sum(part.memory for part in held),
        }

    def _place(self, shape: Shape, empty: bool) -> Allocation | None:
        memory = sum(need.amount for need in shape.needs if need.name == "memory")
        slices: list[Slice] = []
        left = shape.procs
        for name, node in self._nodes.items():
            if not (empty or node.takes_jobs):
                continue
            total = node.hardware
            free = {"cpus": total.cpus, "memory": total.memory} if empty else self.free(name)
            room = min(
                free["cpus"] // max(shape.cpus, 1), free["memory"] // memory if memory else left
            )
            procs = -(-left // (shape.nodes - len(slices))) if shape.nodes else min(left, room)
            whole = shape.exclusive or shape.cpus == ALL_CPUS
            if 0 < procs <= room and not (whole and free["cpus"] < total.cpus):
                cpus = total.cpus if whole else procs * shape.cpus
                slices.append(Slice(name, procs, cpus, procs * memory))
                if not (left := left - procs):
                    return tuple(slices)
        return None
