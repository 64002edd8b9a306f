"""One file for the output of all the tasks that a supervisor runs, one after the other.

Tasks write to a pipe, since any of them could empty a file by opening /dev/stdout. A pack has one
writer at a time, which holds a lock on it, so a task's output is all in one piece, after a header.
"""

import contextlib
import fcntl
import math
import os
import socket
import stat
from collections.abc import Callable, Generator
from functools import partial
from itertools import count
from typing import TypeVar

from headway.agent.supervisor import children, spawn
from headway.agent.supervisor.accounts import Account
from headway.agent.supervisor.context import Context
from headway.agent.supervisor.failure import LaunchFailure
from headway.agent.supervisor.poller import Poller
from headway.model.jobs import Program, Span
from headway.model.text import printable, restored
from headway.protocol.files import sync_directory_of
from headway.protocol.frames import PACK_HEADER
from headway.protocol.link import Launch

_PIECE_BYTES = 1 << 16
_T = TypeVar("_T")


def directory_of(program: Program) -> str:
    return os.path.join(program.directory, program.pack)


def label_of(launch: Launch) -> str:
    return str(launch.part[0]) if launch.array_id is None else f"{launch.array_id}_{launch.index}"


def _claim_file(directory: str, node: str, umask: int) -> None:
    """As the user: lock the first of the node's packs that is free, and send it to descriptor 0."""
    os.umask(umask)
    for number in count():
        path = f"{directory}/{node}.{number}.pack"
        descriptor = spawn.open_output(path, os.O_NONBLOCK)
        found = os.fstat(descriptor)
        if stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid():
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not found.st_size:
                    sync_directory_of(restored(path))
                    sync_directory_of(restored(directory))
                socket.send_fds(socket.socket(fileno=0), [b"%d" % number], [descriptor])
                return
        os.close(descriptor)


class Pack:
    def __init__(
        self, directory: str, node: str, account: Account, child: socket.socket, poller: Poller
    ) -> None:
        """Takes the file that `_claim_file` has sent."""
        number, (self._file,), _, _ = socket.recv_fds(child, 20, 1)
        os.set_inheritable(self._file, False)
        self.terms = directory, account
        self.path = f"{directory}/{node}.{int(number)}.pack"
        self.failure: LaunchFailure | None = None
        self._account, self._poller = account, poller
        self._source, self.sink = os.pipe()
        os.set_blocking(self._source, False)
        os.fchown(self.sink, account.uid, -1)  # or a task could not open /dev/stdout
        self._label = ""
        self._start: int | None = None
        self._end = 0
        self._is_dirty = False
        poller.add_reader(self._source, self._copy)

    @property
    def is_spoilt(self) -> bool:
        """Whether it has failed, or been removed since it was opened."""
        try:
            return bool(self.failure) or not os.fstat(self._file).st_nlink
        except OSError:
            return True

    @property
    def was_long(self) -> bool:
        """Whether the last task wrote so much that the next may fill the pipe."""
        return self._start is not None and self._end - self._start > _PIECE_BYTES // 2

    def given(self) -> spawn.Descriptors:
        return {1: self.sink, 2: self.sink}

    def begin(self, label: str) -> None:
        os.set_blocking(self.sink, True)  # whatever the last task made of it
        self._label, self._start = label, None

    def opened(self) -> Span:
        """Where the running task's output begins."""
        self.write(b"")
        return (0, 0) if self._start is None else (self._start, None)

    def finish(self) -> Span:
        """Once the task's processes are gone."""
        while self._copy():
            pass
        return (0, 0) if self._start is None else (self._start, self._end)

    def _copy(self) -> bool:
        try:
            self.write(os.read(self._source, _PIECE_BYTES))
        except BlockingIOError:
            return False
        return True

    def write(self, data: bytes) -> None:
        if not self.failure:
            self._is_dirty = True
            self._as_user(self._append, data)

    def _append(self, data: bytes) -> None:
        header = PACK_HEADER + f"{self._label} <==\n".encode() if self._start is None else b""
        rest = header + data
        while rest:
            rest = rest[os.write(self._file, rest) :]
        if header or data:
            self._end = os.lseek(self._file, 0, os.SEEK_CUR)
        if header:
            self._start = self._end - len(data)

    def sync(self) -> None:
        if self._is_dirty:
            self._is_dirty = False
            self._as_user(os.fdatasync, self._file)

    def _as_user(self, action: Callable[[_T], None], argument: _T) -> None:
        """So that their quota holds. They still cannot signal us, as our real id stays."""
        try:
            if self._account.foreign:
                os.seteuid(self._account.uid)
            action(argument)
        except OSError as error:
            message = f"Cannot write the output to {printable(self.path[:1000])}: {error.strerror}."
            self.failure = LaunchFailure(message, stage="stream")
        finally:
            if self._account.foreign:
                os.seteuid(0)

    def close(self) -> None:
        self.sync()
        self._poller.remove_reader(self._source)
        for descriptor in (self._file, self._source, self.sink):
            os.close(descriptor)


class Packs:
    """The pack that a supervisor keeps open while tasks follow each other."""

    def __init__(self, poller: Poller, before_closing: Callable[[], None]) -> None:
        self.current: Pack | None = None
        self._poller, self._before_closing = poller, before_closing

    def at_hand(self, directory: str, account: Account) -> Pack | None:
        """The open one, if it suits a task whose output is read only once that has ended."""
        pack = self.current
        suits = (
            pack and pack.terms == (directory, account) and not (pack.was_long or pack.is_spoilt)
        )
        return pack if suits else None

    def begin(
        self, context: Context, forker: Callable[[], spawn.Forker], abandon: Callable[[], bool]
    ) -> Generator[float, None, Pack]:
        launch, node, account = context.work.launch, context.setup.node, context.account
        directory = directory_of(launch.program)
        if self.current and (self.current.terms != (directory, account) or self.current.is_spoilt):
            self.close()
        if self.current is None:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                claim = partial(_claim_file, directory, node, launch.program.umask)
                pid = forker().fork(claim, {0: theirs.fileno()})
                if (yield from children.finish(pid, math.inf, abandon)) != 0:
                    raise forker().complaint(pid) or LaunchFailure("Cannot open the output pack.")
                self.current = Pack(directory, node, account, ours, self._poller)
        self.current.begin(label_of(launch))
        return self.current

    def close(self) -> None:
        if self.current:
            self._before_closing()
            self.current.close()
            self.current = None
