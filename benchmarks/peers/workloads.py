"""The jobs that Headway and its peers are all given."""

import random
from typing import NamedTuple


class Request(NamedTuple):
    cpus: int = 1
    megabytes: float = 0  # 0 asks for none, here and in the next
    minutes: int = 0
    after: tuple[int, ...] = ()  # the places of earlier jobs


def differing(count):
    """No two ask for the same memory. They have one of four time limits, and a tenth two CPUs."""
    chance = random.Random(1)
    return [
        Request(2 if chance.random() < 0.1 else 1, size / 1024, chance.choice([5, 30, 60, 240]))
        for size in chance.sample(range(50_000, 500_000), count)
    ]


def graph(count):
    """A fifth is a chain, from whose end the others fan out, and in again."""
    chain = count // 5
    links = [Request(after=(place - 1,) if place else ()) for place in range(chain)]
    fan = [Request(after=(chain - 1,))] * (count - chain - 1)
    return [*links, *fan, Request(after=tuple(range(chain, count - 1)))]


def waiting(count):
    """For a full node of 16 CPUs and 16 GB. No two are equal, in whole megabytes and minutes."""
    chance = random.Random(1)
    pairs = (divmod(each, 1380) for each in chance.sample(range(200 * 1380, 15_000 * 1380), count))
    return [
        Request(chance.choice([1, 1, 2, 3, 4, 6, 8, 16]), size, 60 + minutes)
        for size, minutes in pairs
    ]
