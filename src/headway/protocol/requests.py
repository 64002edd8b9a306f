"""What a client may ask of the controller. Clients write these as plain JSON, with an `op` key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model import limits
from headway.model.jobs import (
    DEFAULT_PROGRAM,
    DEFAULT_RULES,
    Dependency,
    Need,
    Program,
    Rules,
    Shape,
    State,
    Target,
    Value,
)
from headway.model.nodes import Hardware
from headway.protocol.accounting import AccountingRequest
from headway.protocol.autoscale import Provide
from headway.protocol.calls import CallRequest
from headway.protocol.monitoring import MonitoringRequest
from headway.protocol.streams import StreamRequest

Text = Annotated[str, Meta(max_length=limits.TEXT_LENGTH, pattern=r"^[^\x00]*$")]
Id = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]
Count = Annotated[int, Meta(ge=1, le=limits.PROCESSES)]
Priority = Annotated[int, Meta(ge=-(2**31), le=2**31)]
Seconds = Annotated[float, Meta(ge=0, le=limits.SECONDS)]
Moment = Annotated[float, Meta(ge=0, le=2**35)]
SignalNumber = Annotated[int, Meta(ge=1, le=64)]
Patience = Annotated[float, Meta(ge=0, le=60)]  # how long the reply may be held back
Texts = Annotated[tuple[Text, ...], Meta(max_length=limits.HOSTS)]
Labels = Annotated[tuple[tuple[Text, Text], ...], Meta(max_length=100)]
ProgramField = Literal[
    "directory", "input", "output", "error", "notify_to", "notify_on", "limits", "warn"
]
Dependencies = Annotated[tuple[Dependency, ...], Meta(max_length=limits.DEPENDENCIES)]


class Submission(Value, frozen=True):
    """One job. Its program names blobs by their keys in the request, not by digest."""

    name: Text
    command: tuple[str, ...] = ()
    shape: Shape = Shape()
    program: Program = DEFAULT_PROGRAM
    rules: Rules = DEFAULT_RULES
    queue: Text = ""
    priority: Priority = 0
    array: str = ""  # as in 1-100:2%10
    after: Dependencies = ()
    after_any: bool = False
    held: bool = False
    begin: Moment | None = None
    comment: Text = ""
    labels: Labels = ()
    deadline: Moment | None = None


class Selector(Value, frozen=True):
    """Jobs that match every field that is given."""

    ids: Texts = ()  # 12, 12_3 or 12_[1-5]
    users: Texts = ()
    mine: bool = False
    names: Texts = ()
    states: tuple[State, ...] = ()
    partitions: Texts = ()
    queues: Texts = ()
    nodes: Texts = ()
    patterns: Annotated[tuple[Text, ...], Meta(max_length=100)] = ()  # of names, with * and ?
    containing: Text = ""  # in the name, in any letter case


class Changes(Value, frozen=True):
    """None leaves a setting as it is."""

    name: Text | None = None
    comment: Text | None = None
    priority: Priority | None = None
    queue: Text | None = None
    partition: Text | None = None
    time: Seconds | None = None  # 0 lifts the limit
    cpus: int | None = None
    procs: Count | None = None
    nodes: Count | None = None
    needs: tuple[Need, ...] = ()  # each replaces the need of its name; an amount of 0 drops it
    gpu_model: Text | None = None
    require: Texts | None = None
    on: Texts | None = None
    include: Texts | None = None
    exclude: Texts | None = None
    begin: Moment | None = None
    after: Dependencies | None = None
    after_any: bool | None = None
    cap: Id | None = None  # of an array; 0 lifts it
    rerun: bool | None = None
    labels: Labels = ()  # each replaces the label of its name
    contiguous: bool | None = None
    reservation: Id | None = None  # 0 for none
    shape: Shape | None = None  # in place of all that it asks for, before the other changes
    program: Program = DEFAULT_PROGRAM  # from which only the next are taken
    program_fields: tuple[ProgramField, ...] = ()
    min_time: Seconds | None = None  # 0 lifts this, and the next
    deadline: Moment | None = None
    project: Text | None = None
    service_class: Text | None = None


class Request(Struct, frozen=True, tag_field="op", gc=False):
    pass


# Jobs. The views that come back are made in `headway.controller.views.jobs`.


class Submit(Request, frozen=True, tag="submit"):
    """All or none. Result: {"ids": [...]}."""

    jobs: tuple[Submission, ...]
    blobs: dict[str, bytes] = {}


class Resubmit(Request, frozen=True, tag="resubmit"):
    """As `Submit`, with `job`'s environment and its other blobs, whose keys are their digests."""

    job: Text
    submission: Submission
    variables: bytes = b""  # added to that environment
    blobs: dict[str, bytes] = {}


class DryRun(Request, frozen=True, tag="dry-run"):
    """Result: as for `Why`."""

    job: Submission
    blobs: dict[str, bytes] = {}
    like: Text = ""  # with this job, and the next, it stands for a `Resubmit`
    variables: bytes = b""


class OpenPool(Request, frozen=True, tag="open-pool"):
    """Workers like `job`, for a new executor or a given one. Result: {"executor", "pool"}."""

    job: Submission
    most: Count
    idle: Patience
    executor: Id | None = None
    blobs: dict[str, bytes] = {}


class Why(Request, frozen=True, tag="why"):
    job: Text
    latest: bool = False  # also work out "latest_start", which takes as long again


class ListJobs(Request, frozen=True, tag="jobs"):
    """One page, by id. Result: {"jobs": [views], "next": the cursor for the next page, or null}.

    Unknown ids are left out. Ended jobs are listed only if `ended_since` or ids are given.
    """

    select: Selector = Selector()
    ended_since: Moment | None = None
    tasks: bool = False  # also the tasks that have a record; the array's view has the others
    detail: bool = False  # as `Show`
    raw: bool = False  # adds "record", the job's fields as in `headway.model.jobs`, less defaults
    cursor: Id | None = None
    newest_first: bool = False
    limit: Annotated[int, Meta(ge=1, le=200)] = 200


class Show(Request, frozen=True, tag="show"):
    job: Text
    raw: bool = False


class ShowScript(Request, frozen=True, tag="script"):
    """Result: {"script": base64, or null}."""

    job: Text


class ListItems(Request, frozen=True, tag="items"):
    """Result: {"columns", "shown", "count", "piece": base64 of the one with that number}."""

    job: Text
    piece: Id = 0


class Wait(Request, frozen=True, tag="wait"):
    """Result: {"jobs": [views]}, once all have come that far or `patience` has passed."""

    jobs: Annotated[tuple[Text, ...], Meta(max_length=200)]
    until: Literal["ended", "started"] = "ended"
    raw: bool = False
    patience: Patience = 20


class Action(Request, frozen=True):
    """Acts on what it can. Result: {"count", "jobs": [{"id", "state"}], "errors": [{"id", ...}]}.

    `jobs` gives the first thousand as they were before; an error has the fields of any other.
    Without ids, only jobs that have not ended and that the caller may change are selected.
    """

    select: Selector


class Cancel(Action, frozen=True, tag="cancel"):
    reason: Text = ""
    grace: Seconds | None = None


class Hold(Action, frozen=True, tag="hold"):
    lock: bool | None = None  # whether only an operator can release them; by default as it was
    running: bool = False  # those that run too. They go on, but are not run again until released


class Release(Action, frozen=True, tag="release"):
    pass


class Suspend(Action, frozen=True, tag="suspend"):
    pass


class Resume(Action, frozen=True, tag="resume"):
    pass


class Requeue(Action, frozen=True, tag="requeue"):
    delay: Seconds = 0
    hold: bool = False
    downstream: bool = False  # also, unchanged, what was cancelled because of these jobs
    changes: Changes | None = None
    variables: bytes = b""  # added to their environment
    script: bytes | None = None  # in place of theirs


class SendSignal(Action, frozen=True, tag="signal"):
    signal: SignalNumber
    target: Target = "all"
    step: Id | None = None


class Update(Action, frozen=True, tag="update"):
    changes: Changes
    step: Id | None = None  # of which only the time limit can change


class Tell(Request, frozen=True, tag="tell"):
    """Show a line to whoever follows a running job: in its error stream, or at its client."""

    job: Text
    text: Text


# Inside a job


class Listen(Request, frozen=True, tag="listen"):
    """For the client of a job that runs nothing. Result: {"told": those after the first `heard`}.

    It is null once the job has ended.
    """

    job: Text
    heard: Id = 0
    patience: Patience = 20


class StartStep(Request, frozen=True, tag="start-step"):
    """Result: {"step": its view}, or {"step": null} if the job's resources stayed busy.

    The step is attached: it ends unless `Renew` keeps naming it.
    """

    job: Text
    name: Text
    command: tuple[str, ...]
    shape: Shape
    program: Program
    overlap: bool = False
    overcommit: bool = False  # its processes share the job's CPUs, however many they are
    blobs: dict[str, bytes] = {}
    patience: Patience = 20


class WaitStep(Request, frozen=True, tag="wait-step"):
    """Result: {"step": its view}, once it has ended or `patience` has passed."""

    job: Id
    attempt: Id  # the launch number, as in a step's view
    step: Id
    patience: Patience = 20


class StopStep(Request, frozen=True, tag="stop-step"):
    job: Text
    step: Id
    grace: Seconds | None = None


class Finish(Request, frozen=True, tag="finish"):
    """End a job that runs nothing itself, as its client's work has ended with this code."""

    job: Id
    exit_code: Annotated[int, Meta(ge=0, le=255)] = 0


class Comment(Request, frozen=True, tag="comment"):
    job: Text
    rank: Id
    text: Text


class ReportFailed(Request, frozen=True, tag="report-failed"):
    job: Text
    node: Text
    reason: Text


class Renew(Request, frozen=True, tag="renew"):
    """Keep attached jobs, steps and reservations alive. Result: {"lease": seconds}.

    If the connection that last renewed them closes, their lease is cut short.
    """

    jobs: tuple[Id, ...] = ()
    steps: tuple[tuple[Id, Id], ...] = ()  # job, step
    reservations: tuple[Id, ...] = ()


# Reservations


class Reserve(Request, frozen=True, tag="reserve"):
    """Result: its view."""

    count: Count | None = None  # by default, all that `on` names
    on: Texts = ()
    starts_at: Moment | None = None
    seconds: Seconds | None = None
    name: Text = ""
    users: Texts | None = None  # by default the caller; none, for maintenance
    leased: bool = False
    accounts: Texts = ()
    repeats: Seconds = 0
    force: bool = False  # jobs that are on its nodes are no obstacle, and run on
    overlap: bool = False  # nor are other reservations


class ChangeReservation(Request, frozen=True, tag="change-reservation"):
    """None leaves a setting as it is. Result: its view."""

    reservation: Id
    count: Count | None = None
    on: Texts | None = None
    starts_at: Moment | None = None
    seconds: Seconds | None = None
    users: Texts | None = None
    accounts: Texts | None = None
    repeats: Seconds | None = None
    overlap: bool = False


class Take(Request, frozen=True, tag="take"):
    """Result: {"nodes": [...], "remaining"}."""

    reservation: Id
    count: Count


class Free(Request, frozen=True, tag="free"):
    reservation: Id
    main_dead: bool = False


class ListReservations(Request, frozen=True, tag="reservations"):
    """Result: {"reservations": [views], "available": names of the nodes that could be reserved}."""


# The cluster


class Status(Request, frozen=True, tag="status"):
    pass


class ListNodes(Request, frozen=True, tag="nodes"):
    """Result: {"nodes": [views]}."""

    names: Texts = ()


class Suits(Request, frozen=True, tag="suits"):
    """Result: {"nodes": the names of those that meet a job's requirements at present}."""

    require: Annotated[tuple[Text, ...], Meta(max_length=256)]


class Access(Request, frozen=True, tag="access"):
    """Result: {"queues": for each user, those among the configured ones that take their jobs}."""

    users: Annotated[tuple[Text, ...], Meta(max_length=100)]


class ListPartitions(Request, frozen=True, tag="partitions"):
    """Result: {"partitions": [views]}."""


class ListQueues(Request, frozen=True, tag="queues"):
    """Result: {"queues": [views]}."""


class ListAttributes(Request, frozen=True, tag="attributes"):
    """Result: {"attributes": [definitions], "cluster": {name: value}}."""


class Plan(Request, frozen=True, tag="plan"):
    """The next starts, as `Why` tells them. Result: {"bookings": [views], "ends"}.

    `ends` has the likely end of each job that runs on `nodes`, by its id, if that can be told.
    """

    nodes: Texts = ()


class Usage(Request, frozen=True, tag="usage"):
    """Result: {"usage": [rows]}, by user and queue."""

    since: Moment
    until: Moment | None = None
    by: Literal["user", "queue"] | None = None  # by default, both


class AskHost(Request, frozen=True, tag="host"):
    """Result: {"value"}. `name` is an attribute's, or for slots a job's id."""

    node: Text
    question: Literal["attribute", "scaling", "slots"]
    name: Text


class ChangeNodes(Request, frozen=True, tag="node"):
    names: Texts
    action: Literal["drain", "resume", "down", "remove", "reboot"]
    reason: Text = ""
    force: bool = False


class CheckNodes(Request, frozen=True, tag="check-nodes"):
    """Refused if a waiting job could never start with nodes of these sizes. None: without it."""

    sizes: dict[Text, Hardware | None]


class AddLocalNode(Request, frozen=True, tag="add-local-node"):
    """Result: {"controllers", "controller_key", "user"}, for the node's identity."""

    name: Text
    key: Annotated[str, Meta(min_length=40, max_length=40)]
    cpus: Id
    memory: Id
    gpus: Annotated[int, Meta(ge=0, le=1024)]


class Invite(Request, frozen=True, tag="invite"):
    """Result: {"token", "expires_at"}."""

    seconds: Seconds = 3600
    user: Text | None = None  # by default all on a shared cluster, and else its owner
    uses: Annotated[int, Meta(ge=1, le=limits.HOSTS)] = 1  # how many machines it admits


class ApplyConfig(Request, frozen=True, tag="apply-config"):
    """Result: {"notes": where commands have said otherwise, and so the file has no effect}."""

    text: str
    overrule: bool = False  # there the file is to win instead


class ShowConfig(Request, frozen=True, tag="config"):
    """Result: {"text": as applied, "settings": with the defaults, "changes": by commands}."""


class Stop(Request, frozen=True, tag="stop"):
    """Suspend the nodes' leases, then exit. Result: {"missed": nodes that did not confirm}."""


class NewToken(Request, frozen=True, tag="new-token"):
    """Result: {"token", "id", "expires_at"}."""

    seconds: Seconds


class ListTokens(Request, frozen=True, tag="tokens"):
    """Result: {"tokens": [{"id", "user", "expires_at"}]}."""


class RevokeToken(Request, frozen=True, tag="revoke-token"):
    id: Text


AnyRequest = (
    Submit
    | Resubmit
    | ListItems
    | DryRun
    | Why
    | ListJobs
    | Show
    | ShowScript
    | Wait
    | Cancel
    | Hold
    | Release
    | Suspend
    | Resume
    | Requeue
    | SendSignal
    | Update
    | StartStep
    | WaitStep
    | StopStep
    | Finish
    | Comment
    | ReportFailed
    | Renew
    | Reserve
    | ChangeReservation
    | Tell
    | Listen
    | Take
    | Free
    | ListReservations
    | Status
    | ListNodes
    | Suits
    | Access
    | ListPartitions
    | ListQueues
    | ListAttributes
    | Plan
    | Usage
    | AskHost
    | ChangeNodes
    | CheckNodes
    | AddLocalNode
    | Invite
    | ApplyConfig
    | ShowConfig
    | Stop
    | NewToken
    | ListTokens
    | RevokeToken
    | Provide
    | MonitoringRequest
    | AccountingRequest
    | OpenPool
    | CallRequest
    | StreamRequest
)
