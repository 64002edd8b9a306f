"""The parts of headway.toml that decide who runs where."""

from typing import Literal

from headway.model.nodes import Scalar
from headway.model.settings import Bytes, Hosts, Seconds, Section

DEFAULT_PARTITION = "main"


class SchedulerConfig(Section, frozen=True):
    order: Literal["fifo"] = "fifo"
    backfill: Literal["none", "easy"] = "easy"
    padding: Seconds = Seconds(0)


class PartitionConfig(Section, frozen=True):
    nodes: Hosts | None = None  # all
    default: bool = False
    max_time: Seconds | None = None
    default_time: Seconds | None = None
    default_memory: Bytes | None = None  # per CPU
    default_cpus_per_gpu: int | None = None


class NodeConfig(Section, frozen=True):
    attributes: dict[str, Scalar] = {}
    scaling: dict[str, float] = {}
    sensors: tuple[str, ...] = ()  # programs that report load values


class Policy(Section, frozen=True):
    scheduler: SchedulerConfig = SchedulerConfig()
    partitions: dict[str, PartitionConfig] = {}
    nodes: dict[str, NodeConfig] = {}  # by host list
