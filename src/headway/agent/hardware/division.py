"""Nodes that share a host divide its GPUs, so that each card belongs to one of them."""

from collections.abc import Collection

from headway.agent import identity
from headway.agent.hardware import gpus
from headway.model.errors import HeadwayError, Refused
from headway.model.text import counted
from headway.protocol.home import Home


def divide(home: Home, names: Collection[str], each: int | None) -> list[tuple[int, int | None]]:
    """For each of these nodes, its `first_gpu` and its `gpus`. Other nodes keep what they have.

    Cards that are only declared, as on a test cluster, are not divided.
    """
    total = 0 if each == 0 else len(gpus.offered())
    if not total:
        return [(0, each)] * len(names)
    taken: set[int] = set()
    for name in set(home.node_names()).difference(names):
        try:
            other = identity.load(home.node(name))
        except HeadwayError:
            continue
        taken.update(range(total)[other.first_gpu :][: other.gpus])
    first = min(set(range(total + 1)) - taken)
    free = min(card for card in {*taken, total} if card >= first) - first
    if len(names) == 1 and not taken:
        return [(0, each)]
    if each is not None and each * len(names) > free:
        raise Refused(
            f"{counted(len(names), 'node')} of {counted(each, 'GPU')} would need "
            f"{each * len(names)}, and this machine has {free} to spare.",
            "Give a smaller --gpus, or leave it out to have them divided.",
            "too-few-gpus",
        )
    shares: list[tuple[int, int | None]] = []
    for place in range(len(names)):
        count = free // len(names) + (place < free % len(names)) if each is None else each
        shares.append((first, count))
        first += count
    return shares
