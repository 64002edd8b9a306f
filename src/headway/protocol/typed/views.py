"""What the controller answers, as clients read it: plain dictionaries, with types.

Commands import this module only under TYPE_CHECKING, so it costs them nothing. A test compares
each of these with a real reply, so a key that is renamed there fails that test, and one that is
renamed here fails mypy wherever it is read. Replies may have more keys than are listed.
"""

from typing import Any, NotRequired, TypedDict

from headway.protocol.typed.records import JobRecord

Amounts = dict[str, float]  # by resource


class RunView(TypedDict):
    """What jobs, attempts and steps have in common. Amounts are over all their nodes."""

    state: str
    nodes: list[str]
    procs: int
    cpus: int
    memory: int
    gpus: float
    started_at: float | None
    ended_at: float | None
    exit_code: int | None
    signal: int | None
    cpu_seconds: float
    peak_memory: int
    suspended_seconds: float
    system_seconds: float
    read_bytes: int
    written_bytes: int
    most_read_bytes: int  # by one rank
    most_written_bytes: int
    cause: str | None
    message: str
    by: str


class AttemptView(RunView):
    attempt: int
    time_limit: float | None


class StepView(RunView):
    step: int
    launch: int
    name: str
    highest_code: int
    failed_rank: int | None  # the first to fail, of several
    failed_node: str
    ranks_by_node: list[list[int]]
    time_limit: float | None


class RankView(TypedDict):
    rank: int
    node: str
    cpus: int
    comment: str


class ArrayView(TypedDict):
    indices: str
    waiting: str
    dropped: str
    has_items: bool
    cap: int | None


class LogFile(TypedDict):
    node: str
    path: str
    stream: str
    attempts: list[tuple[int, int]]  # each later attempt's number, and where its output begins
    start: NotRequired[int]  # these two if the file is a pack
    end: NotRequired[int | None]


class LogPart(TypedDict):
    """What one attempt wrote to one file."""

    attempt: int
    node: str
    path: str
    stream: str
    ranks: list[int]  # that write there
    start: int
    end: int | None  # None if it goes on to the end of the file, or of its part of a pack
    is_pack: bool


class LogParts(TypedDict):
    id: int
    label: str
    files: list[LogPart]


class SilentNode(TypedDict):
    node: str
    since: float
    given_up_at: float | None  # when the attempt counts as lost; None if it never does by itself


class PublicJobView(RunView):
    id: int
    label: str
    name: str
    user: str
    queue: str
    project: str | None
    service_class: str
    note: str  # from the site's submit rule
    partition: str
    priority: int
    reason: str | None
    stopping: bool  # it has been told to end, and has processes still
    silent_nodes: list[SilentNode]
    attempt: int
    submitted_at: float
    begin: float | None
    time_limit: float | None
    min_time: float | None
    deadline: float | None
    comment: str
    comments: dict[str, str]
    array_id: int | None
    index: int | None
    item: str | None  # of a sweep's task, for its user and for operators
    # Of an array
    tasks: NotRequired[dict[str, int]]
    array: NotRequired[ArrayView]
    # From `show`, or with `detail`
    after: NotRequired[list[str]]
    attempts: NotRequired[list[AttemptView]]
    steps: NotRequired[list[StepView]]
    ranks: NotRequired[list[RankView]]
    request: NotRequired[dict[str, Any]]  # further options, by name
    parts: NotRequired[list[dict[str, Any]]]
    cards: NotRequired[list[dict[str, Any]]]  # node, id and share
    # Likewise, but only for its user and for operators
    command: NotRequired[list[str]]
    script: NotRequired[str | None]  # its path; empty if that is not known
    values: NotRequired[dict[str, str]]  # of its item
    directory: NotRequired[str]
    image: NotRequired[str | None]
    output: NotRequired[str | None]
    error: NotRequired[str | None]


class JobView(PublicJobView):
    """`raw` adds these, which are no part of the public interface."""

    record: NotRequired[JobRecord]
    logs: NotRequired[list[LogFile]]
    may_change: NotRequired[bool]  # of another user's job, only with the details


class Jobs(TypedDict):
    jobs: list[JobView]


class JobPage(Jobs):
    next: int | None


class Counted(Jobs):
    total: int


class Found(Counted):
    up_to: int


class TaskStates(TypedDict):
    tasks: list[tuple[int, str]]
    total: int


class UseSample(TypedDict):
    """Of the time since the sample before, over all the job's nodes."""

    seconds: float  # that it had run
    cpus: float
    memory: int
    gpus: float | None  # how many of its cards were busy; None if that was not measured
    gpu_memory: int | None


class Use(TypedDict):
    attempt: int
    samples: list[UseSample]
    average_cpus: float | None


class Cause(TypedDict):
    code: str
    message: str
    at: float | None
    facts: dict[str, Any]


class Change(TypedDict):
    option: str
    value: float
    message: str


class Explanation(TypedDict):
    causes: list[Cause]
    expected_start: float | None
    latest_start: float | None  # if the jobs before it use all their time
    nodes: list[str]
    changes: list[Change]
    # From `why`
    label: NotRequired[str]
    state: NotRequired[str]
    # From `dry-run`
    partition: NotRequired[str]
    queue: NotRequired[str]
    notes: NotRequired[list[str]]


class Acted(TypedDict):
    """The reply to a request that changes the jobs of a selector."""

    count: int
    jobs: list[dict[str, str]]  # id and state
    errors: list[dict[str, str]]  # id, and what `frames.error_from` takes


class CardView(TypedDict):
    id: int
    model: str
    memory: int
    booked: float
    utilization: float | None
    memory_used: int | None
    foreign: bool
    failed: bool
    note: str


class Holder(TypedDict):
    """A running job, as one of its nodes sees it."""

    id: int
    label: str
    name: str
    user: str
    started_at: float
    time_limit: float | None
    state: str
    stopping: bool
    cpus: int
    cards: list[tuple[int, float]]


class NodeView(TypedDict):
    name: str
    address: str
    state: str
    reachable: bool
    silent_since: float | None
    given_up_at: float | None  # when those of its jobs that may be run again count as lost
    reason: str
    changed_at: float | None  # when it last left service, or came back
    changed_by: str  # the operator, if one did that
    cpus: int
    free_cpus: int
    memory: int
    free_memory: int
    gpus: int
    free_gpus: float
    cards: list[CardView]
    jobs: list[int]
    reservation: int | None
    maintenance: NotRequired[dict[str, Any] | None]  # the next window: id, starts_at and ends_at
    containment: str
    provider: str | None
    ends_at: float | None
    partitions: list[str]
    weight: int
    attributes: dict[str, Any]  # a number, a truth value or text
    holders: NotRequired[list[Holder]]  # from `occupancy`


class Nodes(TypedDict):
    nodes: list[NodeView]


class Occupancy(Nodes):
    total: int


class PartitionView(TypedDict):
    name: str
    default: bool
    nodes: list[str]
    max_time: float | None
    default_time: float | None
    default_memory: int | None
    state: str
    submit: list[str] | None
    accounts: list[str] | None
    deny_accounts: list[str]
    classes: list[str] | None
    min_nodes: int
    max_nodes: int | None
    hidden: bool
    priority: int


class Partitions(TypedDict):
    partitions: list[PartitionView]


class QueueView(TypedDict):
    name: str
    parent: str | None
    weight: float
    order: str
    min: Amounts
    max: Amounts
    max_running: int | None
    admins: list[str]
    demand: Amounts
    usage: Amounts
    fair_share: Amounts
    steady_share: Amounts
    decayed_usage: Amounts
    running: int
    pending: int


class Queues(TypedDict):
    queues: list[QueueView]


class AttributeView(TypedDict):
    name: str
    type: str
    relation: str
    requestable: str
    consumable: bool
    default: int | None
    per: str
    total: int | None


class Attributes(TypedDict):
    attributes: list[AttributeView]
    cluster: dict[str, Any]


class ReservationView(TypedDict):
    id: int
    name: str
    owner: str
    nodes: list[str]
    remaining: int
    users: list[str]
    starts_at: float
    ends_at: float | None
    leased: bool
    accounts: list[str]
    repeats: float


class Reservations(TypedDict):
    reservations: list[ReservationView]
    available: list[str]


class BookingView(TypedDict):
    job: int
    label: str
    name: str
    user: str
    start: float
    latest_start: float | None
    end: float | None
    nodes: list[str]
    cpus: list[int]


class Plan(TypedDict):
    bookings: list[BookingView]
    ends: dict[str, float]


class ControllerView(TypedDict):
    host: str
    home: str
    address: str
    pid: int | None
    role: str


class ProviderView(TypedDict):
    name: str
    type: str
    state: str
    reason: str
    resumes_at: float | None
    allocations: list[dict[str, str]]  # node, id and state


class Status(TypedDict):
    version: str
    pid: int
    epoch: int
    shared: bool
    listen: list[str]
    controllers: list[ControllerView]
    providers: list[ProviderView]
    user: str
    operator: bool
    sees_all: bool
    nodes: int
    running: int
    pending: int
    warnings: list[str]


class Histogram(TypedDict):
    bounds: list[float]
    counts: list[int]
    sum: float


class Summary(TypedDict):
    now: float
    since: float
    jobs: dict[str, int]
    nodes: dict[str, int]
    booked: Amounts
    capacity: Amounts
    histograms: dict[str, Histogram]
    history: list[list[float]]
    running: list[JobView]
    waiting: list[JobView]
    ended: list[JobView]
    warnings: list[str]
