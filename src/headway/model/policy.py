"""The parts of headway.toml that decide who runs where.

`headway.scheduling.scheduler.check` finds the mistakes that involve more than one key.
"""

import math
from typing import Literal

from msgspec.structs import force_setattr

from headway.model.nodes import Scalar
from headway.model.settings import Bytes, Hosts, Seconds, Section

DEFAULT_PARTITION = "main"
NORMAL = "normal"  # the service class that exists without being configured
MEASURES = ("cpu_hours", "gpu_hours", "units")  # of a budget and of a charge

# By resource: a count, a size such as "64G", or a part of the cluster such as "50%".
Amounts = dict[str, int | float | str]
Relation = Literal["==", "!=", "<", "<=", ">", ">="]
Period = Literal["day", "week", "month", "quarter", "year", "once"]
AttributeType = Literal["number", "size", "time", "bool", "text", "caseless", "words"]


def _at_least(least: int, **values: float | None) -> None:
    for key, value in values.items():
        if value is not None and not least <= value < math.inf:
            raise ValueError(f"{key} must be {least} or more, not {value}")


def _at_most(most: int, **values: float | None) -> None:
    for key, value in values.items():
        if value is not None and not 0 <= value <= most:
            raise ValueError(f"{key} must be from 0 to {most:,}, not {value}")


def _fraction(key: str, value: float | None) -> None:
    if value is not None and not 0 <= value <= 1:
        raise ValueError(f"{key} must be from 0 to 1, not {value}")


def _fold_case(section: Section, *keys: str) -> None:
    for key in keys:
        if word := getattr(section, key):
            force_setattr(section, key, word.strip().lower())


class SchedulerConfig(Section, frozen=True):
    """Other packages can add orders, backfill rules and host selections, so those are any word."""

    order: str = "predictive"
    backfill: str = "easy"
    backfill_depth: int | None = None  # conservative books 1,000; the others look at every job
    host_selection: str = "best-fit"
    whole_nodes: bool = False
    # A job that asks for no memory gets its CPUs' part of the node's. Unset: when shared.
    book_memory: bool | None = None
    padding: Seconds = Seconds(0)
    patience: Seconds = Seconds(12 * 3600)  # with the backlog, it says when a job is overdue
    node_delay: Seconds = Seconds(10)  # how long a job holds out for a node that it prefers
    rack_delay: Seconds = Seconds(10)  # and then for that node's rack

    def __post_init__(self) -> None:
        _at_least(0, backfill_depth=self.backfill_depth)
        _fold_case(self, "order", "backfill", "host_selection")


class LoadConfig(Section, frozen=True):
    formula: str = "np_load_avg"  # least-loaded takes the host where this is lowest
    thresholds: dict[str, Scalar] = {}
    adjustments: dict[str, float] | None = None  # per CPU just started; None is np_load_avg = 0.5
    decay: Seconds = Seconds(450)


class PreemptionConfig(Section, frozen=True):
    enabled: bool = False
    mode: Literal["requeue", "suspend"] = "requeue"  # what happens to a victim
    grace: Seconds = Seconds(15)
    min_share_timeout: Seconds | None = None  # these three are for queues that set none
    fair_share_timeout: Seconds | None = None
    fair_share_threshold: float = 0.5

    def __post_init__(self) -> None:
        _fraction("fair_share_threshold", self.fair_share_threshold)


class LimitsConfig(Section, frozen=True):
    max: Amounts = {}
    max_running: int | None = None

    def __post_init__(self) -> None:
        _at_least(0, max_running=self.max_running)


class PlacementRule(Section, frozen=True):
    rule: Literal["specified", "user", "primary-group", "secondary-group", "default", "reject"]
    create: bool = True  # if not, the rule passes unless its queue is configured
    queue: str = "default"  # for the rule `default`
    nested: bool = False  # the rule names a parent, in which each user gets a queue


class SharingConfig(Section, frozen=True):
    """The top of the tree of queues."""

    order: Literal["auto", "drf", "fair", "fifo", "usage"] = "auto"
    resource: str = "cpus"  # what `fair` and `usage` compare
    half_life: Seconds = Seconds(7 * 86400)
    placement: tuple[PlacementRule, ...] = ()  # none: the queue asked for, else the user's own
    submit: tuple[str, ...] | None = None  # users, "@group" or "*"
    admins: tuple[str, ...] = ()
    each_user: LimitsConfig = LimitsConfig()
    each_queue: LimitsConfig = LimitsConfig()

    def __post_init__(self) -> None:
        _at_least(1, half_life=self.half_life)


class QueueConfig(LimitsConfig, frozen=True):
    weight: float = 1.0
    min: Amounts = {}
    max_per_job: Amounts = {}
    max_per_child: Amounts = {}  # for children that are not configured
    order: str | None = None
    parent: bool = False  # holds queues, not jobs, although none is configured in it
    submit: tuple[str, ...] | None = None
    admins: tuple[str, ...] = ()
    preemptible: bool = True
    min_share_timeout: Seconds | None = None
    fair_share_timeout: Seconds | None = None
    fair_share_threshold: float | None = None

    def __post_init__(self) -> None:
        _at_least(0, max_running=self.max_running, weight=self.weight)
        _fold_case(self, "order")
        _fraction("fair_share_threshold", self.fair_share_threshold)


class PartitionConfig(Section, frozen=True):
    nodes: Hosts | None = None  # all
    default: bool = False
    max_time: Seconds | None = None
    default_time: Seconds | None = None
    default_memory: Bytes | None = None  # per CPU
    default_cpus_per_gpu: int | None = None
    # paused: it takes jobs and starts none. draining: the reverse. closed: neither.
    state: Literal["open", "paused", "draining", "closed"] = "open"
    submit: tuple[str, ...] | None = None  # users and "@group"; by default everybody
    accounts: tuple[str, ...] | None = None  # projects or queues, with those beneath them
    deny_accounts: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None
    min_nodes: int = 0
    max_nodes: int | None = None
    hidden: bool = False  # from other schedulers' listings, unless those ask for all
    priority: int = 0  # added to that of a job's service class

    def __post_init__(self) -> None:
        if abs(self.priority) > 2**32:
            raise ValueError(f"priority must be within {2**32:,} of 0, not {self.priority}")
        _at_least(1, default_cpus_per_gpu=self.default_cpus_per_gpu, max_nodes=self.max_nodes)
        _at_least(0, min_nodes=self.min_nodes)

    @property
    def restricts(self) -> bool:
        lists = self.submit, self.accounts, self.classes, self.max_nodes
        return bool(self.deny_accounts or self.min_nodes) or lists != (None, None, None, None)

    @property
    def starts_jobs(self) -> bool:
        return self.state in ("open", "draining")


class AttributeConfig(Section, frozen=True):
    type: AttributeType | None = None  # by default, that of its values, or else a number
    relation: Relation | None = None  # a host suits if `request relation value` holds
    requestable: Literal["yes", "no", "forced"] = "yes"
    consumable: bool = False
    total: int | str | None = None  # of a consumable, for the whole cluster
    default: int | str | None = None  # booked for a job that does not ask for this consumable
    per: Literal["cpu", "process", "node", "job"] = "process"  # how the default is counted
    value: Scalar | None = None  # of any other attribute, for the whole cluster


class SimulatedSize(Section, frozen=True):
    """A node's hardware in `headway simulate`. A live node's is what its agent reports."""

    cpus: int
    memory: Bytes = Bytes(0)
    gpus: int = 0
    gpu_model: str = ""

    def __post_init__(self) -> None:
        _at_least(0, cpus=self.cpus)
        if not 0 <= self.gpus <= 1024:
            raise ValueError(f"gpus must be from 0 to 1024, not {self.gpus}")


class NodeConfig(Section, frozen=True):
    attributes: dict[str, Scalar] = {}
    scaling: dict[str, float] = {}
    thresholds: dict[str, Scalar] = {}
    sensors: tuple[str, ...] = ()  # programs that report load values
    simulated: SimulatedSize | None = None
    weight: int | None = None  # lighter nodes are used first; by default 1

    def __post_init__(self) -> None:
        _at_least(0, weight=self.weight)
        _at_least(0, **{f"scaling.{name}": factor for name, factor in self.scaling.items()})


class UserConfig(LimitsConfig, frozen=True):
    project: str = ""  # for their jobs that name none


class Quota(LimitsConfig, frozen=True):
    max_jobs: int | None = None  # that have not ended; an array counts as all its tasks

    def __post_init__(self) -> None:
        _at_least(0, max_running=self.max_running, max_jobs=self.max_jobs)


class ClassConfig(Quota, frozen=True):
    """A service class. The limits that it inherits are on all its jobs together."""

    description: str = ""
    priority: int = 0
    max_per_job: Amounts = {}
    max_time: Seconds | None = None
    each_user: Quota = Quota()
    each_project: Quota = Quota()
    users: tuple[str, ...] = ("*",)  # who may use it, unless their project lists its classes
    preempts: tuple[str, ...] = ()
    charge: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _at_most(10**6, charge=self.charge)
        if abs(self.priority) > 2**32:
            raise ValueError(f"priority must be within {2**32:,} of 0, not {self.priority}")


class BudgetConfig(Section, frozen=True):
    cpu_hours: float | None = None
    gpu_hours: float | None = None
    units: float | None = None
    period: Period = "quarter"

    def __post_init__(self) -> None:
        _at_most(10**15, cpu_hours=self.cpu_hours, gpu_hours=self.gpu_hours, units=self.units)

    @property
    def amounts(self) -> dict[int, float]:
        """Those that are set, by their place in `MEASURES`."""
        amounts = enumerate((self.cpu_hours, self.gpu_hours, self.units))
        return {place: amount for place, amount in amounts if amount is not None}


class MemberConfig(Quota, frozen=True):
    """One user's terms in a project. What is not set here comes from the project."""

    weight: float | None = None
    max_per_job: Amounts = {}
    max_time: Seconds | None = None
    classes: tuple[str, ...] | None = None
    default_class: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _at_least(0, weight=self.weight)


class ProjectConfig(MemberConfig, frozen=True):
    """Its limits and its budget cover the projects beneath it too."""

    description: str = ""
    organization: str = ""
    parent: str = ""
    members: tuple[str, ...] = ()  # users, "@group" or "*"
    coordinators: tuple[str, ...] = ()
    budget: BudgetConfig = BudgetConfig()
    each_user: Quota = Quota()
    users: dict[str, MemberConfig] = {}


class Weights(Section, frozen=True):
    """The units that an hour costs: of a CPU, of a GPU, and of 1G of memory."""

    cpus: float = 1.0
    gpus: float = 0.0
    memory: float = 0.0

    def __post_init__(self) -> None:
        _at_most(10**6, cpus=self.cpus, gpus=self.gpus, memory=self.memory)


class AccountingConfig(Section, frozen=True):
    require_project: bool = False
    default_class: str = NORMAL
    weights: Weights = Weights()


class Policy(Section, frozen=True):
    scheduler: SchedulerConfig = SchedulerConfig()
    sharing: SharingConfig = SharingConfig()
    preemption: PreemptionConfig = PreemptionConfig()
    load: LoadConfig = LoadConfig()
    partitions: dict[str, PartitionConfig] = {}
    queues: dict[str, QueueConfig] = {}  # by dotted name
    users: dict[str, UserConfig] = {}
    classes: dict[str, ClassConfig] = {}
    projects: dict[str, ProjectConfig] = {}
    accounting: AccountingConfig = AccountingConfig()
    attributes: dict[str, AttributeConfig] = {}
    nodes: dict[str, NodeConfig] = {}  # by host list

    @property
    def preempts(self) -> bool:
        return self.preemption.enabled or any(each.preempts for each in self.classes.values())

    def lineage(self, project: str) -> list[str]:
        """A project and those above it, nearest first. Empty if there is no such project."""
        found: list[str] = []
        while project in self.projects and project not in found:
            found.append(project)
            project = self.projects[project].parent
        return found

    def queue_of(self, project: str) -> str:
        """The name of the queue that is this project's, if that queue exists."""
        return ".".join(reversed(self.lineage(project)))
