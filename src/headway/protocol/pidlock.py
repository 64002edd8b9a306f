"""One daemon to a directory. The kernel knows who holds the lock, so there is no stale pid."""

import fcntl
import os
import struct

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def acquire(directory: str) -> bool:
    """Hold the directory's lock until this process ends. False if another process has it."""
    descriptor = os.open(f"{directory}/lock", os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return False
    return True


def holder(directory: str) -> int | None:
    """The pid of the directory's daemon. That daemon must not ask: closing drops its lock."""
    try:
        with open(f"{directory}/lock", "rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    except FileNotFoundError:
        return None
    kind, _, _, _, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid)
