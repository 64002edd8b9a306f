"""Amounts of resources, as vectors and as people write them.

A vector holds CPUs, memory and GPUs, then the configured consumables. A host's has one more
entry for each of its cards.
"""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from headway.model import limits, units
from headway.model.errors import Invalid, did_you_mean
from headway.model.jobs import DISK, WHOLE_GPU
from headway.model.policy import Amounts
from headway.model.text import counted

CPUS, MEMORY, GPUS = range(3)
BUILT_IN = ("cpus", "memory", "gpus")
UNBOUNDED = 1 << 100

Use = tuple[tuple[int, int], ...]  # (index in a vector, amount); CPUs come first, if there are any


def add(vector: list[int], use: Use, times: int = 1) -> None:
    for index, amount in use:
        vector[index] += amount * times


def covers(vector: Sequence[int], use: Use) -> bool:
    return all(vector[index] >= amount for index, amount in use)


def resolve(written: Amounts, names: Sequence[str], capacity: Sequence[int]) -> Use:
    """Turn a table such as `{cpus = "50%", memory = "8G"}` into numbers."""
    use = []
    for name, amount in written.items():
        if name not in names:
            hint = did_you_mean(name, list(names))
            raise Invalid(f"There is no resource {name!r}.", hint, "bad-config")
        index = names.index(name)
        use.append((index, _read(name, str(amount).strip(), capacity[index])))
    return tuple(sorted(use))


@lru_cache(maxsize=4096)
def _read(name: str, text: str, capacity: int) -> int:
    found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,18})?) *(%)?", text)
    if found and found[2]:
        if Fraction(found[1]) > 100:
            raise Invalid(f"{name} cannot be {text}: the most is 100%.", code="bad-config")
        return int(Fraction(found[1]) * capacity / 100)
    if name == "memory" or (not found and name not in BUILT_IN):
        return units.parse_size(text)
    amount = Fraction(found[1]) * (WHOLE_GPU if name == "gpus" else 1) if found else None
    if amount is None or amount.denominator != 1 or amount > limits.AMOUNT:
        hint = 'Write a count such as 8, or a part of the cluster such as "50%".'
        raise Invalid(f"{text[:40]!r} is not an amount of {name}.", hint, "bad-config")
    return int(amount)


def shown(name: str, amount: float) -> float:
    """The number that users see: GPUs are counted in cards."""
    if name != "gpus":
        return amount
    return amount / WHOLE_GPU if amount % WHOLE_GPU else int(amount) // WHOLE_GPU


def spelt(name: str, amount: int) -> str:
    """`8 CPUs`, `4G of memory`, `2 of licence`."""
    if name in ("memory", DISK):
        return f"{units.format_size(amount)} of {name}"
    if name in BUILT_IN:
        return counted(shown(name, amount), name[:3].upper())
    return f"{amount:,} of {name}"
