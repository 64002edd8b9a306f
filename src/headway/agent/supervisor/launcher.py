"""A child of the supervisor that is the user already, and starts that user's short tasks.

Root cannot `posix_spawn` as another user, and a fork for each task costs more than the task. The
launcher keeps a task only for its first moments. If the task outlives those or leaves processes
behind, the launcher is dismissed, and they become the supervisor's children like those of any job.
"""

import contextlib
import os
import resource
import select
import signal
import socket
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import msgspec

from headway.agent import linux
from headway.agent.messages import Work, clock
from headway.agent.supervisor import spawn
from headway.agent.supervisor.accounts import Account
from headway.agent.supervisor.context import Context, Rank
from headway.agent.supervisor.failure import LaunchFailure
from headway.agent.supervisor.pack import Pack
from headway.agent.supervisor.poller import Poller

KEPT_SECONDS = 0.04  # less than a meter waits before its first sample
_MOST_BYTES = 1 << 17  # of one message
_SOCKET = 3  # in the launcher


class _Task(msgspec.Struct, array_like=True):
    work: Work
    command: tuple[bytes, ...]
    environment: dict[bytes, bytes]
    output: bytes
    error: bytes
    is_unnamed: bool  # its files' {unique} has yet to be chosen


class Report(msgspec.Struct, array_like=True, gc=False):
    """What became of a task. With nothing set, it was not started, and needs a fork."""

    pid: int = 0  # it is still running
    code: int | None = None
    usage: tuple[float | int, ...] = ()
    failure: tuple[str, int, str] | None = None  # the message, code and stage
    stays: bool = True  # nothing of the task is left, and so a launcher stays


_encode = msgspec.msgpack.Encoder().encode
_decode_task = msgspec.msgpack.Decoder(_Task).decode
_decode_report = msgspec.msgpack.Decoder(Report).decode


def terms_of(context: Context, rank: Rank, pack: Pack | None) -> Hashable:
    """All that a launcher inherits, and passes on to tasks."""
    has_memory = bool(context.layout.job_held.memory)
    return context.account, rank.cpus, has_memory, context.setup.hosts_file, pack


def offer_of(rank: Rank, work: Work, is_unnamed: bool) -> bytes:
    command = tuple(map(os.fsencode, rank.command))
    paths = os.fsencode(rank.output), os.fsencode(rank.error)
    return _encode(_Task(work, command, rank.environment, *paths, is_unnamed))


class Launcher:
    """The supervisor's end."""

    def __init__(
        self, terms: Hashable, account: Account, given: spawn.Descriptors, hosts_file: str
    ) -> None:
        self.terms = terms
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, contextlib.closing(spawn.Forker(account)) as forker:
            serve = partial(_serve, {number: number for number in given})
            self.pid = forker.fork(serve, given | {_SOCKET: theirs.fileno()}, (), None, hosts_file)
        self.socket.setblocking(False)
        self.answers = select.poll()
        self.answers.register(self.socket, select.POLLIN)

    def offer(self, message: bytes) -> bool:
        try:
            return len(message) <= _MOST_BYTES and bool(self.socket.send(message))
        except OSError:  # its user has killed it
            return False

    def report(self) -> Report | None:
        try:
            return _decode_report(self.socket.recv(_MOST_BYTES))
        except (OSError, msgspec.DecodeError):
            return None

    def dismiss(self) -> None:
        """It must have let go of its task. It may have been reaped with what a job left."""
        self.socket.close()
        with contextlib.suppress(ChildProcessError):
            if not os.waitpid(self.pid, os.WNOHANG)[0]:
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)


class HeadStart(NamedTuple):
    """A task that was started without a `Run`: what became of it, or who has yet to say."""

    began: float  # by `clock`
    started_at: float
    context: Context  # a fresh one could give another time, and so other paths
    report: Report | None = None
    launcher: Launcher | None = None
    error: Exception | None = None  # met in the supervisor itself


def _serve(given: spawn.Descriptors) -> None:
    linux.adopt_orphans()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    os.set_inheritable(_SOCKET, False)
    while message := os.read(_SOCKET, _MOST_BYTES):
        task = _decode_task(message)
        command, paths = map(os.fsdecode, task.command), map(os.fsdecode, (task.output, task.error))
        rank = Rank(0, tuple(command), task.environment, "", next(paths), next(paths), (), {})
        try:
            report = run_briefly(rank, task.work, task.is_unnamed, given)
        except LaunchFailure as failure:
            report = Report(failure=(failure.message, failure.code, failure.stage))
        os.write(_SOCKET, _encode(report))


def run_briefly(rank: Rank, work: Work, is_unnamed: bool, given: spawn.Descriptors) -> Report:
    """Start a task and wait a moment for its end. SIGCHLD is blocked, and we have no children."""

    def claim(created: spawn.Created) -> list[Rank]:
        if is_unnamed and not spawn.create_anew(rank, work.launch.program, created):
            raise BlockingIOError  # the name is taken, and only a `Run` can make another
        return [rank]

    if (pid := spawn.spawn_directly(rank, work, given, claim)) is None:
        return Report()
    until = clock() + KEPT_SECONDS
    while signal.sigtimedwait([signal.SIGCHLD], max(0.0, until - clock())):
        ended, status, usage = os.wait4(pid, os.WNOHANG)
        if ended:
            return Report(0, os.waitstatus_to_exitcode(status), usage[:], None, not _has_children())
    return Report(pid, stays=False)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def usage_of(report: Report) -> resource.struct_rusage:
    return resource.struct_rusage(report.usage)


class Launchers:
    """A supervisor has at most one, and none while it has any other child."""

    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._idle: Launcher | None = None

    def take(
        self, terms: Hashable, account: Account, given: spawn.Descriptors, hosts_file: str
    ) -> Launcher:
        if self._idle and self._idle.terms != terms:
            self.dismiss()
        return self._lend(self._idle or Launcher(terms, account, given, hosts_file))

    def _lend(self, launcher: Launcher) -> Launcher:
        self._idle = None
        self._poller.add_reader(launcher.socket.fileno(), lambda: None)
        return launcher

    def ask(self, terms: Hashable, offer: bytes, seconds: float) -> Report | Launcher:
        """Give a task to the idle launcher, if that suits. One that does not answer is taken."""
        launcher = self._idle
        if not (launcher and launcher.terms == terms and launcher.offer(offer)):
            return Report()
        launcher.answers.poll(1000 * seconds)
        if (report := launcher.report()) is None:
            return self._lend(launcher)
        if not report.stays:
            self.dismiss()
        return report

    def give_back(self, launcher: Launcher, stays: bool) -> None:
        """One that does not stay is reaped here, since its usage is that of all its tasks."""
        self._poller.remove_reader(launcher.socket.fileno())
        if stays:
            self._idle = launcher
        else:
            launcher.dismiss()

    def has(self, terms: Hashable) -> bool:
        return self._idle is not None and self._idle.terms == terms

    def dismiss(self) -> None:
        if self._idle:
            self._idle.dismiss()
            self._idle = None
