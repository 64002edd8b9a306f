"""NVIDIA's cards and their MIG instances, through NVML."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pynvml

from headway.agent.hardware.devices import Device, Reading
from headway.model.nodes import Card

_MAJOR = 195  # of /dev/nvidiaN
_PROC = Path("/proc")
# Each query is unsupported on some card or driver, or for a MIG instance.
_UNSUPPORTED = (
    pynvml.NVMLError_NotSupported,
    pynvml.NVMLError_NoPermission,
    pynvml.NVMLError_FunctionNotFound,
    pynvml.NVMLError_InvalidArgument,
    pynvml.NVMLError_InsufficientSize,
)


def find() -> list[Device]:
    """In the order of the PCI bus. A card that does not answer keeps its place."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return []  # no driver
    lost: dict[int, list[Device]] = {}
    answering = []
    for index in range(count):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            place = pynvml.nvmlDeviceGetPciInfo(handle)
            address = f"{place.domain:04x}:{place.bus:02x}:{place.device:02x}.0"
            devices = [each._replace(address=address) for each in _devices(handle)]
            answering.append(((place.domain, place.bus, place.device), devices))
        except pynvml.NVMLError as error:
            lost[index] = [Device("", Card(), read=partial(Reading, fault=_fault(error)))]
    in_order = (devices for _, devices in sorted(answering, key=lambda each: each[0]))
    return [
        device._replace(label=device.label or str(number))
        for number in range(count)
        for device in lost.get(number) or next(in_order)
    ]


def _devices(handle: Any) -> Iterator[Device]:
    """The card itself, or in MIG mode its instances."""
    minor = _if_supported(pynvml.nvmlDeviceGetMinorNumber, handle)
    files = () if minor is None else ((_MAJOR, minor),)
    mode = _if_supported(pynvml.nvmlDeviceGetMigMode, handle)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        yield _device(handle, files)
        return
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
        with contextlib.suppress(pynvml.NVMLError_NotFound):  # an empty place
            instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, index)
            outer = f"gpu{minor}/gi{pynvml.nvmlDeviceGetGpuInstanceId(instance)}"
            inner = f"{outer}/ci{pynvml.nvmlDeviceGetComputeInstanceId(instance)}"
            device = _device(instance, (*files, *_capabilities(outer, inner)))
            yield device._replace(label=device.uuid)


def _device(handle: Any, files: tuple[tuple[int, int], ...]) -> Device:
    memory = _if_supported(pynvml.nvmlDeviceGetMemoryInfo, handle)  # some share the host's
    card = Card(pynvml.nvmlDeviceGetName(handle), memory.total if memory else 0)
    return Device("", card, pynvml.nvmlDeviceGetUUID(handle), files, partial(_read, handle))


def _capabilities(*instances: str) -> list[tuple[int, int]]:
    """The files in /dev/nvidia-caps that give access to these instances."""
    try:
        majors = _table(_PROC / "devices", name=1)
        minors = _table(_PROC / "driver/nvidia-caps/mig-minors", name=0)
        return [(majors["nvidia-caps"], minors[f"{each}/access"]) for each in instances]
    except (OSError, KeyError):  # a container may hide them
        return []


def _table(path: Path, name: int) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[name]: int(row[1 - name]) for row in rows if row[1:] and row[1 - name].isdigit()}


def _read(handle: Any) -> Reading:
    try:
        memory = _if_supported(pynvml.nvmlDeviceGetMemoryInfo, handle)
        rates = _if_supported(pynvml.nvmlDeviceGetUtilizationRates, handle)
        processes = _if_supported(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
    except pynvml.NVMLError as error:
        return Reading(fault=_fault(error))
    return Reading(
        rates.gpu / 100 if rates else None,
        memory.used if memory else 0,
        tuple((each.pid, each.usedGpuMemory) for each in processes),
    )


def _if_supported(query: Callable[[Any], Any], handle: Any) -> Any:
    with contextlib.suppress(*_UNSUPPORTED):
        return query(handle)
    return None


def _fault(error: Exception) -> str:
    return f"NVML says: {error}"
