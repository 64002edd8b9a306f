"""What is known of one GPU, whoever made it."""

from collections.abc import Callable
from typing import NamedTuple

from headway.model.nodes import Card


class Reading(NamedTuple):
    utilization: float | None = None  # from 0 to 1, if the card can tell
    memory_used: int = 0
    processes: tuple[tuple[int, int | None], ...] = ()  # each pid, and its bytes if they are known
    fault: str = ""  # why the card cannot be used


class Device(NamedTuple):
    label: str  # as its vendor's variable names it
    card: Card
    uuid: str = ""  # another name for it there, which no other card's loss can change
    files: tuple[tuple[int, int], ...] = ()  # major and minor numbers of the files that it needs
    read: Callable[[], Reading] | None = None  # may block for as long as the driver likes
    address: str = ""  # on the PCI bus, as in 0000:3b:00.0
