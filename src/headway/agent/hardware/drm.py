"""AMD's and Intel's cards, as their kernel drivers show them in sysfs."""

import contextlib
from functools import partial
from pathlib import Path

from headway.agent.hardware.devices import Device, Reading
from headway.model.nodes import Card

_MAJOR = 226  # of /dev/dri/renderDN
_CLASSES = Path("/sys/class")
_INTEL = "0x8086"
_GONE = Reading(fault="its driver no longer lists it")


def find_amd() -> list[Device]:
    """In the order of the compute driver's nodes, as ROCm counts them."""
    devices: list[Device] = []
    nodes = (_CLASSES / "kfd/kfd/topology/nodes").glob("[0-9]*")
    for node in sorted(nodes, key=lambda node: int(node.name)):
        facts = dict(line.partition(" ")[::2] for line in _text(node / "properties").splitlines())
        if int(facts.get("simd_count", 0)):  # the others are CPUs
            minor = int(facts["drm_render_minor"])
            place = _CLASSES / f"drm/renderD{minor}/device"
            name = _text(place / "product_name") or _text(node / "name")
            card = Card(f"AMD {name.removeprefix('AMD ')}", _number(place / "mem_info_vram_total"))
            read = partial(_read_amd, place, _text(node / "gpu_id"))
            files, address = ((_MAJOR, minor),), place.resolve().name
            devices.append(Device(str(len(devices)), card, "", files, read, address))
    return devices


def _read_amd(place: Path, gpu_id: str) -> Reading:
    if not place.exists():
        return _GONE
    holders = (_CLASSES / "kfd/kfd/proc").glob(f"[0-9]*/vram_{gpu_id}")
    processes = ((int(each.parent.name), _number(each)) for each in holders)
    busy, used = _number(place / "gpu_busy_percent"), _number(place / "mem_info_vram_used")
    return Reading(busy / 100, used, tuple(each for each in processes if each[1]))


def find_intel() -> list[Device]:
    """In the order of the PCI bus. Graphics that are part of the CPU sit on bus 0, and are none."""
    devices: list[Device] = []
    places = {(each / "device").resolve(): each for each in _CLASSES.glob("drm/renderD*")}
    for place, node in sorted(places.items(), key=lambda each: each[0].name):
        if _text(place / "vendor") == _INTEL and not place.name.startswith("0000:00:"):
            card = Card(f"Intel {_text(place / 'device').removeprefix('0x')}")
            files = ((_MAJOR, int(node.name.removeprefix("renderD"))),)
            read = partial(_read_intel, node)
            devices.append(Device(str(len(devices)), card, "", files, read, place.name))
    return devices


def _read_intel(node: Path) -> Reading:
    return Reading() if node.exists() else _GONE


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""


def _number(path: Path) -> int:
    return int(_text(path) or 0)
