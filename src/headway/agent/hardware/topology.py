"""Which CPUs are threads of one core."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

_CPUS = "/sys/devices/system/cpu"


@cache
def core_of(cpu: int) -> str:
    """A name that the threads of a core share."""
    try:
        with open(f"{_CPUS}/cpu{cpu}/topology/thread_siblings_list", "rb") as file:
            return file.read().decode()
    except OSError:  # some containers hide it
        return str(cpu)


def threads_per_core(cpus: Iterable[int]) -> int:
    return max(Counter(map(core_of, cpus)).values(), default=1)


def by_core(cpus: Iterable[int]) -> list[list[int]]:
    """The cores of which there are most threads come first."""
    cores: dict[str, list[int]] = {}
    for cpu in cpus:
        cores.setdefault(core_of(cpu), []).append(cpu)
    return sorted(cores.values(), key=len, reverse=True)
