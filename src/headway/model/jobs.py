"""A job: what it needs, what it runs, and what became of it.

These records are stored as JSON, by field name and without their defaults. So a field may be
added, with a default; renaming one or changing a default needs a migration.
`tests/upgrade/formats.txt` lists them, and a test holds the code to it.
"""

import math
import sys
from enum import StrEnum
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headway.model.indices import Indices

ALL_CPUS = -1
STAND_INS = 2**61  # the scheduler's copies of a job have its id plus multiples of this
DISK = "tmp"  # the consumable that stands for the disk under a node's TMPDIR
WHOLE_GPU = 1000  # GPUs are counted in thousandths, so that fractions add up exactly


class State(StrEnum):
    """`headway.cluster.jobs.states` has the ways from one to another."""

    PENDING = "pending"
    RUNNING = "running"
    SUSPENDED = "suspended"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    NODE_FAILED = "node_failed"


STARTED = frozenset({State.RUNNING, State.SUSPENDED})  # it has processes on its nodes
LIVE = STARTED | {State.PENDING}


class Value(Struct, frozen=True, omit_defaults=True, gc=False):
    """A record that never changes, so that equal ones can be shared."""


class Record(Struct, omit_defaults=True, eq=False, gc=False):
    """A record that `headway.cluster` changes in place. It must not be part of a cycle."""


class Need(Value, frozen=True):
    """An amount of `memory` (bytes), of `gpus` (thousandths) or of a consumable attribute."""

    name: str
    amount: int
    per: Literal["cpu", "process", "node", "job"] = "process"


class Shape(Value, frozen=True, cache_hash=True):
    """Everything that decides where and whether a job fits. Equal shapes are refused as one."""

    partition: str = ""  # empty until admission picks the default
    time: float | None = None  # the limit, in seconds
    cpus: int = 0  # per process, or ALL_CPUS; 0 until admission picks the default
    needs: tuple[Need, ...] = ()
    gpu_model: str = ""
    procs: int = 1
    max_procs: int | None = None  # with `procs`, a range: the job gets the most that fit
    nodes: int | None = None  # ranks are split evenly, and the first nodes take the remainder
    max_nodes: int | None = None  # with `nodes`, a range; `procs` grows to one for each node
    procs_per_node: int | None = None  # exactly this many on each node
    # Without a node count: the fewest nodes, each host filled in turn, or one per host per lap.
    # With one, `fill-first` gives the first nodes all that fit, and leaves one for each other.
    spread: Literal["pack", "fill", "round-robin", "fill-first"] = "pack"
    exclusive: bool = False
    require: tuple[str, ...] = ()  # such as "mem_free>=4G"
    on: tuple[str, ...] = ()  # only among these nodes
    include: tuple[str, ...] = ()  # these nodes, and others if it needs more
    prefer: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    reservation: int | None = None
    min_time: float | None = None  # it may start with a limit as short as this, to start sooner
    project: str = ""  # admission fills these two in, where any are configured
    service_class: str = ""

    contiguous: bool = False  # its nodes follow each other in the cluster's order
    alike: tuple[str, ...] = ()  # requirements, of which all its nodes meet the same one
    # They start together, each on nodes of its own. Admission then works out `procs` and `cpus`.
    parts: tuple["Shape", ...] = ()

    @property
    def least_time(self) -> float:
        return self.min_time or self.time or 0

    least_stay: float = 0.0  # without a limit: the seconds that a borrowed node must have left


_times: dict[float | None, float | None] = {}
_MOST_TIMES = 200_000


@lru_cache(maxsize=4096)
def _shared_need(need: Need) -> Need:
    return Need(sys.intern(need.name), need.amount, need.per)


def lean(shape: Shape) -> Shape:
    """An equal one that shares its parts with others, which counts when a million all differ."""
    needs = tuple(map(_shared_need, shape.needs))
    if len(_times) > _MOST_TIMES:
        _times.clear()
    time = _times.setdefault(shape.time, shape.time)
    return replace(shape, partition=sys.intern(shape.partition), time=time, needs=needs)


def lean_command(command: tuple[str, ...]) -> tuple[str, ...]:
    return (_shared_word(command[0]), *command[1:]) if command else ()


@lru_cache(maxsize=256)
def _shared_word(word: str) -> str:
    return word


class Slice(Value, frozen=True):
    """What a job or a step holds on one node."""

    node: str
    procs: int
    cpus: int  # for all its processes; every CPU of the node if the job is exclusive
    memory: int = 0  # 0 books none and sets no limit
    gpus: tuple[tuple[int, int], ...] = ()  # (card, thousandths)
    consumed: tuple[tuple[str, int], ...] = ()


Allocation = tuple[Slice, ...]  # in rank order; the first is on the main node

# Who gets a signal: every process, only those that the job began with, or only its later steps.
Target = Literal["all", "main", "steps"]


# Files that a job writes: "output" or "error", and a path, which may be relative to its directory.
Logs = tuple[tuple[str, str], ...]
Span = tuple[int, int | None]  # where a job's output begins in a pack, and where it ends once known

Limit = Literal["as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack"]


class Warn(Value, frozen=True):
    """A signal that tells a job that its time limit is near."""

    signal: int
    before: float  # seconds ahead of the time limit
    target: Target = "all"


class Templates(Value, frozen=True):
    """Text that is filled in at launch; `headway.model.templates` lists the fields."""

    variables: dict[str, str] = {}
    files: dict[str, str] = {}  # a name, and a line that is repeated for each node
    # For the job's error stream, by cause: cancelled, timeout, out_of_memory, node_failed, requeued
    end_notices: dict[str, str] = {}
    path: str = ""  # a directory that comes first on PATH
    pid_variable: str = ""  # the name of a variable that tells each rank its own process id


class Pinning(Value, frozen=True):
    """How a node's ranks divide what their job holds there, where equal parts will not do.

    A list has an entry for each local rank, and starts over if there are more ranks.
    """

    # Each rank gets CPUs of its own, and with them the job's others of the same core, socket or
    # NUMA domain. "" leaves ranks together that do not use all of the job's CPUs.
    unit: Literal["", "thread", "core", "socket", "numa"] = ""
    across_sockets: bool = False  # ranks are dealt to the sockets in turn
    cpus: tuple[tuple[int, ...], ...] = ()  # the machine's numbers, which must be the job's
    gpus: tuple[tuple[int, ...], ...] = ()  # places among the cards that it would see otherwise
    near_gpus: bool = False  # only the cards that lie nearest to its CPUs
    ranks_per_gpu: int = 0  # so many ranks in a row see one card
    # Where its memory comes from: only, or by preference, its CPUs' domains or those of `domains`.
    memory: Literal["", "only", "prefer"] = ""
    domains: tuple[tuple[int, ...], ...] = ()


# `time-N`: N per cent of the time limit has passed. `tasks`: for each task, and not for the array.
Event = Literal["start", "end", "fail", "requeue", "time-50", "time-80", "time-90", "time", "tasks"]


class Program(Value, frozen=True, cache_hash=True):
    """How a job or a step is run, apart from its command."""

    directory: str = "/"
    # The command runs once per process, or once on the main node, or there is none and the job
    # only holds its nodes for steps.
    runs: Literal["per-process", "once", "nothing"] = "per-process"
    # Digests of blobs, each stored once; empty for none. With a script, the command is its
    # arguments. An environment is NAME=VALUE entries with NUL between them; templates are JSON.
    script: str = ""
    environment: str = ""
    templates: str = ""
    # Path templates, relative to the directory. An empty one is the attached client's stream if
    # `streams` is set; otherwise input is empty, output is dropped, and errors go with the output.
    input: str = ""
    output: str = ""
    error: str = ""
    streams: bool = False
    input_rank: int | None = None  # the one rank that reads the client's input; by default all
    terminal: tuple[int, int] | None = None  # rows and columns of a terminal for rank 0
    append: bool = False  # a rerun appends in any case
    umask: int = 0o022
    stop_signal: int = 15
    grace: float = 10.0  # seconds between the stop signal and SIGKILL
    warn: Warn | None = None
    fail_together: bool = True  # one failed rank ends the others
    cyclic: bool = False  # a step's ranks are dealt to its nodes in turn, and not in blocks
    # Of each process: a soft limit, and a hard one unless that stays as it is. The greatest amount
    # stands for no limit.
    limits: tuple[tuple[Limit, int, int | None], ...] = ()
    notify: str = ""  # a shell command that is run as the user when the job has ended
    binding: Literal["threads", "cores"] = "threads"  # or one thread of each of its cores
    shared_cpus: bool = False  # a node's ranks are not pinned apart
    interpreter: tuple[str, ...] = ()  # what runs the script, in place of its #! line
    notify_to: tuple[str, ...] = ()  # `mailto:ADDRESS`, or the URL of a webhook
    notify_on: tuple[Event, ...] = ("end",)
    pinning: Pinning | None = None
    rank_nodes: tuple[str, ...] = ()  # of a step: the node of each rank
    pmix: bool = False  # its ranks find each other through PMIx
    reports_exits: bool = False  # its streams tell of each rank's end
    unbuffered: bool = False  # its output stream is a terminal, so that programs hold nothing back
    pack: str = ""  # a directory of files that hold many jobs' output, in place of `output`
    image: str = ""  # of the container that each process runs in
    mounts: tuple[tuple[str, str, bool], ...] = ()  # outside, inside, and whether it is read-only
    core_size: int = 1  # with `cores`, the CPUs that were booked for each that it uses
    items: str = ""  # of a sweep: the digest of a manifest, as in `headway.model.sweeps.items`


class Rules(Value, frozen=True, cache_hash=True):
    """When a job is run again, and when it is given up."""

    retries: int = 0
    rerun: bool = True  # after a lost node or preemption
    requeue_on_timeout: bool = False
    preemptible: bool = True
    attached: bool = False  # it ends when its client vanishes
    outwait_dependencies: bool = False  # stays pending when they can no longer be met
    outlives_nodes: bool = False  # it goes on without a node that is lost, unless that is its first
    forgiving: bool = False  # for its dependencies, any end counts as success
    requeue_on_exit: int | None = None  # the exit code by which it asks to be run again
    hold_on_exit: int | None = None  # and the one for that, but not until it is released
    grow_memory: float = 1.0  # by this factor, for the attempt after one that ran out of it
    grow_time: float = 1.0
    # What is asked for by earlier jobs' needs. It grows when that is wrong, whatever `retries` is.
    auto: tuple[Literal["memory", "time"], ...] = ()
    unjudged: bool = False  # it has grown, and waits for the site's submit rule


class Dependency(Value, frozen=True):
    """Something that another job must have done before this one may start."""

    # `same-index`: each task waits for the success of that array's task with its own index.
    # `alone`: no earlier job of this user and name is left; `job` is the latest of those.
    kind: Literal["ok", "any", "failed", "started", "same-index", "alone"]
    job: int = 0
    index: int | None = None
    delay: float = 0.0  # seconds after the start, for `started`


class Outcome(Value, frozen=True):
    """How an attempt or a step ends. The first fatal cause is the one that is kept."""

    state: State
    # exit, signal, launch, cancelled, client-lost, timeout, out-of-memory, node-lost, node-fault,
    # allocation-ended, preempted, requeued, dependency or deadline
    cause: str = "exit"
    message: str = ""
    by: str = ""  # the user who asked for it
    stage: str = ""  # where a launch failed, if at the `directory` or at a `stream`
    rank: int | None = None  # the first of several to fail, and its node
    node: str = ""


class DueSignal(Value, frozen=True):
    """A signal that a node has yet to confirm."""

    node: str
    serial: int
    signal: int
    target: Target
    lends: bool | None = None  # as in the order


class Traffic(Value, frozen=True):
    """Bytes that processes have read and written: in all, and the most of one rank."""

    read: int = 0
    written: int = 0
    most_read: int = 0
    most_written: int = 0

    def plus(self, other: "Traffic | None") -> "Traffic":
        if other is None:
            return self
        return Traffic(
            self.read + other.read,
            self.written + other.written,
            max(self.most_read, other.most_read),
            max(self.most_written, other.most_written),
        )


class Run(Record):
    """Processes on one or more nodes, from launch until the last is gone."""

    number: int
    slices: Allocation
    started_at: float
    live: tuple[str, ...] = ()  # nodes that have yet to report their end
    outcome: Outcome | None = None  # set early if it is being stopped
    ended_at: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    highest_code: int = 0  # over all ranks
    cpu_seconds: float = 0.0
    peak_memory: int = 0  # on the node that used most
    paused: float = 0.0  # seconds of the suspensions that are over
    signals_sent: int = 0
    signals_due: tuple[DueSignal, ...] = ()
    system_seconds: float = 0.0  # the part of `cpu_seconds` that was spent in the kernel
    traffic: Traffic | None = None


class Suspension(Value, frozen=True):
    """Why an attempt's processes are stopped, and what it takes to continue them."""

    since: float
    message: str
    lent_to: int | None = None  # the job or array for which it was preempted
    resuming: bool = False  # its CPUs are booked again, and it goes on once they are free


class Attempt(Run):
    """One try at running a job."""

    steps: int = 0  # how many have been started
    comments: dict[int, str] | None = None  # by rank
    slot: int = 0  # attempts with the same slot take turns in one allocation
    turn: int = 0  # rises with each that is prefetched to that slot
    suspension: Suspension | None = None
    logs: dict[str, Logs] | None = None  # by node, as each has reported them
    unique: str = ""  # the value of {unique} in their paths
    spans: dict[str, Span] | None = None  # by node, if those files are packs
    time_told: float = 0.0  # the part of its time limit of which its user has been notified
    leaving: tuple[str, ...] = ()  # nodes that it is giving up
    shed: tuple[tuple[Slice, float], ...] = ()  # what it has given up, and when
    told: tuple[str, ...] = ()  # messages for its attached client
    longest_limit: float = 0.0  # of the time limits that it had before its present one
    time_limit: float | None = None  # once it has ended, if its job's may grow
    charged: tuple[int, ...] = ()  # to its project, once it has ended; as in `Spending`
    gpu_use: float | None = None  # how busy its cards were, from 0 to 1, if that was measured
    starts: dict[str, tuple[int, ...]] | None = None  # by node: where it begins in each of `logs`
    stopped: bool = False  # by SIGSTOP. Unlike a suspended one, it keeps its CPUs and its clock
    part_sizes: tuple[int, ...] = ()  # the processes left in each part, once it has given one up


class Step(Run, kw_only=True):
    """Processes started inside a running job. Numbers count from 1; 0 is the job's own."""

    job: int
    attempt: int
    name: str
    command: tuple[str, ...]
    program: Program
    shape: Shape
    overlap: bool = False  # shares its resources with other steps


class Array(Record):
    """What makes a job an array. A task gets a record only once it differs from the rest."""

    indices: Indices
    waiting: Indices  # tasks without a record
    cap: int | None = None
    dropped: Indices = ()  # cancelled without ever having had a record
    counts: dict[str, int] = {}  # of the tasks with a record, by state
    started_at: float | None = None  # when its first task did


DEFAULT_PROGRAM = Program()
DEFAULT_RULES = Rules()


class Job(Record):
    """A job, an array, or one task of an array."""

    id: int
    user: str
    shape: Shape
    submitted_at: float
    name: str = ""
    queue: str = ""
    priority: int = 0
    state: State = State.PENDING
    command: tuple[str, ...] = ()
    program: Program = DEFAULT_PROGRAM
    rules: Rules = DEFAULT_RULES
    held: bool = False
    begin: float | None = None
    after: tuple[Dependency, ...] = ()  # those not yet met
    after_any: bool = False  # one of them is enough
    stranded: bool = False  # they can no longer be met
    array: Array | None = None
    array_id: int | None = None  # these two make it a task
    index: int | None = None
    comment: str = ""
    # For other front ends. One that begins with a dot or `script` is as private as the command.
    # One that begins with `held.` lasts until the job is released.
    labels: tuple[tuple[str, str], ...] = ()
    attempts: tuple[Attempt, ...] = ()  # while it runs, the last is the current one
    assigned: Attempt | None = None  # prefetched to a busy slot, and not known to have begun
    launches: int = 0  # the number of its latest attempt, even if that went unused
    outcome: Outcome | None = None
    ended_at: float | None = None
    settled: tuple[Dependency, ...] = ()  # those that have left `after`, for a requeue
    fault: str = ""  # why the controller has held it, until it is released
    deadline: float | None = None  # by which it must have ended
    # If it can bend, its shape as asked in each partition. While it waits, `shape` is the first.
    choices: tuple[Shape, ...] = ()
    note: str = ""  # from the site's submit rule
    locked: bool = False  # only an operator can release it

    @property
    def real_id(self) -> int:
        return self.id % STAND_INS if self.id > 0 else self.id

    @property
    def partitions(self) -> list[str]:
        """Those in which it waits, or the one that it has got."""
        waits = self.choices and (self.array is not None or self.state is State.PENDING)
        return [each.partition for each in (self.choices if waits else (self.shape,))]

    @property
    def latest_start(self) -> float:
        """From then on it could not end by its deadline."""
        if self.deadline is None:
            return math.inf
        return self.deadline - max(each.least_time for each in self.choices or (self.shape,))

    @property
    def label(self) -> str:
        """The id as users know it: `ID`, or `ID_INDEX` for a task."""
        return str(self.real_id) if self.array_id is None else f"{self.array_id}_{self.index}"
