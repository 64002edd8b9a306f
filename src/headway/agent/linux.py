"""System calls that Python lacks, or that some builds of it lack (those of conda-forge)."""

import ctypes
import errno
import os

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MFD_CLOEXEC = 1
_BPF_CALLS = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361, "s390x": 351}
_MEMPOLICY_CALLS = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "ppc64le": 261, "s390x": 270}
_MPOL_PREFERRED, _MPOL_BIND = 1, 2
_CLONE_NEWNS = 0x20000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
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


def take_memory_from(domains: tuple[int, ...], only: bool) -> None:
    """Set this process's NUMA policy. It lasts over exec."""
    if (number := _MEMPOLICY_CALLS.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    words = (ctypes.c_ulong * (max(domains) // 64 + 1))()
    for domain in domains:
        words[domain // 64] |= 1 << domain % 64
    mode = ctypes.c_long(_MPOL_BIND if only else _MPOL_PREFERRED)
    _checked(_libc.syscall(ctypes.c_long(number), mode, words, ctypes.c_long(64 * len(words) + 1)))


def cover(path: str, replacement: str) -> None:
    """Show this process and its children another file at `path`. Nobody else sees a change."""
    _checked(_libc.unshare(_CLONE_NEWNS))
    _checked(_libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None))
    source, target = os.fsencode(replacement), os.fsencode(path)
    _checked(_libc.mount(source, target, None, ctypes.c_ulong(_MS_BIND), None))
