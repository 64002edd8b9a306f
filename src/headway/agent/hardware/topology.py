"""How CPUs make up cores, sockets and NUMA domains, and in which domain a device lies."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache

_CPUS = "/sys/devices/system/cpu"
_PCI = "/sys/bus/pci/devices"


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode().strip()
    except OSError:  # some containers hide it
        return ""


@cache
def core_of(cpu: int) -> str:
    """A name that the threads of a core share."""
    return _read(f"{_CPUS}/cpu{cpu}/topology/thread_siblings_list") or str(cpu)


@cache
def socket_of(cpu: int) -> int:
    return int(_read(f"{_CPUS}/cpu{cpu}/topology/physical_package_id") or 0)


@cache
def domain_of(cpu: int) -> int:
    try:
        names = os.listdir(f"{_CPUS}/cpu{cpu}")
    except OSError:
        return 0
    return next((int(n[4:]) for n in names if n.startswith("node") and n[4:].isdigit()), 0)


def domain_of_device(address: str) -> int:
    """For a PCI address such as 0000:3b:00.0; -1 if that is not known."""
    return int(_read(f"{_PCI}/{address}/numa_node") or -1) if address else -1


def threads_per_core(cpus: Iterable[int]) -> int:
    return max(Counter(map(core_of, cpus)).values(), default=1)


@cache
def summary(cpus: frozenset[int]) -> dict[str, int]:
    """As a node's attributes."""
    sockets = grouped(cpus, socket_of)
    return {
        "sockets": len(sockets),
        "cores_per_socket": max(len(set(map(core_of, each))) for each in sockets),
        "threads_per_core": threads_per_core(cpus),
        "numa_domains": len(set(map(domain_of, cpus))),
    }


def grouped(cpus: Iterable[int], unit_of: Callable[[int], object]) -> list[list[int]]:
    units: dict[object, list[int]] = {}
    for cpu in cpus:
        units.setdefault(unit_of(cpu), []).append(cpu)
    return list(units.values())


def by_core(cpus: Iterable[int]) -> list[list[int]]:
    """The cores of which there are most threads come first."""
    return sorted(grouped(cpus, core_of), key=len, reverse=True)
