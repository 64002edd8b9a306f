"""How a node's ranks divide their job's CPUs, cards and memory, where a `Pinning` says so."""

from collections.abc import Callable

from headway.agent.hardware import topology
from headway.agent.hardware.visibility import Cards
from headway.model.errors import Invalid
from headway.model.jobs import Pinning

Cpus = tuple[int, ...]


def cpus_of_ranks(pinning: Pinning, held: Cpus, counts: list[int]) -> list[Cpus] | None:
    """None if it leaves them as they are. Ranks share CPUs once there are too few."""
    if pinning.cpus:
        chosen = [pinning.cpus[local % len(pinning.cpus)] for local in range(len(counts))]
        if outside := sorted({cpu for each in chosen for cpu in each}.difference(held)):
            own = ",".join(map(str, sorted(held)))
            raise Invalid(f"CPU {outside[0]} is not among those of the job, which are {own}.")
        return chosen
    if not (pinning.unit or pinning.across_sockets):
        return None
    cores = topology.grouped(held, topology.core_of)
    # While there are enough cores, no two ranks share one.
    by_core = pinning.unit == "core" and len(counts) <= len(cores) and sum(counts) < len(held)
    line = [core[0] for core in cores] if by_core else [cpu for core in cores for cpu in core]
    lines = topology.grouped(line, topology.socket_of) if pinning.across_sockets else [line]
    left: list[list[int]] = []
    found = []
    for local, count in enumerate(counts):
        own_cpus: list[int] = []
        for _ in range(min(count, len(line))):
            left = left if any(left) else [each[::-1] for each in lines]
            own_cpus.append((left[local % len(left)] or max(left, key=len)).pop())
        found.append(_widened(own_cpus, held, pinning.unit))
    return found


def _widened(own: list[int], held: Cpus, unit: str) -> Cpus:
    units: dict[str, Callable[[int], object]] = {
        "core": topology.core_of,
        "socket": topology.socket_of,
        "numa": topology.domain_of,
    }
    unit_of = units.get(unit, int)
    wanted = set(map(unit_of, own))
    return tuple(cpu for cpu in held if unit_of(cpu) in wanted)


def cards_of_rank(
    pinning: Pinning, cards: Cards, local: int, cpus: Cpus, domains: tuple[int, ...]
) -> Cards:
    if pinning.gpus and cards:
        places = pinning.gpus[local % len(pinning.gpus)]
        if max(places, default=0) >= len(cards):
            raise Invalid(f"There is no GPU {max(places)} among its {len(cards)}, counted from 0.")
        return tuple(cards[place] for place in places)
    if pinning.ranks_per_gpu > 0 and cards:
        return (cards[local // pinning.ranks_per_gpu % len(cards)],)
    if pinning.near_gpus:
        own = set(map(topology.domain_of, cpus))
        near = (each for each in cards if each[0] < len(domains) and domains[each[0]] in own)
        return tuple(near) or cards
    return cards


def domains_of_rank(pinning: Pinning, local: int, cpus: Cpus) -> tuple[int, ...]:
    """Where its memory is to come from."""
    if pinning.domains:
        return pinning.domains[local % len(pinning.domains)]
    return tuple(dict.fromkeys(map(topology.domain_of, cpus)))
