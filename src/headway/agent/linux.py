"""System calls that Python lacks, or that some builds of it lack (those of conda-forge)."""

import ctypes
import errno
import os

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MFD_CLOEXEC = 1
_BPF_CALLS = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361, "s390x": 351}
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def adopt_orphans() -> None:
    """Become a subreaper: a descendant whose parent ends becomes our child."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent(signal: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal)


def memory_file() -> int:
    """The descriptor of a nameless file that needs no disk."""
    return _checked(_libc.memfd_create(b"headway", _MFD_CLOEXEC))


def bpf(command: int, attributes: bytes) -> int:
    if (number := _BPF_CALLS.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    buffer = ctypes.create_string_buffer(attributes, len(attributes))
    return _checked(_libc.syscall(*map(ctypes.c_long, (number, command)), buffer, len(attributes)))
