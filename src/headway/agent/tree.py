"""Find, measure and signal processes through /proc. Any of them may vanish at any moment."""

import contextlib
import os
import signal
from collections.abc import Collection, Iterable
from typing import NamedTuple

MARK = "HEADWAY_SUPERVISOR"  # in each job's environment, to find it if its ancestors are killed

_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    dead: bool  # and not yet reaped
    cpu_seconds: float  # with the children that it has reaped
    started: int  # in ticks since boot; with the pid, it names a process for good
    mapped: int
    resident: int


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def look_up(pid: int) -> Process | None:
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return None
    dead = fields[0] in b"ZX" and int(fields[17]) <= 1  # a leader may exit before its threads
    ticks = sum(map(int, fields[11:15]))
    started, mapped, pages = map(int, fields[19:22])
    parent, group, session = map(int, fields[1:4])
    return Process(
        pid, parent, group, session, dead, ticks / _TICKS, started, mapped, pages * _PAGE
    )


def name_of(pid: int) -> str:
    return _read(f"/proc/{pid}/comm").decode(errors="replace").removesuffix("\n")


def rank_of(pid: int) -> int:
    """As its environment has it, or else 0."""
    digits = (b"\0" + _read(f"/proc/{pid}/environ")).partition(b"\0HEADWAY_RANK=")[2][:12]
    digits = digits.partition(b"\0")[0]
    return int(digits) if digits.isdigit() else 0


def _everyone() -> list[Process]:
    found = (look_up(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in found if process]


def _children(pid: int) -> list[Process]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []
    listed = b" ".join(_read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [process for child in listed.split() if (process := look_up(int(child)))]


def descendants(roots: Iterable[int], spare: Collection[int] = ()) -> list[Process]:
    """Parents come before their children. A spared process takes its descendants with it."""
    by_parent: dict[int, list[Process]] = {}
    if not _LISTS_CHILDREN:
        for process in _everyone():
            by_parent.setdefault(process.parent, []).append(process)
    found: dict[int, Process] = {}
    queue = list(roots)
    for parent in queue:
        for child in _children(parent) if _LISTS_CHILDREN else by_parent.get(parent, ()):
            if child.pid not in spare and child.pid not in found:
                found[child.pid] = child
                queue.append(child.pid)
    return list(found.values())


def descends_from(pid: int, ancestors: Collection[int]) -> bool:
    while pid > 1 and pid not in ancestors:
        pid = process.parent if (process := look_up(pid)) else 0
    return pid in ancestors


def contained(processes: Iterable[Process]) -> list[int]:
    """Those in a pid namespace below ours, apart from its init."""
    depth = len(_ids("self"))
    return [each.pid for each in processes if _ids(each.pid)[depth:][-1:] not in ([], [b"1"])]


def _ids(pid: int | str) -> list[bytes]:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        return next((line.split()[1:] for line in file if line.startswith(b"NSpid:")), [])
    return []


def send(pids: Iterable[int], number: int) -> None:
    """A process of another pid namespace is listed as 0, which `kill` takes for our own group."""
    for pid in pids:
        if pid > 1:
            with contextlib.suppress(OSError, OverflowError):  # gone, not ours, or no such signal
                os.kill(pid, number)


def kill_group(group: int) -> None:
    """Never group 1, which `kill` takes for every process."""
    if group > 1 and group != os.getpgrp():
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def kill(processes: Collection[Process]) -> None:
    """Kill descendants of ours, and their groups, which catches one that forks faster than we look.

    A process can join any group of its session. So in a session that we do not lead, a group may
    have strangers in it.
    """
    shared = os.getsid(0) if os.getsid(0) != os.getpid() else None
    for group in {process.group for process in processes if process.session != shared}:
        kill_group(group)
    send([process.pid for process in processes], signal.SIGKILL)


def kill_marked(mark: str, doomed: set[tuple[int, int]]) -> bool:
    """Kill processes that carry the mark or are `doomed`, and their descendants, which join those.

    Call it again until it finds none, and returns False.
    """
    entry = f"{MARK}={mark}".encode()
    roots = [
        process
        for process in _everyone()
        if (process.pid, process.started) in doomed
        or entry in _read(f"/proc/{process.pid}/environ").split(b"\0")
    ]
    family = roots + descendants(process.pid for process in roots)
    living = [process for process in family if not process.dead]
    doomed.update((process.pid, process.started) for process in living)
    send([process.pid for process in living], signal.SIGKILL)
    return bool(living)


def kilobyte_fields(path: str, *names: bytes) -> list[int]:
    """In bytes, the named lines of a file such as /proc/PID/status; 0 for a missing one."""
    lines = dict(line.partition(b":")[::2] for line in _read(path).splitlines())
    return [1024 * int(lines.get(name, b"0").split()[0]) for name in names]


def _moved(text: bytes) -> tuple[int, int]:
    words = text.split()  # begins with: rchar: N wchar: N
    return (int(words[1]), int(words[3])) if words else (0, 0)


def moved_by(pid: int) -> tuple[int, int]:
    """The bytes that a process, and the children that it has reaped, have read and written."""
    return _moved(_read(f"/proc/{pid}/io"))


def moved_by_children() -> tuple[int, int]:
    """Likewise for the children that we have reaped. We must have one thread."""
    text = _read("/proc/thread-self/io")
    own, whole = _moved(text), moved_by(os.getpid())
    return whole[0] - own[0] - len(text), whole[1] - own[1]


def shared_out(processes: Collection[Process]) -> tuple[int, int]:
    """Memory with each shared page counted once: all of it, and what cannot be dropped."""
    sizes = {process.pid: (process.mapped, process.resident) for process in processes}
    total = firm = 0
    for process in processes:
        # Between vfork and exec, a child shows its parent's memory as its own.
        if sizes.get(process.parent) == sizes[process.pid] and not _has_own_memory(process):
            continue
        every, files = kilobyte_fields(f"/proc/{process.pid}/smaps_rollup", b"Pss", b"Pss_File")
        every = every or process.resident  # a process can make itself unreadable
        # Linux before 5.3 has no Pss_File, so there only this tells mapped files apart.
        (mapped,) = kilobyte_fields(f"/proc/{process.pid}/status", b"RssFile")
        total, firm = total + every, firm + min(every - files, max(0, process.resident - mapped))
    return total, firm


def _has_own_memory(process: Process) -> bool:
    """A parent that has lent its memory sleeps uninterruptibly until it gets it back."""
    return not _read(f"/proc/{process.parent}/stat").rpartition(b")")[2].startswith(b" D")
