"""Nodes and reservations. They are stored like the records in `headway.model.jobs`."""

from typing import Literal

from headway.model.jobs import Record, Value

Scalar = bool | int | float | str
Service = Literal["open", "drained", "down"]


class Card(Value, frozen=True):
    """A GPU. Its id is its place in `Hardware.gpus`, which follows the PCI bus."""

    model: str = ""
    memory: int = 0


class Hardware(Value, frozen=True):
    """What a node offers to jobs."""

    cpus: int
    memory: int = 0
    gpus: tuple[Card, ...] = ()
    disk: int = 0  # the size of the file system for TMPDIR


class CardUse(Value, frozen=True):
    utilization: float = 0.0  # from 0 to 1
    memory_used: int = 0
    foreign: bool = False  # busy with a process that is no job of ours
    failed: bool = False
    note: str = ""  # the fault, or which processes that are no jobs hold it
    blind: bool = False  # it cannot tell its utilization

    @property
    def closed(self) -> bool:
        return self.foreign or self.failed


class Load(Value, frozen=True):
    """A node's latest measurements, unscaled. They are never stored."""

    values: dict[str, Scalar] = {}  # built in, and from sensors (which give text)
    cluster_values: dict[str, Scalar] = {}  # what its sensors said of the whole cluster
    cards: tuple[CardUse, ...] = ()
    disks: dict[str, int] = {}  # the bytes that are free, by a directory that the node needs


class Node(Record):
    """A machine that runs jobs, or a part of one."""

    name: str
    hardware: Hardware
    number: int = 0  # its place in the order of nodes
    address: str = ""  # where other nodes reach it
    key: str = ""  # public
    user: str | None = None  # the one user for whom it speaks and runs jobs; None for all
    local: bool = False  # started beside the controller, so it needs no lease
    incarnation: str = ""  # changes when its processes or its spool are lost
    containment: str = ""  # "cgroup" or "process-tree"
    lease: float | None = None  # the longest that it may be holding; None if that never lapses
    reachable: bool = False
    service: Service = "open"
    reason: str = ""
    suspect: bool = False  # drained for a fault, until a health check passes
    reported_by: str = ""  # the user on whose word it was drained
    ends_at: float | None = None  # a borrowed machine takes no job that would outlast this
    provider: str = ""
    outdated: bool = False  # its agent is of an earlier release: it keeps its jobs, and gets none
    reboot: Literal["", "due", "ordered"] = ""
    returns: bool = False  # to service, after that reboot
    changed_at: float | None = None  # when it last left service, or came back
    changed_by: str = ""  # the operator, unless that was for a fault
    silent_since: float | None = None  # when it was last heard, once it has been found silent

    @property
    def takes_jobs(self) -> bool:
        return self.reachable and self.service == "open" and not self.outdated


class Reservation(Record):
    """Whole nodes, kept for a time from every job that does not name the reservation."""

    id: int
    owner: str
    nodes: tuple[str, ...]  # the first is the main node
    starts_at: float
    ends_at: float | None = None
    name: str = ""
    users: tuple[str, ...] = ()  # who may run jobs in it; nobody, for maintenance
    leased: bool = False  # freed when its client vanishes
    taken: int = 0
    accounts: tuple[str, ...] = ()  # projects or queues whose jobs may run in it too
    repeats: float = 0.0  # the seconds after which its window comes again
