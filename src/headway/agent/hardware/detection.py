"""What this machine has within our reach: CPUs, memory and GPUs."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from headway.agent.hardware import gpus as cards
from headway.model.nodes import Hardware

_PROC = Path("/proc/self")


def detect(
    cpus: int | None = None, memory: int | None = None, gpus: int | None = None, first_gpu: int = 0
) -> Hardware:
    """A size that is given replaces the detected one."""
    if cpus is None:
        cpus = min([len(os.sched_getaffinity(0)), *_cpu_quotas()])
    if memory is None:
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        memory = min([physical, *_memory_limits()])
    return Hardware(cpus, memory, tuple(device.card for device in cards.share(gpus, first_gpu)))


def _memory_limits() -> Iterator[int]:
    for directory in _cgroups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            yield from _numbers(directory / name)


def _cpu_quotas() -> Iterator[int]:
    """In whole CPUs, and at least one."""
    for directory in _cgroups("cpu"):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            match [number for name in names for number in _numbers(directory / name)]:
                case [quota, period]:
                    yield max(1, quota // period)


def _numbers(path: Path) -> list[int]:
    """No limit is written as `max` or as -1."""
    with contextlib.suppress(OSError):
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    return []


def _cgroups(controller: str) -> Iterator[Path]:
    """Our cgroups of both versions, as in a container, and those above them that are in sight."""
    ours = {}
    for line in (_PROC / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            ours["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in (_PROC / "mountinfo").read_text(errors="replace").splitlines():
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        is_its = kind == "cgroup2" or controller in options.split(",")
        if kind in ours and is_its and ours[kind].is_relative_to(root):
            inside = ours[kind].relative_to(root)
            yield from (mount / each for each in (inside, *inside.parents))
