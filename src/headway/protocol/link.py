"""What the controller and an agent say to each other: MessagePack over ZeroMQ with CURVE.

An agent has two DEALER sockets to the controller's ROUTER, both with the node's key. The
controller admits only the keys of nodes and of invitations that have not expired.

The first socket carries a *session*: numbered `Up` and `Down` batches, each counted from 0. The
agent picks a fresh session id, and its first batch begins with `Hello`. ZeroMQ may lose messages
when it reconnects, so whoever sees a gap gives the session up (the controller by sending `Resync`),
and the agent starts another. Batches of other sessions, or from a lower epoch, are dropped.
`Hello` and its answer then put right whatever was missed; nothing else is ever repeated.

A `Hello` that has been held up on an old connection would deny jobs that have started since. So a
first batch must echo the challenge of a `Resync`, and each challenge opens one session only.

The second socket carries calls, which are retried by whoever made them: clients' requests on their
way up, and stream and log calls on their way down. Bulk data therefore never delays a heartbeat.

Peers of different releases ignore the fields that they do not know, so a field may be added, with
a default. Raise `VERSION` when an agent that ignored it would run a job wrongly. An agent of a
lower version keeps its jobs and its lease, and is sent nothing but `UPKEEP`.
"""

from typing import Literal

from msgspec import Struct

from headway.model.config import HooksConfig, LogsConfig
from headway.model.jobs import Allocation, Logs, Program, Span, Target, Traffic, Warn
from headway.model.nodes import Hardware, Load

VERSION = 2

# (job, attempt, step): with the node, it names one supervisor's work. Step 0 is the job's own.
Part = tuple[int, int, int]


class Message(Struct, frozen=True, tag_field="type", omit_defaults=True, gc=False):
    """Each kind spells its tag out, since that is on the wire and in the spool for good."""


class Unreadable(Message, frozen=True, tag="Unreadable"):
    """Stands in for an order or a report that cannot be decoded, and keeps what can.

    An agent also sends it as a report, to say that it could not read an order.
    """

    kind: str = ""  # its tag
    problem: str = ""
    part: Part | None = None
    sent_at: float | None = None


# Orders, from the controller


class Configure(Message, frozen=True, tag="Configure"):
    """The answer to `Hello`, and sent again when the configuration changes."""

    heartbeat: float  # seconds between heartbeats
    prolog: str = ""
    epilog: str = ""
    health_check: str = ""
    hook_timeout: float = float(HooksConfig().timeout)
    sensors: tuple[str, ...] = ()
    controllers: tuple[str, ...] = ()  # every address at which a controller may be found
    foreign_gpu_memory: int = 0
    logs_to: str = LogsConfig().to
    log_size: int = int(LogsConfig().size)
    logs_kept: int = LogsConfig().keep


class Renewed(Message, frozen=True, tag="Renewed"):
    """The answer to `Hello` and to each `Heartbeat`."""

    sent_at: float  # echoed: the lease runs from then
    lease: float | None  # None: there is none, or it is suspended until a later renewal


class Runtime(Struct, frozen=True, omit_defaults=True, gc=False):
    """As `[containers]` says."""

    name: str
    command: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


class Launch(Message, frozen=True, tag="Launch"):
    """Goes to every node of the job or step, also to those where nothing is to run at first.

    Step 0 owns the prolog, the epilog and TMPDIR on its node, and is not reported as ended until
    the job's other steps there are gone. A part that the agent already knows is ignored.
    """

    part: Part
    user: str
    name: str
    command: tuple[str, ...]
    program: Program
    slices: Allocation
    cpus: int  # per process, or ALL_CPUS to split each slice's among its processes
    partition: str = ""
    queue: str = ""
    array_id: int | None = None
    index: int | None = None
    job_slices: Allocation = ()  # for a later step
    main_address: str = ""  # of the first node in `slices`
    time: float | None = None  # seconds that it may run
    leased: bool = True  # killed when the node's lease lapses
    ordinal: int = (
        0  # if not 0, the attempt as users count it: launches that went unused are left out
    )
    slot: int = 0  # if not 0, it starts only when all earlier launches in that slot have ended
    gpus: int = 0  # thousandths for each process; if 0, each sees all of its slice's cards
    unique: str | None = None  # the value of {unique}, if an earlier attempt has chosen one
    project: str = ""
    service_class: str = ""
    runtime: Runtime | None = None  # if its program names an image
    comment: str = ""  # for the hooks
    part_sizes: tuple[int, ...] = ()  # the processes of each part of the job's shape
    item: dict[str, str] | None = None  # of a sweep's task; the controller adds it as it sends this


class Stop(Message, frozen=True, tag="Stop"):
    """Send the stop signal, then SIGKILL after the grace. An unknown part is reported as unused."""

    part: Part
    notice: str = ""  # a key of Templates.end_notices
    grace: float | None = None  # instead of the program's


class Recall(Message, frozen=True, tag="Recall"):
    """Report a launch as unused if it still waits for its slot; otherwise leave it alone."""

    part: Part


class Signal(Message, frozen=True, tag="Signal"):
    part: Part  # with step 0, `target` picks among all the job's steps on the node
    signal: int
    target: Target = "all"
    serial: int = 0  # rises within a part; it is sent in each session until `Signalled`
    lends: bool | None = None  # it suspends the job, whose CPUs others may use; or it resumes it


class Retime(Message, frozen=True, tag="Retime"):
    part: Part
    time: float | None  # the new limit, counted from the part's start
    # How much of that makes up for suspensions, by the controller's clock. That may have been
    # stepped, so a supervisor counts them itself instead.
    paused: float = 0.0
    # A step's warning may be its job's, which is due at the same moment whatever the step's limit.
    replaces_warn: bool = False
    warn: Warn | None = None


class Acknowledge(Message, frozen=True, tag="Acknowledge"):
    """These ends are on disk, so the spool may forget them."""

    parts: tuple[Part, ...]


class Fenced(Message, frozen=True, tag="Fenced"):
    """Every node of the part has reached fence `number`. It may be said more than once."""

    part: Part
    number: int
    entries: dict[str, str] = {}


class CheckHealth(Message, frozen=True, tag="CheckHealth"):
    """Try the spool and run the health check, then report `Health`."""

    routine: bool = False  # nothing is known to be wrong


class Reboot(Message, frozen=True, tag="Reboot"):
    """Run this command, and report `Health` only if it fails."""

    command: str


class Tell(Message, frozen=True, tag="Tell"):
    """Add a line to the part's error stream. It is not sent again."""

    part: Part
    text: str


class Letter(Message, frozen=True, tag="Letter"):
    """News of a job, for a mailbox or a webhook. The node adds the end of the log."""

    to: str  # an address, or a URL
    subject: str
    body: str
    facts: str  # a JSON object, for a webhook
    expires_at: float  # it is tried again until then
    log: str = ""  # a path
    # As under [notify]
    sender: str = ""
    sendmail: str = ""
    smtp: str = ""
    starttls: bool = False


class Notify(Message, frozen=True, tag="Notify"):
    """As the user, deliver the letter, or run `program.notify` in its directory and environment.

    The controller stores this, and sends it again until a node has answered `Notified`.
    """

    user: str
    program: Program
    variables: dict[str, str]
    key: str = ""
    nodes: tuple[str, ...] = ()  # those on which the job ran, which are asked first
    letter: Letter | None = None


Order = (
    Configure
    | Renewed
    | Launch
    | Stop
    | Recall
    | Signal
    | Retime
    | Acknowledge
    | Fenced
    | CheckHealth
    | Reboot
    | Notify
    | Tell
    | Unreadable
)
# The orders that every release understands. They look after what runs, and start nothing.
UPKEEP = (Configure, Renewed, Stop, Recall, Signal, Retime, Acknowledge, Fenced, CheckHealth)


# Reports, from an agent


class Hello(Message, frozen=True, tag="Hello"):
    """Followed by `Ended` for each unacknowledged end, and each running part's `Opened`
    and latest `Fence`.

    If the incarnation is the one that the controller knows, a part that is missing here never
    arrived, and is sent again. Otherwise it counts as lost.
    """

    sent_at: float  # CLOCK_BOOTTIME
    incarnation: str
    hardware: Hardware
    parts: tuple[Part, ...] = ()  # waiting for a slot, running, or ended and unacknowledged
    containment: str = ""
    load: Load | None = None
    ends_in: float | None = None  # seconds until a borrowed machine is taken away


class Sample(Struct, frozen=True, array_like=True, gc=False):
    """What a part had used on this node, once it had run for so many seconds."""

    part: Part
    seconds: float
    cpu_seconds: float
    memory: int  # the most since its last sample


def sample_number(seconds: float, latest: float) -> int:
    """A run that has lasted until `latest` keeps one sample of each number: 80 at most."""
    return int(seconds) >> max(1, int(latest / 80).bit_length())


class Heartbeat(Message, frozen=True, tag="Heartbeat"):
    """Sent at once whenever `lease` has changed, and otherwise as `Configure` says."""

    sent_at: float
    lease: float | None  # the length of the one that its supervisors now go by
    load: Load | None = None
    usage: tuple[tuple[Part, float, int], ...] = ()  # CPU seconds and peak memory so far
    behind: bool = False  # a long message is arriving, which would hold the answer up
    samples: tuple[Sample, ...] = ()  # since the last one


class Ended(Message, frozen=True, tag="Ended"):
    """Every process of the part is gone from this node. Ends of one slot are reported in order."""

    part: Part
    # exit: by itself.  stopped: by order.  lease: killed because the lease lapsed.
    # launch: it could not start, through a fault of the job's.
    # node-fault: it could not start, through a fault of the node's (the spool, the prolog).
    # lost: its supervisor died.  unused: it never began.
    how: Literal[
        "exit",
        "stopped",
        "timeout",
        "out-of-memory",
        "launch",
        "node-fault",
        "lease",
        "lost",
        "unused",
    ] = "exit"
    exit_code: int | None = None  # of the first rank to fail, else 0; 128 + N for signal N
    signal: int | None = None
    rank: int | None = None  # that rank
    highest_code: int = 0
    message: str = ""  # the cause in words, where `how` and the code do not say it all
    started_at: float | None = None  # by the node's clock
    ended_at: float | None = None
    cpu_seconds: float = 0.0
    peak_memory: int = 0
    stage: str = ""  # as in an Outcome
    logs: Logs = ()  # these two as in `Opened`
    unique: str = ""
    system_seconds: float = 0.0
    traffic: Traffic | None = None
    span: Span | None = None
    starts: tuple[int, ...] = ()


class Opened(Message, frozen=True, tag="Opened"):
    """The files to which a job that is still running writes on this node."""

    part: Part
    logs: Logs
    unique: str = ""  # the value of {unique} in their paths
    span: Span | None = (
        None  # in a pack; or, for a later attempt, where it begins in its first file
    )
    starts: tuple[int, ...] = ()  # of a later attempt: where it begins in each of `logs`


class Fence(Message, frozen=True, tag="Fence"):
    """This node's share of a part on several nodes has reached fence `number`.

    Fence 0 comes after the prolog and before any process starts, so that all ranks start or none.
    Later ones are MPI's barriers. `entries` is everything that this node has published so far.
    """

    part: Part
    number: int
    entries: dict[str, str] = {}


class Health(Message, frozen=True, tag="Health"):
    """The answer to `CheckHealth`; or, unasked, a fault such as a failed epilog."""

    fault: str = ""


class Signalled(Message, frozen=True, tag="Signalled"):
    """The part's signals up to this one have been passed to its supervisor."""

    part: Part
    serial: int


class Notified(Message, frozen=True, tag="Notified"):
    """The command of a `Notify` has run, with whatever result; or its letter has been taken."""

    key: str


Report = Hello | Heartbeat | Ended | Opened | Fence | Health | Signalled | Notified | Unreadable


# The session


class Up(Message, frozen=True, tag="Up"):
    session: str
    seq: int
    reports: tuple[Report, ...]
    version: int = 0  # these two are set in the first batch
    challenge: str = ""


class Down(Message, frozen=True, tag="Down"):
    session: str
    seq: int
    epoch: int
    orders: tuple[Order, ...]
    blobs: dict[str, bytes] = {}  # those that these orders' programs name


class Resync(Message, frozen=True, tag="Resync"):
    """The controller does not know this session, or has missed a part of it."""

    session: str
    challenge: str = ""  # for the next one


class Dismiss(Message, frozen=True, tag="Dismiss"):
    """The agent or the enrolment is refused for good. The agent gives the reason and exits."""

    reason: str


# Calls. Their headers and replies are those of `headway.protocol.frames`.


class Attach(Message, frozen=True, tag="Attach"):
    """Sent on the second socket with each heartbeat and new session: calls go to its sender."""

    version: int = 1


class Relay(Message, frozen=True, tag="Relay"):
    """A client's request, from the node's Unix socket. The node vouches for `user`."""

    call: int
    user: str
    header: bytes
    data: bytes = b""


class Call(Message, frozen=True, tag="Call"):
    """A request of `headway.protocol.streams`, which the controller has found to be allowed."""

    call: int
    user: str  # the job's: files are read with this user's rights
    header: bytes
    data: bytes = b""


class Answer(Message, frozen=True, tag="Answer"):
    """To a `Relay` or a `Call`."""

    call: int
    header: bytes
    data: bytes = b""


# Long messages. `headway.protocol.transport.pieces` says why.


class Piece(Message, frozen=True, tag="Piece"):
    """A stretch of an encoded message. The controller answers each with a `Receipt`."""

    offset: int
    size: int  # of the whole
    data: bytes


class Receipt(Message, frozen=True, tag="Receipt"):
    """Shows a sender that the line is alive, while its pings wait behind its pieces."""


class Extend(Message, frozen=True, tag="Extend"):
    """A copy of a `Renewed` on the second socket, for an agent that is `behind` on the first."""

    session: str
    epoch: int
    renewed: Renewed


# Joining, on a connection that uses an invitation's key


class Enrol(Message, frozen=True, tag="Enrol"):
    name: str
    key: str  # the new node's public key, in Z85
    hardware: Hardware
    version: int


class Enrolled(Message, frozen=True, tag="Enrolled"):
    user: str | None  # as Node.user


ToController = Up | Attach | Relay | Answer | Enrol | Piece
ToAgent = Down | Resync | Dismiss | Call | Answer | Enrolled | Piece | Receipt | Extend
