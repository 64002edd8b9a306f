"""cgroup v2, where the agent was delegated a subtree. It touches nothing above its own cgroup.

ROOT/daemons                 the agent and its supervisors: a parent may hold no process
ROOT/job-ID.ATTEMPT          the job's memory limit, and the GPUs that it may not open
ROOT/job-ID.ATTEMPT/step-N   the step's limit, and its processes
"""

import contextlib
import os
from collections.abc import Collection

from headway.agent import tree
from headway.agent.hardware import device_filter
from headway.protocol.link import Part

_MOUNT = "/sys/fs/cgroup"
_LEAF = "daemons"
_DELEGATED = {"trusted.delegate", "user.delegate"}


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()


def _write(path: str, value: object) -> None:
    with open(path, "w") as file:
        file.write(str(value))


def own() -> str:
    """The directory of this process's cgroup, or nothing if there is no v2 hierarchy."""
    with contextlib.suppress(OSError):
        for line in _read("/proc/self/cgroup").splitlines():
            if line.startswith("0::/"):
                return f"{_MOUNT}{line[3:]}".rstrip("/")
    return ""


def move_in(root: str) -> None:
    """Move this process, and whatever holds that cgroup open, to where `claim` expects them."""
    os.makedirs(f"{root}/{_LEAF}", exist_ok=True)
    for pid in (*_read(f"{root}/cgroup.procs").split(), os.getpid()):
        _write(f"{root}/{_LEAF}/cgroup.procs", pid)


def claim(directory: str) -> str:
    """Prepare the subtree and return its root, or nothing if it is not ours to use.

    It is ours if we may write it, it has the memory controller, and nobody else lives in it.
    """
    root = directory.removesuffix(f"/{_LEAF}")
    try:
        # Only the machine's own root has no type, and that is never delegated.
        if not root or _read(f"{root}/cgroup.type").strip() != "domain":
            return ""
        if os.geteuid() == 0 and root != _MOUNT and not _DELEGATED & set(os.listxattr(root)):
            return ""  # root may write anywhere, so it needs systemd's word, or a container's root
        residents = set(map(int, _read(f"{root}/cgroup.procs").split()))
        if "memory" not in _read(f"{root}/cgroup.controllers").split() or residents - {os.getpid()}:
            return ""
        os.makedirs(f"{root}/{_LEAF}", exist_ok=True)
        _write(f"{root}/{_LEAF}/cgroup.procs", os.getpid())
        _write(f"{root}/cgroup.subtree_control", "+memory")
    except OSError:
        return ""
    return root


def cannot_filter_devices(root: str) -> str:
    """Why jobs' cgroups cannot keep them from devices, or nothing."""
    trial = f"{root}/trial"
    try:
        os.makedirs(trial, exist_ok=True)
        try:
            device_filter.deny(trial, ())
        finally:
            os.rmdir(trial)
    except OSError as error:
        return str(error.strerror)
    return ""


class Group:
    """The cgroup of one part."""

    def __init__(self, root: str, part: Part) -> None:
        self.job = f"{root}/job-{part[0]}.{part[1]}"
        self.path = f"{self.job}/step-{part[2]}"
        self._limited = self.path if part[2] else self.job

    def create(self, memory: int, denied: Collection[tuple[int, int]] = ()) -> None:
        os.makedirs(self.job, exist_ok=True)
        _write(f"{self.job}/cgroup.subtree_control", "+memory")
        os.makedirs(self.path, exist_ok=True)
        if denied:
            device_filter.deny(self.job, denied)
        if memory:
            _write(f"{self._limited}/memory.max", memory)
            _write(f"{self._limited}/memory.oom.group", 1)
            with contextlib.suppress(OSError):  # absent without swap accounting
                _write(f"{self._limited}/memory.swap.max", 0)

    def enter(self) -> None:
        _write(f"{self.path}/cgroup.procs", 0)

    def out_of_memory(self) -> bool:
        """A job that only holds the node has no process to lose when its steps exceed its limit."""
        killed = self._counter("memory.events", "oom_kill")
        return killed + self._counter("../memory.events.local", "oom_group_kill") > 0

    def cpu_seconds(self) -> float:
        return self._counter("cpu.stat", "usage_usec") / 1e6

    def kill(self) -> None:
        try:
            _write(f"{self.path}/cgroup.kill", 1)
        except OSError:  # before Linux 5.14
            with contextlib.suppress(OSError):
                tree.send(map(int, _read(f"{self.path}/cgroup.procs").split()), 9)

    def populated(self) -> bool:
        return self._counter("cgroup.events", "populated") > 0

    def remove(self) -> None:
        """A step 0 also takes the job's cgroup away, with what lost steps have left in it."""
        for directory, _, _ in os.walk(self._limited, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(directory)

    def _counter(self, file: str, name: str) -> int:
        with contextlib.suppress(OSError):
            for line in _read(f"{self.path}/{file}").splitlines():
                if line.startswith(f"{name} "):
                    return int(line.split()[1])
        return 0
