"""Providers of borrowed machines: their section of headway.toml, and the allocations they hold."""

from typing import Literal

from headway.model.jobs import Record, Value
from headway.model.nodes import Card, Hardware
from headway.model.settings import Bytes, Seconds, Section

Kind = Literal["slurm", "pbs", "lsf", "local", "ray"]

MOST_NODES = 10_000
_BATCH_SECONDS = 3600.0  # a batch system needs some limit
_LEAST_SECONDS = 10


class Terms(Value, frozen=True):
    """What one allocation asks for, and of whom."""

    type: Kind
    cpus: int
    memory: int = 0
    gpus: int = 0
    seconds: float | None = None
    queue: str = ""
    account: str = ""
    address: str = ""
    options: dict[str, str | int | float] = {}

    @property
    def source(self) -> tuple[Kind, str]:
        return self.type, self.address

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.cpus, self.memory, (Card(),) * self.gpus)

    @property
    def lifetime(self) -> float | None:
        """Of its node, which leaves a little before the allocation is taken away."""
        return self.seconds and self.seconds - _margin(self.seconds)

    @property
    def longest_job(self) -> float | None:
        """The node also needs a moment to join."""
        return self.seconds and self.seconds - 2 * _margin(self.seconds)


def _margin(seconds: float) -> float:
    return min(30.0, seconds / 5)


class ProviderConfig(Section, frozen=True):
    type: Kind
    min: int = 0
    max: int = 1
    cpus: int = 1
    memory: Bytes | None = None
    gpus: int = 0
    time: Seconds | None = None
    idle: Seconds = Seconds(60)
    poll: Seconds = Seconds(10)
    queue: str = ""
    account: str = ""
    address: str = ""
    options: dict[str, str | int | float] = {}

    def __post_init__(self) -> None:
        if not 0 <= self.min <= self.max <= MOST_NODES:
            raise ValueError(f"min and max must be from 0 to {MOST_NODES:,}, and in that order")
        if not (1 <= self.cpus <= 10**6 and 0 <= self.gpus <= 1024):
            raise ValueError("cpus must be from 1 to 1,000,000, and gpus from 0 to 1,024")
        if self.time is not None and self.time < _LEAST_SECONDS:
            raise ValueError(f"time must be at least {_LEAST_SECONDS}s")
        if min(self.idle, self.poll) < 1:
            raise ValueError("idle and poll must be at least 1s")
        foreign = {"ray": ("queue", "account"), "local": ("queue", "account", "address", "options")}
        for key in foreign.get(self.type, ("address",)):
            if getattr(self, key):
                raise ValueError(f"a provider of type {self.type} has no {key}")
        texts = [self.queue, self.account, *self.options, *map(str, self.options.values())]
        if not all(text.isprintable() for text in texts):
            raise ValueError("queue, account and options must each be one line of text")
        if self.type == "ray" and any(isinstance(v, str) for v in self.options.values()):
            raise ValueError("the options of a Ray provider are amounts of custom resources")

    @property
    def terms(self) -> Terms:
        usual = None if self.type in ("local", "ray") else _BATCH_SECONDS
        seconds = float(self.time) if self.time else usual
        size = self.cpus, int(self.memory or 0), self.gpus
        return Terms(
            self.type, *size, seconds, self.queue, self.account, self.address, self.options
        )

    def node_names(self, provider: str) -> list[str]:
        return [f"{provider}-{number}" for number in range(1, self.max + 1)]


class Pilot(Record):
    """One allocation, from the moment it is asked for until its node has been forgotten."""

    node: str
    provider: str
    tag: str  # its name in the other system; never used twice, unlike the node's
    terms: Terms
    invitation: str  # the public key with which its node enrols
    id: str = ""  # what the other system calls it
    joined_at: float | None = None
    retiring: bool = False  # takes no more jobs
    released: bool = False  # has no node any more, and is to be cancelled
    ended: bool = False  # as the other system has it
    doubtful: bool = False  # that system has only lost its machine, where jobs may yet run
