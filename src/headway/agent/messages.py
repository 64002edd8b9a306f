"""What an agent, its supervisors and its errands say to each other.

Supervisors outlive an upgrade, and the spool stores some of these (`spool.Entry`).
So fields may be added, with defaults; anything else needs a new `spool.VERSION`. A kind of message
that a supervisor does not know is skipped, but ends one of release 0.1, and so its job.
"""

import time
from typing import Literal

from headway.model.jobs import Program
from headway.protocol import link, streams
from headway.protocol.link import Message, Part

GpuVendor = Literal["nvidia", "amd", "intel"]
GPU_VARIABLES: dict[GpuVendor, str] = {
    "nvidia": "CUDA_VISIBLE_DEVICES",
    "amd": "ROCR_VISIBLE_DEVICES",
    "intel": "ZE_AFFINITY_MASK",
}
DeviceFiles = tuple[tuple[int, int], ...]  # major and minor numbers
LETTER_SECONDS = 60  # that the delivery of one may take


def clock() -> float:
    """Seconds on a clock that all processes share, and that runs on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def ordinal(launch: link.Launch) -> int:
    """The attempt as users count it."""
    return launch.ordinal or launch.part[1]


def lapsed(leased: bool, until: float | None, now: float) -> bool:
    """Whether a supervisor must kill a part, or not begin it."""
    return leased and until is not None and now >= until


def job_part(part: Part) -> Part:
    return (part[0], part[1], 0)


# To a supervisor


class Setup(Message, frozen=True, tag="Setup"):
    """An agent's first message on a connection, and sent again when the hooks change."""

    node: str
    home: str
    shared: bool = False  # jobs run as their users, not as the agent's
    cards: tuple[str, ...] = ()  # what its vendor's variable calls each
    cgroup: str = ""  # the delegated directory, if any
    prolog: str = ""
    epilog: str = ""
    hook_timeout: float = 300.0
    gpu_vendor: GpuVendor = "nvidia"
    card_files: tuple[DeviceFiles, ...] = ()  # those that each card needs
    guarded_files: DeviceFiles = ()  # of all the host's cards, if a job may open only its own
    card_domains: tuple[int, ...] = ()  # the NUMA domain of each card, or -1
    hosts_file: str = ""  # shown to jobs as /etc/hosts, so that the names of local nodes resolve
    hook_variables: dict[str, str] = {}  # more for the prolog and the epilog, as templates


class Blobs(Message, frozen=True, tag="Blobs"):
    """For each `Work` that follows, until the next of these."""

    blobs: dict[str, bytes]


class Work(Message, frozen=True, tag="Work"):
    """A launch, with what the agent chose for it. In the spool it says that the part has begun."""

    launch: link.Launch
    tmpdir: str
    job_began_at: float  # Unix seconds at which the job reached this node
    cpus: tuple[int, ...] = ()  # to pin it to
    job_supervisor: str = ""  # for a later step, the directory of step 0's supervisor


class Lease(Message, frozen=True, tag="Lease"):
    until: float | None  # by `clock`


class Ask(Message, frozen=True, tag="Ask"):
    call: int
    request: streams.Read | streams.Write | streams.Resize | streams.Watch | streams.Type
    data: bytes = b""


class Retire(Message, frozen=True, tag="Retire"):
    """Nothing more will come."""


class Join(Message, frozen=True, tag="Join"):
    """From a step's supervisor to the job's, so that the job rules its steps without the agent.

    The step starts at `Admit`, obeys the stops and signals that follow, and hangs up when it ends.
    """

    part: Part
    pid: int


class Admit(Message, frozen=True, tag="Admit"):
    pass


PartOrder = link.Stop | link.Recall | link.Signal | link.Retime | link.Fenced | link.Tell
ToSupervisor = (
    Setup | Blobs | Work | Lease | Ask | Retire | Join | Admit | PartOrder | link.Acknowledge
)


# From a supervisor


class Greeting(Message, frozen=True, tag="Greeting"):
    """The answer to the first `Setup`. Each unacknowledged `Result` and any `Fence` follow."""

    pid: int
    parts: tuple[Part, ...] = ()  # running, or ended and unacknowledged
    streams: tuple[Part, ...] = ()
    skips_unknown: bool = False  # so it may be sent what release 0.1 did not have


class Result(Message, frozen=True, tag="Result"):
    ended: link.Ended
    fault: str = ""  # of the node's, found while cleaning up
    unsynced: bool = False  # it was noted before its output was on disk, so a reboot undoes it


class Usage(Message, frozen=True, tag="Usage"):
    part: Part
    cpu_seconds: float
    peak_memory: int
    seconds: float = 0.0  # that the part has run, suspensions aside
    memory: int = 0  # the most since the last of these


class Reply(Message, frozen=True, tag="Reply"):
    """To an `Ask` or an errand."""

    call: int = 0
    result: dict[str, int | bool] = {}
    data: bytes = b""
    error: dict[str, str] | None = None  # as `frames.error_fields` gives


def unknown_part(request: streams.NodeRequest) -> dict[str, int | bool]:
    """The result of a request for streams that this node does not have."""
    if isinstance(request, streams.Write | streams.Type):
        return {"offset": 0, "closed": False, "unknown": True}
    reads = isinstance(request, streams.Read | streams.Watch)
    return {"end": False, "unknown": True} if reads else {}


class Dropped(Message, frozen=True, tag="Dropped"):
    """The part's streams are gone."""

    part: Part


FromSupervisor = Greeting | Result | Usage | Reply | Dropped | link.Fence | link.Opened


# Only in the spool


class Spawned(Message, frozen=True, tag="Spawned"):
    """The first processes of the part that is running, as pid and start time."""

    processes: tuple[tuple[int, int], ...]


class Withdrawn(Message, frozen=True, tag="Withdrawn"):
    """The part did not begin after all."""

    part: Part


# Errands: what the agent needs done with a user's rights. `user` is None for the agent's own.


class ReadPiece(Message, frozen=True, tag="ReadPiece"):
    user: str | None
    path: str
    offset: int


class RemoveTree(Message, frozen=True, tag="RemoveTree"):
    user: str | None
    path: str


class RunNotify(Message, frozen=True, tag="RunNotify"):
    user: str | None
    program: Program
    environment: bytes
    variables: dict[str, str]
    timeout: float


class WritePiece(Message, frozen=True, tag="WritePiece"):
    user: str | None
    request: streams.WriteFile
    data: bytes


class Survey(Message, frozen=True, tag="Survey"):
    """List the descendants of a supervisor."""

    user: str | None
    supervisor: int


class SendMail(Message, frozen=True, tag="SendMail"):
    user: str | None
    letter: link.Letter


class CallWebhook(Message, frozen=True, tag="CallWebhook"):
    user: str | None
    letter: link.Letter


Errand = ReadPiece | WritePiece | RemoveTree | RunNotify | Survey | SendMail | CallWebhook
ERRAND = (
    b"errand"  # asks the fork server for one; any other request is a new supervisor's directory
)
