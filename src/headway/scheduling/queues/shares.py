"""The arithmetic of sharing: who is owed how much, and who is served next."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from headway.scheduling.resources.amounts import MEMORY, UNBOUNDED

Key = tuple[float, ...]  # the lowest is served first


class Member(NamedTuple):
    weight: float
    minimum: int = 0
    maximum: int = UNBOUNDED
    active: bool = True


def divide(total: int, members: Sequence[Member]) -> list[int]:
    """Shares of one resource by weight, within each member's bounds. They are rounded up."""
    shares: dict[Member, int] = {}
    flexible: dict[Member, int] = {}
    for member, count in Counter(members).items():
        if member.maximum <= 0 or not member.active:
            shares[member] = 0
        elif member.weight <= 0:
            shares[member] = member.minimum
        else:
            flexible[member] = count
        total -= count * shares.get(member, 0)
    goal = min(max(total, 0), sum(member.maximum * count for member, count in flexible.items()))
    # A share rises only where weight x ratio is whole, which takes a multiple of 1/scale.
    weights = {member: Fraction(str(member.weight)) for member in flexible}
    scale = math.lcm(*(weight.numerator for weight in weights.values()))

    def share(member: Member, steps: int) -> int:
        weight = weights[member]
        by_weight = weight.numerator * steps // (weight.denominator * scale)
        return min(member.maximum, max(member.minimum, by_weight))

    low, high = 0, math.ceil(goal * scale / min(weights.values(), default=1))
    while low < high:
        middle = (low + high) // 2
        if sum(share(member, middle) * count for member, count in flexible.items()) >= goal:
            high = middle
        else:
            low = middle + 1
    shares |= {member: share(member, low) for member in flexible}
    return [shares[member] for member in members]


def fair_key(usage: float, demand: float, minimum: int, weight: float) -> Key:
    floor = min(minimum, demand)
    if not demand:
        return (3,)
    if usage < floor:
        return 0, usage / floor
    return (1, usage / weight) if weight else (2, usage)


def dominant_key(
    usage: Sequence[int], minimum: Sequence[int], capacity: Sequence[int], weight: float
) -> Key:
    if not any(minimum):
        scale = weight or 1
        parts = [
            used / (total * scale) for used, total in zip(usage, capacity, strict=True) if total
        ]
        parts.sort(reverse=True)
        return (1 if weight else 2), *parts
    # Of equal parts, one below its minimum counts as dominant: an idle queue is owed its minimum.
    indexes = sorted(
        (index for index, total in enumerate(capacity) if total),
        key=lambda p: (-usage[p] / capacity[p], usage[p] >= minimum[p], p != MEMORY),
    )
    if indexes and usage[indexes[0]] < minimum[indexes[0]]:
        return 0, *(usage[p] / minimum[p] if minimum[p] else math.inf for p in indexes)
    return dominant_key(usage, (), capacity, weight)


def owed(share: float, demand: int, usage: int, waited: float, timeout: float | None) -> float:
    """How far usage is below a guaranteed share, once it has been so for the time-out."""
    return 0 if timeout is None or waited < timeout else max(0, min(share, demand) - usage)


def can_spare(usage: int, leaving: int, victim: int, share: int) -> bool:
    """Whether a queue keeps its share after losing a victim and all that is leaving already."""
    return usage - leaving - victim >= share
