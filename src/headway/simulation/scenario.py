"""What a trace is replayed on: a configuration and nodes, and how a job is fitted to them."""

import math
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from headway.model import accounts, hostlist, limits
from headway.model.config import Config, with_project_queues
from headway.model.errors import Invalid, did_you_mean
from headway.model.jobs import WHOLE_GPU, Need, Rules, Shape
from headway.model.nodes import Card, Hardware
from headway.model.policy import PlacementRule, SchedulerConfig, SharingConfig
from headway.protocol.requests import Submission
from headway.scheduling.order.registry import ORDERS
from headway.scheduling.queues import access
from headway.scheduling.resources.attributes import Catalog
from headway.scheduling.site import terms
from headway.simulation.trace import NativeJob, TraceJob

Nodes = dict[str, Hardware]

DEFAULT = "default"
POLICIES = {
    DEFAULT: SchedulerConfig(),
    "fcfs": SchedulerConfig(order="fifo", backfill="none"),
    "easy": SchedulerConfig(order="fifo", backfill="easy"),
    "conservative": SchedulerConfig(order="fifo", backfill="conservative"),
    "predictive": SchedulerConfig(order="predictive", backfill="easy"),
    "unprotected": SchedulerConfig(order="fifo", backfill="unprotected"),
}
_ONE_QUEUE = Config(sharing=SharingConfig(placement=(PlacementRule(rule="default"),)))
_POOL = "pool"  # the one node that has all the processors
_EVERY_JOB = 10**9


class Scenario(Struct, frozen=True):
    label: str
    config: Config
    nodes: Nodes

    @property
    def processors(self) -> int:
        return sum(hardware.cpus for hardware in self.nodes.values())


def configured(config: Config | None, policy: str | None) -> Config:
    """A policy replaces the order and the backfill, and leaves the rest as configured.

    Without a configuration, the default is a live cluster's, and any other policy is the
    textbook's: one queue, and a booking for every job if it is conservative.
    """
    if config is None and (policy or DEFAULT).lower() == DEFAULT:
        return Config()
    base = with_project_queues(config) if config else _ONE_QUEUE
    preset = base.scheduler if policy is None else _preset(policy)
    scheduler = replace(base.scheduler, order=preset.order, backfill=preset.backfill)
    if config is None and scheduler.backfill == "conservative":
        scheduler = replace(scheduler, backfill_depth=_EVERY_JOB)
    return replace(base, scheduler=scheduler)


def _preset(policy: str) -> SchedulerConfig:
    """One of `POLICIES`, or any order with EASY backfill."""
    name = policy.lower()
    if name in POLICIES:
        return POLICIES[name]
    if name in ORDERS.names():
        return SchedulerConfig(order=name)
    hint = did_you_mean(name, list(dict.fromkeys([*POLICIES, *ORDERS.names()])))
    raise Invalid(f"There is no policy {policy[:40]!r}.", hint, "unknown-policy")


def sized_nodes(config: Config | None) -> Nodes:
    """Those to which the configuration gives a size."""
    nodes: Nodes = {}
    for hosts, section in config.nodes.items() if config else ():
        if size := section.simulated:
            hardware = Hardware(size.cpus, int(size.memory), (Card(size.gpu_model),) * size.gpus)
            nodes |= dict.fromkeys(hostlist.expand(hosts), hardware)
    return nodes


def named_nodes(config: Config | None) -> list[str]:
    if config is None:
        return []
    names = {name for each in config.partitions.values() for name in each.nodes or ()}
    names.update(name for hosts in config.nodes for name in hostlist.expand(hosts))
    return sorted(names, key=lambda name: (len(name), name))


def share_out(processors: int | None, config: Config | None) -> Nodes:
    """The processors on one node, or evenly on those that the configuration names."""
    if processors is None:
        hint = "Give the number of processors, as in --processors 128."
        raise Invalid("The trace does not say how large its machine is.", hint, "no-machine")
    if not 1 <= processors <= limits.PROCESSES * 1000:
        message = f"A machine has 1 to {limits.PROCESSES * 1000:,} processors, not {processors:,}."
        raise Invalid(message, code="out-of-range")
    names = named_nodes(config) or [_POOL]
    each, rest = divmod(processors, len(names))
    return {name: Hardware(each + (place < rest)) for place, name in enumerate(names)}


class Fitter:
    """Makes submissions of a trace's jobs, less what this scenario knows nothing of."""

    def __init__(self, scenario: Scenario) -> None:
        config = self._config = scenario.config
        sizes = scenario.nodes.values()
        self._has_memory = any(each.memory for each in sizes)
        self._has_gpus = any(each.gpus for each in sizes)
        self._has_layout = list(scenario.nodes) != [_POOL]
        self._nodes, self._catalog = scenario.nodes, Catalog(config)
        # Whether a job's queue follows from its user, and the rest from its size and priority.
        self.is_plain = not (
            self._has_layout
            or config.partitions
            or config.queues
            or config.users
            or terms.is_used(config)
            or config.sharing not in (_ONE_QUEUE.sharing, SharingConfig())
        )

    def submission(self, job: TraceJob) -> Submission:
        config, rules = self._config, Rules()
        if isinstance(job, NativeJob):
            rules = Rules(preemptible=job.preemptible)
        shape = self._native(job) if isinstance(job, NativeJob) else self._foreign(job)
        if named := [name for name in job.partition.split(",") if name in config.partitions]:
            shape = replace(shape, partition=",".join(named))
        known = job.queue and access.is_configured(config, job.queue.partition(".")[0])
        queue, project = job.queue if known else "", job.project or job.queue
        if project in config.projects:  # which brings its own queue, if it has one
            queue = "" if f"{queue}.".startswith(f"{config.queue_of(project)}.") else queue
        if terms.is_used(config) or shape.project or shape.service_class:
            service_class = job.service_class if job.service_class in config.classes else ""
            project = project if project in config.projects else ""
            shape = replace(shape, project=project, service_class=service_class)
        return Submission("", ("job",), shape, rules=rules, queue=queue, priority=job.priority)

    def _foreign(self, job: TraceJob) -> Shape:
        needs = []
        if job.memory and self._has_memory:
            needs.append(Need("memory", job.memory // job.cpus, "cpu"))
        if job.gpus and self._has_gpus:
            needs.append(Need("gpus", math.ceil(job.gpus * WHOLE_GPU), "job"))
        nodes = job.nodes if self._has_layout else None
        return Shape(time=job.time_limit, cpus=1, needs=tuple(needs), procs=job.cpus, nodes=nodes)

    def _native(self, job: NativeJob) -> Shape:
        if not self._has_layout:
            return self._foreign(job)
        shape = job.shape
        known = {"memory": self._has_memory, "gpus": self._has_gpus}
        needs = [n for n in shape.needs if known.get(n.name, n.name in self._catalog.indexes)]
        require = filter(self._can_meet, shape.require)
        hosts = {
            field: tuple(name for name in getattr(shape, field) if name in self._nodes)
            for field in ("on", "include", "prefer", "exclude")
        }
        return replace(
            shape,
            partition="",
            time=job.time_limit,
            needs=tuple(needs),
            require=tuple(require),
            reservation=None,
            **hosts,
        )

    def _can_meet(self, requirement: str) -> bool:
        """A simulated node reports no load, so only what is configured can be asked of it."""
        try:
            return not self._catalog.requirement(requirement).attribute.reported
        except Invalid:
            return False


def groups_of(job: TraceJob) -> tuple[str, ...]:
    if isinstance(job, NativeJob):
        return _local_groups(job.user)
    return (job.group,) if job.group else ()


# A job's record does not keep them, and placement rules and access lists may need them.
_local_groups = lru_cache(maxsize=4096)(accounts.groups_of)
