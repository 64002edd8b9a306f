"""One-off work with a user's rights, in a process of its own, since a user's path can block."""

import contextlib
import os
import signal
import socket
import stat
from collections.abc import Callable
from typing import Any

import msgspec

from headway.agent import linux, messages, tree
from headway.agent.messages import Reply
from headway.agent.supervisor import accounts, children, context, files, spawn
from headway.agent.supervisor.failure import LaunchFailure
from headway.agent.supervisor.poller import Poller
from headway.model.errors import Forbidden, HeadwayError, NotFound, Refused
from headway.model.text import printable, restored
from headway.protocol import frames
from headway.protocol.streams import CHUNK_BYTES

READ_SECONDS = 20
_MOST_PROCESSES = 10_000  # that one node lists
_LOCAL_FILE_SYSTEMS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}

_decode = msgspec.msgpack.Decoder(messages.Errand).decode


def serve(connection: socket.socket) -> None:
    with connection.makefile("rb") as file:
        errand = _decode(file.read())
    try:
        account = accounts.look_up(errand.user)
        if isinstance(errand, messages.RunNotify):
            reply = _notify(errand, account)
        elif isinstance(errand, messages.SendMail | messages.CallWebhook):
            from headway.agent.supervisors import letters  # too heavy for every supervisor to carry

            account.become()
            reply = letters.deliver(errand.letter, account.name)
        else:
            account.become()
            reply = _AS_USER[type(errand)](errand)
    except LaunchFailure as failure:
        reply = Reply(error=frames.error_fields(Refused(failure.message, code="no-user")))
    except HeadwayError as error:
        reply = Reply(error=frames.error_fields(error))
    connection.sendall(msgspec.msgpack.encode(reply))


def _read(errand: messages.ReadPiece) -> Reply:
    signal.alarm(READ_SECONDS)
    path = printable(errand.path)
    try:
        if not stat.S_ISREG(os.stat(restored(errand.path)).st_mode):
            raise Refused(f"{path} is not a regular file.", code="not-a-file")
        descriptor = os.open(restored(errand.path), os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        found = os.fstat(descriptor)
        size = found.st_size
        offset = min(errand.offset, size) if errand.offset >= 0 else max(0, size + errand.offset)
        data = os.pread(descriptor, min(CHUNK_BYTES, size - offset), offset)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise NotFound(f"There is no file {path}.", code="no-file") from None
    except OSError as error:
        kind = Forbidden if isinstance(error, PermissionError) else Refused
        raise kind(f"Cannot read {path}: {error.strerror}.", code="unreadable") from None
    return Reply(result={"size": size, "inode": found.st_ino, "disk": _disk(descriptor)}, data=data)


def _disk(descriptor: int) -> int:
    """A number for the file system if it is this machine's alone, and else 0."""
    with open(f"/proc/self/fdinfo/{descriptor}") as file:
        mount = next(line.split()[1] for line in file if line.startswith("mnt_id:"))
    with open("/proc/self/mountinfo", errors="replace") as file:
        kinds = [line.split(" ")[-3] for line in file if line.startswith(f"{mount} ")]
    if not _LOCAL_FILE_SYSTEMS.intersection(kinds):
        return 0
    with open("/proc/sys/kernel/random/boot_id") as file:
        return int(file.read().replace("-", "")[-15:], 16) ^ os.fstat(descriptor).st_dev


def _write(errand: messages.WritePiece) -> Reply:
    """Into a draft beside the file, so that nobody ever sees half of it."""
    signal.alarm(READ_SECONDS)
    asked, path = errand.request, restored(errand.request.path)
    draft = os.path.join(os.path.dirname(path), f".headway-{asked.draft:x}")
    try:
        flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK | (0 if asked.offset else os.O_CREAT)
        with open(os.open(draft, flags, 0o600), "wb") as file:
            file.seek(asked.offset)
            file.write(errand.data)
        if asked.last:
            os.chmod(draft, asked.mode)
            if asked.times:
                os.utime(draft, ns=asked.times)
            os.replace(draft, path)
    except (OSError, ValueError) as error:
        with contextlib.suppress(OSError, ValueError):
            os.unlink(draft)
        cause = getattr(error, "strerror", error)
        raise Refused(
            f"Cannot write {printable(asked.path)}: {cause}.", code="unwritable"
        ) from None
    return Reply()


def _survey(errand: messages.Survey) -> Reply:
    signal.alarm(READ_SECONDS)
    found, ranks = [], dict[int, int]()
    for process in tree.descendants([errand.supervisor]):
        pid, is_rank = process.pid, process.parent == errand.supervisor
        ranks[pid] = tree.rank_of(pid) if is_rank else ranks.get(process.parent, 0)
        peaks = tree.kilobyte_fields(f"/proc/{pid}/status", b"VmHWM", b"VmPeak")
        read, written = tree.moved_by(pid)
        if not process.dead:
            found.append(
                {
                    "pid": pid,
                    "parent": None if is_rank else process.parent,
                    "rank": ranks[pid],
                    "name": tree.name_of(pid),
                    "cpu_seconds": process.cpu_seconds,
                    "memory": process.resident,
                    "peak_memory": peaks[0],
                    "peak_virtual_memory": peaks[1],
                    "read_bytes": read,
                    "written_bytes": written,
                }
            )
    return Reply(data=msgspec.json.encode(found[:_MOST_PROCESSES]))


def _remove(errand: messages.RemoveTree) -> Reply:
    files.remove_tree(errand.path)
    return Reply()


def _notify(errand: messages.RunNotify, account: accounts.Account) -> Reply:
    """The command is a child, so that it can be timed, and what it leaves behind killed."""
    program = errand.program
    variables = context.inherited(errand.environment, account, program.directory) | {
        name.encode(): os.fsencode(restored(value)) for name, value in errand.variables.items()
    }

    def execute() -> None:
        spawn.enter(program)
        spawn.restore_signals()
        os.execve("/bin/sh", ["/bin/sh", "-c", restored(program.notify)], variables)

    linux.adopt_orphans()
    poller, forker = Poller(), spawn.Forker(account)
    pid = forker.fork(execute)
    waiting = children.finish(pid, messages.clock() + errand.timeout)
    try:
        while True:
            poller.wait(next(waiting) - messages.clock())
    except StopIteration as stop:
        if stop.value == 0:
            return Reply()
        how = "ran out of time" if stop.value is None else f"ended with status {stop.value}"
        raise Refused(str(forker.complaint(pid) or f"The command {how}.")) from None


_AS_USER: dict[type, Callable[[Any], Reply]] = {
    messages.ReadPiece: _read,
    messages.WritePiece: _write,
    messages.Survey: _survey,
    messages.RemoveTree: _remove,
}
