"""What this machine has: CPUs, memory and GPUs."""

import contextlib
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from headway.model.nodes import Card, CardUse, Hardware


class _Device(NamedTuple):
    label: str  # as CUDA_VISIBLE_DEVICES names it
    card: Card
    handle: Any


def detect(cpus: int | None = None, memory: int | None = None, gpus: int | None = None) -> Hardware:
    """The hardware within this process's reach. A size that is given replaces the detected one."""
    if cpus is None:
        cpus = len(os.sched_getaffinity(0))
    if memory is None:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cards = [] if gpus == 0 else [device.card for device in _devices()]
    if gpus is not None:
        cards = (cards + [Card()] * gpus)[:gpus]
    return Hardware(cpus, memory, tuple(cards))


def card_labels(count: int) -> tuple[str, ...]:
    """What CUDA calls each of the node's cards. The agent may itself have been given only some."""
    known = ([device.label for device in _devices()] or _visible() or []) if count else []
    return tuple(known[:count] if len(known) >= count else map(str, range(count)))


def card_use(count: int, is_ours: Callable[[int], bool]) -> tuple[CardUse, ...]:
    """One entry for each card that NVML knows. This can block for as long as the driver likes."""
    return tuple(_use(device.handle, is_ours) for device in _devices()[:count])


def _use(handle: Any, is_ours: Callable[[int], bool]) -> CardUse:
    import pynvml

    utilization, used, foreign = 0.0, 0, False
    # Each query is unsupported on some card or other.
    with contextlib.suppress(pynvml.NVMLError):
        utilization = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100
    with contextlib.suppress(pynvml.NVMLError):
        used = pynvml.nvmlDeviceGetMemoryInfo(handle).used
    with contextlib.suppress(pynvml.NVMLError):
        processes = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
        foreign = not all(is_ours(process.pid) for process in processes)
    return CardUse(utilization, used, foreign)


def _visible() -> list[str] | None:
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return None if named is None else [label.strip() for label in named.split(",") if label.strip()]


@cache
def _devices() -> list[_Device]:
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]
        places = [pynvml.nvmlDeviceGetPciInfo(handle) for handle in handles]
        order = sorted((at.domain, at.bus, at.device, i) for i, at in enumerate(places))
        visible, devices = _visible(), []
        for number, (*_, index) in enumerate(order):
            handle, label = handles[index], str(number)
            uuid = pynvml.nvmlDeviceGetUUID(handle)
            if visible is None or label in visible or uuid.startswith(tuple(visible)):
                memory = 0
                with contextlib.suppress(pynvml.NVMLError):  # some cards share the host's
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
                card = Card(pynvml.nvmlDeviceGetName(handle), memory)
                devices.append(_Device(label, card, handle))
    except pynvml.NVMLError:
        return []  # no driver
    return devices
