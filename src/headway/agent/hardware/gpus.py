"""The host's GPUs, a node's share of them, and whether each is fit for a job."""

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import cache

import psutil

from headway.agent.hardware import drm
from headway.agent.hardware.devices import Device
from headway.agent.messages import GPU_VARIABLES, GpuVendor
from headway.model.nodes import Card, CardUse
from headway.model.text import printable
from headway.model.units import format_size


@cache
def installed() -> tuple[GpuVendor, list[Device]]:
    """Those of one vendor, so that a display's card does not join the others."""
    from headway.agent.hardware import nvidia  # slow to import, and not needed with --gpus 0

    finders: dict[GpuVendor, Callable[[], list[Device]]] = {
        "nvidia": nvidia.find,
        "amd": drm.find_amd,
        "intel": drm.find_intel,
    }
    for vendor, find in finders.items():
        if devices := find():
            return vendor, devices
    return "nvidia", []


def offered() -> list[Device]:
    """The agent may itself have been given only some, as inside another system's allocation."""
    vendor, devices = installed()
    if (named := os.environ.get(GPU_VARIABLES[vendor])) is None:
        return devices
    names = tuple(named.replace(",", " ").split())
    return [each for each in devices if each.label in names or each.uuid.startswith(names)]


def share(count: int | None, first: int = 0) -> list[Device]:
    """A node's cards. Those that are declared beyond what was found have only a label."""
    if count == 0:
        return []
    found = offered()
    if count is None:
        return found[first:]
    named = os.environ.get(GPU_VARIABLES["nvidia"], "").replace(",", " ").split()
    known = found or [Device(name, Card()) for name in named]
    places = range(first, first + count)
    return [known[at] if at < len(known) else Device(str(at), Card()) for at in places]


def labels(devices: Sequence[Device], uses: Sequence[CardUse]) -> tuple[str, ...]:
    """CUDA's numbers cannot be foreseen beside MIG instances or a lost card."""
    if not devices:
        return ()
    by_uuid = any(use.failed for use in uses)
    by_uuid |= not all(each.label.isdigit() and each.card.model for each in installed()[1])
    return tuple((by_uuid and each.uuid) or each.label for each in devices)


def use_of(device: Device, is_ours: Callable[[int], bool], tolerated: int) -> CardUse:
    """Processes that are no job's close a card if they hold more than `tolerated` bytes of it."""
    assert device.read
    reading = device.read()
    if reading.fault:
        return CardUse(failed=True, note=reading.fault)
    others = {
        pid: reading.memory_used if size is None else size
        for pid, size in reading.processes
        if not is_ours(pid)
    }
    busy, blind = reading.utilization or 0.0, reading.utilization is None
    if not others:
        return CardUse(busy, reading.memory_used, blind=blind)
    largest, held = max(others, key=others.__getitem__), sum(others.values())
    held = min(held, reading.memory_used or held)
    more = f" and {len(others) - 1} more" if len(others) > 1 else ""
    note = f"{format_size(held)} held outside any job by {_describe(largest)}{more}"
    return CardUse(busy, reading.memory_used, held > tolerated, note=note, blind=blind)


def _describe(pid: int) -> str:
    with contextlib.suppress(psutil.Error):  # it has gone, or is in another pid namespace
        process = psutil.Process(pid)
        return f"{printable(process.name())} (pid {pid} of {process.username()})"
    return f"pid {pid}"
